//! When feeds are due, and in what order they start.

mod lineup;
mod scheduler;
#[cfg(test)]
mod simulation;
mod timing;
mod world;

pub use self::scheduler::{Scheduler, Tally};
pub use self::timing::{after_failure, after_good_scan, host_pause};
