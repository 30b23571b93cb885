//! Commands that arrive while a feed is being scanned, or cannot be scanned.

use feedmill_testkit::{Gate, Redis, Reply, Server};
use serde_json::json;

use crate::app::{self, STREAM};
use crate::harness::{Site, eventually, feed_table, fetch_table, prices, sink_table};
use crate::stack::Stack;

fn site(server: &Server, redis: &Redis, feeds: &str) -> Site {
    let site = Site::new();
    site.config(format!("database = 'state.db'\n{}{}{feeds}", fetch_table(server), sink_table(redis)));
    site
}

#[test]
fn a_put_discards_the_running_scan_only_if_the_records_may_differ() {
    for (setting, value, downloads) in
        [("meta", json!({"shop": 7}), 1), ("every", json!("2h"), 1), ("ignore", json!("x"), 2)]
    {
        let (server, redis, gate) = (Server::http(), Redis::start(), Gate::default());
        server.reply("/f", Reply::ok(prices(2, "1")).after(&gate));
        let site = site(&server, &redis, "");
        let daemon = site.daemon();
        app::send(&redis, json!({"op": "put", "feed": {"id": "a", "url": server.url("/f")}}));
        eventually("the download starts", || !server.requests().is_empty());
        app::send(&redis, json!({"op": "put", "feed": {"id": "a", "url": server.url("/f"), setting: value}}));
        app::send(&redis, json!({"op": "scan", "feed": "unknown", "request": "after"}));
        app::expect(&redis, json!({"request": "after"}));
        gate.open();
        app::expect(&redis, json!({"type": "changes"}));
        assert_eq!(server.requests().len(), downloads, "{setting}");
        assert_eq!(daemon.log().contains("scan discarded"), downloads == 2, "{}", daemon.log());
    }
}

#[test]
fn equal_commands_wait_as_one_and_too_many_others_are_refused() {
    let (server, redis) = (Server::http(), Redis::start());
    server.reply("/f", Reply::status(429).header("Retry-After", "3600"));
    let site = site(&server, &redis, &feed_table("a", &server.url("/f"), ""));
    let daemon = site.daemon();
    daemon.wait_for_log("scan failed");
    let equal = (0..1500).map(|_| json!({"op": "scan", "feed": "a"}));
    let different = (1..=1000).map(|request| json!({"op": "scan", "feed": "a", "request": request}));
    let commands: Vec<_> = equal.chain(different).map(|command| command.to_string()).collect();
    let push = ["RPUSH", "feedmill:commands"].into_iter().chain(commands.iter().map(String::as_str));
    redis.query::<()>(&push.collect::<Vec<_>>());
    let rejected = app::expect(&redis, json!({"type": "command.rejected"}));
    assert!(rejected["request"] == 1000 && rejected.to_string().contains("busy"), "{rejected}");
}

#[test]
fn resyncs_that_wait_together_send_the_feed_once_and_are_all_answered() {
    let (server, redis) = (Server::http(), Redis::start());
    server.put("/f", prices(5, "1"));
    let site = site(&server, &redis, &feed_table("a", &server.url("/f"), ""));
    site.ok(&["run", "--burst"]);
    (0..6).for_each(|request| app::send(&redis, json!({"op": "resync", "feed": "a", "request": request})));
    let _daemon = site.daemon();
    (0..6).for_each(|request| drop(app::expect(&redis, json!({"request": request}))));
    let messages = redis.stream(STREAM);
    assert_eq!(app::changes(&messages, "a").count(), 2 * 5);
    assert_eq!(app::rebuild(&messages, "a"), site.export("a"));
}

#[test]
fn a_command_that_waits_is_answered_when_its_feed_is_removed() {
    let (stack, gate) = (Stack::new(), Gate::default());
    stack.server.reply("/a", Reply::ok(prices(2, "1")).after(&gate));
    let _daemon = stack.site.daemon();
    stack.put("a");
    stack.send(json!({"op": "scan", "feed": "a", "request": "running"}));
    eventually("the download has begun", || stack.downloads("a") == 1);
    stack.send(json!({"op": "resync", "feed": "a", "request": "waiting"}));
    stack.ask(json!({"op": "remove", "feed": "a"}), "feed.removed");
    for request in ["running", "waiting"] {
        stack.expect(
            json!({"type": "command.rejected", "code": "unknown_feed", "feed": "a", "request": request}),
        );
    }
}
