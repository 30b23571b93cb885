//! Keeps a window from downloading faster than the cores can compare.
//!
//! A window makes every feed due at once. On a fast network, all of the slots would fill with bodies that only wait,
//! on disk and each with a connection of its own. So a window takes further slots step by step, and gives them back
//! while bodies wait.

use std::time::Duration;

use feedmill_model::Time;

pub const RAMP_INTERVAL: Duration = Duration::from_millis(10);
/// Without waiting bodies, a window has all of the slots after this many intervals.
const STEPS: usize = 32;
const SMALLEST_STEP: usize = 16;
/// A window can always use this many slots, which keep the cores fed.
const SMALLEST_LIMIT: usize = 48;

pub struct Ramp {
    step: usize,
    /// A window starts a download only while fewer slots than this are in use.
    pub limit: usize,
    /// How many slots hold a whole body that has no place in the queue for the CPU.
    pub waiting_bodies: usize,
    changed_at: Time,
}

impl Ramp {
    pub fn new(concurrency: usize) -> Ramp {
        let step = SMALLEST_STEP.max(concurrency / STEPS);
        Ramp { step, limit: SMALLEST_LIMIT, waiting_bodies: 0, changed_at: Time(0) }
    }

    /// Sets the limit for the next interval, if the last one is over.
    pub fn advance(&mut self, used: usize, now: Time) {
        if (self.changed_at..self.changed_at + RAMP_INTERVAL).contains(&now) {
            return;
        }
        self.changed_at = now;
        self.limit = SMALLEST_LIMIT.max(used - self.waiting_bodies + self.step);
    }
}
