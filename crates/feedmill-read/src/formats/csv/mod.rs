//! Delimited text: finding the dialect and header, cutting rows out, and parsing them.

mod cell_kind;
pub mod detect;
mod dialect;
pub mod parse;
mod rakuten;
mod requote;
pub mod split;
mod strict;
mod table;
mod total;

pub use self::dialect::Dialect;
pub use self::table::Table;
