//! Reads the entries and the channel of RSS, RDF, Atom and JSON Feed into one common form.

pub mod base;
mod entry;
mod entry_json;
mod info;
mod node;
mod stable_url;
mod time;

pub use entry::{Entry, EntryHashes};
pub use info::Info;
pub use stable_url::stable_url;
