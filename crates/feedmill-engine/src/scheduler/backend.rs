//! The scheduler's I/O, as a trait so that tests can run it on a paused clock without a database.

use std::collections::BTreeMap;

use feedmill_fetch::FetchConfig;
use feedmill_model::{Error, Time};
use feedmill_store::{Busy, Delay, Due, FeedNo, Opened, ShardSet, Share, Wanted};
use tokio::time::Instant;

use super::events::TaskSummary;
use super::running::LongDownload;
use super::slot_requests::SlotRequests;
use crate::ScanConfig;
use crate::scan::{Control, DownloadSlots, Trigger};

/// The future of a call that can fail.
pub trait BackendFuture<T>: Future<Output = Result<T, Error>> + Send {}

impl<T, F: Future<Output = Result<T, Error>> + Send> BackendFuture<T> for F {}

/// Which feeds to list. [`Timetable`](feedmill_store::Timetable) has a method for each.
#[derive(Clone, Copy)]
pub enum Listing<'a> {
    /// Those of these shards that are due before this time.
    Due(&'a ShardSet, Time),
    /// Those of these shards that something else has made due soon.
    Rescheduled(&'a ShardSet),
    /// Up to `limit` of those that have a request with a number above `after`.
    Requested {
        /// The shards that they are in.
        shards: &'a ShardSet,
        /// The number of the last request that is known.
        after: i64,
        /// The size of a page.
        limit: u64,
    },
    /// Those that have work by this time, and that their owner has declined.
    Declined(Time),
    /// All that a burst scans.
    Active,
}

/// How leases are opened.
#[derive(Clone, Copy)]
pub enum Opening {
    /// Without a write.
    Unclaimed(Wanted),
    /// With a claim, since several nodes may try.
    Claimed(Wanted),
}

/// What a node tells the others.
pub enum Report {
    /// The feeds that it is working on.
    Busy(BTreeMap<FeedNo, Busy>),
    /// The feeds that it is late for.
    Delays(BTreeMap<FeedNo, Delay>),
    /// It gives up these shards, after a checkpoint.
    Surplus(Box<ShardSet>),
    /// It gives up every shard for good, after a checkpoint.
    Retired,
}

/// Everything that the scheduler needs from the database and the rest of the process.
pub trait SchedulerBackend: Send + Sync + 'static {
    /// The right to work on one feed.
    type Lease: Send;

    /// The download limits, and the lengths of a lease and of a drain.
    fn config(&self) -> (&FetchConfig, &ScanConfig);
    /// The current time.
    fn now(&self) -> Time;
    /// See [`Shards::balance`](feedmill_store::Shards::balance).
    fn balance(&self, kept: &ShardSet) -> impl BackendFuture<Option<Share>>;
    /// Lists feeds that have work.
    fn list(&self, listing: Listing<'_>) -> impl BackendFuture<Vec<Due>>;
    /// See [`Scans::open`](feedmill_store::Scans::open).
    fn open(&self, feeds: &[FeedNo], opening: Opening) -> impl BackendFuture<Vec<Opened<Self::Lease>>>;
    /// Tells the other nodes something.
    fn report(&self, report: Report) -> impl BackendFuture<()>;
    /// See [`Outbox::with_unsent_messages`](feedmill_store::Outbox::with_unsent_messages).
    fn with_unsent_messages(&self, feeds: &[FeedNo]) -> impl BackendFuture<Vec<FeedNo>>;
    /// The feed that a lease is on.
    fn feed_of(lease: &Self::Lease) -> FeedNo;
    /// Makes the lease's task one that needs no download, and returns whether it could. A decision or an override
    /// may go ahead of the scans that wait before it.
    fn avoid_download(lease: &mut Self::Lease) -> bool;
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
    /// The hosts that have asked for a pause, by the names that they are limited under, and when it ends.
    pub paused_hosts: Vec<(std::sync::Arc<str>, Time)>,
    /// Why the database keeps the scheduler, or one of its feeds, from going on.
    pub error: Option<Error>,
    /// The last time that scanning made progress, or had nothing to do.
    pub progress_at: Instant,
    /// The last time that the scheduler and its tasks were seen to move, even if only to fail.
    pub moved_at: Instant,
}
