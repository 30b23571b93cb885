//! What a scan assumes about its end while it streams its changes.

use std::collections::{HashMap, HashSet};

use feedmill_model::GuardFinding;

use crate::snapshot::tables::slot_table::Slot;

/// Some things are known only once a whole feed has been read, and they are rare. A scan assumes that there are none,
/// which costs nothing. If that proves wrong, it starts again with what it has learned.
#[derive(Clone, Default)]
pub struct Expected {
    /// The findings that hold the whole scan.
    pub findings: Vec<GuardFinding>,
    /// Whether the findings' time is up, and every change that they count has been held for as long.
    pub has_waited: bool,
    /// For the slot of an added record, that of the record that it replaces.
    pub previous_keys: HashMap<Slot, Slot>,
    /// The repeated keys whose stored record is among their later rows, and so stays.
    pub kept: HashSet<Slot>,
    /// What a merge has found out about the scan.
    pub doubts: Doubts,
}

/// What the guards need to know of a merge that would take many records from the app, or doubtful ones.
#[derive(Clone, Default)]
pub struct Doubts {
    /// The keys whose records count as absent, since they fail the tests that the scan has deferred.
    pub dropped: HashSet<String>,
    /// How many stored records the app lacks anyway.
    pub absent: usize,
}

impl Expected {
    pub fn holds_scan(&self) -> bool {
        !self.findings.is_empty()
    }

    pub fn has_findings(&self, findings: &[GuardFinding]) -> bool {
        self.findings.len() == findings.len() && self.findings.iter().zip(findings).all(|(a, b)| a.is_like(b))
    }
}
