//! Finding the feeds that are due or have requests, and leasing them.

use std::collections::HashMap;

use feedmill_model::{Error, Time};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Result, stale_lease};
use crate::migrations::CURRENT_VERSION;
use crate::sql::{Connection, Row, json, sql, tuple};
use crate::{DownloadClass, Feed, FeedNo, Node, Store, feed, quarantine};

/// The number of low bits in a blob's id that hold a counter. The high bits hold the revision at which the
/// feed was claimed, so two leases never use the same id, and the blobs of one lease form a single range.
const COUNTER_BITS: u32 = 24;

/// One node's exclusive right to work on a feed.
#[derive(Debug)]
pub struct Lease {
    /// The feed as it was when claimed. It is boxed because it is large, and a lease moves through many
    /// futures and queues.
    pub feed: Box<Feed>,
    /// The requests that were pending when the feed was claimed, oldest first.
    pub requests: Vec<Request>,
    pub(crate) revision: i64,
    pub(crate) first_id: u64,
    pub(crate) next_id: u64,
    pub(crate) has_staged: bool,
}

impl Lease {
    /// Returns an unused id for a snapshot block or a payload.
    pub fn new_id(&mut self) -> u64 {
        self.next_id += 1;
        self.next_id - 1
    }
}

/// Work that a command asked for.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// The request's number. Later requests have higher numbers.
    pub no: i64,
    /// The work to do.
    pub task: Task,
    /// The keys that an approval or a rejection is limited to.
    pub keys: Option<Vec<String>>,
    /// The command's `request` field, which is copied into the messages that answer it.
    pub request: Option<Value>,
    /// Whether the request belongs to a scan window.
    pub in_window: bool,
    /// The trace that the command belongs to.
    pub traceparent: Option<String>,
}

/// The kinds of work that can be requested for a feed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    /// Scans the feed.
    Scan,
    /// Sends the changes that were held by this version.
    Approve(i64),
    /// Stops time from releasing those.
    Reject(i64),
    /// Sends every record of the snapshot again.
    Resync,
    /// Sends every record of the snapshot as removed.
    Empty,
    /// Deletes the feed, once it has been emptied.
    Delete,
}

/// Which feeds a claim may take.
#[derive(Clone, Copy, Debug)]
pub enum Claim {
    /// Only feeds that are due by this time or have a pending request. The claim checks this again because
    /// another node may have done the work since the feed was found.
    WithWork(Time),
    /// Any feed that is not leased.
    Any,
}

/// A feed that is waiting for work, with what the scheduler needs to queue it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Due {
    /// The feed's number.
    pub feed: FeedNo,
    /// The feed's host, which is empty for a local file.
    pub host: String,
    /// Which share of the download slots the feed may use.
    pub class: DownloadClass,
    /// The sort key, lowest first: the due time from [`Store::due`], the request's number from
    /// [`Store::requested`], or the time of the last scan from [`Store::active`].
    pub rank: i64,
    /// The kind of request that the feed is listed for, if it is for one.
    pub request: Option<RequestKind>,
}

/// What the scheduler needs to know of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestKind {
    /// A `scan` command.
    Scan,
    /// A scan for a window.
    Window,
    /// Any other task, which needs no download.
    Replay,
}

impl Task {
    /// The `op` of the command that asks for it.
    pub fn as_str(self) -> &'static str {
        match self {
            Task::Scan => "scan",
            Task::Approve(_) => "approve",
            Task::Reject(_) => "reject",
            Task::Resync => "resync",
            Task::Empty | Task::Delete => "remove",
        }
    }
}

impl Request {
    /// What the scheduler needs to know of this request.
    pub fn kind(&self) -> RequestKind {
        RequestKind::new(self.task == Task::Scan, self.in_window)
    }
}

impl RequestKind {
    fn new(is_scan: bool, in_window: bool) -> RequestKind {
        match (is_scan, in_window) {
            (false, _) => RequestKind::Replay,
            (true, false) => RequestKind::Scan,
            (true, true) => RequestKind::Window,
        }
    }
}

fn due_feed(row: &Row) -> Result<Due> {
    let class = DownloadClass::from_row(row)?;
    Ok(Due { feed: row.get("no")?, host: row.get("host")?, class, rank: row.get("rank")?, request: None })
}

fn due_feeds(rows: &[Row]) -> Result<Vec<Due>> {
    rows.iter().map(due_feed).collect()
}

impl Store {
    /// Lists the feeds that are due by `until` and are neither leased nor paused, earliest first. The page
    /// starts after the rank and feed in `after`.
    pub async fn due(&self, after: (i64, FeedNo), until: Time, limit: u64) -> Result<Vec<Due>> {
        let select = sql("SELECT no, host, download_class, due_at AS rank FROM feeds
                          WHERE due_at IS NOT NULL AND paused = 0 AND (due_at, no) > (?, ?) AND due_at <= ?
                            AND lease IS NULL
                          ORDER BY due_at, no LIMIT ?");
        due_feeds(&self.read().await?.all(select.bind(after.0).bind(after.1).bind(until).bind(limit)).await?)
    }

    /// Lists the feed of each pending request, oldest request first, starting after the rank `after`.
    pub async fn requested(&self, after: i64, limit: u64) -> Result<Vec<Due>> {
        let select = sql("SELECT feeds.no, host, download_class, requests.no AS rank, window_no,
                            CAST(CASE WHEN task = ? THEN 1 ELSE 0 END AS BIGINT) AS is_scan
                          FROM requests JOIN feeds ON feeds.no = requests.feed
                          WHERE requests.no > ? AND result IS NULL ORDER BY requests.no LIMIT ?");
        let due = |row: &Row| {
            let kind = RequestKind::new(row.count("is_scan")? > 0, row.count("window_no")? > 0);
            Ok(Due { request: Some(kind), ..due_feed(row)? })
        };
        self.read()
            .await?
            .all(select.bind(json(&Task::Scan)).bind(after).bind(limit))
            .await?
            .iter()
            .map(due)
            .collect()
    }

    /// Every listed feed that is not paused, ranked by when it was last scanned.
    pub async fn active(&self) -> Result<Vec<Due>> {
        let mut db = self.read().await?;
        let mut active: Vec<Due> = Vec::new();
        loop {
            let select = sql("SELECT no, host, download_class, scanned_at AS rank FROM feeds
                              WHERE no > ? AND paused = 0 AND origin <> 'unlisted' ORDER BY no LIMIT 4096");
            let page = due_feeds(&db.all(select.bind(active.last().map_or(0, |due| due.feed))).await?)?;
            if page.is_empty() {
                return Ok(active);
            }
            active.extend(page);
        }
    }
}

impl Node {
    /// Leases those of `feeds` that match `claim` and are not leased already.
    pub async fn claim(&self, feeds: &[FeedNo], claim: Claim) -> Result<Vec<Lease>> {
        let due_by = match claim {
            Claim::WithWork(time) => Some(time),
            Claim::Any => None,
        };
        // `no + 0` stops the planner from finding the maximum by walking the primary key of all requests.
        // A stored host that is longer than any real one would not fit the index of failures, so it is cut.
        let take = sql("UPDATE feeds SET lease = ?, revision = revision + 1, waiting = 0, rescheduled = 0,
                          host = substr(host, 1, 253),
                          claimed_request = (SELECT MAX(no + 0) FROM requests WHERE feed = feeds.no AND result IS NULL)
                        WHERE no IN (
                          SELECT no FROM feeds WHERE no IN ({rows}) AND lease IS NULL
                            AND (? = 1 OR (due_at <= ? AND paused = 0)
                                 OR EXISTS (SELECT 1 FROM requests WHERE feed = feeds.no AND result IS NULL))
                          {skip_locked})
                          AND NOT EXISTS (SELECT 1 FROM _sqlx_migrations WHERE version > ?)
                        RETURNING no, id, origin, host, paused, due_at, lease, revision, staged, version, sink, settings,
                          state, head, error, download_class, waiting, claimed_request, resumed_at, rekey_used");
        let take = take.bind(self.no).bind(due_by.is_none()).bind(due_by).bind(CURRENT_VERSION);
        let mut db = self.store.write_unchecked().await?;
        let rows = db.run_for_keys(take, feeds.iter().map(|no| tuple![*no]).collect()).await?;
        if rows.is_empty() {
            return self.store.check_schema_in(&mut db).await.map(|()| Vec::new());
        }
        let mut requests = pending_requests(&mut db, &rows).await?;
        let mut leases = Vec::with_capacity(rows.len());
        for (feed, row) in feed::from_rows(&mut db, &rows).await?.into_iter().zip(&rows) {
            // Blobs that are still staged were left by a scan that never committed.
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

    /// The feeds that the database records as leased to this node.
    pub async fn leased(&self) -> Result<Vec<FeedNo>> {
        let rows =
            self.store.read().await?.all(sql("SELECT no FROM feeds WHERE lease = ?").bind(self.no)).await?;
        rows.iter().map(|row| row.get("no")).collect()
    }

    /// Ends this node's leases on `feeds` without committing anything.
    pub async fn release(&self, feeds: &[FeedNo]) -> Result<()> {
        let mut db = self.store.write().await?;
        self.release_in(&mut db, feeds).await?;
        db.commit().await
    }

    /// Ends this node's lease on a feed whose task could not be committed, and records why.
    pub async fn release_failed(&self, feed: FeedNo, error: &Error) -> Result<()> {
        let mut db = self.store.write().await?;
        let mark = sql(
            "UPDATE feeds SET error = ?, failing = 1, failure_code = ? WHERE no = ? AND COALESCE(lease, 0) = ?",
        );
        db.run(mark.bind(json(error)).bind(error.code.as_str()).bind(feed).bind(self.no)).await?;
        self.release_in(&mut db, &[feed]).await?;
        db.commit().await
    }

    /// Records which of this node's leased feeds have been waiting long for a core or for memory.
    pub async fn set_waiting(&self, feeds: &[FeedNo]) -> Result<()> {
        let mut db = self.store.write().await?;
        db.run(sql("UPDATE feeds SET waiting = 0 WHERE lease = ? AND waiting = 1").bind(self.no)).await?;
        let mark = sql("UPDATE feeds SET waiting = 1 WHERE no IN ({rows}) AND COALESCE(lease, 0) = ?");
        db.run_for_keys(mark.bind(self.no), feeds.iter().map(|no| tuple![*no]).collect()).await?;
        db.commit().await
    }

    /// Deletes what a lease has staged so far, so that its scan can start again.
    pub async fn discard_staged(&self, lease: &mut Lease) -> Result<()> {
        if !lease.has_staged {
            return Ok(());
        }
        let mut db = self.store.write().await?;
        let held = sql("SELECT no FROM feeds WHERE no = ? AND revision = ? {lock}");
        db.optional(held.bind(lease.feed.no).bind(lease.revision)).await?.ok_or_else(stale_lease)?;
        discard_staged(&mut db, lease.feed.no, lease.first_id).await?;
        db.commit().await.map(|()| lease.has_staged = false)
    }

    pub(crate) async fn release_in(&self, db: &mut Connection, feeds: &[FeedNo]) -> Result<()> {
        let release = sql(
            "UPDATE feeds SET lease = NULL, revision = revision + 1 WHERE no IN ({rows}) AND COALESCE(lease, 0) = ?",
        );
        db.run_batched(release.bind(self.no), feeds.iter().map(|no| tuple![*no]).collect()).await.map(drop)
    }
}

/// The requests that a claim took. One that cannot be read goes to the quarantine.
async fn pending_requests(db: &mut Connection, claimed: &[Row]) -> Result<HashMap<FeedNo, Vec<Request>>> {
    let mut newest: HashMap<FeedNo, i64> = HashMap::new();
    for row in claimed {
        newest.extend(Some(row.get::<FeedNo>("no")?).zip(row.get("claimed_request")?));
    }
    let mut requests: HashMap<FeedNo, Vec<Request>> = HashMap::new();
    // The rows are sorted here, because ORDER BY would tempt the planner to walk the primary key.
    let pending = sql("SELECT no, feed, feed_id, task, keys, request, window_no, traceparent FROM requests
                       WHERE feed IN ({rows}) AND result IS NULL");
    for row in db.run_for_keys(pending, newest.keys().map(|feed| tuple![*feed]).collect()).await? {
        let (no, feed, in_window) = (row.get("no")?, row.get("feed")?, row.count("window_no")? > 0);
        match (row.json("task"), row.json("keys"), row.json("request")) {
            // On PostgreSQL this statement may see a request that was committed after the claim's own.
            _ if no > newest[&feed] => {}
            (Ok(task), Ok(keys), Ok(request)) => {
                let traceparent = row.get("traceparent").unwrap_or_default();
                requests.entry(feed).or_default().push(Request {
                    no,
                    task,
                    keys,
                    request,
                    in_window,
                    traceparent,
                })
            }
            (Err(error), ..) | (_, Err(error), _) | (.., Err(error)) => {
                quarantine::move_request(db, no, row.get("feed_id")?, error).await?
            }
        }
    }
    requests.values_mut().for_each(|requests| requests.sort_unstable_by_key(|request| request.no));
    Ok(requests)
}

pub(crate) async fn discard_staged(db: &mut Connection, feed: FeedNo, first_id: u64) -> Result<()> {
    db.run(sql("DELETE FROM blocks WHERE feed = ? AND id >= ?").bind(feed).bind(first_id)).await?;
    db.run(sql("DELETE FROM bodies WHERE feed = ? AND id >= ?").bind(feed).bind(first_id)).await?;
    db.run(sql("UPDATE feeds SET staged = NULL WHERE no = ?").bind(feed)).await
}
