//! The scans of the last few minutes, for the console.

use std::collections::VecDeque;

use feedmill_engine::scan::TaskResult;
use feedmill_model::{Code, Outcome, Stats, Time, millis};
use feedmill_store::Scan;
use serde::Serialize;

const RECENT_SCANS: usize = 50;
const PERIOD_MS: i64 = 10_000;
const PERIODS: i64 = 90;

#[derive(Clone, Default, Serialize)]
pub struct Activity {
    /// Oldest first, with no gaps.
    periods: VecDeque<Period>,
    /// Newest first.
    scans: VecDeque<RecentScan>,
}

/// The sum of the scans that ended in ten seconds.
#[derive(Clone, Default, Serialize)]
struct Period {
    at: Time,
    scans: u64,
    failed: u64,
    stats: Stats,
    commit_ms: u64,
}

#[derive(Clone, Serialize)]
struct RecentScan {
    feed: String,
    at: Time,
    outcome: Outcome,
    code: Option<Code>,
    stats: Stats,
    commit_ms: u64,
}

impl Activity {
    pub(super) fn add(&mut self, done: &TaskResult, now: Time) {
        let Scan { at, outcome, stats, .. } = done.scan;
        let code = done.scan.error.as_ref().map(|error| error.code);
        let commit_ms = millis(done.commit_time);
        let period = self.period(now);
        period.scans += 1;
        period.failed += u64::from(outcome == Outcome::Failed);
        period.stats += stats;
        period.commit_ms += commit_ms;
        // Reusing the oldest scan's string saves each poll an allocation.
        let oldest = (self.scans.len() == RECENT_SCANS).then(|| self.scans.pop_back()).flatten();
        let mut feed = oldest.map(|oldest| oldest.feed).unwrap_or_default();
        done.id().clone_into(&mut feed);
        self.scans.push_front(RecentScan { feed, at, outcome, code, stats, commit_ms });
    }

    /// A copy whose periods reach up to `now`.
    pub(super) fn as_of(&mut self, now: Time) -> Activity {
        self.period(now);
        self.clone()
    }

    /// Brings the periods up to `now`, and returns the current one.
    fn period(&mut self, now: Time) -> &mut Period {
        let current = now.0.div_euclid(PERIOD_MS) * PERIOD_MS;
        let earliest = current - (PERIODS - 1) * PERIOD_MS;
        if self.periods.back().is_none_or(|last| last.at.0 != current) {
            let next =
                self.periods.back().map_or(current, |last| last.at.0 + PERIOD_MS).clamp(earliest, current);
            // Both ends, since the clock may have been set back.
            self.periods.retain(|period| (earliest..next).contains(&period.at.0));
            let starts = (next..=current).step_by(PERIOD_MS as usize);
            self.periods.extend(starts.map(|at| Period { at: Time(at), ..Period::default() }));
        }
        self.periods.back_mut().expect("the current period is there")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_have_no_gaps_and_stay_bounded_whatever_the_clock_does() {
        let mut activity = Activity::default();
        let mut span_after = |second: i64| {
            activity.period(Time(second * 1000)).scans += 1;
            let scans: u64 = activity.periods.iter().map(|period| period.scans).sum();
            (activity.periods[0].at.0 / 1000, activity.periods.len(), scans)
        };
        assert_eq!(span_after(1005), (1000, 1, 1));
        assert_eq!(span_after(1009), (1000, 1, 2));
        assert_eq!(span_after(1042), (1000, 5, 3));
        assert_eq!(span_after(1021), (1000, 3, 3));
        assert_eq!(span_after(1_000_000), (999_110, 90, 1));
    }
}
