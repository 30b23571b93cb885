//! XML: finding the record element, cutting records out, and parsing them.

pub mod detect;
mod leaf;
mod markup;
pub mod names;
pub mod parse;
mod repair;
pub mod skim;
pub mod split;
pub mod token;

use feedmill_model::{Code, Error};

fn malformed(message: impl Into<String>) -> Error {
    Error::new(Code::Malformed, message)
        .hint("ask the publisher to fix the feed; HTML inside an element belongs in CDATA")
}

fn mismatched(open: &[u8], close: &[u8]) -> Error {
    let name = |name| crate::layout::excerpt(&String::from_utf8_lossy(name));
    malformed(format!("<{}> is closed by </{}>", name(open), name(close)))
}
