//! The head of a snapshot. It is stored with the feed, and names the blocks that hold the index.

use feedmill_model::{HoldScope, Identity, Mode, SaleClock, Span, Time};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::block_header;
use super::merge_state::MergeState;
use super::outline::Outline;
use crate::{HeldTotals, Result};

/// A log is rewritten after this many appends, to limit the number of segments that a scan reads.
pub(super) const MAX_APPENDS: u64 = 64;
/// Once one record in this many has changed since the last sweep, a scan loads the whole index to sweep again.
const UNSWEPT_ONE_IN: u64 = 8;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Head {
    pub seed: u64,
    /// The record path, key and mode. It is `None` until a scan finds records.
    pub identity: Option<Identity>,
    pub log: Log,
    #[serde(default, skip_serializing_if = "is_default")]
    pub outline: Outline,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sales: SaleClock,
    /// The changes that are held.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held: HeldList,
    /// The blocks that list the values from before approved and released changes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_values: Vec<u64>,
    /// The earlier numbers of records that a `shrink` guard may still compare with, highest and oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub peaks: Vec<Peak>,
    /// The hash of the `info` last reported.
    #[serde(default, skip_serializing_if = "is_default")]
    pub info: u64,
    /// The fields that this hash covers, if the app has not been told of all of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub info_fields: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub new_feed_url: Option<String>,
    /// How many more scans with changes make no runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub run_pause: u8,
    /// How many more scans with additions keep their changes in a backlog.
    #[serde(default, skip_serializing_if = "is_default")]
    pub backlog_scans: u8,
    /// Only the head of a merge snapshot has it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub merge: MergeState,
}

/// The blocks that hold the index.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Log {
    pub ids: Vec<u64>,
    pub items: u64,
    /// How many slots those make, and the length of their keys. A log of format 1 lacks both.
    #[serde(default)]
    pub slots: u64,
    #[serde(default)]
    pub key_bytes: u64,
    /// How many scans have appended to the log since it was last rewritten.
    #[serde(default, skip_serializing_if = "is_default")]
    pub appends: u64,
    /// How many segments a long log had then. Those change no earlier slot.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rewritten: usize,
    /// The blocks of its directory, and how many of its entries are live. Only a long log has them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub directory: Vec<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub live: u64,
    /// The pages of the blocks' trigram filters.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trigrams: Vec<u64>,
    /// The blocks of the feed's runs, which hold only for the log as it is.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<u64>,
    /// It is present if the log has grown since then.
    #[serde(default, skip_serializing_if = "is_default")]
    pub swept: Option<Sweep>,
}

/// The length of the log when the blocks without a body were last dropped, which takes the whole index.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Sweep {
    pub segments: usize,
    pub items: u64,
}

/// The held changes, of which the head has all but the changes themselves.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct HeldList {
    pub blocks: Vec<HeldBlock>,
    /// Each change refers to one of these by its position.
    pub groups: Vec<Group>,
    #[serde(default)]
    pub totals: HeldTotals,
    /// The first few keys of the held removals, and of the held records.
    pub removal_keys: Vec<String>,
    pub record_keys: Vec<String>,
    /// The feed's mode when they were held.
    pub mode: Option<Mode>,
    /// The identity that a held scan was read with, which its approval adopts.
    pub identity: Option<Identity>,
    /// Whether that scan started the feed afresh, so that its changes replace the snapshot.
    pub is_rekey: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct HeldBlock {
    pub id: u64,
    pub changes: u32,
    /// The hash of its content, by which the next scan can keep a block that it would write again.
    pub hash: u64,
}

/// Changes that are held on the same terms.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Group {
    #[serde(flatten)]
    pub terms: Terms,
    pub changes: u64,
}

/// Why, since when and for how long a change is held.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub scope: HoldScope,
    pub finding: Value,
    /// Whether that finding counted the change, which may otherwise only be part of a held scan.
    pub is_counted: bool,
    /// The version since which the change is held as it is now.
    pub version: i64,
    /// When the value that is in doubt was first held. Other fields may have changed since.
    pub since: Time,
    pub hold_for: Option<Span>,
    pub is_rejected: bool,
    /// Whether a decision about chosen keys has left it held, so that it stays even if no guard trips any more.
    pub is_pinned: bool,
}

impl Terms {
    pub fn release_at(&self) -> Option<Time> {
        self.hold_for.filter(|_| !self.is_rejected).map(|span| self.since + span.0)
    }

    pub fn is_due(&self, now: Time) -> bool {
        self.release_at().is_some_and(|at| at <= now)
    }
}

/// A number of records that the snapshot once had.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Peak {
    pub records: u64,
    /// When a scan lowered it.
    pub until: Time,
}

impl Log {
    /// Every block that it takes.
    pub fn into_ids(self) -> impl Iterator<Item = u64> {
        self.ids.into_iter().chain(self.directory).chain(self.trigrams).chain(self.runs)
    }

    /// How many segments to read at once: two full ones, and their share of the short ones that scans have appended.
    /// Each read costs a round trip to the database, so a small feed's index takes only one.
    pub fn segments_per_read(&self) -> usize {
        let full = self.ids.len().saturating_sub(self.appends as usize).max(1);
        2 * (self.ids.len() / full).max(1)
    }
}

impl Head {
    /// Whether a scan may pass over runs. It cannot if it must judge held changes, or tidy the snapshot.
    pub fn may_be_sifted(&self) -> bool {
        let log = &self.log;
        let unswept = log.swept.map_or(0, |swept| log.items.saturating_sub(swept.items));
        let is_tidy = log.appends < MAX_APPENDS && unswept * UNSWEPT_ONE_IN <= log.slots;
        !log.runs.is_empty() && self.held.groups.is_empty() && is_tidy
    }

    pub fn decode(data: &[u8]) -> Result<Head> {
        block_header::decode_json(data)
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut data = block_header::new_block();
        serde_json::to_writer(&mut data, self).expect("a head has only plain values");
        block_header::finish(data)
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
