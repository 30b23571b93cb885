//! The scheduler's state, and the loop that reacts to ticks and to the events of its tasks.
//!
//! `polling`, `starting`, `stopping` and `burst` each add their steps to the [`Scheduler`].

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use feedmill_model::{Code, Error, Outcome, Stats};
use feedmill_store::{DownloadClass, Due, FeedNo, RequestKind, Task};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::backend::{SchedulerBackend, SchedulerStatus};
use super::events::{TaskEvent, TaskSummary};
use super::queue::{Deferral, Deferred, Priority, RAMP_INTERVAL, RunQueue, Work};
use super::running::RunningTasks;
use super::slot_requests::SlotRequest;
use super::timetable::Timetable;
use crate::Backoff;

/// How often the scheduler looks for work.
pub(super) const TICK: Duration = Duration::from_millis(200);
/// How long a free slot waits for others to become free, since opening many leases costs little more than one.
const OPEN_DELAY: Duration = Duration::from_millis(3);
const REPORTED_PAUSES: usize = 1000;

/// Runs the tasks of one node.
pub struct Scheduler<B> {
    pub(super) backend: Arc<B>,
    pub(super) timetable: Timetable,
    pub(super) queue: RunQueue,
    pub(super) deferred: Deferred,
    /// The feeds that have their slots, and whose leases are being opened.
    pub(super) starting: BTreeSet<FeedNo>,
    pub(super) tasks: RunningTasks,
    pub(super) sender: mpsc::UnboundedSender<(FeedNo, TaskEvent)>,
    /// The run queue bounds this channel, because each running task sends at most three events.
    pub(super) events: mpsc::UnboundedReceiver<(FeedNo, TaskEvent)>,
    /// The other downloads that wait in the run queue, under negative numbers that no feed has.
    pub(super) slot_requests: BTreeMap<FeedNo, SlotRequest>,
    pub(super) last_slot_request: FeedNo,
    progress_at: Instant,
    moved_at: Instant,
    /// The number of the last request that has been listed.
    pub(super) seen_request: i64,
    pub(super) next_sweep: Instant,
    pub(super) next_report: Instant,
    /// While the database is failing, nothing starts before this time.
    pub(super) resume_at: Instant,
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

impl<B: SchedulerBackend> Scheduler<B> {
    /// A scheduler that has not started. It lowers `concurrency` if the limit on open files requires that.
    pub fn new(backend: Arc<B>) -> Self {
        let mut limits = backend.config().0.clone();
        let concurrency = feedmill_fetch::fit_concurrency(limits.concurrency);
        if concurrency < std::mem::replace(&mut limits.concurrency, concurrency) {
            let hint = "raise it with `ulimit -n` or LimitNOFILE, or lower `concurrency` under [fetch]";
            tracing::warn!(hint, "the limit on open files allows only {concurrency} downloads at once");
        }
        #[expect(clippy::disallowed_methods, reason = "the run queue bounds the number of events")]
        let (sender, events) = mpsc::unbounded_channel();
        Scheduler {
            timetable: Timetable::new(backend.config().1.checkpoint.0),
            queue: RunQueue::new(limits),
            backend,
            sender,
            events,
            starting: BTreeSet::new(),
            tasks: RunningTasks::default(),
            slot_requests: BTreeMap::new(),
            last_slot_request: 0,
            deferred: Deferred::default(),
            progress_at: Instant::now(),
            moved_at: Instant::now(),
            next_report: Instant::now(),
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
                    sleep(OPEN_DELAY).await;
                }
                Instant::now() >= *next_poll
            }
            () = self.backend.woken() => true,
            () = sleep_until(*next_poll) => true,
            () = sleep(RAMP_INTERVAL), if self.queue.is_ramping() => false,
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

    fn report_status(&mut self) {
        let error = self.backoff.error().or(self.deferred.error()).cloned();
        if !self.tasks.are_stuck() {
            self.moved_at = Instant::now();
            if error.is_none() {
                self.progress_at = self.moved_at;
            }
        }
        self.backend.ticked(SchedulerStatus {
            running: self.queue.running(),
            waiting: self.queue.waiting() + self.deferred.backlogged(),
            long_downloads: self.tasks.long_downloads(),
            paused_hosts: self.queue.paused_hosts().take(REPORTED_PAUSES).collect(),
            error,
            progress_at: self.progress_at,
            moved_at: self.moved_at,
        });
    }

    pub(super) fn offer(&mut self, due: &Due) {
        self.offer_work(due.feed, Work::new(due));
    }

    pub(super) fn offer_work(&mut self, feed: FeedNo, work: Work) {
        if let Some(work) = self.deferred.absorb(feed, work) {
            self.queue.offer(feed, work);
        }
    }

    pub(super) fn handle(&mut self, feed: FeedNo, event: TaskEvent) {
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
            Ok(summary) => self.task_ended(feed, work, summary),
            // A slot request has no result, and is not tried again.
            Err(_) if feed < 0 => self.requeue(feed, None),
            Err(error) if error.code == Code::Cancelled && was_preempted => {
                // Work that came meanwhile must not put the feed back among the fast ones.
                let work = self.queue.finished(feed).map_or_else(|| work.clone(), |later| work.and(later));
                self.offer_work(feed, Work { class: DownloadClass::Slow, ..work });
            }
            Err(error) if matches!(error.code, Code::Busy | Code::Cancelled) => {
                self.defer(feed, Deferral::Taken)
            }
            Err(error) if error.code == Code::BadConfig => self.defer(feed, Deferral::UnsetVariable),
            Err(error) => self.defer(feed, Deferral::Failed(error)),
        }
    }

    fn task_ended(&mut self, feed: FeedNo, work: Work, summary: TaskSummary) {
        let TaskSummary { task, outcome, stats, next_request, schedule, host } = summary;
        self.progress_at = Instant::now();
        if task == Task::Scan {
            *self.totals.outcomes.entry(outcome).or_default() += 1;
            self.totals.stats += stats;
            self.unscanned.as_mut().map(|unscanned| unscanned.remove(&feed));
        }
        let host = if *work.host == host { Arc::clone(&work.host) } else { host.into() };
        self.timetable.add(Due { feed, host, schedule, request: None });
        let next = next_request.map(|request| {
            let priority =
                if request == RequestKind::Window { Priority::Window(0) } else { Priority::Command(0) };
            Work { priority, request: Some(request), due_at: None, ..work }
        });
        self.deferred.clear(feed);
        self.requeue(feed, next);
    }

    /// Ends a feed's run without a result, and tries its work again after a delay.
    pub(super) fn defer(&mut self, feed: FeedNo, reason: Deferral) {
        if let Some(work) = self.queue.running_work(feed) {
            self.deferred.defer(feed, work.clone(), reason);
        }
        self.requeue(feed, None);
    }

    /// Takes a feed out of the running ones, and queues its `next` work and any that has come for it meanwhile.
    pub(super) fn requeue(&mut self, feed: FeedNo, next: Option<Work>) {
        let later = self.queue.finished(feed);
        next.into_iter().chain(later).for_each(|work| self.offer_work(feed, work));
    }

    pub(super) fn back_off(&mut self, error: &Error) {
        if Instant::now() >= self.resume_at {
            self.resume_at = Instant::now() + self.backoff.failed(error);
        }
    }
}
