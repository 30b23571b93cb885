//! Asking for work on a feed, and taking that back.

use feedmill_model::{Code, Error};
use serde_json::Value;

use super::transaction::Transaction;
use crate::db::{json, sql};
use crate::error::Result;
use crate::feeds::Feed;
use crate::requests::Task;
use crate::state::FeedNo;

/// The most requests that may wait for one feed.
const MAX_REQUESTS: u64 = 1000;

impl Transaction {
    /// Asks for work on a feed. If the feed's last request is the same, this takes its place. The inner error says that
    /// too many requests are waiting.
    pub async fn request(&mut self, feed: &Feed, task: Task, request: Option<&Value>) -> Result<Result<()>> {
        self.request_for_keys(feed, task, None, request).await
    }

    /// The same, for a decision that may be about only some `keys`.
    pub async fn request_for_keys(
        &mut self,
        feed: &Feed,
        task: Task,
        keys: Option<&[String]>,
        request: Option<&Value>,
    ) -> Result<Result<()>> {
        let task = json(&task);
        let keys = keys.map(|keys| json(&keys));
        let request = request.map(json);
        let pending = sql!(
            "SELECT COUNT(*) AS requests, MAX(no + 0) AS last FROM requests WHERE feed = ? AND result IS NULL",
        );
        let pending = self.db.one(pending.bind(feed.no)).await?;
        let mut waiting = pending.count("requests")?;
        if let Some(last) = pending.get::<Option<i64>>("last")? {
            // The old request is replaced and not reused, since its task may have started before this command came.
            let same = sql!(
                "DELETE FROM requests WHERE no = ? AND task = ? AND COALESCE(request, '') = ? AND COALESCE(keys, '') = ?
                   AND window_no IS NULL AND upload IS NULL
                 RETURNING no"
            );
            let same = same.bind(last).bind(task.as_str()).bind(request.as_deref().unwrap_or_default());
            waiting -= self.db.all(same.bind(keys.as_deref().unwrap_or_default())).await?.len() as u64;
        }
        if waiting >= MAX_REQUESTS {
            let cause = format!("{MAX_REQUESTS} commands are already waiting for {}", feed.id());
            return Ok(Err(Error::new(Code::Busy, cause)
                .hint("wait for their answers; `feedmill status` shows the feed")));
        }
        let insert = sql!(
            "INSERT INTO requests (feed, feed_id, task, keys, request, traceparent) VALUES (?, ?, ?, ?, ?, ?)",
        );
        let insert = insert.bind(feed.no).bind(feed.id()).bind(task).bind(keys).bind(request);
        self.db.run(insert.bind(self.traceparent.as_deref())).await.map(Ok)
    }

    /// Takes back any waiting deletion of these feeds.
    pub async fn cancel_deletions(&mut self, feeds: &[FeedNo]) -> Result<()> {
        if feeds.is_empty() {
            return Ok(());
        }
        let cancel = sql!("DELETE FROM requests WHERE task = ? AND feed {in ints} AND result IS NULL");
        self.db.run(cancel.bind(json(&Task::Delete)).bind(feeds)).await
    }

    /// Deletes the request with this number, and returns whether it was still waiting.
    pub async fn take_request(&mut self, no: i64) -> Result<bool> {
        Ok(self.db.optional(sql!("DELETE FROM requests WHERE no = ? RETURNING no").bind(no)).await?.is_some())
    }
}
