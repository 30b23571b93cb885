//! Finds the feeds that have work, and starts them in order within the download limits.
//!
//! The schedule is in the database. Memory holds only the feeds that are due, so a restart loses nothing, and
//! several nodes need no coordination beyond their leases.

mod backend;
mod burst;
mod deferred;
mod event_loop;
mod events;
mod run_queue;
#[cfg(test)]
mod run_queue_tests;
mod running;
#[cfg(test)]
mod simulation;
mod slot_requests;
mod slots;
mod turns;

pub use self::backend::{BackendFuture, SchedulerBackend, SchedulerStatus};
pub use self::event_loop::{BurstTotals, Scheduler};
pub use self::events::TaskSummary;
pub use self::running::LongDownload;
pub use self::slot_requests::{GrantedSlots, SlotRequests};
