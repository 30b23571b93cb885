//! The settings and resources that every comparison is given.

pub mod budget;
pub mod jobs;
pub mod meter;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use feedmill_model::{Code, Error, Identity, Redactor, Settings, Share, Time};
use feedmill_read::{OpenOptions, ReadSpec};
use feedmill_spool::SpoolDir;
use rayon::ThreadPool;

use crate::{Budget, Result};

/// The removal guard never holds fewer removals than this, unless they would empty the feed.
const MIN_HELD: usize = 10;
/// Indexing fewer records takes less time than waking another thread.
const MIN_RECORDS_TO_JOIN: usize = 20_000;

/// The settings that decide what a comparison sends.
#[derive(Clone, Copy, Debug)]
pub struct CompareSpec {
    /// The share of the stored keys that one scan may remove. Beyond it, the removals are held.
    pub max_removed: Share,
    /// How long held removals wait before a scan releases them.
    pub hold_for: Duration,
    /// Whether a first scan stores its records without sending them.
    pub baseline: bool,
    /// Whether a change of the identity starts the feed afresh instead of failing the scan.
    pub rekey: bool,
    /// Whether an entry that vanishes from a rolling feed while an older one stays is removed.
    pub withdraw: bool,
    /// Whether the snapshot gets filters that make searching it quick, which come with `keep_history`.
    pub is_searched: bool,
    /// Whether the report lists every problem up to a limit, and not only examples.
    pub lists_problems: bool,
    /// Whether scans have failed as `truncated` for so long that the feed may just have lost its last line end.
    pub has_long_been_cut: bool,
}

impl CompareSpec {
    /// Takes the comparison's settings, with the default for each one that is not set.
    pub fn new(settings: &Settings) -> CompareSpec {
        CompareSpec {
            max_removed: settings.max_removed(),
            hold_for: settings.hold_for(),
            baseline: settings.baseline == Some(true) && settings.primary.is_none(),
            rekey: settings.rekey == Some(true),
            withdraw: settings.withdraw == Some(true),
            is_searched: settings.keep_history().is_some(),
            lists_problems: false,
            has_long_been_cut: false,
        }
    }

    /// Whether the removal guard objects to removing `removals` of `stored` records.
    pub(crate) fn is_too_many(&self, removals: usize, stored: usize) -> bool {
        removals >= MIN_HELD && removals as f64 * 100.0 > self.max_removed.percent * stored as f64
    }
}

/// Lets another thread watch a comparison and stop it.
#[derive(Default)]
pub struct CompareProgress {
    /// How many bytes of the downloaded bodies have been read.
    pub bytes: AtomicU64,
    /// Set this to make the comparison fail with `cancelled` at its next chunk or record.
    pub cancelled: AtomicBool,
}

/// The settings and resources of one comparison.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// The settings that decide what is sent.
    pub spec: CompareSpec,
    /// The folder for data that outgrows memory.
    pub spool: &'a SpoolDir,
    /// The threads that parse records when many have changed.
    pub pool: &'a ThreadPool,
    /// Where progress is reported and cancellation is checked.
    pub progress: &'a CompareProgress,
    /// What the comparison's memory and work are charged to.
    pub budget: &'a dyn Budget,
    /// Takes the feed's secrets out of all that a report quotes from it, apart from the records.
    pub redactor: &'a Redactor,
    /// The secret seed of the hashes, which keeps a publisher from making records collide. A stored snapshot
    /// keeps the seed that it was made with.
    pub seed: u64,
    /// The current time, by which held removals are timed.
    pub now: Time,
    /// The version that this task's messages get. It is positive, and higher than any before it.
    pub version: i64,
    /// How much text is split at a time. Any size gives the same result.
    pub chunk_size: usize,
}

/// The options for opening a feed with the context's spool and chunk size.
pub fn open_options<'a>(
    cx: &Context<'a>,
    read: &'a ReadSpec,
    stored: Option<&'a Identity>,
) -> OpenOptions<'a> {
    OpenOptions { stored, chunk_size: cx.chunk_size, ..OpenOptions::new(read, cx.spool) }
}

/// Runs `a` and `b`, in parallel if there are enough `records` to be worth another thread.
pub fn join<A: Send, B: Send>(
    cx: &Context,
    records: usize,
    a: impl FnOnce() -> A + Send,
    b: impl FnOnce() -> B + Send,
) -> (A, B) {
    if records < MIN_RECORDS_TO_JOIN { (a(), b()) } else { cx.pool.join(a, b) }
}

/// Fails if the caller has asked for the work to stop.
pub fn check_cancelled(cx: &Context) -> Result<()> {
    match cx.progress.cancelled.load(Relaxed) {
        true => Err(Error::new(Code::Cancelled, "the scan was stopped; nothing was changed")),
        false => Ok(()),
    }
}
