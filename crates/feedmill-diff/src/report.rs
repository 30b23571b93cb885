//! The result of a comparison.

use std::collections::BTreeMap;

use feedmill_model::{FeedLinks, Hold, Identity, Problem, Problems, Reason, Revisit, Stats, Time, Verdict};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// How many of a news feed's latest entries show when it publishes.
pub const RECENT_ENTRIES: usize = 16;

/// What a news feed shows about when it changes.
#[derive(Debug, Default)]
pub struct Cadence {
    /// How long its `ttl` says that it may be cached.
    pub ttl: Option<std::time::Duration>,
    /// Whether it promises that there will be no further entry.
    pub is_complete: bool,
    /// When its latest entries were published, oldest first.
    pub published: Vec<Time>,
}

/// What a comparison found, and what the caller must store to commit it.
#[derive(Debug)]
pub struct Report {
    /// The snapshot's new head, or `None` if the snapshot is unchanged.
    pub head: Option<Vec<u8>>,
    /// The ids of the blocks that can be deleted once the new head is stored.
    pub dropped: Vec<u64>,
    /// Whether the changes come from a first scan, a later scan or a resync.
    pub reason: Reason,
    /// Whether the scan stored its records without sending them.
    pub is_baseline: bool,
    /// The record path, key and mode of the feed. It is `None` until a scan finds records.
    pub identity: Option<Identity>,
    /// The counts of records and changes. The caller fills in `bytes`.
    pub stats: Stats,
    /// What was repaired or skipped, with a few examples.
    pub problems: Problems,
    /// Every problem up to a limit, if the comparison was asked to list them.
    pub problem_list: Vec<Problem>,
    /// What the guards decided. If they hold the scan, `stats` counts what would have been sent.
    pub verdict: Verdict,
    /// How many changes are still held as those of a scan. They may be an earlier scan's, if this one left them out.
    pub held_in_scan: u64,
    /// What the changes that are still held come to, in all scopes.
    pub held_totals: HeldTotals,
    /// The changes of single records that are still held, if there are any.
    pub record_hold: Option<Hold>,
    /// How many of those this comparison began to hold.
    pub records_newly_held: u64,
    /// How many it sent.
    pub records_released: u64,
    /// Whether any change is held as of this comparison's version.
    pub holds_new_values: bool,
    /// If `rekey` has started the feed afresh, how many of the old keys the app loses by that.
    pub lost_by_rekey: Option<u64>,
    /// The removals that are still held, if there are any.
    pub hold: Option<Hold>,
    /// How many removals this comparison began to hold.
    pub newly_held: u64,
    /// How many keys the walk before the latest had, and the latest lacks. Pages may have shifted if there are any.
    pub vanished: u64,
    /// How many records the scan has passed over in runs, without loading their entries.
    pub passed: u64,
    /// What the next scan must do to see the whole feed.
    pub revisit: Revisit,
    /// How many held removals this comparison sent.
    pub released: u64,
    /// What the feed says about itself. It is reported on a first scan and whenever it changes.
    pub info: Option<Value>,
    /// When the feed changes, if it is a news feed.
    pub cadence: Option<Cadence>,
    /// The feed's `itunes:new-feed-url`, if it differs from the last scan's.
    pub new_feed_url: Option<String>,
    /// The addresses that a news feed gives for itself, with references in place of the values of variables.
    pub links: FeedLinks,
    /// What a merge with supplements and overrides adds to that.
    pub merge: MergeReport,
}

/// What the held changes come to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HeldTotals {
    /// How many add a record.
    pub added: u64,
    /// How many update one.
    pub updated: u64,
    /// How many remove one.
    pub removed: u64,
    /// How many of all those have been rejected.
    pub rejected: u64,
    /// How many of the updates change each field, for the first few fields.
    pub fields: BTreeMap<String, u64>,
    /// It is the same for the same changes, in any order.
    pub digest: String,
}

/// What the caller must store or do after a merge.
#[derive(Debug, Default)]
pub struct MergeReport {
    /// The new head of the merge snapshot, or `None` if that is unchanged.
    pub head: Option<Vec<u8>>,
    /// The positions among the inputs of the overrides whose keys the feed lacks. They have not been applied.
    pub unknown_keys: Vec<usize>,
    /// Whether an input may complete a record that is not stored, so that the feed should be read now.
    pub needs_reading: bool,
    /// Whether its next scan must read it, even if it has not changed.
    pub distrusts_cache: bool,
}

impl Report {
    /// A report of nothing but these counts.
    pub fn new(reason: Reason, stats: Stats) -> Report {
        Report {
            head: None,
            dropped: Vec::new(),
            reason,
            is_baseline: false,
            identity: None,
            stats,
            problems: Problems::default(),
            problem_list: Vec::new(),
            verdict: Verdict::Passed,
            held_in_scan: 0,
            held_totals: HeldTotals::default(),
            record_hold: None,
            records_newly_held: 0,
            records_released: 0,
            holds_new_values: false,
            lost_by_rekey: None,
            hold: None,
            newly_held: 0,
            vanished: 0,
            passed: 0,
            revisit: Revisit::default(),
            released: 0,
            info: None,
            cadence: None,
            new_feed_url: None,
            links: FeedLinks::default(),
            merge: MergeReport::default(),
        }
    }
}
