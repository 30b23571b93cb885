//! What is merged into a primary's records: its supplements and its overrides.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Time;

/// A person's correction of one record.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Override {
    /// The record's key.
    pub key: String,
    /// The values that replace the record's. `null` takes a field away.
    pub set: Map<String, Value>,
    /// Whether the record counts as absent.
    pub hide: bool,
    /// When the override ends by itself.
    pub until: Option<Time>,
    /// Why it was made.
    pub note: Option<String>,
}

/// One change of what is merged into a primary. It waits in the database until the primary's next merge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MergeInput {
    /// Something has happened to the supplement with this id.
    Supplement(String, SupplementEvent),
    /// An override was set, or it has ended if it neither sets nor hides anything. It has its command's `request`.
    Override(Override, Option<Value>),
}

/// What a primary needs to know of a supplement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SupplementEvent {
    /// It belongs to the primary from now on, and has no records yet.
    Attached {
        /// The primary's field that its keys match, unless that is the primary's key.
        join: Option<String>,
    },
    /// It no longer belongs to the primary.
    Detached,
    /// Its records have changed.
    Changed {
        /// The ids of the payloads with the changes.
        payloads: Vec<u64>,
        /// Whether those add every record that it has.
        is_whole: bool,
        /// The fields that its keys are made of.
        key_fields: Vec<String>,
        /// Whether it states no availability, so that the product shape has made that of its quantities.
        only_counts: bool,
    },
    /// Its scans have begun to fail.
    Failing {
        /// When its last good scan started, in Unix milliseconds.
        good_at: i64,
    },
    /// Its scans succeed again.
    Recovered,
}

impl Override {
    /// Whether it does nothing, and so only ends any earlier override of its key.
    pub fn is_clearing(&self) -> bool {
        self.set.is_empty() && !self.hide
    }
}

impl MergeInput {
    /// The ids of the payloads that it refers to.
    pub fn payloads(&self) -> &[u64] {
        match self {
            MergeInput::Supplement(_, SupplementEvent::Changed { payloads, .. }) => payloads,
            _ => &[],
        }
    }
}
