//! Which feeds have work. A node reads what is due soon once in a while, and learns here of what changes in between.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use feedmill_model::Time;

use crate::cluster::{Node, ShardSet};
use crate::db::{Connection, Row, Statement, json, sql, tuple};
use crate::error::Result;
use crate::requests::{RequestKind, Task};
use crate::state::{FeedNo, Schedule};

/// The owner of a shard must list the feeds that are [`due`](Timetable::due) at least this often. It is told only of
/// a new due time that it might otherwise find too late.
pub const LIST_INTERVAL: Duration = Duration::from_secs(60);
const PAGE_ROWS: u64 = 4096;

/// A feed that has work, with what the scheduler needs to queue it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Due {
    /// The feed's number.
    pub feed: FeedNo,
    /// The feed's host, which is empty for a local file.
    pub host: Arc<str>,
    /// Its schedule.
    pub schedule: Schedule,
    /// The number and the kind of the request that the feed is listed for, if it is for one.
    pub request: Option<(i64, RequestKind)>,
}

/// The feeds that have work, as one node sees them.
#[derive(Clone, Copy)]
pub struct Timetable<'a>(&'a Node);

impl Node {
    /// The feeds that have work.
    pub fn timetable(&self) -> Timetable<'_> {
        Timetable(self)
    }
}

/// The columns of a [`Due`].
macro_rules! due_columns {
    () => {
        "SELECT checks.feed, host, stamp, due_at, download_class, scanned_at, quiet "
    };
}

impl Timetable<'_> {
    /// The feeds of these shards that are due before `until`, and are not paused.
    pub async fn due(self, shards: &ShardSet, until: Time) -> Result<Vec<Due>> {
        let mut due = self
            .pages(|after| {
                let select = sql!(
                    due_columns!(),
                    "FROM checks JOIN feeds ON no = feed
                     WHERE feed > ? AND due_at < ? AND is_paused = 0 AND feed % 256 {in ints} ORDER BY feed LIMIT ?"
                );
                select.bind(after).bind(until).bind(shards.numbers())
            })
            .await?;
        due.retain(|due| due.schedule.due_at.is_some_and(|at| at < until));
        Ok(due)
    }

    /// Every listed feed that is not paused.
    pub async fn active(self) -> Result<Vec<Due>> {
        self.pages(|after| {
            let select = sql!(
                due_columns!(),
                "FROM checks JOIN feeds ON no = feed
                 WHERE feed > ? AND is_paused = 0 AND origin <> 'unlisted' ORDER BY feed LIMIT ?"
            );
            select.bind(after)
        })
        .await
    }

    /// Some of the feeds of these shards that another process, or a command, has made due soon. Each is given once.
    pub async fn take_rescheduled(self, shards: &ShardSet) -> Result<Vec<Due>> {
        let store = &self.0.store;
        let select = sql!("/* whole */ SELECT feed FROM rescheduled WHERE feed % 256 {in ints} LIMIT ?");
        let feeds =
            store.read().await?.integers(select.bind(shards.numbers()).bind(PAGE_ROWS), "feed").await?;
        if feeds.is_empty() {
            return Ok(Vec::new());
        }
        let mut db = store.write().await?;
        let take = sql!(
            "DELETE FROM rescheduled WHERE feed IN (SELECT feed FROM rescheduled WHERE feed {in ints} {skip_locked})
             RETURNING feed"
        );
        let feeds = db.integers(take.bind(feeds), "feed").await?;
        let select = sql!(due_columns!(), "FROM checks JOIN feeds ON no = feed WHERE feed {in ints}");
        let rows = db.all(select.bind(feeds)).await?;
        db.commit().await?;
        self.read_all(&rows, &mut HashSet::new())
    }

    /// The feed of each pending request in these shards, oldest request first, starting after the request `after`.
    pub async fn requested(self, shards: &ShardSet, after: i64, limit: u64) -> Result<Vec<Due>> {
        // The test of `result` is spelt like the condition of the index `requests_in_order`.
        let select = sql!(
            due_columns!(),
            ", requests.no AS request_no, window_no, CAST(CASE WHEN task = ? THEN 1 ELSE 0 END AS BIGINT) AS is_scan
             FROM requests JOIN feeds ON feeds.no = requests.feed JOIN checks ON checks.feed = requests.feed
             WHERE requests.no > ? AND COALESCE(result, '') = '' AND requests.feed % 256 {in ints}
             ORDER BY requests.no LIMIT ?"
        );
        let select = select.bind(json(&Task::Scan)).bind(after).bind(shards.numbers()).bind(limit);
        let rows = self.0.store.read().await?.all(select).await?;
        let with_request = |(due, row): (Due, &Row)| {
            let kind = RequestKind::new(row.flag("is_scan")?, row.flag("window_no")?);
            Ok(Due { request: Some((row.get("request_no")?, kind)), ..due })
        };
        self.read_all(&rows, &mut HashSet::new())?.into_iter().zip(&rows).map(with_request).collect()
    }

    /// The feeds that are due by `now` or have a request, and that their owner has declined.
    pub async fn declined(self, now: Time) -> Result<Vec<Due>> {
        let select = sql!(
            due_columns!(),
            "FROM checks JOIN feeds ON no = feed
             WHERE feed IN (SELECT feed FROM waiting WHERE is_declined = 1 AND node <> ?)
               AND (due_at <= ? AND is_paused = 0
                    OR (SELECT 1 FROM requests WHERE requests.feed = feeds.no AND result IS NULL LIMIT 1) IS NOT NULL)"
        );
        let rows = self.0.store.read().await?.all(select.bind(self.0.no).bind(now)).await?;
        self.read_all(&rows, &mut HashSet::new())
    }

    /// Runs `select` for one page after another. Its last parameter is the size of a page.
    async fn pages(self, select: impl Fn(FeedNo) -> Statement) -> Result<Vec<Due>> {
        let mut db = self.0.store.read().await?;
        let mut hosts = HashSet::new();
        let mut all: Vec<Due> = Vec::new();
        loop {
            let rows = db.all(select(all.last().map_or(0, |due| due.feed)).bind(PAGE_ROWS)).await?;
            all.extend(self.read_all(&rows, &mut hosts)?);
            if (rows.len() as u64) < PAGE_ROWS {
                return Ok(all);
            }
        }
    }

    /// The feeds of one host share its name through `hosts`.
    fn read_all(self, rows: &[Row], hosts: &mut HashSet<Arc<str>>) -> Result<Vec<Due>> {
        let due = |row: &Row| {
            let name: &str = row.get("host")?;
            let host = hosts.get(name).cloned().unwrap_or_else(|| name.into());
            hosts.insert(Arc::clone(&host));
            let feed = row.get("feed")?;
            Ok(Due { feed, host, schedule: self.0.store.0.checks.latest(feed, row)?.schedule, request: None })
        };
        rows.iter().map(due).collect()
    }
}

/// Tells the owners of these feeds of their new due times.
pub(crate) async fn announce(
    db: &mut Connection,
    feeds: impl IntoIterator<Item = (FeedNo, Option<Time>)>,
    now: Time,
) -> Result<()> {
    let is_soon = |due_at: &Option<Time>| due_at.is_some_and(|at| at < now + 2 * LIST_INTERVAL);
    let rows =
        feeds.into_iter().filter(|(_, due_at)| is_soon(due_at)).map(|(feed, _)| tuple![feed]).collect();
    // Updating a row that is there locks it, so that its owner cannot take it out before this is committed.
    let upsert = sql!(
        "INSERT INTO rescheduled SELECT * FROM {rows feed:int} WHERE TRUE
         ON CONFLICT (feed) DO UPDATE SET feed = excluded.feed"
    );
    db.run_batched(upsert, rows).await.map(drop)
}
