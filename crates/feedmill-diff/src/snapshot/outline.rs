//! What a snapshot remembers of how its feed looked, by which a later scan notices that something is missing.

use feedmill_model::Time;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outline {
    /// The parts that are lines of text, or files of a set.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<PartOutline>,
    /// By how much the stated total exceeds the keys when nothing is missing, as when it counts drafts.
    pub surplus: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rise: Option<Rise>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<Waiting>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PartOutline {
    /// The hashes of its name and of its last key.
    pub name: u64,
    pub last_key: Option<u64>,
    pub has_line_end: bool,
}

/// A higher surplus that a scan has seen, which may have been a passing fault.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Rise {
    pub surplus: u64,
    pub since: Time,
}

/// Absent keys whose removal waits for a later scan to agree.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    pub since: Time,
    pub doubt: Doubt,
    /// The lowest hashes of the keys, in order. Their number is limited, so that the head stays small.
    pub keys: Vec<u64>,
    /// How many keys there are, and the sum of their hashes.
    pub count: usize,
    pub sum: u64,
}

/// Why absent keys may still exist, from the weakest reason to the strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    /// They were the last ones of a body that may be cut.
    End,
    /// A file has vanished from the set.
    File,
    /// The pages are further below a total that was never exact.
    LooseTotal,
    /// The pages are below their total, by more than that is known to be off.
    Total,
}
