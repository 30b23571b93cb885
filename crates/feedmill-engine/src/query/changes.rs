//! Reads the changes that the outbox still retains.

use std::fmt;
use std::time::Instant;

use feedmill_diff::Change;
use feedmill_model::Error;
use feedmill_store::{FeedNo, OutboxRow, Store};
use serde::{Serialize, Serializer, ser};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::task::run_blocking;

/// A change that is still in the outbox. As JSON, it has its message's `version`, `at` and `reason` and then its
/// own fields.
pub struct RetainedChange {
    /// An object with the `version`, `at`, `reason` and any `cause` of the change's message.
    pub message: Value,
    /// The change as it was sent.
    pub json: Vec<u8>,
    /// The position just after this change.
    pub(super) cursor: Cursor,
}

impl RetainedChange {
    pub(super) fn version(&self) -> i64 {
        self.message["version"].as_i64().unwrap_or_default()
    }
}

impl Serialize for RetainedChange {
    /// Joins the two objects as text, because parsing the change would round a feed's long numbers.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut joined = self.message.to_string();
        joined.pop();
        joined.push(',');
        joined.push_str(&String::from_utf8_lossy(&self.json[1..]));
        RawValue::from_string(joined).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

/// A position among the retained changes. It stays valid when newer changes arrive.
#[derive(Clone, Copy)]
pub struct Cursor {
    /// The number of an outbox row, or in a record's history a version.
    pub(super) row: i64,
    /// How many of the row's changes lie before the position.
    pub(super) passed: usize,
}

impl Cursor {
    /// The position before the newest change.
    pub const START: Cursor = Cursor { row: i64::MAX, passed: 0 };

    pub(super) fn is_before(self, other: Cursor) -> bool {
        other.row < self.row || other.row == self.row && other.passed > self.passed
    }

    /// Reads a cursor that was printed earlier.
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

/// A page of a feed's retained changes, newest first.
pub struct ChangesPage {
    /// The changes.
    pub changes: Vec<RetainedChange>,
    /// Where the following page starts, if there may be one.
    pub next: Option<Cursor>,
}

/// Up to `limit` of a feed's retained changes that follow `after`, of one key or of all. The search for them ends
/// early once `deadline` has passed.
pub async fn retained_changes(
    store: &Store,
    feed: FeedNo,
    key: Option<&str>,
    (after, limit): (Cursor, usize),
    deadline: Option<Instant>,
) -> Result<ChangesPage, Error> {
    let key = key.map(|key| key.to_owned());
    let mut changes = Vec::new();
    let mut before = after.row.saturating_add(1);
    while changes.len() <= limit {
        let rows = store.outbox().retained_changes(feed, before).await?;
        let Some(last) = rows.last() else { return Ok(ChangesPage { changes, next: None }) };
        before = last.no;
        let key = key.clone();
        let wanted = (limit - changes.len()).saturating_add(1);
        changes.extend(run_blocking(move || search(&rows, key.as_deref(), after, wanted)).await?);
        if changes.len() <= limit && deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Ok(ChangesPage { changes, next: Some(Cursor { row: before - 1, passed: 0 }) });
        }
    }
    changes.truncate(limit);
    Ok(ChangesPage { next: changes.last().map(|last| last.cursor), changes })
}

fn search(
    rows: &[OutboxRow],
    key: Option<&str>,
    after: Cursor,
    limit: usize,
) -> Result<Vec<RetainedChange>, Error> {
    // Searching for the key's JSON first saves parsing nearly every change.
    let key_json = key.map(|key| Value::from(key).to_string());
    let finder = key_json.as_ref().map(memchr::memmem::Finder::new);
    let mut found = Vec::new();
    let mut key_buffer = String::new();
    for row in rows {
        // A damaged row that has been delivered already costs only its own changes.
        let Ok(decoded) = row.decode() else { continue };
        let field = |name: &str| decoded.head.get(name).cloned().unwrap_or_default();
        let mut message = json!({"version": field("version"), "at": field("at"), "reason": field("reason")});
        decoded.head.get("cause").into_iter().for_each(|cause| message["cause"] = cause.clone());
        let passed = if row.no == after.row { after.passed } else { 0 };
        for (index, json) in decoded.changes().enumerate().skip(passed) {
            if finder.as_ref().is_some_and(|finder| finder.find(json).is_none()) {
                continue;
            }
            if Change::parse(json, &mut key_buffer)
                .is_some_and(|change| key.is_none_or(|key| change.key == key))
            {
                let cursor = Cursor { row: row.no, passed: index + 1 };
                found.push(RetainedChange { message: message.clone(), json: json.to_vec(), cursor });
            }
            if found.len() == limit {
                return Ok(found);
            }
        }
    }
    Ok(found)
}
