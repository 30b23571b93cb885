//! RSS, RDF, Atom and JSON Feed in one shape.

mod entry;
mod info;
mod node;
mod time;

pub use entry::{Entry, EntryHashes};
pub use info::Info;
