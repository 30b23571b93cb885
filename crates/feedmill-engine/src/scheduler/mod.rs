//! Finds the feeds that have work, and starts them in order within the download limits.
//!
//! A node owns some shards of the feeds, and keeps in memory those of their due times that come soon. They are only
//! hints: the feed's row decides when the feed is opened. So a hint that is stale or doubled costs one read.

mod backend;
mod burst;
mod event_loop;
mod events;
mod polling;
mod queue;
mod running;
#[cfg(test)]
mod simulation;
mod slot_requests;
mod starting;
mod stopping;
mod timetable;

pub use self::backend::{BackendFuture, Listing, Opening, Report, SchedulerBackend, SchedulerStatus};
pub use self::event_loop::{BurstTotals, Scheduler};
pub use self::events::TaskSummary;
pub use self::running::LongDownload;
pub use self::slot_requests::{GrantedSlots, SlotRequests};
