//! The crate's `Result` type.

pub type Result<T, E = feedmill_model::Error> = std::result::Result<T, E>;
