//! Read-only queries that need no lease: feeds, totals, history and whole snapshots.

use feedmill_model::{Defaults, Time};

use crate::error::Result;
use crate::sql::{Connection, TransactionMode, sql};
use crate::{Feed, FeedNo, Scan, Store, commit, feed};

/// Which feeds a list shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    /// Every feed.
    All,
    /// Feeds whose last scan failed.
    Failing,
    /// Feeds with removals or a scan that is held for approval.
    Held,
    /// Feeds in which no record has changed for `stale_after`.
    Stale,
    /// Paused feeds.
    Paused,
    /// Feeds that were due before this time and are not paused, and are not leased or are waiting for a core.
    Late(Time),
}

/// How many feeds are in each condition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Totals {
    /// The number of all feeds.
    pub feeds: u64,
    /// The number of feeds whose last scan failed.
    pub failing: u64,
    /// The number of feeds with removals or a scan that is held for approval.
    pub held: u64,
    /// The number of feeds in which no record has changed for `stale_after`.
    pub stale: u64,
    /// The number of paused feeds.
    pub paused: u64,
    /// The number of feeds whose scan is overdue, and has not started or is waiting for a core.
    pub late: u64,
    /// The number of rows that could not be read, and have not been repaired or dismissed.
    pub quarantined: u64,
}

/// How well the scheduled feeds are keeping to their intervals. Paused feeds are not counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Freshness {
    /// The number of feeds that have a next scan scheduled.
    pub scheduled: u64,
    /// The number of scheduled feeds that are neither late nor failing.
    pub fresh: u64,
    /// When the most overdue feed was due, if any is late.
    pub late_since: Option<Time>,
}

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

    /// A page of feeds in the order of their ids, starting after the id `after`. `search` matches any part of
    /// the id or the host.
    pub async fn feeds(&self, filter: Filter, search: &str, after: &str, limit: u64) -> Result<Vec<Feed>> {
        macro_rules! select {
            ($condition:literal) => {
                sql(concat!(
                    "SELECT * FROM feeds WHERE ",
                    $condition,
                    r"id > ? AND lower(id || ' ' || host) LIKE lower(?) ESCAPE '\' ORDER BY id LIMIT ?"
                ))
            };
        }
        let select = match filter {
            Filter::All => select!(""),
            Filter::Failing => select!("failing > 0 AND "),
            Filter::Held => select!("held > 0 AND "),
            Filter::Stale => select!("stale > 0 AND "),
            Filter::Paused => select!("paused > 0 AND "),
            Filter::Late(time) => {
                select!("due_at < ? AND paused = 0 AND (lease IS NULL OR waiting = 1) AND ").bind(time)
            }
        };
        let literal = search.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_").replace('\0', "");
        let mut db = self.read().await?;
        let rows =
            db.all(select.bind(after.replace('\0', "")).bind(format!("%{literal}%")).bind(limit)).await?;
        feed::from_rows(&mut db, &rows).await
    }

    /// Counts the feeds in each condition. A feed is late if it was due before `late` and its scan has not
    /// started.
    pub async fn totals(&self, late: Time) -> Result<Totals> {
        let select = sql("SELECT (SELECT COUNT(*) FROM feeds) AS feeds,
                            (SELECT COUNT(*) FROM feeds WHERE failing > 0) AS failing,
                            (SELECT COUNT(*) FROM feeds WHERE held > 0) AS held,
                            (SELECT COUNT(*) FROM feeds WHERE stale > 0) AS stale,
                            (SELECT COUNT(*) FROM feeds WHERE paused > 0) AS paused,
                            (SELECT COUNT(*) FROM feeds WHERE due_at < ? AND paused = 0 AND (lease IS NULL OR waiting = 1))
                                AS late,
                            (SELECT COUNT(*) FROM quarantine WHERE resolved = 0) AS quarantined");
        let row = self.read().await?.one(select.bind(late)).await?;
        Ok(Totals {
            feeds: row.count("feeds")?,
            failing: row.count("failing")?,
            held: row.count("held")?,
            stale: row.count("stale")?,
            paused: row.count("paused")?,
            late: row.count("late")?,
            quarantined: row.count("quarantined")?,
        })
    }

    /// Counts the feeds that are on schedule. `late` has the same meaning as in [`totals`](Self::totals).
    pub async fn freshness(&self, late: Time) -> Result<Freshness> {
        // Fresh feeds are counted by subtraction, so that only the rows of late and failing feeds are read.
        let select = sql("SELECT (SELECT COUNT(*) FROM feeds WHERE due_at IS NOT NULL AND paused = 0) AS scheduled,
                            (SELECT COUNT(*) FROM feeds WHERE failing > 0 AND due_at + 0 IS NOT NULL AND paused = 0)
                                AS failing,
                            COUNT(*) FILTER (WHERE failing = 0) AS late, MIN(due_at) AS late_since
                          FROM feeds WHERE due_at < ? AND paused = 0 AND (lease IS NULL OR waiting = 1)");
        let row = self.read().await?.one(select.bind(late)).await?;
        let scheduled = row.count("scheduled")?;
        let fresh = scheduled - row.count("failing")? - row.count("late")?;
        Ok(Freshness { scheduled, fresh, late_since: row.time("late_since")? })
    }

    /// The scans in a feed's history, newest first. One that cannot be read is left out.
    pub async fn history(&self, feed: FeedNo) -> Result<Vec<Scan>> {
        let select = sql("SELECT scan FROM history WHERE feed = ? ORDER BY number DESC").bind(feed);
        Ok(self.read().await?.all(select).await?.iter().filter_map(|row| row.json("scan").ok()).collect())
    }
}
