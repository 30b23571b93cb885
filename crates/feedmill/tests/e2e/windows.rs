//! Scan windows.

use std::time::Duration;

use feedmill_testkit::{Gate, Reply};
use serde_json::json;

use crate::app::of_type;
use crate::harness::{eventually, prices};
use crate::stack::Stack;

fn with_feeds(ids: &[&str]) -> Stack {
    let stack = Stack::new();
    stack.config("[fetch.hosts.'127.0.0.1']\nper_host = 1\n[fetch.hosts.localhost]\nper_host = 1");
    for id in ids {
        stack.serve(id, prices(20, "1"));
        stack.put(id);
    }
    stack
}

#[test]
fn a_window_scans_each_unpaused_feed_once_and_sums_up_last() {
    let stack = with_feeds(&["same", "changed", "held", "new", "broken", "paused"]);
    let _daemon = stack.site.daemon();
    for id in ["held", "same", "changed"] {
        stack.scan(id);
    }
    stack.serve("changed", prices(22, "2"));
    stack.serve("held", prices(5, "1"));
    stack.server.reply("/broken", Reply::status(404));
    stack.send(json!({"op": "pause", "feed": "paused"}));

    let finished = stack.ask(json!({"op": "window", "id": "10h"}), "window.finished");
    let outcomes = json!({"changed": 2, "unchanged": 0, "not_modified": 1, "held": 1, "failed": 1});
    assert_eq!((&finished["window"], &finished["outcomes"]), (&json!("10h"), &outcomes));
    assert_eq!(["added", "updated", "removed", "held"].map(|name| &finished["stats"][name]), [22, 20, 0, 15]);
    assert_eq!((&finished["failed"], &finished["deferred"]), (&json!(["broken"]), &json!([])));
    assert_eq!(stack.messages().last(), Some(&finished));
    let order: Vec<_> = stack.server.requests()[3..].iter().map(|it| it.path().to_owned()).collect();
    assert_eq!(order, ["/new", "/broken", "/held", "/same", "/changed"], "longest unscanned first");

    stack.send(json!({"op": "window", "id": "10h"}));
    let listed = json!({"op": "window", "id": "11h", "feeds": ["paused", "nobody", "paused"]});
    let finished = stack.ask(listed, "window.finished");
    assert_eq!((&finished["outcomes"]["changed"], &finished["failed"]), (&json!(1), &json!(["nobody"])));
    let empty = stack.ask(json!({"op": "window", "id": "12h", "feeds": []}), "window.finished");
    assert_eq!(empty["stats"]["records"], 0);
    assert_eq!(of_type(&stack.messages(), "window.finished").len(), 3);
    assert_eq!(stack.server.requests().len(), 9);
}

#[test]
fn a_window_survives_a_kill() {
    let stack = with_feeds(&["a", "slow", "z"]);
    stack.server.reply("/slow", Reply::ok("").delay(Duration::from_secs(600)));
    let daemon = stack.site.daemon();
    stack.send(json!({"op": "window", "id": "w", "request": 7}));
    stack.expect(json!({"type": "scan.finished", "feed": "a"}));
    eventually("the slow download has begun", || stack.downloads("slow") == 1);
    drop(daemon);

    stack.serve("slow", prices(20, "1"));
    stack.send(json!({"op": "window", "id": "w", "request": 7}));
    let _daemon = stack.site.daemon();
    let finished = stack.expect(json!({"type": "window.finished", "request": 7}));
    assert_eq!([&finished["outcomes"]["changed"], &finished["stats"]["added"]], [3, 60]);
    assert_eq!(["a", "slow", "z"].map(|id| stack.downloads(id)), [1, 2, 1]);
}

#[test]
fn a_deadline_defers_what_has_not_started_and_the_next_window_takes_it_first() {
    let stack = with_feeds(&["slow", "b", "c"]);
    let gate = Gate::default();
    stack.server.reply("/slow", Reply::ok(prices(1, "1")).after(&gate));
    let _daemon = stack.site.daemon();
    stack.settle();
    stack.send(json!({"op": "window", "id": 1, "deadline": "3s", "request": "first"}));
    eventually("the slow download has begun", || stack.downloads("slow") == 1);
    eventually("the other scans are deferred", || {
        stack.site.with_store(async |store| {
            let pending = async |id| store.feeds().pending_requests(id).await.unwrap();
            [pending("slow").await, pending("b").await, pending("c").await] == [1, 0, 0]
        })
    });
    gate.open();
    let finished = stack.expect(json!({"type": "window.finished", "request": "first"}));
    assert_eq!((&finished["outcomes"]["changed"], &finished["deferred"]), (&json!(1), &json!(["b", "c"])));
    stack.serve("slow", prices(1, "1"));
    stack.ask(json!({"op": "window", "id": 2}), "window.finished");
    let order: Vec<_> = stack.server.requests().iter().map(|it| it.path().to_owned()).collect();
    assert_eq!(order, ["/slow", "/b", "/c", "/slow"]);
}

#[test]
fn removing_a_feed_does_not_keep_its_window_open() {
    let stack = with_feeds(&["a", "slow"]);
    stack.server.reply("/slow", Reply::ok("").delay(Duration::from_secs(600)));
    let _daemon = stack.site.daemon();
    stack.send(json!({"op": "window", "id": "w"}));
    eventually("the slow download has begun", || stack.downloads("slow") == 1);
    stack.send(json!({"op": "remove", "feed": "slow"}));
    assert_eq!(stack.expect(json!({"type": "window.finished"}))["outcomes"]["changed"], 1);
}
