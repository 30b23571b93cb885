//! Read-only queries about single feeds.

use std::collections::HashMap;

use feedmill_model::Defaults;

use super::global::GlobalSettings;
use super::problems::ProblemList;
use super::stored::{StoredFeed, stored_feeds};
use crate::blobs;
use crate::db::{Connection, TransactionMode, sql};
use crate::error::Result;
use crate::past::{self, Past};
use crate::state::{FeedNo, Scan};
use crate::store::Store;

/// Looks up single feeds.
#[derive(Clone, Copy)]
pub struct Feeds<'a>(pub(super) &'a Store);

/// A consistent view of a feed and its snapshot. It holds a read transaction open.
pub struct SnapshotReader {
    /// The feed as it was when the view was opened.
    pub feed: StoredFeed,
    db: Connection,
}

impl SnapshotReader {
    /// Reads snapshot blocks, in the order of `ids`.
    pub async fn blocks(&mut self, ids: &[u64]) -> Result<Vec<Vec<u8>>> {
        blobs::read_blocks(&mut self.db, self.feed.no, ids).await
    }

    /// Reads what is kept of the feed's past.
    pub async fn past(&mut self) -> Result<Past> {
        past::read(&mut self.db, self.feed.no).await
    }

    /// Reads payloads of that past, in the order of `ids`.
    pub async fn payloads(&mut self, ids: &[u64]) -> Result<Vec<Vec<u8>>> {
        blobs::read_payloads(&mut self.db, self.feed.no, ids).await
    }
}

impl Store {
    /// The queries about single feeds.
    pub fn feeds(&self) -> Feeds<'_> {
        Feeds(self)
    }
}

impl Feeds<'_> {
    /// Finds the feed with this id.
    pub async fn find(self, id: &str) -> Result<Option<StoredFeed>> {
        self.find_in(&mut self.0.read().await?, id).await
    }

    /// The default settings of every feed.
    pub async fn defaults(self) -> Result<Defaults> {
        Ok(GlobalSettings::read(&mut self.0.read().await?).await?.defaults)
    }

    /// Opens a view of the snapshot of the feed with this id. Returns `None` if there is no such feed.
    pub async fn snapshot(self, id: &str) -> Result<Option<SnapshotReader>> {
        let mut db = self.0.0.pools.begin(TransactionMode::Read).await?;
        Ok(self.find_in(&mut db, id).await?.map(|feed| SnapshotReader { feed, db }))
    }

    /// How many commands for this feed are waiting or running.
    pub async fn pending_requests(self, id: &str) -> Result<u64> {
        let select = sql!(
            "SELECT COUNT(*) AS requests FROM requests WHERE result IS NULL
               AND feed = (SELECT no FROM feeds WHERE id = ?)"
        );
        self.0.read().await?.one(select.bind(id.replace('\0', ""))).await?.count("requests")
    }

    /// The ids of those of these feeds that exist.
    pub async fn ids(self, feeds: &[FeedNo]) -> Result<HashMap<FeedNo, String>> {
        let rows =
            self.0.read().await?.all(sql!("SELECT no, id FROM feeds WHERE no {in ints}").bind(feeds)).await?;
        rows.iter().map(|row| Ok((row.get("no")?, row.get("id")?))).collect()
    }

    /// The ids of a feed's supplements, in their order.
    pub async fn supplements(self, primary: FeedNo) -> Result<Vec<String>> {
        let select = sql!(
            "SELECT (SELECT id FROM feeds WHERE no = feed) AS id FROM supplements WHERE primary_feed = ?"
        );
        let rows = self.0.read().await?.all(select.bind(primary)).await?;
        let mut ids: Vec<String> = rows.iter().map(|row| row.get("id")).collect::<Result<_>>()?;
        ids.sort_unstable();
        Ok(ids)
    }

    /// The scans in a feed's history, newest first. One that cannot be read is left out.
    pub async fn history(self, feed: FeedNo) -> Result<Vec<Scan>> {
        let select = sql!("SELECT scan FROM history WHERE feed = ? ORDER BY number DESC").bind(feed);
        Ok(self.0.read().await?.all(select).await?.iter().filter_map(|row| row.json("scan").ok()).collect())
    }

    /// The problems of the feed's last reading.
    pub async fn problems(self, feed: FeedNo) -> Result<ProblemList> {
        ProblemList::read(&mut self.0.read().await?, feed).await
    }

    async fn find_in(self, db: &mut Connection, id: &str) -> Result<Option<StoredFeed>> {
        // No feed id contains a NUL, and PostgreSQL rejects a parameter that does.
        if id.contains('\0') {
            return Ok(None);
        }
        Ok(StoredFeed::read(db, sql!(stored_feeds!(), "WHERE id = ?").bind(id), &self.0.0.checks)
            .await?
            .pop())
    }
}
