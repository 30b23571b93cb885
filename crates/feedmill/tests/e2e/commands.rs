//! The app's commands, and the same from the command line while a daemon runs.

use std::collections::HashMap;

use feedmill_testkit::{Gate, Reply};
use serde_json::{Value, json};

use crate::app::{changes, of_type};
use crate::harness::{eventually, prices, text};
use crate::stack::Stack;

#[test]
fn a_feed_is_put_scanned_resynced_and_removed() {
    let stack = Stack::new();
    stack.config("batch = 8");
    let mut daemon = stack.site.daemon();
    stack.serve("shop", prices(20, "1"));
    let feed = json!({"id": "shop", "url": stack.url("shop"), "every": "1h", "meta": {"shop_id": 42}});
    stack.send(json!({"op": "put", "feed": feed}));
    let first = stack.expect(json!({"type": "changes", "reason": "first", "part": 3, "parts": 3}));
    assert_eq!(first["meta"], json!({"shop_id": 42}));

    stack.send(json!({"op": "put", "feed": feed}));
    assert_eq!(stack.scan("shop")["outcome"], "not_modified");
    assert_eq!(stack.downloads("shop"), 2, "a repeated put causes no scan");
    stack.serve("shop", prices(21, "2"));
    let finished = stack.scan("shop");
    assert_eq!((&finished["outcome"], &finished["key"]), (&json!("changed"), &json!("id")));
    assert_eq!(["records", "added", "updated"].map(|name| &finished["stats"][name]), [21, 1, 20]);
    stack.assert_rebuilds("shop", 21);

    let resync = stack.ask(json!({"op": "resync", "feed": "shop"}), "changes");
    assert_eq!((&resync["reason"], &resync["parts"]), (&json!("resync"), &json!(3)));
    stack.settle();
    stack.assert_rebuilds("shop", 21);

    let sent = changes(&stack.messages(), "shop").count();
    let removed = stack.ask(json!({"op": "remove", "feed": "shop"}), "feed.removed");
    stack.send(json!({"op": "remove", "feed": "shop"}));
    stack.settle();
    let messages = stack.messages();
    assert_eq!(changes(&messages, "shop").count(), sent);
    assert!(of_type(&messages, "command.rejected").iter().all(|message| message["feed"] != "shop"));
    stack.site.run(&["export", "shop"]).fails("unknown_feed");

    stack.put("shop");
    assert!(stack.scan("shop")["version"].as_i64() > removed["version"].as_i64());
    stack.assert_rebuilds("shop", 21);
    assert_eq!(stack.redis.query::<u64>(&["LLEN", "feedmill:commands"]), 0);
    daemon.stop();
}

#[test]
fn the_stats_hash_follows_each_scan_and_leaves_with_the_feed() {
    let stack = Stack::new();
    let _daemon = stack.site.daemon();
    let hash = || stack.redis.query::<HashMap<String, String>>(&["HGETALL", "feedmill:feed:shop"]);
    stack.serve("shop", prices(3, "1"));
    stack.put("shop");
    let finished = stack.scan("shop");
    eventually("the hash is written", || !hash().is_empty());
    let written = hash();
    assert_eq!([&written["outcome"], &written["code"]], ["changed", ""]);
    for (name, value) in finished["stats"].as_object().unwrap() {
        assert_eq!(written[name], value.to_string());
    }
    stack.server.reply("/shop", Reply::status(500));
    stack.ask(json!({"op": "scan", "feed": "shop"}), "scan.failed");
    eventually("the hash tells of the failure", || hash()["outcome"] == "failed");
    assert_eq!([&hash()["code"], &hash()["records"], &hash()["added"]], ["http_status", "3", "0"]);
    stack.send(json!({"op": "remove", "feed": "shop"}));
    eventually("the hash is gone", || hash().is_empty());
}

#[test]
fn a_paused_feed_is_scanned_only_when_asked() {
    let stack = Stack::new();
    let _daemon = stack.site.daemon();
    for id in ["shop", "clock"] {
        stack.serve(id, prices(3, "1"));
        stack.send(json!({"op": "put", "feed": {"id": id, "url": stack.url(id), "every": "1s"}}));
    }
    stack.send(json!({"op": "pause", "feed": "shop"}));
    stack.scan("shop");
    stack.serve("shop", prices(4, "1"));
    let (downloads, ticks) = (stack.downloads("shop"), stack.downloads("clock"));
    eventually("two intervals have passed", || stack.downloads("clock") > ticks + 2);
    assert_eq!(stack.downloads("shop"), downloads);
    stack.send(json!({"op": "resume", "feed": "shop"}));
    stack.expect(json!({"type": "changes", "feed": "shop", "reason": "scan"}));
    stack.assert_rebuilds("shop", 4);
}

#[test]
fn a_scan_command_is_not_answered_by_a_download_that_began_before_it() {
    let stack = Stack::new();
    let _daemon = stack.site.daemon();
    let gate = Gate::default();
    stack.server.reply("/shop", Reply::ok(prices(1, "1")).after(&gate));
    stack.put("shop");
    stack.send(json!({"op": "scan", "feed": "shop"}));
    eventually("the download has begun", || stack.downloads("shop") == 1);
    stack.serve("shop", prices(2, "1"));
    stack.send(json!({"op": "scan", "feed": "shop", "request": "later"}));
    stack.settle();
    gate.open();
    assert_eq!(stack.expect(json!({"type": "scan.finished", "request": "later"}))["stats"]["records"], 2);
}

#[test]
fn approve_releases_what_was_held_by_its_version() {
    let stack = Stack::new();
    let _daemon = stack.site.daemon();
    stack.put("shop");
    let versions = [100, 50, 30].map(|count| {
        stack.serve("shop", prices(count, "1"));
        stack.scan("shop")["version"].clone()
    });
    stack.expect(json!({"type": "removals.held", "held": 50, "version": versions[1]}));
    stack.expect(json!({"type": "removals.held", "held": 70, "version": versions[2]}));
    stack.ask(json!({"op": "approve", "feed": "shop", "version": versions[1]}), "changes");
    stack.assert_rebuilds("shop", 50);
    for removed in [20, 0] {
        let cleared = stack.ask(json!({"op": "approve", "feed": "shop"}), "removals.cleared");
        assert_eq!(cleared["removed"], removed);
        stack.assert_rebuilds("shop", 30);
    }
}

#[test]
fn commands_come_as_sidekiq_and_resque_jobs_in_order() {
    let stack = Stack::new();
    let lists = [("sidekiq", "LPUSH", "queue:feedmill"), ("resque", "RPUSH", "resque:queue:feedmill")];
    for (id, push, key) in lists {
        stack.serve(id, prices(3, "1"));
        for args in [
            json!([{"op": "put", "feed": {"id": id, "url": stack.url(id)}}]),
            json!([]),
            json!([{"op": "scan", "feed": id, "request": {"by": id}}]),
        ] {
            stack.redis.query::<()>(&[push, key, &json!({"class": "Feedmill", "args": args}).to_string()]);
        }
    }
    let _daemon = stack.site.daemon();
    for (id, _, key) in lists {
        stack.expect(json!({"type": "scan.finished", "request": {"by": id}}));
        stack.assert_rebuilds(id, 3);
        eventually("the jobs have left", || stack.redis.query::<u64>(&["LLEN", key]) == 0);
    }
    assert_eq!(of_type(&stack.messages(), "command.rejected").len(), 2);
}

#[test]
fn a_bad_command_is_rejected_and_never_blocks_the_next() {
    let stack = Stack::new();
    stack.config(&stack.table("listed"));
    stack.site.write("local.csv", prices(1, "1"));
    stack.serve("shop", prices(3, "1"));
    let daemon = stack.site.daemon();
    stack.put("shop");
    stack.scan("shop");

    let (url, file) = (stack.url("shop"), stack.site.path("local.csv").display().to_string());
    let put = |feed: Value| json!({"op": "put", "feed": feed});
    for (command, code) in [
        (json!({"op": "scna", "feed": "shop"}), "bad_command"),
        (json!({"op": "pause", "feed": "nobody"}), "unknown_feed"),
        (json!({"op": "resync", "feed": "listed"}), "bad_command"),
        (put(json!({"id": "a", "url": url, "evry": "1h"})), "bad_setting"),
        (put(json!({"id": "a"})), "bad_setting"),
        (put(json!({"id": "a", "url": url, "meta": {"a": "x".repeat(20_000)}})), "bad_setting"),
        (put(json!({"id": "shop", "url": url, "key": "price"})), "rekey_required"),
        (put(json!({"id": "a", "url": file})), "not_allowed"),
        (put(json!({"id": "a", "url": format!("file://{file}")})), "not_allowed"),
        (put(json!({"id": "a", "url": "-"})), "not_allowed"),
        (put(json!({"id": "a", "url": url, "headers": {"X-Home": "${HOME}"}})), "not_allowed"),
        (put(json!({"id": "a", "url": url, "proxy": stack.server.url("")})), "not_allowed"),
        (put(json!({"id": "listed", "url": url})), "not_allowed"),
        (json!({"op": "remove", "feed": "listed"}), "not_allowed"),
    ] {
        let rejected = stack.ask(command.clone(), "command.rejected");
        assert_eq!(rejected["code"], code, "{command}: {rejected}");
        assert!(!text(&rejected["message"]).is_empty());
    }
    let before = of_type(&stack.messages(), "command.rejected").len();
    let deep = "[".repeat(100_000);
    let junk = ["", "scan shop", "[1]", r#"{"op":"scan","feed":"shop""#, r#"{"op":"\u0000\n"}"#, &deep];
    for junk in junk {
        stack.redis.query::<()>(&["RPUSH", "feedmill:commands", junk]);
    }
    assert_eq!(stack.scan("shop")["outcome"], "not_modified");
    assert_eq!(of_type(&stack.messages(), "command.rejected").len(), before + junk.len());
    assert_eq!(stack.site.ok(&["status"]).len(), 2);
    assert!(daemon.log().contains("command rejected"));
}

#[test]
fn rekey_starts_a_feed_afresh() {
    let stack = Stack::new();
    let _daemon = stack.site.daemon();
    stack.serve("shop", "id,ean\n1,a\n2,b\n");
    stack.put("shop");
    stack.scan("shop");
    let feed = json!({"id": "shop", "url": stack.url("shop"), "key": "ean", "rekey": true});
    for added in [2, 0] {
        stack.send(json!({"op": "put", "feed": feed}));
        assert_eq!(stack.scan("shop")["stats"]["added"], added);
    }
    stack.assert_rebuilds("shop", 2);
    assert_eq!(Vec::from_iter(stack.site.export("shop").into_keys()), ["a", "b"]);
}

#[test]
fn the_command_line_does_the_same_while_a_daemon_runs() {
    let stack = Stack::new();
    let (site, _daemon) = (&stack.site, stack.site.daemon());
    stack.serve("shop", prices(100, "1"));
    site.ok(&["feeds", "add", "shop", &stack.url("shop"), "--every", "1h"]);
    stack.expect(json!({"type": "scan.finished", "feed": "shop"}));
    site.ok(&["feeds", "pause", "shop"]);
    assert_eq!(site.status("shop")["status"], "paused");

    stack.serve("shop", prices(50, "2"));
    assert_eq!(site.run(&["scan", "shop"]).exits(3).stdout, "");
    stack.assert_rebuilds("shop", 100);
    site.ok(&["approve", "shop"]);
    stack.assert_rebuilds("shop", 50);
    site.ok(&["resync", "shop"]);
    stack.expect(json!({"type": "changes", "reason": "resync"}));

    stack.serve("shop", prices(51, "2"));
    site.ok(&["feeds", "resume", "shop"]);
    eventually("the feed is scanned again", || {
        changes(&stack.messages(), "shop").any(|it| it["key"] == "50" && it["record"]["price"] == "2")
    });
    stack.assert_rebuilds("shop", 51);

    let outcomes: Vec<_> = site.ok(&["history", "shop"]).iter().map(|scan| text(&scan["outcome"])).collect();
    assert_eq!(outcomes, ["changed", "held", "changed"]);
    let past = site.ok(&["history", "shop", "--key", "7"]);
    let past: Vec<_> = past.iter().map(|it| format!("{} {}", text(&it["reason"]), text(&it["op"]))).collect();
    assert_eq!(past, ["resync added", "scan updated", "first added"]);
    let shown = site.run(&["history", "shop", "--key", "7", "--output", "text"]).exits(0).stdout;
    assert!(shown.lines().count() >= 3 && shown.contains("price"), "{shown}");

    site.run(&["feeds", "remove", "shop", "nobody"]).fails("unknown_feed");
    site.ok(&["feeds", "remove", "shop"]);
    stack.expect(json!({"type": "feed.removed", "feed": "shop"}));
    assert!(!stack.redis.query::<bool>(&["EXISTS", "feedmill:feed:shop"]));
}
