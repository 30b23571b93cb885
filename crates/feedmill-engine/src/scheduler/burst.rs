//! `run --burst`: scans every feed once, and then ends.

use std::collections::HashSet;
use std::time::Duration;

use feedmill_model::Error;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::backend::{Listing, SchedulerBackend};
use super::event_loop::{BurstTotals, Scheduler, TICK};
use super::polling::SWEEP_INTERVAL;

/// The longest that a burst waits for a paused host or a failing database.
const BURST_TIMEOUT: Duration = Duration::from_secs(60);

impl<B: SchedulerBackend> Scheduler<B> {
    /// Scans every active feed once, longest unscanned first, and serves the requests that wait.
    pub async fn burst(mut self, stop: &CancellationToken) -> Result<BurstTotals, Error> {
        let result = stop.run_until_cancelled(self.scan_all()).await;
        self.drain().await;
        result.transpose()?;
        Ok(BurstTotals { unscanned: self.unscanned.map_or(0, |feeds| feeds.len()), ..self.totals })
    }

    async fn scan_all(&mut self) -> Result<(), Error> {
        let mut give_up_at = None;
        loop {
            let active = self.backend.list(Listing::Active).await?;
            let unscanned = self.unscanned.get_or_insert_with(|| active.iter().map(|due| due.feed).collect());
            let left: Vec<_> = active.into_iter().filter(|due| unscanned.contains(&due.feed)).collect();
            *unscanned = left.iter().map(|due| due.feed).collect();
            for mut due in left {
                due.schedule.due_at = None;
                self.offer(&due);
            }

            let mut next_poll = Instant::now();
            self.poll().await?;
            while self.queue.running() + self.queue.waiting() + self.deferred.backlogged() > 0 {
                self.tick(&mut next_poll).await;
                if self.queue.running() == 0 && self.is_stuck() {
                    return Ok(());
                }
                // The last scans may have asked for merges.
                if self.queue.running() + self.queue.waiting() == 0 {
                    self.poll().await?;
                }
            }
            // The remaining feeds are deferred, or claimed by another process, whose claims expire if it has died.
            let give_up_at =
                *give_up_at.get_or_insert(Instant::now() + self.backend.config().1.lease.0 + SWEEP_INTERVAL);
            if self.unscanned.as_ref().is_some_and(HashSet::is_empty) || Instant::now() > give_up_at {
                return Ok(());
            }
            sleep(TICK).await;
        }
    }

    fn is_stuck(&self) -> bool {
        let is_paused_for_long =
            self.queue.next_unpause().is_some_and(|until| until > self.backend.now() + BURST_TIMEOUT);
        let is_backlogged = self.queue.waiting() == 0 && self.deferred.backlogged() > 0;
        (is_backlogged && self.backend.delivery_is_failing())
            || self.backoff.has_failed_for(BURST_TIMEOUT)
            || (is_paused_for_long && self.backoff.error().is_none())
    }
}
