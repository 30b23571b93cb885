//! The audit log. An entry is written in the transaction of the change that it records.

use std::time::Duration;

use feedmill_model::{Principal, Time};
use serde::Serialize;
use serde_json::Value;

use super::handle::Access;
use crate::db::{Row, json, sql, tuple};
use crate::edits::Transaction;
use crate::error::Result;

/// A year, also one with a leap day.
const KEPT_FOR: Duration = Duration::from_secs(366 * 24 * 3600);
/// The entries of a transaction are inserted this many at a time.
const BATCH: usize = 512;

/// What was done, as the audit log is told it.
pub struct Audited<'a> {
    /// The command's `op`, or a word like one.
    pub op: &'static str,
    /// The feed that it was done to.
    pub feed: Option<&'a str>,
    /// What was replaced, with its secrets masked, or null.
    pub before: Value,
    /// What replaced it, in the same form.
    pub after: Value,
}

impl<'a> Audited<'a> {
    /// Something that has no values to show.
    pub fn new(op: &'static str, feed: Option<&'a str>) -> Audited<'a> {
        Audited { op, feed, before: Value::Null, after: Value::Null }
    }
}

/// One entry of the audit log. docs/access.md describes its JSON.
#[derive(Debug, Serialize)]
pub struct AuditEntry {
    /// Its place in the log. Newer entries have higher numbers.
    #[serde(skip)]
    pub no: i64,
    /// When it was done.
    pub at: Time,
    /// Who did it, if that is known.
    pub actor: Option<String>,
    /// The way by which the command came.
    pub via: String,
    /// What was done.
    pub op: String,
    /// The feed that it was done to.
    pub feed: Option<String>,
    /// What was replaced.
    pub before: Value,
    /// What replaced it.
    pub after: Value,
}

impl Transaction {
    /// Adds an entry to the audit log.
    pub async fn audit(&mut self, done: Audited<'_>, by: &Principal, now: Time) -> Result<()> {
        let [before, after] = [done.before, done.after].map(|value| (!value.is_null()).then(|| json(&value)));
        self.audit_rows.push(tuple![
            now,
            by.actor.as_deref(),
            by.via.as_str(),
            done.op,
            done.feed,
            before,
            after
        ]);
        if self.audit_rows.len() >= BATCH { self.write_audit_rows().await } else { Ok(()) }
    }

    pub(crate) async fn write_audit_rows(&mut self) -> Result<()> {
        let insert = sql!(
            "INSERT INTO audit (at, actor, via, op, feed_id, old, new) SELECT * FROM {rows at:int actor:text via:text op:text feed_id:text before:text after:text}"
        );
        self.db.run_batched(insert, std::mem::take(&mut self.audit_rows)).await.map(drop)
    }
}

impl Access<'_> {
    /// The newest entries that are older than the one numbered `before`, of one feed or of all.
    pub async fn audit(self, feed: Option<&str>, before: i64, limit: u64) -> Result<Vec<AuditEntry>> {
        let select = match feed {
            // No feed id contains a NUL, and PostgreSQL rejects a parameter that does.
            Some(feed) if feed.contains('\0') => return Ok(Vec::new()),
            Some(feed) => {
                sql!("SELECT * FROM audit WHERE feed_id = ? AND no < ? ORDER BY no DESC LIMIT ?").bind(feed)
            }
            None => sql!("SELECT * FROM audit WHERE no < ? ORDER BY no DESC LIMIT ?"),
        };
        let rows = self.0.read().await?.all(select.bind(before).bind(limit)).await?;
        let entry = |row: &Row| {
            Ok(AuditEntry {
                no: row.get("no")?,
                at: Time(row.get("at")?),
                actor: row.get("actor")?,
                via: row.get("via")?,
                op: row.get("op")?,
                feed: row.get("feed_id")?,
                before: row.json("old")?,
                after: row.json("new")?,
            })
        };
        rows.iter().map(entry).collect()
    }

    /// Deletes the entries that are over a year old, in transactions that keep no other writer waiting.
    pub async fn prune_audit(self, now: Time) -> Result<()> {
        loop {
            let last =
                sql!("SELECT MAX(no) AS no FROM (SELECT no, at FROM audit WHERE no > 0 ORDER BY no LIMIT 512) AS oldest
                            WHERE at < ?");
            let last: Option<i64> = self.0.read().await?.one(last.bind(now - KEPT_FOR)).await?.get("no")?;
            let Some(last) = last else { return Ok(()) };
            let mut db = self.0.write().await?;
            db.run(sql!("DELETE FROM audit WHERE no <= ? AND at < ?").bind(last).bind(now - KEPT_FOR))
                .await?;
            db.commit().await?;
        }
    }
}
