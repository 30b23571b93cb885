//! Delivers committed messages from the database's outbox to their sink, which is Redis or standard output.
//!
//! A [`Relay`] moves one batch with each [`step`](Relay::step), and [`flush`](Relay::flush) repeats that until
//! everything is delivered. A message counts as sent only once its sink has confirmed it. This crate only returns
//! errors: the caller decides when to try again, which is always safe.

mod backlogs;
mod blocking;
mod relay;
mod sink;
mod stats;

pub use backlogs::backlogs;
pub use relay::Relay;
pub use sink::{Format, Step, is_closed_output, markers, output_error};
pub use stats::PendingStats;
