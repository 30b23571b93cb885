//! Keeps doubtful removals back until a later scan agrees with the one that first lacked their keys.

use std::time::Duration;

use feedmill_model::{SETTLING_TIME, Time};

use crate::Context;
use crate::snapshot::outline::{Doubt, Waiting};

/// How many waiting keys are remembered one by one. More are confirmed together, or this many at a time.
const MAX_KEYS: usize = 1000;

/// What a scan makes of the keys that an earlier one lacked.
pub enum Look {
    /// Some are back, so that scan had not seen the real end.
    Differs,
    /// They are still absent, but it is too soon to tell.
    TooSoon,
    /// The remembered ones may be removed.
    AgreesOnSome,
    /// Exactly the same keys are absent.
    AgreesOnAll,
}

impl Waiting {
    /// `absent` holds the hashes of the keys, in order.
    pub fn new(absent: &[u64], doubt: Doubt, since: Time) -> Waiting {
        let keys = absent[..absent.len().min(MAX_KEYS)].to_vec();
        Waiting { since, doubt, keys, count: absent.len(), sum: sum(absent) }
    }

    /// When a scan can agree. A total speaks against the removals, so it must be outlasted as a guard must.
    pub fn until(&self, cx: &Context) -> Time {
        let wait = if self.doubt == Doubt::Total { cx.spec.hold_for } else { Duration::ZERO };
        self.since + wait.max(SETTLING_TIME)
    }

    pub fn has(&self, key: u64) -> bool {
        self.keys.binary_search(&key).is_ok()
    }

    pub fn compare(&self, cx: &Context, absent: &[u64]) -> Look {
        if self.keys.iter().any(|key| absent.binary_search(key).is_err()) {
            Look::Differs
        } else if cx.now < self.until(cx) {
            Look::TooSoon
        } else if (absent.len(), sum(absent)) == (self.count, self.sum) {
            Look::AgreesOnAll
        } else {
            Look::AgreesOnSome
        }
    }
}

fn sum(hashes: &[u64]) -> u64 {
    hashes.iter().fold(0, |sum, hash| sum.wrapping_add(*hash))
}
