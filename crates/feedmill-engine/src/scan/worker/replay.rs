//! A worker's tasks that read only the snapshot, and so work whatever is wrong with the feed's source.

use std::sync::Arc;

use feedmill_diff::{CompareSpec, Why};
use feedmill_model::{Code, Error, Mode, Outcome, Stats, millis};
use feedmill_store::{Committed, Expiry, Lease, Request, Scan, Schedule, Task};

use super::replay_job::{Replay, ReplayJob};
use super::result::TaskResult;
use super::shared::{Ran, Worker};
use crate::commands;
use crate::scan::conclude::{ScanResult, expiry, later_requests, requests_to_answer};
use crate::scan::plan::Plan;
use crate::scan::run::Run;
use crate::scan::snapshot::{Found, Stager};

impl Worker {
    /// Runs an approval, a rejection, a resync, a merge, or the removal of every record.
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
            Task::Merge | Task::Override => {
                match self.scans.node().store().merge_inputs(lease.feed.no, task).await {
                    Ok(inputs) => Replay::Merge(inputs),
                    Err(error) => return ScanResult::Replayed(Err(error)).into(),
                }
            }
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
        let job = Arc::new(ReplayJob { stager, replay, settings: Arc::clone(&lease.feed.settings) });
        let records = Plan::unconditional(&lease.feed.settings, &lease.feed.state, None).stored_records;
        let found =
            run.on_cpu(CompareSpec::new(&lease.feed.settings), records, Vec::new(), Arc::clone(&job)).await;
        lease.fence = job.stager.fence();
        found
    }
}
