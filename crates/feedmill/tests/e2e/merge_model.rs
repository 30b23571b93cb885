//! Interleaves scans of a primary and two supplements with overrides, holds, failures and changes of settings, and checks
//! the messages against a merge that is made afresh from the latest inputs.

mod model;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use feedmill_diff::Only;
use feedmill_engine::query::{self, Cursor, RecordFilter};
use feedmill_engine::scan::{Control, Pipeline, SingleFeed, Worker};
use feedmill_engine::{Heartbeat, ScanConfig, commands};
use feedmill_fetch::FetchConfig;
use feedmill_model::{Clock, Command, Principal, Time, Via};
use feedmill_store::{Location, Sink, Store};
use feedmill_testkit::Postgres;
use serde_json::{Value, json};

use self::model::{Dice, Inputs, Records, SUPPLEMENTS};
use crate::harness::{Site, text};

const STEPS: usize = 60;

thread_local! {
    static NOW: Cell<Time> = const { Cell::new(Time(0)) };
}

#[tokio::test]
async fn on_sqlite() {
    let seeds = std::env::var("MERGE_SEEDS").map_or(12, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let site = Site::new();
        let location = Location::Sqlite(site.path("state.db"));
        Box::pin(run(site, &location, seed)).await;
    }
}

#[tokio::test]
async fn on_postgres() {
    let server = Postgres::start();
    for seed in 1000..1003 {
        Box::pin(run(Site::new(), &Location::Postgres(server.create_database().into()), seed)).await;
    }
}

async fn run(site: Site, location: &Location, seed: u64) {
    // The clock is ahead of the files' times, so that no scan waits for a file to settle.
    NOW.set(Time((Time::now().0 / 1000 + 3600) * 1000 + 500));
    let store = Store::open(location).await.unwrap();
    let heartbeat = Heartbeat::start(&store, Duration::from_secs(3600)).await.unwrap();
    let clock = Clock::new(|| NOW.get());
    let pipeline =
        Pipeline::new(&FetchConfig::default(), &ScanConfig::default(), store.seed(), clock).unwrap();
    let worker = Worker::new(pipeline, heartbeat.node.clone(), Sink::Stdout, 3, None);
    let mut dice = Dice(seed);
    let inputs = Inputs::new(&mut dice);
    let mut world =
        World { site, store, worker, dice, inputs, app: Records::new(), past: Vec::new(), log: Vec::new() };
    world.log.push(format!("seed {seed}"));
    world.put_primary().await;
    for _ in 0..STEPS {
        Box::pin(world.step()).await;
    }
    world.check_past().await;
    heartbeat.stop().await;
}

struct World {
    site: Site,
    store: Store,
    worker: Worker,
    dice: Dice,
    inputs: Inputs,
    /// What replaying the messages has given, and what it gave at earlier times.
    app: Records,
    past: Vec<(Time, Records)>,
    log: Vec<String>,
}

// The product's futures are boxed, since an unoptimised build keeps a copy of one on the stack for each call of it.
impl World {
    async fn step(&mut self) {
        let which = self.dice.below(2);
        match self.dice.below(14) {
            0..=2 => {
                self.inputs.edit_primary(&mut self.dice);
                self.scan_primary().await;
            }
            3..=6 if self.inputs.supplements[which].is_some() => self.scan_supplement(which, true).await,
            7 if self.inputs.supplements[which].is_some() => self.scan_supplement(which, false).await,
            3..=8 => self.put_supplement(which).await,
            9..=11 if self.inputs.has_read_primary() => self.set_override().await,
            12 if self.dice.below(2) == 0 => {
                self.inputs.supplements[which] = None;
                self.command(json!({"op": "remove", "feed": SUPPLEMENTS[which]})).await;
            }
            12 if self.inputs.has_read_primary() => {
                self.command(json!({"op": "resync", "feed": "shop"})).await
            }
            _ => {
                self.inputs.edit_settings(&mut self.dice);
                self.put_primary().await;
                self.scan_primary().await;
            }
        }
        // Otherwise the inputs pile up, and the next merge takes several at once.
        if self.dice.below(4) > 0 {
            self.settle().await;
            self.check().await;
        }
    }

    async fn put_primary(&mut self) {
        let mut feed = self.inputs.settings();
        feed["url"] = self.site.path("shop.json").to_str().into();
        self.command(json!({"op": "put", "feed": feed})).await;
    }

    async fn put_supplement(&mut self, which: usize) {
        let id = SUPPLEMENTS[which];
        let mut feed = self.inputs.attach(which, &mut self.dice);
        feed["url"] = self.site.path(&format!("{id}.json")).to_str().into();
        self.command(json!({"op": "put", "feed": feed})).await;
        self.serve(id).await;
    }

    async fn scan_primary(&mut self) {
        self.site.write("shop.json", self.inputs.primary_file());
        // Requests come first, so the files that they may read are in place by now.
        self.serve("shop").await;
        self.scan("shop").await;
        self.inputs.note_primary_read(NOW.get());
        self.approve("shop").await;
    }

    async fn scan_supplement(&mut self, which: usize, is_good: bool) {
        let id = SUPPLEMENTS[which];
        let file = if is_good {
            self.inputs.edit_supplement(which, &mut self.dice)
        } else {
            "<html></html>".to_owned()
        };
        self.site.write(&format!("{id}.json"), file);
        let has_failed = !self.scan(id).await;
        assert_eq!(has_failed, !is_good, "{:#?}", self.log);
        let has_expired = self.store.feeds().find(id).await.unwrap().unwrap().state.is_expired();
        self.inputs.note_supplement_scan(which, is_good, has_expired, NOW.get());
        self.approve(id).await;
    }

    async fn set_override(&mut self) {
        let command = self.inputs.edit_override(&mut self.dice, NOW.get());
        self.command(command).await;
    }

    /// Approves whatever is held. While it is held, the other inputs go on, and the app must lose nothing by that.
    async fn approve(&mut self, id: &str) {
        for _ in 0..3 {
            if !self.store.feeds().find(id).await.unwrap().unwrap().state.holds_changes() {
                return;
            }
            self.log.push(format!("{id} is held"));
            if id == "shop" {
                self.set_override_of_known_key().await;
            }
            self.command(json!({"op": "approve", "feed": id})).await;
            self.serve(id).await;
            self.inputs.note_stored(self.stored_keys().await, NOW.get());
            self.scan(id).await;
        }
        panic!("the hold does not end: {:#?}", self.log);
    }

    async fn set_override_of_known_key(&mut self) {
        if let Some(key) = self.app.keys().nth(self.dice.below(self.app.len().max(1))).cloned() {
            let command = self.inputs.override_title(&key);
            self.command(command).await;
            self.serve("shop").await;
        }
    }

    async fn command(&mut self, command: Value) {
        self.log.push(command.to_string());
        let command = Command::parse(command.to_string().as_bytes(), Principal::admin(Via::Cli, None));
        let mut transaction = self.store.transaction().await.unwrap();
        Box::pin(commands::apply(&mut transaction, &command, Sink::Stdout, NOW.get()))
            .await
            .unwrap()
            .unwrap();
        transaction.commit().await.unwrap();
    }

    /// Returns whether the scan was a good one.
    async fn scan(&mut self, id: &str) -> bool {
        NOW.set(NOW.get() + Duration::from_secs(120));
        let (feed, control) = (&self.store.feeds().find(id).await.unwrap().unwrap(), &Control::default());
        let result =
            Box::pin(SingleFeed { worker: &self.worker, feed, control, on_wait: |_| () }.scan(false))
                .await
                .unwrap();
        let file = std::fs::read_to_string(self.site.path(&format!("{id}.json"))).unwrap();
        self.log.push(format!("scan {id}: {:?} {:?} of {file}", result.scan.outcome, result.scan.error));
        if id == "shop" {
            self.inputs.note_stored(self.stored_keys().await, NOW.get());
        }
        assert!(id != "shop" || result.scan.error.is_none(), "{:#?}", self.log);
        self.replay().await;
        result.scan.error.is_none()
    }

    async fn serve(&mut self, id: &str) {
        NOW.set(NOW.get() + Duration::from_secs(2));
        let (feed, control) = (&self.store.feeds().find(id).await.unwrap().unwrap(), &Control::default());
        let result = Box::pin(SingleFeed { worker: &self.worker, feed, control, on_wait: |_| () }.replay())
            .await
            .unwrap();
        assert_eq!(result.and_then(|result| result.scan.error), None, "{:#?}", self.log);
        self.replay().await;
    }

    /// Does all that waits, as the daemon would.
    async fn settle(&mut self) {
        commands::end_overrides(&self.store, NOW.get()).await.unwrap();
        self.inputs.end_overrides(NOW.get());
        self.serve("shop").await;
        if self.store.feeds().pending_requests("shop").await.unwrap() > 0 {
            self.scan("shop").await;
            self.approve("shop").await;
        }
    }

    /// Applies the new messages as a worker would, and checks that each change fits what the app has.
    async fn replay(&mut self) {
        let store = self.store.clone();
        let outbox = store.outbox();
        while let rows = outbox.unprinted(None).await.unwrap()
            && !rows.is_empty()
        {
            for message in rows.iter().flat_map(|row| row.decode().unwrap().messages().unwrap()) {
                let message: Value = serde_json::from_slice(&message.json).unwrap();
                assert_ne!(message["type"], "command.rejected", "{message} {:#?}", self.log);
                if message["type"] == "changes" {
                    self.log
                        .push(format!("  {} {} {}", message["reason"], message["cause"], message["changes"]));
                    assert_eq!(message["feed"], "shop");
                    if message["reason"] != "scan" && message["part"] == 1 {
                        self.app.clear();
                    }
                    message["changes"].as_array().unwrap().iter().for_each(|change| self.apply(change));
                }
            }
            outbox.mark_printed(&Vec::from_iter(rows.iter().map(|row| row.no)), NOW.get()).await.unwrap();
        }
        if self.store.feeds().find("shop").await.unwrap().unwrap().reading.head.is_some() {
            self.past.push((NOW.get(), self.app.clone()));
        }
    }

    fn apply(&mut self, change: &Value) {
        let key = text(&change["key"]);
        let record = change["record"].as_object().unwrap();
        let mut before = (change["op"] != "added").then(|| record.clone());
        for (name, value) in change["previous"].as_object().into_iter().flatten() {
            assert_ne!(record.get(name).unwrap_or(&Value::Null), value, "{:#?}", self.log);
            let before = before.as_mut().unwrap();
            before.insert(name.clone(), value.clone());
            before.retain(|_, value| !value.is_null());
        }
        let had = if change["op"] == "removed" {
            self.app.remove(&key)
        } else {
            self.app.insert(key, record.clone())
        };
        assert_eq!(had, before, "{change} {:#?}", self.log);
    }

    async fn check(&mut self) {
        assert_eq!(self.app, self.inputs.merged(), "{:#?}", self.log);
        assert_eq!(self.export(Only::All.into()).await, self.app, "{:#?}", self.log);
        let feed = self.store.feeds().find("shop").await.unwrap().unwrap();
        let counts = query::FeedView::new(feed, NOW.get()).problems.counts;
        let count = |code| counts.get(code).copied().unwrap_or(0);
        assert_eq!(
            [count("unmatched_key"), count("ambiguous_key")],
            self.inputs.unjoined(),
            "{:#?}",
            self.log
        );
    }

    async fn check_past(&mut self) {
        let past = BTreeMap::from_iter(std::mem::take(&mut self.past));
        assert!(past.len() > STEPS / 4);
        let key = format!("k{}", self.dice.below(6));
        for (at, records) in &past {
            let then = |only: Only| RecordFilter { at: Some(*at), ..only.into() };
            assert_eq!(&self.export(then(Only::All)).await, records, "at {at}: {:#?}", self.log);
            assert_eq!(self.export(then(Only::Key(key.clone()))).await.get(&key), records.get(&key));
        }
        let all = (Cursor::START, usize::MAX);
        let history = query::record_history(&self.store, "shop", &key, all, NOW.get()).await.unwrap();
        let current = std::mem::take(&mut self.app);
        history.changes.iter().rev().for_each(|change| self.apply(&json!(change)));
        assert_eq!(self.app.get(&key), current.get(&key), "{:#?}", self.log);
    }

    /// The keys of the primary's own snapshot.
    async fn stored_keys(&self) -> Vec<String> {
        let mut snapshot = self.store.feeds().snapshot("shop").await.unwrap().unwrap();
        snapshot.feed.reading.merge_head = None;
        let lines =
            query::export(snapshot, Only::All.into(), NOW.get(), Vec::<Vec<u8>>::new()).await.unwrap();
        lines.iter().map(|line| text(&serde_json::from_slice::<Value>(line).unwrap()["key"])).collect()
    }

    async fn export(&self, filter: RecordFilter) -> Records {
        let snapshot = self.store.feeds().snapshot("shop").await.unwrap().unwrap();
        let lines = query::export(snapshot, filter, NOW.get(), Vec::<Vec<u8>>::new()).await.unwrap();
        let parsed = lines.iter().map(|line| serde_json::from_slice::<Value>(line).unwrap());
        let records = Records::from_iter(
            parsed.map(|it| (text(&it["key"]), it["record"].as_object().unwrap().clone())),
        );
        assert_eq!(records.len(), lines.len());
        records
    }
}
