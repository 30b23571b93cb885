//! The loop that polls the database for work, leases it and runs it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use feedmill_model::{Code, Error, Outcome, Stats, Time};
use feedmill_store::{Claim, DownloadClass, Due, FeedNo, RequestKind, Task};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::backend::{SchedulerBackend, SchedulerStatus};
use super::deferred::{Deferred, Reason};
use super::events::TaskSummary;
use super::events::{SlotReporter, TaskEvent};
use super::run_queue::{RunQueue, Work};
use super::running::RunningTasks;
use super::slot_requests::{GrantedSlots, SlotRequest, SlotRequests};
use super::turns::Priority;
use crate::Backoff;
use crate::scan::{Control, Trigger};

/// A time before every deadline.
const EARLIEST: Time = Time(i64::MIN);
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
    /// The feeds that have their slots and are being claimed.
    starting: BTreeSet<FeedNo>,
    tasks: RunningTasks,
    /// The other downloads that wait in the run queue, under negative numbers that no feed has.
    slot_requests: BTreeMap<FeedNo, SlotRequest>,
    last_slot_request: FeedNo,
    pub(super) deferred: Deferred,
    /// The feeds that the database records as waiting long for a core.
    waiting_long: Vec<FeedNo>,
    progress_at: Instant,
    moved_at: Instant,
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
            starting: BTreeSet::new(),
            tasks: RunningTasks::default(),
            slot_requests: BTreeMap::new(),
            last_slot_request: 0,
            deferred: Deferred::default(),
            waiting_long: Vec::new(),
            progress_at: Instant::now(),
            moved_at: Instant::now(),
            seen_due: EARLIEST,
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
            self.tasks.preempt(|crawling| self.queue.surplus(crawling));
            self.queue_slot_requests();
            self.report_status();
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

    fn queue_slot_requests(&mut self) {
        for request in self.backend.slot_requests().map(SlotRequests::take).unwrap_or_default() {
            self.last_slot_request -= 1;
            let (no, host) = (self.last_slot_request, request.host.as_str().into());
            let priority = Priority::Command(self.seen_request);
            self.queue.offer(no, Work { host, class: DownloadClass::Small, priority, request: None });
            self.slot_requests.insert(no, request);
        }
    }

    fn grant_slot_requests(&mut self) {
        while let Some((no, request)) =
            self.starting.first().and_then(|no| self.slot_requests.remove_entry(no))
        {
            self.starting.remove(&no);
            // It could not be started again, so it is marked as slow, which is never preempted.
            self.tasks.started(no, DownloadClass::Slow, request.control);
            let _ = request.grant.send(GrantedSlots(SlotReporter::new(no, self.sender.clone())));
        }
    }

    fn report_status(&mut self) {
        let error = self.backoff.error().or(self.deferred.error()).cloned();
        if !self.tasks.are_stuck() {
            self.moved_at = Instant::now();
            if error.is_none() {
                self.progress_at = self.moved_at;
            }
        }
        let (running, waiting) = (self.queue.running(), self.queue.waiting() + self.deferred.backlogged());
        self.backend.ticked(SchedulerStatus {
            running,
            waiting,
            long_downloads: self.tasks.long_downloads(),
            error,
            progress_at: self.progress_at,
            moved_at: self.moved_at,
        });
    }

    pub(super) fn offer(&mut self, due: &Due) {
        self.offer_work(due.feed, Work::new(due));
    }

    fn offer_work(&mut self, feed: FeedNo, work: Work) {
        if let Some(work) = self.deferred.absorb(feed, work) {
            self.queue.offer(feed, work);
        }
    }

    pub(super) async fn poll(&mut self) -> Result<(), Error> {
        let (started, now, backend) = (Instant::now(), self.backend.now(), Arc::clone(&self.backend));
        let is_sweep = started >= self.next_sweep;
        if is_sweep {
            (self.seen_due, self.seen_request) = (EARLIEST, 0);
            // A lease outlives its task if the database failed just when the task ended.
            let mut idle = backend.leased().await?;
            idle.retain(|feed| self.queue.running_work(*feed).is_none());
            if !idle.is_empty() {
                backend.release(&idle).await?;
            }
            let waiting_long = self.tasks.waiting_long();
            if waiting_long != self.waiting_long {
                backend.set_waiting(&waiting_long).await?;
                self.waiting_long = waiting_long;
            }
            self.queue.shrink();
            self.tasks.shrink();
            self.deferred.shrink();
        }
        self.deferred.take_due().for_each(|(feed, work)| self.queue.offer(feed, work));
        loop {
            let page = backend.requested(self.seen_request, PAGE_SIZE).await?;
            for due in &page {
                self.offer(due);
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
                self.offer(due);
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
            if Instant::now() < self.resume_at {
                return;
            }
            let now = self.backend.now();
            self.starting.extend(std::iter::from_fn(|| self.queue.start(now)));
            self.grant_slot_requests();
            if self.starting.is_empty() {
                return;
            }
            let running = self.queue.running();
            let claimed = self.claim(now).await;
            if claimed.is_ok() && self.queue.running() == running && self.starting.is_empty() {
                return;
            }
            // The slots of the feeds that did not start are free for others.
            for feed in std::mem::take(&mut self.starting) {
                if claimed.is_ok() {
                    self.deferred.clear(feed)
                } else {
                    self.deferred.rearm(feed)
                }
                self.finish(feed, None);
            }
            if let Err(error) = claimed {
                self.back_off(&error);
            }
        }
    }

    /// Leases and runs the feeds in `starting`, and leaves there those that it could not.
    async fn claim(&mut self, now: Time) -> Result<(), Error> {
        let backend = Arc::clone(&self.backend);
        if backend.outbox_is_full() {
            for feed in backend.with_unsent_messages(&Vec::from_iter(self.starting.iter().copied())).await? {
                self.starting.remove(&feed);
                self.finish(feed, Some(Reason::Backlog));
            }
        }
        let is_owed =
            |feed: &FeedNo| self.unscanned.as_ref().is_some_and(|unscanned| unscanned.contains(feed));
        let (owed, others): (Vec<_>, Vec<_>) = self.starting.iter().copied().partition(is_owed);
        let (trigger, due_by) =
            if self.unscanned.is_some() { (Trigger::Burst, EARLIEST) } else { (Trigger::Schedule, now) };
        for (feeds, claim) in [(owed, Claim::Any), (others, Claim::WithWork(due_by))] {
            let leases = if feeds.is_empty() { Vec::new() } else { backend.claim(&feeds, claim).await? };
            if !leases.is_empty() {
                self.backoff.succeeded();
            }
            for (feed, lease) in leases {
                let Some(work) = self.queue.running_work(feed) else { continue };
                // The feed was queued without a host slot, but its next task turns out to be a download. The sweep
                // releases the lease, and finds the feed's work again.
                if !work.may_download() && W::downloads(&lease) {
                    self.sweep_soon();
                    continue;
                }
                let (control, backend) = (Control::default(), Arc::clone(&backend));
                let mut reporter = SlotReporter::new(feed, self.sender.clone());
                self.tasks.started(feed, work.class, control.clone());
                self.starting.remove(&feed);
                tokio::spawn(async move {
                    let result = backend.run_task(lease, trigger, control, &mut reporter).await;
                    reporter.send(TaskEvent::Finished(result));
                });
            }
        }
        Ok(())
    }

    fn handle(&mut self, feed: FeedNo, event: TaskEvent) {
        let result = match event {
            TaskEvent::Downloaded(pause) => {
                self.tasks.downloaded(feed);
                return self.queue.downloaded(feed, pause, self.backend.now());
            }
            TaskEvent::HandedOff => return self.queue.handed_off(feed),
            TaskEvent::Finished(result) => result,
        };
        self.moved_at = Instant::now();
        let was_preempted = self.tasks.finished(feed);
        let Some(work) = self.queue.running_work(feed).cloned() else { return };
        match result {
            Ok(TaskSummary { task, outcome, stats, next_request }) => {
                self.progress_at = Instant::now();
                if task == Task::Scan {
                    *self.totals.outcomes.entry(outcome).or_default() += 1;
                    self.totals.stats += stats;
                    self.unscanned.as_mut().map(|unscanned| unscanned.remove(&feed));
                }
                let next = next_request.map(|request| {
                    let priority = if request == RequestKind::Window {
                        Priority::Window(0)
                    } else {
                        Priority::Command(0)
                    };
                    Work { priority, request: Some(request), ..work }
                });
                self.deferred.clear(feed);
                self.requeue(feed, next);
            }
            Err(error) if error.code == Code::Cancelled && was_preempted => {
                // Work that came meanwhile must not put the feed back among the fast ones.
                let work = self.queue.finished(feed).map_or_else(|| work.clone(), |later| work.and(later));
                self.offer_work(feed, Work { class: DownloadClass::Slow, ..work });
            }
            // The feed still has its work, which the sweep finds.
            Err(error) if matches!(error.code, Code::Busy | Code::Cancelled) => {
                self.deferred.clear(feed);
                self.finish(feed, None);
                self.sweep_soon();
            }
            Err(error) if error.code == Code::BadConfig => self.finish(feed, Some(Reason::UnsetVariable)),
            Err(error) => self.finish(feed, Some(Reason::Failed(error))),
        }
    }

    /// Ends a feed's run without a result. With a `reason`, its work is tried again after a delay.
    fn finish(&mut self, feed: FeedNo, reason: Option<Reason>) {
        if let Some((work, reason)) = self.queue.running_work(feed).zip(reason) {
            self.deferred.defer(feed, work.clone(), reason);
        }
        self.requeue(feed, None);
    }

    /// Takes a feed out of the running ones, and queues its `next` work and any that has come for it meanwhile.
    fn requeue(&mut self, feed: FeedNo, next: Option<Work>) {
        let later = self.queue.finished(feed);
        next.into_iter().chain(later).for_each(|work| self.offer_work(feed, work));
    }

    fn sweep_soon(&mut self) {
        self.next_sweep = self.next_sweep.min(Instant::now() + TICK);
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
        // A claim may have been cancelled part-way, and its feeds have no task to wait for.
        std::mem::take(&mut self.starting).into_iter().for_each(|feed| self.finish(feed, None));
        for deadline in [self.backend.config().1.drain.0, GRACE] {
            let finish = async {
                while self.queue.running() > 0
                    && let Some((feed, event)) = self.events.recv().await
                {
                    self.handle(feed, event);
                }
            };
            let _ = timeout(deadline, finish).await;
            self.tasks.cancel_all();
        }
    }
}
