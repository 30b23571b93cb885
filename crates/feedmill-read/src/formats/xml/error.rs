//! The errors for XML whose structure is broken.

use feedmill_model::{Code, Error};

pub fn malformed(message: impl Into<String>) -> Error {
    Error::new(Code::Malformed, message)
        .hint("ask the publisher to fix the feed; HTML inside an element belongs in CDATA")
}

pub fn mismatched(open: &[u8], close: &[u8]) -> Error {
    let name = |name| crate::error::excerpt(&String::from_utf8_lossy(name));
    malformed(format!("<{}> is closed by </{}>", name(open), name(close)))
}
