//! Which feed supplements which.

use feedmill_model::SupplementEvent;

use super::transaction::Transaction;
use crate::db::sql;
use crate::error::Result;
use crate::feeds::{Feed, StoredFeed, stored_feeds};
use crate::merge_inputs::tell_primary;
use crate::state::FeedNo;

impl Transaction {
    /// Makes `feed` a supplement of `primary` by its `join`. Returns false if it is that already.
    pub async fn attach(&mut self, feed: &Feed, primary: FeedNo) -> Result<bool> {
        let join = feed.settings.join.clone();
        let link = sql!("SELECT primary_feed, join_field FROM supplements WHERE feed = ?").bind(feed.no);
        if let Some(link) = self.db.optional(link).await?
            && (link.get("primary_feed")?, link.get("join_field")?) == (primary, join.clone())
        {
            return Ok(false);
        }
        self.detach(feed).await?;
        let insert = sql!("INSERT INTO supplements VALUES (?, ?, ?)");
        self.db.run(insert.bind(feed.no).bind(primary).bind(join.clone())).await?;
        tell_primary(&mut self.db, feed.no, feed.id(), SupplementEvent::Attached { join }).await?;
        if let Some(good_at) = feed.state.good_at.filter(|_| feed.state.failing.is_some()) {
            tell_primary(&mut self.db, feed.no, feed.id(), SupplementEvent::Failing { good_at: good_at.0 })
                .await?;
        }
        Ok(true)
    }

    /// Takes a supplement from its primary, whose own values then apply again.
    pub async fn detach(&mut self, feed: &Feed) -> Result<()> {
        tell_primary(&mut self.db, feed.no, feed.id(), SupplementEvent::Detached).await?;
        self.db.run(sql!("DELETE FROM supplements WHERE feed = ?").bind(feed.no)).await
    }

    /// The supplements of a feed, in no particular order.
    pub async fn supplements_of(&mut self, primary: FeedNo) -> Result<Vec<StoredFeed>> {
        let numbers = sql!("SELECT feed FROM supplements WHERE primary_feed = ?").bind(primary);
        match self.db.integers(numbers, "feed").await? {
            numbers if numbers.is_empty() => Ok(Vec::new()),
            numbers => self.read_feeds(sql!(stored_feeds!(), "WHERE feeds.no {in ints}").bind(numbers)).await,
        }
    }
}
