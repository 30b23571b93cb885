//! Reading a feed's snapshot and retained changes without a lease, and without changing anything.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use feedmill_diff::{Blocks, Changes, Only};
use feedmill_model::{Code, Failure};
use feedmill_store::{FeedNo, Snapshot, Store};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tempfile::SpooledTempFile;
use tokio::runtime::Handle;

use crate::relay::body::Unpacked;
use crate::relay::off_thread;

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
    pub change: crate::view::Fields,
}

/// Up to `limit` of a feed's retained changes, of one key or of all, newest first.
pub async fn retained(
    store: &Store,
    feed: FeedNo,
    key: Option<&str>,
    limit: usize,
) -> Result<Vec<Retained>, Failure> {
    let key = key.map(|key| Value::from(key).to_string());
    let (mut found, mut before) = (Vec::new(), i64::MAX);
    while found.len() < limit {
        let rows = store.retained_changes(feed, before).await?;
        let Some(last) = rows.last() else { break };
        before = last.no;
        let (key, room) = (key.clone(), limit - found.len());
        let search = move || {
            let mut found = Vec::new();
            for row in &rows {
                let row = Unpacked::new(row)?;
                let head = |name: &str| row.head.get(name).cloned().unwrap_or_default();
                let may_match = |change: &&[u8]| {
                    key.as_ref().is_none_or(|key| memchr::memmem::find(change, key.as_bytes()).is_some())
                };
                let changes =
                    row.changes().filter(may_match).filter_map(|change| serde_json::from_slice(change).ok());
                let has_key = |change: &crate::view::Fields| {
                    key.is_none() || change.get("key").map(RawValue::get) == key.as_deref()
                };
                let retained = |change| Retained {
                    version: head("version"),
                    at: head("at"),
                    reason: head("reason"),
                    change,
                };
                found.extend(changes.filter(has_key).take(room - found.len()).map(retained));
            }
            Ok(found)
        };
        found.extend(off_thread(search).await?);
    }
    Ok(found)
}
