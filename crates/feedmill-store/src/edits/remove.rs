//! Deleting a feed.

use feedmill_model::Time;
use serde_json::Value;

use super::transaction::Transaction;
use crate::db::{Row, sql};
use crate::error::Result;
use crate::state::FeedNo;
use crate::{merge_inputs, past, quarantine};

/// What the removal of a feed leaves to announce.
pub struct Removed {
    /// The version for the messages.
    pub version: i64,
    /// The `request` and the trace of each command that was still waiting for the feed.
    pub unanswered: Vec<(Value, Option<String>)>,
}

impl Transaction {
    /// Deletes a feed with its snapshot and history. The feed's messages stay in the outbox.
    pub async fn remove(&mut self, feed: FeedNo, now: Time) -> Result<Removed> {
        let version = self.take_version(feed, now).await?;
        for kind in ["feed", "message", "command"] {
            quarantine::resolve(&mut self.db, feed, kind).await?;
        }
        // No app knows a feed that was only ever printed, so what is left to print must not go to Redis later.
        let expire = sql!(
            "UPDATE outbox SET sent_at = 0 WHERE feed = ? AND sink = 'stdout' AND sent_at IS NULL
                      AND EXISTS (SELECT 1 FROM feeds WHERE no = outbox.feed AND origin = 'unlisted')"
        );
        self.db.run(expire.bind(feed)).await?;
        let row = self.db.one(sql!("DELETE FROM feeds WHERE no = ? RETURNING id, staged").bind(feed)).await?;
        self.db.run(sql!("DELETE FROM search WHERE id = ?").bind(row.get::<&str>("id")?)).await?;
        let staged: Option<i64> = row.get("staged")?;
        self.db.run(sql!("DELETE FROM payloads WHERE feed = ? AND id >= ?").bind(feed).bind(staged)).await?;
        // A damaged input must not keep its feed from being removed.
        let inputs = merge_inputs::read(&mut self.db, feed).await.unwrap_or_default();
        merge_inputs::delete(&mut self.db, &inputs).await?;
        past::delete_all(&mut self.db, feed).await?;
        self.discard_uploads(feed).await?;
        for delete in [
            sql!("DELETE FROM merge_inputs WHERE feed = ?"),
            sql!("DELETE FROM blocks WHERE feed = ?"),
            sql!("DELETE FROM history WHERE feed = ?"),
            sql!("DELETE FROM problems WHERE feed = ?"),
            sql!("DELETE FROM overrides WHERE feed = ?"),
            sql!("DELETE FROM checks WHERE feed = ?"),
            sql!("DELETE FROM rescheduled WHERE feed = ?"),
            sql!("DELETE FROM shows WHERE feed = ?"),
            sql!("UPDATE subscriptions SET feed = NULL, due_at = 0, attempts = 0 WHERE feed = ?"),
        ] {
            self.db.run(delete.bind(feed)).await?;
        }
        self.db
            .run(
                sql!("UPDATE meta SET version_floor = ? WHERE version_floor < ?").bind(version).bind(version),
            )
            .await?;
        let delete =
            sql!("DELETE FROM requests WHERE feed = ? AND result IS NULL RETURNING no, request, traceparent");
        let mut waiting = self.db.all(delete.bind(feed)).await?;
        waiting.sort_by_key(|row| row.get::<i64>("no").ok());
        let asked =
            |row: &Row| Some((row.json::<Option<Value>>("request").ok()??, row.get("traceparent").ok()?));
        let mut unanswered: Vec<_> = waiting.iter().filter_map(asked).collect();
        unanswered.dedup();
        Ok(Removed { version, unanswered })
    }
}
