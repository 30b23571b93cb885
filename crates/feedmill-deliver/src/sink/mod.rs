//! The places that messages can be delivered to.

mod redis;
mod router;
mod sender;
mod stdout;
mod step;

pub use self::redis::{RedisSink, markers};
pub use self::stdout::{Format, StdoutSink, is_closed_output, output_error};
pub use self::step::Step;
