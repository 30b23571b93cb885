//! Reads the entries and the channel of RSS, RDF, Atom and JSON Feed into one common form.

mod entry;
mod info;
mod node;
mod time;

pub use entry::{Entry, EntryHashes};
pub use info::Info;
