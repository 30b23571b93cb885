//! Finds the work that the database has for this node, and tells the other nodes what this one is doing.

use std::collections::BTreeMap;
use std::time::Duration;

use feedmill_model::{Error, Time};
use feedmill_store::{Busy, Delay, ShardSet, Share};
use tokio::time::Instant;

use super::backend::{Listing, Report, SchedulerBackend};
use super::event_loop::Scheduler;
use super::queue::Work;
use crate::query::LATE_AFTER;

/// How often the node compares its shards and its claims with the database.
pub(super) const REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// How often it reads every request. On PostgreSQL one may be committed after a later one, and so be missed at first.
pub(super) const SWEEP_INTERVAL: Duration = Duration::from_secs(5);
/// Reports and sweeps are slow with a long backlog, so the next one waits this many times as long as the last one took.
const REST_FACTOR: u32 = 50;
const PAGE_SIZE: u64 = 2048;

impl<B: SchedulerBackend> Scheduler<B> {
    /// Queues the work that has come since the last tick.
    pub(super) async fn poll(&mut self) -> Result<(), Error> {
        let now = self.backend.now();
        let is_burst = self.unscanned.is_some();
        if Instant::now() >= self.next_report {
            let started = Instant::now();
            if !is_burst {
                self.balance(now).await?;
            }
            self.report(now).await?;
            self.next_report =
                Instant::now() + REPORT_INTERVAL.max(started.elapsed() * REST_FACTOR).min(SWEEP_INTERVAL);
        }
        self.deferred.take_due().for_each(|(feed, work)| self.queue.offer(feed, work));
        self.poll_requests(now).await?;
        if !is_burst {
            self.timetable.refresh(&*self.backend, now).await?;
            while let Some(due) = self.timetable.pop(now) {
                self.offer(&due);
            }
        }
        // With nothing to do, no task would show that the database is back.
        if self.queue.running() + self.queue.waiting() == 0 {
            self.backoff.succeeded();
        }
        Ok(())
    }

    async fn balance(&mut self, now: Time) -> Result<(), Error> {
        let Some(Share { kept, surplus }) = self.backend.balance(self.timetable.shards()).await? else {
            return Ok(());
        };
        self.timetable.set_shards(kept, now);
        self.next_sweep = Instant::now();
        if surplus.is_empty() { Ok(()) } else { self.hand_over(Report::Surplus(Box::new(surplus))).await }
    }

    /// Gives up shards. It first claims every running feed, so that the next owner does not start those too.
    pub(super) async fn hand_over(&mut self, report: Report) -> Result<(), Error> {
        let running = self.tasks.busy().into_keys().map(|feed| (feed, Busy::Long));
        self.backend.report(Report::Busy(running.collect())).await?;
        self.backend.report(report).await
    }

    async fn report(&mut self, now: Time) -> Result<(), Error> {
        self.backend.report(Report::Busy(self.tasks.busy())).await?;
        let late = self
            .queue
            .late(now - LATE_AFTER)
            .chain(self.tasks.waiting_long())
            .map(|feed| (feed, Delay::Late));
        let mut delays: BTreeMap<_, _> = late.chain(self.deferred.delays(now - LATE_AFTER)).collect();
        delays.retain(|feed, _| self.timetable.shards().has(*feed));
        self.backend.report(Report::Delays(delays)).await
    }

    async fn poll_requests(&mut self, now: Time) -> Result<(), Error> {
        let started = Instant::now();
        let is_sweep = started >= self.next_sweep;
        if is_sweep {
            self.seen_request = 0;
            self.queue.shrink();
            self.tasks.shrink();
            self.deferred.shrink();
        }
        loop {
            let shards = if self.unscanned.is_some() { &ShardSet::ALL } else { self.timetable.shards() };
            let listing = Listing::Requested { shards, after: self.seen_request, limit: PAGE_SIZE };
            let page = self.backend.list(listing).await?;
            for due in &page {
                self.offer(due);
                self.seen_request = due.request.map_or(self.seen_request, |(no, _)| no);
            }
            if (page.len() as u64) < PAGE_SIZE {
                break;
            }
        }
        if is_sweep && self.unscanned.is_none() {
            for due in self.backend.list(Listing::Declined(now)).await? {
                self.offer_work(due.feed, Work { is_foreign: true, ..Work::new(&due) });
            }
        }
        if is_sweep {
            self.next_sweep = Instant::now() + SWEEP_INTERVAL.max(started.elapsed() * REST_FACTOR);
        }
        Ok(())
    }
}
