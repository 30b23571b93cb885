//! `[[routes]]`: where messages go, and that one queue's trouble stays its own.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::app::{self, STREAM, of_type};
use crate::harness::{POSTGRES, Site, eventually, fetch_table, prices, sink_table, text, wait_for};
use crate::stack::Stack;
use crate::web::Admin;

const BULK: &str = "[[routes]]\nreasons = ['first', 'resync']\nqueue = 'bulk'\nmax_queued = 3\n";

fn on_both(test: impl Fn(&Stack, &dyn Fn(&str))) {
    for database in ["state.db".to_owned(), POSTGRES.create_database()] {
        let stack = Stack::new();
        let (fetch, sink) = (fetch_table(&stack.server), sink_table(&stack.redis));
        let start = format!(
            "database = '{database}'\n[scan]\nlease = '2s'\n[defaults]\nevery = 'never'\n{fetch}{sink}batch = 1\n"
        );
        test(&stack, &|more| stack.site.config(format!("{start}{more}")));
    }
}

/// Gives a stream a consumer group that reads nothing, so that it can be full.
fn stall(stack: &Stack, queue: &str) {
    stack.redis.query::<()>(&["XGROUP", "CREATE", queue, "app", "0", "MKSTREAM"]);
}

fn types(messages: &[Value]) -> Vec<String> {
    messages.iter().map(|message| text(&message["type"])).collect()
}

#[test]
fn the_first_route_that_matches_chooses_the_queue_and_the_job() {
    let stack = Stack::new();
    stack.config(
        "kind = 'sidekiq'\njob = 'Changes'\n[profiles.podcast]\n\
         [[routes]]\ntypes = 'feed.updated'\ndrop = true\n\
         [[routes]]\ntypes = ['scan.*']\nfeeds = ['shop-*']\njob = 'Alert'\nretries = 2\n\
         [[routes]]\nprofiles = ['podcast']\nqueue = 'shows'\n\
         [[routes]]\nreasons = ['first']\nqueue = 'bulk'",
    );
    for (feed, more) in [("shop-1", &[][..]), ("show", &["--profile", "podcast"])] {
        stack.site.ok(&[&["feeds", "add", feed, &stack.url(feed)], more].concat());
        for price in ["1", "2"] {
            stack.serve(feed, prices(2, price));
            stack.site.ok(&["scan", feed]);
        }
    }
    stack.site.ok(&["feeds", "remove", "show"]);
    stack.site.ok(&["scan", "shop-1"]);
    let jobs = |queue: &str| {
        let jobs: Vec<String> = stack.redis.query(&["LRANGE", &format!("queue:{queue}"), "0", "-1"]);
        let jobs = jobs.iter().rev().map(|job| serde_json::from_str::<Value>(job).unwrap());
        jobs.map(|job| format!("{} {} {}", text(&job["class"]), job["retry"], text(&job["args"][0]["type"])))
            .collect::<Vec<_>>()
    };
    let (changes, alert, finished) =
        ("Changes true changes", "Alert 2 scan.finished", "Changes true scan.finished");
    assert_eq!(jobs("bulk"), [changes]);
    assert_eq!(jobs("default")[..3], [alert, changes, alert]);
    assert_eq!(jobs("shows"), [changes, finished, changes, finished, "Changes true feed.removed"]);
}

#[test]
fn a_full_queue_holds_up_only_its_own_messages_and_their_window() {
    on_both(|stack, config| {
        config(BULK);
        stall(stack, "bulk");
        let admin = Admin::start(&stack.site);
        for (feed, records) in [("big", 100), ("small", 1)] {
            stack.serve(feed, prices(records, "1"));
            stack.put(feed);
        }
        stack.scan("big");
        stack.scan("small");
        stack.serve("small", prices(1, "2"));
        stack.ask(json!({"op": "window", "id": "free", "feeds": ["small"]}), "window.finished");
        assert_eq!(app::changes(&stack.messages(), "small").count(), 1);
        assert_eq!(stack.redis.stream("bulk").len(), 3);

        let backlog = &admin.get("/status")["outbox"]["queues"][0];
        assert!(
            backlog["name"] == "bulk" && backlog["messages"] == 101 && backlog["oldest"].is_string(),
            "{backlog}"
        );
        assert_eq!(admin.metric(r#"feedmill_queue_outbox_messages{queue="bulk"}"#), Some(101.0));
        assert!(stack.site.run(&["status"]).stderr.contains("101 messages for bulk, the oldest from"));

        stack.serve("new", prices(1, "1"));
        stack.put("new");
        stack.send(json!({"op": "window", "id": "held", "feeds": ["new"]}));
        stack.expect(json!({"type": "scan.finished", "feed": "new"}));
        eventually("the window has ended", || admin.get("/status")["outbox"]["queues"][1]["messages"] == 1);
        stack.settle();
        assert_eq!(of_type(&stack.messages(), "window.finished").len(), 1);
        stack.redis.query::<()>(&["XGROUP", "DESTROY", "bulk", "app"]);
        stack.expect(json!({"type": "window.finished", "window": "held"}));
        assert_eq!(app::changes(&stack.redis.stream("bulk"), "new").count(), 1);
    });
}

#[test]
fn changing_the_routes_while_messages_wait_loses_and_repeats_none() {
    on_both(|stack, config| {
        stack.serve("shop", prices(200, "1"));
        stack.put("shop");
        stack.send(json!({"op": "scan", "feed": "shop"}));
        let queues = [STREAM, "bulk", "other"];
        queues.iter().for_each(|queue| stall(stack, queue));
        for (queue, more) in
            queues.into_iter().zip(["max_queued = 3\n", BULK, &BULK.replace("'bulk'", "'other'")])
        {
            config(more);
            let _daemon = stack.site.daemon();
            eventually("the queue is full", || stack.redis.stream(queue).len() == 3);
        }
        config("");
        let _daemon = stack.site.daemon();
        let all = wait_for("every part has come", || {
            let all = of_type(&queues.map(|queue| stack.redis.stream(queue)).concat(), "changes");
            (all.len() >= 200).then_some(all)
        });
        assert_eq!(
            (all.len(), all.iter().map(|it| it["part"].as_u64()).collect::<HashSet<_>>().len()),
            (200, 200)
        );
        for queue in queues {
            assert!(
                of_type(&stack.redis.stream(queue), "changes").is_sorted_by_key(|it| it["part"].as_u64())
            );
        }
    });
}

#[test]
fn a_broken_queue_is_reported_and_holds_up_no_other() {
    let stack = Stack::new();
    stack.config(BULK);
    stack.redis.query::<()>(&["SET", "bulk", "not a stream"]);
    let daemon = stack.site.daemon();
    stack.serve("shop", prices(2, "1"));
    stack.put("shop");
    stack.scan("shop");
    daemon.wait_for_log("delivery is waiting");
    stack.settle();
    stack.redis.query::<()>(&["DEL", "bulk"]);
    eventually("the queue works", || types(&stack.redis.stream("bulk")) == ["changes"]);
}

#[test]
fn each_queue_is_replayed_after_a_loss_and_recovered_after_a_restore() {
    let stack = Stack::new();
    stack.config(BULK);
    let scan = |price| {
        stack.serve("shop", prices(2, price));
        stack.site.run(&["run", "--burst"])
    };
    let streams = || [STREAM, "bulk"].map(|queue| stack.redis.stream(queue));
    stack.site.ok(&["feeds", "add", "shop", &stack.url("shop"), "--every", "1h"]);
    scan("1").exits(0);
    let (backup, before) = (std::fs::read(stack.site.path("state.db")).unwrap(), streams());
    stack.redis.query::<()>(&["FLUSHALL"]);
    scan("1").exits(0);
    assert_eq!(streams(), before);

    stack.site.ok(&["resync", "shop"]);
    stack.site.write("state.db", backup);
    scan("2").fails("database_restored");
    stack.site.ok(&["recover"]);
    scan("2").exits(0);
    let bulk = stack.redis.stream("bulk");
    assert_eq!((bulk.len(), app::rebuild(&bulk, "shop")), (3, stack.site.export("shop")));
}

#[test]
fn a_wrong_route_is_refused_with_its_line() {
    for (route, words) in [
        ("drop = true", "it would lose `changes`"),
        ("types = '*'\ndrop = true", "it would lose `changes`"),
        ("types = 'scan.faild'", "did you mean `scan.failed`?"),
        ("types = 'scan.*'\nreasons = ['first']", "only `changes` have a reason"),
        ("feeds = []", "an empty list"),
        ("reasons = ['frist']", "frist"),
        ("profiles = 'none'", "there is no profile `none`"),
        ("queu = 'a'", "did you mean `queue`?"),
        ("queue = 'feedmill:commands'", "its own commands"),
        ("job = 'A'", "`routes.job`: this kind of sink has no use for it"),
        ("max_queued = 0", "`routes.max_queued`"),
    ] {
        let site = Site::new();
        site.config(format!("[sink]\nurl = 'redis://cache.example'\n[[routes]]\n{route}"));
        let said = site.run(&["check"]).fails("bad_config").stderr;
        assert!(said.contains(words) && said.contains("feedmill.toml:3"), "{said}");
    }
}
