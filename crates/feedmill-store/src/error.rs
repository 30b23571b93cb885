//! The errors that the store returns.

use feedmill_model::{Code, Error};

pub type Result<T> = std::result::Result<T, Error>;

/// The error for a database that could not be reached or that refused a statement.
pub fn database_error(cause: impl ToString) -> Error {
    Error::new(Code::Database, cause.to_string())
        .hint("check that the database is reachable and writable, and that its disk has room")
}

/// The error for stored data that is missing or cannot be decoded.
pub fn corrupt_state(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::CorruptState, format!("the database is damaged: {cause}"))
        .hint("restore a backup, or remove the feed and add it again")
}

/// The error for a write by a node that has lost its lease or leader role, or whose feed has changed.
pub fn stale_lease() -> Error {
    Error::new(Code::Busy, "the feed was changed or taken over during the scan, so the result was dropped")
        .hint("nothing is lost; scan it again")
}
