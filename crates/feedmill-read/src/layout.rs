//! The words that the formats share for where records are, and why.

use feedmill_model::{Code, Error};
use serde::Serialize;

/// More than any channel's own fields take.
const LARGEST_ENVELOPE: usize = 2 << 20;

/// A failure, and where in the text it is.
pub type Fault = (usize, Error);

pub fn truncated(message: impl Into<String>) -> Error {
    Error::new(Code::Truncated, message)
        .hint("the download or the export was cut short; nothing was changed, and the next scan tries again")
}

/// As much of a feed's text as a message should quote.
pub fn excerpt(text: &str) -> String {
    feedmill_model::clip(text, 60)
}

/// One thing that was detected, and why.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub name: &'static str,
    pub value: String,
    pub why: String,
}

pub fn note(findings: &mut Vec<Finding>, name: &'static str, value: String, why: &str) {
    findings.push(Finding { name, value, why: why.to_owned() });
}

/// Where the records seem to be.
pub struct Guess {
    pub path: String,
    pub why: &'static str,
    /// Whether seeing more of the document could not change it.
    pub is_sure: bool,
}

/// A document without its records, where that is wanted and of a sane size.
#[derive(Clone, Default)]
pub struct Envelope(pub Option<Vec<u8>>);

impl Envelope {
    pub fn keep(&mut self, token: &[u8]) {
        self.0.take_if(|kept| kept.len() + token.len() > LARGEST_ENVELOPE);
        if let Some(kept) = &mut self.0 {
            kept.extend_from_slice(token);
        }
    }
}
