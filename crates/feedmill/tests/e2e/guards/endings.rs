//! What the app is told when a feed stands still, fails for good, is removed, or leaves the config file.

use super::*;
use crate::app::changes;

fn stocked(stack: &Stack, mut settings: Value) {
    (settings["id"], settings["url"]) = ("shop".into(), stack.url("shop").into());
    stack.serve("shop", GOOD.csv());
    stack.send(json!({"op": "put", "feed": settings}));
    stack.scan("shop");
}

fn fail(stack: &Stack) {
    stack.ask(json!({"op": "scan", "feed": "shop"}), "scan.failed");
    stack.settle();
}

#[test]
fn a_failing_feed_goes_stale_and_expires_unless_it_is_paused_and_then_returns() {
    let stack = Stack::new();
    let _daemon = stack.site.daemon();
    stocked(&stack, json!({"stale_after": "1ms", "expire_after": "1ms"}));
    stack.server.reply("/shop", Reply::status(404));
    stack.send(json!({"op": "pause", "feed": "shop"}));
    (0..2).for_each(|_| fail(&stack));
    stack.send(json!({"op": "resume", "feed": "shop"}));
    fail(&stack);
    stack.assert_rebuilds("shop", 100);
    assert_eq!(of_type(&stack.messages(), "feed.stale").len(), 1);

    (0..2).for_each(|_| fail(&stack));
    stack.assert_rebuilds("shop", 0);
    assert_eq!(changes(&stack.messages(), "shop").filter(|it| it["why"] == "expired").count(), 100);
    assert_eq!(stack.site.status("shop")["records"], 0);
    stack.serve("shop", GOOD.csv());
    assert_eq!(stack.scan("shop")["stats"]["added"], 100);
    stack.assert_rebuilds("shop", 100);
}

#[test]
fn nothing_expires_while_the_other_hosts_fail_too() {
    let (stack, other) = (Stack::new(), feedmill_testkit::Server::http());
    let _daemon = stack.site.daemon();
    stocked(&stack, json!({"expire_after": "1ms"}));
    for (server, id, host) in [(&stack.server, "shop", "127.0.0.1"), (&other, "other", "localhost")] {
        server.reply("/slow", Reply::ok("").delay(std::time::Duration::from_secs(5)));
        let url = server.url("/slow").replace("127.0.0.1", host);
        stack.send(
            json!({"op": "put", "feed": {"id": id, "url": url, "timeout": "1s", "expire_after": "1ms"}}),
        );
    }
    stack.ask(json!({"op": "scan", "feed": "other"}), "scan.failed");
    (0..2).for_each(|_| fail(&stack));
    stack.assert_rebuilds("shop", 100);

    other.put("/slow", GOOD.csv());
    stack.scan("other");
    (0..2).for_each(|_| fail(&stack));
    stack.assert_rebuilds("shop", 0);
}

#[test]
fn a_feed_is_removed_with_its_records() {
    let stack = Stack::new();
    let _daemon = stack.site.daemon();
    stocked(&stack, json!({}));
    stack.ask(json!({"op": "remove", "feed": "shop", "send_removals": true}), "feed.removed");
    let messages = stack.messages();
    assert!(
        crate::app::rebuild(&messages, "shop").is_empty()
            && messages.last().unwrap()["type"] == "feed.removed"
    );
    stack.site.run(&["status", "shop"]).fails("unknown_feed");

    let site = shop(&GOOD, &[]);
    let sent = site.ok(&["feeds", "remove", "shop", "--send-removals"]);
    assert!(sent.len() == 100 && sent.iter().all(|it| it["op"] == "removed"));
    site.run(&["status", "shop"]).fails("unknown_feed");
}

#[test]
fn a_feed_that_is_listed_again_or_resumed_after_it_was_gone_is_sent_whole() {
    let stack = Stack::new();
    let resyncs =
        || of_type(&stack.messages(), "changes").iter().filter(|it| it["reason"] == "resync").count();
    stack.serve("shop", GOOD.csv());
    stack.config(&stack.table("shop"));
    let daemon = stack.site.daemon();
    stack.scan("shop");
    stack.config("");
    daemon.signal("HUP");
    stack.expect(json!({"type": "feed.unlisted", "feed": "shop"}));
    stack.config(&stack.table("shop"));
    daemon.signal("HUP");
    eventually("it is sent again", || resyncs() == 1);

    stack.send(json!({"op": "pause", "feed": "shop"}));
    stack.send(json!({"op": "resume", "feed": "shop"}));
    stack.server.reply("/shop", Reply::status(410));
    (0..3).for_each(|_| fail(&stack));
    assert_eq!((of_type(&stack.messages(), "feed.gone").len(), resyncs()), (1, 1));
    stack.send(json!({"op": "resume", "feed": "shop"}));
    eventually("it is sent again", || resyncs() == 2);
    stack.assert_rebuilds("shop", 100);
}

#[test]
fn a_daemon_without_redis_prints_that_a_feed_is_unlisted() {
    let site = Site::new();
    site.write("shop.csv", GOOD.csv());
    site.config(crate::harness::feed_table("shop", "shop.csv", ""));
    site.ok(&["run", "--burst"]);
    site.config("");
    assert_eq!(of_type(&site.ok(&["run", "--burst"]), "feed.unlisted")[0]["feed"], "shop");
}
