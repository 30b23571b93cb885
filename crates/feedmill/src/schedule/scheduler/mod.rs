//! The loop that finds work in the database, leases it and runs it.
//!
//! The database is the schedule. Memory holds only what is due, so a restart loses nothing and several
//! nodes need no agreement beyond their leases.

mod burst;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use feedmill_model::{Code, Error, Time};
use feedmill_store::{Claim, FeedNo, Task};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

pub use self::burst::Tally;
use super::lineup::{AT_ONCE, Lineup};
use super::world::{Finished, World};
use crate::daemon::Trouble;
use crate::pipeline::{Slots, Starter};

const TICK: Duration = Duration::from_millis(200);
/// Each look also covers this much before the last, for a due time that was committed a little late.
const OVERLAP: Duration = Duration::from_secs(1);
/// How often everything overdue is read again, for what a look cannot see, such as a dead node's feeds.
const SWEEP: Duration = Duration::from_secs(5);
/// A sweep of a long backlog is slow, and may take only one part in this many of the time.
const SWEEP_SHARE: u32 = 50;
/// How long a freed slot waits for others, since a claim of many feeds costs little more than a claim of one.
const GATHER: Duration = Duration::from_millis(3);
const PAGE: u64 = 2048;

pub struct Scheduler<W> {
    world: Arc<W>,
    lineup: Lineup,
    sender: mpsc::UnboundedSender<(FeedNo, Step)>,
    /// Bounded by the lineup: each running job sends three steps at most.
    steps: mpsc::UnboundedReceiver<(FeedNo, Step)>,
    cancel: CancellationToken,
    seen_due: Time,
    seen_request: i64,
    next_sweep: Instant,
    /// Nothing starts before this, while the database is failing.
    resume_at: Instant,
    trouble: Trouble,
    /// In a burst, the feeds that have not been scanned yet.
    unscanned: Option<HashSet<FeedNo>>,
    tally: Tally,
}

enum Step {
    Downloaded(Option<Duration>),
    HandedOff,
    Finished(Result<Finished, Error>),
}

impl<W: World> Scheduler<W> {
    pub fn new(world: Arc<W>) -> Self {
        let mut limits = world.config().0.clone();
        let concurrency = feedmill_fetch::fit_concurrency(limits.concurrency);
        if concurrency < std::mem::replace(&mut limits.concurrency, concurrency) {
            let hint = "raise it with `ulimit -n` or LimitNOFILE, or lower `concurrency` under [fetch]";
            tracing::warn!(hint, "the limit on open files allows only {concurrency} downloads at once");
        }
        let (sender, steps) = mpsc::unbounded_channel();
        Scheduler {
            lineup: Lineup::new(limits),
            world,
            sender,
            steps,
            cancel: CancellationToken::new(),
            seen_due: AT_ONCE,
            seen_request: 0,
            next_sweep: Instant::now(),
            resume_at: Instant::now(),
            trouble: Trouble::new("scanning"),
            unscanned: None,
            tally: Tally::default(),
        }
    }

    /// Keeps feeds fresh until `stop`, then drains.
    pub async fn run(mut self, stop: &CancellationToken) {
        let forever = async {
            let mut next_look = Instant::now();
            loop {
                self.turn(&mut next_look).await;
            }
        };
        stop.run_until_cancelled(forever).await;
        self.drain().await;
    }

    /// Waits for something to happen, and starts whatever can start.
    async fn turn(&mut self, next_look: &mut Instant) {
        let is_looking = tokio::select! {
            Some((feed, step)) = self.steps.recv() => {
                self.note(feed, step);
                if self.lineup.waiting() > 0 && self.lineup.running() > 1 {
                    sleep(GATHER).await;
                }
                Instant::now() >= *next_look
            }
            () = self.world.woken() => true,
            () = sleep_until(*next_look) => true,
        };
        if is_looking {
            *next_look = Instant::now() + TICK;
            self.world.turned(self.lineup.running(), self.lineup.waiting());
        }
        if Instant::now() < self.resume_at {
            return;
        }
        let looked = if is_looking { self.look().await } else { Ok(()) };
        match looked {
            Ok(()) => self.start().await,
            Err(error) => self.back_off(&error),
        }
    }

    async fn look(&mut self) -> Result<(), Error> {
        let (started, now, world) = (Instant::now(), self.world.now(), Arc::clone(&self.world));
        let is_sweep = started >= self.next_sweep;
        if is_sweep {
            (self.seen_due, self.seen_request) = (AT_ONCE, 0);
            // A lease outlives its job when the database failed just then.
            let mut idle = world.leased().await?;
            idle.retain(|feed| !self.lineup.is_running(*feed));
            if !idle.is_empty() {
                world.release(&idle).await?;
            }
            self.lineup.shrink();
        }
        loop {
            let page = world.requested(self.seen_request, PAGE).await?;
            for due in &page {
                self.lineup.offer(due.feed, &due.host, (if due.in_window { now } else { AT_ONCE }, due.rank));
                self.seen_request = due.rank;
            }
            if (page.len() as u64) < PAGE {
                break;
            }
        }
        // The clock may have been set back.
        let mut after = (self.seen_due.min(now - OVERLAP).0, -1);
        while self.unscanned.is_none() {
            let page = world.due(after, now, PAGE).await?;
            for due in &page {
                self.lineup.offer(due.feed, &due.host, (Time(due.rank), 0));
                after = (due.rank, due.feed);
            }
            if (page.len() as u64) < PAGE {
                break;
            }
        }
        self.seen_due = now - OVERLAP;
        // With nothing to do, no job would show that the database is back.
        if self.lineup.running() + self.lineup.waiting() == 0 {
            self.trouble.end();
        }
        if is_sweep {
            self.next_sweep = Instant::now() + SWEEP.max(started.elapsed() * SWEEP_SHARE);
        }
        Ok(())
    }

    async fn start(&mut self) {
        loop {
            while let Ok((feed, step)) = self.steps.try_recv() {
                self.note(feed, step);
            }
            if self.world.outbox_is_full() || Instant::now() < self.resume_at {
                return;
            }
            let now = self.world.now();
            let feeds: Vec<FeedNo> = std::iter::from_fn(|| self.lineup.start(now)).collect();
            if feeds.is_empty() || self.claim(&feeds, now).await {
                return;
            }
        }
    }

    /// Leases and runs `feeds`, and says whether all of them started.
    async fn claim(&mut self, feeds: &[FeedNo], now: Time) -> bool {
        let mut unclaimed = Unclaimed { lineup: &mut self.lineup, feeds: feeds.iter().copied().collect() };
        let is_owed =
            |feed: &FeedNo| self.unscanned.as_ref().is_some_and(|unscanned| unscanned.contains(feed));
        let (owed, others): (Vec<_>, Vec<_>) = feeds.iter().copied().partition(is_owed);
        let (by, due_by) =
            if self.unscanned.is_some() { (Starter::Burst, AT_ONCE) } else { (Starter::Schedule, now) };
        let mut error = None;
        for (feeds, claim) in [(owed, Claim::Any), (others, Claim::WithWork(due_by))] {
            if feeds.is_empty() {
                continue;
            }
            match self.world.claim(&feeds, claim).await {
                Ok(leases) => leases.into_iter().for_each(|(feed, lease)| {
                    unclaimed.feeds.remove(&feed);
                    let mut reporter = Reporter { feed, sender: self.sender.clone(), slots: [true; 2] };
                    let (world, cancel) = (Arc::clone(&self.world), self.cancel.clone());
                    tokio::spawn(async move {
                        let result = world.work(lease, by, cancel, &mut reporter).await;
                        reporter.send(Step::Finished(result));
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

    fn note(&mut self, feed: FeedNo, step: Step) {
        let result = match step {
            Step::Downloaded(pause) => return self.lineup.downloaded(feed, pause, self.world.now()),
            Step::HandedOff => return self.lineup.handed_off(feed),
            Step::Finished(result) => result,
        };
        match result {
            Ok(Finished { task, outcome, stats, has_more }) => {
                self.trouble.end();
                if task == Task::Scan {
                    *self.tally.outcomes.entry(outcome).or_default() += 1;
                    self.tally.stats += stats;
                    self.unscanned.as_mut().map(|unscanned| unscanned.remove(&feed));
                }
                if has_more {
                    self.lineup.offer(feed, "", (AT_ONCE, 0));
                }
            }
            // The feed still has its work, which the next sweep finds.
            Err(error) if matches!(error.code, Code::Busy | Code::Cancelled) => {
                self.next_sweep = self.next_sweep.min(Instant::now() + TICK);
            }
            Err(error) => self.back_off(&error),
        }
        self.lineup.finished(feed);
    }

    fn back_off(&mut self, error: &Error) {
        if Instant::now() >= self.resume_at {
            self.resume_at = Instant::now() + self.trouble.note(error);
        }
        self.next_sweep = self.resume_at;
    }

    /// Lets running jobs finish until the deadline. The rest are stopped, which changes nothing.
    async fn drain(&mut self) {
        const GRACE: Duration = Duration::from_secs(3);
        for deadline in [self.world.config().1.drain.0, GRACE] {
            let finish = async {
                while self.lineup.running() > 0
                    && let Some((feed, step)) = self.steps.recv().await
                {
                    self.note(feed, step);
                }
            };
            let _ = timeout(deadline, finish).await;
            self.cancel.cancel();
        }
    }
}

/// Feeds that the lineup counts as running but that have no job, also when the claim is dropped part-way.
struct Unclaimed<'a> {
    lineup: &'a mut Lineup,
    feeds: HashSet<FeedNo>,
}

impl Drop for Unclaimed<'_> {
    fn drop(&mut self) {
        self.feeds.iter().for_each(|feed| self.lineup.finished(*feed));
    }
}

struct Reporter {
    feed: FeedNo,
    sender: mpsc::UnboundedSender<(FeedNo, Step)>,
    /// Whether the job still holds its host's slot, and its download slot.
    slots: [bool; 2],
}

impl Reporter {
    fn send(&self, step: Step) {
        let _ = self.sender.send((self.feed, step));
    }
}

impl Slots for Reporter {
    fn downloaded(&mut self, pause_host: Option<Duration>) {
        if std::mem::take(&mut self.slots[0]) {
            self.send(Step::Downloaded(pause_host));
        }
    }

    fn handed_off(&mut self) {
        if std::mem::take(&mut self.slots[1]) {
            self.send(Step::HandedOff);
        }
    }
}
