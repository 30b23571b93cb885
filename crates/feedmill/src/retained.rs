//! Reading the changes that the outbox retains.

use std::fmt;

use feedmill_model::Error;
use feedmill_store::{FeedNo, OutboxRow, Store};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::relay::body::Unpacked;
use crate::threads::off_thread;
use crate::view::Fields;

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

/// Up to `limit` of a feed's retained changes that follow `after`, of one key or of all, newest first.
pub async fn changes(
    store: &Store,
    feed: FeedNo,
    key: Option<&str>,
    after: Cursor,
    limit: usize,
) -> Result<Vec<Retained>, Error> {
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
fn search(rows: &[OutboxRow], key: Option<&str>, after: Cursor, room: usize) -> Result<Vec<Retained>, Error> {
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
