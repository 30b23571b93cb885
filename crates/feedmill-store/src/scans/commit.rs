//! Making the results of several tasks visible in one transaction.

use std::collections::HashSet;

use feedmill_model::{Error, Time};

use super::handle::Scans;
use super::lease::{Blob, Lease, Staged};
use super::writes::{Blobs, discard_from};
use crate::db::migrations::CURRENT_VERSION;
use crate::db::{Connection, TransactionMode, json, sql, tuple};
use crate::error::{Result, stale_lease};
use crate::feeds::{Hidden, Links, ProblemList, Sink, addresses, failure_code, links};
use crate::merge_inputs::MergeWrites;
use crate::outbox::{Insert, NewOutboxRow};
use crate::past::{self, PastVersion};
use crate::quarantine;
use crate::requests::{Request, Task};
use crate::schedule::announce;
use crate::state::{FeedNo, Scan};

/// How many scans of a feed the history keeps.
const HISTORY_LENGTH: u64 = 100;
/// A payload up to this size is stored in its outbox row, which saves a statement to write it and one to prune it.
const INLINE_PAYLOAD_BYTES: usize = 2 << 10;

/// Everything that one task on a leased feed changes. Committing it ends the lease.
#[derive(Debug)]
pub struct Commit {
    /// The lease. The commit stores its feed's `host`, `version`, `sink`, `rekey_used`, `schedule` and `state`, and
    /// its `reading` if that has been loaded.
    pub lease: Lease,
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
    /// The feed's links, if they have changed.
    pub links: Option<Links>,
    /// Whether to pause the feed, because it is gone. `false` does not resume a paused feed.
    pub pause: bool,
    /// What the task means for merges.
    pub merging: MergeWrites,
    /// What to add to the feed's past.
    pub past: Option<PastVersion>,
}

impl Commit {
    /// A commit that only stores the lease's feed and ends the lease.
    pub fn new(lease: Lease) -> Commit {
        Commit {
            lease,
            blobs: None,
            dropped_blocks: Vec::new(),
            outbox_rows: Vec::new(),
            scan: None,
            keep_in_history: false,
            problems: None,
            answered: Vec::new(),
            has_moved: false,
            links: None,
            pause: false,
            merging: MergeWrites::default(),
            past: None,
        }
    }

    /// The size of the commit's blobs, as an estimate of how much it will write.
    pub fn bytes(&self) -> usize {
        let blobs = self.blobs.iter().flat_map(|staged| staged.blocks.iter().chain(&staged.payloads));
        blobs.map(|blob| blob.data.len()).sum()
    }

    fn feed(&self) -> FeedNo {
        self.lease.feed.no
    }

    /// The data of a row's payload, unless that has been staged.
    fn payload(&self, row: &NewOutboxRow) -> Option<&[u8]> {
        let payloads = &self.blobs.as_ref()?.payloads;
        Some(&payloads[payloads.binary_search_by_key(&row.payload?, |blob| blob.id).ok()?].data)
    }

    fn inserts(&self) -> impl Iterator<Item = Insert<'_>> {
        let sink = self.lease.feed.sink.unwrap_or(Sink::Stdout);
        let in_window = self.answered.iter().any(|request| request.in_window);
        self.outbox_rows.iter().map(move |row| {
            let data = self.payload(row).filter(|data| data.len() <= INLINE_PAYLOAD_BYTES);
            Insert { in_window, data, ..Insert::new(row, sink, Some(self.feed())) }
        })
    }
}

/// What became of a commit's messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Committed {
    /// Any that it has wait in the outbox.
    Stored,
    /// The relay has them, and has been told the result of the scan.
    HandedOver,
}

impl Scans {
    /// Applies several commits in one transaction, and returns a result for each, in order.
    ///
    /// A commit whose lease is out of date, or that the database refuses, fails without affecting the others. An
    /// error for the whole call means that all of them failed for that reason.
    pub async fn commit(&self, mut commits: Vec<Commit>, now: Time) -> Result<Vec<Result<Committed>>> {
        for commit in &mut commits {
            commit.lease.feed.state.recorded += u64::from(commit.keep_in_history);
        }
        self.commit_or_split(&commits, now).await
    }

    /// Records why a task on a feed could not be committed.
    pub async fn note_failure(&self, feed: FeedNo, error: &Error) -> Result<()> {
        let mut db = self.node.store.write().await?;
        let mark = sql!("UPDATE feeds SET error = ?, failing = 1, failure_code = ? WHERE no = ?");
        db.run(mark.bind(json(error)).bind(error.code.as_str()).bind(feed)).await?;
        db.commit().await
    }

    /// Halves a group that fails, until the commits that cause that are alone.
    async fn commit_or_split(&self, commits: &[Commit], now: Time) -> Result<Vec<Result<Committed>>> {
        let error = match self.commit_together(commits, now).await {
            Ok(results) => return Ok(results),
            Err(error) => error,
        };
        // If not even a heartbeat can be written, no commit is to blame, and each half would only fail in turn.
        if commits.len() <= 1 || Box::pin(self.node.beat()).await.is_err() {
            return Err(error);
        }
        let mut results = Vec::with_capacity(commits.len());
        for half in commits.chunks(commits.len().div_ceil(2)) {
            let of_half = Box::pin(self.commit_or_split(half, now)).await;
            results.extend(of_half.unwrap_or_else(|error| vec![Err(error); half.len()]));
        }
        Ok(results)
    }

    /// It is safe to repeat even if it did commit, since the revisions have then moved on.
    async fn commit_together(&self, commits: &[Commit], now: Time) -> Result<Vec<Result<Committed>>> {
        let store = &self.node.store;
        let mut inserts = Vec::from_iter(commits.iter().flat_map(Commit::inserts));
        let payloads =
            commits.iter().flat_map(|commit| commit.outbox_rows.iter().map(|row| commit.payload(row)));
        let payloads = Vec::from_iter(payloads);
        let is_in_memory =
            inserts.iter().zip(&payloads).all(|(it, data)| it.row.payload.is_some() == data.is_some());
        let shipment = is_in_memory.then(|| self.handover.reserve(&inserts)).flatten();
        // Redis must never get a message that a power cut could undo in the database.
        let mode = if shipment.is_some() { TransactionMode::DurableWrite } else { TransactionMode::Write };
        let mut db = store.0.pools.begin(mode).await?;

        // Commands lock this row first, so no primary is removed under an input, and requests keep their order.
        if commits.iter().any(|commit| commit.merging.makes_work()) {
            db.run(sql!("SELECT one FROM meta {lock}")).await?;
        }
        let accepted = self.update_feeds(&mut db, commits).await?;
        if accepted.len() < commits.len() {
            store.check_schema_in(&mut db).await?;
        }
        let is_accepted = |insert: &Insert| insert.feed.is_some_and(|feed| accepted.contains(&feed));
        let kept = Vec::from_iter(commits.iter().filter(|commit| accepted.contains(&commit.feed())));
        write_schedules(&mut db, &kept, now).await?;
        write_blobs(&mut db, &kept).await?;
        write_results(&mut db, &kept, now).await?;
        let claims = self.node.claims().among(commits.iter().map(Commit::feed));
        self.node.claims().delete(&mut db, &claims).await?;
        let courier = match shipment {
            Some(shipment) => shipment.number(&mut db, &self.node, &mut inserts, is_accepted).await?,
            None => None,
        };
        let (inserts, payloads): (Vec<_>, Vec<_>) =
            inserts.into_iter().zip(payloads).filter(|(insert, _)| is_accepted(insert)).unzip();
        Insert::run(&mut db, &inserts, now).await?;
        db.commit().await?;

        self.node.claims().forget(&claims);
        let mut checks = store.0.checks.lock();
        kept.iter().for_each(|commit| _ = checks.remove(&commit.feed()));
        drop(checks);
        if let Some(courier) = &courier {
            let scans =
                kept.iter().filter_map(|commit| Some(commit.scan.as_ref()?.stats_of(commit.lease.feed.id())));
            scans.for_each(|stats| courier.scanned(stats));
            self.handover.deliver(inserts.into_iter().zip(payloads));
        }
        let committed = if courier.is_some() { Committed::HandedOver } else { Committed::Stored };
        let result =
            |commit: &Commit| accepted.contains(&commit.feed()).then_some(committed).ok_or_else(stale_lease);
        Ok(commits.iter().map(result).collect())
    }

    /// Writes the rows of the feeds whose fences still hold, and returns those. It writes none to a newer schema.
    async fn update_feeds(&self, db: &mut Connection, commits: &[Commit]) -> Result<HashSet<FeedNo>> {
        let update = sql!(
            "UPDATE feeds SET revision = feeds.revision + 1, staged = NULL, host = v.host, sink = v.sink,
               version = CASE WHEN v.version > feeds.version THEN v.version ELSE feeds.version END,
               rekey_used = v.rekey_used, failing = v.failing, failure_code = v.failure_code, held = v.held,
               held_records = v.held_records, stale = v.stale, error = v.error, summary = COALESCE(v.summary, feeds.summary),
               state = COALESCE(v.state, feeds.state), reading = COALESCE(v.reading, feeds.reading),
               head = COALESCE(v.head, feeds.head), merge_head = COALESCE(v.merge_head, feeds.merge_head)
             FROM {rows key:int revision:int term:int host:text sink:text version:int rekey_used:int failing:int
                        failure_code:text held:int held_records:int stale:int error:text summary:blob state:text
                        reading:text head:blob merge_head:blob}
             WHERE no = v.key AND feeds.revision = v.revision AND v.term = (SELECT term FROM nodes WHERE nodes.no = ?)
               AND NOT EXISTS (SELECT 1 FROM _sqlx_migrations WHERE _sqlx_migrations.version > ?)
             RETURNING no"
        );
        let row = |Commit { lease, .. }: &Commit| {
            let Lease { feed, fence, .. } = lease;
            let damage = feed.faults.damage.as_deref();
            let state = Some(&feed.state).filter(|_| damage.is_none());
            let reading = lease.reading.as_ref().filter(|_| damage.is_none());
            tuple![
                feed.no,
                fence.revision,
                fence.term,
                feed.host.as_str(),
                feed.sink.map(Sink::as_str),
                feed.version,
                feed.rekey_used,
                feed.state.failing.is_some() || damage.is_some(),
                failure_code(damage.or(feed.state.error())),
                feed.state.hold.as_ref().map_or(u64::from(feed.state.scan_hold.is_some()), |hold| hold.keys),
                feed.state.record_hold.as_ref().map_or(0, |hold| hold.keys),
                feed.state.stale,
                damage.map(json),
                state.map(|state| state.summary()),
                state.map(json),
                reading.map(json),
                reading.and_then(|reading| reading.head.clone()),
                reading.and_then(|reading| reading.merge_head.clone()),
            ]
        };
        let update = update.bind(self.node.no).bind(CURRENT_VERSION);
        db.run_batched(update, commits.iter().map(row).collect())
            .await?
            .iter()
            .map(|row| row.get("no"))
            .collect()
    }
}

async fn write_schedules(db: &mut Connection, commits: &[&Commit], now: Time) -> Result<()> {
    // A due time that a command has set since the lease was opened stays.
    let update = sql!(
        "UPDATE checks SET due_at = CASE WHEN checks.stamp = v.stamp THEN v.due_at ELSE checks.due_at END,
           stamp = checks.stamp + 1, download_class = v.class, scanned_at = v.scanned_at, quiet = NULL,
           is_paused = is_paused | v.pause
         FROM {rows key:int stamp:int due_at:int class:int scanned_at:int pause:int} WHERE feed = v.key"
    );
    let row = |Commit { lease, pause, .. }: &&Commit| {
        let schedule = lease.feed.schedule;
        tuple![
            lease.feed.no,
            lease.stamp,
            schedule.due_at,
            schedule.class as i64,
            schedule.scanned_at,
            *pause
        ]
    };
    db.run_batched(update, commits.iter().map(row).collect()).await?;
    let gone = Vec::from_iter(commits.iter().filter(|commit| commit.pause).map(|commit| commit.feed()));
    if !gone.is_empty() {
        let pause = sql!("UPDATE feeds SET paused = 1, hidden = hidden | ? WHERE no {in ints}");
        db.run(pause.bind(Hidden::Gone as i64).bind(gone)).await?;
    }
    let elsewhere = commits.iter().filter(|commit| !commit.lease.is_scheduled_here);
    announce(
        db,
        Vec::from_iter(elsewhere.map(|commit| (commit.feed(), commit.lease.feed.schedule.due_at))),
        now,
    )
    .await
}

async fn write_blobs(db: &mut Connection, commits: &[&Commit]) -> Result<()> {
    let mut blobs = Blobs::default();
    for commit in commits {
        let fence = &commit.lease.fence;
        let failed_from = (fence.has_staged && commit.blobs.is_none()).then_some(fence.first_id);
        if let Some(first_id) = fence.abandoned_from.or(failed_from) {
            discard_from(db, fence.feed, first_id).await?;
        }
        if let Some(Staged { blocks, payloads }) = &commit.blobs {
            let is_apart = |blob: &&Blob| {
                blob.data.len() > INLINE_PAYLOAD_BYTES
                    || commit.outbox_rows.iter().all(|row| row.payload != Some(blob.id))
            };
            blobs.add(fence.feed, blocks.iter().cloned(), payloads.iter().filter(is_apart).cloned());
        }
        blobs.drop_blocks(fence.feed, &commit.dropped_blocks);
    }
    blobs.insert(db).await
}

/// Writes what the tasks mean for the history, the problems, the requests, the indexes and the quarantine.
async fn write_results(db: &mut Connection, commits: &[&Commit], now: Time) -> Result<()> {
    let record = sql!(
        "INSERT INTO history SELECT * FROM {rows feed:int slot:int number:int scan:text} WHERE TRUE
         ON CONFLICT (feed, slot) DO UPDATE SET number = excluded.number, scan = excluded.scan"
    );
    let scans = commits.iter().filter(|commit| commit.keep_in_history).map(|commit| {
        let number = commit.lease.feed.state.recorded;
        tuple![commit.feed(), number % HISTORY_LENGTH, number, json(&commit.scan.as_ref().map(Scan::stored))]
    });
    db.run_batched(record, scans.collect()).await?;
    let lists = commits.iter().filter_map(|commit| Some((commit.feed(), commit.problems.as_ref()?)));
    ProblemList::store(db, lists.collect()).await?;

    let mut answered = Vec::new();
    let mut window_results = Vec::new();
    for commit in commits {
        for request in &commit.answered {
            match request.in_window {
                true => {
                    window_results.push(tuple![request.no, json(&commit.scan.as_ref().map(Scan::stored))])
                }
                false => answered.push(request.no),
            }
        }
        update_quarantine(db, commit, now).await?;
        commit.merging.write(db, commit.feed(), commit.lease.feed.id()).await?;
    }
    past::add(db, &Vec::from_iter(commits.iter().filter_map(|it| Some((it.feed(), it.past.as_ref()?)))))
        .await?;
    if !answered.is_empty() {
        db.run(sql!("DELETE FROM requests WHERE no {in ints}").bind(answered)).await?;
    }
    let results = sql!(
        "WITH v AS (SELECT * FROM {rows key:int result:text})
         UPDATE requests SET result = (SELECT v.result FROM v WHERE key = no) WHERE no {in v.key}"
    );
    db.run_batched(results, window_results).await?;
    links::store(db, &Vec::from_iter(commits.iter().filter_map(|it| Some((it.feed(), it.links.as_ref()?)))))
        .await?;
    let moved = commits.iter().filter(|commit| commit.has_moved).map(|commit| &*commit.lease.feed);
    addresses::index(db, &Vec::from_iter(moved)).await
}

/// Copies a damaged feed to the quarantine, and resolves the entries that this commit shows to be repaired.
async fn update_quarantine(db: &mut Connection, commit: &Commit, now: Time) -> Result<()> {
    let feed = &commit.lease.feed;
    if feed.faults.damage.is_some() {
        return quarantine::add_feed(db, feed, now).await;
    }
    if feed.faults.uncommitted.is_some() {
        quarantine::resolve(db, feed.no, "feed").await?;
    }
    if commit.blobs.is_some() && commit.answered.iter().any(|request| request.task == Task::Resync) {
        quarantine::resolve(db, feed.no, "message").await?;
    }
    Ok(())
}
