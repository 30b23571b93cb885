//! Taking committed messages from the outbox to their sink.

pub mod body;
mod print;
mod redis;

pub use self::print::{Form, print_next};
pub use self::redis::{Relay, Step};
