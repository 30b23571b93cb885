//! What a scan makes of the changes that stay held when it ends.

use std::collections::HashMap;

use feedmill_model::{GuardKind, HoldScope, ScanHold};

use super::absent::Removals;
use crate::guards::KeyGuards;
use crate::matching::matcher::Presence;
use crate::snapshot::tables::slot_table::Slot;
use crate::snapshot::{Index, Snapshot, Terms};

/// Whether a scan has said nothing about a key whose change was held. A whole feed speaks of every key, so there
/// only a row that could not be read leaves a change held, and then not a whole scan.
pub fn is_unmentioned(
    index: &Index,
    key: &str,
    terms: &Terms,
    presence: &Presence,
    removals: &Removals,
    is_whole: bool,
) -> bool {
    match index.keys.find(key) {
        Some(slot) if presence.is_listed(slot) || removals.contains(slot) => false,
        Some(_) => !is_whole || terms.scope != HoldScope::Scan,
        None => !is_whole,
    }
}

/// Pairs the samples of `replaced`, and adds the findings of earlier scans whose changes are still held.
pub fn describe_hold(
    hold: &mut ScanHold,
    earlier: Option<&ScanHold>,
    snapshot: &Snapshot,
    previous_keys: &HashMap<Slot, Slot>,
) {
    for held in &mut hold.findings {
        if held.finding.on == GuardKind::Replaced && !previous_keys.is_empty() {
            held.finding.samples = KeyGuards::paired_samples(&snapshot.index, previous_keys);
        }
    }
    let of_scans = || snapshot.head.held.groups.iter().filter(|group| group.terms.scope == HoldScope::Scan);
    for held in earlier.into_iter().flat_map(|earlier| &earlier.findings) {
        if hold.find(&held.finding).is_none()
            && of_scans().any(|group| group.terms.finding == held.finding.label())
        {
            hold.findings.push(held.clone());
        }
    }
}
