//! What a snapshot knows about each key without reading its record.

use feedmill_read::{EntryHashes, ProblemSet};

use crate::table::{Keys, RawHash, RawTable, Slot};
use crate::{Context, pipeline};

/// Where a body is stored: its block's position in the index, and its range in the decompressed block.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    pub block: u32,
    pub offset: u32,
    pub length: u32,
}

#[derive(Clone, Copy, Default)]
pub struct Entry {
    pub raw: RawHash,
    /// The hash of the stored body.
    pub content: u64,
    /// The version of the first scan that missed the key, or 0 while the feed lists it.
    pub missed: i64,
    pub location: Location,
    pub problems: ProblemSet,
    /// Whether the key was removed or forgotten. Its slot stays until the log is rewritten.
    pub is_gone: bool,
    /// Whether the entry has changed since the snapshot was loaded.
    pub is_dirty: bool,
}

impl Entry {
    /// Whether the entry only remembers a raw record that counts as absent, so that it is not parsed again. Such an
    /// entry has no body, and its key is not indexed.
    #[inline]
    pub fn is_dropped(&self) -> bool {
        self.problems.drops_record()
    }

    /// Whether the app has the record.
    #[inline]
    pub fn is_live(&self) -> bool {
        !self.is_gone && !self.is_dropped()
    }
}

#[derive(Clone, Copy)]
pub struct Block {
    pub id: u64,
    /// The block's length once it is decompressed.
    pub length: u32,
}

#[derive(Default)]
pub struct Index {
    pub entries: Vec<Entry>,
    pub keys: Keys,
    /// The entry hashes of each slot. This is empty unless the feed is a news feed.
    pub entry_hashes: Vec<EntryHashes>,
    pub blocks: Vec<Block>,
}

impl Index {
    pub fn new(seed: u64) -> Index {
        Index { keys: Keys::new(seed), ..Index::default() }
    }

    /// The memory of the index without the table of its keys.
    pub fn list_memory(&self) -> usize {
        // Saving makes several lists with a number for each block.
        let blocks = self.blocks.len() * (size_of::<Block>() + 40);
        size_of_val(&self.entries[..])
            + size_of_val(&self.entry_hashes[..])
            + self.keys.list_memory()
            + blocks
    }

    /// The peak memory of the linked index, while `more` keys of `more_bytes` in all are added.
    pub fn memory(&self, more: usize, more_bytes: usize) -> usize {
        let keys = self.keys.memory(more, more_bytes) - self.keys.list_memory();
        self.list_memory() + keys + more * size_of::<Entry>()
    }

    /// Indexes the keys, and returns a table of the raw hashes. Loading does neither, as only a scan needs
    /// them.
    pub fn link(&mut self, cx: &Context) -> RawTable {
        let Index { entries, keys, .. } = self;
        let live = (0..).zip(&*entries).filter(|(_, entry)| entry.is_live()).map(|(slot, _)| slot);
        let raws = || RawTable::new(entries.iter().map(|entry| entry.raw).collect());
        pipeline::join(cx, entries.len(), || keys.link_all(live), raws).1
    }

    pub fn live(&self) -> impl Iterator<Item = (Slot, &Entry)> {
        (0..).zip(&self.entries).filter(|(_, entry)| entry.is_live())
    }

    /// The entries that the log keeps.
    pub fn kept(&self) -> impl Iterator<Item = (Slot, &Entry)> {
        (0..).zip(&self.entries).filter(|(_, entry)| !entry.is_gone)
    }

    /// Remembers a raw record that counts as absent.
    pub fn add_dropped(&mut self, key: &str, raw: RawHash, problems: ProblemSet) {
        self.entries.push(Entry { raw, problems, is_dirty: true, ..Entry::default() });
        self.keys.append(key);
    }

    #[inline]
    pub fn entry(&self, slot: Slot) -> &Entry {
        &self.entries[slot as usize]
    }

    pub fn edit(&mut self, slot: Slot) -> &mut Entry {
        let entry = &mut self.entries[slot as usize];
        entry.is_dirty = true;
        entry
    }

    /// Gives the next slot to a key that has none yet.
    pub fn add(&mut self, key: &str) -> Slot {
        self.entries.push(Entry::default());
        self.keys.add(key)
    }

    pub fn entry_hashes(&self, slot: Slot) -> EntryHashes {
        self.entry_hashes.get(slot as usize).copied().unwrap_or_default()
    }

    pub fn set_entry_hashes(&mut self, slot: Slot, entry_hashes: EntryHashes) {
        self.entry_hashes.resize(self.entry_hashes.len().max(slot as usize + 1), EntryHashes::default());
        self.entry_hashes[slot as usize] = entry_hashes;
    }

    /// How many bytes of each block are in use.
    pub fn usage(&self) -> Vec<u64> {
        let mut usage = vec![0; self.blocks.len()];
        for (_, entry) in self.live() {
            usage[entry.location.block as usize] += u64::from(entry.location.length);
        }
        usage
    }
}
