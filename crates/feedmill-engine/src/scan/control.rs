//! What the caller of a scan tells it, and learns from it while it runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use feedmill_diff::CompareProgress;
use feedmill_fetch::DownloadProgress;
use tokio_util::sync::CancellationToken;

/// What started a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// The daemon, because the feed was due or a command asked for it.
    Schedule,
    /// `run --burst`.
    Burst,
    /// A command such as `feedmill scan`.
    CommandLine {
        /// Whether the person typed the URL, which may then have a private address.
        typed: bool,
    },
}

/// Lets the caller watch a scan and cancel it.
#[derive(Clone, Default)]
pub struct Control {
    /// How far the scan has come.
    pub progress: Arc<Progress>,
    /// Stops the scan, which then changes nothing.
    pub cancel: CancellationToken,
}

/// How far a scan has come.
#[derive(Default)]
pub struct Progress {
    /// Whether the scan has started, which it has not while it waits for its lease.
    pub has_started: AtomicBool,
    /// Whether the scan is waiting for a core or for memory.
    pub is_waiting: AtomicBool,
    /// Counts up while the comparison is working, which tells a long one from one that hangs.
    pub steps: AtomicU64,
    /// The progress of the download.
    pub download: DownloadProgress,
    /// The progress of the comparison.
    pub compare: CompareProgress,
    /// The size of what has been downloaded, which is what the comparison has to read.
    pub body_bytes: AtomicU64,
}

impl Progress {
    pub(super) fn step(&self) {
        self.steps.fetch_add(1, Ordering::Relaxed);
    }
}

/// Lets a task free the download limits that it counts against before it ends.
pub trait DownloadSlots: Send {
    /// The download has ended, so the host's slot is free. After a 429, the host is to be paused for `pause_host`.
    fn downloaded(&mut self, pause_host: Option<Duration>);
    /// The body has a place in the queue for the CPU, so another download may start.
    fn handed_off(&mut self);
}

/// The slots of a task that runs alone, and so counts against no limit.
pub struct NoSlots;

impl DownloadSlots for NoSlots {
    fn downloaded(&mut self, _: Option<Duration>) {}
    fn handed_off(&mut self) {}
}
