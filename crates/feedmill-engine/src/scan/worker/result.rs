//! What a worker is given, and what it gives back.

use std::sync::Arc;
use std::time::Duration;

use feedmill_model::{FeedStats, Hold, Problems, ScanHold, Settings};
use feedmill_store::{Committed, Feed, Lease, Request, RequestKind, Scan, Schedule, Task};

use crate::scan::control::{Control, Trigger};

/// Records a span for each task.
pub trait Tracer: Send + Sync {
    /// Starts the span of a task on a feed. `parents` are the W3C contexts of the commands that it answers.
    fn start(&self, feed: &str, task: Task, parents: &[&str]) -> Box<dyn TaskSpan>;
}

/// The span of a running task. If it is dropped, the task was not committed.
pub trait TaskSpan: Send + Sync {
    /// The W3C context for the task's messages.
    fn traceparent(&self) -> Option<String>;

    /// Ends the span of a task that was committed.
    fn finish(self: Box<Self>, result: &TaskResult);
}

/// One piece of work on a leased feed: its oldest request, or else a scan.
pub struct FeedTask {
    /// The lease, which the commit ends.
    pub lease: Lease,
    /// What started the task.
    pub trigger: Trigger,
    /// Lets the caller watch and cancel the task.
    pub control: Control,
}

/// The result of a task that has ended.
#[derive(Debug)]
pub struct TaskResult {
    pub(super) settings: Arc<Settings>,
    /// What was done.
    pub task: Task,
    /// The outcome, the counts and any error.
    pub scan: Scan,
    /// The feed's problems. They are given only to the command line.
    pub problems: Problems,
    /// The removals that are held now.
    pub hold: Option<Hold>,
    /// The changes of single records that are held now.
    pub record_hold: Option<Hold>,
    /// The findings for which guards hold the feed's scans now.
    pub scan_hold: Option<ScanHold>,
    /// The requests that the task served.
    pub answered: Vec<Request>,
    /// The kind of the feed's next request, if it has further ones.
    pub next_request: Option<RequestKind>,
    /// Whether the feed is a supplement, and has made work for its primary.
    pub has_told_primary: bool,
    /// How many messages went into the outbox.
    pub messages: u64,
    /// How long the commit took, including its wait for others to share a transaction with.
    pub commit_time: Duration,
    /// What became of its messages, or `None` if it was a quiet poll, which waits for a checkpoint.
    pub committed: Option<Committed>,
    /// When and how the feed is polled next.
    pub schedule: Schedule,
    /// The host that it counts against then.
    pub host: String,
}

impl TaskResult {
    /// The result of a task that has sent nothing, and leaves the feed like this.
    pub(super) fn new(feed: &Feed, task: Task, scan: Scan) -> TaskResult {
        TaskResult {
            settings: Arc::clone(&feed.settings),
            task,
            scan,
            problems: Problems::default(),
            hold: feed.state.hold.clone(),
            record_hold: feed.state.record_hold.clone(),
            scan_hold: feed.state.scan_hold.clone(),
            answered: Vec::new(),
            next_request: None,
            has_told_primary: false,
            messages: 0,
            commit_time: Duration::ZERO,
            committed: None,
            schedule: feed.schedule,
            host: String::new(),
        }
    }

    /// The feed's id.
    pub fn id(&self) -> &str {
        self.settings.id()
    }

    /// The scan as the feed's Redis hash describes it.
    pub fn feed_stats(&self) -> FeedStats {
        self.scan.stats_of(self.id())
    }
}
