//! How a running task tells the scheduler of its steps.

use std::time::Duration;

use feedmill_model::{Error, Outcome, Stats};
use feedmill_store::{FeedNo, RequestKind, Schedule, Task};
use tokio::sync::mpsc;

use crate::scan::DownloadSlots;

pub enum TaskEvent {
    Downloaded(Option<Duration>),
    HandedOff,
    Finished(Result<TaskSummary, Error>),
}

pub struct SlotReporter {
    feed: FeedNo,
    sender: mpsc::UnboundedSender<(FeedNo, TaskEvent)>,
    has_host_slot: bool,
    has_download_slot: bool,
}

impl SlotReporter {
    pub fn new(feed: FeedNo, sender: mpsc::UnboundedSender<(FeedNo, TaskEvent)>) -> SlotReporter {
        SlotReporter { feed, sender, has_host_slot: true, has_download_slot: true }
    }

    pub fn send(&self, event: TaskEvent) {
        let _ = self.sender.send((self.feed, event));
    }
}

impl DownloadSlots for SlotReporter {
    fn downloaded(&mut self, pause_host: Option<Duration>) {
        if std::mem::take(&mut self.has_host_slot) {
            self.send(TaskEvent::Downloaded(pause_host));
        }
    }

    fn handed_off(&mut self) {
        if std::mem::take(&mut self.has_download_slot) {
            self.send(TaskEvent::HandedOff);
        }
    }
}

/// What the scheduler needs to know of a task that has ended.
pub struct TaskSummary {
    /// What was done.
    pub task: Task,
    /// How it ended.
    pub outcome: Outcome,
    /// Its counts and timings.
    pub stats: Stats,
    /// The kind of the feed's next request, if it has further ones.
    pub next_request: Option<RequestKind>,
    /// When and how the feed is polled next.
    pub schedule: Schedule,
    /// The host that it counts against then.
    pub host: String,
}
