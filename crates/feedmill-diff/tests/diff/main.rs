//! Scans and diffs, against a store in memory that checks how it is used.

mod budget;
mod encodings;
mod expand;
mod guard;
mod inspect;
mod lookups;
mod news;
mod podcasts;
mod predicting;
mod previous_keys;
mod products;
mod properties;
mod rules;
mod runs;
mod saving;
mod scans;
mod upgrade;
mod versions;

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use feedmill_diff::{
    Blocks, CHUNK_SIZE, CompareProgress, CompareSpec, Context, Covered, Guarding, Only, Previous, ReadSpec,
    Report,
};
use feedmill_model::{Error, Settings, Time};
use feedmill_spool::{Part, SpoolDir};
use rayon::{ThreadPool, ThreadPoolBuilder};
use serde_json::{Value, json};

const HOUR: Duration = Duration::from_secs(3600);
/// 2024-03-10T00:00:00Z
const START: Time = Time(1_710_028_800_000);

static POOLS: LazyLock<[ThreadPool; 2]> =
    LazyLock::new(|| [1, 3].map(|threads| ThreadPoolBuilder::new().num_threads(threads).build().unwrap()));

#[derive(Clone, Default)]
struct Memory {
    blocks: BTreeMap<u64, Vec<u8>>,
    last_id: u64,
    /// The last id when the running job began.
    committed: u64,
    reads: usize,
    bytes_read: usize,
    /// How many passes were repeated.
    discards: usize,
}

impl Blocks for Memory {
    fn read(&mut self, ids: &[u64]) -> Result<Vec<Vec<u8>>, Error> {
        self.reads += 1;
        self.bytes_read += ids.iter().filter_map(|id| self.blocks.get(id)).map(Vec::len).sum::<usize>();
        Ok(ids.iter().map(|id| self.blocks.get(id).cloned().unwrap_or_default()).collect())
    }

    fn write(&mut self, data: Vec<u8>) -> Result<u64, Error> {
        self.last_id += 1;
        self.blocks.insert(self.last_id, data);
        Ok(self.last_id)
    }

    fn discard(&mut self) -> Result<(), Error> {
        self.discards += 1;
        self.blocks.split_off(&(self.committed + 1));
        self.last_id = self.committed;
        Ok(())
    }
}

#[derive(Debug)]
struct Done {
    changes: Vec<Value>,
    report: Report,
}

impl Done {
    /// The changes as `+key`, `~key` and `-key`.
    fn brief(&self) -> Vec<String> {
        let sign = |op: &Value| {
            if op == "added" {
                "+"
            } else if op == "updated" {
                "~"
            } else {
                "-"
            }
        };
        self.changes
            .iter()
            .map(|change| format!("{}{}", sign(&change["op"]), change["key"].as_str().unwrap()))
            .collect()
    }
}

fn parsed(lines: &[Vec<u8>]) -> Vec<Value> {
    lines.iter().map(|line| serde_json::from_slice(line).unwrap()).collect()
}

/// A feed's stored state, and a clock that moves a minute with each job.
#[derive(Clone)]
struct Feed {
    settings: Settings,
    head: Option<Vec<u8>>,
    store: Memory,
    now: Time,
    scanned_at: Time,
    unconditional: bool,
    chunk_size: usize,
    pool: &'static ThreadPool,
}

impl Feed {
    fn new(settings: Value) -> Feed {
        Feed {
            settings: serde_json::from_value(settings).unwrap(),
            head: None,
            store: Memory::default(),
            now: START,
            scanned_at: START,
            unconditional: true,
            chunk_size: CHUNK_SIZE,
            pool: &POOLS[1],
        }
    }

    fn set(&mut self, settings: Value) {
        self.settings = serde_json::from_value(settings).unwrap();
    }

    fn read_spec(&self) -> ReadSpec {
        ReadSpec::resolve(&self.settings).unwrap()
    }

    /// Runs a job, and commits it if it succeeds.
    fn run(
        &mut self,
        job: impl FnOnce(&Context, Option<&[u8]>, &mut Memory, &mut Vec<Vec<u8>>) -> Result<Report, Error>,
    ) -> Result<Done, Error> {
        self.now = self.now + HOUR / 60;
        let Feed { settings, pool, now, chunk_size, .. } = &*self;
        let cx = Context {
            budget: &feedmill_diff::Unlimited,
            spec: CompareSpec::new(settings),
            spool: &SpoolDir::default(),
            pool,
            progress: &CompareProgress::default(),
            seed: 7,
            now: *now,
            version: now.0,
            chunk_size: *chunk_size,
            redactor: feedmill_model::Redactor::NONE,
        };
        let (mut store, mut lines) =
            (Memory { committed: self.store.last_id, ..self.store.clone() }, Vec::new());
        let report = job(&cx, self.head.as_deref(), &mut store, &mut lines)?;
        report
            .dropped
            .iter()
            .for_each(|id| assert!(store.blocks.remove(id).is_some(), "block {id} was dropped twice"));
        match &report.head {
            Some(head) => (self.head, self.store) = (Some(head.clone()), store),
            None => assert!(report.dropped.is_empty() && store.last_id == self.store.last_id),
        }
        Ok(Done { changes: parsed(&lines), report })
    }

    fn try_scan(&mut self, body: impl AsRef<[u8]>) -> Result<Done, Error> {
        let (read, scanned_at, unconditional) = (self.read_spec(), self.scanned_at, self.unconditional);
        let done = self.run(|cx, head, store, lines| {
            let previous = head.map(|head| Previous { head, scanned_at, guards: Default::default() });
            feedmill_diff::scan(
                cx,
                &read,
                body.as_ref().to_vec().into(),
                previous,
                unconditional,
                store,
                lines,
            )
        })?;
        self.scanned_at = self.now;
        Ok(done)
    }

    fn scan_guarded(&mut self, part: Part) -> Result<Done, Error> {
        let (read, settings) = (self.read_spec(), self.settings.clone());
        self.run(|cx, head, store, lines| {
            let guards = Some(Guarding { settings: &settings, hold: None });
            let previous = head.map(|head| Previous { head, scanned_at: START, guards });
            feedmill_diff::scan(cx, &read, part, previous, true, store, lines)
        })
    }

    #[track_caller]
    fn scan(&mut self, body: impl AsRef<[u8]>) -> Done {
        self.try_scan(body).unwrap()
    }

    fn diff(&self, old: impl AsRef<[u8]>, new: impl AsRef<[u8]>) -> Result<Done, Error> {
        let (old, new) = (old.as_ref().to_vec(), new.as_ref().to_vec());
        self.clone().run(|cx, _, _, lines| {
            let report = feedmill_diff::diff(cx, &self.read_spec(), old.into(), new.into(), lines)?;
            Ok(Report { head: None, dropped: Vec::new(), ..report })
        })
    }

    fn approve(&mut self, version: Option<i64>) -> Done {
        let covered = Covered { version: version.unwrap_or(i64::MAX), keys: None };
        self.run(|cx, head, store, lines| feedmill_diff::approve(cx, head.unwrap(), covered, store, lines))
            .unwrap()
    }

    fn resync(&mut self) -> Done {
        self.run(|cx, head, store, lines| feedmill_diff::resync(cx, head.unwrap(), store, lines)).unwrap()
    }

    fn export(&mut self, only: Only) -> BTreeMap<String, Value> {
        let mut lines = Vec::new();
        feedmill_diff::export(self.head.as_ref().unwrap(), only.clone(), &mut self.store, &mut lines)
            .unwrap();
        // Every test that exports also holds the pages equal to the whole.
        let (mut pages, half) = (Vec::new(), lines.len() / 2);
        for positions in [0..half, half..lines.len() + 1] {
            let head = self.head.as_ref().unwrap();
            feedmill_diff::export_page(head, only.clone(), positions, &mut self.store, &mut pages).unwrap();
        }
        lines.sort();
        pages.sort();
        assert_eq!(pages, lines);
        parsed(&lines)
            .into_iter()
            .map(|line| (line["key"].as_str().unwrap().to_owned(), line["record"].clone()))
            .collect()
    }

    fn stored_bytes(&self) -> usize {
        self.store.blocks.values().map(Vec::len).sum()
    }
}

/// A CSV feed of these keys, all at one price.
fn prices(keys: impl IntoIterator<Item = usize>, price: u32) -> String {
    keys.into_iter().fold("id,price\n".to_owned(), |csv, key| csv + &format!("{key},{price}\n"))
}
