//! The head of a snapshot. It is stored with the feed, and names the blocks that hold the index.

use feedmill_model::{Identity, Time};
use serde::{Deserialize, Serialize};

use super::block_header;
use super::outline::Outline;
use crate::Result;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Head {
    pub seed: u64,
    /// The record path, key and mode. It is `None` until a scan finds records.
    pub identity: Option<Identity>,
    /// The last reader version that would have detected the same identity. Until it is the current one, each scan
    /// checks again.
    #[serde(default)]
    pub identity_checked_by: u32,
    pub log: Log,
    #[serde(default, skip_serializing_if = "is_default")]
    pub outline: Outline,
    /// One clock for each scan whose removals are still held, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clocks: Vec<Clock>,
    /// The removals held up to this version would empty the feed, so only an approval releases them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approval_up_to: i64,
    /// The earlier numbers of records that a `shrink` guard may still compare with, highest and oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub peaks: Vec<Peak>,
    /// The hash of the `info` last reported.
    #[serde(default, skip_serializing_if = "is_default")]
    pub info: u64,
    /// Whether the first release reported it, which had fewer fields and stored no such flag.
    #[serde(rename = "old_info", default = "is_so")]
    pub info_is_of_first_release: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub new_feed_url: Option<String>,
}

/// The blocks that hold the index.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Log {
    pub ids: Vec<u64>,
    pub items: u64,
    /// How many scans have appended to the log since it was last rewritten.
    #[serde(default, skip_serializing_if = "is_default")]
    pub appends: u64,
}

/// Times the removals that one scan began to hold.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Clock {
    pub version: i64,
    pub since: Time,
    /// Whether the feed is not `full`, so that the keys are held only because `where` or `required` dropped them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_for_dropped: bool,
    /// Whether `reject` has ruled out a release by time.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_rejected: bool,
}

/// A number of records that the snapshot once had.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Peak {
    pub records: u64,
    /// When a scan lowered it.
    pub until: Time,
}

impl Log {
    /// How many segments to read at once: two full ones, and their share of the short ones that scans have appended.
    /// Each read costs a round trip to the database, so a small feed's index takes only one.
    pub fn segments_per_read(&self) -> usize {
        let full = self.ids.len().saturating_sub(self.appends as usize).max(1);
        2 * (self.ids.len() / full).max(1)
    }
}

impl Head {
    pub fn decode(data: &[u8]) -> Result<Head> {
        serde_json::from_slice(block_header::verify(data)?)
            .map_err(|_| block_header::corrupt("its head cannot be read"))
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut data = block_header::new_block();
        serde_json::to_writer(&mut data, self).expect("a head has only plain values");
        block_header::finish(data)
    }

    /// Whether time can release the removals that `clock` times.
    pub fn is_timed(&self, clock: &Clock) -> bool {
        clock.version > self.approval_up_to && !clock.is_rejected
    }

    /// The index in `clocks` for an entry that went missing at `version`, if its removal is held.
    pub fn clock_index(&self, version: i64) -> Option<usize> {
        self.clocks.binary_search_by_key(&version, |clock| clock.version).ok()
    }
}

fn is_so() -> bool {
    true
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
