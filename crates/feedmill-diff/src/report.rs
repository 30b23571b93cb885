//! The result of a comparison.

use feedmill_model::{Hold, Identity, Problems, Reason, Stats};
use serde_json::Value;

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
    pub(crate) fn new(reason: Reason, stats: Stats) -> Report {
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
