//! XML: finding the record element, cutting records out, and parsing them.

pub mod detect;
mod error;
pub mod key;
mod leaf;
mod markup;
pub mod namespaces;
pub mod parse;
mod repair;
pub mod split;
pub mod token;
mod unended;

pub use self::token::name_at;
