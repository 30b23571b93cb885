//! The scheduler's I/O, as a trait so that tests can run it on a paused clock without a database.

use feedmill_fetch::FetchConfig;
use feedmill_model::{Error, Time};
use feedmill_store::{Claim, Due, FeedNo};
use tokio::time::Instant;

use super::events::TaskSummary;
use super::running::LongDownload;
use super::slot_requests::SlotRequests;
use crate::ScanConfig;
use crate::scan::{Control, DownloadSlots, Trigger};

/// The future of a call that can fail.
pub trait BackendFuture<T>: Future<Output = Result<T, Error>> + Send {}

impl<T, F: Future<Output = Result<T, Error>> + Send> BackendFuture<T> for F {}

/// Everything that the scheduler needs from the database and the rest of the process.
pub trait SchedulerBackend: Send + Sync + 'static {
    /// The right to work on one feed.
    type Lease: Send;

    /// The download limits, and the lengths of a lease and of a drain.
    fn config(&self) -> (&FetchConfig, &ScanConfig);
    /// The current time.
    fn now(&self) -> Time;
    /// See [`Store::due`](feedmill_store::Store::due).
    fn due(&self, after: (i64, FeedNo), until: Time, limit: u64) -> impl BackendFuture<Vec<Due>>;
    /// See [`Store::requested`](feedmill_store::Store::requested).
    fn requested(&self, after: i64, limit: u64) -> impl BackendFuture<Vec<Due>>;
    /// See [`Store::active`](feedmill_store::Store::active).
    fn active(&self) -> impl BackendFuture<Vec<Due>>;
    /// See [`Node::claim`](feedmill_store::Node::claim).
    fn claim(&self, feeds: &[FeedNo], claim: Claim) -> impl BackendFuture<Vec<(FeedNo, Self::Lease)>>;
    /// See [`Node::leased`](feedmill_store::Node::leased).
    fn leased(&self) -> impl BackendFuture<Vec<FeedNo>>;
    /// See [`Node::release`](feedmill_store::Node::release).
    fn release(&self, feeds: &[FeedNo]) -> impl BackendFuture<()>;
    /// See [`Store::with_unsent_messages`](feedmill_store::Store::with_unsent_messages).
    fn with_unsent_messages(&self, feeds: &[FeedNo]) -> impl BackendFuture<Vec<FeedNo>>;
    /// See [`Node::set_waiting`](feedmill_store::Node::set_waiting).
    fn set_waiting(&self, feeds: &[FeedNo]) -> impl BackendFuture<()>;
    /// Whether the task that this lease is for downloads the feed.
    fn downloads(lease: &Self::Lease) -> bool;
    /// Runs one task on a feed, and ends its lease.
    fn run_task(
        &self,
        lease: Self::Lease,
        trigger: Trigger,
        control: Control,
        slots: &mut dyn DownloadSlots,
    ) -> impl BackendFuture<TaskSummary>;
    /// Where other downloads of this process ask for their turn, if there can be any.
    fn slot_requests(&self) -> Option<&SlotRequests> {
        None
    }
    /// Completes when a command may have created work.
    fn woken(&self) -> impl Future<Output = ()> + Send;
    /// Whether so many messages wait that a feed may be scanned only once its own have been delivered.
    fn outbox_is_full(&self) -> bool;
    /// Whether the last attempt to deliver failed.
    fn delivery_is_failing(&self) -> bool;
    /// Reports that the scheduler is alive, and how it is doing.
    fn ticked(&self, status: SchedulerStatus);
}

/// How the scheduler is doing.
#[derive(Clone)]
pub struct SchedulerStatus {
    /// How many tasks are running.
    pub running: usize,
    /// How many feeds have work, and wait for a download limit or for room in the outbox.
    pub waiting: usize,
    /// The downloads that have been running the longest.
    pub long_downloads: Vec<LongDownload>,
    /// Why the database keeps the scheduler, or one of its feeds, from going on.
    pub error: Option<Error>,
    /// The last time that scanning made progress, or had nothing to do.
    pub progress_at: Instant,
    /// The last time that the scheduler and its tasks were seen to move, even if only to fail.
    pub moved_at: Instant,
}
