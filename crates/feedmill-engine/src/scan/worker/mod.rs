//! Takes a leased feed through every stage, up to its commit or its place in the next checkpoint.

mod committer;
mod links;
mod replay;
mod replay_job;
mod result;
mod scanning;
mod shared;
mod single;
mod tasks;

pub use self::result::{FeedTask, TaskResult, TaskSpan, Tracer};
pub use self::shared::{Worker, unset_variable, wrong_sink};
pub use self::single::SingleFeed;
