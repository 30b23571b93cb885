//! Feeds that have work but must not start yet, each for a reason of its own that leaves the others free to run.

use std::collections::HashMap;
use std::time::Duration;

use feedmill_model::{Error, Time};
use feedmill_store::{Delay, FeedNo};
use tokio::time::Instant;

use super::run_queue::Work;

#[derive(Clone)]
pub enum Deferral {
    /// The outbox is full, and some of its messages are this feed's.
    Backlog,
    /// The feed's task could not be committed.
    Failed(Error),
    /// The feed needs a variable that this process lacks, so it is left to the other nodes.
    UnsetVariable,
    /// Another process is working on the feed, or has written it during the task.
    Taken,
}

impl Deferral {
    /// The delay after the feed has been deferred for this reason `earlier` times in a row.
    fn delay(&self, earlier: u32) -> Duration {
        let (first, factor, longest): (u64, u64, u64) = match self {
            Deferral::Backlog => (200, 2, 3_200),
            Deferral::Failed(_) => (250, 4, 300_000),
            Deferral::Taken => (100, 2, 1_000),
            Deferral::UnsetVariable => (600_000, 1, 600_000),
        };
        Duration::from_millis(first.saturating_mul(factor.saturating_pow(earlier)).min(longest))
    }
}

#[derive(Default)]
pub struct Deferred(HashMap<FeedNo, DeferredFeed>);

struct DeferredFeed {
    work: Work,
    reason: Deferral,
    times: u32,
    /// `None` while the feed is being tried again.
    until: Option<Instant>,
}

impl Deferred {
    pub fn defer(&mut self, feed: FeedNo, work: Work, reason: Deferral) {
        let is_same = |earlier: &DeferredFeed| {
            std::mem::discriminant(&earlier.reason) == std::mem::discriminant(&reason)
        };
        let times = self.0.remove(&feed).filter(is_same).map_or(0, |earlier| earlier.times.saturating_add(1));
        let until = Some(Instant::now() + reason.delay(times));
        self.0.insert(feed, DeferredFeed { work, reason, times, until });
    }

    /// Keeps new work for later if its feed is deferred, and otherwise returns it.
    pub fn absorb(&mut self, feed: FeedNo, work: Work) -> Option<Work> {
        match self.0.get_mut(&feed).filter(|deferred| deferred.until.is_some()) {
            Some(deferred) => deferred.work = deferred.work.and(work),
            None => return Some(work),
        }
        None
    }

    /// The feeds whose delay has passed. Their count of attempts is kept until they are [`cleared`](Self::clear).
    pub fn take_due(&mut self) -> impl Iterator<Item = (FeedNo, Work)> {
        let now = Instant::now();
        self.0.iter_mut().filter_map(move |(feed, deferred)| {
            deferred.until.take_if(|until| *until <= now).map(|_| (*feed, deferred.work.clone()))
        })
    }

    /// The feeds that this node has declined, and the others that were due before `time`.
    pub fn delays(&self, time: Time) -> impl Iterator<Item = (FeedNo, Delay)> {
        self.0.iter().filter_map(move |(feed, deferred)| match deferred.reason {
            Deferral::UnsetVariable if !deferred.work.is_foreign => Some((*feed, Delay::Declined)),
            Deferral::UnsetVariable | Deferral::Taken => None,
            Deferral::Backlog | Deferral::Failed(_) => {
                deferred.work.due_at.filter(|at| *at < time).map(|_| (*feed, Delay::Late))
            }
        })
    }

    pub fn clear(&mut self, feed: FeedNo) {
        if !self.0.is_empty() {
            self.0.remove(&feed);
        }
    }

    /// How many feeds wait for their own messages to leave the outbox.
    pub fn backlogged(&self) -> usize {
        self.0
            .values()
            .filter(|deferred| deferred.until.is_some() && matches!(deferred.reason, Deferral::Backlog))
            .count()
    }

    /// The error of some feed whose task still cannot be committed.
    pub fn error(&self) -> Option<&Error> {
        self.0.values().find_map(|deferred| match &deferred.reason {
            Deferral::Failed(error) => Some(error),
            Deferral::Backlog | Deferral::UnsetVariable | Deferral::Taken => None,
        })
    }

    pub fn shrink(&mut self) {
        self.0.shrink_to(2 * self.0.len());
    }
}
