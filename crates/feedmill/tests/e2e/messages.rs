//! When each type of message is sent, and that docs/schema describes messages and commands as they are.

use std::collections::BTreeSet;

use feedmill_model::{Principal, Setting, Via};
use feedmill_testkit::Reply;
use serde_json::{Value, json};

use crate::app::{changes, of_type};
use crate::harness::{Ran, Site, eventually, prices, text};
use crate::stack::Stack;
use crate::workers::{glue, python, root};

#[test]
fn each_type_is_sent_when_it_should_be_and_fits_the_schema() {
    let stack = Stack::new();
    stack.config(&stack.table("listed"));
    let daemon = stack.site.daemon();
    let mut story = Story { stack: &stack, scans: 0, read: 0 };
    story.of_a_shop();
    story.of_failures();
    story.of_a_podcast();
    story.of_guards();
    stack.config("");
    daemon.signal("HUP");
    stack.expect(json!({"type": "feed.unlisted"}));
    stack.ask(json!({"op": "inspect", "feed": {"id": "shop"}}), "feed.inspected");
    stack.ask(json!({"op": "inspect", "feed": {"url": stack.url("podcast")}}), "feed.inspected");
    stack.ask(json!({"op": "remove", "feed": "shop"}), "feed.removed");
    stack.send(json!("not a command"));
    stack.site.sql(
        "INSERT INTO outbox (sink, feed_id, messages, bytes, created_at, message) VALUES ('redis', NULL, 1, 0, 0, '{')",
    );
    stack.settle();

    let messages = stack.messages();
    let mut schema = schema("message");
    let types: BTreeSet<_> = messages.iter().map(|message| text(&message["type"])).collect();
    assert_eq!(types, schema["properties"]["type"]["enum"].as_array().unwrap().iter().map(text).collect());
    assert_eq!(messages.iter().map(|it| text(&it["id"])).collect::<BTreeSet<_>>().len(), messages.len());
    for feed in ["shop", "flaky", "podcast"] {
        let versions = messages.iter().filter(|message| message["feed"] == feed);
        assert!(versions.map(|message| message["version"].as_i64().unwrap()).is_sorted());
    }
    // The published schema allows new fields. Here, one that it does not name is a fault.
    schema["unevaluatedProperties"] = false.into();
    for part in ["change", "entry", "stats"] {
        schema["$defs"][part]["additionalProperties"] = false.into();
    }
    assert_refuses(&schema, &messages, 0);
    let mut broken = of_type(&messages, "changes").remove(0);
    broken["changes"][0]["op"] = "updated".into();
    assert_refuses(&schema, &[broken], 1);
}

/// Scans by window, which unlike `scan` asks for no answer from the feed.
struct Story<'a> {
    stack: &'a Stack,
    scans: usize,
    read: usize,
}

impl Story<'_> {
    /// Scans a feed, which must send these types, and returns the messages.
    #[track_caller]
    fn scan(&mut self, feed: &str, reply: Reply, types: &[&str]) -> Vec<Value> {
        self.stack.server.reply(&format!("/{feed}"), reply);
        self.scans += 1;
        self.stack.ask(json!({"op": "window", "id": self.scans, "feeds": [feed]}), "window.finished");
        let mut messages = self.stack.messages().split_off(self.read);
        self.read += messages.len();
        messages.pop();
        assert_eq!(messages.iter().map(|message| text(&message["type"])).collect::<Vec<_>>(), types);
        messages
    }

    fn of_a_shop(&mut self) {
        self.stack.put("shop");
        let mut scan = |csv: String, types: &[&str]| self.scan("shop", Reply::ok(csv), types);
        scan(prices(30, "1"), &["feed.updated", "changes", "scan.finished"]);
        scan(prices(30, "1"), &[]);
        scan(prices(30, "\"1\""), &[]);
        let told = scan(prices(30, "1") + "7,5\n", &["scan.finished"]);
        assert_eq!((&told[0]["outcome"], &told[0]["problems"][0]["key"]), (&json!("unchanged"), &json!("7")));
        scan(prices(30, "1") + "7,6\n", &[]);
        let told = scan(prices(29, "2"), &["changes", "scan.finished"]);
        let updated = json!({"op": "updated", "key": "0", "record": {"id": "0", "price": "2"}, "previous": {"price": "1"}});
        assert_eq!(told[0]["changes"][0], updated);

        let told = scan(prices(10, "2"), &["removals.held", "scan.finished"]);
        assert_eq!([&told[0]["held"], &told[0]["records"], &told[1]["stats"]["held"]], [19, 10, 19]);
        scan(prices(10, "\"2\""), &[]);
        let told = scan(prices(0, "2"), &["removals.held", "scan.finished"]);
        assert_eq!(told[0]["held"], 29);
        let told = scan(prices(29, "2"), &["removals.cleared", "scan.finished"]);
        assert_eq!([&told[0]["removed"], &told[0]["returned"]], [0, 29]);
    }

    fn of_failures(&mut self) {
        self.stack.put("flaky");
        self.stack.serve("elsewhere", prices(3, "1"));
        let (stack, target) = (self.stack, self.stack.url("elsewhere"));
        let mut scan = |reply: Reply, types: &[&str]| self.scan("flaky", reply, types);
        scan(Reply::ok(prices(3, "1")), &["feed.updated", "changes", "scan.finished"]);
        assert_eq!(scan(Reply::status(500), &["scan.failed"])[0]["code"], "http_status");
        scan(Reply::status(500), &[]);
        assert_eq!(scan(Reply::ok("id,price\n0,\"1"), &["scan.failed"])[0]["code"], "truncated");
        assert_eq!(scan(Reply::ok(prices(3, "1")), &["feed.recovered"])[0]["code"], "truncated");

        for types in [&["scan.failed"][..], &[], &["feed.gone"]] {
            scan(Reply::status(410), types);
        }
        assert_eq!(stack.site.status("flaky")["status"], "paused");
        scan(Reply::redirect(301, &target), &["feed.recovered"]);
        scan(Reply::redirect(301, &target), &[]);
        let told = scan(Reply::redirect(301, &target), &["feed.moved"]);
        assert_eq!([&told[0]["url"], &told[0]["cause"]], [&target, "redirect"]);
        scan(Reply::status(500), &[]);
    }

    fn of_guards(&mut self) {
        let guards = json!([{"on": "jump", "field": "price"}, {"on": "change", "field": "price", "to": 0}]);
        let feed = json!({"id": "guarded", "url": self.stack.url("guarded"), "guards": guards, "stale_after": "1ms"});
        self.stack.send(json!({"op": "put", "feed": feed}));
        let mut scan =
            |price: &str, types: &[&str]| self.scan("guarded", Reply::ok(prices(30, price)), types);
        scan("1", &["feed.updated", "changes", "scan.finished"]);
        scan("100", &["scan.held", "feed.stale"]);
        scan("200", &[]);
        assert_eq!(scan("0", &["scan.held"])[0]["findings"][1]["to"], 0);
        assert_eq!(scan("1", &["scan.cleared", "scan.finished"])[0]["cause"], "recovered");

        let guards = json!([{"on": "jump", "field": "price", "hold": "record"}]);
        self.stack.send(json!({"op": "patch", "feed": "guarded", "set": {"guards": guards}}));
        let told =
            self.scan("guarded", Reply::ok(prices(29, "1") + "29,5\n"), &["records.held", "scan.finished"]);
        assert_eq!((&told[0]["keys"], &told[1]["outcome"]), (&json!(["29"]), &json!("unchanged")));
        self.scan("guarded", Reply::ok(prices(30, "1")), &["records.cleared", "scan.finished"]);
    }

    fn of_a_podcast(&mut self) {
        self.stack.put("podcast");
        let new_url = format!("<itunes:new-feed-url>{}</itunes:new-feed-url>", self.stack.url("new"));
        let mut scan = |title: &str, more: &str, episode: u8, types: &[&str]| {
            let rss = format!(
                r#"<rss xmlns:itunes="http://www.itunes.com/dtds/podcast-1.0.dtd"><channel>
                <title>{title}</title>{more}<item><guid>{episode}</guid><title>Episode</title>
                <pubDate>Mon, 01 Jan 2024 10:00:00 +0200</pubDate><itunes:duration>1:05</itunes:duration>
                <enclosure url="https://cast.example/{episode}.mp3" type="audio/mpeg" length="9"/></item>
                </channel></rss>"#
            );
            self.scan("podcast", Reply::ok(rss), types)
        };
        let told = scan("Old", "", 1, &["feed.updated", "changes", "scan.finished"]);
        let change = &told[1]["changes"][0];
        assert_eq!((&change["backfill"], &change["entry"]["duration"]), (&json!(true), &json!(65)));
        scan("Old", "<lastBuildDate>Tue, 02 Jan 2024 10:00:00 GMT</lastBuildDate>", 1, &[]);
        let told = scan("New", "", 2, &["feed.updated", "changes", "scan.finished"]);
        assert_eq!((&told[0]["info"]["title"], changes(&told, "podcast").count()), (&json!("New"), 1));
        assert_eq!(
            scan("New", &new_url, 2, &["feed.updated", "feed.moved", "scan.finished"])[1]["cause"],
            "new_feed_url"
        );
        scan("New", &format!(" {new_url}"), 2, &[]);
    }
}

#[test]
fn a_baseline_sends_no_changes_and_an_empty_feed_is_still_sent_whole() {
    let stack = Stack::new();
    let _daemon = stack.site.daemon();
    stack.send(json!({"op": "put", "feed": {"id": "known", "url": stack.url("known"), "baseline": true}}));
    for (count, sent) in [(5, 0), (6, 1)] {
        stack.serve("known", prices(count, "1"));
        stack.scan("known");
        assert_eq!(changes(&stack.messages(), "known").count(), sent);
    }
    stack.serve("empty", prices(0, "1"));
    stack.put("empty");
    let first = stack.ask(json!({"op": "scan", "feed": "empty"}), "changes");
    assert_eq!(
        [&first["reason"], &first["parts"], &first["changes"]],
        [&json!("first"), &json!(1), &json!([])]
    );
}

#[test]
fn without_redis_the_daemon_prints_a_message_a_line() {
    let site = Site::new();
    site.write("shop.csv", prices(3, "1"));
    site.config("[[feeds]]\nid = 'shop'\nurl = 'shop.csv'");
    let daemon = site.daemon();
    eventually("the scan is printed", || !of_type(&daemon.messages(), "scan.finished").is_empty());
    assert_eq!(crate::app::rebuild(&daemon.messages(), "shop"), site.export("shop"));
}

#[test]
fn the_command_schema_agrees_with_feedmill() {
    let schema = schema("command");
    let named: Vec<_> = schema["$defs"]["settings"]["properties"].as_object().unwrap().keys().collect();
    assert_eq!(
        named,
        Setting::of_feeds().map(|it| it.name).filter(|name| *name != "proxy").collect::<Vec<_>>()
    );

    let url = "https://shop.example/feed.xml";
    let feed = json!({"id": 42, "url": url, "key": ["a", "b"], "max_size": "1MiB", "fields": {"p": "price"}, "meta": {}});
    let mut good = vec![
        json!({"op": "put", "feed": feed, "request": [1]}),
        json!({"op": "approve", "feed": "a", "version": 7}),
        json!({"op": "reject", "feed": "a", "actor": "ann"}),
        json!({"op": "patch", "feed": "a", "set": {"every": "15m", "ignore": null}}),
        json!({"op": "inspect", "feed": {"url": url}}),
        json!({"op": "put", "feed": {"id": "a", "url": url, "guards": [{"on": "jump", "field": "price", "factor": 2.5}]}}),
        json!({"op": "window", "id": "10h", "feeds": ["a", 42], "deadline": "50m"}),
    ];
    good.extend(["remove", "pause", "resume", "scan", "resync"].map(|op| json!({"op": op, "feed": "a"})));
    let bad = [
        json!({"op": "scna", "feed": "a"}),
        json!({"op": "scan"}),
        json!({"op": "patch", "feed": "a"}),
        json!({"op": "put", "feed": {"id": "a", "url": url, "guards": [{"on": "loss"}]}}),
        json!({"op": "scan", "feed": "a", "version": 7}),
        json!({"op": "window", "feeds": ["a"]}),
        json!({"op": "put", "feed": {"id": "a", "url": url, "evry": "1h"}}),
    ];
    let app = Principal::admin(Via::Redis, None);
    let parses = |json: &Value| {
        feedmill_model::Command::parse(json.to_string().as_bytes(), app.clone()).action.is_ok()
    };
    assert!(good.iter().all(parses) && !bad.iter().any(parses));
    assert_refuses(&schema, &good, 0);
    assert_refuses(&schema, &bad, bad.len());
}

pub fn schema(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(root(&format!("docs/schema/{name}.json"))).unwrap()).unwrap()
}

#[track_caller]
pub fn assert_refuses(schema: &Value, values: &[Value], count: usize) {
    let site = Site::new();
    site.write("schema", schema.to_string());
    site.write("values", json!(values).to_string());
    let ran =
        Ran::of(python(&[]).args([glue("validate.py"), site.path("schema"), site.path("values")])).exits(0);
    assert_eq!(ran.stdout.trim(), count.to_string(), "{}", ran.stderr);
}
