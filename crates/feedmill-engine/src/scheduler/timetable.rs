//! The shards that this node owns, and those of their due times that come soon.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::time::Duration;

use feedmill_model::{Error, Time};
use feedmill_store::{DownloadClass, Due, FeedNo, LIST_INTERVAL, Schedule, ShardSet};
use tokio::time::Instant;

use super::backend::{Listing, SchedulerBackend};

/// A list covers this much more than the time until the next one, which may be a little late.
const LIST_MARGIN: Duration = Duration::from_secs(15);
/// After a takeover, the feeds that are really late get this long before those that only look so.
const CATCH_UP: Duration = Duration::from_secs(15);

pub struct Timetable {
    shards: ShardSet,
    /// When the node last got further shards.
    taken_at: Time,
    hints: BinaryHeap<Reverse<Hint>>,
    /// The hints cover the time before this.
    horizon: Time,
    next_list: Instant,
    /// How long a node keeps the results of quiet polls to itself.
    checkpoint: Duration,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Hint {
    due_at: Time,
    feed: FeedNo,
    class: DownloadClass,
    host: Arc<str>,
}

impl Timetable {
    pub fn new(checkpoint: Duration) -> Timetable {
        Timetable {
            shards: ShardSet::NONE,
            taken_at: Time(0),
            hints: BinaryHeap::new(),
            horizon: Time(i64::MIN),
            next_list: Instant::now(),
            checkpoint,
        }
    }

    pub fn shards(&self) -> &ShardSet {
        &self.shards
    }

    pub fn set_shards(&mut self, shards: ShardSet, now: Time) {
        self.shards = shards;
        self.taken_at = now;
        self.horizon = Time(i64::MIN);
    }

    /// Lists the due times again if it is time for that, and adds those that others have set.
    pub async fn refresh(&mut self, backend: &impl SchedulerBackend, now: Time) -> Result<(), Error> {
        if self.shards.is_empty() {
            self.hints = BinaryHeap::new();
            return Ok(());
        }
        // The second condition holds when the clock has jumped.
        if Instant::now() >= self.next_list || now + LIST_MARGIN / 2 >= self.horizon {
            let horizon = now + LIST_INTERVAL + LIST_MARGIN;
            let listed = backend.list(Listing::Due(&self.shards, horizon)).await?;
            self.horizon = horizon;
            self.next_list = Instant::now() + LIST_INTERVAL;
            self.hints.clear();
            self.hints.shrink_to(listed.len());
            listed.into_iter().for_each(|due| self.add(due));
        }
        backend.list(Listing::Rescheduled(&self.shards)).await?.into_iter().for_each(|due| self.add(due));
        Ok(())
    }

    /// Notes a feed's due time. One that is beyond the horizon is left to a later list.
    pub fn add(&mut self, Due { feed, host, schedule, .. }: Due) {
        if let Some(due_at) = self.start_time(feed, schedule).filter(|at| *at < self.horizon) {
            self.hints.push(Reverse(Hint { due_at, feed, class: schedule.class, host }));
        }
    }

    /// The next feed that is due by `now`.
    pub fn pop(&mut self, now: Time) -> Option<Due> {
        loop {
            self.hints.peek().filter(|Reverse(hint)| hint.due_at <= now)?;
            let Reverse(Hint { due_at, feed, class, host }) = self.hints.pop()?;
            if self.shards.has(feed) {
                let schedule = Schedule { due_at: Some(due_at), class, ..Schedule::default() };
                return Some(Due { feed, host, schedule, request: None });
            }
        }
    }

    /// A node that died has most likely polled what was due before that, and only not stored it. Repeating those polls
    /// all at once would make the other feeds late, so they follow at the pace that they had.
    fn start_time(&self, feed: FeedNo, Schedule { due_at, scanned_at, .. }: Schedule) -> Option<Time> {
        let due_at = due_at?;
        let Some(died_at) = self.shards.abandoned_at(feed).filter(|at| due_at < *at && scanned_at > Time(0))
        else {
            return Some(due_at);
        };
        let delay = self.taken_at.since(died_at) + self.checkpoint + CATCH_UP;
        Some(due_at + delay.min(due_at.since(scanned_at)))
    }
}
