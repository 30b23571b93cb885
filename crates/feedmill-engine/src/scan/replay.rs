//! A worker's tasks that read only the snapshot, and so work whatever is wrong with the feed's source.

use std::time::Duration;

use feedmill_diff::{Blocks, ChangeBuffer, CompareSpec, Context, Covered, Report, Why};
use feedmill_model::{Code, Error, Outcome, Problems, Stats, millis};
use feedmill_spool::Part;
use feedmill_store::{Expiry, Lease, Request, Scan, Staged, Task};

use super::conclude::{Changes, ScanResult, later_requests, requests_to_answer};
use super::expiry;
use super::plan::Plan;
use super::run::Run;
use super::worker::{Ran, TaskResult, Worker};
use crate::commands;

/// What was done to a snapshot, and the blobs that are left for the commit to write.
type Replayed = (Box<Changes>, Staged);

impl Worker {
    /// Runs an approval, a rejection, a resync, or the removal of every record.
    pub(super) async fn replay(
        &self,
        run: &mut Run<'_>,
        lease: Lease,
        task: Task,
        answered: &[Request],
    ) -> Result<Ran, Error> {
        run.slots.downloaded(None);
        let answers =
            if task == Task::Resync { later_requests(&requests_to_answer(answered)).len() } else { 0 };
        let keys = answered.first().and_then(|request| request.keys.clone());
        let work = move |cx: &Context,
                         head: &[u8],
                         blocks: &mut dyn Blocks,
                         changes: &mut dyn ChangeBuffer| {
            let covered = |version| Covered { version, keys: keys.as_deref() };
            match task {
                Task::Approve(version) => feedmill_diff::approve(cx, head, covered(version), blocks, changes),
                Task::Reject(version) => feedmill_diff::reject(cx, head, covered(version), blocks),
                Task::Empty => feedmill_diff::remove_all(cx, head, None, blocks, changes),
                _ => feedmill_diff::resync(cx, head, blocks, changes),
            }
        };
        Ok(match self.on_snapshot(run, lease, answers, work).await? {
            (lease, Ok((changes, blobs))) => (lease, ScanResult::Replayed(Ok(changes)), Some(blobs)),
            (lease, Err(error)) => (lease, ScanResult::Replayed(Err(error)), None),
        })
    }

    /// Counts a failed scan towards the feed's `expire_after`, and removes every record once that `limit` is reached.
    pub(super) async fn expire(
        &self,
        run: &mut Run<'_>,
        lease: Lease,
        code: Code,
        limit: Duration,
    ) -> Result<(Lease, Expiry, Option<Replayed>), Error> {
        let other_hosts = self.node.store().failures_of_other_hosts(&lease.feed.host).await?;
        let is_publishers = expiry::is_publishers(code, &other_hosts);
        let expiry = expiry::advance(&lease.feed, is_publishers, self.pipeline().clock.now());
        if expiry.is_done || expiry.counts_from.is_none() || expiry.counted_ms < millis(limit) {
            return Ok((lease, expiry, None));
        }
        // What the failed scan still holds could keep this from being admitted.
        run.memory = None;
        let work = |cx: &Context, head: &[u8], blocks: &mut dyn Blocks, changes: &mut dyn ChangeBuffer| {
            feedmill_diff::remove_all(cx, head, Some(Why::Expired), blocks, changes)
        };
        // If this fails too, the scan's own failure is stored, and the next one tries again.
        let (lease, removed) = self.on_snapshot(run, lease, 0, work).await?;
        Ok((lease, Expiry { is_done: removed.is_ok(), ..expiry }, removed.ok()))
    }

    /// Deletes a feed whose records have been sent as removed, unless it has been stored again since.
    pub(super) async fn delete(&self, lease: Lease, answered: Vec<Request>) -> Result<TaskResult, Error> {
        let (request, now) = (&answered[0], self.pipeline().clock.now());
        let mut transaction = self.node.store().transaction().await?;
        if !transaction.take_request(request.no).await? {
            return Err(Error::new(Code::Busy, "the feed was stored again before it was deleted"));
        }
        transaction.traceparent.clone_from(&request.traceparent);
        commands::remove(&mut transaction, &lease.feed, request.request.as_ref(), self.sink, now).await?;
        transaction.commit().await?;
        Ok(TaskResult {
            id: lease.feed.id().to_owned(),
            task: Task::Delete,
            scan: Scan {
                at: now,
                outcome: Outcome::Unchanged,
                stats: Stats::default(),
                version: None,
                error: None,
            },
            problems: Problems::default(),
            hold: None,
            record_hold: None,
            scan_hold: None,
            answered,
            next_request: None,
            messages: 1,
            commit_time: Duration::ZERO,
        })
    }

    async fn on_snapshot(
        &self,
        run: &mut Run<'_>,
        lease: Lease,
        empty_messages: usize,
        work: impl Fn(&Context, &[u8], &mut dyn Blocks, &mut dyn ChangeBuffer) -> Result<Report, Error>
        + Send
        + 'static,
    ) -> Result<(Lease, Result<Replayed, Error>), Error> {
        let stage = self.stager(run, empty_messages);
        let work = move |lease: &mut Lease, cx: &Context, []: [Part; 0]| {
            let (changes, blobs) = stage.run(lease, cx, |stored, blocks, changes| {
                let no_snapshot =
                    || Error::new(Code::BadCommand, "the feed has no snapshot yet").hint("scan it first");
                work(&stored.context(cx), stored.head.as_deref().ok_or_else(no_snapshot)?, blocks, changes)
            })?;
            Ok((Box::new(changes), blobs))
        };
        let records = Plan::unconditional(&lease.feed.settings, &lease.feed.state).stored_records;
        run.on_cpu(CompareSpec::new(&lease.feed.settings), records, [], lease, work).await
    }
}
