//! Finds the feeds that have work, and starts them in order within the download limits.
//!
//! The schedule is in the database. Memory holds only the feeds that are due, so a restart loses nothing, and
//! several nodes need no coordination beyond their leases.

mod backend;
mod burst;
mod event_loop;
mod run_queue;
#[cfg(test)]
mod simulation;

pub use self::backend::{BackendFuture, SchedulerBackend, TaskSummary};
pub use self::event_loop::{BurstTotals, Scheduler};
