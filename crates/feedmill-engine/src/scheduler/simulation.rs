//! The real scheduler on a paused clock, with a table in place of the database and sleeps for downloads.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use feedmill_fetch::{FetchConfig, HostConfig};
use feedmill_model::{Code, Error, Outcome, Stats, Time};
use feedmill_store::{Claim, DownloadClass, Due, FeedNo, RequestKind, Task};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use twox_hash::XxHash3_64;

use super::{Scheduler, SchedulerBackend, SchedulerStatus, TaskSummary};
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
    /// The feeds that are not leased, by due time and by whether they were asked for.
    free: BTreeSet<(i64, FeedNo)>,
    asked: Vec<FeedNo>,
    leased: BTreeSet<FeedNo>,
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
    Feed { host, due_at: START, takes: SECOND / 5, class: DownloadClass::Small, can_commit: true }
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
        let free = feeds.iter().zip(0..).map(|(feed, no)| (feed.due_at.0, no)).collect();
        let table = Mutex::new(Table { feeds, free, ..Table::default() });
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
    fn due(&self, feed: FeedNo, rank: i64) -> Due {
        let Feed { host, class, .. } = self.feeds[feed as usize];
        Due { feed, host: format!("{host}.example"), class, rank, request: None }
    }

    fn free(&mut self, feed: FeedNo) {
        self.leased.remove(&feed);
        self.free.insert((self.feeds[feed as usize].due_at.0, feed));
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

    async fn due(&self, after: (i64, FeedNo), until: Time, limit: u64) -> Result<Vec<Due>, Error> {
        let table = self.database()?;
        let due = table.free.range(after..).filter(|key| **key != after).take_while(|(at, _)| *at <= until.0);
        Ok(due.take(limit as usize).map(|(at, feed)| table.due(*feed, *at)).collect())
    }

    async fn requested(&self, after: i64, _: u64) -> Result<Vec<Due>, Error> {
        let table = self.database()?;
        let asked = table.asked.iter().zip(1..).skip(after as usize);
        Ok(asked
            .map(|(feed, rank)| Due { request: Some(RequestKind::Scan), ..table.due(*feed, rank) })
            .collect())
    }

    async fn active(&self) -> Result<Vec<Due>, Error> {
        let table = self.database()?;
        Ok((0..table.feeds.len() as i64).map(|feed| table.due(feed, 0)).collect())
    }

    async fn claim(&self, feeds: &[FeedNo], claim: Claim) -> Result<Vec<(FeedNo, FeedNo)>, Error> {
        let mut table = self.database()?;
        let mut take = |feed: FeedNo| {
            let due_at = table.feeds[feed as usize].due_at;
            let is_due = !matches!(claim, Claim::WithWork(trigger) if trigger < due_at);
            let is_taken = (is_due || table.asked.contains(&feed)) && table.free.remove(&(due_at.0, feed));
            table.asked.retain(|asked| !is_taken || *asked != feed);
            is_taken && table.leased.insert(feed)
        };
        Ok(feeds.iter().filter(|feed| take(**feed)).map(|feed| (*feed, *feed)).collect())
    }

    async fn leased(&self) -> Result<Vec<FeedNo>, Error> {
        Ok(self.database()?.leased.iter().copied().collect())
    }

    async fn release(&self, feeds: &[FeedNo]) -> Result<(), Error> {
        self.database().map(|mut table| feeds.iter().for_each(|feed| table.free(*feed)))
    }

    async fn with_unsent_messages(&self, feeds: &[FeedNo]) -> Result<Vec<FeedNo>, Error> {
        let table = self.database()?;
        Ok(feeds.iter().copied().filter(|feed| !table.delivered.contains(feed)).collect())
    }

    async fn set_waiting(&self, _: &[FeedNo]) -> Result<(), Error> {
        Ok(())
    }

    fn downloads(_: &FeedNo) -> bool {
        true
    }

    async fn run_task(
        &self,
        no: FeedNo,
        _: Trigger,
        control: Control,
        slots: &mut dyn DownloadSlots,
    ) -> Result<TaskSummary, Error> {
        let (started, feed) = (self.now(), self.table().feeds[no as usize]);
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
            table.free(no);
            return Err(Error::new(
                if feed.can_commit { Code::Cancelled } else { Code::Database },
                "not committed",
            ));
        }
        table.feeds[no as usize].due_at = next_due(phase(no as usize), self.every, started).max(self.now());
        table.free(no);
        Ok(TaskSummary {
            task: Task::Scan,
            outcome: Outcome::NotModified,
            stats: Stats::default(),
            next_request: None,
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
        assert!(table.leased.is_empty() && table.feeds.iter().all(|feed| feed.due_at > START + 129 * SECOND));
    }
}

#[tokio::test(start_paused = true)]
async fn a_feed_freed_from_a_dead_node_is_found_by_the_next_sweep() {
    let backend = Simulation::new(FetchConfig::default(), HOUR, [on(0)]);
    backend.table().free.clear();
    let script = async {
        sleep(21 * SECOND).await;
        backend.table().free(0);
        sleep(MINUTE).await;
    };
    assert!(latest(&backend.run(script).await) < 27 * SECOND);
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
