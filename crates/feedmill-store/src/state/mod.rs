//! What one scan of a feed records for the next, apart from the snapshot, and how that is encoded.

mod check;
mod summary;
mod types;

pub use self::check::{Check, DownloadClass, FeedNo, PendingChecks, QuietPoll, Schedule};
pub use self::types::{Cache, Expiry, Failing, Move, Pace, Reading, Scan, State};
