//! The loop that finds work, opens leases for it and runs it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use feedmill_model::{Code, Error, Outcome, Stats, Time};
use feedmill_store::{
    Busy, Delay, DownloadClass, Due, FeedNo, Opened, RequestKind, ShardSet, Share, Task, Wanted,
};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::backend::{Listing, Opening, Report, SchedulerBackend, SchedulerStatus};
use super::events::{SlotReporter, TaskEvent, TaskSummary};
use super::queue::{Deferral, Deferred, Priority, RAMP_INTERVAL, RunQueue, Work};
use super::running::RunningTasks;
use super::slot_requests::{GrantedSlots, SlotRequest, SlotRequests};
use super::timetable::Timetable;
use crate::Backoff;
use crate::query::LATE_AFTER;
use crate::scan::{Control, Trigger};

/// How often the scheduler looks for work.
pub(super) const TICK: Duration = Duration::from_millis(200);
/// How often it compares its shards and its claims with the database.
const REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// How often it reads every request. On PostgreSQL one may be committed after a later one, and so be missed at first.
pub(super) const SWEEP_INTERVAL: Duration = Duration::from_secs(5);
/// Both are slow with a long backlog, so each may take only one part in this many of the time.
const UPKEEP_SHARE: u32 = 50;
/// How long a free slot waits for others to become free, since opening many leases costs little more than one.
const OPEN_DELAY: Duration = Duration::from_millis(3);
const PAGE_SIZE: u64 = 2048;
const REPORTED_PAUSES: usize = 1000;

/// Runs the tasks of one node.
pub struct Scheduler<W> {
    pub(super) backend: Arc<W>,
    timetable: Timetable,
    pub(super) queue: RunQueue,
    pub(super) deferred: Deferred,
    /// The feeds that have their slots, and whose leases are being opened.
    starting: BTreeSet<FeedNo>,
    tasks: RunningTasks,
    sender: mpsc::UnboundedSender<(FeedNo, TaskEvent)>,
    /// The run queue bounds this channel, because each running task sends at most three events.
    events: mpsc::UnboundedReceiver<(FeedNo, TaskEvent)>,
    /// The other downloads that wait in the run queue, under negative numbers that no feed has.
    slot_requests: BTreeMap<FeedNo, SlotRequest>,
    last_slot_request: FeedNo,
    progress_at: Instant,
    moved_at: Instant,
    seen_request: i64,
    next_sweep: Instant,
    next_report: Instant,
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

    fn queue_slot_requests(&mut self) {
        for request in self.backend.slot_requests().map(SlotRequests::take).unwrap_or_default() {
            self.last_slot_request -= 1;
            let work = Work {
                host: request.host.as_str().into(),
                class: DownloadClass::Small,
                priority: Priority::Command(self.seen_request),
                request: None,
                due_at: None,
                is_foreign: false,
            };
            self.queue.offer(self.last_slot_request, work);
            self.slot_requests.insert(self.last_slot_request, request);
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

    fn offer_work(&mut self, feed: FeedNo, work: Work) {
        if let Some(work) = self.deferred.absorb(feed, work) {
            self.queue.offer(feed, work);
        }
    }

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
                Instant::now() + REPORT_INTERVAL.max(started.elapsed() * UPKEEP_SHARE).min(SWEEP_INTERVAL);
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
    async fn hand_over(&mut self, report: Report) -> Result<(), Error> {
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
            self.next_sweep = Instant::now() + SWEEP_INTERVAL.max(started.elapsed() * UPKEEP_SHARE);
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
            let opened = self.open(now).await;
            if opened.is_ok() && self.queue.running() == running && self.starting.is_empty() {
                return;
            }
            // The slots of the feeds that did not start are free for others.
            for feed in std::mem::take(&mut self.starting) {
                let again = self.queue.running_work(feed).filter(|_| opened.is_err()).cloned();
                if again.is_none() {
                    self.deferred.clear(feed);
                }
                self.requeue(feed, again);
            }
            if let Err(error) = opened {
                self.back_off(&error);
            }
        }
    }

    /// Opens leases on the feeds in `starting` and runs them. It leaves there those that have nothing to do here.
    async fn open(&mut self, now: Time) -> Result<(), Error> {
        let backend = Arc::clone(&self.backend);
        if backend.outbox_is_full() {
            for feed in backend.with_unsent_messages(&Vec::from_iter(self.starting.iter().copied())).await? {
                self.starting.remove(&feed);
                self.defer(feed, Deferral::Backlog);
            }
        }
        let mut groups: BTreeMap<Way, Vec<FeedNo>> = BTreeMap::new();
        for feed in &self.starting {
            self.way_of(*feed).into_iter().for_each(|way| groups.entry(way).or_default().push(*feed));
        }
        for (way, feeds) in groups {
            let opened = backend.open(&feeds, way.opening(now)).await?;
            self.backoff.succeeded();
            for opened in opened {
                match opened {
                    Opened::Lease(lease) => self.spawn(lease),
                    Opened::NotDue(due) => self.timetable.add(due),
                    Opened::Taken(feed) => {
                        self.starting.remove(&feed);
                        self.defer(feed, Deferral::Taken);
                    }
                }
            }
        }
        Ok(())
    }

    /// It is `None` for a feed whose shard has gone to another node since it was queued.
    fn way_of(&self, feed: FeedNo) -> Option<Way> {
        match &self.unscanned {
            Some(unscanned) if unscanned.contains(&feed) => Some(Way::Unscanned),
            Some(_) => Some(Way::Requested),
            None if self.timetable.shards().has(feed) => Some(Way::Own),
            None => self.queue.running_work(feed)?.is_foreign.then_some(Way::Foreign),
        }
    }

    fn spawn(&mut self, mut lease: W::Lease) {
        let feed = W::feed_of(&lease);
        let Some(work) = self.queue.running_work(feed) else { return };
        self.starting.remove(&feed);
        // The feed was queued without a host slot, but its next task turns out to be a download.
        if !work.may_download() && !W::avoid_download(&mut lease) {
            return self.requeue(feed, Some(Work { request: Some(RequestKind::Scan), ..work.clone() }));
        }
        let trigger = if self.unscanned.is_some() { Trigger::Burst } else { Trigger::Schedule };
        let control = Control::default();
        let backend = Arc::clone(&self.backend);
        let mut reporter = SlotReporter::new(feed, self.sender.clone());
        self.tasks.started(feed, work.class, control.clone());
        tokio::spawn(async move {
            let result = backend.run_task(lease, trigger, control, &mut reporter).await;
            reporter.send(TaskEvent::Finished(result));
        });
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
            Ok(summary) => self.task_ended(feed, work, summary),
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
    fn defer(&mut self, feed: FeedNo, reason: Deferral) {
        if let Some(work) = self.queue.running_work(feed) {
            self.deferred.defer(feed, work.clone(), reason);
        }
        self.requeue(feed, None);
    }

    /// Takes a feed out of the running ones, and queues its `next` work and any that has come for it meanwhile.
    fn requeue(&mut self, feed: FeedNo, next: Option<Work>) {
        let later = self.queue.finished(feed);
        next.into_iter().chain(later).for_each(|work| self.offer_work(feed, work));
    }

    fn back_off(&mut self, error: &Error) {
        if Instant::now() >= self.resume_at {
            self.resume_at = Instant::now() + self.backoff.failed(error);
        }
    }

    /// Lets running tasks finish until the deadline, and then cancels the rest, which changes nothing.
    pub(super) async fn drain(&mut self) {
        const GRACE: Duration = Duration::from_secs(3);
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
            && let Ok(Some((feed, event))) = tokio::time::timeout_at(deadline, self.events.recv()).await
        {
            self.handle(feed, event);
        }
    }
}

/// Why this node works on a feed, which decides how it opens the lease.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Way {
    /// It is in one of the node's shards.
    Own,
    /// Its owner has declined it.
    Foreign,
    /// A burst has yet to scan it.
    Unscanned,
    /// A burst serves its requests.
    Requested,
}

impl Way {
    fn opening(self, now: Time) -> Opening {
        match self {
            Way::Own => Opening::Unclaimed(Wanted::Scheduled(now)),
            Way::Foreign => Opening::Claimed(Wanted::WithWork(now)),
            Way::Unscanned => Opening::Unclaimed(Wanted::Any),
            Way::Requested => Opening::Unclaimed(Wanted::WithWork(Time(i64::MIN))),
        }
    }
}
