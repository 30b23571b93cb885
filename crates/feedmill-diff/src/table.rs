//! Compact lookups from a key or a raw hash to a slot, which is a record's place in an index.

use feedmill_read::Chunk;
use hashbrown::HashTable;
use xxhash_rust::const_xxh3::const_custom_default_secret;
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128_with_secret};

pub type Slot = u32;

/// The hash of a record's raw bytes and of the recipe that they are read by.
pub type RawHash = [u64; 2];

pub struct RawHasher([u8; 192]);

impl RawHasher {
    /// A hash made under one recipe matches nothing under another, so it lapses by itself.
    pub fn new(seed: u64, chunk: &Chunk) -> RawHasher {
        RawHasher(const_custom_default_secret(seed ^ chunk.recipe.fingerprint()))
    }

    #[inline]
    pub fn hash(&self, raw: &[u8]) -> RawHash {
        let hash = xxh3_128_with_secret(raw, &self.0);
        [hash as u64, (hash >> 64) as u64]
    }
}

pub struct RawTable {
    hashes: Vec<RawHash>,
    slots: HashTable<Slot>,
}

impl RawTable {
    /// `hashes` has one for each slot. Those that are all zeros are left out.
    pub fn new(hashes: Vec<RawHash>) -> RawTable {
        let mut slots = HashTable::with_capacity(hashes.len());
        for (slot, hash) in hashes.iter().enumerate().filter(|(_, hash)| **hash != [0, 0]) {
            slots.insert_unique(hash[0], slot as Slot, |slot| hashes[*slot as usize][0]);
        }
        RawTable { hashes, slots }
    }

    pub fn hash(&self, slot: Slot) -> RawHash {
        self.hashes[slot as usize]
    }

    /// Looks up each record of a chunk. Hashing all first lets the lookups' cache misses overlap.
    pub fn look_up(&self, chunk: &Chunk, seed: u64, found: &mut Vec<(RawHash, Option<Slot>)>) {
        let hasher = RawHasher::new(seed, chunk);
        found.clear();
        found.extend(chunk.raws().map(|raw| (hasher.hash(raw), None)));
        for (hash, slot) in found {
            *slot = self.slots.find(hash[0], |slot| self.hashes[*slot as usize] == *hash).copied();
        }
    }
}

/// The key of each slot, end to end in one string.
#[derive(Default)]
pub struct Keys {
    text: String,
    ends: Vec<usize>,
    /// With a part of each key's hash, so that growing reads no keys.
    slots: HashTable<(Slot, u32)>,
    seed: u64,
}

/// The table takes its bucket from the low bits and its tag from the high ones.
fn widen(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Keys {
    pub fn new(seed: u64) -> Keys {
        Keys { seed, ..Keys::default() }
    }

    #[inline]
    pub fn get(&self, slot: Slot) -> &str {
        let slot = slot as usize;
        &self.text[slot.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[slot]]
    }

    fn hash(&self, key: &str) -> u32 {
        xxh3_64_with_seed(key.as_bytes(), self.seed) as u32
    }

    #[inline]
    pub fn find(&self, key: &str) -> Option<Slot> {
        let hash = self.hash(key);
        self.slots
            .find(widen(hash), |(slot, own)| *own == hash && self.get(*slot) == key)
            .map(|(slot, _)| *slot)
    }

    /// Gives the next slot to a key that `find` does not know.
    pub fn add(&mut self, key: &str) -> Slot {
        let slot = self.append(key);
        self.link(slot);
        slot
    }

    /// As `add`, but `find` knows the key only after `link_all`.
    pub fn append(&mut self, key: &str) -> Slot {
        self.text.push_str(key);
        self.ends.push(self.text.len());
        self.ends.len() as Slot - 1
    }

    pub fn link_all(&mut self, slots: impl Iterator<Item = Slot>) {
        self.slots.reserve(self.ends.len(), |(_, hash)| widen(*hash));
        slots.for_each(|slot| self.link(slot));
    }

    fn link(&mut self, slot: Slot) {
        let hash = self.hash(self.get(slot));
        self.slots.insert_unique(widen(hash), (slot, hash), |(_, hash)| widen(*hash));
    }
}
