//! A site with a Redis to deliver to and a web server to scan.

use std::sync::atomic::{AtomicUsize, Ordering};

use feedmill_testkit::{Redis, Server};
use serde_json::{Value, json};

use crate::app::{self, STREAM};
use crate::harness::{Site, feed_table, fetch_table, sink_table};

pub struct Stack {
    pub site: Site,
    pub redis: Redis,
    pub server: Server,
    requests: AtomicUsize,
}

impl Stack {
    pub fn new() -> Stack {
        let stack =
            Stack { site: Site::new(), redis: Redis::start(), server: Server::http(), requests: 0.into() };
        stack.config("");
        stack
    }

    /// `more` continues the `[sink]` table. Feeds are scanned only when asked, unless they say otherwise.
    pub fn config(&self, more: &str) {
        self.config_on("state.db", more);
    }

    pub fn config_on(&self, database: &str, more: &str) {
        let (fetch, sink) = (fetch_table(&self.server), sink_table(&self.redis));
        self.site
            .config(format!("database = '{database}'\n[defaults]\nevery = 'never'\n{fetch}{sink}{more}"));
    }

    pub fn url(&self, feed: &str) -> String {
        self.server.url(&format!("/{feed}"))
    }

    /// The feed as a table of the config file.
    pub fn table(&self, feed: &str) -> String {
        feed_table(feed, &self.url(feed), "")
    }

    pub fn serve(&self, feed: &str, body: impl Into<Vec<u8>>) {
        self.server.put(&format!("/{feed}"), body);
    }

    pub fn downloads(&self, feed: &str) -> usize {
        self.server.requests_to(&format!("/{feed}")).len()
    }

    pub fn send(&self, command: Value) {
        app::send(&self.redis, command);
    }

    pub fn put(&self, feed: &str) {
        self.send(json!({"op": "put", "feed": {"id": feed, "url": self.url(feed)}}));
    }

    /// Sends a command with a `request` of its own, and waits for the answer of that type.
    #[track_caller]
    pub fn ask(&self, mut command: Value, answer: &str) -> Value {
        let request = format!("request-{}", self.requests.fetch_add(1, Ordering::Relaxed));
        command["request"] = request.as_str().into();
        self.send(command);
        self.expect(json!({"type": answer, "request": request}))
    }

    /// Returns the `scan.finished`.
    #[track_caller]
    pub fn scan(&self, feed: &str) -> Value {
        self.ask(json!({"op": "scan", "feed": feed}), "scan.finished")
    }

    /// Returns once every earlier command is applied, and every earlier message delivered.
    pub fn settle(&self) {
        self.ask(json!({"op": "scan", "feed": "no such feed"}), "command.rejected");
    }

    #[track_caller]
    pub fn expect(&self, fields: Value) -> Value {
        app::expect(&self.redis, fields)
    }

    pub fn messages(&self) -> Vec<Value> {
        self.redis.stream(STREAM)
    }

    /// The feed's messages rebuild its snapshot, which has this many records.
    #[track_caller]
    pub fn assert_rebuilds(&self, feed: &str, records: usize) {
        let rebuilt = app::rebuild(&self.messages(), feed);
        assert_eq!(rebuilt.len(), records);
        assert_eq!(rebuilt, self.site.export(feed));
    }
}
