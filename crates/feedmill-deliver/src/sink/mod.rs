//! The places that messages can be delivered to.

mod redis;
mod stdout;
mod step;

pub use self::redis::RedisSink;
pub use self::stdout::{Format, StdoutSink, is_closed_output, output_error};
pub use self::step::Step;
