//! The key of each slot, and the slot of each key.

use std::ops::Range;

use twox_hash::XxHash3_64;

use super::slot_table::{BATCH, Slot, SlotTable};

/// An end is counted from the start of its group of this many keys, so that it fits 32 bits in any feed.
const GROUP: usize = 1 << 12;

/// A table of fewer keys stays in the cache.
const CACHED_KEYS: usize = 1 << 15;

#[derive(Default)]
pub struct KeyTable {
    list: KeyList,
    slots: SlotTable,
    seed: u64,
}

/// The keys end to end in one string.
#[derive(Default)]
struct KeyList {
    text: String,
    group_starts: Vec<usize>,
    ends: Vec<u32>,
}

impl KeyList {
    #[inline]
    fn get(&self, slot: Slot) -> &str {
        &self.text[self.range(slot)]
    }

    /// The same without a look at the text, which `get` takes to check where its characters start.
    #[inline(always)]
    fn bytes(&self, slot: Slot) -> &[u8] {
        &self.text.as_bytes()[self.range(slot)]
    }

    #[inline(always)]
    fn range(&self, slot: Slot) -> Range<usize> {
        let slot = slot as usize;
        let base = self.group_starts[slot / GROUP];
        let start = if slot.is_multiple_of(GROUP) { 0 } else { self.ends[slot - 1] };
        base + start as usize..base + self.ends[slot] as usize
    }
}

impl KeyTable {
    /// About how much each key adds besides its text, with its share of the table.
    pub const BYTES_PER_KEY: usize = 16;

    pub fn new(seed: u64) -> KeyTable {
        KeyTable { seed, ..KeyTable::default() }
    }

    #[inline]
    pub fn get(&self, slot: Slot) -> &str {
        self.list.get(slot)
    }

    pub fn reserve(&mut self, keys: usize, bytes: usize) {
        self.list.ends.reserve_exact(keys);
        self.list.text.reserve_exact(bytes);
    }

    pub fn count(&self) -> usize {
        self.list.ends.len()
    }

    pub fn text_bytes(&self) -> usize {
        self.list.text.len()
    }

    /// The memory of the keys without their table.
    pub fn list_memory(&self) -> usize {
        self.text_bytes() + size_of_val(&self.list.ends[..])
    }

    /// The peak memory of the keys and their table, while `more` keys of `more_bytes` in all are added.
    pub fn memory(&self, more: usize, more_bytes: usize) -> usize {
        let count = self.count() + more;
        let capacity = self.slots.capacity();
        let table = match capacity {
            0 => SlotTable::memory(with_room(count)),
            _ if count <= capacity => SlotTable::memory(capacity),
            _ => SlotTable::memory(2 * count) + count,
        };
        self.list_memory() + more * size_of::<u32>() + more_bytes + table
    }

    #[inline]
    fn hash(&self, key: &[u8]) -> u64 {
        XxHash3_64::oneshot_with_seed(self.seed, key)
    }

    #[inline]
    pub fn find(&self, key: &str) -> Option<Slot> {
        self.slots.find(self.hash(key.as_bytes()), |slot| self.list.bytes(slot) == key.as_bytes())
    }

    /// Makes finding the first of these keys quicker, as many as [`BATCH`].
    pub fn prefetch<'k>(&self, keys: impl Iterator<Item = &'k str>) {
        if self.count() > CACHED_KEYS {
            let mut hashes = [0; BATCH];
            let mut count = 0;
            for key in keys.take(BATCH) {
                hashes[count] = self.hash(key.as_bytes());
                count += 1;
            }
            self.slots.prefetch(hashes[..count].iter().copied());
        }
    }

    /// Gives the next slot to a key that has none yet.
    #[inline]
    pub fn add(&mut self, key: &str) -> Slot {
        let slot = self.append(key);
        if self.count() > self.slots.capacity() {
            self.grow();
        }
        let is_new = self.link(slot);
        debug_assert!(is_new, "only a new key is added");
        slot
    }

    /// Gives the next slot to a key without indexing it. `find` sees it only once it is linked.
    #[inline(always)]
    pub fn append(&mut self, key: &str) -> Slot {
        let KeyList { text, group_starts, ends } = &mut self.list;
        if ends.len() % GROUP == 0 {
            group_starts.push(text.len());
        }
        text.push_str(key);
        let end = text.len() - group_starts[ends.len() / GROUP];
        ends.push(end.try_into().expect("keys are limited in length"));
        ends.len() as Slot - 1
    }

    /// Indexes the keys of `slots`. Returns the slots that repeat an earlier slot's key, which `find` never
    /// returns.
    pub fn link_all(&mut self, slots: impl Iterator<Item = Slot>) -> Vec<Slot> {
        let mut table = SlotTable::new(with_room(self.count()));
        let mut repeats = Vec::new();
        let is_same = |one, other| self.get(one) == self.get(other);
        table.insert_all(self.hashed(slots), is_same, |slot| repeats.push(slot));
        self.slots = table;
        repeats
    }

    /// The same, but faster, for keys that are known to differ.
    pub fn link_distinct(&mut self, slots: impl Iterator<Item = Slot>) {
        self.fill(with_room(self.count()), slots);
    }

    fn fill(&mut self, capacity: usize, slots: impl Iterator<Item = Slot>) {
        let is_same = |one, other| self.get(one) == self.get(other);
        self.slots = SlotTable::of_distinct(capacity, self.hashed(slots), is_same);
    }

    fn hashed(&self, slots: impl Iterator<Item = Slot>) -> impl Iterator<Item = (u64, Slot)> {
        slots.map(|slot| (self.hash(self.list.bytes(slot)), slot))
    }

    /// The old table is freed before the new one is made, so that the two never take memory together.
    #[cold]
    fn grow(&mut self) {
        let is_linked = std::mem::take(&mut self.slots).members(self.count());
        let linked = (0..).zip(is_linked).filter_map(|(slot, is_linked)| is_linked.then_some(slot));
        self.fill(2 * self.count(), linked);
    }

    /// Indexes a slot's key. Returns false if another slot already has that key.
    #[inline]
    fn link(&mut self, slot: Slot) -> bool {
        let key = self.list.bytes(slot);
        self.slots.insert(self.hash(key), slot, |other| self.list.bytes(other) == key)
    }
}

/// Leaves room for the keys that an ordinary scan adds.
pub fn with_room(keys: usize) -> usize {
    keys + keys / 16
}
