//! The hashes of raw records, and the lookup from one to its record's slot.

use feedmill_read::Chunk;
use twox_hash::XxHash3_128;

use super::slot_table::{Slot, SlotTable};

/// The hash of a record's raw bytes and of the options that they are read by.
pub type RawHash = [u64; 2];

/// Computes the raw hashes of one chunk's records.
pub struct RawHasher(u64);

impl RawHasher {
    /// Seeds the hash with the chunk's parse options, so that a change of options makes every record miss.
    pub fn new(seed: u64, chunk: &Chunk) -> RawHasher {
        RawHasher(seed ^ chunk.options.fingerprint())
    }

    #[inline]
    pub fn hash(&self, raw: &[u8]) -> RawHash {
        let hash = XxHash3_128::oneshot_with_seed(self.0, raw);
        [hash as u64, (hash >> 64) as u64]
    }
}

/// The raw hash of one of the records that a raw record gives. That of an only record is the raw record's own.
///
/// It includes whether the record is the last, so that a lookup can tell that it has found them all.
#[inline]
pub fn item_hash([low, high]: RawHash, position: usize, is_last: bool) -> RawHash {
    let salt = 2 * position as u64 + u64::from(!is_last);
    [low.wrapping_add(salt.wrapping_mul(0x9e37_79b9_7f4a_7c15)), high ^ salt]
}

/// Finds the slot that has a raw hash.
pub struct RawTable {
    hashes: Vec<RawHash>,
    slots: SlotTable,
}

impl RawTable {
    /// The memory of a table of this many slots, without their hashes.
    pub fn memory(slots: usize) -> usize {
        SlotTable::memory(slots)
    }

    /// Builds the table from each slot's hash. A hash of all zeros marks an unused slot.
    pub fn new(hashes: Vec<RawHash>) -> RawTable {
        let mut slots = SlotTable::new(hashes.len());
        for (slot, hash) in (0..).zip(&hashes).filter(|(_, hash)| **hash != [0, 0]) {
            // Only the first slot with a hash is entered, so that many copies of a record cannot slow lookups.
            slots.insert(hash[0], slot, |other| hashes[other as usize] == *hash);
        }
        RawTable { hashes, slots }
    }

    pub fn into_hashes(self) -> Vec<RawHash> {
        self.hashes
    }

    /// Hides a slot, so that a record with the same bytes is parsed and not recognised.
    pub fn forget(&mut self, slot: Slot) {
        self.hashes[slot as usize] = [0, 0];
    }

    pub fn hash(&self, slot: Slot) -> RawHash {
        self.hashes[slot as usize]
    }

    /// Appends the slots of all the records that a raw record has been expanded to. Returns false, and appends
    /// nothing, unless all of them are there.
    pub fn look_up_items(&self, raw: RawHash, slots: &mut Vec<Slot>) -> bool {
        let start = slots.len();
        for position in 0.. {
            let find = |is_last| {
                let hash = item_hash(raw, position, is_last);
                let next = slots[start..].last().map(|last| last + 1);
                let is_it = |slot: Slot| self.hashes.get(slot as usize) == Some(&hash);
                Some((next.filter(|next| is_it(*next)).or_else(|| self.slots.find(hash[0], is_it))?, is_last))
            };
            let Some((slot, is_last)) = find(false).or_else(|| find(true)) else { break };
            slots.push(slot);
            if is_last {
                return true;
            }
        }
        slots.truncate(start);
        false
    }

    /// Looks up each record of a chunk. All are hashed first, so that the CPU can overlap the cache misses
    /// of the lookups.
    pub fn look_up(&self, chunk: &Chunk, seed: u64, found: &mut Vec<(RawHash, Option<Slot>)>) {
        let hasher = RawHasher::new(seed, chunk);
        found.clear();
        found.extend(chunk.raws().map(|raw| (hasher.hash(raw), None)));
        // While the feed is in the same order as before, the slot after the last match is tried first.
        // Otherwise that test is skipped, since it would make each lookup wait for the one before.
        let mut next = 0;
        let mut is_in_order = false;
        for (hash, slot) in found {
            *slot = match is_in_order && self.hashes.get(next as usize) == Some(hash) {
                true => Some(next),
                false => self.slots.find(hash[0], |slot| self.hashes[slot as usize] == *hash),
            };
            if let Some(slot) = *slot {
                is_in_order = slot == next;
                next = slot + 1;
            }
        }
    }
}
