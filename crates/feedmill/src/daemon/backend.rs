//! Connects the scheduler to the real database and worker.

use feedmill_engine::ScanConfig;
use feedmill_engine::scan::{Control, DownloadSlots, FeedTask, Trigger};
use feedmill_engine::scheduler::{SchedulerBackend, SchedulerStatus, SlotRequests, TaskSummary};
use feedmill_engine::task::catch_panic;
use feedmill_fetch::FetchConfig;
use feedmill_model::{Code, Error, Time};
use feedmill_store::{Claim, Due, FeedNo, Lease, Task};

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

    async fn due(&self, after: (i64, FeedNo), until: Time, limit: u64) -> Result<Vec<Due>, Error> {
        self.store().due(after, until, limit).await
    }

    async fn requested(&self, after: i64, limit: u64) -> Result<Vec<Due>, Error> {
        self.store().requested(after, limit).await
    }

    async fn active(&self) -> Result<Vec<Due>, Error> {
        self.store().active().await
    }

    async fn claim(&self, feeds: &[FeedNo], claim: Claim) -> Result<Vec<(FeedNo, Lease)>, Error> {
        let leases = self.node.claim(feeds, claim).await?;
        Ok(leases.into_iter().map(|lease| (lease.feed.no, lease)).collect())
    }

    async fn leased(&self) -> Result<Vec<FeedNo>, Error> {
        self.node.leased().await
    }

    async fn release(&self, feeds: &[FeedNo]) -> Result<(), Error> {
        self.node.release(feeds).await
    }

    async fn with_unsent_messages(&self, feeds: &[FeedNo]) -> Result<Vec<FeedNo>, Error> {
        self.store().with_unsent_messages(feeds).await
    }

    async fn set_waiting(&self, feeds: &[FeedNo]) -> Result<(), Error> {
        self.node.set_waiting(feeds).await
    }

    fn downloads(lease: &Lease) -> bool {
        lease.requests.first().is_none_or(|request| request.task == Task::Scan)
    }

    async fn run_task(
        &self,
        lease: Lease,
        trigger: Trigger,
        control: Control,
        slots: &mut dyn DownloadSlots,
    ) -> Result<TaskSummary, Error> {
        let (feed, id) = (lease.feed.no, lease.feed.id().to_owned());
        let running = Box::pin(self.worker.run(FeedTask { lease, trigger, control }, slots));
        let result = catch_panic(running).await;
        if let Err(error) = &result {
            log::discarded_task(&id, error);
            // If the release fails too, a sweep does it.
            let _ = match error.code {
                Code::Database | Code::Internal => {
                    self.metrics.discarded(error.code);
                    Box::pin(self.node.release_failed(feed, error)).await
                }
                _ => Box::pin(self.node.release(&[feed])).await,
            };
        }
        let result = result?;
        self.task_committed(&result);
        Ok(TaskSummary {
            task: result.task,
            outcome: result.scan.outcome,
            stats: result.scan.stats,
            next_request: result.next_request,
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
