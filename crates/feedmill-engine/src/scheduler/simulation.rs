//! The real scheduler on a paused clock, with a table in place of the database and sleeps for downloads.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use feedmill_fetch::{FetchConfig, HostConfig};
use feedmill_model::{Code, Error, Outcome, Stats, Time};
use feedmill_store::{
    Busy, Delay, DownloadClass, Due, FeedNo, Opened, RequestKind, Schedule, ShardSet, Share, Task, Wanted,
};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use twox_hash::XxHash3_64;

use super::{Listing, Opening, Report, Scheduler, SchedulerBackend, SchedulerStatus, TaskSummary};
use crate::ScanConfig;
use crate::scan::{Control, DownloadSlots, Trigger};
use crate::timing::next_due;

const START: Time = Time(1_800_000_000_000);
const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);

struct Simulation {
    fetch: FetchConfig,
    scan: ScanConfig,
    every: Duration,
    started: Instant,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    feeds: Vec<Feed>,
    /// The feeds by due time.
    by_due_time: BTreeSet<(Time, FeedNo)>,
    asked: Vec<FeedNo>,
    rescheduled: Vec<FeedNo>,
    /// The shards that the node may have. `None` is all of them.
    shards: Option<ShardSet>,
    /// The feeds that another node has claimed.
    taken: BTreeSet<FeedNo>,
    claimed: Vec<FeedNo>,
    delays: BTreeMap<FeedNo, Delay>,
    hosts: HashMap<usize, Host>,
    starts: Vec<Start>,
    is_down: bool,
    outbox_is_full: bool,
    /// The feeds that have no messages in a full outbox.
    delivered: Vec<FeedNo>,
    status: Option<SchedulerStatus>,
}

#[derive(Clone, Copy)]
struct Feed {
    host: usize,
    due_at: Time,
    takes: Duration,
    class: DownloadClass,
    can_commit: bool,
    scanned_at: Time,
}

#[derive(Default)]
struct Host {
    downloads: usize,
    most_downloads: usize,
    /// What its next reply asks for.
    pause: Option<Duration>,
}

#[derive(Clone, Copy, Debug)]
struct Start {
    feed: FeedNo,
    at: Duration,
    late: Duration,
}

/// A feed that is due at the start and takes 200 ms.
fn on(host: usize) -> Feed {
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
fn settled(count: usize, every: Duration) -> impl Iterator<Item = Feed> {
    let every = every.as_millis() as i64;
    let due_at =
        move |feed| Time(START.0 + ((phase(feed) % every as u64) as i64 - START.0).rem_euclid(every));
    (0..count).map(move |feed| Feed { due_at: due_at(feed), ..on(feed % 1000) })
}

impl Simulation {
    fn new(fetch: FetchConfig, every: Duration, feeds: impl IntoIterator<Item = Feed>) -> Arc<Simulation> {
        let feeds: Vec<Feed> = feeds.into_iter().collect();
        let by_due_time = feeds.iter().zip(0..).map(|(feed, no)| (feed.due_at, no)).collect();
        let table = Mutex::new(Table { feeds, by_due_time, ..Table::default() });
        Arc::new(Simulation { fetch, scan: ScanConfig::default(), every, started: Instant::now(), table })
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap()
    }

    fn database(&self) -> Result<MutexGuard<'_, Table>, Error> {
        Some(self.table()).filter(|table| !table.is_down).ok_or_else(|| Error::new(Code::Database, "down"))
    }

    /// Runs a new scheduler until `script` ends, and returns the scans that it started.
    async fn run(self: &Arc<Self>, script: impl Future<Output = ()>) -> Vec<Start> {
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

    fn set_due_time(&mut self, feed: FeedNo, due_at: Time) {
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

fn latest(starts: &[Start]) -> Duration {
    starts.iter().map(|start| start.late).max().unwrap()
}

fn per(period: Duration, starts: &[Start]) -> Vec<usize> {
    starts
        .chunk_by(|a, b| a.at.as_secs() / period.as_secs() == b.at.as_secs() / period.as_secs())
        .map(<[_]>::len)
        .collect()
}

/// A twentieth of the feeds share one host, and one in a thousand takes a minute.
#[tokio::test(start_paused = true)]
async fn a_day_of_a_million_feeds_is_level_and_on_time() {
    let feeds = settled(1_000_000, 24 * HOUR).enumerate().map(|(no, feed)| match no {
        _ if no % 20 == 0 => Feed { host: 0, ..feed },
        _ if no % 1000 == 1 => Feed { takes: MINUTE, host: no, ..feed },
        _ => feed,
    });
    let backend = Simulation::new(FetchConfig::default(), 24 * HOUR, feeds);
    let starts = backend.run(sleep(24 * HOUR + SECOND)).await;
    assert!(latest(&starts) < SECOND / 2, "{:?}", latest(&starts));
    assert!(per(HOUR, &starts)[..24].iter().all(|scans| (40_500..43_000).contains(scans)));
    assert!(backend.table().feeds.iter().all(|feed| feed.due_at >= START + 24 * HOUR));
}

#[tokio::test(start_paused = true)]
async fn a_rush_after_an_outage_keeps_the_limits_and_spreads_out_again() {
    let fetch = FetchConfig { concurrency: 50, ..FetchConfig::default() };
    let backend = Simulation::new(fetch, 10 * MINUTE, (0..5000).map(|feed| on(feed % 100)));
    let starts = backend.run(sleep(30 * MINUTE)).await;
    assert!(per(SECOND, &starts).iter().all(|scans| *scans <= 250));
    let minutes = per(MINUTE, &starts);
    assert!(minutes.iter().rev().skip(1).take(10).all(|scans| (400..600).contains(scans)), "{minutes:?}");
}

#[tokio::test(start_paused = true)]
async fn a_crowded_host_and_an_endless_feed_delay_nobody_else() {
    let hosts = [("*.example".to_owned(), HostConfig { per_host: 3, shared: false })].into();
    let fetch = FetchConfig { concurrency: 12, hosts, ..FetchConfig::default() };
    let others =
        [Feed { takes: HOUR, ..on(5000) }].into_iter().chain([Feed { takes: MINUTE, ..on(5001) }; 500]);
    let backend = Simulation::new(fetch, MINUTE, settled(200, MINUTE).chain(others));
    let mut starts = backend.run(sleep(5 * MINUTE)).await;
    assert_eq!(backend.table().hosts[&5001].most_downloads, 3);
    assert_eq!(starts.iter().filter(|start| start.feed == 200).count(), 1, "never twice at once");
    starts.retain(|start| start.feed < 200);
    assert!(starts.len() >= 995 && latest(&starts) < SECOND / 2, "{}", starts.len());
}

#[tokio::test(start_paused = true)]
async fn the_earliest_deadline_starts_first_and_a_request_before_that() {
    let feeds =
        [3, 9, 1, 5, 0].map(|minutes| Feed { due_at: START - minutes * MINUTE, ..on(minutes as usize) });
    let backend = Simulation::new(FetchConfig { concurrency: 1, ..FetchConfig::default() }, HOUR, feeds);
    backend.table().asked.push(4);
    let starts = backend.run(sleep(MINUTE)).await;
    assert_eq!(starts.iter().map(|start| start.feed).collect::<Vec<_>>(), [4, 1, 3, 0, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_host_that_asks_for_a_pause_gets_it() {
    let backend =
        Simulation::new(FetchConfig { per_host: 1, ..FetchConfig::default() }, HOUR, [0, 0, 1, 1].map(on));
    backend.table().hosts.insert(0, Host { pause: Some(MINUTE), ..Host::default() });
    let starts = backend.run(sleep(2 * MINUTE)).await;
    let seconds: Vec<_> = starts.iter().map(|start| (start.feed, start.at.as_secs())).collect();
    assert_eq!(seconds, [(0, 0), (2, 0), (3, 0), (1, 60)]);
}

#[tokio::test(start_paused = true)]
async fn a_restart_starts_only_what_is_due() {
    let backend = Simulation::new(FetchConfig::default(), 10 * MINUTE, settled(3000, 10 * MINUTE));
    let mut starts = backend.run(sleep(5 * MINUTE)).await;
    starts.extend(backend.run(sleep(5 * MINUTE)).await);
    assert!((2990..3010).contains(&starts.len()) && latest(&starts) < SECOND);
    assert!(per(SECOND, &starts).iter().all(|scans| *scans < 25));
}

#[tokio::test(start_paused = true)]
async fn a_failing_database_or_a_full_outbox_pauses_work_and_loses_none() {
    let outages: [fn(&mut Table, bool); 2] =
        [|table, on| table.is_down = on, |table, on| table.outbox_is_full = on];
    for set in outages {
        let backend = Simulation::new(FetchConfig::default(), 10 * MINUTE, settled(6000, 10 * MINUTE));
        let script = async {
            for is_on in [true, false] {
                sleep(MINUTE).await;
                set(&mut backend.table(), is_on);
            }
            sleep(10 * SECOND).await;
        };
        let starts = backend.run(script).await;
        assert!(!starts.iter().any(|start| (61..120).contains(&start.at.as_secs())));
        let table = backend.table();
        assert!(table.feeds.iter().all(|feed| feed.due_at > START + 129 * SECOND));
    }
}

#[tokio::test(start_paused = true)]
async fn a_feed_starts_soon_after_its_shard_or_its_claim_has_become_free() {
    let holders: [fn(&mut Table, bool); 2] = [
        |table, is_held| table.shards = is_held.then_some(ShardSet::NONE),
        |table, is_held| table.taken = is_held.then_some(0).into_iter().collect(),
    ];
    for hold in holders {
        let backend = Simulation::new(FetchConfig::default(), HOUR, [on(0)]);
        hold(&mut backend.table(), true);
        let script = async {
            sleep(21 * SECOND).await;
            hold(&mut backend.table(), false);
            sleep(MINUTE).await;
        };
        assert!((21 * SECOND..23 * SECOND).contains(&latest(&backend.run(script).await)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_due_time_that_another_process_sets_is_kept_whether_or_not_it_is_announced() {
    let far = Feed { due_at: START + HOUR, ..on(0) };
    let backend = Simulation::new(
        FetchConfig::default(),
        24 * HOUR,
        [far, far, Feed { due_at: START + MINUTE, ..far }],
    );
    let script = async {
        sleep(10 * SECOND).await;
        for (feed, seconds) in [(0, 11), (1, 130), (2, 200)] {
            backend.table().set_due_time(feed, START + seconds * SECOND);
        }
        backend.table().rescheduled.push(0);
        sleep(5 * MINUTE).await;
    };
    let starts = backend.run(script).await;
    assert_eq!(
        Vec::from_iter(starts.iter().map(|it| (it.feed, it.at.as_secs()))),
        [(0, 11), (1, 130), (2, 200)]
    );
}

/// The dead node had polled a minute's worth of feeds without storing that, and nobody has polled for 20 seconds.
#[tokio::test(start_paused = true)]
async fn the_polls_that_a_dead_node_did_not_store_are_repeated_without_making_others_late() {
    let every = 10 * MINUTE;
    let died_at = START - 20 * SECOND;
    let feeds = settled(60_000, every).map(|feed| {
        let due_at = feed.due_at - 80 * SECOND;
        Feed { due_at, scanned_at: due_at - every, ..feed }
    });
    let backend = Simulation::new(FetchConfig { concurrency: 80, ..FetchConfig::default() }, every, feeds);
    backend.table().shards = Some(ShardSet::all_abandoned(died_at));
    let mut starts = backend.run(sleep(2 * MINUTE)).await;
    assert!(backend.table().feeds.iter().all(|feed| feed.due_at > START + 119 * SECOND));
    starts.retain(|start| start.late <= start.at);
    assert!(starts.len() > 11_000 && latest(&starts) < 6 * SECOND, "{} {:?}", starts.len(), latest(&starts));
}

#[tokio::test(start_paused = true)]
async fn others_are_told_only_of_long_scans_and_of_late_feeds() {
    let feeds = [Feed { takes: MINUTE, ..on(0) }, on(0), on(1)];
    let backend = Simulation::new(FetchConfig { per_host: 1, ..FetchConfig::default() }, HOUR, feeds);
    let told = || {
        let table = backend.table();
        (table.claimed.clone(), Vec::from_iter(table.delays.clone()))
    };
    let script = async {
        sleep(5 * SECOND).await;
        assert_eq!(told(), (vec![0], vec![]));
        sleep(10 * SECOND).await;
        assert_eq!(told(), (vec![0], vec![(1, Delay::Late)]));
        sleep(MINUTE).await;
        assert_eq!(told(), (vec![], vec![]));
    };
    backend.run(script).await;
}

/// The new feeds arrive ten seconds after the start, and never finish.
#[tokio::test(start_paused = true)]
async fn a_thousand_hosts_that_crawl_delay_no_healthy_feed() {
    // Hosts that were healthy until now take every slot at first, but lose them again.
    for (class, limit) in [(DownloadClass::Large, SECOND / 2), (DownloadClass::Small, 6 * SECOND)] {
        let crawling =
            (1000..2000).map(|host| Feed { takes: HOUR, class, due_at: START + 10 * SECOND, ..on(host) });
        let large = (0..500).map(|host| Feed {
            class: DownloadClass::Large,
            due_at: START + 30 * SECOND,
            ..on(host)
        });
        let world = Simulation::new(
            FetchConfig::default(),
            5 * SECOND,
            settled(50, 5 * SECOND).chain(large).chain(crawling),
        );
        let mut starts = world.run(sleep(100 * SECOND)).await;
        let times = |feed| starts.iter().filter(|start| start.feed == feed).count();
        assert!((550..1550).all(|feed| times(feed) <= 2), "a slow download is never cancelled twice");
        assert!((50..550).all(|feed| times(feed) >= 5), "large feeds still get slots");
        starts.retain(|start| start.feed < 50);
        assert!(starts.len() >= 940 && latest(&starts) < limit, "{} {:?}", starts.len(), latest(&starts));
    }
}

#[tokio::test(start_paused = true)]
async fn a_feed_that_cannot_be_committed_backs_off_by_itself_and_is_reported() {
    let world = Simulation::new(FetchConfig::default(), SECOND, [Feed { can_commit: false, ..on(0) }, on(1)]);
    let starts = world.run(sleep(MINUTE)).await;
    let [failing, healthy] = [0, 1].map(|feed| starts.iter().filter(|start| start.feed == feed).count());
    assert!(failing == 5 && healthy >= 59, "{failing} {healthy}");
    let status = world.table().status.take().unwrap();
    assert!(status.error.is_some() && status.progress_at.elapsed() < 2 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_full_outbox_pauses_only_the_feeds_that_have_messages_in_it() {
    let world = Simulation::new(FetchConfig::default(), SECOND, [on(0), on(1)]);
    world.table().outbox_is_full = true;
    world.table().delivered.push(1);
    let starts = world.run(sleep(MINUTE)).await;
    assert!(starts.len() >= 59 && starts.iter().all(|start| start.feed == 1));
}

#[tokio::test(start_paused = true)]
async fn progress_stops_while_the_database_is_down() {
    let world = Simulation::new(FetchConfig::default(), SECOND, [on(0)]);
    let without_progress = || world.table().status.as_ref().unwrap().progress_at.elapsed();
    let script = async {
        world.table().is_down = true;
        sleep(MINUTE).await;
        assert!(without_progress() > MINUTE - SECOND);
        assert!(world.table().status.as_ref().unwrap().moved_at.elapsed() < SECOND, "it is not stuck");
        world.table().is_down = false;
        sleep(10 * SECOND).await;
        assert!(without_progress() < SECOND);
    };
    world.run(script).await;
}
