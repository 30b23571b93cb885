//! Remembering that the app was told to hide a feed's records, so that it is sent them again when that ends.

use super::transaction::Transaction;
use crate::db::{json, sql};
use crate::error::Result;
use crate::feeds::Hidden;
use crate::requests::Task;
use crate::state::FeedNo;

impl Transaction {
    /// Notes that the app is being told to hide the feed's records.
    pub async fn hide(&mut self, feed: FeedNo, why: Hidden) -> Result<()> {
        self.review_subscription(feed).await?;
        self.db
            .run(sql!("UPDATE feeds SET hidden = hidden | ? WHERE no = ?").bind(why as i64).bind(feed))
            .await
    }

    /// Ends one reason to hide the feed's records, and asks for a resync if that was the last.
    pub async fn show_again(&mut self, feed: FeedNo, why: Hidden) -> Result<()> {
        let resync = sql!(
            "INSERT INTO requests (feed, feed_id, task)
                          SELECT no, id, ? FROM feeds WHERE no = ? AND hidden = ? AND head IS NOT NULL"
        );
        self.db.run(resync.bind(json(&Task::Resync)).bind(feed).bind(why as i64)).await?;
        let clear = sql!("UPDATE feeds SET hidden = hidden & ? WHERE no = ? AND hidden <> 0");
        self.db.run(clear.bind(!(why as i64)).bind(feed)).await?;
        self.review_subscription(feed).await
    }

    /// Makes the feed's WebSub subscription due, so that it ends while the feed is hidden and starts again afterwards.
    async fn review_subscription(&mut self, feed: FeedNo) -> Result<()> {
        self.db.run(sql!("UPDATE subscriptions SET due_at = 0, attempts = 0 WHERE feed = ?").bind(feed)).await
    }
}
