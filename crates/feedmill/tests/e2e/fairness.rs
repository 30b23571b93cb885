//! One host or one feed cannot take what the others need.

use std::time::Duration;

use feedmill_testkit::{Gate, Redis, Reply, Server};
use serde_json::json;

use crate::app::{self, STREAM};
use crate::harness::{Site, eventually, feed_table, fetch_table, prices, sink_table};
use crate::web::Admin;

#[test]
fn hosts_that_trickle_leave_slots_for_healthy_feeds_and_commands() {
    let (site, healthy, slow, redis) = (Site::new(), Server::http(), Server::http(), Redis::start());
    healthy.put("/f", prices(2, "1"));
    slow.reply("/f", Reply::ok(prices(10_000, "1")).trickle(1, Duration::from_secs(1)));
    let feed = feed_table("healthy", &healthy.url("/f"), "every = '200ms'");
    site.config(format!(
        "{}concurrency = 8\nper_host = 100\n{}{feed}",
        fetch_table(&healthy),
        sink_table(&redis)
    ));
    let _daemon = site.daemon();
    app::expect(&redis, json!({"type": "changes"}));
    for id in 0..20 {
        app::send(
            &redis,
            json!({"op": "put", "feed": {"id": id.to_string(), "url": slow.url(&format!("/f?{id}"))}}),
        );
    }
    eventually("the slow downloads run", || slow.requests().len() >= 4);
    healthy.put("/f", prices(3, "1"));
    eventually("the change arrives", || app::rebuild(&redis.stream(STREAM), "healthy").len() == 3);
    app::send(&redis, json!({"op": "put", "feed": {"id": "new", "url": healthy.url("/f?new")}}));
    app::expect(&redis, json!({"type": "changes", "feed": "new"}));
}

#[test]
fn the_scans_after_a_recovery_keep_to_the_limit_of_their_host() {
    let (site, server, redis, gate) = (Site::new(), Server::http(), Redis::start(), Gate::default());
    server.put("/f", prices(2, "1"));
    let feeds: String =
        (0..8).map(|id| feed_table(&id.to_string(), &server.url(&format!("/f?{id}")), "")).collect();
    site.config(format!("{}per_host = 2\n{}{feeds}", fetch_table(&server), sink_table(&redis)));
    site.ok(&["run", "--burst"]);
    site.ok(&["recover"]);
    server.reply("/f", Reply::ok(prices(2, "1")).after(&gate));
    let admin = Admin::start(&site);
    eventually("six wait for the host", || {
        admin.get("/status")["scans"]["waiting"] == 6 && server.requests().len() == 8 + 2
    });
    gate.open();
    eventually("every feed is sent again", || app::of_type(&redis.stream(STREAM), "changes").len() == 16);
}

#[test]
fn a_backlog_pauses_only_its_own_feed_and_lets_other_changes_pass() {
    let (site, redis) = (Site::new(), Redis::start());
    site.write("big.csv", prices(2000, "1"));
    site.write("small.csv", prices(1, "1"));
    let feeds = ["big", "small"].map(|id| feed_table(id, &format!("{id}.csv"), "every = '200ms'")).concat();
    let sink = "kind = 'resque'\njob = 'Job'\nqueue = 'q'\nbatch = 1\nmax_queued = 10\nmax_outbox = 100\n";
    site.config(format!("{}{sink}{feeds}", sink_table(&redis)));
    site.ok(&["scan", "small"]);
    let admin = Admin::start(&site);
    admin.daemon.wait_for_log("scanning is paused");
    site.write("big.csv", prices(2001, "1"));
    site.write("small.csv", prices(2, "small-change"));
    admin.wait_for("small", "/records", 2);
    assert_eq!(admin.get("/feeds/big")["records"], 2000);

    let mut taken = Vec::new();
    eventually("the small change arrives", || {
        taken.extend(
            redis.query::<Option<Vec<String>>>(&["LPOP", "resque:queue:q", "10"]).unwrap_or_default(),
        );
        taken.iter().any(|job| job.contains("small-change"))
    });
    assert!(taken.len() < 150, "{} jobs came first", taken.len());
}
