//! A backend with a table in place of the database, and sleeps for downloads.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use feedmill_fetch::FetchConfig;
use feedmill_model::{Code, Error, Outcome, Stats, Time};
use feedmill_store::{
    Busy, Delay, DownloadClass, Due, FeedNo, Opened, RequestKind, Schedule, ShardSet, Share, Task, Wanted,
};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use twox_hash::XxHash3_64;

use crate::ScanConfig;
use crate::scan::{Control, DownloadSlots, Trigger};
use crate::scheduler::{Listing, Opening, Report, Scheduler, SchedulerBackend, SchedulerStatus, TaskSummary};
use crate::timing::next_due;

pub const START: Time = Time(1_800_000_000_000);
pub const SECOND: Duration = Duration::from_secs(1);

pub struct Simulation {
    fetch: FetchConfig,
    scan: ScanConfig,
    every: Duration,
    started: Instant,
    table: Mutex<Table>,
}

#[derive(Default)]
pub struct Table {
    pub feeds: Vec<Feed>,
    /// The feeds by due time.
    pub by_due_time: BTreeSet<(Time, FeedNo)>,
    pub asked: Vec<FeedNo>,
    pub rescheduled: Vec<FeedNo>,
    /// The shards that the node may have. `None` is all of them.
    pub shards: Option<ShardSet>,
    /// The feeds that another node has claimed.
    pub taken: BTreeSet<FeedNo>,
    pub claimed: Vec<FeedNo>,
    pub delays: BTreeMap<FeedNo, Delay>,
    pub hosts: HashMap<usize, Host>,
    pub starts: Vec<Start>,
    pub is_down: bool,
    pub outbox_is_full: bool,
    /// The feeds that have no messages in a full outbox.
    pub delivered: Vec<FeedNo>,
    pub status: Option<SchedulerStatus>,
}

#[derive(Clone, Copy)]
pub struct Feed {
    pub host: usize,
    pub due_at: Time,
    pub takes: Duration,
    pub class: DownloadClass,
    pub can_commit: bool,
    pub scanned_at: Time,
}

#[derive(Default)]
pub struct Host {
    pub downloads: usize,
    pub most_downloads: usize,
    /// What its next reply asks for.
    pub pause: Option<Duration>,
}

#[derive(Clone, Copy, Debug)]
pub struct Start {
    pub feed: FeedNo,
    pub at: Duration,
    pub late: Duration,
}

/// A feed that is due at the start and takes 200 ms.
pub fn on(host: usize) -> Feed {
    Feed {
        host,
        due_at: START,
        takes: SECOND / 5,
        class: DownloadClass::Small,
        can_commit: true,
        scanned_at: Time(0),
    }
}

fn phase(feed: usize) -> u64 {
    XxHash3_64::oneshot(&feed.to_le_bytes())
}

/// Feeds on a thousand hosts, each already at its phase.
pub fn settled(count: usize, every: Duration) -> impl Iterator<Item = Feed> {
    let every = every.as_millis() as i64;
    let due_at =
        move |feed| Time(START.0 + ((phase(feed) % every as u64) as i64 - START.0).rem_euclid(every));
    (0..count).map(move |feed| Feed { due_at: due_at(feed), ..on(feed % 1000) })
}

impl Simulation {
    pub fn new(
        fetch: FetchConfig,
        every: Duration,
        feeds: impl IntoIterator<Item = Feed>,
    ) -> Arc<Simulation> {
        let feeds: Vec<Feed> = feeds.into_iter().collect();
        let by_due_time = feeds.iter().zip(0..).map(|(feed, no)| (feed.due_at, no)).collect();
        let table = Mutex::new(Table { feeds, by_due_time, ..Table::default() });
        Arc::new(Simulation { fetch, scan: ScanConfig::default(), every, started: Instant::now(), table })
    }

    pub fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap()
    }

    fn database(&self) -> Result<MutexGuard<'_, Table>, Error> {
        Some(self.table()).filter(|table| !table.is_down).ok_or_else(|| Error::new(Code::Database, "down"))
    }

    /// Runs a new scheduler until `script` ends, and returns the scans that it started.
    pub async fn run(self: &Arc<Self>, script: impl Future<Output = ()>) -> Vec<Start> {
        let stop = CancellationToken::new();
        let script = async {
            script.await;
            stop.cancel();
        };
        tokio::join!(Scheduler::new(Arc::clone(self)).run(&stop), script);
        std::mem::take(&mut self.table().starts)
    }
}

impl Table {
    fn due(&self, feed: FeedNo) -> Due {
        let Feed { host, class, due_at, scanned_at, .. } = self.feeds[feed as usize];
        let schedule = Schedule { due_at: Some(due_at), class, scanned_at };
        Due { feed, host: format!("{host}.example").into(), schedule, request: None }
    }

    pub fn set_due_time(&mut self, feed: FeedNo, due_at: Time) {
        let earlier = std::mem::replace(&mut self.feeds[feed as usize].due_at, due_at);
        self.by_due_time.remove(&(earlier, feed));
        self.by_due_time.insert((due_at, feed));
    }
}

impl SchedulerBackend for Simulation {
    type Lease = FeedNo;

    fn config(&self) -> (&FetchConfig, &ScanConfig) {
        (&self.fetch, &self.scan)
    }

    fn now(&self) -> Time {
        START + self.started.elapsed()
    }

    async fn balance(&self, kept: &ShardSet) -> Result<Option<Share>, Error> {
        let shards = self.database()?.shards.clone().unwrap_or(ShardSet::ALL);
        Ok((shards != *kept).then_some(Share { kept: shards, surplus: ShardSet::NONE }))
    }

    async fn list(&self, listing: Listing<'_>) -> Result<Vec<Due>, Error> {
        let mut table = self.database()?;
        let feeds: Vec<FeedNo> = match listing {
            Listing::Due(_, until) => table.by_due_time.range(..(until, -1)).map(|(_, feed)| *feed).collect(),
            Listing::Rescheduled(_) => std::mem::take(&mut table.rescheduled),
            Listing::Requested { after, .. } => {
                let asked = table.asked.iter().zip(1..).skip(after as usize);
                let due = |(feed, no): (&FeedNo, i64)| Due {
                    request: Some((no, RequestKind::Scan)),
                    ..table.due(*feed)
                };
                return Ok(asked.map(due).collect());
            }
            Listing::Declined(_) => Vec::new(),
            Listing::Active => (0..table.feeds.len() as i64).collect(),
        };
        Ok(feeds.into_iter().map(|feed| table.due(feed)).collect())
    }

    async fn open(&self, feeds: &[FeedNo], opening: Opening) -> Result<Vec<Opened<FeedNo>>, Error> {
        let Opening::Unclaimed(Wanted::Scheduled(now)) = opening else { panic!("a poll must not write") };
        let mut table = self.database()?;
        let open = |feed: &FeedNo| match () {
            () if table.taken.contains(feed) => Opened::Taken(*feed),
            () if table.asked.extract_if(.., |asked| asked == feed).count() > 0 => Opened::Lease(*feed),
            () if table.feeds[*feed as usize].due_at <= now => Opened::Lease(*feed),
            () => Opened::NotDue(table.due(*feed)),
        };
        Ok(feeds.iter().map(open).collect())
    }

    async fn report(&self, report: Report) -> Result<(), Error> {
        let mut table = self.database()?;
        match report {
            Report::Busy(feeds) => {
                table.claimed = feeds.into_iter().filter(|it| it.1 == Busy::Long).map(|it| it.0).collect()
            }
            Report::Delays(delays) => table.delays = delays,
            Report::Surplus(_) | Report::Retired => {}
        }
        Ok(())
    }

    async fn with_unsent_messages(&self, feeds: &[FeedNo]) -> Result<Vec<FeedNo>, Error> {
        let table = self.database()?;
        Ok(feeds.iter().copied().filter(|feed| !table.delivered.contains(feed)).collect())
    }

    fn feed_of(lease: &FeedNo) -> FeedNo {
        *lease
    }

    fn avoid_download(_: &mut FeedNo) -> bool {
        false
    }

    async fn run_task(
        &self,
        no: FeedNo,
        _: Trigger,
        control: Control,
        slots: &mut dyn DownloadSlots,
    ) -> Result<TaskSummary, Error> {
        let started = self.now();
        let feed = self.table().feeds[no as usize];
        {
            let mut table = self.table();
            table.starts.push(Start { feed: no, at: started.since(START), late: started.since(feed.due_at) });
            let host = table.hosts.entry(feed.host).or_default();
            host.downloads += 1;
            host.most_downloads = host.most_downloads.max(host.downloads);
        }
        let downloaded = control.cancel.run_until_cancelled(sleep(feed.takes)).await;
        slots.downloaded(self.table().hosts.get_mut(&feed.host).and_then(|host| {
            host.downloads -= 1;
            host.pause.take()
        }));
        let mut table = self.database()?;
        if downloaded.is_none() || !feed.can_commit {
            return Err(Error::new(
                if feed.can_commit { Code::Cancelled } else { Code::Database },
                "not committed",
            ));
        }
        table.set_due_time(no, next_due(phase(no as usize), self.every, started).max(self.now()));
        let Due { host, schedule, .. } = table.due(no);
        Ok(TaskSummary {
            task: Task::Scan,
            outcome: Outcome::NotModified,
            stats: Stats::default(),
            next_request: None,
            schedule,
            host: host.to_string(),
        })
    }

    async fn woken(&self) {
        std::future::pending().await
    }

    fn outbox_is_full(&self) -> bool {
        self.table().outbox_is_full
    }

    fn delivery_is_failing(&self) -> bool {
        false
    }

    fn ticked(&self, status: SchedulerStatus) {
        self.table().status = Some(status);
    }
}
