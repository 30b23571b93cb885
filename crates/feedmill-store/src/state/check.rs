//! What a poll changes even if it finds nothing. It may be lost in a crash, which costs one early poll.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use feedmill_model::{Outcome, Stats, Time};

use super::summary::{outcome_number, outcome_of, span, span_millis};
use super::types::{Scan, State};
use crate::db::Row;
use crate::error::Result;

/// A feed's number, which is never reused.
pub type FeedNo = i64;

/// What a feed's downloads have been like. Each class may use a smaller share of the slots than the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum DownloadClass {
    /// The feed is small, and its server answers promptly.
    #[default]
    Small,
    /// The feed is large, or has not been downloaded yet.
    Large,
    /// The last download crawled or timed out.
    Slow,
}

impl DownloadClass {
    /// Every class, in the order of their stored numbers.
    pub const ALL: [DownloadClass; 3] = [Self::Small, Self::Large, Self::Slow];
}

/// When and how a feed is polled next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Schedule {
    /// When the next scan is due, or `None` if none is scheduled.
    pub due_at: Option<Time>,
    /// Which share of the download slots the feed may use.
    pub class: DownloadClass,
    /// When the last scan started, or `Time(0)` if there has been none.
    pub scanned_at: Time,
}

/// The result of a poll that changed nothing durable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QuietPoll {
    outcome: Outcome,
    bytes: u64,
    /// The times of being late, downloading, waiting and processing, in milliseconds.
    times: [u32; 4],
    /// The relaxed interval in milliseconds, or 0.
    relaxed: u64,
    /// When the server last sent the whole body.
    downloaded_at: Time,
}

impl QuietPoll {
    /// Describes the last scan of `state`, or returns `None` if that was no good one.
    pub fn of(state: &State) -> Option<QuietPoll> {
        let Scan { outcome, stats, .. } = *state.last.as_ref().filter(|scan| scan.error.is_none())?;
        let times = [stats.late_ms, stats.download_ms, stats.wait_ms, stats.process_ms];
        Some(QuietPoll {
            outcome,
            bytes: stats.bytes,
            times: times.map(|ms| u32::try_from(ms).unwrap_or(u32::MAX)),
            relaxed: state.relaxed.map_or(0, span_millis),
            downloaded_at: state.cache.as_ref()?.downloaded_at,
        })
    }

    /// Brings the state of the feed's last commit up to this poll, which started `at` that time.
    pub fn apply(self, state: &mut State, at: Time) {
        let [late_ms, download_ms, wait_ms, process_ms] = self.times.map(u64::from);
        let held = state.hold.as_ref().map_or(0, |hold| hold.keys);
        let measured =
            Stats { held, bytes: self.bytes, late_ms, download_ms, wait_ms, process_ms, ..Stats::default() };
        let stats = measured.with_records_of(state.last.as_ref().map(|scan| scan.stats).unwrap_or_default());
        state.last = Some(Scan { at, outcome: self.outcome, stats, version: None, error: None });
        state.relaxed = (self.relaxed > 0).then(|| span(self.relaxed));
        if state.scan_hold.is_none() {
            state.good_at = Some(at);
        }
        state.cache.iter_mut().for_each(|cache| cache.downloaded_at = self.downloaded_at);
    }

    pub(crate) fn encode(self) -> Vec<u8> {
        let QuietPoll { outcome, bytes, times, relaxed, downloaded_at } = self;
        let fields = (outcome_number(outcome), bytes, times, relaxed, downloaded_at.0);
        postcard::to_extend(&fields, Vec::with_capacity(24)).expect("these are plain values")
    }

    /// One that cannot be read counts as lost.
    fn decode(encoded: &[u8]) -> Option<QuietPoll> {
        let (outcome, bytes, times, relaxed, downloaded_at) = postcard::from_bytes(encoded).ok()?;
        Some(QuietPoll {
            outcome: outcome_of(outcome)?,
            bytes,
            times,
            relaxed,
            downloaded_at: Time(downloaded_at),
        })
    }
}

/// A feed's row in the `checks` table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Check {
    /// The row's count of commits and commands. A check is void once that has moved on.
    pub stamp: i64,
    pub schedule: Schedule,
    pub quiet: Option<QuietPoll>,
}

/// The checks that wait for the next checkpoint.
#[derive(Default)]
pub struct PendingChecks(Mutex<BTreeMap<FeedNo, Check>>);

impl PendingChecks {
    /// The feed's check as this process knows it, given the columns of its row in `checks`.
    pub fn latest(&self, feed: FeedNo, row: &Row) -> Result<Check> {
        let stamp = row.get("stamp")?;
        let scanned_at = Time(row.get("scanned_at")?);
        let is_later = |check: &&Check| check.stamp == stamp && check.schedule.scanned_at >= scanned_at;
        if let Some(check) = self.lock().get(&feed).filter(is_later) {
            return Ok(*check);
        }
        let class = DownloadClass::ALL.get(row.count("download_class")? as usize).copied();
        let schedule = Schedule {
            due_at: row.time("due_at")?,
            class: class.unwrap_or(DownloadClass::Large),
            scanned_at,
        };
        Ok(Check { stamp, schedule, quiet: row.get::<Option<&[u8]>>("quiet")?.and_then(QuietPoll::decode) })
    }

    pub fn lock(&self) -> MutexGuard<'_, BTreeMap<FeedNo, Check>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
