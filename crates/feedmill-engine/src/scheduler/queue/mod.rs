//! The feeds that have work and wait for their turn. Nothing here does I/O.

mod deferred;
mod ramp;
mod run_queue;
mod slots;
#[cfg(test)]
mod tests;
mod turns;

pub use self::deferred::{Deferral, Deferred};
pub use self::ramp::RAMP_INTERVAL;
pub use self::run_queue::{RunQueue, Work};
pub use self::turns::Priority;
