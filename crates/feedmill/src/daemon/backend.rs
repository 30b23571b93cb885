//! Connects the scheduler to the real database and worker.

use feedmill_engine::ScanConfig;
use feedmill_engine::scan::{Control, DownloadSlots, FeedTask, Trigger};
use feedmill_engine::scheduler::{SchedulerBackend, TaskSummary};
use feedmill_engine::task::catch_panic;
use feedmill_fetch::FetchConfig;
use feedmill_model::{Error, Time};
use feedmill_store::{Claim, Due, FeedNo, Lease};
use tokio_util::sync::CancellationToken;

use super::state::Daemon;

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

    async fn run_task(
        &self,
        lease: Lease,
        trigger: Trigger,
        cancel: CancellationToken,
        slots: &mut dyn DownloadSlots,
    ) -> Result<TaskSummary, Error> {
        let feed = lease.feed.no;
        let running = Box::pin(self.worker.run(
            FeedTask { lease, trigger, control: Control { cancel, progress: Default::default() } },
            slots,
        ));
        let result = catch_panic(running).await;
        if result.is_err() {
            // If this fails too, a sweep releases it.
            let _ = Box::pin(self.node.release(&[feed])).await;
        }
        let result = result?;
        self.task_committed(&result);
        Ok(TaskSummary {
            task: result.task,
            outcome: result.scan.outcome,
            stats: result.scan.stats,
            has_more: result.has_more,
        })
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

    fn ticked(&self, running: usize, waiting: usize) {
        self.health.scheduler_ticked(running, waiting);
    }
}
