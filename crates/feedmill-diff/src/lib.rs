//! Compares a feed with its snapshot, or with another feed.
//!
//! Every function here blocks. Call it on a plain thread: that thread reads and splits the feed and
//! talks to [`Blocks`] and [`ChangeWriter`], while the pool does any heavy parsing.

mod change;
mod diff;
mod inspect;
mod json;
mod pipeline;
mod previous;
mod replay;
mod scan;
mod scratch;
mod snapshot;
mod table;
mod tally;

use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

pub use change::{Change, ChangeWriter, Op};
pub use diff::diff;
use feedmill_model::{Error, Hold, Identity, Problems, Reason, Settings, Share, Stats, Time};
pub use feedmill_read::{CHUNK_SIZE, Finding, READER_VERSION, ReadSpec};
use feedmill_spool::SpoolDir;
pub use inspect::{FieldFill, Inspection, inspect};
pub use json::fields;
use rayon::ThreadPool;
pub use replay::{Only, approve, export, resync};
pub use scan::scan;
pub use scratch::ScratchBlocks;
use serde_json::Value;

type Result<T, E = Error> = std::result::Result<T, E>;

/// Where a snapshot's blocks are kept. A block never changes once written.
pub trait Blocks: Send {
    /// One block for each id, in order. Those written in this scan can be read too.
    fn read(&mut self, ids: &[u64]) -> Result<Vec<Vec<u8>>>;
    /// Returns the block's id, which is higher than any before it.
    fn write(&mut self, data: Vec<u8>) -> Result<u64>;
}

/// The settings that decide what a comparison sends.
#[derive(Clone, Copy, Debug)]
pub struct CompareSpec {
    /// The share of the stored keys that one scan may remove. Beyond it, the removals are held.
    pub max_removed: Share,
    /// How long held removals wait before a scan releases them.
    pub hold_for: Duration,
    /// Whether a first scan stores its records without sending them.
    pub baseline: bool,
    /// Whether a change of `key` or `record` starts the feed afresh instead of failing the scan.
    pub rekey: bool,
}

impl CompareSpec {
    /// Takes the comparison's settings, with the default for each one that is not set.
    pub fn new(settings: &Settings) -> CompareSpec {
        CompareSpec {
            max_removed: settings.max_removed(),
            hold_for: settings.hold_for(),
            baseline: settings.baseline == Some(true),
            rekey: settings.rekey == Some(true),
        }
    }
}

#[derive(Default)]
pub struct CompareProgress {
    /// How much of the bodies is read.
    pub bytes: AtomicU64,
    pub cancelled: AtomicBool,
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub spec: CompareSpec,
    pub spool: &'a SpoolDir,
    pub pool: &'a ThreadPool,
    pub progress: &'a CompareProgress,
    /// Keeps a publisher from working out hashes that collide.
    pub seed: u64,
    pub now: Time,
    /// The version that this job's messages get. It is positive, and higher than any before it.
    pub version: i64,
    /// How much text is split at a time. Any size gives the same result.
    pub chunk_size: usize,
}

/// What the last good scan left.
#[derive(Clone, Copy)]
pub struct Previous<'a> {
    pub head: &'a [u8],
    pub scanned_at: Time,
}

#[derive(Debug)]
pub struct Report {
    /// The snapshot's new head. None if nothing about the snapshot changed.
    pub head: Option<Vec<u8>>,
    /// Blocks that the new head no longer needs.
    pub dropped: Vec<u64>,
    pub reason: Reason,
    /// Whether the scan stored its records without sending them.
    pub is_baseline: bool,
    pub identity: Option<Identity>,
    pub stats: Stats,
    pub problems: Problems,
    pub hold: Option<Hold>,
    /// How many keys joined the hold, and how many left it as removals.
    pub newly_held: u64,
    pub released: u64,
    /// What the feed says about itself, on a first scan and when that changes.
    pub info: Option<Value>,
    /// `itunes:new-feed-url`, when that changes.
    pub new_feed_url: Option<String>,
}

impl Report {
    fn new(reason: Reason, stats: Stats) -> Report {
        Report {
            head: None,
            dropped: Vec::new(),
            reason,
            is_baseline: false,
            identity: None,
            stats,
            problems: Problems::default(),
            hold: None,
            newly_held: 0,
            released: 0,
            info: None,
            new_feed_url: None,
        }
    }
}

/// About how many bytes a scan of this many records takes at its peak.
pub fn memory_estimate(records: u64) -> u64 {
    (16 << 20) + records.saturating_mul(128)
}
