//! The pipeline that every scan takes: plan, collect, compare, conclude and commit.
//!
//! A [`Pipeline`] runs the first three stages, and needs no database. Its [`dry_run`](Pipeline::dry_run),
//! [`inspect`](Pipeline::inspect) and [`diff`](Pipeline::diff) stop there. A [`Worker`] runs the same stages on a
//! leased feed, and then concludes and commits. [`SingleFeed`] drives a worker for the command line.

mod collect;
mod commit;
mod compare;
mod conclude;
#[cfg(test)]
mod conclude_tests;
mod control;
mod expiry;
mod local_file;
mod parts;
mod payloads;
mod pipeline;
mod plan;
#[cfg(test)]
mod podcast_simulation;
mod preview;
mod replay;
mod run;
mod single;
mod stager;
mod staging;
mod stored;
mod tally;
mod walk;
mod worker;

pub use self::control::{Control, DownloadSlots, NoSlots, Progress, Trigger};
pub use self::pipeline::Pipeline;
pub use self::preview::Preview;
pub use self::single::SingleFeed;
pub use self::worker::{FeedTask, TaskResult, TaskSpan, Tracer, Worker, unset_variable, wrong_sink};
