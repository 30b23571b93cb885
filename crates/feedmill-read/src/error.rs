//! The errors that more than one stage of the reader returns.

use feedmill_model::{Code, Error, Fix, Hint, Size};

/// The hint for a body that is some other kind of file.
pub const CHECK_URL: &str = "check that the URL leads to the feed itself";

/// An error with the offset in the text at which it was found. The reader turns the offset into a line.
pub type ErrorAt = (usize, Error);

pub fn truncated(message: impl Into<String>) -> Error {
    Error::new(Code::Truncated, message)
        .hint("the download or the export was cut short; nothing was changed, and the next scan tries again")
}

/// Shortens a feed's text to the length that a message may quote.
pub fn excerpt(text: &str) -> String {
    feedmill_model::clip(text, 60)
}

pub fn not_a_feed(what: &str, hint: impl Into<Hint>) -> Error {
    Error::new(Code::NotAFeed, format!("the body is {what}, not a feed")).hint(hint)
}

/// A setting for a hint, whose values are names from the feed.
pub fn setting(name: &str, values: &[impl AsRef<str>]) -> Fix {
    let values: Vec<_> = values.iter().map(|value| feedmill_model::clip(value.as_ref(), 300)).collect();
    Fix::new(name, values)
}

/// `subject` includes its verb, as `body is` does.
pub fn unpacks_too_far(subject: &str, limit: u64) -> Error {
    Error::new(Code::TooLarge, format!("the unpacked {subject} larger than {}", Size(limit)))
        .hint("raise `max_decoded_size`")
}

pub fn too_many_records(limit: u64) -> Error {
    Error::new(Code::TooLarge, format!("the feed has more than {limit} records")).hint("raise `max_records`")
}

pub fn too_many_expanded(limit: u64) -> Error {
    Error::new(Code::TooLarge, format!("the feed expands to more than {limit} records"))
        .hint("check that `expand` names the variants, or raise `max_records`")
}
