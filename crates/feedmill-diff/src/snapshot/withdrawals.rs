//! The index's memory of the entries that were sent as withdrawn.

use feedmill_read::{ProblemKind, ProblemSet};

use super::tables::raw_table::RawHash;
use super::tables::slot_table::Slot;
use super::{Index, IndexEntry};

/// How many withdrawn entries a feed remembers.
const MAX_WITHDRAWN: usize = 10_000;

pub fn is_withdrawn(entry: &IndexEntry) -> bool {
    entry.problems.has(ProblemKind::Withdrawn) && !entry.is_gone
}

/// Adds an entry without a body for each of the removed `slots`, and forgets the oldest if there are too many.
pub fn remember(index: &mut Index, slots: &[Slot]) {
    let mut problems = ProblemSet::default();
    problems.add(ProblemKind::Withdrawn);
    for slot in slots {
        let key = index.keys.get(*slot).to_owned();
        let hashes = index.entry_hashes(*slot);
        index.add_dropped(&key, RawHash::NONE, problems);
        index.set_entry_hashes(index.entries.len() as Slot - 1, hashes);
    }
    if !slots.is_empty() {
        let all: Vec<_> =
            index.kept().filter(|(_, entry)| is_withdrawn(entry)).map(|(slot, _)| slot).collect();
        all.iter().rev().skip(MAX_WITHDRAWN).for_each(|slot| index.edit(*slot).is_gone = true);
    }
}
