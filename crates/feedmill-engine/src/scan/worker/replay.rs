//! A worker's tasks that read only the snapshot, and so work whatever is wrong with the feed's source.

use std::sync::Arc;

use feedmill_diff::{CompareSpec, Context, Covered, Why};
use feedmill_model::{Code, Error, Mode, Outcome, Stats, millis};
use feedmill_spool::Part;
use feedmill_store::{Committed, Expiry, Lease, Request, Scan, Schedule, Task};

use super::result::TaskResult;
use super::shared::{Ran, Worker};
use crate::commands;
use crate::scan::conclude::{ScanResult, expiry, later_requests, requests_to_answer};
use crate::scan::cpu::CompareJob;
use crate::scan::plan::Plan;
use crate::scan::run::Run;
use crate::scan::snapshot::{Found, Stager};

/// What is done to a snapshot.
enum Replay {
    /// With the version, and the keys that it is limited to.
    Approve(i64, Option<Vec<String>>),
    Reject(i64, Option<Vec<String>>),
    RemoveAll(Option<Why>),
    /// With the number of further commands that each get an empty message.
    Resync(usize),
}

impl Worker {
    /// Runs an approval, a rejection, a resync, or the removal of every record.
    pub(super) async fn replay(
        &self,
        run: &mut Run<'_>,
        lease: &mut Lease,
        task: Task,
        answered: &[Request],
    ) -> Ran {
        run.slots.downloaded(None);
        let keys = answered.first().and_then(|request| request.keys.clone());
        let replay = match task {
            Task::Approve(version) => Replay::Approve(version, keys),
            Task::Reject(version) => Replay::Reject(version, keys),
            Task::Empty => Replay::RemoveAll(None),
            _ => Replay::Resync(later_requests(&requests_to_answer(answered)).len()),
        };
        match self.on_snapshot(run, lease, replay).await {
            Ok(Found { changes, blobs }) => {
                Ran { result: ScanResult::Replayed(Ok(Box::new(changes))), blobs: Some(blobs) }
            }
            Err(error) => ScanResult::Replayed(Err(error)).into(),
        }
    }

    /// Counts a failed scan towards the feed's `expire_after`, if it has one, and removes every record once that is
    /// reached.
    pub(super) async fn expire(
        &self,
        run: &mut Run<'_>,
        lease: &mut Lease,
        code: Code,
    ) -> Result<Option<(Expiry, Option<Found>)>, Error> {
        if lease.feed.settings.expire_after(Mode::Full).is_none() {
            return Ok(None);
        }
        self.scans.load(lease).await?;
        let Some(limit) = lease.reading.as_ref().and_then(|reading| expiry::limit(&lease.feed, reading))
        else {
            return Ok(None);
        };
        let other_hosts =
            self.scans.node().store().reports().failures_of_other_hosts(&lease.feed.host).await?;
        let is_publishers = expiry::is_publishers(code, &other_hosts);
        let expiry = expiry::advance(&lease.feed, is_publishers, self.pipeline.clock.now());
        if expiry.is_done || expiry.counts_from.is_none() || expiry.counted_ms < millis(limit) {
            return Ok(Some((expiry, None)));
        }
        // What the failed scan still holds could keep this from being admitted.
        run.memory = None;
        match self.on_snapshot(run, lease, Replay::RemoveAll(Some(Why::Expired))).await {
            Err(error) if error.code == Code::Cancelled => Err(error),
            // If this fails too, the scan's own failure is stored, and the next one tries again.
            removed => Ok(Some((Expiry { is_done: removed.is_ok(), ..expiry }, removed.ok()))),
        }
    }

    /// Deletes a feed whose records have been sent as removed, unless it has been stored again since.
    pub(super) async fn delete(&self, lease: Lease, answered: Vec<Request>) -> Result<TaskResult, Error> {
        let request = &answered[0];
        let now = self.pipeline.clock.now();
        let mut transaction = self.scans.node().store().transaction().await?;
        let is_wanted = transaction.take_request(request.no).await?;
        let Some(feed) = transaction.feed(lease.feed.id()).await?.filter(|_| is_wanted) else {
            return Err(Error::new(Code::Busy, "the feed was stored again before it was deleted"));
        };
        transaction.traceparent.clone_from(&request.traceparent);
        commands::remove(&mut transaction, &feed, request.request.as_ref(), self.sink, now).await?;
        transaction.commit().await?;
        let scan = Scan {
            at: now,
            outcome: Outcome::Unchanged,
            stats: Stats::default(),
            version: None,
            error: None,
        };
        Ok(TaskResult {
            answered,
            messages: 1,
            committed: Some(Committed::Stored),
            schedule: Schedule::default(),
            ..TaskResult::new(&feed, Task::Delete, scan)
        })
    }

    async fn on_snapshot(
        &self,
        run: &mut Run<'_>,
        lease: &mut Lease,
        replay: Replay,
    ) -> Result<Found, Error> {
        let stager = Stager::load(&self.scans, lease, self.batch, &run.control.progress).await?;
        let job = Arc::new(ReplayJob { stager, replay });
        let records = Plan::unconditional(&lease.feed.settings, &lease.feed.state, None).stored_records;
        let found =
            run.on_cpu(CompareSpec::new(&lease.feed.settings), records, Vec::new(), Arc::clone(&job)).await;
        lease.fence = job.stager.fence();
        found
    }
}

struct ReplayJob {
    stager: Stager,
    replay: Replay,
}

impl CompareJob for ReplayJob {
    type Output = Found;

    fn run(&self, cx: &Context, _: Vec<Part>) -> Result<Found, Error> {
        let stored = &self.stager.stored;
        let no_snapshot =
            || Error::new(Code::BadCommand, "the feed has no snapshot yet").hint("scan it first");
        let head = stored.head.as_deref().ok_or_else(no_snapshot)?;
        let empty_messages = if let Replay::Resync(answers) = self.replay { answers } else { 0 };
        let versioned = &stored.context(cx);
        self.stager.run(cx, empty_messages, |blocks, changes| match &self.replay {
            Replay::Approve(version, keys) => {
                let covered = Covered { version: *version, keys: keys.as_deref() };
                feedmill_diff::approve(versioned, head, covered, blocks, changes)
            }
            Replay::Reject(version, keys) => feedmill_diff::reject(
                versioned,
                head,
                Covered { version: *version, keys: keys.as_deref() },
                blocks,
            ),
            Replay::RemoveAll(why) => feedmill_diff::remove_all(versioned, head, *why, blocks, changes),
            Replay::Resync(_) => feedmill_diff::resync(versioned, head, blocks, changes),
        })
    }
}
