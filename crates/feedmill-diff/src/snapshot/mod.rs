//! What the app has been told: a head, an index of keys, and the bodies of the records.

mod block_header;
mod bodies;
mod head;
mod index;
mod log;
mod save;
mod state;

pub use bodies::{BATCH_BODIES, BATCH_BYTES};
pub use head::{Clock, Head};
pub use index::{Entry, Index, Location};
pub use state::Snapshot;
