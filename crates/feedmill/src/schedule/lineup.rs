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

/// Lower goes first: a deadline, then an order among equals.
pub type Rank = (Time, i64);

/// The deadline of work that someone asked for.
pub const AT_ONCE: Time = Time(i64::MIN);

type Heap = BinaryHeap<Reverse<(Rank, FeedNo)>>;

pub struct Lineup {
    limits: FetchConfig,
    feeds: HashMap<FeedNo, Place>,
    ready: Heap,
    hosts: HashMap<Arc<str>, Host>,
    pauses: BTreeSet<(Time, Arc<str>)>,
    downloads: usize,
    running: usize,
}

struct Place {
    host: Arc<str>,
    /// While it waits. A running feed has one if it must run again.
    rank: Option<Rank>,
    running: Option<Slots>,
}

/// Which limits a running feed still counts against.
struct Slots {
    host: bool,
    download: bool,
}

struct Host {
    limit: usize,
    downloads: usize,
    /// How many feeds in the lineup are on it.
    feeds: usize,
    paused_until: Option<Time>,
    parked: Heap,
}

impl Lineup {
    pub fn new(limits: FetchConfig) -> Lineup {
        let (feeds, ready, hosts, pauses) = Default::default();
        Lineup { limits, feeds, ready, hosts, pauses, downloads: 0, running: 0 }
    }

    pub fn running(&self) -> usize {
        self.running
    }

    pub fn waiting(&self) -> usize {
        self.feeds.len() - self.running
    }

    pub fn is_running(&self, feed: FeedNo) -> bool {
        self.feeds.get(&feed).is_some_and(|place| place.running.is_some())
    }

    /// When the first paused host may be asked again.
    pub fn next_unpause(&self) -> Option<Time> {
        self.pauses.iter().find(|(_, host)| self.hosts[host].feeds > 0).map(|(until, _)| *until)
    }

    /// Adds a feed, or moves it forward. One that is running will start again afterwards, never beside itself.
    pub fn offer(&mut self, feed: FeedNo, host: &str, rank: Rank) {
        if self.feeds.get(&feed).is_some_and(|place| place.running.is_none() && *place.host != *host) {
            let earlier = self.forget(feed).and_then(|place| place.rank);
            return self.offer(feed, host, earlier.map_or(rank, |earlier| earlier.min(rank)));
        }
        let place = match self.feeds.entry(feed) {
            Entry::Occupied(place) => place.into_mut(),
            Entry::Vacant(place) => {
                let name =
                    self.hosts.get_key_value(host).map_or_else(|| host.into(), |(name, _)| Arc::clone(name));
                let new = || {
                    // Local files have no host to be polite to.
                    let limit = if host.is_empty() { usize::MAX } else { self.limits.host_limit(host) };
                    Host { limit, downloads: 0, feeds: 0, paused_until: None, parked: Heap::new() }
                };
                self.hosts.entry(Arc::clone(&name)).or_insert_with(new).feeds += 1;
                place.insert(Place { host: name, rank: None, running: None })
            }
        };
        if place.rank.is_none_or(|earlier| rank < earlier) {
            place.rank = Some(rank);
            if place.running.is_none() {
                self.ready.push(Reverse((rank, feed)));
            }
        }
    }

    /// The next feed that may start. It counts as running until it has [`finished`](Self::finished).
    pub fn start(&mut self, now: Time) -> Option<FeedNo> {
        self.end_pauses(now);
        while self.downloads < self.limits.concurrency {
            let Reverse((rank, feed)) = self.ready.pop()?;
            // An entry is left behind when its feed moves forward.
            let Some(place) = self.feeds.get_mut(&feed).filter(|place| place.waits_at(rank)) else {
                continue;
            };
            let host = self.hosts.get_mut(&place.host)?;
            if host.downloads >= host.limit || host.paused_until.is_some() {
                host.parked.push(Reverse((rank, feed)));
                continue;
            }
            (place.rank, place.running) = (None, Some(Slots { host: true, download: true }));
            host.downloads += 1;
            self.downloads += 1;
            self.running += 1;
            let name = Arc::clone(&place.host);
            self.unpark(&name);
            return Some(feed);
        }
        None
    }

    /// Frees the feed's place on its host, which may have asked for a pause.
    pub fn downloaded(&mut self, feed: FeedNo, pause: Option<Duration>, now: Time) {
        let Some(Place { host: name, running: Some(slots), .. }) = self.feeds.get_mut(&feed) else { return };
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

    /// Frees the feed's place among all downloads.
    pub fn handed_off(&mut self, feed: FeedNo) {
        if let Some(Place { running: Some(slots), .. }) = self.feeds.get_mut(&feed) {
            self.downloads -= usize::from(std::mem::take(&mut slots.download));
        }
    }

    pub fn finished(&mut self, feed: FeedNo) {
        self.downloaded(feed, None, AT_ONCE);
        self.handed_off(feed);
        let Some(place) = self.feeds.get_mut(&feed) else { return };
        self.running -= usize::from(place.running.take().is_some());
        match place.rank {
            Some(rank) => self.ready.push(Reverse((rank, feed))),
            None => drop(self.forget(feed)),
        }
    }

    /// Gives back the room that a backlog took.
    pub fn shrink(&mut self) {
        self.feeds.shrink_to(2 * self.feeds.len());
        self.hosts.shrink_to(2 * self.hosts.len());
        self.ready.shrink_to(2 * self.ready.len());
    }

    fn forget(&mut self, feed: FeedNo) -> Option<Place> {
        let place = self.feeds.remove(&feed)?;
        self.hosts.get_mut(&place.host)?.feeds -= 1;
        self.unpark(&place.host);
        Some(place)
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

    /// Readies the host's first parked feed if it has room, and forgets a host that nothing is left on.
    fn unpark(&mut self, name: &str) {
        let Some(host) = self.hosts.get_mut(name).filter(|host| host.paused_until.is_none()) else { return };
        if host.feeds == 0 {
            self.hosts.remove(name);
            return;
        }
        while host.downloads < host.limit
            && let Some(Reverse((rank, feed))) = host.parked.pop()
        {
            if self.feeds.get(&feed).is_some_and(|place| place.waits_at(rank) && *place.host == *name) {
                return self.ready.push(Reverse((rank, feed)));
            }
        }
    }
}

impl Place {
    fn waits_at(&self, rank: Rank) -> bool {
        self.running.is_none() && self.rank == Some(rank)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Time = Time(1000);

    fn lineup(concurrency: usize, per_host: usize, feeds: &[(FeedNo, &str)]) -> Lineup {
        let mut lineup = Lineup::new(FetchConfig { concurrency, per_host, ..FetchConfig::default() });
        feeds.iter().for_each(|(feed, host)| lineup.offer(*feed, host, (Time(*feed), 0)));
        lineup
    }

    fn starts(lineup: &mut Lineup, now: Time) -> Vec<FeedNo> {
        std::iter::from_fn(|| lineup.start(now)).collect()
    }

    #[test]
    fn a_crowded_host_holds_up_only_itself() {
        let mut lineup =
            lineup(4, 2, &[(6, "b"), (3, "a"), (2, "a"), (1, "a"), (4, "a"), (5, "b"), (7, "c")]);
        assert_eq!(starts(&mut lineup, NOW), [1, 2, 5, 6]);
        lineup.downloaded(1, None, NOW);
        assert_eq!(starts(&mut lineup, NOW), [0; 0], "its body still holds a download slot");
        lineup.handed_off(1);
        lineup.finished(5);
        assert_eq!(starts(&mut lineup, NOW), [3, 7]);
    }

    #[test]
    fn asked_work_goes_first_and_a_feed_never_runs_beside_itself() {
        let mut lineup = lineup(9, 1, &[(1, "a"), (2, "a"), (3, "a")]);
        assert_eq!(starts(&mut lineup, NOW), [1]);
        lineup.offer(3, "a", (AT_ONCE, 1));
        lineup.offer(1, "a", (AT_ONCE, 2));
        for (finished, next) in [(1, 3), (3, 1), (1, 2)] {
            assert_eq!(starts(&mut lineup, NOW), [0; 0]);
            lineup.finished(finished);
            assert_eq!(starts(&mut lineup, NOW), [next]);
        }
        lineup.finished(2);
        assert_eq!((lineup.feeds.len(), lineup.hosts.len(), lineup.downloads), (0, 0, 0));
    }

    #[test]
    fn a_paused_host_waits_and_then_fills_its_limit() {
        let mut lineup = lineup(9, 2, &[(1, "a")]);
        assert_eq!(starts(&mut lineup, NOW), [1]);
        lineup.downloaded(1, Some(Duration::from_secs(5)), NOW);
        lineup.finished(1);
        for (feed, host) in [(2, "a"), (3, "a"), (4, "a"), (5, "b")] {
            lineup.offer(feed, host, (Time(feed), 0));
        }
        assert_eq!(starts(&mut lineup, Time(5999)), [5]);
        assert_eq!(lineup.next_unpause(), Some(Time(6000)));
        assert_eq!(starts(&mut lineup, Time(6000)), [2, 3]);
    }
}
