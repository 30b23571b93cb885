//! Finds the records of a chunk among those of the previous version, by their raw bytes.
//!
//! Feeds mostly keep their order, so the record in the next slot is tried first. Its stored length says which bytes
//! to hash, which spares the reader from splitting and decoding them.

use feedmill_read::{Chunk, Predicted, Predictor};

use crate::snapshot::tables::raw_table::{RawHash, RawHasher, RawTable};
use crate::snapshot::tables::slot_table::Slot;

/// How many slots are tried for the next record. Those that were removed or have just changed are in its way.
const SLOTS_AHEAD: Slot = 3;

/// Fewer records than this are looked up one by one.
const MANY_RECORDS: usize = 8;

/// The raw hash of each record of a chunk, and the slot that has this hash.
pub type Found = Vec<(RawHash, Option<Slot>)>;

/// Fills the [`Found`] of one chunk.
pub struct Recogniser<'a> {
    raws: &'a RawTable,
    seed: u64,
    found: &'a mut Found,
    hasher: Option<RawHasher>,
    /// The slot after that of the last record that was found.
    next: Slot,
    /// What that was before the last jump. A record that was added later has a slot far from its neighbours'.
    before_jump: Slot,
}

impl<'a> Recogniser<'a> {
    /// `found` must be empty, or have the first records of the chunk.
    pub fn new(raws: &'a RawTable, seed: u64, found: &'a mut Found) -> Recogniser<'a> {
        Recogniser { raws, seed, found, hasher: None, next: 0, before_jump: 0 }
    }

    /// Looks up the records that are not in `found` yet. All are hashed first, so that the CPU can overlap the cache
    /// misses of the lookups.
    pub fn look_up(&mut self, chunk: &Chunk) {
        let Recogniser { raws, seed, .. } = *self;
        let hasher = self.hasher.get_or_insert_with(|| RawHasher::new(seed, chunk.source().fingerprint()));
        let first = self.found.len();
        self.found.extend((first..chunk.count()).map(|index| (hasher.hash(chunk.bytes(index)), None)));
        let new = &mut self.found[first..];
        // Trying the next slot in a shuffled feed would make each lookup wait for the one before.
        if new.len() >= MANY_RECORDS && !is_in_order(raws, new) {
            raws.find_most(new);
        }
        let mut is_in_order = false;
        for (hash, slot) in new {
            let next = || (is_in_order && raws.hash(self.next) == *hash).then_some(self.next);
            *slot = slot.or_else(next).or_else(|| raws.find(*hash));
            let expanded = || chunk.options.expands().then(|| raws.find(hash.of_item(0, false)))?;
            if let Some(slot) = slot.or_else(expanded) {
                is_in_order = slot == self.next;
                let after = if chunk.options.expands() { slot_after(raws, slot, *hash) } else { slot + 1 };
                self.before_jump = std::mem::replace(&mut self.next, after);
            }
        }
    }

    /// Takes the record of `slot`, if `text` starts with it.
    #[inline(always)]
    fn try_slot(&mut self, slot: Slot, text: &[u8], following: &[u8]) -> Option<usize> {
        let stored = self.raws.hash(slot);
        let length = usize::from(stored.length);
        let after = text.get(length..length + following.len())?;
        // The gap is too short to be worth a call of `memcmp`.
        if length == 0 || after.iter().zip(following).any(|(byte, wanted)| byte != wanted) {
            return None;
        }
        let hash = self.hasher.as_ref()?.hash(&text[..length]);
        if stored == hash {
            self.found.push((hash, Some(slot)));
            self.next = slot + 1;
        } else if stored == hash.of_item(0, false) {
            self.found.push((hash, None));
            self.next = slot_after(self.raws, slot, hash);
        } else {
            return None;
        }
        Some(length)
    }
}

impl Predictor for Recogniser<'_> {
    fn catch_up(&mut self, chunk: &Chunk) -> bool {
        self.look_up(chunk);
        !self.raws.is_empty()
    }

    fn predict(&mut self, text: &[u8], following: &[u8]) -> Option<Predicted> {
        let length = self.try_slot(self.next, text, following).or_else(|| {
            let mut others = (self.next + 1..self.next + SLOTS_AHEAD).chain([self.before_jump]);
            others.find_map(|slot| self.try_slot(slot, text, following))
        });
        length.map(Predicted::Record)
    }
}

/// Whether the record after the first of these is in the slot after its slot.
fn is_in_order(raws: &RawTable, records: &[(RawHash, Option<Slot>)]) -> bool {
    let [(first, _), (second, _), ..] = records else { return true };
    raws.find(*first).is_some_and(|slot| raws.hash(slot + 1) == *second)
}

/// The slot after those of the records that a raw record has given, of which the first is in `first`.
fn slot_after(raws: &RawTable, first: Slot, raw: RawHash) -> Slot {
    let has_more = |(slot, position): &(Slot, usize)| raws.hash(*slot) == raw.of_item(*position, false);
    first + 1 + (first..).zip(0..).take_while(has_more).count() as Slot
}

#[cfg(test)]
mod tests {
    use feedmill_read::{OpenOptions, ReadSpec};
    use feedmill_spool::SpoolDir;

    use super::*;
    use crate::pipeline::hash_to_store;

    /// Counts the records that are predicted.
    struct Counting<'a>(Recogniser<'a>, usize);

    impl Predictor for Counting<'_> {
        fn catch_up(&mut self, chunk: &Chunk) -> bool {
            self.0.catch_up(chunk)
        }

        fn predict(&mut self, text: &[u8], following: &[u8]) -> Option<Predicted> {
            self.0.predict(text, following).inspect(|_| self.1 += 1)
        }
    }

    /// Returns the hashes to store for a table in a code page, and how many of its rows were predicted.
    fn read(keys: impl Iterator<Item = usize>, raws: &RawTable) -> (Vec<RawHash>, usize) {
        let rows = keys.flat_map(|key| [format!("{key},").as_bytes(), b"\xe1\xe2\xe3\n"].concat());
        let body = Vec::from_iter(b"id,title\n".iter().copied().chain(rows));
        let spec = ReadSpec::default();
        let spool = SpoolDir::default();
        let options = OpenOptions { chunk_size: 4096, ..OpenOptions::new(&spec, &spool) };
        let mut stream = feedmill_read::open(body.into(), options, &mut Vec::new()).unwrap();
        let mut chunk = Chunk::default();
        let mut hashes = Vec::new();
        let mut predicted = 0;
        loop {
            let mut found = Found::new();
            let mut counting = Counting(Recogniser::new(raws, 7, &mut found), 0);
            if !stream.next_predicted(&mut chunk, &mut counting).unwrap() {
                return (hashes, predicted);
            }
            counting.0.look_up(&chunk);
            predicted += counting.1;
            hashes.extend((0..).zip(found).map(|(index, (hash, _))| hash_to_store(&chunk, index, hash)));
        }
    }

    #[test]
    fn all_but_the_first_chunk_and_the_new_records_are_predicted() {
        let (hashes, _) = read(0..10_000, &RawTable::new(Vec::new()));
        let edited = (0..10_000)
            .filter(|key| key % 100 != 7)
            .map(|key| if key % 100 == 50 { key + 50_000 } else { key });
        let (_, predicted) = read(edited, &RawTable::new(hashes));
        assert!((9250..9800).contains(&predicted), "{predicted}");
    }
}
