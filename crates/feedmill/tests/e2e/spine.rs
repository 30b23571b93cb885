//! The main job: shop feeds over HTTPS, through the daemon, onto a Redis stream.

use feedmill_testkit::{Catalogue, Layout, Redis, Reply, Server};
use serde_json::json;

use crate::app::{STREAM, by_key, changes, expect, rebuild};
use crate::harness::{Site, feed_table, fetch_table, prices, sink_table};

#[test]
fn the_stream_gets_exactly_what_changed_in_any_order() {
    let (site, server, redis) = (Site::new(), Server::https(), Redis::start());
    let feeds = Layout::ALL
        .map(|layout| feed_table(layout.extension(), &server.url(&format!("/{}", layout.extension())), ""));
    site.config(fetch_table(&server) + &sink_table(&redis) + &feeds.concat());
    let mut catalogue = Catalogue::new(2000, 1);
    let publish = |catalogue: &Catalogue| {
        Layout::ALL
            .iter()
            .for_each(|layout| server.put(&format!("/{}", layout.extension()), catalogue.bytes(*layout)));
        let before = redis.stream(STREAM).len();
        site.run(&["run", "--burst"]).exits(0);
        redis.stream(STREAM).split_off(before)
    };
    publish(&catalogue);
    for is_shuffled in [false, true] {
        let truth = catalogue.evolve(0.05);
        if is_shuffled {
            catalogue.shuffle();
        }
        let messages = publish(&catalogue);
        for layout in Layout::ALL {
            assert_eq!(by_key(changes(&messages, layout.extension())), truth.changes(layout));
        }
    }
    assert!(publish(&catalogue).is_empty());
    for layout in Layout::ALL {
        assert_eq!(rebuild(&redis.stream(STREAM), layout.extension()), catalogue.records(layout));
        assert_eq!(site.export(layout.extension()), catalogue.records(layout));
        let outcome: String =
            redis.query(&["HGET", &format!("feedmill:feed:{}", layout.extension()), "outcome"]);
        assert_eq!(outcome, "not_modified");
    }
}

#[test]
fn a_burst_fails_if_any_feed_does_and_still_delivers_the_rest() {
    let (site, server) = (Site::new(), Server::https());
    server.put("/good", prices(3, "1"));
    server.put("/bad", "<products><product><id>1</id></product>");
    let feeds = feed_table("good", &server.url("/good"), "") + &feed_table("bad", &server.url("/bad"), "");
    site.config(fetch_table(&server) + &feeds);
    let messages = site.run(&["run", "--burst"]).exits(2).lines();
    assert_eq!(rebuild(&messages, "good").len(), 3);
    assert!(messages.iter().any(|message| message["feed"] == "bad" && message["code"] == "truncated"));
}

#[test]
fn a_stalled_server_holds_up_neither_other_feeds_nor_the_stop() {
    let (site, server, redis) = (Site::new(), Server::https(), Redis::start());
    server.reply("/slow", Reply::ok(prices(100, "1")).stall_after(20));
    server.put("/quick", prices(3, "1"));
    let feeds =
        feed_table("slow", &server.url("/slow"), "") + &feed_table("quick", &server.url("/quick"), "");
    site.config(fetch_table(&server) + &sink_table(&redis) + &feeds);
    let mut daemon = site.daemon();
    expect(&redis, json!({"type": "changes", "feed": "quick"}));
    daemon.stop();
    assert!(site.export("slow").is_empty());
}
