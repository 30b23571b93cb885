//! Read-only queries about single feeds, which need no lease.

use std::collections::HashMap;

use feedmill_model::Defaults;

use crate::error::Result;
use crate::sql::{Connection, TransactionMode, sql, tuple};
use crate::{Feed, FeedNo, Scan, Store, commit, feed};

/// A consistent view of a feed and its snapshot, which needs no lease. It holds a read transaction open.
pub struct SnapshotReader {
    /// The feed as it was when the view was opened.
    pub feed: Feed,
    db: Connection,
}

impl SnapshotReader {
    /// Reads snapshot blocks, in the order of `ids`.
    pub async fn blocks(&mut self, ids: &[u64]) -> Result<Vec<Vec<u8>>> {
        commit::read_blocks(&mut self.db, self.feed.no, ids).await
    }
}

async fn find_feed(db: &mut Connection, id: &str) -> Result<Option<Feed>> {
    // No feed id contains a NUL, and PostgreSQL rejects a parameter that does.
    if id.contains('\0') {
        return Ok(None);
    }
    let rows = db.all(sql("SELECT * FROM feeds WHERE id = ?").bind(id)).await?;
    Ok(feed::from_rows(db, &rows).await?.pop())
}

impl Store {
    /// Finds the feed with this id.
    pub async fn feed(&self, id: &str) -> Result<Option<Feed>> {
        find_feed(&mut self.read().await?, id).await
    }

    /// The default settings of every feed.
    pub async fn defaults(&self) -> Result<Defaults> {
        Ok(feed::GlobalSettings::read(&mut self.read().await?).await?.defaults)
    }

    /// Opens a view of the snapshot of the feed with this id. Returns `None` if there is no such feed.
    pub async fn snapshot(&self, id: &str) -> Result<Option<SnapshotReader>> {
        let mut db = self.0.pools.begin(TransactionMode::Read).await?;
        Ok(find_feed(&mut db, id).await?.map(|feed| SnapshotReader { feed, db }))
    }

    /// How many commands for this feed are waiting or running.
    pub async fn pending_requests(&self, id: &str) -> Result<u64> {
        let select = sql("SELECT COUNT(*) AS requests FROM requests WHERE result IS NULL
                            AND feed = (SELECT no FROM feeds WHERE id = ?)");
        self.read().await?.one(select.bind(id.replace('\0', ""))).await?.count("requests")
    }

    /// The ids of those of these feeds that exist.
    pub async fn ids(&self, feeds: &[FeedNo]) -> Result<HashMap<FeedNo, String>> {
        let select = sql("SELECT no, id FROM feeds WHERE no IN ({rows})");
        let rows =
            self.read().await?.run_for_keys(select, feeds.iter().map(|no| tuple![*no]).collect()).await?;
        rows.iter().map(|row| Ok((row.get("no")?, row.get("id")?))).collect()
    }

    /// The scans in a feed's history, newest first. One that cannot be read is left out.
    pub async fn history(&self, feed: FeedNo) -> Result<Vec<Scan>> {
        let select = sql("SELECT scan FROM history WHERE feed = ? ORDER BY number DESC").bind(feed);
        Ok(self.read().await?.all(select).await?.iter().filter_map(|row| row.json("scan").ok()).collect())
    }
}
