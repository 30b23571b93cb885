//! Ends the running tasks when the node stops.

use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};

use super::backend::{Report, SchedulerBackend};
use super::event_loop::Scheduler;
use super::polling::REPORT_INTERVAL;

/// How long giving up the shards may take, and how long cancelled tasks get to end.
const GRACE: Duration = Duration::from_secs(3);

impl<B: SchedulerBackend> Scheduler<B> {
    /// Lets running tasks finish until the deadline, and then cancels the rest, which changes nothing.
    pub(super) async fn drain(&mut self) {
        // Opening may have been cancelled part-way, and its feeds have no task to wait for.
        std::mem::take(&mut self.starting).into_iter().for_each(|feed| self.requeue(feed, None));
        let deadline = Instant::now() + self.backend.config().1.drain.0;
        self.wait_for_tasks(deadline.min(Instant::now() + REPORT_INTERVAL)).await;
        // The other nodes need not wait for the slow tasks.
        if self.queue.running() > 0 && Instant::now() < deadline && !self.timetable.shards().is_empty() {
            let _ = timeout(GRACE, self.hand_over(Report::Retired)).await;
        }
        self.wait_for_tasks(deadline).await;
        self.tasks.cancel_all();
        self.wait_for_tasks(Instant::now() + GRACE).await;
    }

    async fn wait_for_tasks(&mut self, deadline: Instant) {
        while self.queue.running() > 0
            && let Ok(Some((feed, event))) = timeout_at(deadline, self.events.recv()).await
        {
            self.handle(feed, event);
        }
    }
}
