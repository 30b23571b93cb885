//! JSON and JSON lines: finding the array of records, cutting records out, and parsing them.

pub mod detect;
mod error;
pub mod parse;
pub mod split;
mod token;
mod write;

pub use write::write_string;
