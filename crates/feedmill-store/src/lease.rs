//! Finding feeds that have work, and taking them.

use std::collections::HashMap;

use feedmill_model::Time;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::sql::{Connection, Row, json, sql, tuple};
use crate::{Feed, FeedNo, Node, Result, Store, feed};

/// A block's id is the revision it was claimed at, then this many bits of counter. So two attempts
/// never pick the same id, and everything that one staged is a single range.
const COUNTER_BITS: u32 = 24;

/// The right to work on one feed, with the feed as it was at that moment.
#[derive(Debug)]
pub struct Lease {
    /// Boxed, since a feed is large and a lease is moved through many futures and queues.
    pub feed: Box<Feed>,
    /// What had been asked of the feed by then, oldest first.
    pub requests: Vec<Request>,
    pub(crate) revision: i64,
    pub(crate) first_id: u64,
    pub(crate) next_id: u64,
    pub(crate) has_staged: bool,
}

impl Lease {
    /// An id for a new block or body.
    pub fn new_id(&mut self) -> u64 {
        self.next_id += 1;
        self.next_id - 1
    }
}

/// Work that a command asked for.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub no: i64,
    pub task: Task,
    /// The command's `request`, to echo.
    pub request: Option<Value>,
    pub in_window: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    Scan,
    /// Releases the keys held by this version.
    Approve(i64),
    Resync,
}

/// Which feeds a claim may take.
#[derive(Clone, Copy, Debug)]
pub enum Claim {
    /// Those that are due by this time or have a request, since another node may have got there first.
    WithWork(Time),
    Any,
}

/// A feed that has work, in the order of `rank`: its due time, or the number of its request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Due {
    pub feed: FeedNo,
    pub host: String,
    pub rank: i64,
    pub in_window: bool,
}

fn dues(rows: &[Row]) -> Result<Vec<Due>> {
    let due = |row: &Row| {
        let in_window = row.count("window_no")? > 0;
        Ok(Due { feed: row.get("no")?, host: row.get("host")?, rank: row.get("rank")?, in_window })
    };
    rows.iter().map(due).collect()
}

impl Store {
    /// Free feeds that are due by `until`, earliest first, starting after the given rank and feed.
    pub async fn due(&self, after: (i64, FeedNo), until: Time, limit: u64) -> Result<Vec<Due>> {
        let select = sql("SELECT no, host, due_at AS rank, CAST(0 AS BIGINT) AS window_no FROM feeds
                          WHERE due_at IS NOT NULL AND paused = 0 AND (due_at, no) > (?, ?) AND due_at <= ?
                            AND lease IS NULL
                          ORDER BY due_at, no LIMIT ?");
        dues(&self.read().await?.all(select.bind(after.0).bind(after.1).bind(until).bind(limit)).await?)
    }

    /// Feeds with requests, oldest request first, starting after the given rank.
    pub async fn requested(&self, after: i64, limit: u64) -> Result<Vec<Due>> {
        // Only a scan needs the host, so no other request waits for it.
        let select = sql("SELECT feeds.no, CASE WHEN task = ? THEN host ELSE '' END AS host,
                            requests.no AS rank, window_no
                          FROM requests JOIN feeds ON feeds.no = requests.feed
                          WHERE requests.no > ? AND result IS NULL ORDER BY requests.no LIMIT ?");
        dues(&self.read().await?.all(select.bind(json(&Task::Scan)).bind(after).bind(limit)).await?)
    }

    /// Every listed feed that is not paused, ranked by when it was last scanned.
    pub async fn active(&self) -> Result<Vec<Due>> {
        let mut db = self.read().await?;
        let mut active: Vec<Due> = Vec::new();
        loop {
            let select = sql("SELECT no, host, scanned_at AS rank, CAST(0 AS BIGINT) AS window_no FROM feeds
                              WHERE no > ? AND paused = 0 AND origin <> 'unlisted' ORDER BY no LIMIT 4096");
            let page = dues(&db.all(select.bind(active.last().map_or(0, |due| due.feed))).await?)?;
            if page.is_empty() {
                return Ok(active);
            }
            active.extend(page);
        }
    }
}

impl Node {
    /// Takes those of `feeds` that are free.
    pub async fn claim(&self, feeds: &[FeedNo], claim: Claim) -> Result<Vec<Lease>> {
        let due_by = match claim {
            Claim::WithWork(time) => Some(time),
            Claim::Any => None,
        };
        let take = sql("UPDATE feeds SET lease = ?, revision = revision + 1 WHERE no IN (
                          SELECT no FROM feeds WHERE no IN ({rows}) AND lease IS NULL
                            AND (? = 1 OR (due_at <= ? AND paused = 0)
                                 OR EXISTS (SELECT 1 FROM requests WHERE feed = feeds.no AND result IS NULL))
                          {skip_locked})
                        RETURNING *, (SELECT MIN(no) FROM requests WHERE feed = feeds.no AND result IS NULL) AS asked");
        let take = take.bind(self.no).bind(due_by.is_none()).bind(due_by);
        let mut db = self.store.write().await?;
        let rows = db.among(take, feeds.iter().map(|no| tuple![*no]).collect()).await?;
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let mut requests = pending_requests(&mut db, &rows).await?;
        let mut leases = Vec::with_capacity(rows.len());
        for (feed, row) in feed::from_rows(&mut db, &rows).await?.into_iter().zip(&rows) {
            // Left by a scan that died.
            if let Some(first_id) = row.get::<Option<i64>>("staged")? {
                discard_staged(&mut db, feed.no, first_id.cast_unsigned()).await?;
            }
            let revision: i64 = row.get("revision")?;
            let first_id = revision.cast_unsigned() << COUNTER_BITS;
            let requests = requests.remove(&feed.no).unwrap_or_default();
            let feed = Box::new(feed);
            leases.push(Lease { feed, requests, revision, first_id, next_id: first_id, has_staged: false });
        }
        db.commit().await?;
        Ok(leases)
    }

    /// The feeds that the database thinks this node is working on.
    pub async fn leased(&self) -> Result<Vec<FeedNo>> {
        let rows =
            self.store.read().await?.all(sql("SELECT no FROM feeds WHERE lease = ?").bind(self.no)).await?;
        rows.iter().map(|row| row.get("no")).collect()
    }

    /// Gives leases back with nothing done.
    pub async fn release(&self, feeds: &[FeedNo]) -> Result<()> {
        let mut db = self.store.write().await?;
        self.release_in(&mut db, feeds).await?;
        db.commit().await
    }

    pub(crate) async fn release_in(&self, db: &mut Connection, feeds: &[FeedNo]) -> Result<()> {
        let release =
            sql("UPDATE feeds SET lease = NULL, revision = revision + 1 WHERE no IN ({rows}) AND lease = ?");
        db.over(release.bind(self.no), feeds.iter().map(|no| tuple![*no]).collect()).await.map(drop)
    }
}

/// The requests of the feeds that a claim returned.
async fn pending_requests(db: &mut Connection, claimed: &[Row]) -> Result<HashMap<FeedNo, Vec<Request>>> {
    let mut asked = Vec::new();
    for row in claimed {
        if row.count("asked")? > 0 {
            asked.push(tuple![row.get::<FeedNo>("no")?]);
        }
    }
    let mut requests: HashMap<FeedNo, Vec<Request>> = HashMap::new();
    let pending = sql("SELECT no, feed, task, request, window_no FROM requests
                           WHERE feed IN ({rows}) AND result IS NULL ORDER BY no");
    for row in db.among(pending, asked).await? {
        let (no, task, request) = (row.get("no")?, row.json("task")?, row.json("request")?);
        let in_window = row.count("window_no")? > 0;
        requests.entry(row.get("feed")?).or_default().push(Request { no, task, request, in_window });
    }
    Ok(requests)
}

pub(crate) async fn discard_staged(db: &mut Connection, feed: FeedNo, first_id: u64) -> Result<()> {
    db.run(sql("DELETE FROM blocks WHERE feed = ? AND id >= ?").bind(feed).bind(first_id)).await?;
    db.run(sql("DELETE FROM bodies WHERE feed = ? AND id >= ?").bind(feed).bind(first_id)).await?;
    db.run(sql("UPDATE feeds SET staged = NULL WHERE no = ?").bind(feed)).await
}
