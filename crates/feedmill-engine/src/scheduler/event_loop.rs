//! The loop that polls the database for work, leases it and runs it.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use feedmill_model::{Code, Error, Outcome, Stats, Time};
use feedmill_store::{Claim, FeedNo, Task};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::backend::{SchedulerBackend, TaskSummary};
use super::run_queue::{AT_ONCE, RunQueue};
use crate::Backoff;
use crate::scan::{DownloadSlots, Trigger};

/// How often the database is polled.
pub(super) const TICK: Duration = Duration::from_millis(200);
/// Each poll also covers this much time before the last one, to find a due time that was committed a little
/// late.
const POLL_OVERLAP: Duration = Duration::from_secs(1);
/// How often a poll reads everything that is overdue. That finds what other polls miss, such as a dead node's
/// feeds.
pub(super) const SWEEP_INTERVAL: Duration = Duration::from_secs(5);
/// A sweep of a long backlog is slow, so sweeps may take only one part in this many of the time.
const SWEEP_SHARE: u32 = 50;
/// How long a free slot waits for others to become free, since claiming many feeds costs little more than
/// one.
const CLAIM_DELAY: Duration = Duration::from_millis(3);
const PAGE_SIZE: u64 = 2048;

/// Runs the tasks of one node.
pub struct Scheduler<W> {
    pub(super) backend: Arc<W>,
    pub(super) queue: RunQueue,
    sender: mpsc::UnboundedSender<(FeedNo, TaskEvent)>,
    /// The run queue bounds this channel, because each running task sends at most three events.
    events: mpsc::UnboundedReceiver<(FeedNo, TaskEvent)>,
    cancel: CancellationToken,
    seen_due: Time,
    seen_request: i64,
    next_sweep: Instant,
    /// While the database is failing, nothing starts before this time.
    resume_at: Instant,
    pub(super) backoff: Backoff,
    /// In a burst, the feeds that have not been scanned yet.
    pub(super) unscanned: Option<HashSet<FeedNo>>,
    pub(super) totals: BurstTotals,
}

/// The totals of a burst.
#[derive(Default)]
pub struct BurstTotals {
    /// How many scans ended in each way.
    pub outcomes: BTreeMap<Outcome, u64>,
    /// The sum of the scans' counts.
    pub stats: Stats,
    /// How many feeds the burst gave up on.
    pub unscanned: usize,
}

enum TaskEvent {
    Downloaded(Option<Duration>),
    HandedOff,
    Finished(Result<TaskSummary, Error>),
}

impl<W: SchedulerBackend> Scheduler<W> {
    /// A scheduler that has not started. It lowers `concurrency` if the limit on open files requires that.
    pub fn new(backend: Arc<W>) -> Self {
        let mut limits = backend.config().0.clone();
        let concurrency = feedmill_fetch::fit_concurrency(limits.concurrency);
        if concurrency < std::mem::replace(&mut limits.concurrency, concurrency) {
            let hint = "raise it with `ulimit -n` or LimitNOFILE, or lower `concurrency` under [fetch]";
            tracing::warn!(hint, "the limit on open files allows only {concurrency} downloads at once");
        }
        #[expect(clippy::disallowed_methods, reason = "the run queue bounds the number of events")]
        let (sender, events) = mpsc::unbounded_channel();
        Scheduler {
            queue: RunQueue::new(limits),
            backend,
            sender,
            events,
            cancel: CancellationToken::new(),
            seen_due: AT_ONCE,
            seen_request: 0,
            next_sweep: Instant::now(),
            resume_at: Instant::now(),
            backoff: Backoff::new("scanning"),
            unscanned: None,
            totals: BurstTotals::default(),
        }
    }

    /// Keeps feeds fresh until `stop` is cancelled, and then lets the running tasks finish.
    pub async fn run(mut self, stop: &CancellationToken) {
        let forever = async {
            let mut next_poll = Instant::now();
            loop {
                self.tick(&mut next_poll).await;
            }
        };
        stop.run_until_cancelled(forever).await;
        self.drain().await;
    }

    /// Waits for something to happen, and starts whatever can start.
    pub(super) async fn tick(&mut self, next_poll: &mut Instant) {
        let is_poll_due = tokio::select! {
            Some((feed, event)) = self.events.recv() => {
                self.handle(feed, event);
                if self.queue.waiting() > 0 && self.queue.running() > 1 {
                    sleep(CLAIM_DELAY).await;
                }
                Instant::now() >= *next_poll
            }
            () = self.backend.woken() => true,
            () = sleep_until(*next_poll) => true,
        };
        if is_poll_due {
            *next_poll = Instant::now() + TICK;
            self.backend.ticked(self.queue.running(), self.queue.waiting());
        }
        if Instant::now() < self.resume_at {
            return;
        }
        let polled = if is_poll_due { self.poll().await } else { Ok(()) };
        match polled {
            Ok(()) => self.start().await,
            Err(error) => self.back_off(&error),
        }
    }

    pub(super) async fn poll(&mut self) -> Result<(), Error> {
        let (started, now, backend) = (Instant::now(), self.backend.now(), Arc::clone(&self.backend));
        let is_sweep = started >= self.next_sweep;
        if is_sweep {
            (self.seen_due, self.seen_request) = (AT_ONCE, 0);
            // A lease outlives its task if the database failed just when the task ended.
            let mut idle = backend.leased().await?;
            idle.retain(|feed| !self.queue.is_running(*feed));
            if !idle.is_empty() {
                backend.release(&idle).await?;
            }
            self.queue.shrink();
        }
        loop {
            let page = backend.requested(self.seen_request, PAGE_SIZE).await?;
            for due in &page {
                self.queue.offer(due.feed, &due.host, (if due.in_window { now } else { AT_ONCE }, due.rank));
                self.seen_request = due.rank;
            }
            if (page.len() as u64) < PAGE_SIZE {
                break;
            }
        }
        // The clock may have been set back.
        let mut after = (self.seen_due.min(now - POLL_OVERLAP).0, -1);
        while self.unscanned.is_none() {
            let page = backend.due(after, now, PAGE_SIZE).await?;
            for due in &page {
                self.queue.offer(due.feed, &due.host, (Time(due.rank), 0));
                after = (due.rank, due.feed);
            }
            if (page.len() as u64) < PAGE_SIZE {
                break;
            }
        }
        self.seen_due = now - POLL_OVERLAP;
        // With nothing to do, no task would show that the database is back.
        if self.queue.running() + self.queue.waiting() == 0 {
            self.backoff.succeeded();
        }
        if is_sweep {
            self.next_sweep = Instant::now() + SWEEP_INTERVAL.max(started.elapsed() * SWEEP_SHARE);
        }
        Ok(())
    }

    async fn start(&mut self) {
        loop {
            while let Ok((feed, event)) = self.events.try_recv() {
                self.handle(feed, event);
            }
            if self.backend.outbox_is_full() || Instant::now() < self.resume_at {
                return;
            }
            let now = self.backend.now();
            let feeds: Vec<FeedNo> = std::iter::from_fn(|| self.queue.start(now)).collect();
            if feeds.is_empty() || self.claim(&feeds, now).await {
                return;
            }
        }
    }

    /// Leases and runs `feeds`, and says whether all of them started.
    async fn claim(&mut self, feeds: &[FeedNo], now: Time) -> bool {
        let mut unclaimed = Unclaimed { queue: &mut self.queue, feeds: feeds.iter().copied().collect() };
        let is_owed =
            |feed: &FeedNo| self.unscanned.as_ref().is_some_and(|unscanned| unscanned.contains(feed));
        let (owed, others): (Vec<_>, Vec<_>) = feeds.iter().copied().partition(is_owed);
        let (trigger, due_by) =
            if self.unscanned.is_some() { (Trigger::Burst, AT_ONCE) } else { (Trigger::Schedule, now) };
        let mut error = None;
        for (feeds, claim) in [(owed, Claim::Any), (others, Claim::WithWork(due_by))] {
            if feeds.is_empty() {
                continue;
            }
            match self.backend.claim(&feeds, claim).await {
                Ok(leases) => leases.into_iter().for_each(|(feed, lease)| {
                    unclaimed.feeds.remove(&feed);
                    let mut reporter = SlotReporter { feed, sender: self.sender.clone(), slots: [true; 2] };
                    let (backend, cancel) = (Arc::clone(&self.backend), self.cancel.clone());
                    tokio::spawn(async move {
                        let result = backend.run_task(lease, trigger, cancel, &mut reporter).await;
                        reporter.send(TaskEvent::Finished(result));
                    });
                }),
                Err(failed) => error = Some(failed),
            }
        }
        let all_started = unclaimed.feeds.is_empty();
        drop(unclaimed);
        if let Some(error) = error {
            self.back_off(&error);
        }
        all_started
    }

    fn handle(&mut self, feed: FeedNo, event: TaskEvent) {
        let result = match event {
            TaskEvent::Downloaded(pause) => return self.queue.downloaded(feed, pause, self.backend.now()),
            TaskEvent::HandedOff => return self.queue.handed_off(feed),
            TaskEvent::Finished(result) => result,
        };
        match result {
            Ok(TaskSummary { task, outcome, stats, has_more }) => {
                self.backoff.succeeded();
                if task == Task::Scan {
                    *self.totals.outcomes.entry(outcome).or_default() += 1;
                    self.totals.stats += stats;
                    self.unscanned.as_mut().map(|unscanned| unscanned.remove(&feed));
                }
                if has_more {
                    self.queue.offer(feed, "", (AT_ONCE, 0));
                }
            }
            // The feed still has its work, which the next sweep finds.
            Err(error) if matches!(error.code, Code::Busy | Code::Cancelled) => {
                self.next_sweep = self.next_sweep.min(Instant::now() + TICK);
            }
            Err(error) => self.back_off(&error),
        }
        self.queue.finished(feed);
    }

    fn back_off(&mut self, error: &Error) {
        if Instant::now() >= self.resume_at {
            self.resume_at = Instant::now() + self.backoff.failed(error);
        }
        self.next_sweep = self.resume_at;
    }

    /// Lets running tasks finish until the deadline, and then cancels the rest, which changes nothing.
    pub(super) async fn drain(&mut self) {
        const GRACE: Duration = Duration::from_secs(3);
        for deadline in [self.backend.config().1.drain.0, GRACE] {
            let finish = async {
                while self.queue.running() > 0
                    && let Some((feed, event)) = self.events.recv().await
                {
                    self.handle(feed, event);
                }
            };
            let _ = timeout(deadline, finish).await;
            self.cancel.cancel();
        }
    }
}

/// Feeds that the run queue counts as running but that have no task. Dropping this frees their slots, also if
/// the claim is cancelled part-way.
struct Unclaimed<'a> {
    queue: &'a mut RunQueue,
    feeds: HashSet<FeedNo>,
}

impl Drop for Unclaimed<'_> {
    fn drop(&mut self) {
        self.feeds.iter().for_each(|feed| self.queue.finished(*feed));
    }
}

struct SlotReporter {
    feed: FeedNo,
    sender: mpsc::UnboundedSender<(FeedNo, TaskEvent)>,
    /// Whether the task still holds its host's slot, and its download slot.
    slots: [bool; 2],
}

impl SlotReporter {
    fn send(&self, event: TaskEvent) {
        let _ = self.sender.send((self.feed, event));
    }
}

impl DownloadSlots for SlotReporter {
    fn downloaded(&mut self, pause_host: Option<Duration>) {
        if std::mem::take(&mut self.slots[0]) {
            self.send(TaskEvent::Downloaded(pause_host));
        }
    }

    fn handed_off(&mut self) {
        if std::mem::take(&mut self.slots[1]) {
            self.send(TaskEvent::HandedOff);
        }
    }
}
