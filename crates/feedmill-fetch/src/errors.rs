//! The errors that every transport can give.

use std::fmt::Display;
use std::time::Duration;

use feedmill_model::{Code, Error, Span};

pub fn out_of_time(timeout: Duration) -> Error {
    Error::new(Code::Timeout, format!("the download did not finish within {}", Span(timeout)))
        .hint("if the feed is just large or slow, raise its `timeout`")
}

/// `limit` is the value of `setting`.
pub fn silent_for(limit: Duration, setting: &str) -> Error {
    Error::new(Code::Timeout, format!("the server sent nothing for {}", Span(limit)))
        .hint(format!("if it is just slow, raise `{setting}` under [fetch]"))
}

pub fn internal(error: impl Display) -> Error {
    Error::new(Code::Internal, format!("fetching failed: {error}"))
        .hint("this is a bug in Feedmill: please report it")
}
