//! Writing a scan's result: staged in small transactions, then made visible in one.

use std::collections::{HashMap, HashSet};

use feedmill_model::Time;

use crate::error::{Result, corrupt_state, stale_lease};
use crate::feed::failure_code;
use crate::lease::discard_staged;
use crate::migrations::CURRENT_VERSION;
use crate::outbox::{insert_outbox_rows, outbox_tuple};
use crate::sql::{Connection, Value, json, sql, tuple};
use crate::{
    FeedNo, Hidden, Lease, NewOutboxRow, Node, ProblemList, Request, Scan, Sink, Store, Task, quarantine,
};

/// How many scans of a feed the history keeps.
const HISTORY_SLOTS: u64 = 100;

/// A snapshot block or an outbox row's payload.
#[derive(Clone, Debug)]
pub struct Blob {
    /// The blob's id within its feed, from [`Lease::new_id`].
    pub id: u64,
    /// The encoded contents, which the store does not interpret.
    pub data: Vec<u8>,
}

/// Blobs to write, either ahead of a commit with [`Node::stage`] or as part of it.
#[derive(Clone, Debug, Default)]
pub struct Staged {
    /// Snapshot blocks.
    pub blocks: Vec<Blob>,
    /// Payloads of outbox rows.
    pub payloads: Vec<Blob>,
}

/// Proof that [`Node::stage`] stored its blobs.
#[must_use = "the lease cannot commit without it"]
#[derive(Debug, PartialEq)]
pub struct Receipt(());

impl Receipt {
    /// Advances the lease to the revision that staging gave the feed, so that it can write again.
    pub fn give_to(self, lease: &mut Lease) {
        lease.revision += 1;
        lease.has_staged = true;
    }
}

/// Everything that one task on a leased feed changes. Committing it ends the lease.
#[derive(Debug)]
pub struct Commit {
    /// The lease. The commit stores the current `host`, `due_at`, `version`, `sink`, `state` and `rekey_used` of
    /// its feed.
    pub lease: Lease,
    /// The snapshot's new head, or `None` to keep the stored one.
    pub head: Option<Vec<u8>>,
    /// The blobs that have not been staged yet. `None` also discards those already staged, as a failed scan
    /// must.
    pub blobs: Option<Staged>,
    /// The ids of the snapshot blocks to delete.
    pub dropped_blocks: Vec<u64>,
    /// The messages to add to the outbox, in order.
    pub outbox_rows: Vec<NewOutboxRow>,
    /// The scan's result, or `None` if the task was not a scan.
    pub scan: Option<Scan>,
    /// Whether to add `scan` to the feed's history.
    pub keep_in_history: bool,
    /// The feed's new list of problems, or `None` to keep the stored one.
    pub problems: Option<ProblemList>,
    /// The requests that this commit completes.
    pub answered: Vec<Request>,
    /// Whether the feed's adopted move is not the one that it had when it was leased.
    pub has_moved: bool,
    /// Whether to pause the feed, because it is gone. `false` does not resume a paused feed.
    pub pause: bool,
}

impl Commit {
    /// A commit that only stores the lease's feed and ends the lease.
    pub fn new(lease: Lease) -> Commit {
        Commit {
            lease,
            head: None,
            blobs: None,
            dropped_blocks: Vec::new(),
            outbox_rows: Vec::new(),
            scan: None,
            keep_in_history: false,
            problems: None,
            answered: Vec::new(),
            has_moved: false,
            pause: false,
        }
    }

    /// The size of the commit's blobs, as an estimate of how much it will write.
    pub fn bytes(&self) -> usize {
        let blobs = self.blobs.iter().flat_map(|staged| staged.blocks.iter().chain(&staged.payloads));
        blobs.map(|blob| blob.data.len()).sum()
    }
}

impl Node {
    /// Stores blobs that stay invisible until the commit.
    ///
    /// The future does not borrow the lease, so the scan can continue while it runs. The lease cannot stage
    /// or commit again until it has been given the [`Receipt`].
    pub fn stage(&self, lease: &Lease, staged: Staged) -> impl Future<Output = Result<Receipt>> + use<> {
        // Raising the revision makes the commit fail if the database loses this write in the meantime.
        let mark = sql("UPDATE feeds SET staged = ?, revision = revision + 1
                        WHERE no = ? AND revision = ? AND lease = ? RETURNING no");
        let mark = mark.bind(lease.first_id).bind(lease.feed.no).bind(lease.revision).bind(self.no);
        let mut writes = WriteBatch::default();
        writes.add_blobs(lease.feed.no, staged);
        let store = self.store.clone();
        async move {
            let mut db = store.write().await?;
            db.optional(mark).await?.ok_or_else(stale_lease)?;
            writes.run(&mut db).await?;
            db.commit().await.map(Receipt)
        }
    }

    /// Applies several commits in one transaction, and returns a result for each, in order.
    ///
    /// A commit whose lease is out of date, or that the database refuses, fails without affecting the others. An
    /// error for the whole call means that all of them failed for that reason.
    pub async fn commit(&self, mut commits: Vec<Commit>, now: Time) -> Result<Vec<Result<()>>> {
        for commit in &mut commits {
            commit.lease.feed.state.recorded += u64::from(commit.keep_in_history);
        }
        self.commit_or_split(&commits, now).await
    }

    /// Halves a group that fails, until the commits that cause that are alone.
    async fn commit_or_split(&self, commits: &[Commit], now: Time) -> Result<Vec<Result<()>>> {
        let error = match self.commit_together(commits, now).await {
            Ok(results) => return Ok(results),
            Err(error) => error,
        };
        // If not even a heartbeat can be written, no commit is to blame, and each half would only fail in turn.
        if commits.len() <= 1 || Box::pin(self.beat()).await.is_err() {
            return Err(error);
        }
        let mut results = Vec::with_capacity(commits.len());
        for half in commits.chunks(commits.len().div_ceil(2)) {
            let of_half = Box::pin(self.commit_or_split(half, now)).await;
            results.extend(of_half.unwrap_or_else(|error| vec![Err(error); half.len()]));
        }
        Ok(results)
    }

    /// It is safe to repeat even if it did commit, since the leases have then ended.
    async fn commit_together(&self, commits: &[Commit], now: Time) -> Result<Vec<Result<()>>> {
        // The node's number is in every tuple. As a constant, it would tempt the planner to look for the node's feeds
        // first, by reading the whole table or the index of leases.
        let update = sql("UPDATE feeds SET lease = NULL, staged = NULL,
                            due_at = CASE WHEN rescheduled = 1 THEN due_at ELSE v.column3 END,
                            scanned_at = COALESCE(v.column4, scanned_at),
                            version = CASE WHEN v.column5 > version THEN v.column5 ELSE version END,
                            sink = v.column6, failing = v.column7, held = v.column8,
                            state = COALESCE(v.column9, state), head = COALESCE(v.column10, head),
                            host = v.column11, download_class = v.column12, error = v.column13, stale = v.column15,
                            failure_code = v.column16, rekey_used = v.column17
                          FROM (VALUES {rows}) AS v
                          WHERE no = v.column1 AND revision = v.column2 AND COALESCE(lease, 0) = v.column14
                            AND NOT EXISTS (SELECT 1 FROM _sqlx_migrations WHERE version > ?)
                          RETURNING no");
        let rows = commits.iter().map(|commit| feed_row(commit, self.no, now)).collect();
        let mut db = self.store.write_unchecked().await?;
        let accepted = db.run_batched(update.bind(CURRENT_VERSION), rows).await?;
        if accepted.len() < commits.len() {
            self.store.check_schema_in(&mut db).await?;
        }
        let accepted = accepted.iter().map(|row| row.get("no")).collect::<Result<HashSet<FeedNo>>>()?;
        let mut results = Vec::with_capacity(commits.len());
        let mut refused = Vec::new();
        let mut writes = WriteBatch::default();
        for commit in commits {
            let lease = &commit.lease;
            if !accepted.contains(&lease.feed.no) {
                refused.push(lease.feed.no);
                results.push(Err(stale_lease()));
                continue;
            }
            if lease.has_staged && commit.blobs.is_none() {
                discard_staged(&mut db, lease.feed.no, lease.first_id).await?;
            }
            update_quarantine(&mut db, commit, now).await?;
            if commit.has_moved {
                crate::addresses::index(&mut db, &[&commit.lease.feed]).await?;
            }
            if let Some(problems) = &commit.problems {
                problems.store(&mut db, commit.lease.feed.no).await?;
            }
            writes.add(commit, now);
            results.push(Ok(()));
        }
        self.release_in(&mut db, &refused).await?;
        writes.run(&mut db).await?;
        db.commit().await?;
        Ok(results)
    }
}

/// Copies a damaged feed to the quarantine, and resolves the entries that this commit shows to be repaired.
async fn update_quarantine(db: &mut Connection, commit: &Commit, now: Time) -> Result<()> {
    let feed = &commit.lease.feed;
    if feed.damage.is_some() {
        return quarantine::add_feed(db, feed, now).await;
    }
    if feed.error.is_some() {
        quarantine::resolve(db, feed.no, "feed").await?;
    }
    if commit.blobs.is_some() && commit.answered.iter().any(|request| request.task == Task::Resync) {
        quarantine::resolve(db, feed.no, "message").await?;
    }
    Ok(())
}

fn feed_row(commit: &Commit, node: i64, now: Time) -> [Value; 17] {
    let feed = &commit.lease.feed;
    tuple![
        feed.no,
        commit.lease.revision,
        feed.due_at,
        commit.scan.as_ref().map(|_| now),
        feed.version,
        feed.sink.map(Sink::as_str),
        feed.state.failing.is_some() || feed.damage.is_some(),
        feed.state.hold.as_ref().map_or(u64::from(feed.state.scan_hold.is_some()), |hold| hold.keys),
        feed.damage.is_none().then(|| json(&feed.state)),
        commit.head.clone(),
        feed.host.as_str(),
        feed.download_class as i64,
        feed.damage.as_ref().map(json),
        node,
        feed.state.stale,
        failure_code(feed.damage.as_ref().or(feed.state.error())),
        feed.rekey_used,
    ]
}

/// The rows of many commits, gathered so that each table takes few statements.
#[derive(Default)]
struct WriteBatch {
    blocks: Vec<[Value; 3]>,
    payloads: Vec<[Value; 3]>,
    dropped: Vec<[Value; 2]>,
    outbox_rows: Vec<[Value; 10]>,
    history: Vec<[Value; 4]>,
    answered: Vec<[Value; 1]>,
    window_results: Vec<[Value; 2]>,
    paused: Vec<[Value; 1]>,
}

impl WriteBatch {
    fn add_blobs(&mut self, feed: FeedNo, staged: Staged) {
        let row = |blob: Blob| tuple![feed, blob.id, blob.data];
        self.blocks.extend(staged.blocks.into_iter().map(row));
        self.payloads.extend(staged.payloads.into_iter().map(row));
    }

    fn add(&mut self, commit: &Commit, now: Time) {
        let feed = &commit.lease.feed;
        self.add_blobs(feed.no, commit.blobs.clone().unwrap_or_default());
        self.dropped.extend(commit.dropped_blocks.iter().map(|id| tuple![feed.no, *id]));
        let sink = feed.sink.unwrap_or(Sink::Stdout);
        let in_window = commit.answered.iter().any(|request| request.in_window);
        self.outbox_rows.extend(
            commit.outbox_rows.iter().map(|row| outbox_tuple(sink, Some(feed.no), row, in_window, now)),
        );
        if commit.keep_in_history {
            let number = feed.state.recorded;
            self.history.push(tuple![
                feed.no,
                number % HISTORY_SLOTS,
                number,
                json(&commit.scan.as_ref().map(Scan::stored))
            ]);
        }
        for request in &commit.answered {
            if request.in_window {
                self.window_results.push(tuple![request.no, json(&commit.scan)]);
            } else {
                self.answered.push(tuple![request.no]);
            }
        }
        if commit.pause {
            self.paused.push(tuple![feed.no]);
        }
    }

    async fn run(self, db: &mut Connection) -> Result<()> {
        db.run_batched(sql("INSERT INTO blocks VALUES {rows}"), self.blocks).await?;
        db.run_batched(sql("INSERT INTO bodies VALUES {rows}"), self.payloads).await?;
        let drop =
            "DELETE FROM blocks WHERE (feed, id) IN (SELECT column1, column2 FROM (VALUES {rows}) AS v)";
        db.run_for_keys(sql(drop), self.dropped).await?;
        insert_outbox_rows(db, self.outbox_rows).await?;
        let record = "INSERT INTO history VALUES {rows}
                      ON CONFLICT (feed, slot) DO UPDATE SET number = excluded.number, scan = excluded.scan";
        db.run_batched(sql(record), self.history).await?;
        db.run_for_keys(sql("DELETE FROM requests WHERE no IN ({rows})"), self.answered).await?;
        let results = "WITH v AS (VALUES {rows})
                       UPDATE requests SET result = (SELECT column2 FROM v WHERE column1 = no) WHERE no {is_key_of_v}";
        db.run_batched(sql(results), self.window_results).await?;
        let pause = sql("UPDATE feeds SET paused = 1, hidden = hidden | ? WHERE no IN ({rows})");
        db.run_batched(pause.bind(Hidden::Gone as i64), self.paused).await?;
        Ok(())
    }
}

impl Store {
    /// Reads snapshot blocks of a leased feed, in the order of `ids`.
    pub async fn blocks(&self, lease: &Lease, ids: &[u64]) -> Result<Vec<Vec<u8>>> {
        let mut db = self.read().await?;
        match read_blocks(&mut db, lease.feed.no, ids).await {
            Ok(blocks) => Ok(blocks),
            Err(error) => {
                // A missing block need not mean damage: a node that took over the feed may have deleted it.
                let current = sql("SELECT no FROM feeds WHERE no = ? AND revision = ?");
                let current = db.optional(current.bind(lease.feed.no).bind(lease.revision)).await?;
                Err(if current.is_some() { error } else { stale_lease() })
            }
        }
    }
}

pub(crate) async fn read_blocks(db: &mut Connection, feed: FeedNo, ids: &[u64]) -> Result<Vec<Vec<u8>>> {
    let select = sql("SELECT id, data FROM blocks WHERE feed = ? AND id IN ({rows})").bind(feed);
    let rows = db.run_for_keys(select, ids.iter().map(|id| tuple![*id]).collect()).await?;
    let rows = rows.into_iter().map(|row| Ok((row.count("id")?, row))).collect::<Result<HashMap<_, _>>>()?;
    let data = |id| {
        rows.get(id).ok_or_else(|| corrupt_state(format!("snapshot block {id} is missing")))?.get("data")
    };
    ids.iter().map(data).collect()
}
