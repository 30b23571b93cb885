//! A snapshot holds the records that the app has been sent. It consists of a head, an index of keys, and the
//! records' bodies.

mod block_header;
mod bodies;
mod excerpt;
mod head;
mod index;
mod log;
mod save;
mod state;

pub use bodies::{BATCH_BODIES, BATCH_BYTES, BodySizes};
pub use excerpt::Wanted;
pub use head::{Clock, Head, Peak};
pub use index::{Entry, Index, Location};
pub use state::Snapshot;
