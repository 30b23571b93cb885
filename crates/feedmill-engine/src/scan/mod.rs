//! The pipeline that every scan takes: plan, collect, compare, conclude and commit.
//!
//! A [`Pipeline`] runs the first three stages, and needs no database. Its [`dry_run`](Pipeline::dry_run),
//! [`inspect`](Pipeline::inspect) and [`diff`](Pipeline::diff) stop there. A [`Worker`] runs the same stages on a
//! leased feed, and then concludes and commits. [`SingleFeed`] drives a worker for the command line.

mod collect;
mod compare;
mod conclude;
mod control;
mod cpu;
mod parts;
mod pipeline;
mod plan;
mod preview;
mod run;
mod snapshot;
#[cfg(test)]
mod test_leases;
mod uploaded;
mod worker;

pub use self::conclude::unknown_key;
pub use self::control::{Control, DownloadSlots, NoSlots, Progress, Trigger};
pub use self::pipeline::Pipeline;
pub use self::preview::Preview;
pub use self::worker::{
    FeedTask, SingleFeed, TaskResult, TaskSpan, Tracer, Worker, unset_variable, wrong_sink,
};
