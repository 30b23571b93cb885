//! Learns when a news feed publishes, so that it is polled often only then. All times here are minutes since 1970.

use std::ops::Range;
use std::time::Duration;

use feedmill_diff::{Cadence, RECENT_ENTRIES};
use feedmill_model::{Span, Time};
use feedmill_store::Pace;

const HOUR: i64 = 60;
const DAY: i64 = 24 * HOUR;
const WEEK: i64 = 7 * DAY;
/// Fewer entries show no habit.
const MIN_ENTRIES: usize = 4;
/// A feed has a usual hour if three quarters of its entries appear within this much of the day.
const MAX_SPREAD: i64 = 3 * HOUR;
/// An entry this close to the others widens the usual hours, as one after a change of the clocks does.
const NEARBY: i64 = 90;
/// How long before the earliest usual time the polling starts, beside half of the spread.
const EARLY: i64 = 20;
/// How long after the latest usual time an entry is still awaited.
const LATE: i64 = 90;
/// A feed that has been silent for this many of its usual gaps has lost its habit.
const SILENT_GAPS: i64 = 8;

/// A time that a publisher states, cut to a length that can be stored and read back.
pub fn stated_span(time: Duration) -> Span {
    Span(time.min(Duration::from_secs(365 * 86_400)))
}

fn minutes(time: Time) -> i64 {
    time.0.div_euclid(60_000)
}

/// Takes what a scan has read. `since` is when the good scan before it started, and `added` is how many entries are new.
pub fn learn(pace: &mut Pace, cadence: Cadence, since: Option<Time>, started: Time, added: u64) {
    (pace.ttl, pace.is_complete) = (cadence.ttl.map(stated_span), cadence.is_complete);
    let now = minutes(started);
    let stated: Vec<_> =
        cadence.published.into_iter().map(minutes).filter(|time| *time <= now + DAY).collect();
    let Some(&latest) = stated.last().filter(|latest| **latest > pace.latest) else { return };
    match since.filter(|_| !pace.appeared.is_empty()).map(minutes) {
        None => pace.appeared = stated,
        Some(_) if added == 0 => {}
        // A date may be only a day, or that of the recording. The entry then appeared at some time since the last scan.
        Some(since) => pace.appeared.push(if (since - 5..=now).contains(&latest) { latest } else { now }),
    }
    pace.appeared.sort_unstable();
    pace.appeared.drain(..pace.appeared.len().saturating_sub(RECENT_ENTRIES));
    pace.latest = latest;
}

/// When the latest entry appeared, if the feed has enough dated ones to go by.
pub fn last_entry(pace: &Pace) -> Option<Time> {
    pace.appeared.last().filter(|_| pace.appeared.len() >= MIN_ENTRIES).map(|minutes| Time(minutes * 60_000))
}

/// The hours and the weekdays in which a regular feed publishes.
pub struct Habit {
    /// The minute of the day in which the polling starts, and how long it lasts.
    start: i64,
    length: i64,
    /// A bit for each day of the week, counted from 1970, on which it does.
    weekdays: u8,
    last: i64,
    gap: i64,
}

impl Habit {
    pub fn of(pace: &Pace, now: Time) -> Option<Habit> {
        let times = &pace.appeared[..];
        let (first, last) = (*times.first()?, *times.last().filter(|_| times.len() >= MIN_ENTRIES)?);
        let mut gaps: Vec<_> = times.windows(2).map(|pair| pair[1] - pair[0]).collect();
        gaps.sort_unstable();
        let gap = gaps[gaps.len() / 2];
        if gap < DAY - MAX_SPREAD || minutes(now) - last > (SILENT_GAPS * gap).max(3 * WEEK) {
            return None;
        }
        // The times of day go round twice, so that a run of them may pass midnight.
        let mut clock: Vec<_> =
            times.iter().flat_map(|time| [time.rem_euclid(DAY), time.rem_euclid(DAY) + DAY]).collect();
        clock.sort_unstable();
        let run =
            clock.windows((3 * times.len()).div_ceil(4)).min_by_key(|run| run[run.len() - 1] - run[0])?;
        let from = run[0] - NEARBY;
        let spread = run[run.len() - 1] - run[0];
        if spread > MAX_SPREAD {
            return None;
        }
        let offset = |time: &i64| (time - from).rem_euclid(DAY);
        let usual = || times.iter().filter(|time| offset(time) <= spread + 2 * NEARBY);
        let earliest = usual().map(offset).min()?;
        let latest = usual().map(offset).max()?;
        let start = from + earliest - EARLY - spread / 2;
        let weekday = |time: &i64| 1 << (time - start.rem_euclid(DAY)).div_euclid(DAY).rem_euclid(7);
        // Two weeks show which days are left out, unless the feed goes by a number of days and not by the week.
        let is_weekly = last - first >= 2 * WEEK - DAY
            && usual().any(|time| usual().any(|other| is_weeks_after(*time, *other)));
        let weekdays = if is_weekly { usual().fold(0, |days, time| days | weekday(time)) } else { 0x7f };
        Some(Habit {
            start: start.rem_euclid(DAY),
            length: from + latest + LATE - start,
            weekdays,
            last,
            gap,
        })
    }

    /// The usual time between two entries.
    pub fn gap(&self) -> Duration {
        Duration::from_secs(60 * self.gap.unsigned_abs())
    }

    /// The current or the next hours in which an entry is expected and has not appeared yet.
    pub fn next_hours(&self, now: Time) -> Option<Range<Time>> {
        let today = (minutes(now) - self.start).div_euclid(DAY);
        let days = (today..=today + 8).filter(|day| self.weekdays & 1 << day.rem_euclid(7) != 0);
        let mut starts = days.map(|day| day * DAY + self.start);
        let start = starts.find(|start| minutes(now) < start + self.length && self.last < *start)?;
        Some(Time(start * 60_000)..Time((start + self.length) * 60_000))
    }
}

fn is_weeks_after(earlier: i64, later: i64) -> bool {
    let days = (later - earlier + DAY / 2).div_euclid(DAY);
    days > 0 && days % 7 == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ttl_of_centuries_is_stored_in_a_form_that_reads_back() {
        let cadence = Cadence {
            ttl: Some(Duration::from_secs(60 * 99_999_999)),
            is_complete: false,
            published: Vec::new(),
        };
        let mut pace = Pace::default();
        learn(&mut pace, cadence, None, Time(0), 0);
        // It can become the relaxed interval, which the API shows.
        let ttl = pace.ttl.unwrap();
        assert_eq!(serde_json::from_str::<Span>(&serde_json::to_string(&ttl).unwrap()).unwrap(), ttl);
    }
}
