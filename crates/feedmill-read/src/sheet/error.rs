//! The ways in which a workbook cannot be read.

use feedmill_model::{Code, Error, Size};

pub fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::new(
        Code::Malformed,
        format!("the workbook is damaged: {}", feedmill_model::clip(&cause.to_string(), 200)),
    )
    .hint("ask the publisher to save it again, or as CSV")
}

pub fn encrypted() -> Error {
    Error::new(Code::Malformed, "the workbook is encrypted")
        .hint("ask the publisher to save it without a password")
}

pub fn too_large(what: &str, limit: u64) -> Error {
    Error::new(Code::TooLarge, format!("{what} {}", Size(limit)))
        .hint("ask the publisher for CSV, or raise `max_decoded_size`")
}
