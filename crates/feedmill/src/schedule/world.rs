//! All that the scheduler needs from outside, so that tests can run it on a paused clock without a database.

use feedmill_fetch::FetchConfig;
use feedmill_model::{Error, Outcome, Stats, Time};
use feedmill_store::{Claim, Due, FeedNo, Lease, Task};
use tokio_util::sync::CancellationToken;

use crate::config::ScanConfig;
use crate::daemon::Daemon;
use crate::pipeline::{Job, Slots, Starter};
use crate::threads::contain_panic;

/// A step that may wait, and may fail.
pub trait Attempt<T>: Future<Output = Result<T, Error>> + Send {}

impl<T, F: Future<Output = Result<T, Error>> + Send> Attempt<T> for F {}

/// The methods that the store also has mean the same here.
pub trait World: Send + Sync + 'static {
    type Lease: Send;

    fn config(&self) -> (&FetchConfig, &ScanConfig);
    fn now(&self) -> Time;
    fn due(&self, after: (i64, FeedNo), until: Time, limit: u64) -> impl Attempt<Vec<Due>>;
    fn requested(&self, after: i64, limit: u64) -> impl Attempt<Vec<Due>>;
    fn active(&self) -> impl Attempt<Vec<Due>>;
    fn claim(&self, feeds: &[FeedNo], claim: Claim) -> impl Attempt<Vec<(FeedNo, Self::Lease)>>;
    fn leased(&self) -> impl Attempt<Vec<FeedNo>>;
    fn release(&self, feeds: &[FeedNo]) -> impl Attempt<()>;
    /// Does one turn of work on a feed, and ends its lease.
    fn work(
        &self,
        lease: Self::Lease,
        by: Starter,
        cancel: CancellationToken,
        slots: &mut dyn Slots,
    ) -> impl Attempt<Finished>;
    /// Ends when a command may have made work.
    fn woken(&self) -> impl Future<Output = ()> + Send;
    fn outbox_is_full(&self) -> bool;
    fn delivery_is_failing(&self) -> bool;
    /// Hears that the scheduler is alive.
    fn turned(&self, running: usize, waiting: usize);
}

pub struct Finished {
    pub task: Task,
    pub outcome: Outcome,
    pub stats: Stats,
    pub has_more: bool,
}

impl World for Daemon {
    type Lease = Lease;

    fn config(&self) -> (&FetchConfig, &ScanConfig) {
        (&self.config.fetch, &self.config.scan)
    }

    fn now(&self) -> Time {
        Time::now()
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

    async fn work(
        &self,
        lease: Lease,
        by: Starter,
        cancel: CancellationToken,
        slots: &mut dyn Slots,
    ) -> Result<Finished, Error> {
        let feed = lease.feed.no;
        let work =
            Box::pin(self.pipeline.work(Job { lease, by, progress: Default::default(), cancel }, slots));
        let done = contain_panic(work).await;
        if done.is_err() {
            // If this fails too, a sweep releases it.
            let _ = Box::pin(self.node.release(&[feed])).await;
        }
        let done = done?;
        self.finished(&done);
        Ok(Finished {
            task: done.task,
            outcome: done.scan.outcome,
            stats: done.scan.stats,
            has_more: done.has_more,
        })
    }

    async fn woken(&self) {
        self.wake.scheduler.notified().await;
    }

    fn outbox_is_full(&self) -> bool {
        Daemon::outbox_is_full(self)
    }

    fn delivery_is_failing(&self) -> bool {
        self.health.delivery_failure().is_some()
    }

    fn turned(&self, running: usize, waiting: usize) {
        self.health.scheduler_turned(running, waiting);
    }
}
