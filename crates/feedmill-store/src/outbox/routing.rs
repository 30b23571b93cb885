//! Gives the outbox's waiting rows their queues. That can be undone until a row is numbered, so waiting messages
//! follow the routes that are in force. Routes are known here only as a text that differs whenever they do.

use feedmill_model::{RouteFacts, Time};

use super::rows::{MAX_ROWS, Outbox};
use crate::db::{sql, tuple};
use crate::error::Result;

/// Where one outbox row goes.
pub enum Destination<'a> {
    /// To a queue, with the JSON of its job if that is not the sink's.
    Queue(&'a str, Option<&'a str>),
    /// Nowhere. The row counts as sent.
    Dropped,
}

impl Outbox<'_> {
    /// Makes `routes` the ones in force. If others were, every row that has no number must be routed again.
    pub async fn adopt_routes(self, routes: &str) -> Result<()> {
        let is_stored = sql!("SELECT one FROM meta WHERE routes = ?").bind(routes);
        if self.0.read().await?.optional(is_stored).await?.is_some() {
            return Ok(());
        }
        let mut db = self.0.write().await?;
        db.run(sql!("UPDATE meta SET routes = ?").bind(routes)).await?;
        db.run(sql!(
            "UPDATE outbox SET queue = '', job = NULL
                    WHERE sent_at IS NULL AND sink = 'redis' AND queue <> '' AND COALESCE(seq, 0) < 1"
        ))
        .await?;
        db.commit().await
    }

    /// The numbers and facts of the oldest rows after the row `after` that have no queue yet. A damaged row has no
    /// facts, and is found out when it is decoded.
    pub async fn unrouted(self, after: i64) -> Result<Vec<(i64, RouteFacts)>> {
        let select = sql!(
            "SELECT no, message, profile FROM outbox
                          WHERE sent_at IS NULL AND sink = 'redis' AND queue = '' AND no > ? AND seq IS NULL
                          ORDER BY sink, queue, no LIMIT ?"
        );
        let rows = self.0.read().await?.all(select.bind(after).bind(MAX_ROWS)).await?;
        let facts = rows.iter().map(|row| {
            let facts = row.json("message").unwrap_or_default();
            Ok((row.get("no")?, RouteFacts { profile: row.get("profile").unwrap_or_default(), ..facts }))
        });
        facts.collect()
    }

    /// Stores where rows go by `routes`. Returns false, and stores nothing, if those are no longer in force.
    pub async fn route(self, routes: &str, rows: &[(i64, Destination<'_>)], now: Time) -> Result<bool> {
        let mut db = self.0.write().await?;
        if db.one(sql!("SELECT routes FROM meta {lock}")).await?.get::<&str>("routes")? != routes {
            return Ok(false);
        }
        let rows = rows.iter().map(|(no, destination)| match *destination {
            Destination::Queue(queue, job) => tuple![*no, queue, job, None::<i64>],
            Destination::Dropped => tuple![*no, "", None::<&str>, Some(now.0)],
        });
        let update = sql!(
            "WITH v AS (SELECT * FROM {rows key:int queue:text job:text sent_at:int})
             UPDATE outbox SET (queue, job, sent_at) = (SELECT queue, job, sent_at FROM v WHERE key = no)
             WHERE no {in v.key} AND COALESCE(seq, 0) < 1"
        );
        db.run_batched(update, rows.collect()).await?;
        db.commit().await.map(|()| true)
    }

    /// Whether a row from a scan window that is older than the row `no` is unsent, and does not wait for `queue`.
    pub async fn window_waits(self, no: i64, queue: &str) -> Result<bool> {
        let select = sql!(
            "SELECT one FROM meta WHERE EXISTS (
               SELECT 1 FROM outbox WHERE sent_at IS NULL AND sink = 'redis' AND queue <> ? AND no + 0 < ?
                 AND in_window = 1
             ) OR EXISTS (
               SELECT 1 FROM queues WHERE name <> ? AND (
                 SELECT 1 FROM outbox WHERE queue = name AND seq > sent_through AND no + 0 < ? AND in_window = 1 LIMIT 1
               ) IS NOT NULL
             )"
        );
        Ok(self.0.read().await?.optional(select.bind(queue).bind(no).bind(queue).bind(no)).await?.is_some())
    }
}
