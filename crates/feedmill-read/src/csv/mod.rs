//! Delimited text: finding the dialect and header, cutting rows out, and parsing them.

pub mod detect;
mod dialect;
pub mod parse;
pub mod split;
mod strict;
mod total;

pub use dialect::Dialect;

/// What is needed to read a row.
#[derive(Clone, Debug, Hash)]
pub struct Table {
    pub dialect: Dialect,
    pub columns: Vec<String>,
    /// How many cells a whole row has. A header may end in columns with no name, which rows leave out.
    pub width: usize,
    /// Whether rows habitually end in a delimiter that the header lacks.
    pub has_trailing_delimiter: bool,
}
