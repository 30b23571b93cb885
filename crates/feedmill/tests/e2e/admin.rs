//! The admin server: probes, metrics, the API and who may use them.

use feedmill_testkit::{Postgres, Redis, Reply, Server};
use serde_json::{Value, json};

use crate::app;
use crate::harness::{Ran, Site, eventually, feed_table, fetch_table, prices, sink_table, text};
use crate::web::Admin;

/// A daemon that has scanned `shop`, a file of `count` records.
fn with_shop(site: &Site, count: usize) -> Admin {
    site.write("shop.csv", prices(count, "1"));
    site.config(feed_table("shop", "shop.csv", ""));
    let admin = Admin::start(site);
    admin.wait_for("shop", "/records", count);
    admin
}

/// Every item of a paged list. `route` ends in its query.
fn all(admin: &Admin, route: &str, list: &str) -> Vec<Value> {
    let mut page = admin.get(route);
    let mut items = Vec::new();
    loop {
        items.extend(page[list].as_array().unwrap().clone());
        let Some(next) = page["next"].as_str() else { return items };
        page = admin.get(&format!("{route}&after={next}"));
    }
}

#[test]
fn a_feed_is_managed_through_the_api_from_start_to_end() {
    let (site, server, redis) = (Site::new(), Server::http(), Redis::start());
    site.config(fetch_table(&server) + &sink_table(&redis));
    server.put("/a.csv", prices(3, "1"));
    let admin = Admin::start(&site);
    let (id, path) = ("shops/ä 1", "shops%2F%C3%A4%201");
    let call = |method, rest: &str, body: &str| admin.call(method, &format!("/feeds/{path}{rest}"), body);

    call("PUT", "", &json!({ "url": server.url("/a.csv") }).to_string()).is(200);
    admin.wait_for(path, "/records", 3);
    server.put("/a.csv", prices(3, "2"));
    call("POST", "/scan", r#"{"request":7}"#).is(202);
    app::expect(&redis, json!({ "type": "scan.finished", "feed": id, "request": 7, "outcome": "changed" }));
    let mut feed = site.status(id);
    let only_of_api =
        json!({"pending": 0, "websub": null, "supplements": [], "unsent": null, "host_paused_until": null});
    feed.as_object_mut().unwrap().extend(only_of_api.as_object().unwrap().clone());
    assert_eq!(admin.wait_for(path, "/unsent", Value::Null), feed);
    assert_eq!(call("GET", "/history", "").is(200)["scans"], json!(site.ok(&["history", id])));
    assert_eq!(call("GET", "/export", "").body, site.run(&["export", id]).stdout);
    assert_eq!(
        call("GET", "/changes?key=1", "").is(200)["changes"],
        json!(site.ok(&["history", id, "--key=1"]))
    );

    call("POST", "/pause", "").is(200);
    assert_eq!(site.status(id)["paused"], true);
    call("POST", "/resume", "").is(200);
    assert_eq!(site.status(id)["paused"], false);
    call("POST", "/resync", "").is(202);
    app::expect(&redis, json!({ "type": "changes", "reason": "resync" }));
    admin.call("POST", "/commands", r#"{"op":"window","id":"w"}"#).is(202);
    app::expect(&redis, json!({ "type": "window.finished", "window": "w" }));
    call("DELETE", "", "").is(200);
    app::expect(&redis, json!({ "type": "feed.removed", "feed": id }));
    call("GET", "", "").fails(404, "unknown_feed");
}

#[test]
fn lists_are_paged_without_gaps_or_repeats() {
    let site = Site::new();
    site.write("shop.csv", prices(1200, "1"));
    let idle: String =
        (0..25).map(|n| feed_table(&format!("idle-{n:02}"), "x.csv", "every = 'never'")).collect();
    site.config(idle + &feed_table("shop", "shop.csv", "") + &feed_table("lost", "lost.csv", ""));
    let admin = Admin::start(&site);
    admin.wait_for("shop", "/records", 1200);
    admin.wait_for("lost", "/status", "failing");
    admin.call("POST", "/feeds/idle-03/pause", "").is(200);

    let ids = |query: &str| -> Vec<String> {
        all(&admin, &format!("/feeds?limit=5&{query}"), "feeds")
            .iter()
            .map(|feed| text(&feed["id"]))
            .collect()
    };
    assert_eq!(ids("search=IDLE"), (0..25).map(|n| format!("idle-{n:02}")).collect::<Vec<_>>());
    assert_eq!([ids("status=failing"), ids("status=paused")], [["lost"], ["idle-03"]]);
    assert_eq!((ids("status=held").len(), ids("search=%25").len()), (0, 0));
    let status = admin.get("/status");
    assert_eq!(status["freshness"], json!({ "scheduled": 2, "fresh": 1, "late_since": null }));
    assert_eq!(all(&admin, "/feeds/shop/records?limit=400", "records"), site.ok(&["export", "shop"]));

    let first = admin.get("/feeds/shop/changes?limit=1");
    site.write("shop.csv", prices(1200, "2"));
    admin.scan("shop");
    admin.wait_for("shop", "/last/stats/updated", 1200);
    let rest = admin.get(&format!("/feeds/shop/changes?limit=1&after={}", text(&first["next"])));
    assert_eq!(rest["changes"][0]["op"], "added", "newer changes must not shift a page");
    let changes = all(&admin, "/feeds/shop/changes?limit=333", "changes");
    assert_eq!((changes.len(), &changes[0]["previous"]), (2400, &json!({ "price": "1" })));
    assert!(changes.chunks(1200).all(|scan| app::by_key(scan).len() == 1200));
}

#[test]
fn approving_a_version_releases_only_what_was_shown() {
    let site = Site::new();
    let admin = with_shop(&site, 100);
    let shrink = |count: usize| {
        site.write("shop.csv", prices(count, "1"));
        admin.scan("shop");
        admin.wait_for("shop", "/hold/keys", 100 - count);
    };
    shrink(60);
    let shown = admin.get("/feeds/shop/records?held=true");
    assert_eq!(shown["records"].as_array().unwrap().len(), 40);
    shrink(45);
    admin.call("POST", "/feeds/shop/approve", &json!({ "version": shown["version"] }).to_string()).is(202);
    admin.wait_for("shop", "/hold/keys", 15);
    assert_eq!(site.export("shop").len(), 60);
}

#[test]
fn a_bad_request_gets_a_code_and_a_hint() {
    let site = Site::new();
    let admin = with_shop(&site, 1);
    for (method, route, body, status, code) in [
        ("GET", "/nothing", "", 404, "bad_command"),
        ("GET", "/feeds/shop/scan", "", 405, "bad_command"),
        ("GET", "/feeds?limit=0", "", 400, "bad_command"),
        ("GET", "/feeds?status=odd", "", 400, "bad_command"),
        ("GET", "/feeds?serch=a", "", 400, "bad_command"),
        ("GET", "/feeds/%FF", "", 400, "bad_command"),
        ("GET", "/feeds/%00/records", "", 404, "unknown_feed"),
        ("GET", "/feeds/shop/changes?after=x", "", 400, "bad_command"),
        ("POST", "/feeds/other/scan", "", 404, "unknown_feed"),
        ("POST", "/feeds/shop/scan", r#"{"op":"remove"}"#, 400, "bad_command"),
        ("POST", "/commands", "[", 400, "bad_command"),
        ("PUT", "/feeds/new", r#"{"evry":"1h"}"#, 400, "bad_setting"),
        ("PUT", "/feeds/new", r#"{"url":"shop.csv"}"#, 403, "not_allowed"),
        ("DELETE", "/feeds/shop", "", 403, "not_allowed"),
    ] {
        admin.call(method, route, body).fails(status, code);
    }
    assert_eq!(admin.get("/status")["totals"]["feeds"], 1);
}

#[test]
fn metrics_count_what_happened_and_name_no_feed() {
    let (site, server, redis) = (Site::new(), Server::http(), Redis::start());
    server.put("/a.csv", prices(50, "1"));
    server.reply("/b.csv", Reply::status(404));
    let feeds =
        feed_table("alpha", &server.url("/a.csv"), "") + &feed_table("beta", &server.url("/b.csv"), "");
    site.config(fetch_table(&server) + &sink_table(&redis) + &feeds);
    let admin = Admin::start(&site);
    let reaches = |series: &str, value: usize| {
        eventually(&format!("{series} is {value}"), || admin.metric(series) == Some(value as f64));
    };
    reaches(r#"feedmill_changes_total{op="added"}"#, 50);
    reaches(r#"feedmill_scan_failures_total{code="http_status"}"#, 1);
    reaches(r#"feedmill_stage_seconds_count{stage="download"}"#, 2);
    reaches(r#"feedmill_stage_seconds_count{stage="process"}"#, 1);
    reaches("feedmill_downloaded_bytes_total", prices(50, "1").len());
    reaches("feedmill_feeds_failing", 1);
    reaches("feedmill_outbox_messages", 0);
    reaches("feedmill_delivered_messages_total", redis.stream(app::STREAM).len());
    assert!(admin.metric(r#"feedmill_stage_seconds_count{stage="deliver"}"#) >= Some(1.0));
    assert!(admin.metric("process_resident_memory_bytes") > Some(1e6));

    redis.stop();
    server.put("/a.csv", prices(5, "1"));
    admin.scan("alpha");
    reaches("feedmill_feeds_held", 1);
    reaches("feedmill_delivery_up", 0);
    eventually("the outbox ages", || admin.metric("feedmill_outbox_age_seconds") >= Some(1.0));
    assert!(admin.metric("feedmill_outbox_messages") >= Some(1.0));
    assert_eq!(admin.send("GET /readyz", &[], "").status, 503, "an outage of Redis shows");
    let metrics = admin.metrics();
    assert!(!metrics.contains("alpha") && !metrics.contains("beta"));
}

#[test]
fn without_its_database_the_daemon_is_alive_and_not_ready() {
    let (site, postgres) = (Site::new(), Postgres::start());
    site.config(format!("database = '{}'", postgres.create_database()));
    site.run(&["health"]).fails("bad_config");
    let admin = Admin::start(&site);
    let at_its_address = |args| Ran::of(site.command(args).env("FEEDMILL_ADMIN_LISTEN", &admin.address));
    at_its_address(&["health", "--ready"]).exits(0);
    assert!(at_its_address(&["run"]).fails("bad_config").stderr.contains("cannot listen"));

    site.config(format!("[admin]\nlisten = '{}'\n[[feeds]]\nevry = 1", admin.address));
    site.run(&["health"]).exits(0);

    postgres.stop();
    at_its_address(&["health"]).exits(0);
    assert!(at_its_address(&["health", "--ready"]).exits(1).stderr.contains("the database does not answer"));
    assert_eq!((admin.metric("feedmill_database_up"), admin.metric("feedmill_feeds")), (Some(0.0), None));
    admin.call("GET", "/status", "").fails(503, "database");

    postgres.restart();
    eventually("it is ready again", || admin.send("GET /readyz", &[], "").status == 200);
    admin.daemon.signal("STOP");
    assert!(at_its_address(&["health"]).exits(1).stderr.contains("timeout"));
}
