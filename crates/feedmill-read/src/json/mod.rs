//! JSON and JSON lines: finding the array of records, cutting records out, and parsing them.

pub mod detect;
pub mod parse;
pub mod split;
mod token;
mod write;

use feedmill_model::{Code, Error};
pub use write::write_string;

fn malformed(message: &str) -> Error {
    Error::new(Code::Malformed, format!("the JSON is broken: {message}"))
        .hint("ask the publisher to fix the feed")
}
