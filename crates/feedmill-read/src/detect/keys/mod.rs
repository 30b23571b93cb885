//! Chooses the key from a sample of records.

mod choose;
mod column;
mod hint;
mod repeats;
mod stats;

pub use self::stats::FieldStats;
