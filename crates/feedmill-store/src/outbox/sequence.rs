//! Each queue's two counters: the last sequence number that a message has, and the last that Redis has confirmed.

use feedmill_model::Time;

use super::rows::{MAX_ROWS, Outbox, OutboxRow};
use crate::db::migrations::CURRENT_VERSION;
use crate::db::{Connection, sql};
use crate::error::Result;

/// Stands for the queue of `[sink]` wherever a queue is named.
pub const SINK_QUEUE: &str = "";

impl Outbox<'_> {
    /// The highest sequence number that has been assigned for a queue.
    pub async fn last_seq(self, queue: &str) -> Result<u64> {
        let select = sql!("SELECT last_seq FROM queues WHERE name = ?").bind(queue);
        self.0.read().await?.optional(select).await?.map_or(Ok(0), |row| row.count("last_seq"))
    }

    /// The queues of routes, past or present, that have numbered rows in the outbox.
    pub async fn queues_in_use(self) -> Result<Vec<String>> {
        let select = sql!(
            "SELECT name FROM queues
             WHERE name <> '' AND (SELECT MAX(seq) FROM outbox WHERE queue = name AND seq IS NOT NULL) > 0"
        );
        self.0.read().await?.all(select).await?.iter().map(|row| row.get("name")).collect()
    }

    /// A queue's next rows that hold a message numbered above `seq`, whether sent before or not.
    pub async fn numbered_after(self, queue: &str, seq: u64) -> Result<Vec<OutboxRow>> {
        let select = sql!("SELECT * FROM outbox WHERE queue = ? AND seq > ? ORDER BY queue, seq LIMIT ?");
        self.read_rows(select.bind(queue).bind(seq).bind(MAX_ROWS)).await
    }

    /// Records that Redis has confirmed every message up to and including `seq`, and retains those rows from `now`.
    pub async fn mark_sent_through(self, queue: &str, seq: u64, now: Time) -> Result<()> {
        let mut db = self.0.write().await?;
        let marked = sql!("SELECT sent_through FROM queues WHERE name = ? {lock}").bind(queue);
        let marked = db.integers(marked, "sent_through").await?.pop().unwrap_or(0);
        let mark = sql!("UPDATE outbox SET sent_at = ? WHERE queue = ? AND seq > ? AND seq <= ?");
        db.run(mark.bind(now).bind(queue).bind(marked).bind(seq)).await?;
        confirm(&mut db, queue, seq).await?;
        db.commit().await
    }

    /// The same for rows that were handed over. They are retained from their commit, so only the counter changes.
    pub async fn mark_handed_sent_through(self, queue: &str, seq: u64) -> Result<()> {
        confirm(&mut self.0.0.pools.write_once().await?, queue, seq).await
    }
}

async fn confirm(db: &mut Connection, queue: &str, seq: u64) -> Result<()> {
    let confirm = sql!(
        "UPDATE queues SET sent_through = ? WHERE name = ? AND sent_through < ?
           AND NOT EXISTS (SELECT 1 FROM _sqlx_migrations WHERE version > ?)"
    );
    db.run(confirm.bind(seq).bind(queue).bind(seq).bind(CURRENT_VERSION)).await
}

/// Raises a queue's counter to at least `seq`, and returns it. It stays locked until the transaction ends.
pub async fn raise(db: &mut Connection, queue: &str, seq: u64) -> Result<u64> {
    let raise = sql!(
        "INSERT INTO queues (name, last_seq) VALUES (?, ?) ON CONFLICT (name) DO UPDATE
           SET last_seq = CASE WHEN queues.last_seq < excluded.last_seq THEN excluded.last_seq ELSE queues.last_seq END
         RETURNING last_seq"
    );
    db.one(raise.bind(queue).bind(seq)).await?.count("last_seq")
}
