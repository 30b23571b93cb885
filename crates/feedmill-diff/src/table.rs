//! Compact lookups from a key or a raw hash to a record's slot.

use feedmill_read::{Chunk, table_memory};
use hashbrown::hash_table::{Entry, HashTable};
use twox_hash::{XxHash3_64, XxHash3_128};

/// A record's position in an index.
pub type Slot = u32;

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
    slots: HashTable<Slot>,
}

impl RawTable {
    /// The memory of a table of this many slots.
    pub fn memory(slots: usize) -> usize {
        slots * size_of::<RawHash>() + table_memory(slots, slots, size_of::<Slot>())
    }

    /// Builds the table from each slot's hash. A hash of all zeros marks an unused slot.
    pub fn new(hashes: Vec<RawHash>) -> RawTable {
        let mut slots = HashTable::with_capacity(hashes.len());
        for (slot, hash) in hashes.iter().enumerate().filter(|(_, hash)| **hash != [0, 0]) {
            // Only the first slot with a hash is entered, so that many copies of a record cannot slow
            // lookups.
            slots
                .entry(hash[0], |other| hashes[*other as usize] == *hash, |other| hashes[*other as usize][0])
                .or_insert(slot as Slot);
        }
        RawTable { hashes, slots }
    }

    /// Removes a slot from the table, so that a record with the same bytes is parsed and not recognised.
    pub fn forget(&mut self, slot: Slot) {
        let hash = std::mem::take(&mut self.hashes[slot as usize]);
        if let Ok(entry) = self.slots.find_entry(hash[0], |other| *other == slot) {
            entry.remove();
        }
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
                let (hash, next) =
                    (item_hash(raw, position, is_last), slots[start..].last().map(|last| last + 1));
                let is_it = |slot: &Slot| self.hashes.get(*slot as usize) == Some(&hash);
                Some((next.filter(is_it).or_else(|| self.slots.find(hash[0], is_it).copied())?, is_last))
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
        let (mut next, mut is_in_order) = (0, false);
        for (hash, slot) in found {
            *slot = match is_in_order && self.hashes.get(next as usize) == Some(hash) {
                true => Some(next),
                false => self.slots.find(hash[0], |slot| self.hashes[*slot as usize] == *hash).copied(),
            };
            if let Some(slot) = *slot {
                (next, is_in_order) = (slot + 1, slot == next);
            }
        }
    }
}

/// The key of each slot, end to end in one string.
#[derive(Default)]
pub struct Keys {
    text: String,
    ends: Vec<usize>,
    /// Each slot with 32 bits of its key's hash, so that the table can grow without reading any key.
    slots: HashTable<(Slot, u32)>,
    seed: u64,
}

/// Spreads a 32-bit hash over 64 bits, because the table takes its bucket from the low bits and its tag from
/// the high ones.
fn widen(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Keys {
    pub fn new(seed: u64) -> Keys {
        Keys { seed, ..Keys::default() }
    }

    #[inline]
    pub fn get(&self, slot: Slot) -> &str {
        key_at(&self.text, &self.ends, slot)
    }

    /// About how much each key adds besides its text, with its share of the table.
    pub const BYTES_PER_KEY: usize = 28;

    pub fn count(&self) -> usize {
        self.ends.len()
    }

    pub fn text_bytes(&self) -> usize {
        self.text.len()
    }

    /// The memory of the keys without their table.
    pub fn list_memory(&self) -> usize {
        self.text.len() + size_of_val(&self.ends[..])
    }

    /// The peak memory of the keys and their table, while `more` keys of `more_bytes` in all are added.
    pub fn memory(&self, more: usize, more_bytes: usize) -> usize {
        let table = table_memory(self.slots.len(), self.count() + more, size_of::<(Slot, u32)>());
        self.list_memory() + more * size_of::<usize>() + more_bytes + table
    }

    fn hash(&self, key: &str) -> u32 {
        XxHash3_64::oneshot_with_seed(self.seed, key.as_bytes()) as u32
    }

    #[inline]
    pub fn find(&self, key: &str) -> Option<Slot> {
        let hash = self.hash(key);
        self.slots
            .find(widen(hash), |(slot, own)| *own == hash && self.get(*slot) == key)
            .map(|(slot, _)| *slot)
    }

    /// Gives the next slot to a key that has none yet.
    #[inline]
    pub fn add(&mut self, key: &str) -> Slot {
        let slot = self.append(key);
        let is_new = self.link(slot);
        debug_assert!(is_new, "only a new key is added");
        slot
    }

    /// Gives the next slot to a key without indexing it. `find` sees it only after `link_all`.
    pub fn append(&mut self, key: &str) -> Slot {
        self.text.push_str(key);
        self.ends.push(self.text.len());
        self.ends.len() as Slot - 1
    }

    /// Indexes the keys of `slots`. Returns the slots that repeat an earlier slot's key, which `find` never
    /// returns.
    pub fn link_all(&mut self, slots: impl Iterator<Item = Slot>) -> Vec<Slot> {
        self.slots.reserve(self.ends.len(), |(_, hash)| widen(*hash));
        slots.filter(|slot| !self.link(*slot)).collect()
    }

    /// Indexes a slot's key. Returns false if another slot already has that key.
    #[inline]
    fn link(&mut self, slot: Slot) -> bool {
        let key = |slot| key_at(&self.text, &self.ends, slot);
        let hash = self.hash(key(slot));
        let is_same = |(other, own): &(Slot, u32)| *own == hash && key(*other) == key(slot);
        match self.slots.entry(widen(hash), is_same, |(_, hash)| widen(*hash)) {
            Entry::Vacant(vacant) => _ = vacant.insert((slot, hash)),
            Entry::Occupied(_) => return false,
        }
        true
    }
}

#[inline]
fn key_at<'a>(text: &'a str, ends: &[usize], slot: Slot) -> &'a str {
    let slot = slot as usize;
    &text[slot.checked_sub(1).map_or(0, |before| ends[before])..ends[slot]]
}
