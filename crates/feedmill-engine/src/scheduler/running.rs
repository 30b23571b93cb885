//! Watches the running tasks for downloads that crawl, for long waits, and for progress.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use feedmill_store::{Busy, DownloadClass, FeedNo};
use tokio::time::Instant;

use crate::query::LATE_AFTER;
use crate::scan::Control;
use crate::timing::is_crawling;

/// How long a download may take before it can count as crawling.
const CRAWL_GRACE: Duration = Duration::from_secs(2);

/// How long a task must have run for its feed to be claimed.
const CLAIM_AFTER: Duration = Duration::from_secs(2);

/// How long a download must have run to be reported, and how many are.
const LONG_DOWNLOAD: Duration = Duration::from_secs(5);
const LONG_DOWNLOADS: usize = 20;

/// A download that has been running for a while.
#[derive(Clone, Copy)]
pub struct LongDownload {
    /// The feed that is being downloaded.
    pub feed: FeedNo,
    /// When the download started.
    pub since: Instant,
    /// How much has arrived.
    pub bytes: u64,
}

#[derive(Default)]
pub struct RunningTasks {
    tasks: HashMap<FeedNo, RunningTask>,
    /// The sum of the tasks' steps at the last look.
    steps: u64,
}

struct RunningTask {
    control: Control,
    class: DownloadClass,
    started: Instant,
    /// When the task started, and after its download when that ended.
    since: Instant,
    is_downloading: bool,
    is_preempted: bool,
}

impl RunningTasks {
    pub fn started(&mut self, feed: FeedNo, class: DownloadClass, control: Control) {
        let now = Instant::now();
        self.tasks.insert(
            feed,
            RunningTask {
                control,
                class,
                started: now,
                since: now,
                is_downloading: true,
                is_preempted: false,
            },
        );
    }

    pub fn downloaded(&mut self, feed: FeedNo) {
        if let Some(task) = self.tasks.get_mut(&feed) {
            (task.is_downloading, task.since) = (false, Instant::now());
        }
    }

    /// Returns whether the task was cancelled for crawling.
    pub fn finished(&mut self, feed: FeedNo) -> bool {
        self.tasks.remove(&feed).is_some_and(|task| task.is_preempted)
    }

    /// Cancels as many crawling downloads as `surplus` says for their number. Those that started last go first, since
    /// they lose the least. One that started as a slow download is never cancelled, so every feed gets through.
    pub fn preempt(&mut self, surplus: impl FnOnce(usize) -> usize) {
        let crawls = |task: &&mut RunningTask| {
            let time = task.since.elapsed();
            let bytes = task.control.progress.download.received.load(Relaxed);
            task.is_downloading
                && !task.is_preempted
                && task.class != DownloadClass::Slow
                && time >= CRAWL_GRACE
                && is_crawling(time, bytes)
        };
        let mut crawling: Vec<_> = self.tasks.values_mut().filter(crawls).collect();
        let surplus = surplus(crawling.len());
        crawling.sort_unstable_by_key(|task| task.since);
        for task in crawling.into_iter().rev().take(surplus) {
            task.is_preempted = true;
            task.control.cancel.cancel();
        }
    }

    pub fn cancel_all(&self) {
        self.tasks.values().for_each(|task| task.control.cancel.cancel());
    }

    /// How long each feed has been worked on.
    pub fn busy(&self) -> BTreeMap<FeedNo, Busy> {
        let now = Instant::now();
        let busy =
            |task: &RunningTask| if now - task.started < CLAIM_AFTER { Busy::Briefly } else { Busy::Long };
        self.tasks.iter().filter(|(feed, _)| **feed >= 0).map(|(feed, task)| (*feed, busy(task))).collect()
    }

    /// The feeds that have waited so long for a core or for memory that they count as late.
    pub fn waiting_long(&self) -> impl Iterator<Item = FeedNo> {
        let waits = |task: &RunningTask| {
            task.control.progress.is_waiting.load(Relaxed) && task.since.elapsed() > LATE_AFTER
        };
        self.tasks.iter().filter(move |(feed, task)| **feed >= 0 && waits(task)).map(|(feed, _)| *feed)
    }

    /// The downloads that have been running the longest, oldest first.
    pub fn long_downloads(&self) -> Vec<LongDownload> {
        let now = Instant::now();
        let long =
            self.tasks.iter().filter(|(_, task)| task.is_downloading && now - task.since >= LONG_DOWNLOAD);
        let mut downloads: Vec<_> = long
            .map(|(feed, task)| {
                let bytes = task.control.progress.download.received.load(Relaxed);
                LongDownload { feed: *feed, since: task.since, bytes }
            })
            .collect();
        downloads.sort_unstable_by_key(|download| (download.since, download.feed));
        downloads.truncate(LONG_DOWNLOADS);
        downloads
    }

    /// Whether there are tasks past their download, and none has taken a step since the last call. A download does not
    /// count, because it has deadlines of its own.
    pub fn are_stuck(&mut self) -> bool {
        let steps = self.tasks.values().map(|task| task.control.progress.steps.load(Relaxed)).sum();
        std::mem::replace(&mut self.steps, steps) == steps
            && self.tasks.values().any(|task| !task.is_downloading)
    }

    pub fn shrink(&mut self) {
        self.tasks.shrink_to(2 * self.tasks.len());
    }
}
