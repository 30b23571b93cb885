//! The feeds that have work, in the order they start: earliest deadline first, within the limits.
//!
//! A feed whose host is full or paused is parked with that host, so it costs the others nothing.
//! The clock is the caller's, and nothing here does I/O.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, BinaryHeap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use feedmill_fetch::FetchConfig;
use feedmill_model::Time;
use feedmill_store::FeedNo;

/// A deadline, and then an order among equal deadlines. The lowest starts first.
pub type Rank = (Time, i64);

/// The deadline of work that a command asked for.
pub const AT_ONCE: Time = Time(i64::MIN);

type Heap = BinaryHeap<Reverse<(Rank, FeedNo)>>;

pub struct RunQueue {
    limits: FetchConfig,
    feeds: HashMap<FeedNo, QueuedFeed>,
    ready: Heap,
    hosts: HashMap<Arc<str>, Host>,
    pauses: BTreeSet<(Time, Arc<str>)>,
    downloads: usize,
    running: usize,
}

struct QueuedFeed {
    host: Arc<str>,
    /// The rank at which the feed waits. A running feed has one only if it must run again.
    rank: Option<Rank>,
    running: Option<HeldSlots>,
}

/// Which limits a running feed still counts against.
struct HeldSlots {
    host: bool,
    download: bool,
}

struct Host {
    limit: usize,
    downloads: usize,
    /// How many feeds in the run queue are on it.
    feeds: usize,
    paused_until: Option<Time>,
    /// The feeds that wait for this host to have a free slot.
    parked: Heap,
}

impl RunQueue {
    pub fn new(limits: FetchConfig) -> RunQueue {
        let (feeds, ready, hosts, pauses) = Default::default();
        RunQueue { limits, feeds, ready, hosts, pauses, downloads: 0, running: 0 }
    }

    pub fn running(&self) -> usize {
        self.running
    }

    pub fn waiting(&self) -> usize {
        self.feeds.len() - self.running
    }

    pub fn is_running(&self, feed: FeedNo) -> bool {
        self.feeds.get(&feed).is_some_and(|entry| entry.running.is_some())
    }

    /// When the first paused host may be asked again.
    pub fn next_unpause(&self) -> Option<Time> {
        self.pauses.iter().find(|(_, host)| self.hosts[host].feeds > 0).map(|(until, _)| *until)
    }

    /// Adds a feed, or moves it forward. A feed that is running starts again afterwards, and never twice at
    /// once.
    pub fn offer(&mut self, feed: FeedNo, host: &str, rank: Rank) {
        if self.feeds.get(&feed).is_some_and(|entry| entry.running.is_none() && *entry.host != *host) {
            let earlier = self.forget(feed).and_then(|entry| entry.rank);
            return self.offer(feed, host, earlier.map_or(rank, |earlier| earlier.min(rank)));
        }
        let entry = match self.feeds.entry(feed) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let name =
                    self.hosts.get_key_value(host).map_or_else(|| host.into(), |(name, _)| Arc::clone(name));
                let new = || {
                    // Local files have no host, and so no host limit.
                    let limit = if host.is_empty() { usize::MAX } else { self.limits.host_limit(host).1 };
                    Host { limit, downloads: 0, feeds: 0, paused_until: None, parked: Heap::new() }
                };
                self.hosts.entry(Arc::clone(&name)).or_insert_with(new).feeds += 1;
                entry.insert(QueuedFeed { host: name, rank: None, running: None })
            }
        };
        if entry.rank.is_none_or(|earlier| rank < earlier) {
            entry.rank = Some(rank);
            if entry.running.is_none() {
                self.ready.push(Reverse((rank, feed)));
            }
        }
    }

    /// The next feed that may start. It counts as running until it has [`finished`](Self::finished).
    pub fn start(&mut self, now: Time) -> Option<FeedNo> {
        self.end_pauses(now);
        while self.downloads < self.limits.concurrency {
            let Reverse((rank, feed)) = self.ready.pop()?;
            // A feed that moved forward has left a stale item in the heap.
            let Some(entry) = self.feeds.get_mut(&feed).filter(|entry| entry.waits_at(rank)) else {
                continue;
            };
            let host = self.hosts.get_mut(&entry.host)?;
            if host.downloads >= host.limit || host.paused_until.is_some() {
                host.parked.push(Reverse((rank, feed)));
                continue;
            }
            (entry.rank, entry.running) = (None, Some(HeldSlots { host: true, download: true }));
            host.downloads += 1;
            self.downloads += 1;
            self.running += 1;
            let name = Arc::clone(&entry.host);
            self.unpark(&name);
            return Some(feed);
        }
        None
    }

    /// Frees the feed's slot on its host, which may have asked for a pause.
    pub fn downloaded(&mut self, feed: FeedNo, pause: Option<Duration>, now: Time) {
        let Some(QueuedFeed { host: name, running: Some(slots), .. }) = self.feeds.get_mut(&feed) else {
            return;
        };
        let Some(host) = self.hosts.get_mut(name).filter(|_| std::mem::take(&mut slots.host)) else { return };
        let name = Arc::clone(name);
        host.downloads -= 1;
        if let Some(until) = pause.map(|pause| now + pause).filter(|until| Some(*until) > host.paused_until) {
            if let Some(earlier) = host.paused_until.replace(until) {
                self.pauses.remove(&(earlier, Arc::clone(&name)));
            }
            self.pauses.insert((until, Arc::clone(&name)));
        }
        self.unpark(&name);
    }

    /// Frees the feed's slot among all downloads.
    pub fn handed_off(&mut self, feed: FeedNo) {
        if let Some(QueuedFeed { running: Some(slots), .. }) = self.feeds.get_mut(&feed) {
            self.downloads -= usize::from(std::mem::take(&mut slots.download));
        }
    }

    pub fn finished(&mut self, feed: FeedNo) {
        self.downloaded(feed, None, AT_ONCE);
        self.handed_off(feed);
        let Some(entry) = self.feeds.get_mut(&feed) else { return };
        self.running -= usize::from(entry.running.take().is_some());
        match entry.rank {
            Some(rank) => self.ready.push(Reverse((rank, feed))),
            None => drop(self.forget(feed)),
        }
    }

    /// Frees the memory that a backlog took.
    pub fn shrink(&mut self) {
        self.feeds.shrink_to(2 * self.feeds.len());
        self.hosts.shrink_to(2 * self.hosts.len());
        self.ready.shrink_to(2 * self.ready.len());
    }

    fn forget(&mut self, feed: FeedNo) -> Option<QueuedFeed> {
        let entry = self.feeds.remove(&feed)?;
        self.hosts.get_mut(&entry.host)?.feeds -= 1;
        self.unpark(&entry.host);
        Some(entry)
    }

    fn end_pauses(&mut self, now: Time) {
        while self.pauses.first().is_some_and(|(until, _)| *until <= now)
            && let Some((_, name)) = self.pauses.pop_first()
            && let Some(host) = self.hosts.get_mut(&name)
        {
            host.paused_until = None;
            self.unpark(&name);
        }
    }

    /// Makes the host's first parked feed ready if the host has a free slot. A host without feeds is removed.
    fn unpark(&mut self, name: &str) {
        let Some(host) = self.hosts.get_mut(name).filter(|host| host.paused_until.is_none()) else { return };
        if host.feeds == 0 {
            self.hosts.remove(name);
            return;
        }
        while host.downloads < host.limit
            && let Some(Reverse((rank, feed))) = host.parked.pop()
        {
            if self.feeds.get(&feed).is_some_and(|entry| entry.waits_at(rank) && *entry.host == *name) {
                return self.ready.push(Reverse((rank, feed)));
            }
        }
    }
}

impl QueuedFeed {
    fn waits_at(&self, rank: Rank) -> bool {
        self.running.is_none() && self.rank == Some(rank)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Time = Time(1000);

    fn queue(concurrency: usize, per_host: usize, feeds: &[(FeedNo, &str)]) -> RunQueue {
        let mut queue = RunQueue::new(FetchConfig { concurrency, per_host, ..FetchConfig::default() });
        feeds.iter().for_each(|(feed, host)| queue.offer(*feed, host, (Time(*feed), 0)));
        queue
    }

    fn starts(queue: &mut RunQueue, now: Time) -> Vec<FeedNo> {
        std::iter::from_fn(|| queue.start(now)).collect()
    }

    #[test]
    fn a_crowded_host_holds_up_only_itself() {
        let mut queue = queue(4, 2, &[(6, "b"), (3, "a"), (2, "a"), (1, "a"), (4, "a"), (5, "b"), (7, "c")]);
        assert_eq!(starts(&mut queue, NOW), [1, 2, 5, 6]);
        queue.downloaded(1, None, NOW);
        assert_eq!(starts(&mut queue, NOW), [0; 0], "its body still holds a download slot");
        queue.handed_off(1);
        queue.finished(5);
        assert_eq!(starts(&mut queue, NOW), [3, 7]);
    }

    #[test]
    fn asked_work_goes_first_and_a_feed_never_runs_beside_itself() {
        let mut queue = queue(9, 1, &[(1, "a"), (2, "a"), (3, "a")]);
        assert_eq!(starts(&mut queue, NOW), [1]);
        queue.offer(3, "a", (AT_ONCE, 1));
        queue.offer(1, "a", (AT_ONCE, 2));
        for (finished, next) in [(1, 3), (3, 1), (1, 2)] {
            assert_eq!(starts(&mut queue, NOW), [0; 0]);
            queue.finished(finished);
            assert_eq!(starts(&mut queue, NOW), [next]);
        }
        queue.finished(2);
        assert_eq!((queue.feeds.len(), queue.hosts.len(), queue.downloads), (0, 0, 0));
    }

    #[test]
    fn a_paused_host_waits_and_then_fills_its_limit() {
        let mut queue = queue(9, 2, &[(1, "a")]);
        assert_eq!(starts(&mut queue, NOW), [1]);
        queue.downloaded(1, Some(Duration::from_secs(5)), NOW);
        queue.finished(1);
        for (feed, host) in [(2, "a"), (3, "a"), (4, "a"), (5, "b")] {
            queue.offer(feed, host, (Time(feed), 0));
        }
        assert_eq!(starts(&mut queue, Time(5999)), [5]);
        assert_eq!(queue.next_unpause(), Some(Time(6000)));
        assert_eq!(starts(&mut queue, Time(6000)), [2, 3]);
    }
}
