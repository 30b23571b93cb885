//! The text formats. Each has a detector, a splitter that finds raw records, and a parser.

pub mod csv;
pub mod envelope;
pub mod json;
pub mod lists;
pub mod rows;
pub mod sniff;
pub mod splitter;
pub mod xml;
