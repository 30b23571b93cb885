//! The counters from which messages get their sequence numbers. Each queue has its own.

use crate::Store;
use crate::error::Result;
use crate::sql::{Connection, sql};

/// Stands for the queue of `[sink]` wherever a queue is named.
pub const SINK_QUEUE: &str = "";

impl Store {
    /// The highest sequence number that has been assigned for a queue.
    pub async fn last_seq(&self, queue: &str) -> Result<u64> {
        last(&mut self.read().await?, queue).await
    }

    /// The queues of routes, past or present, that have numbered rows in the outbox.
    pub async fn queues_in_use(&self) -> Result<Vec<String>> {
        let select = sql("SELECT name FROM queues
                          WHERE (SELECT MAX(seq) FROM outbox WHERE queue = name AND seq IS NOT NULL) > 0");
        self.read().await?.all(select).await?.iter().map(|row| row.get("name")).collect()
    }
}

pub(crate) async fn last(db: &mut Connection, queue: &str) -> Result<u64> {
    let select = match queue {
        SINK_QUEUE => sql("SELECT last_seq FROM meta"),
        _ => sql("SELECT last_seq FROM queues WHERE name = ?").bind(queue),
    };
    db.optional(select).await?.map_or(Ok(0), |row| row.count("last_seq"))
}

/// Raises a queue's counter to `seq`. The caller holds the lock on `meta`.
pub(crate) async fn raise(db: &mut Connection, queue: &str, seq: u64) -> Result<()> {
    let raise = match queue {
        SINK_QUEUE => sql("UPDATE meta SET last_seq = ? WHERE last_seq < ?").bind(seq).bind(seq),
        _ => sql("INSERT INTO queues (name, last_seq) VALUES (?, ?) ON CONFLICT (name)
                  DO UPDATE SET last_seq = excluded.last_seq WHERE queues.last_seq < excluded.last_seq")
        .bind(queue)
        .bind(seq),
    };
    db.run(raise).await
}
