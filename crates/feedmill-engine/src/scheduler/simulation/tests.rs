//! What the scheduler must do for a fleet, and when hosts, nodes or the database fail.

use std::time::Duration;

use feedmill_fetch::{FetchConfig, HostConfig};
use feedmill_store::{Delay, DownloadClass, ShardSet};
use tokio::time::sleep;

use super::backend::{Feed, Host, SECOND, START, Simulation, Start, Table, on, settled};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);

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
        let backend = Simulation::new(
            FetchConfig::default(),
            5 * SECOND,
            settled(50, 5 * SECOND).chain(large).chain(crawling),
        );
        let mut starts = backend.run(sleep(100 * SECOND)).await;
        let times = |feed| starts.iter().filter(|start| start.feed == feed).count();
        assert!((550..1550).all(|feed| times(feed) <= 2), "a slow download is never cancelled twice");
        assert!((50..550).all(|feed| times(feed) >= 5), "large feeds still get slots");
        starts.retain(|start| start.feed < 50);
        assert!(starts.len() >= 940 && latest(&starts) < limit, "{} {:?}", starts.len(), latest(&starts));
    }
}

#[tokio::test(start_paused = true)]
async fn a_feed_that_cannot_be_committed_backs_off_by_itself_and_is_reported() {
    let backend =
        Simulation::new(FetchConfig::default(), SECOND, [Feed { can_commit: false, ..on(0) }, on(1)]);
    let starts = backend.run(sleep(MINUTE)).await;
    let [failing, healthy] = [0, 1].map(|feed| starts.iter().filter(|start| start.feed == feed).count());
    assert!(failing == 5 && healthy >= 59, "{failing} {healthy}");
    let status = backend.table().status.take().unwrap();
    assert!(status.error.is_some() && status.progress_at.elapsed() < 2 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_full_outbox_pauses_only_the_feeds_that_have_messages_in_it() {
    let backend = Simulation::new(FetchConfig::default(), SECOND, [on(0), on(1)]);
    backend.table().outbox_is_full = true;
    backend.table().delivered.push(1);
    let starts = backend.run(sleep(MINUTE)).await;
    assert!(starts.len() >= 59 && starts.iter().all(|start| start.feed == 1));
}

#[tokio::test(start_paused = true)]
async fn progress_stops_while_the_database_is_down() {
    let backend = Simulation::new(FetchConfig::default(), SECOND, [on(0)]);
    let without_progress = || backend.table().status.as_ref().unwrap().progress_at.elapsed();
    let script = async {
        backend.table().is_down = true;
        sleep(MINUTE).await;
        assert!(without_progress() > MINUTE - SECOND);
        assert!(backend.table().status.as_ref().unwrap().moved_at.elapsed() < SECOND, "it is not stuck");
        backend.table().is_down = false;
        sleep(10 * SECOND).await;
        assert!(without_progress() < SECOND);
    };
    backend.run(script).await;
}
