//! Counts over all feeds. They read indexes and the rows of leased feeds, so that a large fleet is counted quickly.
//!
//! `+ 0` keeps a planner from walking the index of due times, and `failure_code >= ''` leads it to that of failures.

use feedmill_model::Time;

use crate::Store;
use crate::error::Result;
use crate::sql::{Row, sql};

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

/// The feeds that are failing with one code.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct FailureCause {
    /// The error's code.
    pub code: String,
    /// How many feeds have it.
    pub feeds: u64,
    /// How many hosts those feeds are on.
    pub hosts: u64,
}

/// The feeds of one host that are failing with one code.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct FailureGroup {
    /// The error's code.
    pub code: String,
    /// The host, which is empty for local files.
    pub host: String,
    /// How many feeds there are.
    pub feeds: u64,
    /// The id of the first of them.
    pub example: String,
}

impl Store {
    /// Counts the feeds in each condition. A feed is late if it was due before `late` and its scan has not
    /// started.
    pub async fn totals(&self, late: Time) -> Result<Totals> {
        let select = sql("SELECT (SELECT COUNT(*) FROM search) AS feeds,
                            (SELECT COUNT(*) FROM feeds WHERE failing > 0) AS failing,
                            (SELECT COUNT(*) FROM feeds WHERE held > 0) AS held,
                            (SELECT COUNT(*) FROM feeds WHERE stale > 0) AS stale,
                            (SELECT COUNT(*) FROM feeds WHERE paused > 0) AS paused,
                            (SELECT COUNT(*) FROM feeds WHERE due_at < ? AND paused = 0)
                              - (SELECT COUNT(*) FROM feeds
                                 WHERE lease IS NOT NULL AND waiting = 0 AND due_at + 0 < ? AND paused + 0 = 0) AS late,
                            (SELECT COUNT(*) FROM quarantine WHERE resolved = 0) AS quarantined");
        let row = self.read().await?.one(select.bind(late).bind(late)).await?;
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
        let select = sql("SELECT (SELECT COUNT(*) FROM feeds WHERE due_at >= ? AND paused = 0) AS on_time,
                            (SELECT COUNT(*) FROM feeds WHERE due_at < ? AND paused = 0) AS overdue,
                            (SELECT COUNT(*) FROM feeds WHERE failing > 0 AND failure_code >= '' AND due_at + 0 >= ?
                               AND paused + 0 = 0) AS failing,
                            (SELECT COUNT(*) FROM feeds WHERE lease IS NOT NULL AND waiting = 0 AND due_at + 0 < ?
                               AND paused + 0 = 0 AND failing = 0) AS started,
                            (SELECT due_at FROM feeds WHERE due_at < ? AND paused = 0 AND (lease IS NULL OR waiting = 1)
                             ORDER BY due_at LIMIT 1) AS late_since");
        let row = self.read().await?.one((0..5).fold(select, |select, _| select.bind(late))).await?;
        let on_time = row.count("on_time")?;
        Ok(Freshness {
            scheduled: on_time + row.count("overdue")?,
            fresh: on_time - row.count("failing")? + row.count("started")?,
            late_since: row.time("late_since")?,
        })
    }

    /// The codes that feeds are failing with, the most common first.
    pub async fn failure_causes(&self) -> Result<Vec<FailureCause>> {
        let select = sql("SELECT failure_code, CAST(SUM(feeds) AS BIGINT) AS feeds, COUNT(*) AS hosts FROM (
                            SELECT failure_code, COUNT(*) AS feeds FROM feeds WHERE failing > 0 GROUP BY failure_code, host
                          ) AS by_host GROUP BY failure_code ORDER BY 2 DESC, 1");
        let cause = |row: &Row| {
            Ok(FailureCause {
                code: row.get("failure_code")?,
                feeds: row.count("feeds")?,
                hosts: row.count("hosts")?,
            })
        };
        self.read().await?.all(select).await?.iter().map(cause).collect()
    }

    /// A page of the failing feeds by code and host, the largest group first. An empty `code` selects every code.
    pub async fn failure_groups(&self, code: &str, skip: u64, limit: u64) -> Result<Vec<FailureGroup>> {
        let select = sql("SELECT failure_code, host, COUNT(*) AS feeds, MIN(id) AS example FROM feeds
                          WHERE failing > 0 AND (? = '' OR failure_code = ?)
                          GROUP BY failure_code, host ORDER BY 3 DESC, 1, 4 LIMIT ? OFFSET ?");
        let group = |row: &Row| {
            let (code, host) = (row.get("failure_code")?, row.get("host")?);
            Ok(FailureGroup { code, host, feeds: row.count("feeds")?, example: row.get("example")? })
        };
        let rows = self.read().await?.all(select.bind(code).bind(code).bind(limit).bind(skip)).await?;
        rows.iter().map(group).collect()
    }
}
