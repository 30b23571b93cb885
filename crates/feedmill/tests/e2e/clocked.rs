//! Scans of one feed in this process, by a clock that the test sets.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use feedmill_diff::Only;
use feedmill_engine::scan::{Control, Pipeline, SingleFeed, TaskResult, Worker};
use feedmill_engine::{Heartbeat, ScanConfig, query};
use feedmill_fetch::FetchConfig;
use feedmill_model::{Clock, Time};
use feedmill_store::{Location, Sink, Store, StoredFeed};
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::harness::{Site, feed_table, text};

thread_local! {
    /// The runtime has only the test's own thread, so each test has its own time.
    static NOW: Cell<Time> = Cell::new(Time::now());
}

/// The time of this test's scans.
pub fn now() -> Time {
    NOW.get()
}

pub struct Clocked {
    worker: Worker,
    store: Store,
    _heartbeat: Heartbeat,
    runtime: Runtime,
}

impl Clocked {
    /// Adds the feed `shop`, and makes its first scan.
    pub fn start(site: &Site, url: &str, settings: &str) -> Clocked {
        let head = "database = 'state.db'\n[fetch]\nallow_networks = ['127.0.0.1']\n";
        site.config(head.to_owned() + &feed_table("shop", url, settings));
        site.ok(&["scan", "shop"]);
        NOW.set(Time::now());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let _entered = runtime.enter();
        let store = runtime.block_on(Store::open(&Location::Sqlite(site.path("state.db")))).unwrap();
        let heartbeat = runtime.block_on(Heartbeat::start(&store, Duration::from_secs(3600))).unwrap();
        let fetch = FetchConfig { allow_networks: vec!["127.0.0.1".into()], ..FetchConfig::default() };
        let clock = Clock::new(now);
        let pipeline = Pipeline::new(&fetch, &ScanConfig::default(), store.seed(), clock).unwrap();
        let worker = Worker::new(pipeline, heartbeat.node.clone(), Sink::Stdout, 500, None);
        Clocked { worker, store, _heartbeat: heartbeat, runtime }
    }

    pub fn feed(&self) -> StoredFeed {
        self.runtime.block_on(self.store.feeds().find("shop")).unwrap().unwrap()
    }

    pub fn scan_after(&self, seconds: u64) -> TaskResult {
        NOW.set(NOW.get() + Duration::from_secs(seconds));
        let (feed, control) = (&self.feed(), &Control::default());
        let single = SingleFeed { worker: &self.worker, feed, control, on_wait: |_| () };
        self.runtime.block_on(single.scan(false)).unwrap()
    }

    /// The price of each key, as the app has been told it.
    pub fn prices(&self) -> BTreeMap<String, String> {
        let lines = self.runtime.block_on(async {
            let snapshot = self.store.feeds().snapshot("shop").await.unwrap().unwrap();
            query::export(snapshot, Only::All.into(), Time(0), Vec::<Vec<u8>>::new()).await.unwrap()
        });
        let lines = lines.iter().map(|line| serde_json::from_slice::<Value>(line).unwrap());
        lines.map(|line| (text(&line["key"]), text(&line["record"]["price"]))).collect()
    }
}
