//! A snapshot holds the records that the app has been sent. It consists of a head, an index of keys, and the
//! records' bodies.

pub mod block_header;
pub mod blocks;
mod bodies;
mod directory;
pub mod entry_hashes;
mod excerpt;
mod head;
mod index;
mod log;
mod lookup;
pub mod merge_state;
mod numbers;
pub mod outline;
mod partial;
mod read_ahead;
pub mod runs;
mod save;
mod search;
mod state;
pub mod tables;
mod trigrams;
mod unwritten;
pub mod withdrawals;

pub use bodies::{BATCH_BODIES, BATCH_BYTES, BYTES_PER_READ, BodySizes, UNWRITTEN_BYTES};
pub use head::{Group, Head, HeldBlock, HeldList, Peak, Terms};
pub use index::{BYTES_PER_ENTRY, BodyLocation, Index, IndexEntry, NO_CONTENT, Row};
pub use lookup::{FEW_KEYS, Keys};
pub use partial::UnloadedKeys;
pub use state::Snapshot;
