//! The order in which feeds start, and the limits that they keep to.

use std::time::Duration;

use feedmill_fetch::{FetchConfig, HostConfig};
use feedmill_model::Time;
use feedmill_store::{DownloadClass, Due, FeedNo, RequestKind, Schedule};

use super::ramp::RAMP_INTERVAL;
use super::run_queue::{RunQueue, Work};

const NOW: Time = Time(1000);
const NONE: [FeedNo; 0] = [];

fn due(feed: FeedNo, host: &str) -> Due {
    Due {
        feed,
        host: host.into(),
        schedule: Schedule { due_at: Some(Time(feed)), ..Schedule::default() },
        request: None,
    }
}

fn offer(queue: &mut RunQueue, due: Due) {
    queue.offer(due.feed, Work::new(&due));
}

fn request(queue: &mut RunQueue, feed: FeedNo, host: &str, kind: RequestKind, rank: i64) {
    offer(queue, Due { request: Some((rank, kind)), ..due(feed, host) });
}

fn queue(concurrency: usize, per_host: usize, feeds: &[(FeedNo, &str)]) -> RunQueue {
    let hosts = [("*.shared".to_owned(), HostConfig { per_host, shared: true })].into();
    let mut queue = RunQueue::new(FetchConfig { concurrency, per_host, hosts, ..FetchConfig::default() });
    feeds.iter().for_each(|(feed, host)| offer(&mut queue, due(*feed, host)));
    queue
}

fn starts(queue: &mut RunQueue, now: Time) -> Vec<FeedNo> {
    std::iter::from_fn(|| queue.start(now)).collect()
}

fn finish(queue: &mut RunQueue, feed: FeedNo) {
    if let Some(work) = queue.finished(feed) {
        queue.offer(feed, work);
    }
}

#[test]
fn a_crowded_host_holds_up_only_itself() {
    let mut queue = queue(4, 2, &[(6, "b"), (3, "a"), (2, "a"), (1, "a"), (4, "a"), (5, "b"), (7, "c")]);
    assert_eq!(starts(&mut queue, NOW), [1, 2, 5, 6]);
    queue.downloaded(1, None, NOW);
    assert_eq!(starts(&mut queue, NOW), NONE, "its body still holds a download slot");
    queue.handed_off(1);
    finish(&mut queue, 5);
    assert_eq!(starts(&mut queue, NOW), [3, 7]);
}

#[test]
fn a_command_goes_first_and_a_feed_never_runs_twice_at_once() {
    let mut queue = queue(9, 1, &[(1, "a"), (2, "a"), (3, "a")]);
    assert_eq!(starts(&mut queue, NOW), [1]);
    request(&mut queue, 3, "a", RequestKind::Scan, 1);
    request(&mut queue, 1, "a", RequestKind::Scan, 2);
    for (finished, next) in [(1, 3), (3, 1), (1, 2)] {
        assert_eq!(starts(&mut queue, NOW), NONE);
        finish(&mut queue, finished);
        assert_eq!(starts(&mut queue, NOW), [next]);
    }
    finish(&mut queue, 2);
    assert_eq!((queue.running(), queue.waiting()), (0, 0));
}

#[test]
fn the_hosts_of_a_shared_pattern_have_one_limit_and_one_pause() {
    let mut queue = queue(9, 2, &[(1, "a.shared")]);
    assert_eq!(starts(&mut queue, NOW), [1]);
    queue.downloaded(1, Some(Duration::from_secs(5)), NOW);
    finish(&mut queue, 1);
    for (feed, host) in [(2, "a.shared"), (3, "b.shared"), (4, "c.shared"), (5, "other")] {
        offer(&mut queue, due(feed, host));
    }
    assert_eq!(starts(&mut queue, Time(5999)), [5]);
    assert_eq!(queue.next_unpause(), Some(Time(6000)));
    assert_eq!(starts(&mut queue, Time(6000)), [2, 3]);
}

#[test]
fn a_resync_skips_the_host_limit_but_takes_no_scan_past_it() {
    let mut queue = queue(9, 1, &[(1, "a"), (3, "a")]);
    assert_eq!(starts(&mut queue, NOW), [1]);
    request(&mut queue, 2, "a", RequestKind::Scan, 1);
    request(&mut queue, 2, "a", RequestKind::Replay, 2);
    request(&mut queue, 3, "a", RequestKind::Replay, 3);
    assert_eq!(starts(&mut queue, NOW), [3]);
    assert!(!queue.running_work(3).unwrap().may_download());
}

#[test]
fn routine_feeds_and_a_window_take_turns_also_on_one_host() {
    for (concurrency, per_host) in [(1, 9), (9, 1)] {
        let mut queue = queue(concurrency, per_host, &[]);
        (10..20).for_each(|feed| request(&mut queue, feed, "a", RequestKind::Window, feed));
        let mut order = starts(&mut queue, NOW);
        (1..3).for_each(|feed| offer(&mut queue, due(feed, "a")));
        for _ in 0..5 {
            assert_eq!(starts(&mut queue, NOW), NONE);
            finish(&mut queue, order[order.len() - 1]);
            order.extend(starts(&mut queue, NOW));
        }
        assert_eq!(order, [10, 1, 11, 2, 12, 13]);
    }
}

#[test]
fn slow_and_large_feeds_leave_slots_for_the_others() {
    let mut queue = queue(16, 99, &[]);
    let mut started = |class, feeds: std::ops::Range<FeedNo>| {
        feeds.for_each(|feed| {
            offer(
                &mut queue,
                Due { schedule: Schedule { class, ..due(feed, "a").schedule }, ..due(feed, "a") },
            )
        });
        starts(&mut queue, NOW).len()
    };
    assert_eq!(started(DownloadClass::Slow, 0..20), 8);
    assert_eq!(started(DownloadClass::Large, 20..40), 4);
    assert_eq!(started(DownloadClass::Small, 40..60), 4);
}

#[test]
fn a_window_takes_its_slots_in_steps_and_only_while_the_cores_keep_up() {
    let mut queue = queue(512, 512, &[]);
    (1..1000).for_each(|feed| request(&mut queue, feed, "a", RequestKind::Window, feed));
    let after = |steps: u32| NOW + RAMP_INTERVAL * steps;
    assert_eq!([0, 0, 1, 2].map(|steps| starts(&mut queue, after(steps)).len()), [48, 0, 16, 16]);
    assert!(queue.is_ramping());

    (1..=40).for_each(|feed| queue.downloaded(feed, None, after(2)));
    assert_eq!(starts(&mut queue, after(3)), NONE);
    request(&mut queue, 2000, "a", RequestKind::Scan, 2000);
    assert_eq!(starts(&mut queue, after(3)), [2000]);

    (1..=40).for_each(|feed| finish(&mut queue, feed));
    let started: usize = (4..40).map(|steps| starts(&mut queue, after(steps)).len()).sum();
    assert_eq!((41 + started, queue.is_ramping()), (512, false));
}
