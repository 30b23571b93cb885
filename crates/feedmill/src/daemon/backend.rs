//! Connects the scheduler to the real database and worker.

use std::pin::pin;

use feedmill_engine::ScanConfig;
use feedmill_engine::scan::{Control, DownloadSlots, FeedTask, Trigger};
use feedmill_engine::scheduler::{
    Listing, Opening, Report, SchedulerBackend, SchedulerStatus, SlotRequests, TaskSummary,
};
use feedmill_engine::task::catch_panic;
use feedmill_fetch::FetchConfig;
use feedmill_model::{Code, Error, Time};
use feedmill_store::{Due, FeedNo, Lease, Opened, ShardSet, Share, Task};

use super::state::Daemon;
use crate::telemetry::log;

impl SchedulerBackend for Daemon {
    type Lease = Lease;

    fn config(&self) -> (&FetchConfig, &ScanConfig) {
        (&self.config.fetch, &self.config.scan)
    }

    fn now(&self) -> Time {
        Daemon::now(self)
    }

    async fn balance(&self, kept: &ShardSet) -> Result<Option<Share>, Error> {
        self.node.shards().balance(kept).await
    }

    async fn list(&self, listing: Listing<'_>) -> Result<Vec<Due>, Error> {
        let timetable = self.node.timetable();
        match listing {
            Listing::Due(shards, until) => timetable.due(shards, until).await,
            Listing::Rescheduled(shards) => timetable.take_rescheduled(shards).await,
            Listing::Requested { shards, after, limit } => timetable.requested(shards, after, limit).await,
            Listing::Declined(now) => timetable.declined(now).await,
            Listing::Active => timetable.active().await,
        }
    }

    async fn open(&self, feeds: &[FeedNo], opening: Opening) -> Result<Vec<Opened>, Error> {
        // A node that cannot write could store no change, and its shards may have gone to another.
        self.health.write_error().map_or(Ok(()), Err)?;
        match opening {
            Opening::Unclaimed(wanted) => self.worker.scans().open(feeds, wanted).await,
            Opening::Claimed(wanted) => self.worker.scans().claim(feeds, wanted).await,
        }
    }

    async fn report(&self, report: Report) -> Result<(), Error> {
        match report {
            Report::Busy(feeds) => self.node.claims().report_busy(&feeds).await,
            Report::Delays(feeds) => self.node.claims().report_delays(feeds).await,
            Report::Surplus(shards) => {
                self.checkpoint().await?;
                self.node.shards().give_up(&shards).await
            }
            Report::Retired => {
                self.checkpoint().await?;
                self.node.shards().retire().await
            }
        }
    }

    async fn with_unsent_messages(&self, feeds: &[FeedNo]) -> Result<Vec<FeedNo>, Error> {
        self.store().outbox().with_unsent_messages(feeds).await
    }

    fn feed_of(lease: &Lease) -> FeedNo {
        lease.feed.no
    }

    fn avoid_download(lease: &mut Lease) -> bool {
        let first = lease.requests.iter().position(|request| request.task != Task::Scan);
        let may_go_first = |at: &usize| {
            *at == 0
                || matches!(lease.requests[*at].task, Task::Approve(_) | Task::Reject(_) | Task::Override)
        };
        first.filter(may_go_first).inspect(|at| lease.requests[..=*at].rotate_right(1)).is_some()
    }

    async fn run_task(
        &self,
        lease: Lease,
        trigger: Trigger,
        control: Control,
        slots: &mut dyn DownloadSlots,
    ) -> Result<TaskSummary, Error> {
        let feed = lease.feed.no;
        let settings = lease.feed.settings.clone();
        let result = catch_panic(pin!(self.worker.run(FeedTask { lease, trigger, control }, slots))).await;
        if let Err(error) = &result {
            log::discarded_task(settings.id(), error);
            if matches!(error.code, Code::Database | Code::Internal) {
                self.metrics.discarded(error.code);
                // If this fails too, the scheduler's status still has the error.
                let _ = Box::pin(self.worker.scans().note_failure(feed, error)).await;
            }
        }
        let result = result?;
        self.task_ended(&result);
        Ok(TaskSummary {
            task: result.task,
            outcome: result.scan.outcome,
            stats: result.scan.stats,
            next_request: result.next_request,
            schedule: result.schedule,
            host: result.host,
        })
    }

    fn slot_requests(&self) -> Option<&SlotRequests> {
        Some(&self.slot_requests)
    }

    async fn woken(&self) {
        self.wake.scheduler.notified().await;
    }

    fn outbox_is_full(&self) -> bool {
        Daemon::outbox_is_full(self)
    }

    fn delivery_is_failing(&self) -> bool {
        self.health.delivery_error().is_some()
    }

    fn ticked(&self, status: SchedulerStatus) {
        self.health.scheduler_ticked(status);
    }
}
