//! The error for JSON whose structure is broken.

use feedmill_model::{Code, Error};

pub fn malformed(message: &str) -> Error {
    Error::new(Code::Malformed, format!("the JSON is broken: {message}"))
        .hint("ask the publisher to fix the feed")
}
