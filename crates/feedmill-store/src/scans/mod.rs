//! A scan's way through the database: it opens a lease, may load and stage data, and ends quietly or in a commit.

mod checkpoint;
mod commit;
mod handle;
mod lease;
mod open;
mod stage;
mod writes;

pub use self::commit::{Commit, Committed};
pub use self::handle::Scans;
pub use self::lease::{Blob, Fence, Lease, Staged};
pub use self::open::{Opened, Wanted};
pub use self::stage::Receipt;
