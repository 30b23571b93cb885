//! Asking for work on a feed, and taking that back.

use feedmill_model::{Code, Error};
use serde_json::Value;

use crate::error::Result;
use crate::sql::{json, sql, tuple};
use crate::{Feed, FeedNo, Task, Transaction};

/// The most requests that may wait for one feed.
const MAX_REQUESTS: u64 = 1000;

impl Transaction {
    /// Asks for work on a feed. That adds nothing if the feed's last request is the same and has not started. The inner
    /// error says that too many requests are waiting.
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
        let (task, keys, request) = (json(&task), keys.map(|keys| json(&keys)), request.map(json));
        let pending = sql(
            "SELECT COUNT(*) AS requests, MAX(no + 0) AS last FROM requests WHERE feed = ? AND result IS NULL",
        );
        let pending = self.db.one(pending.bind(feed.no)).await?;
        if let Some(last) = pending.get::<Option<i64>>("last")? {
            let same = sql("SELECT requests.no FROM requests JOIN feeds ON feeds.no = requests.feed
                            WHERE requests.no = ? AND task = ? AND COALESCE(request, '') = ? AND window_no IS NULL
                              AND COALESCE(keys, '') = ?
                              AND (lease IS NULL OR COALESCE(claimed_request, 0) < requests.no)");
            let same = same.bind(last).bind(task.as_str()).bind(request.as_deref().unwrap_or_default());
            if self.db.optional(same.bind(keys.as_deref().unwrap_or_default())).await?.is_some() {
                return Ok(Ok(()));
            }
        }
        if pending.count("requests")? >= MAX_REQUESTS {
            let cause = format!("{MAX_REQUESTS} commands are already waiting for {}", feed.id());
            return Ok(Err(Error::new(Code::Busy, cause)
                .hint("wait for their answers; `feedmill status` shows the feed")));
        }
        let insert = sql(
            "INSERT INTO requests (feed, feed_id, task, keys, request, traceparent) VALUES (?, ?, ?, ?, ?, ?)",
        );
        let insert = insert.bind(feed.no).bind(feed.id()).bind(task).bind(keys).bind(request);
        self.db.run(insert.bind(self.traceparent.as_deref())).await.map(Ok)
    }

    /// Takes back any waiting deletion of these feeds.
    pub async fn cancel_deletions(&mut self, feeds: &[FeedNo]) -> Result<()> {
        let cancel = sql("DELETE FROM requests WHERE task = ? AND feed IN ({rows}) AND result IS NULL");
        let feeds = feeds.iter().map(|no| tuple![*no]).collect();
        self.db.run_for_keys(cancel.bind(json(&Task::Delete)), feeds).await.map(drop)
    }

    /// Deletes the request with this number, and returns whether it was still waiting.
    pub async fn take_request(&mut self, no: i64) -> Result<bool> {
        Ok(self.db.optional(sql("DELETE FROM requests WHERE no = ? RETURNING no").bind(no)).await?.is_some())
    }
}
