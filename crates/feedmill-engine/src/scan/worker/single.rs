//! Work on one feed from the command line, perhaps while a daemon uses the same database.

use std::time::Duration;

use feedmill_model::{Code, Error};
use feedmill_store::{Feed, Lease, Opened, Sink, Task, Wanted};
use tokio::time::{Instant, sleep};

use super::result::{FeedTask, TaskResult};
use super::shared::Worker;
use crate::commands::unknown_feed;
use crate::scan::control::{Control, NoSlots, Trigger};

/// How long to wait for another process that is working on the feed.
const LEASE_TIMEOUT: Duration = Duration::from_secs(120);
const LEASE_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long that wait lasts before the caller is told of it.
const NOTICE_AFTER: Duration = Duration::from_secs(1);

/// Claims one feed and runs its tasks, without a scheduler.
pub struct SingleFeed<'a> {
    /// The worker that runs the tasks.
    pub worker: &'a Worker,
    /// The feed.
    pub feed: &'a Feed,
    /// Lets the caller watch the tasks.
    pub control: &'a Control,
    /// Called when another process has kept the feed for a noticeable time.
    pub on_wait: fn(&Feed),
}

impl SingleFeed<'_> {
    /// Scans the feed, after serving the requests that were made earlier. `typed` says that a person typed its URL.
    pub async fn scan(&self, typed: bool) -> Result<TaskResult, Error> {
        loop {
            let result = self.run(self.lease().await?, typed).await?;
            if result.task == Task::Scan {
                return Ok(result);
            }
        }
    }

    /// Serves the feed's requests that need no download, and returns the result of the last. It returns `None` if a
    /// daemon served them first, or has to. It stops after each step of a removal, whose changes must be printed
    /// while the feed still exists.
    pub async fn replay(&self) -> Result<Option<TaskResult>, Error> {
        let mut last = None;
        loop {
            let lease = self.lease().await?;
            // An earlier scan request can only be served for the feed's own sink, so it may leave all to the daemon.
            let can_run =
                self.has_same_sink() || lease.requests.first().is_some_and(|first| first.task != Task::Scan);
            if !can_run || lease.requests.iter().all(|request| request.task == Task::Scan) {
                return self.release().await.map(|()| last);
            }
            last = Some(self.run(lease, false).await?).filter(|result| result.task != Task::Scan);
            if last.as_ref().is_some_and(|result| matches!(result.task, Task::Empty | Task::Delete)) {
                return Ok(last);
            }
        }
    }

    /// Whether this process can deliver the feed's messages.
    pub fn has_same_sink(&self) -> bool {
        self.feed.sink != Some(Sink::Redis) || self.worker.sink == Sink::Redis
    }

    /// Leaves the feed to other processes.
    pub async fn release(&self) -> Result<(), Error> {
        self.worker.scans.node().claims().release(&[self.feed.no]).await
    }

    /// Claims the feed and opens a lease on it, waiting while another process has it.
    pub async fn lease(&self) -> Result<Lease, Error> {
        let id = self.feed.id();
        let started = Instant::now();
        let mut on_wait = Some(self.on_wait);
        loop {
            let opened = self.worker.scans.claim(&[self.feed.no], Wanted::Any).await?.pop();
            if let Opened::Lease(lease) = opened.ok_or_else(|| unknown_feed(id))? {
                return Ok(lease);
            }
            if started.elapsed() > LEASE_TIMEOUT {
                return Err(Error::new(Code::Busy, format!("another process is scanning {id}"))
                    .hint("try again later"));
            }
            if let Some(on_wait) = on_wait.take_if(|_| started.elapsed() > NOTICE_AFTER) {
                on_wait(self.feed);
            }
            sleep(LEASE_POLL_INTERVAL).await;
        }
    }

    async fn run(&self, lease: Lease, typed: bool) -> Result<TaskResult, Error> {
        let task = FeedTask { lease, trigger: Trigger::CommandLine { typed }, control: self.control.clone() };
        self.worker.run(task, &mut NoSlots).await
    }
}
