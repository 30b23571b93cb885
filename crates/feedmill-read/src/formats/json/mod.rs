//! JSON and JSON lines: finding the array of records, cutting records out, and parsing them.

pub mod detect;
mod error;
mod field_finder;
pub mod key;
mod misplaced;
pub mod outline;
pub mod parse;
pub mod split;
mod token;
mod write;

pub use self::field_finder::FieldFinder;
pub use self::write::write_string;

/// The field that holds a record's name in an object that is keyed by id.
pub const MEMBER_NAME: &str = "@key";
