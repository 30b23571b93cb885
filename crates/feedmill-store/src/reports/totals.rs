//! Counts over all feeds. They read indexes and narrow tables, so that a large fleet is counted quickly.

use feedmill_model::Time;

use super::handle::{Lateness, Reports, is_late, late_feeds};
use crate::db::{Row, sql};
use crate::error::Result;

/// How many feeds are in each condition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Totals {
    /// The number of all feeds.
    pub feeds: u64,
    /// The number of feeds whose last scan failed.
    pub failing: u64,
    /// The number of feeds with removals or a scan that is held for approval.
    pub held: u64,
    /// The number of single records whose changes are held.
    pub held_records: u64,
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

/// The late feeds of one host.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct LateHost {
    /// The host, which is empty for local files.
    pub host: String,
    /// How many feeds there are.
    pub feeds: u64,
    /// The id of the first of them.
    pub example: String,
}

impl Reports<'_> {
    /// The hosts with the most late feeds. It counts up to 20,000 of those, which is enough to tell.
    pub async fn late_hosts(self, late: Time, limit: u64) -> Result<Vec<LateHost>> {
        let select = sql!(
            "/* whole */ SELECT host, COUNT(*) AS feeds, MIN(id) AS example FROM feeds WHERE no IN (SELECT feed FROM ",
            late_feeds!(),
            "LIMIT 20000) GROUP BY host ORDER BY 2 DESC, 1 LIMIT ?"
        );
        let mut db = self.0.read().await?;
        let select = Lateness::read(&mut db, late).await?.bind_table(select).bind(limit);
        let host = |row: &Row| {
            Ok(LateHost { host: row.get("host")?, feeds: row.count("feeds")?, example: row.get("example")? })
        };
        db.all(select).await?.iter().map(host).collect()
    }

    /// The number of feeds.
    pub async fn feed_count(self) -> Result<u64> {
        self.0
            .read()
            .await?
            .one(sql!("/* whole */ SELECT COUNT(*) AS feeds FROM checks"))
            .await?
            .count("feeds")
    }

    /// Counts the feeds in each condition. A feed is late if it was due before `late` and its scan has not
    /// started.
    pub async fn totals(self, late: Time) -> Result<Totals> {
        let select = sql!(
            "/* whole */ SELECT (SELECT COUNT(*) FROM checks) AS feeds,
               (SELECT COUNT(*) FROM feeds WHERE failing > 0) AS failing,
               (SELECT COUNT(*) FROM feeds WHERE held > 0) AS held,
               (SELECT CAST(COALESCE(SUM(held_records), 0) AS BIGINT) FROM feeds WHERE held_records > 0) AS held_records,
               (SELECT COUNT(*) FROM feeds WHERE stale > 0) AS stale,
               (SELECT COUNT(*) FROM feeds WHERE paused > 0) AS paused,
               (SELECT COUNT(*) FROM quarantine WHERE resolved = 0) AS quarantined,
               (SELECT COUNT(*) FROM ",
            late_feeds!(),
            ") AS late"
        );
        let mut db = self.0.read().await?;
        let select = Lateness::read(&mut db, late).await?.bind_table(select);
        let row = db.one(select).await?;
        Ok(Totals {
            feeds: row.count("feeds")?,
            failing: row.count("failing")?,
            held: row.count("held")?,
            held_records: row.count("held_records")?,
            stale: row.count("stale")?,
            paused: row.count("paused")?,
            late: row.count("late")?,
            quarantined: row.count("quarantined")?,
        })
    }

    /// Counts the feeds that are on schedule. `late` has the same meaning as in [`totals`](Self::totals).
    pub async fn freshness(self, late: Time) -> Result<Freshness> {
        let select = sql!(
            "/* whole */ SELECT (SELECT COUNT(due_at) FROM checks WHERE is_paused = 0) AS scheduled,
               (SELECT COUNT(due_at) FROM checks
                WHERE feed IN (SELECT no FROM feeds WHERE failing > 0) AND is_paused = 0 AND NOT ",
            is_late!(),
            ") AS failing, COUNT(*) AS late, MIN(due_at) AS late_since FROM ",
            late_feeds!()
        );
        let mut db = self.0.read().await?;
        let lateness = Lateness::read(&mut db, late).await?;
        let row = db.one(lateness.bind_table(lateness.bind(select))).await?;
        let scheduled = row.count("scheduled")?;
        Ok(Freshness {
            scheduled,
            fresh: scheduled.saturating_sub(row.count("late")? + row.count("failing")?),
            late_since: row.time("late_since")?,
        })
    }

    /// The codes that feeds are failing with, the most common first.
    pub async fn failure_causes(self) -> Result<Vec<FailureCause>> {
        let select = sql!("SELECT failure_code, CAST(SUM(feeds) AS BIGINT) AS feeds, COUNT(*) AS hosts FROM (
                            SELECT failure_code, COUNT(*) AS feeds FROM feeds WHERE failing > 0 GROUP BY failure_code, host
                          ) AS by_host GROUP BY failure_code ORDER BY 2 DESC, 1");
        let cause = |row: &Row| {
            Ok(FailureCause {
                code: row.get("failure_code")?,
                feeds: row.count("feeds")?,
                hosts: row.count("hosts")?,
            })
        };
        self.0.read().await?.all(select).await?.iter().map(cause).collect()
    }

    /// A page of the failing feeds by code and host, the largest group first. An empty `code` selects every code.
    pub async fn failure_groups(self, code: &str, skip: u64, limit: u64) -> Result<Vec<FailureGroup>> {
        let select = sql!(
            "SELECT failure_code, host, COUNT(*) AS feeds, MIN(id) AS example FROM feeds
                          WHERE failing > 0 AND (? = '' OR failure_code = ?)
                          GROUP BY failure_code, host ORDER BY 3 DESC, 1, 4 LIMIT ? OFFSET ?"
        );
        let group = |row: &Row| {
            Ok(FailureGroup {
                code: row.get("failure_code")?,
                host: row.get("host")?,
                feeds: row.count("feeds")?,
                example: row.get("example")?,
            })
        };
        let rows = self.0.read().await?.all(select.bind(code).bind(code).bind(limit).bind(skip)).await?;
        rows.iter().map(group).collect()
    }
}
