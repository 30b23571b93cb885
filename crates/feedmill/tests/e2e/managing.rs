//! Changing, reading and trying a feed's settings, and what an app can tell a shop.

use std::time::Duration;

use feedmill_testkit::Reply;
use serde_json::json;

use crate::app::of_type;
use crate::harness::{Site, eventually, prices};
use crate::stack::Stack;
use crate::web::Admin;

#[test]
fn a_patch_keeps_the_secrets_that_cannot_be_read_back() {
    let stack = Stack::new();
    let admin = Admin::start(&stack.site);
    stack.serve("a", prices(3, "1"));
    let own = json!({"url": stack.url("a"), "headers": {"X-Key": "hush"}, "ignore": "price"});
    admin.call("PUT", "/feeds/a", &own.to_string()).is(200);
    stack.scan("a");

    let shown = admin.get("/feeds/a/settings");
    assert_eq!(
        (&shown["own"]["headers"], &shown["effective"]["every"]),
        (&json!({"X-Key": "***"}), &json!("never"))
    );
    assert_eq!(stack.site.ok(&["feeds", "show", "a"]), std::slice::from_ref(&shown));
    admin.call("PUT", "/feeds/a", &shown["own"].to_string()).fails(400, "bad_setting");
    admin.call("PATCH", "/feeds/a", r#"{"url":"/etc/hostname"}"#).fails(403, "not_allowed");
    admin.call("PATCH", "/feeds/a", r#"{"key":"price"}"#).fails(409, "rekey_required");
    admin.call("PATCH", "/feeds/b", r#"{"every":"1h"}"#).fails(404, "unknown_feed");

    let changed =
        stack.ask(json!({"op": "patch", "feed": "a", "set": {"ignore": null, "every": "1h"}}), "changes");
    assert_eq!(
        (&changed["cause"], &changed["changes"][0]["previous"]),
        (&json!("settings"), &json!({"price": null}))
    );
    assert_eq!(stack.server.requests_to("/a").pop().unwrap().header("x-key"), Some("hush"));

    stack.site.ok(&["feeds", "set", "a", "--timeout", "1m", "--unset", "every"]);
    let own = json!({"id": "a", "url": stack.url("a"), "headers": {"X-Key": "***"}, "timeout": "1m"});
    assert_eq!(admin.get("/feeds/a/settings")["own"], own);
    stack.serve("a", prices(3, "2"));
    assert!(stack.ask(json!({"op": "scan", "feed": "a"}), "changes").get("cause").is_none());

    let replaced = stack.site.run(&["feeds", "add", "a", &stack.url("a")]).exits(0);
    assert!(replaced.stderr.contains("a no longer has these settings: headers, timeout"), "{replaced:?}");
}

#[test]
fn the_scan_that_a_put_causes_answers_it() {
    let stack = Stack::new();
    let _daemon = stack.site.daemon();
    stack.serve("a", prices(3, "1"));
    let put = |id: &str| json!({"op": "put", "feed": {"id": id, "url": stack.url(id), "every": "1h"}});
    assert_eq!(stack.ask(put("a"), "scan.finished")["stats"]["added"], 3);
    assert_eq!(stack.ask(put("missing"), "scan.failed")["http_status"], 404);
    assert_eq!(stack.downloads("a"), 1);
}

#[test]
fn an_inspection_shows_what_settings_would_cause_and_stores_nothing() {
    let stack = Stack::new();
    let admin = Admin::start(&stack.site);
    stack.serve("a", prices(30, "1"));
    let inspect = |settings: serde_json::Value| admin.call("POST", "/inspect", &settings.to_string());
    let new = inspect(json!({"url": stack.url("a")})).is(200);
    assert_eq!(
        (&new["stats"]["records"], &new["settings"]["key"], new.get("effect")),
        (&json!(30), &json!(["id"]), None)
    );
    assert_eq!(admin.get("/feeds")["feeds"], json!([]));

    stack.put("a");
    stack.scan("a");
    let trial = json!({"id": "a", "ignore": "price", "guards": [{"on": "lost", "field": "price"}]});
    let effect = inspect(trial.clone()).is(200)["effect"].clone();
    assert_eq!((&effect["updated"], &effect["findings"][0]["count"]), (&json!(30), &json!(30)));
    assert_eq!(stack.ask(json!({"op": "inspect", "feed": trial}), "feed.inspected")["effect"], effect);
    assert_eq!(stack.scan("a")["stats"]["updated"], 0);

    assert_eq!(inspect(json!({"url": stack.url("missing")})).is(200)["failure"]["http_status"], 404);
    inspect(json!({"url": "feedmill.toml"})).fails(403, "not_allowed");
    inspect(json!({"url": stack.url("a"), "evry": "1h"})).fails(400, "bad_setting");
    stack.ask(json!({"op": "inspect", "feed": {"url": "feedmill.toml"}}), "command.rejected");
}

#[test]
fn inspections_obey_the_address_guard_and_the_host_limit() {
    let stack = Stack::new();
    let command = || json!({"op": "inspect", "feed": {"url": stack.url("a")}});
    let mut run = stack.site.command(&["run"]);
    run.env("FEEDMILL_FETCH_PER_HOST", "1");
    let mut daemon = stack.site.spawn(run);
    // With one download at a time, no request can arrive while an earlier one waits for its reply.
    stack.server.reply("/a", Reply::ok(prices(3, "1")).delay(Duration::from_secs(3600)));
    stack.send(json!({"op": "put", "feed": {"id": "a", "url": stack.url("a"), "timeout": "1s"}}));
    stack.send(json!({"op": "scan", "feed": "a"}));
    eventually("the scan holds the host's slot", || stack.downloads("a") == 1);
    stack.serve("a", prices(3, "1"));
    stack.ask(command(), "feed.inspected");
    let failed_at = stack.expect(json!({"type": "scan.failed"}));
    assert_eq!((&failed_at["code"], stack.downloads("a")), (&json!("timeout"), 2));
    let position = |kind: &str| stack.messages().iter().position(|message| message["type"] == kind);
    assert!(position("scan.failed") < position("feed.inspected"));
    daemon.stop();

    stack.site.config(format!("database = 'state.db'\n{}", crate::harness::sink_table(&stack.redis)));
    let _daemon = stack.site.daemon();
    assert_eq!(stack.ask(command(), "feed.inspected")["failure"]["code"], "address_refused");
}

#[test]
fn a_shop_gets_its_problems_and_support_gets_one_record() {
    let site = Site::new();
    let rows: String = (0..10_050).map(|key| format!("{key},=cmd|{key}\n")).collect();
    site.write("shop.csv", format!("id,price\n{rows}"));
    site.config("[[feeds]]\nid = 'shop'\nurl = 'shop.csv'\nnumbers = 'price'\nevery = 'never'");
    let admin = Admin::start(&site);
    admin.scan("shop");
    admin.wait_for("shop", "/records", 10_050);

    let report = admin.get("/feeds/shop/problems");
    assert_eq!(
        (&report["counts"]["not_a_number"], report["problems"].as_array().unwrap().len()),
        (&json!(10_050), 10_000)
    );
    let last = &report["problems"][9999];
    assert_eq!(
        [&last["line"], &last["key"], &last["field"], &last["value"]],
        [&json!(10_001), &json!("9999"), &json!("price"), &json!("=cmd|9999")]
    );
    assert_eq!(json!(site.ok(&["problems", "shop"])), report["problems"]);
    let csv = site.run(&["problems", "shop", "--output", "csv"]).exits(0).stdout;
    assert!(
        csv.starts_with("\u{feff}line,part,key,code,field,value,message\r\n2,,0,not_a_number,price,'=cmd|0,")
    );
    assert_eq!(admin.call("GET", "/feeds/shop/problems?format=csv", "").body, csv);
    site.run(&["status", "--output", "csv"]).fails("bad_command");

    let record = json!([{"key": "7", "record": {"id": "7", "price": "=cmd|7"}}]);
    assert_eq!(admin.get("/feeds/shop/records?key=7")["records"], record);
    assert_eq!(json!(site.ok(&["export", "shop", "--key", "7"])), record);
    assert_eq!(admin.get("/feeds/shop/records?key=none")["records"], json!([]));

    site.write("shop.csv", prices(10_050, "1"));
    admin.scan("shop");
    eventually("the list is empty", || admin.get("/feeds/shop/problems")["problems"] == json!([]));
}

#[test]
fn a_feed_is_stale_once_until_a_record_changes() {
    let stack = Stack::new();
    let admin = Admin::start(&stack.site);
    stack.send(json!({"op": "put", "feed": {"id": "a", "url": stack.url("a"), "stale_after": "1ms"}}));
    for (price, told, is_stale) in
        [("1", 0, false), ("1", 1, true), ("1", 1, true), ("2", 1, false), ("2", 2, true)]
    {
        stack.serve("a", prices(3, price));
        stack.scan("a");
        assert_eq!(of_type(&stack.messages(), "feed.stale").len(), told);
        assert_eq!(admin.get("/feeds/a")["stale"], is_stale);
        assert_eq!(
            admin.get("/feeds?status=stale")["feeds"].as_array().unwrap().len(),
            usize::from(is_stale)
        );
    }
    assert_eq!(admin.metric("feedmill_feeds_stale"), Some(1.0));
}

#[test]
fn a_search_of_changes_that_runs_out_of_time_goes_on_where_it_stopped() {
    use feedmill_engine::query::{Cursor, retained_changes};

    let site = Site::new();
    site.config("database = 'state.db'\n[sink]\nbatch = 1");
    for price in ["1", "2", "3"] {
        site.write("shop.csv", crate::harness::prices(1500, price));
        site.run(&["scan", "shop.csv", "--id", "shop"]).exits(0);
    }
    let (prices, pages) = site.with_store(async |store| {
        let (feed, now) =
            (store.feeds().find("shop").await.unwrap().unwrap().no, Some(std::time::Instant::now()));
        let (mut prices, mut pages, mut next) = (Vec::new(), 0, Some(Cursor::START));
        while let Some(after) = next {
            let page = retained_changes(store, feed, Some("1024"), (after, 10), now).await.unwrap();
            prices.extend(page.changes.iter().map(|change| json!(change)["record"]["price"].clone()));
            (pages, next) = (pages + 1, page.next);
        }
        (prices, pages)
    });
    assert_eq!(prices, ["3", "2", "1"]);
    assert!(pages > 3, "{pages}");
}

#[test]
fn an_import_counts_a_repeated_url_once() {
    let site = Site::new();
    let outlines = ["a", "b", "a"].map(|name| format!("<outline xmlUrl='https://feeds.test/{name}'/>\n"));
    site.write("feeds.opml", format!("<opml>{}</opml>", outlines.concat()));
    let said = site.run(&["feeds", "import", "feeds.opml"]).exits(0).stderr;
    assert!(said.contains("imported 2 feeds"), "{said}");
    assert_eq!(site.ok(&["status"]).len(), 2);
}
