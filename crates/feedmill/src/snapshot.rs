//! Reading a feed's snapshot and retained changes without a lease, and without changing anything.

use std::fmt;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use feedmill_diff::{Blocks, Changes, Only};
use feedmill_model::{Code, Failure};
use feedmill_store::{FeedNo, Posted, Snapshot, Store};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tempfile::SpooledTempFile;
use tokio::runtime::Handle;

use crate::relay::body::Unpacked;
use crate::relay::off_thread;
use crate::view::Fields;

/// Above every stored block's id.
const FIRST_SCRATCH_ID: u64 = 1 << 62;

/// A snapshot's blocks. What is written goes to a temporary file, and is lost with it.
pub struct Scratch {
    snapshot: Option<Snapshot>,
    runtime: Handle,
    file: SpooledTempFile,
    written: Vec<Range<u64>>,
}

impl Scratch {
    /// Use it off the async threads: it blocks on the database.
    pub fn over(snapshot: Option<Snapshot>) -> Scratch {
        Scratch { snapshot, runtime: Handle::current(), file: spool(), written: Vec::new() }
    }

    fn read_written(&mut self, id: u64) -> io::Result<Vec<u8>> {
        let range = self.written.get((id - FIRST_SCRATCH_ID) as usize).ok_or(io::ErrorKind::NotFound)?;
        let mut data = vec![0; (range.end - range.start) as usize];
        self.file.seek(SeekFrom::Start(range.start))?;
        self.file.read_exact(&mut data).map(|()| data)
    }
}

impl Blocks for Scratch {
    fn read(&mut self, ids: &[u64]) -> Result<Vec<Vec<u8>>, Failure> {
        let stored: Vec<u64> = ids.iter().copied().filter(|id| *id < FIRST_SCRATCH_ID).collect();
        let mut stored = match &mut self.snapshot {
            Some(snapshot) => self.runtime.block_on(snapshot.blocks(&stored))?.into_iter(),
            None => Vec::new().into_iter(),
        };
        let block = |id: &u64| match *id {
            FIRST_SCRATCH_ID.. => self.read_written(*id).map_err(spool_failure),
            _ => Ok(stored.next().unwrap_or_default()),
        };
        ids.iter().map(block).collect()
    }

    fn write(&mut self, data: Vec<u8>) -> Result<u64, Failure> {
        let start = self.file.seek(SeekFrom::End(0)).map_err(spool_failure)?;
        self.file.write_all(&data).map_err(spool_failure)?;
        self.written.push(start..start + data.len() as u64);
        Ok(FIRST_SCRATCH_ID + self.written.len() as u64 - 1)
    }
}

/// Memory, then a temporary file once it grows.
pub fn spool() -> SpooledTempFile {
    SpooledTempFile::new(4 << 20)
}

pub fn spool_failure(error: io::Error) -> Failure {
    Failure::new(Code::Spool, format!("cannot use a temporary file: {error}"))
        .hint("make room in the temporary folder, or name another in TMPDIR")
}

/// Passes `{"key":…,"record":…}` lines to `lines`, and gives it back.
pub async fn export<C: Changes + 'static>(
    mut snapshot: Snapshot,
    only: Only,
    limit: Option<u64>,
    mut lines: C,
) -> Result<C, Failure> {
    let Some(head) = snapshot.feed.head.take() else { return Ok(lines) };
    let mut blocks = Scratch::over(Some(snapshot));
    off_thread(move || feedmill_diff::export(&head, only, limit, &mut blocks, &mut lines).map(|()| lines))
        .await
}

/// A change that is still in the outbox.
#[derive(Serialize)]
pub struct Retained {
    pub version: Value,
    pub at: Value,
    pub reason: Value,
    #[serde(flatten)]
    pub change: Fields,
    #[serde(skip)]
    pub cursor: Cursor,
}

/// A place among the retained changes, which newer ones do not shift.
#[derive(Clone, Copy)]
pub struct Cursor {
    row: i64,
    /// How many of the row's changes come up to here.
    passed: usize,
}

impl Cursor {
    pub const START: Cursor = Cursor { row: i64::MAX, passed: 0 };

    pub fn parse(text: &str) -> Option<Cursor> {
        let (row, passed) = text.split_once('.')?;
        Some(Cursor { row: row.parse().ok()?, passed: passed.parse().ok()? })
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.row, self.passed)
    }
}

/// Up to `limit` of a feed's retained changes, of one key or of all, newest first.
pub async fn retained(
    store: &Store,
    feed: FeedNo,
    key: Option<&str>,
    limit: usize,
) -> Result<Vec<Retained>, Failure> {
    retained_after(store, feed, key, Cursor::START, limit).await
}

/// Those that follow `after`.
pub async fn retained_after(
    store: &Store,
    feed: FeedNo,
    key: Option<&str>,
    after: Cursor,
    limit: usize,
) -> Result<Vec<Retained>, Failure> {
    let key = key.map(|key| Value::from(key).to_string());
    let (mut found, mut before) = (Vec::new(), after.row.saturating_add(1));
    while found.len() < limit {
        let rows = store.retained_changes(feed, before).await?;
        let Some(last) = rows.last() else { break };
        before = last.no;
        let (key, room) = (key.clone(), limit - found.len());
        found.extend(off_thread(move || search(&rows, key.as_deref(), after, room)).await?);
    }
    Ok(found)
}

/// `key` is written as JSON.
fn search(rows: &[Posted], key: Option<&str>, after: Cursor, room: usize) -> Result<Vec<Retained>, Failure> {
    let mut found = Vec::new();
    for posted in rows {
        let row = Unpacked::new(posted)?;
        let head = |name: &str| row.head.get(name).cloned().unwrap_or_default();
        let passed = if posted.no == after.row { after.passed } else { 0 };
        for (index, line) in row.changes().enumerate().skip(passed) {
            if key.is_some_and(|key| memchr::memmem::find(line, key.as_bytes()).is_none()) {
                continue;
            }
            let Ok(change) = serde_json::from_slice::<Fields>(line) else { continue };
            if key.is_none() || change.get("key").map(RawValue::get) == key {
                let [version, at, reason] = ["version", "at", "reason"].map(head);
                let cursor = Cursor { row: posted.no, passed: index + 1 };
                found.push(Retained { version, at, reason, change, cursor });
            }
            if found.len() == room {
                return Ok(found);
            }
        }
    }
    Ok(found)
}
