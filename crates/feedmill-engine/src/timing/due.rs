//! When a feed is next due, and which share of the download slots it may use then.

use std::time::Duration;

use feedmill_fetch::FetchError;
use feedmill_model::{Code, Every, Span, Stats, Time};
use feedmill_store::{DownloadClass, Feed, Origin, Subscribed};
use twox_hash::XxHash3_64;

use super::pace::{self, Habit};

/// A download that averages less than this is crawling.
const CRAWL_BYTES_PER_SECOND: f64 = 16.0 * 1024.0;
/// A download that crawled for this long makes its feed a slow one.
const SLOW_AFTER: Duration = Duration::from_secs(10);
/// The largest body of a small feed.
const SMALL_BYTES: u64 = 1 << 20;
const MINUTE: Duration = Duration::from_secs(60);
/// The longest that a server's `Retry-After`, or backing off, delays a feed beyond its own interval.
const MAX_DELAY: Duration = Duration::from_secs(3600);
/// How long a host is paused after a 429 that has no `Retry-After`.
const DEFAULT_PAUSE: Duration = Duration::from_secs(30);
/// A feed with `max_every` is scanned about this many times in the time since it last changed.
const SCANS_PER_QUIET_PERIOD: u32 = 8;
/// The gap between the first scans of feeds that are added together, so that an import does not start them
/// all at once.
const STAGGER: Duration = Duration::from_millis(6);

/// When a feed is next due after a good scan, which is sooner if removals wait for a second look. It also lengthens
/// or resets the interval of a feed that has `max_every`.
pub fn after_good_scan(feed: &mut Feed, started: Time, now: Time) -> Option<Time> {
    let due = by_interval(feed, started, now)?;
    let second_look = feed.state.revisit.second_look_at.filter(|at| *at > started);
    Some(second_look.map_or(due, |at| due.min(at.max(now))))
}

fn by_interval(feed: &mut Feed, started: Time, now: Time) -> Option<Time> {
    let every = interval(feed)?;
    let phase = phase(feed.id());
    // A feed whose scans are held is not quiet, and its recovery should be seen soon.
    let most = feed
        .settings
        .max_every
        .map(|most| most.0)
        .filter(|most| *most > every && feed.state.scan_hold.is_none());
    let Some(most) = most else {
        feed.state.relaxed = None;
        return Some(next_due(phase, every, started).max(now));
    };
    if let Some(Subscribed { until, noticed_at }) = feed.subscribed.filter(|it| it.until > now) {
        // A cache may still have served the old feed when the notice came, so one that brought nothing is followed up.
        let is_unanswered =
            noticed_at.is_some_and(|at| started < at + every) && feed.state.changed_at != Some(started);
        let interval = if is_unanswered { every } else { most };
        feed.state.relaxed = (interval > every).then_some(Span(interval));
        return Some(next_due(phase, interval, started).min(until.max(started + every)).max(now));
    }
    let state = &feed.state;
    let pace = &feed.state.pace;
    // Edits and new signatures say nothing about when a news feed's next entry comes.
    let quiet = started.since(pace::last_entry(pace).or(state.changed_at).unwrap_or(started));
    let habit = Habit::of(pace, started).filter(|_| !pace.is_complete);
    let floors = [
        habit.as_ref().map(|habit| habit.gap() / SCANS_PER_QUIET_PERIOD),
        pace.ttl.map(|ttl| ttl.0),
        pace.max_age.map(|age| age.0),
    ];
    // Whole multiples of `every` let the feed keep one interval, and with it one phase, for many scans.
    let floor = floors
        .into_iter()
        .flatten()
        .max()
        .map_or(every, |floor| every * floor.div_duration_f64(every) as u32);
    let relaxed = if pace.is_complete { most } else { relax(every, most, quiet).max(floor).min(most) };
    let hours = habit.and_then(|habit| habit.next_hours(started));
    let interval = if hours.as_ref().is_some_and(|hours| hours.contains(&started)) { every } else { relaxed };
    feed.state.relaxed = (interval > every).then_some(Span(interval));
    // Many feeds have the same usual hour, so each enters it at its own phase.
    let entering =
        hours.filter(|hours| started < hours.start).map(|hours| next_due(phase, every, hours.start - every));
    let due = next_due(phase, interval, started);
    Some(entering.map_or(due, |entering| due.min(entering.max(next_due(phase, every, started)))).max(now))
}

/// When a feed is next due after its latest `scans` scans have failed. `jitter` is a random number from 0 to
/// 1.
pub fn after_failure(feed: &Feed, failed: &FetchError, scans: u64, now: Time, jitter: f64) -> Option<Time> {
    Some(now + backoff(interval(feed)?, failed, scans, jitter))
}

/// How long no feed of the same host may be downloaded after this error.
pub fn host_pause(failed: &FetchError) -> Option<Duration> {
    (failed.error.code == Code::RateLimited)
        .then(|| failed.retry_after.unwrap_or(DEFAULT_PAUSE).min(MAX_DELAY))
}

/// Whether a download that has taken this long for this many bytes is crawling.
pub fn is_crawling(time: Duration, bytes: u64) -> bool {
    (bytes as f64) < time.as_secs_f64() * CRAWL_BYTES_PER_SECOND
}

/// The feed's class after a scan with these `stats`, which failed if there is an `error`.
pub fn download_class(before: DownloadClass, stats: &Stats, error: Option<Code>) -> DownloadClass {
    let time = Duration::from_millis(stats.download_ms);
    match stats.bytes {
        _ if error == Some(Code::Timeout) => DownloadClass::Slow,
        bytes if time >= SLOW_AFTER && is_crawling(time, bytes) => DownloadClass::Slow,
        // A 304 or an error says nothing about the size of the next body.
        0 if before == DownloadClass::Large => before,
        0..=SMALL_BYTES => DownloadClass::Small,
        _ => DownloadClass::Large,
    }
}

fn interval(feed: &Feed) -> Option<Duration> {
    match feed.settings.every() {
        Every::Interval(every) if feed.origin != Origin::Unlisted => Some(every),
        _ => None,
    }
}

/// The interval of a feed that has not changed for `quiet`. It grows by doubling, so that the feed keeps one
/// interval, and with it one phase, for many scans.
fn relax(every: Duration, most: Duration, quiet: Duration) -> Duration {
    let mut relaxed = every;
    while relaxed < most && relaxed * 2 <= quiet / SCANS_PER_QUIET_PERIOD {
        relaxed *= 2;
    }
    relaxed.min(most)
}

fn phase(id: &str) -> u64 {
    XxHash3_64::oneshot(id.as_bytes())
}

/// When a feed is first due, if `earlier` feeds were added together with it.
///
/// The first feeds start soon, and then move to their phases by shorter intervals. For a whole fleet that would
/// double the rate of polls, so those that would have to wait anyway start at their phases.
pub fn first_due(id: &str, every: Duration, earlier: u32, now: Time) -> Time {
    let wait = STAGGER * earlier;
    if wait < every { now + wait } else { at_phase(id, every, now) }
}

/// The next time at which the feed's phase comes round.
pub fn at_phase(id: &str, every: Duration, now: Time) -> Time {
    Time(now.0 + millis_to_phase(phase(id), every, now))
}

fn millis_to_phase(phase: u64, every: Duration, from: Time) -> i64 {
    let every = (every.as_millis() as i64).max(1);
    every - (from.0 - (phase % every.unsigned_abs()).cast_signed()).rem_euclid(every)
}

/// Each feed has its own phase within its interval, so feeds are spread evenly, and spread out again
/// after an outage. The wait is never longer than the interval.
pub fn next_due(phase: u64, every: Duration, started: Time) -> Time {
    let wait = millis_to_phase(phase, every, started);
    let every = every.as_millis() as i64;
    // Rather than scan again at once, reach the phase in two steps.
    Time(started.0 + if wait * 2 < every { (wait + every + 1) / 2 } else { wait })
}

/// The delay before a retry. A transient error is retried within a minute, and any other after the feed's
/// interval.
fn backoff(every: Duration, failed: &FetchError, scans: u64, jitter: f64) -> Duration {
    let is_transient = matches!(
        failed.error.code,
        Code::Connection | Code::Timeout | Code::Dns | Code::Truncated | Code::Spool
    );
    let first = if is_transient || failed.retry_after.is_some() { every.min(MINUTE) } else { every };
    let longest = every.max((every * 8).min(MAX_DELAY));
    let wait =
        first.saturating_mul(1 << scans.saturating_sub(1).min(20)).min(longest).mul_f64(1.0 - jitter / 4.0);
    let asked = failed.retry_after.unwrap_or_default().min(MAX_DELAY.max(every));
    wait.max(asked.mul_f64(1.0 + jitter / 10.0))
}

#[cfg(test)]
mod tests {
    use feedmill_model::Error;

    use super::*;

    fn failed(code: Code, retry_after: Option<u64>) -> FetchError {
        FetchError { error: Error::new(code, ""), retry_after: retry_after.map(Duration::from_secs) }
    }

    #[test]
    fn any_start_finds_the_phase_without_waiting_too_long_or_too_short() {
        for start in (0..120_000).step_by(997) {
            let mut at = Time(start);
            for _ in 0..2 {
                let next = next_due(7_001, MINUTE, at);
                assert!((MINUTE / 2..=MINUTE).contains(&next.since(at)));
                at = next;
            }
            assert_eq!(at.0 % 60_000, 7_001);
        }
    }

    #[test]
    fn a_fleet_that_is_added_at_once_is_polled_at_an_even_rate() {
        let feeds = 100_000;
        let mut polls_by_second = [0_u32; 180];
        for no in 0..feeds {
            let id = no.to_string();
            let mut at = first_due(&id, MINUTE, no, Time(0));
            assert!(at <= Time(0) + MINUTE);
            while let Some(polls) = polls_by_second.get_mut(at.0 as usize / 1000) {
                *polls += 1;
                at = next_due(phase(&id), MINUTE, at);
            }
        }
        let busiest = polls_by_second.into_iter().max().unwrap();
        assert!(busiest < feeds / 60 * 5 / 4, "{busiest}");
    }

    #[test]
    fn a_quiet_feed_relaxes_up_to_its_limit() {
        let minutes = [0, 159, 160, 700, 100_000]
            .map(|quiet| relax(10 * MINUTE, 90 * MINUTE, quiet * MINUTE).as_secs() / 60);
        assert_eq!(minutes, [10, 10, 20, 80, 90]);
    }

    #[test]
    fn backoff_grows_to_a_cap_and_heeds_retry_after() {
        let wait =
            |code, retry_after, scans| backoff(10 * MINUTE, &failed(code, retry_after), scans, 0.0).as_secs();
        assert_eq!(
            [1, 2, 3, 9, u64::MAX].map(|scans| wait(Code::Timeout, None, scans)),
            [60, 120, 240, 3600, 3600]
        );
        assert_eq!([1, 2].map(|scans| wait(Code::Malformed, None, scans)), [600, 1200]);
        assert_eq!([900, 900_000].map(|asked| wait(Code::HttpStatus, Some(asked), 1)), [900, 3600]);
        assert_eq!(backoff(MINUTE, &failed(Code::Timeout, None), 1, 1.0).as_secs(), 45);
    }

    #[test]
    fn a_feed_is_classed_by_its_last_download() {
        use DownloadClass::{Large, Slow, Small};
        for (before, bytes, download_ms, error, after) in [
            (Large, 1000, 50, None, Small),
            (Small, 5 << 20, 30_000, None, Large),
            (Large, 0, 50, None, Large),
            (Small, 1000, 30_000, None, Slow),
            (Small, 0, 1000, Some(Code::Timeout), Slow),
            (Slow, 0, 50, None, Small),
        ] {
            assert_eq!(
                download_class(before, &Stats { bytes, download_ms, ..Stats::default() }, error),
                after
            );
        }
    }

    #[test]
    fn only_a_429_pauses_the_host() {
        assert_eq!(host_pause(&failed(Code::RateLimited, Some(900_000))), Some(MAX_DELAY));
        assert_eq!(host_pause(&failed(Code::HttpStatus, Some(5))), None);
    }
}
