//! Matches a feed's records with the keys of its previous version.
//!
//! `scan` and `diff` both decide here, so that they follow the same rules:
//!
//! - A record without a key is skipped.
//! - A rejected record is skipped, and its key keeps its previous state.
//! - A record that `where` or `required` drops counts as absent, and a later one may have its key.
//! - Of several records with one key, the first wins, unless a later one is the previous record. They must be
//!   passed in feed order.
//! - A previous key is absent if no record, not even a rejected one, has it.

use std::collections::HashSet;
use std::sync::Arc;

use feedmill_read::{Chunk, Output, Parser, ProblemKind, ProblemSet};

use super::counter::RecordCounter;
use crate::snapshot::Index;
use crate::snapshot::tables::keys::KeyTable;
use crate::snapshot::tables::slot_table::Slot;

/// What a record's key is, compared with the keys seen so far.
pub enum Match {
    /// The previous version has the key, in this slot.
    Previous(Slot),
    /// The key is new. The caller gives it a slot beyond the previous ones, so that a repeat finds it.
    New,
    /// An earlier record in this feed has the key.
    Duplicate,
}

/// Applies the rules to each record of a feed in turn.
pub struct Matcher {
    pub presence: Presence,
    pub counter: RecordCounter,
    /// How many keys the walk before the latest had, and the latest lacks.
    pub vanished: u64,
}

impl Matcher {
    /// `slots` is the number of slots that the previous version has.
    pub fn new(slots: usize) -> Matcher {
        let presence = Presence {
            states: vec![KeyState::Absent; slots],
            listed: 0,
            passed: 0,
            latest: None,
            last_keys: Vec::new(),
        };
        Matcher { presence, counter: RecordCounter::default(), vanished: 0 }
    }

    /// Counts the stored records that were passed over in runs. None of them has a problem.
    pub fn pass_over(&mut self, records: u64) {
        self.counter.has_recognised = true;
        self.counter.admit_clean(records);
        self.presence.listed += records;
        self.presence.passed += records;
    }

    /// Takes a record that was not parsed, because its raw bytes are those of the previous record in `slot`.
    #[inline]
    pub fn recognised(
        &mut self,
        chunk: &Chunk,
        index: usize,
        slot: Slot,
        problems: ProblemSet,
        keys: &KeyTable,
    ) {
        self.counter.has_recognised = true;
        if problems == ProblemSet::default() {
            self.counter.admit_clean(1);
        } else {
            self.counter.admit(chunk, index, keys.get(slot), problems);
        }
        if !self.presence.mark_listed(slot) {
            self.counter.duplicate(chunk, index, keys.get(slot));
        }
    }

    /// Like `recognised`, for a copy of an earlier item of a news feed. It is reported under the id that the feed
    /// gives it, as it would be if it had been parsed, and not under its entry's key.
    #[cold]
    pub fn recognised_copy(&mut self, chunk: &Chunk, index: usize, problems: ProblemSet) {
        let mut output = Output::default();
        let record = Parser::default().parse(&chunk.options, &chunk.raw(index), &mut output);
        let key = record.as_ref().map_or("", |record| output.key(record));
        self.counter.has_recognised = true;
        self.counter.admit(chunk, index, key, problems);
        self.counter.duplicate(chunk, index, key);
    }

    /// Like `recognised`, for a record that counts as absent.
    #[inline]
    pub fn recognised_dropped(
        &mut self,
        chunk: &Chunk,
        index: usize,
        slot: Slot,
        problems: ProblemSet,
        keys: &KeyTable,
    ) {
        self.counter.has_recognised = true;
        self.counter.admit(chunk, index, keys.get(slot), problems);
        self.presence.ignore(slot);
    }

    /// Counts a parsed record, and returns false if it must be skipped.
    #[inline]
    pub fn admit(
        &mut self,
        chunk: &Chunk,
        index: usize,
        key: &str,
        problems: ProblemSet,
        keys: &KeyTable,
    ) -> bool {
        if problems.rejects_record() {
            let may_be_shifted = problems.has(ProblemKind::LongRow) || problems.has(ProblemKind::TotalRow);
            let shifted =
                if may_be_shifted { chunk.options.shifted_keys(&chunk.raw(index)) } else { Vec::new() };
            let possible_keys = shifted.iter().map(String::as_str).chain([key]);
            possible_keys.filter_map(|key| keys.find(key)).for_each(|slot| self.presence.mark_rejected(slot));
        }
        self.counter.admit(chunk, index, key, problems)
    }

    /// Matches an admitted record. `slot` is that of its key, if the key has one yet.
    #[inline]
    pub fn match_key(&mut self, chunk: &Chunk, index: usize, key: &str, slot: Option<Slot>) -> Match {
        match slot {
            Some(slot) if self.presence.mark_listed(slot) => Match::Previous(slot),
            Some(_) => {
                self.counter.duplicate(chunk, index, key);
                Match::Duplicate
            }
            None => {
                self.presence.count_new();
                Match::New
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum KeyState {
    Absent,
    /// Only a rejected record or an earlier walk has the key, so it is neither updated nor removed.
    Kept,
    /// Only a record that `where` or `required` drops has the key.
    Dropped,
    /// The same, but that record could not be read, so the product may well exist.
    Doubtful,
    Listed,
}

/// Which of the previous keys the feed has. A slot beyond those holds a new key, which is always listed.
pub struct Presence {
    states: Vec<KeyState>,
    listed: u64,
    /// How many of those were passed over in runs, and have no slot.
    pub passed: u64,
    /// The latest key of the current chunk.
    latest: Option<LatestKey>,
    /// The name of each part, and the slot of its last key.
    pub last_keys: Vec<(Option<Arc<str>>, Slot)>,
}

#[derive(Clone, Copy)]
enum LatestKey {
    Previous(Slot),
    New,
}

impl Presence {
    /// Notes that the feed lists the slot's key. Returns false if that was known already.
    #[inline]
    pub fn mark_listed(&mut self, slot: Slot) -> bool {
        let Some(state) = self.states.get_mut(slot as usize) else { return false };
        let is_first = std::mem::replace(state, KeyState::Listed) != KeyState::Listed;
        self.listed += u64::from(is_first);
        self.latest = Some(LatestKey::Previous(slot));
        is_first
    }

    /// Notes that the feed lists a key that the previous version lacks.
    #[inline]
    pub fn count_new(&mut self) {
        self.listed += 1;
        self.latest = Some(LatestKey::New);
    }

    /// Notes that the chunk's latest key is the last one of its part so far.
    pub fn end_chunk(&mut self, chunk: &Chunk, index: &Index) {
        let slot = self.latest.take().and_then(|latest| match latest {
            LatestKey::Previous(slot) => Some(slot),
            LatestKey::New => index.entries.iter().rposition(|entry| entry.is_live()).map(|at| at as Slot),
        });
        if let Some(slot) = slot {
            self.last_keys.pop_if(|(part, _)| *part == chunk.part);
            self.last_keys.push((chunk.part.clone(), slot));
        }
    }

    /// The slots whose keys no record has had.
    pub fn unseen(&self) -> impl Iterator<Item = Slot> {
        (0..).zip(&self.states).filter(|(_, state)| **state == KeyState::Absent).map(|(slot, _)| slot)
    }

    /// Keeps an unused slot from being reported as absent.
    pub fn ignore(&mut self, slot: Slot) {
        self.states[slot as usize] = KeyState::Listed;
    }

    fn mark_rejected(&mut self, slot: Slot) {
        if let Some(state @ (KeyState::Absent | KeyState::Dropped | KeyState::Doubtful)) =
            self.states.get_mut(slot as usize)
        {
            *state = KeyState::Kept;
        }
    }

    /// Keeps a key that no record has had so far from being removed, and returns whether it was such a key.
    pub fn keep_if_absent(&mut self, slot: Slot) -> bool {
        let state = self.states.get_mut(slot as usize).filter(|state| **state == KeyState::Absent);
        state.map(|state| *state = KeyState::Kept).is_some()
    }

    /// Notes that a dropped record has the slot's key. Returns false if any earlier record has had it.
    pub fn mark_dropped(&mut self, slot: Slot, problems: ProblemSet) -> bool {
        let dropped = if problems.is_doubtful() { KeyState::Doubtful } else { KeyState::Dropped };
        let state = self.states.get_mut(slot as usize).filter(|state| **state == KeyState::Absent);
        state.map(|state| *state = dropped).is_some()
    }

    pub fn is_dropped(&self, slot: Slot) -> bool {
        matches!(self.states[slot as usize], KeyState::Dropped | KeyState::Doubtful)
    }

    pub fn is_doubtful(&self, slot: Slot) -> bool {
        self.states[slot as usize] == KeyState::Doubtful
    }

    /// Keeps the state of every absent item of these products, whose rows could not all be read.
    pub fn reject_products(&mut self, products: &HashSet<String>, keys: &KeyTable) {
        for slot in (0..self.states.len() as Slot).take(if products.is_empty() { 0 } else { usize::MAX }) {
            let key = keys.get(slot);
            // A product with one variant may be stored under its own key.
            if products.contains(key) || key.match_indices('|').any(|(at, _)| products.contains(&key[..at])) {
                self.mark_rejected(slot);
            }
        }
    }

    pub fn is_listed(&self, slot: Slot) -> bool {
        self.states.get(slot as usize).is_none_or(|state| *state == KeyState::Listed)
    }

    /// How many distinct keys the feed lists.
    pub fn listed(&self) -> u64 {
        self.listed
    }

    /// Each slot of the previous version, and whether its key is absent from the feed.
    pub fn slots(&self) -> impl Iterator<Item = (Slot, bool)> {
        (0..).zip(
            self.states
                .iter()
                .map(|state| matches!(state, KeyState::Absent | KeyState::Dropped | KeyState::Doubtful)),
        )
    }
}
