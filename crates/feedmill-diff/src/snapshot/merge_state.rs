//! What the head of a primary's merge snapshot knows of all its entries together.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MergeState {
    /// By their ids, so that each beats those before it.
    pub supplements: BTreeMap<String, Supplement>,
    /// How many of the primary's own records the app lacks, because they are hidden or fail a test.
    pub absent: u64,
    /// The fingerprint of the shape by whose tests every record was last judged. It is `None` until the primary has
    /// been read with those tests deferred.
    pub shape: Option<u64>,
    /// When a value of the primary's last changed while it had supplements, in Unix milliseconds.
    pub changed_at: i64,
    /// The records that were sent with another title, barcode or part number than the primary's own.
    pub renamed: Tally,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Supplement {
    /// The number that its rows are stored under.
    pub no: u32,
    /// The primary's field that its keys match, in lower case, unless that is the key.
    pub join: Option<String>,
    /// When its last good scan started, if it is failing.
    pub good_at: Option<i64>,
    /// Its keys that match no record, and those that match several.
    pub unmatched: Tally,
    pub ambiguous: Tally,
}

/// A number of keys, with a few of them.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub count: u64,
    pub samples: Vec<String>,
}

impl Tally {
    pub fn add(&mut self, key: &str, most: usize) {
        self.count += 1;
        if self.samples.len() < most {
            self.samples.push(key.to_owned());
        }
    }

    pub fn remove(&mut self, key: &str) {
        self.count = self.count.saturating_sub(1);
        self.samples.retain(|sample| sample != key);
    }
}
