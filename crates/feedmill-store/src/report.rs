//! Reading state for people: feeds, totals, history and whole snapshots.

use feedmill_model::{Settings, Time};

use crate::sql::{Begin, Connection, sql};
use crate::{Feed, FeedNo, Result, Scan, Store, commit, feed};

/// Which feeds a list shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    All,
    Failing,
    Held,
    Paused,
    /// Due before this time and not started.
    Late(Time),
}

/// How many feeds are in each condition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Totals {
    pub feeds: u64,
    pub failing: u64,
    pub held: u64,
    pub paused: u64,
    pub late: u64,
}

/// How the feeds that have a target interval keep to it. Paused ones are left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Freshness {
    pub scheduled: u64,
    /// Neither late nor failing.
    pub fresh: u64,
    /// When the latest of the late feeds was due.
    pub late_since: Option<Time>,
}

/// A feed and its blocks as they were at one moment, for reading without a lease.
pub struct SnapshotReader {
    pub feed: Feed,
    db: Connection,
}

impl SnapshotReader {
    pub async fn blocks(&mut self, ids: &[u64]) -> Result<Vec<Vec<u8>>> {
        commit::blocks(&mut self.db, self.feed.no, ids).await
    }
}

async fn find(db: &mut Connection, id: &str) -> Result<Option<Feed>> {
    // No id has a NUL, and PostgreSQL would refuse to look for one.
    if id.contains('\0') {
        return Ok(None);
    }
    let rows = db.all(sql("SELECT * FROM feeds WHERE id = ?").bind(id)).await?;
    Ok(feed::from_rows(db, &rows).await?.pop())
}

impl Store {
    pub async fn feed(&self, id: &str) -> Result<Option<Feed>> {
        find(&mut self.read().await?, id).await
    }

    pub async fn defaults(&self) -> Result<Settings> {
        Ok(feed::ForAllFeeds::read(&mut self.read().await?).await?.defaults)
    }

    pub async fn snapshot(&self, id: &str) -> Result<Option<SnapshotReader>> {
        let mut db = self.0.pools.begin(Begin::Read).await?;
        Ok(find(&mut db, id).await?.map(|feed| SnapshotReader { feed, db }))
    }

    /// A page of feeds in the order of their ids. `search` matches any part of the id or the host.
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
            Filter::Paused => select!("paused > 0 AND "),
            Filter::Late(time) => select!("due_at < ? AND paused = 0 AND lease IS NULL AND ").bind(time),
        };
        let literal = search.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_").replace('\0', "");
        let mut db = self.read().await?;
        let rows =
            db.all(select.bind(after.replace('\0', "")).bind(format!("%{literal}%")).bind(limit)).await?;
        feed::from_rows(&mut db, &rows).await
    }

    /// Counts feeds. One is late if it was due before `late` and has not started.
    pub async fn totals(&self, late: Time) -> Result<Totals> {
        let select = sql("SELECT (SELECT COUNT(*) FROM feeds) AS feeds,
                            (SELECT COUNT(*) FROM feeds WHERE failing > 0) AS failing,
                            (SELECT COUNT(*) FROM feeds WHERE held > 0) AS held,
                            (SELECT COUNT(*) FROM feeds WHERE paused > 0) AS paused,
                            (SELECT COUNT(*) FROM feeds WHERE due_at < ? AND paused = 0 AND lease IS NULL) AS late");
        let row = self.read().await?.one(select.bind(late)).await?;
        Ok(Totals {
            feeds: row.count("feeds")?,
            failing: row.count("failing")?,
            held: row.count("held")?,
            paused: row.count("paused")?,
            late: row.count("late")?,
        })
    }

    /// `late` is as for [`totals`](Self::totals).
    pub async fn freshness(&self, late: Time) -> Result<Freshness> {
        // Counted by subtraction, so that only the rows of late and failing feeds are read.
        let select = sql("SELECT (SELECT COUNT(*) FROM feeds WHERE due_at IS NOT NULL AND paused = 0) AS scheduled,
                            (SELECT COUNT(*) FROM feeds WHERE failing > 0 AND due_at + 0 IS NOT NULL AND paused = 0)
                                AS failing,
                            COUNT(*) FILTER (WHERE failing = 0) AS late, MIN(due_at) AS late_since
                          FROM feeds WHERE due_at < ? AND paused = 0 AND lease IS NULL");
        let row = self.read().await?.one(select.bind(late)).await?;
        let scheduled = row.count("scheduled")?;
        let fresh = scheduled - row.count("failing")? - row.count("late")?;
        Ok(Freshness { scheduled, fresh, late_since: row.time("late_since")? })
    }

    /// A feed's kept scans, newest first.
    pub async fn history(&self, feed: FeedNo) -> Result<Vec<Scan>> {
        let select = sql("SELECT scan FROM history WHERE feed = ? ORDER BY number DESC").bind(feed);
        self.read().await?.all(select).await?.iter().map(|row| row.json("scan")).collect()
    }
}
