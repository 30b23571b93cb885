//! The feeds that have work, in the order in which they start within the download limits.
//!
//! A feed whose host is full or paused is parked with that host, so it costs the others nothing. The caller supplies
//! the time, and nothing here does I/O.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use feedmill_fetch::FetchConfig;
use feedmill_model::Time;
use feedmill_store::{DownloadClass, Due, FeedNo, RequestKind, Schedule};

use super::ramp::Ramp;
use super::slots::Slots;
use super::turns::{Priority, Turns};

/// The work that a feed is queued for.
#[derive(Clone, Debug)]
pub struct Work {
    pub host: Arc<str>,
    pub class: DownloadClass,
    pub priority: Priority,
    /// The kind of the request that is served first, which is usually the oldest.
    pub request: Option<RequestKind>,
    /// When the feed was due, if it is queued for that too.
    pub due_at: Option<Time>,
    /// Whether the feed is in another node's shard.
    pub is_foreign: bool,
}

impl Work {
    pub fn new(due: &Due) -> Work {
        let Schedule { due_at, class, scanned_at } = due.schedule;
        let priority = match due.request {
            None => Priority::Routine(due_at.unwrap_or(scanned_at).0),
            Some((no, RequestKind::Window)) => Priority::Window(no),
            Some((no, RequestKind::Scan | RequestKind::Replay)) => Priority::Command(no),
        };
        // Somebody is waiting for a command, so it may take any slot. If it crawls, it loses that slot again.
        let class = if matches!(priority, Priority::Command(_)) { DownloadClass::Small } else { class };
        Work {
            host: Arc::clone(&due.host),
            class,
            priority,
            request: due.request.map(|(_, kind)| kind),
            due_at: due_at.filter(|_| due.request.is_none()),
            is_foreign: false,
        }
    }

    /// An `approve` or a `resync` needs no download, and so does not wait for its host.
    pub fn may_download(&self) -> bool {
        self.request != Some(RequestKind::Replay)
    }

    /// This work together with `later` work on the same feed.
    pub fn and(&self, later: Work) -> Work {
        let class = match (self.class, later.priority < self.priority) {
            (class, false) => class,
            (_, true) => later.class,
        };
        Work {
            class,
            priority: self.priority.min(later.priority),
            request: self.request.or(later.request),
            due_at: self.due_at.or(later.due_at),
            ..later
        }
    }
}

pub struct RunQueue {
    limits: FetchConfig,
    slots: Slots,
    ramp: Ramp,
    feeds: HashMap<FeedNo, QueuedFeed>,
    /// For each class, the feeds that wait for a download slot.
    ready: [Turns; 3],
    /// The class that has the next turn.
    next_class: usize,
    hosts: HashMap<Arc<str>, Host>,
    pauses: BTreeSet<(Time, Arc<str>)>,
    running: usize,
}

struct QueuedFeed {
    work: Work,
    /// The name in `hosts` that the feed counts against. It is empty if there is no download from a host.
    limited_as: Arc<str>,
    running: Option<Running>,
}

/// Which limits a running feed still counts against, and the work that has come for it meanwhile.
struct Running {
    has_host_slot: bool,
    has_download_slot: bool,
    next: Option<Work>,
}

#[derive(Default)]
struct Host {
    limit: usize,
    downloads: usize,
    /// How many feeds in the run queue are on it.
    feeds: usize,
    paused_until: Option<Time>,
    /// For each class, the feeds that wait for this host to have a free slot.
    parked: Option<Box<[Turns; 3]>>,
}

impl RunQueue {
    pub fn new(limits: FetchConfig) -> RunQueue {
        RunQueue {
            slots: Slots::new(limits.concurrency),
            ramp: Ramp::new(limits.concurrency),
            limits,
            feeds: HashMap::new(),
            ready: Default::default(),
            next_class: 0,
            hosts: HashMap::new(),
            pauses: BTreeSet::new(),
            running: 0,
        }
    }

    pub fn running(&self) -> usize {
        self.running
    }

    pub fn waiting(&self) -> usize {
        self.feeds.len() - self.running
    }

    /// The work of a feed that is running.
    pub fn running_work(&self, feed: FeedNo) -> Option<&Work> {
        self.feeds.get(&feed).filter(|queued| queued.running.is_some()).map(|queued| &queued.work)
    }

    /// The feeds that were due before `time` and have not started.
    pub fn late(&self, time: Time) -> impl Iterator<Item = FeedNo> {
        let is_late =
            move |it: &QueuedFeed| it.running.is_none() && it.work.due_at.is_some_and(|at| at < time);
        self.feeds.iter().filter(move |(_, queued)| is_late(queued)).map(|(feed, _)| *feed)
    }

    /// Whether a window has feeds that may get a slot just by time passing.
    pub fn is_ramping(&self) -> bool {
        let waits = |class| self.slots.has_room(class, false) && self.ready[class as usize].has_window();
        !self.window_may_start() && DownloadClass::ALL.into_iter().any(waits)
    }

    /// The hosts that are paused, each with when that ends. Those that end last come first.
    pub fn paused_hosts(&self) -> impl Iterator<Item = (Arc<str>, Time)> {
        self.pauses.iter().rev().map(|(until, host)| (Arc::clone(host), *until))
    }

    /// When the first paused host may be asked again.
    pub fn next_unpause(&self) -> Option<Time> {
        self.pauses.iter().find(|(_, host)| self.hosts[host].feeds > 0).map(|(until, _)| *until)
    }

    /// How many of `crawling` downloads, which did not start as slow ones, must give up their slots to waiting feeds.
    pub fn surplus(&self, crawling: usize) -> usize {
        let is_blocked = |class: &DownloadClass| {
            !self.ready[*class as usize].is_empty() && !self.slots.has_room(*class, false)
        };
        let slow = self.slots.used_by(DownloadClass::Slow) + crawling;
        match [DownloadClass::Small, DownloadClass::Large].iter().any(is_blocked) {
            true => slow.saturating_sub(self.slots.slow_share(true)).min(crawling),
            false => 0,
        }
    }

    /// Adds a feed, or moves it forward. A feed that is running starts again afterwards, and never twice at once.
    pub fn offer(&mut self, feed: FeedNo, mut work: Work) {
        match self.feeds.get_mut(&feed) {
            Some(QueuedFeed { running: Some(Running { next, .. }), .. }) => {
                *next = Some(next.as_ref().map_or_else(|| work.clone(), |next| next.and(work.clone())));
                return;
            }
            Some(QueuedFeed { work: earlier, limited_as, .. }) => {
                // A decision need not wait for as long as an hour behind a scan whose host is paused.
                let may_overtake = !work.may_download() && self.hosts[limited_as].paused_until.is_some();
                work = earlier.and(work);
                if may_overtake {
                    work.request = Some(RequestKind::Replay);
                }
                if (work.priority, work.request, &work.host)
                    == (earlier.priority, earlier.request, &earlier.host)
                {
                    earlier.due_at = work.due_at;
                    earlier.is_foreign = work.is_foreign;
                    return;
                }
                self.forget(feed);
            }
            None => {}
        }
        // Local files have no host, and so no host limit.
        let (name, limit) = match work.may_download() && !work.host.is_empty() {
            true => self.limits.host_limit(&work.host),
            false => ("", usize::MAX),
        };
        let name = if name == &*work.host { Arc::clone(&work.host) } else { name.into() };
        let host = self.hosts.entry(name);
        let limited_as = Arc::clone(host.key());
        host.or_insert_with(|| Host { limit, ..Host::default() }).feeds += 1;
        if limited_as == work.host {
            work.host = Arc::clone(&limited_as);
        }
        self.ready[work.class as usize].push(work.priority, feed);
        self.feeds.insert(feed, QueuedFeed { work, limited_as, running: None });
    }

    /// The next feed that may start. It counts as running until it has [`finished`](Self::finished).
    pub fn start(&mut self, now: Time) -> Option<FeedNo> {
        self.end_pauses(now);
        self.ramp.advance(self.slots.used(), now);
        loop {
            let class = self.next_ready_class()?;
            let window_may_start = self.window_may_start();
            let (priority, feed) = self.ready[class as usize].pop(window_may_start)?;
            // A feed that moved forward has left a stale item behind.
            let Some(queued) = self.feeds.get_mut(&feed).filter(|queued| queued.waits_as(class, priority))
            else {
                continue;
            };
            let host = self.hosts.get_mut(&queued.limited_as)?;
            if host.downloads >= host.limit || host.paused_until.is_some() {
                host.parked.get_or_insert_default()[class as usize].push(priority, feed);
                continue;
            }
            queued.running = Some(Running { has_host_slot: true, has_download_slot: true, next: None });
            host.downloads += 1;
            self.slots.take(class);
            self.running += 1;
            let name = Arc::clone(&queued.limited_as);
            self.unpark(&name);
            return Some(feed);
        }
    }

    /// Frees the feed's slot on its host, which may have asked for a pause.
    pub fn downloaded(&mut self, feed: FeedNo, pause: Option<Duration>, now: Time) {
        let Some(QueuedFeed { limited_as, running: Some(running), .. }) = self.feeds.get_mut(&feed) else {
            return;
        };
        let Some(host) =
            self.hosts.get_mut(limited_as).filter(|_| std::mem::take(&mut running.has_host_slot))
        else {
            return;
        };
        let name = Arc::clone(limited_as);
        host.downloads -= 1;
        self.ramp.waiting_bodies += usize::from(running.has_download_slot);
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
        if let Some(QueuedFeed { work, running: Some(running), .. }) = self.feeds.get_mut(&feed)
            && std::mem::take(&mut running.has_download_slot)
        {
            self.slots.free(work.class);
            self.ramp.waiting_bodies -= usize::from(!running.has_host_slot);
        }
    }

    /// Takes a running feed out of the queue, and returns the work that has come for it meanwhile.
    #[must_use]
    pub fn finished(&mut self, feed: FeedNo) -> Option<Work> {
        self.running_work(feed)?;
        self.downloaded(feed, None, Time(0));
        self.handed_off(feed);
        self.running -= 1;
        self.forget(feed)?.running?.next
    }

    /// Frees the memory that a backlog took.
    pub fn shrink(&mut self) {
        self.feeds.shrink_to(2 * self.feeds.len());
        self.hosts.shrink_to(2 * self.hosts.len());
        self.ready.iter_mut().for_each(Turns::shrink);
    }

    /// The classes that have both a ready feed and a free slot take turns. Commands still go first, and a window keeps
    /// its order.
    fn next_ready_class(&mut self) -> Option<DownloadClass> {
        let others_wait = self.ready[..DownloadClass::Slow as usize].iter().any(|ready| !ready.is_empty());
        let can_start = |class: &DownloadClass| {
            !self.ready[*class as usize].is_empty() && self.slots.has_room(*class, others_wait)
        };
        let classes = DownloadClass::ALL.into_iter().cycle().skip(self.next_class).take(3).filter(can_start);
        let mut heads = classes
            .filter_map(|class| Some((self.ready[class as usize].peek(self.window_may_start())?, class)));
        let in_turn = heads.next()?;
        let (_, class) = heads.fold(in_turn, |first, other| match (first.0, other.0) {
            (Priority::Window(_), Priority::Window(_)) | (_, Priority::Command(_)) if other.0 < first.0 => {
                other
            }
            _ => first,
        });
        self.next_class = (in_turn.1 as usize + 1) % 3;
        Some(class)
    }

    fn window_may_start(&self) -> bool {
        self.slots.used() < self.ramp.limit
    }

    fn forget(&mut self, feed: FeedNo) -> Option<QueuedFeed> {
        let queued = self.feeds.remove(&feed)?;
        let host = self.hosts.get_mut(&queued.limited_as)?;
        host.feeds -= 1;
        // A feed that ran has passed on its slot already, and a second feed made ready for it would upset the turns.
        if queued.running.is_none() || host.feeds == 0 {
            self.unpark(&queued.limited_as);
        }
        Some(queued)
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

    /// If the host has a free slot, makes its first parked feed of each class ready, since any class may be the one
    /// that has a download slot. A host without feeds is removed.
    fn unpark(&mut self, name: &Arc<str>) {
        let Entry::Occupied(mut entry) = self.hosts.entry(Arc::clone(name)) else { return };
        let host = entry.get_mut();
        if host.paused_until.is_some() || host.downloads >= host.limit {
            return;
        }
        if host.feeds == 0 {
            entry.remove();
            return;
        }
        for (class, parked) in
            DownloadClass::ALL.into_iter().zip(host.parked.iter_mut().flat_map(|it| it.iter_mut()))
        {
            let is_current = |(priority, feed): &(Priority, FeedNo)| {
                self.feeds
                    .get(feed)
                    .is_some_and(|queued| queued.waits_as(class, *priority) && queued.limited_as == *name)
            };
            if let Some((priority, feed)) = std::iter::from_fn(|| parked.pop(true)).find(is_current) {
                self.ready[class as usize].push(priority, feed);
            }
        }
    }
}

impl QueuedFeed {
    fn waits_as(&self, class: DownloadClass, priority: Priority) -> bool {
        self.running.is_none() && (self.work.class, self.work.priority) == (class, priority)
    }
}
