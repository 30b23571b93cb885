//! Remembers the entries that were sent as withdrawn, so that one that returns is not news.

use std::collections::HashMap;

use feedmill_read::EntryHashes;

use crate::matching::matcher::Presence;
use crate::snapshot::Index;
use crate::snapshot::tables::slot_table::Slot;
use crate::snapshot::withdrawals::is_withdrawn;

/// When the oldest stored entry that the feed still lists was published. A later one that vanishes was taken down.
pub fn oldest_listed(index: &Index, presence: &Presence) -> Option<i64> {
    let listed = presence.slots().filter(|(slot, is_absent)| !is_absent && index.entry(*slot).is_live());
    listed.map(|(slot, _)| index.entry_hashes(slot).published).filter(|published| *published != 0).min()
}

/// The withdrawn entries, by each way in which one that returns is recognised.
pub struct Withdrawn(HashMap<[u64; 2], Slot>);

impl Withdrawn {
    pub fn new(index: &Index) -> Withdrawn {
        // Only a news feed has entry hashes, so no other pays for this pass.
        let slots = (0..index.entry_hashes.len() as Slot).filter(|slot| is_withdrawn(index.entry(*slot)));
        Withdrawn(
            slots.flat_map(|slot| evidence(index.entry_hashes(slot)).map(move |it| (it, slot))).collect(),
        )
    }

    /// Whether an item with these hashes is a withdrawn entry, which is then forgotten.
    pub fn take(&self, index: &mut Index, hashes: EntryHashes) -> bool {
        let mut slots = evidence(hashes).filter_map(|values| self.0.get(&values).copied());
        let slot = slots.find(|slot| is_withdrawn(index.entry(*slot)));
        slot.map(|slot| index.edit(slot).is_gone = true).is_some()
    }
}

fn evidence(hashes: EntryHashes) -> impl Iterator<Item = [u64; 2]> {
    let date = hashes.published as u64;
    [[hashes.id, hashes.title], [hashes.id, date], [hashes.title, date], [hashes.id, hashes.enclosure]]
        .into_iter()
        .filter(|[a, b]| *a != 0 && *b != 0 && a != b)
}

/// Keeps the entries that are older than all those of a walk that stopped early. They must not count as rolled off,
/// or a later walk that reaches their place could not withdraw them.
pub fn keep_unreached(index: &Index, presence: &mut Presence) {
    let oldest = oldest_listed(index, presence).unwrap_or(i64::MAX);
    let is_unreached = |slot: &Slot| {
        index.entry(*slot).is_live()
            && index.missed(*slot) == 0
            && index.entry_hashes(*slot).published <= oldest
    };
    for slot in Vec::from_iter(presence.unseen().filter(is_unreached)) {
        presence.keep_if_absent(slot);
    }
}
