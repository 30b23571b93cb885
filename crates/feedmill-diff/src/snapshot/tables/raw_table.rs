//! The hashes of raw records, and the lookup from one to its record's slot.

use twox_hash::XxHash3_128;

use super::slot_table::{Slot, SlotTable};

/// The length of XXH3's own secret, for which it is fastest.
const SECRET_BYTES: usize = 192;

/// An 80-bit hash of a record's raw bytes and of the options that they are read by.
///
/// Among two million records, a changed one is taken for a known one less than once in 10^17 times.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
pub struct RawHash {
    pub low: u64,
    pub high: u16,
    /// The length of those bytes if the record may be predicted, and otherwise 0. Comparing hashes leaves it out.
    pub length: u16,
}

impl RawHash {
    /// That of a slot which no record is recognised as.
    pub const NONE: RawHash = RawHash { low: 0, high: 0, length: 0 };

    /// The hash to store for a record that may be predicted. One that is too long for that is split each time.
    #[inline]
    pub fn with_length(self, length: usize) -> RawHash {
        RawHash { length: u16::try_from(length).unwrap_or(0), ..self }
    }

    /// The hash of one of the records that a raw record gives. That of an only record is the raw record's own.
    ///
    /// It includes whether the record is the last, so that a lookup can tell that it has found them all.
    #[inline]
    pub fn of_item(self, position: usize, is_last: bool) -> RawHash {
        let salt = 2 * position as u64 + u64::from(!is_last);
        RawHash { low: self.low.wrapping_add(salt.wrapping_mul(0x9e37_79b9_7f4a_7c15)), ..self }
    }
}

impl PartialEq for RawHash {
    #[inline]
    fn eq(&self, other: &RawHash) -> bool {
        (self.low, self.high) == (other.low, other.high)
    }
}

/// Computes the raw hashes of one chunk's records.
pub struct RawHasher {
    seed: u64,
    /// What XXH3 takes in place of the seed for a long input. It would otherwise derive one for each record.
    secret: [u8; SECRET_BYTES],
}

impl RawHasher {
    /// Seeds the hash with the fingerprint of how the bytes are read, so that a change of options or encoding makes every record miss.
    pub fn new(seed: u64, fingerprint: u64) -> RawHasher {
        let seed = seed ^ fingerprint;
        let mut secret = [0; SECRET_BYTES];
        for (position, word) in (0_u8..).zip(secret.as_chunks_mut().0) {
            *word = XxHash3_128::oneshot_with_seed(seed, &[position]).to_le_bytes();
        }
        RawHasher { seed, secret }
    }

    #[inline]
    pub fn hash(&self, bytes: &[u8]) -> RawHash {
        let hash = XxHash3_128::oneshot_with_seed_and_secret(self.seed, &self.secret, bytes)
            .expect("the secret is long enough");
        RawHash { low: hash as u64, high: (hash >> 64) as u16, length: 0 }
    }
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

    /// Builds the table from each slot's hash.
    pub fn new(hashes: Vec<RawHash>) -> RawTable {
        let used = (0..).zip(&hashes).filter(|(_, hash)| **hash != RawHash::NONE);
        let is_same = |one: Slot, other: Slot| hashes[one as usize] == hashes[other as usize];
        let slots = SlotTable::of_distinct(hashes.len(), used.map(|(slot, hash)| (hash.low, slot)), is_same);
        RawTable { hashes, slots }
    }

    pub fn into_hashes(self) -> Vec<RawHash> {
        self.hashes
    }

    /// Hides a slot, so that a record with the same bytes is parsed and not recognised.
    pub fn forget(&mut self, slot: Slot) {
        self.hashes[slot as usize] = RawHash::NONE;
    }

    /// The hash of a slot. It is `NONE` for one that is unused, or beyond the table.
    #[inline]
    pub fn hash(&self, slot: Slot) -> RawHash {
        self.hashes.get(slot as usize).copied().unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.hashes.is_empty()
    }

    #[inline]
    pub fn find(&self, hash: RawHash) -> Option<Slot> {
        self.slots.find(hash.low, |slot| self.hash(slot) == hash)
    }

    /// Finds most of the hashes, much faster than one by one. Those that it leaves `None` may still be there.
    pub fn find_most(&self, hashes: &mut [(RawHash, Option<Slot>)]) {
        hashes.iter_mut().for_each(|(hash, slot)| *slot = Some(self.slots.guess(hash.low)));
        hashes.iter_mut().for_each(|(hash, slot)| *slot = slot.filter(|slot| self.hash(*slot) == *hash));
    }

    /// Appends the slots of all the records that a raw record has been expanded to. Returns false, and appends
    /// nothing, unless all of them are there.
    pub fn look_up_items(&self, raw: RawHash, slots: &mut Vec<Slot>) -> bool {
        let start = slots.len();
        for position in 0.. {
            let find = |is_last| {
                let hash = raw.of_item(position, is_last);
                let next = slots[start..].last().map(|last| last + 1);
                let next = next.filter(|next| self.hash(*next) == hash);
                Some((next.or_else(|| self.find(hash))?, is_last))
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
}
