//! A feed as a task has read it, with the right to write it for as long as nobody else does.

use crate::feeds::Feed;
use crate::requests::Request;
use crate::state::{FeedNo, Reading};

/// The number of low bits in a blob's id that hold a counter. The high bits hold the revision of the lease's first
/// write. Only one lease can make that write, so ids are never reused, and the blobs of one lease form a single range.
const COUNTER_BITS: u32 = 24;

/// A task's view of a feed. Opening one writes nothing, and of two that are open only the first to write can.
#[derive(Debug)]
pub struct Lease {
    /// The feed as it was when the lease was opened. It is boxed, since each step of a task moves the lease.
    pub feed: Box<Feed>,
    /// What the last scan that read the feed left, once it has been [loaded](crate::Scans::load).
    pub reading: Option<Box<Reading>>,
    /// The requests that were pending, oldest first.
    pub requests: Vec<Request>,
    /// What each write must show.
    pub fence: Fence,
    /// The stamp of the feed's row in `checks`.
    pub(super) stamp: i64,
    /// Whether the lease's node keeps the feed's due time in memory. Otherwise the feed's owner has to be told.
    pub(super) is_scheduled_here: bool,
    pub(super) is_claimed: bool,
    pub(super) is_changed: bool,
}

/// The revision that a lease has read, and the ids of its blobs.
#[derive(Clone, Copy, Debug)]
pub struct Fence {
    pub(super) feed: FeedNo,
    pub(super) revision: i64,
    /// The term of the node, which ends if it counts as dead.
    pub(super) term: i64,
    pub(super) first_id: u64,
    next_id: u64,
    pub(super) has_staged: bool,
    /// Blobs from this id up were staged by a scan that never committed.
    pub(super) abandoned_from: Option<u64>,
}

impl Lease {
    /// Notes that the task has changed something durable.
    pub fn insist_on_commit(&mut self) {
        self.is_changed = true;
    }

    /// Whether the task has to commit even if it finds nothing.
    pub fn must_commit(&self) -> bool {
        self.is_changed || self.is_claimed || self.fence.has_staged || self.fence.abandoned_from.is_some()
    }
}

impl Fence {
    pub(super) fn new(feed: FeedNo, revision: i64, term: i64, abandoned_from: Option<u64>) -> Fence {
        let first_id = (revision + 1).cast_unsigned() << COUNTER_BITS;
        Fence { feed, revision, term, first_id, next_id: first_id, has_staged: false, abandoned_from }
    }

    /// Whether an id was given out before this lease, so that its blob is in the database.
    pub fn is_committed(&self, id: u64) -> bool {
        id < self.first_id
    }

    /// Returns an unused id for a snapshot block or a payload.
    pub fn new_id(&mut self) -> u64 {
        self.next_id += 1;
        self.next_id - 1
    }
}

/// A snapshot block or an outbox row's payload.
#[derive(Clone, Debug)]
pub struct Blob {
    /// The blob's id within its feed, from [`Fence::new_id`].
    pub id: u64,
    /// The encoded contents, which the store does not interpret.
    pub data: Vec<u8>,
}

/// Blobs to write, either ahead of a commit with [`Scans::stage`](crate::Scans::stage) or as part of it.
#[derive(Clone, Debug, Default)]
pub struct Staged {
    /// Snapshot blocks.
    pub blocks: Vec<Blob>,
    /// Payloads of outbox rows.
    pub payloads: Vec<Blob>,
}
