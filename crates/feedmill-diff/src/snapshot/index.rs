//! What a snapshot knows about each key without reading its record.

use feedmill_read::{EntryHashes, ProblemSet};

use super::tables::keys::{KeyTable, with_room};
use super::tables::raw_table::{RawHash, RawTable};
use super::tables::slot_table::Slot;
use crate::context::{Context, join};

/// Saving makes several lists with a number for each block.
const SAVING_BYTES_PER_BLOCK: usize = 40;
/// The memory of each slot besides its key.
pub const BYTES_PER_ENTRY: usize = size_of::<IndexEntry>() + size_of::<RawHash>();

/// A body of fewer bytes than this is short.
pub const SHORT_BODY: usize = 128;
/// Stands for a body's hash where the index has none.
pub const NO_CONTENT: u64 = 0;

/// Where a body is stored: its block's position in the index, and its range in the decompressed block.
/// Only a body that starts a block can be long, so the offset is small. It is packed to keep an entry at 16 bytes.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C, packed(2))]
pub struct BodyLocation {
    pub block: u32,
    pub offset: u16,
    pub length: u32,
}

#[derive(Clone, Copy, Default)]
pub struct IndexEntry {
    pub location: BodyLocation,
    pub problems: ProblemSet,
    /// Whether the key was removed or forgotten. Its slot stays until the log is rewritten.
    pub is_gone: bool,
    /// Whether the entry has changed since the snapshot was loaded.
    pub is_dirty: bool,
}

impl IndexEntry {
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

/// All that the index has for one slot, apart from its key.
#[derive(Clone, Copy, Default)]
pub struct Row {
    pub entry: IndexEntry,
    pub raw: RawHash,
    /// The hash of the stored body, or `NO_CONTENT`.
    pub content: u64,
    pub missed: i64,
    pub entry_hashes: Option<EntryHashes>,
}

#[derive(Clone, Copy)]
pub struct Block {
    pub id: u64,
    /// The block's length once it is decompressed.
    pub length: u32,
}

#[derive(Default)]
pub struct Index {
    pub entries: Vec<IndexEntry>,
    pub keys: KeyTable,
    /// The raw hashes of new slots. The first `lent` have moved to the [`RawTable`] that worker threads read.
    raws: Vec<RawHash>,
    lent: usize,
    /// Changes to the hashes that have moved, which are applied when the table is taken back.
    replaced_raws: Vec<(Slot, RawHash)>,
    /// The hashes of the bodies. A short body has none, since it is about as cheap to read. The list reaches only
    /// as far as the last slot that has one.
    contents: Vec<u64>,
    /// It reaches only as far as the last slot that has been missed.
    missed: Vec<i64>,
    /// The entry hashes of each slot. This is empty unless the feed is a news feed.
    pub entry_hashes: Vec<EntryHashes>,
    pub blocks: Vec<Block>,
}

impl Index {
    pub fn new(seed: u64) -> Index {
        Index { keys: KeyTable::new(seed), ..Index::default() }
    }

    /// Makes room for the slots of a log and a few more, which saves the index from being copied as it grows.
    pub fn reserve(&mut self, slots: usize, key_bytes: usize) {
        self.entries.reserve_exact(with_room(slots));
        self.raws.reserve_exact(with_room(slots));
        self.keys.reserve(with_room(slots), with_room(key_bytes));
    }

    /// The memory of the index without the table of its keys.
    pub fn list_memory(&self) -> usize {
        let blocks = self.blocks.len() * (size_of::<Block>() + SAVING_BYTES_PER_BLOCK);
        self.entries.len() * BYTES_PER_ENTRY
            + size_of_val(&self.replaced_raws[..])
            + size_of_val(&self.contents[..])
            + size_of_val(&self.missed[..])
            + size_of_val(&self.entry_hashes[..])
            + self.keys.list_memory()
            + blocks
    }

    /// The peak memory of the linked index, while `more` keys of `more_bytes` in all are added.
    pub fn memory(&self, more: usize, more_bytes: usize) -> usize {
        let keys = self.keys.memory(more, more_bytes) - self.keys.list_memory();
        self.list_memory() + keys + more * (BYTES_PER_ENTRY + size_of::<u64>())
    }

    /// Indexes the keys, and returns a table of the raw hashes. Loading does neither, as only a scan needs
    /// them. The table must be given back before the index is saved.
    pub fn link(&mut self, cx: &Context) -> RawTable {
        let Index { entries, keys, raws, lent, .. } = self;
        let live = (0..).zip(&*entries).filter(|(_, entry)| entry.is_live()).map(|(slot, _)| slot);
        *lent = raws.len();
        join(cx, entries.len(), || keys.link_distinct(live), || RawTable::new(std::mem::take(raws))).1
    }

    /// Indexes only the keys.
    pub fn link_keys(&mut self) {
        let live = (0..).zip(&self.entries).filter(|(_, entry)| entry.is_live()).map(|(slot, _)| slot);
        self.keys.link_distinct(live);
    }

    pub fn take_back(&mut self, table: RawTable) {
        if std::mem::take(&mut self.lent) > 0 {
            let mut raws = table.into_hashes();
            raws.extend(&self.raws);
            std::mem::take(&mut self.replaced_raws)
                .into_iter()
                .for_each(|(slot, raw)| raws[slot as usize] = raw);
            self.raws = raws;
        }
    }

    pub fn live(&self) -> impl Iterator<Item = (Slot, &IndexEntry)> {
        (0..).zip(&self.entries).filter(|(_, entry)| entry.is_live())
    }

    pub fn live_slots(&self) -> impl Iterator<Item = Slot> {
        self.live().map(|(slot, _)| slot)
    }

    /// The entries that the log keeps.
    pub fn kept(&self) -> impl Iterator<Item = (Slot, &IndexEntry)> {
        (0..).zip(&self.entries).filter(|(_, entry)| !entry.is_gone)
    }

    /// Remembers a raw record that counts as absent.
    pub fn add_dropped(&mut self, key: &str, raw: RawHash, problems: ProblemSet) {
        self.push(
            key,
            Row {
                entry: IndexEntry { problems, is_dirty: true, ..IndexEntry::default() },
                raw,
                ..Row::default()
            },
        );
    }

    /// Gives the next slot to a row, without indexing its key.
    #[inline(always)]
    pub fn push(&mut self, key: &str, row: Row) {
        self.entries.push(row.entry);
        self.raws.push(row.raw);
        let slot = self.keys.append(key);
        self.set_rare(slot, &row);
    }

    /// Replaces a slot's row while the log is read. Returns `None` if there is no such slot.
    #[inline]
    pub fn replace(&mut self, slot: Slot, row: Row) -> Option<()> {
        *self.entries.get_mut(slot as usize)? = row.entry;
        *self.raws.get_mut(slot as usize)? = row.raw;
        self.set_rare(slot, &row);
        Some(())
    }

    #[inline(always)]
    fn set_rare(&mut self, slot: Slot, row: &Row) {
        self.store_content(slot, row.content);
        if row.missed != self.missed(slot) {
            self.store_missed(slot, row.missed);
        }
        if let Some(entry_hashes) = row.entry_hashes {
            self.set_entry_hashes(slot, entry_hashes);
        }
    }

    pub fn row(&self, slot: Slot) -> Row {
        Row {
            entry: *self.entry(slot),
            raw: self.raws[slot as usize - self.lent],
            content: self.content(slot),
            missed: self.missed(slot),
            entry_hashes: self.entry_hashes_if_any(slot),
        }
    }

    pub fn set_raw(&mut self, slot: Slot, raw: RawHash) {
        match (slot as usize).checked_sub(self.lent) {
            Some(own) => self.raws[own] = raw,
            None => self.replaced_raws.push((slot, raw)),
        }
    }

    /// The hash of the slot's body, or `NO_CONTENT`. A news entry always has one.
    #[inline]
    pub fn content(&self, slot: Slot) -> u64 {
        self.contents.get(slot as usize).copied().unwrap_or(NO_CONTENT)
    }

    /// Notes the `hash` of the slot's body of `length` bytes. Any entry hashes must have been set.
    #[inline]
    pub fn set_content(&mut self, slot: Slot, hash: u64, length: usize) {
        let is_needed = length >= SHORT_BODY || !self.entry_hashes.is_empty();
        self.store_content(slot, if is_needed { hash } else { NO_CONTENT });
    }

    #[inline(always)]
    fn store_content(&mut self, slot: Slot, content: u64) {
        let is_next = slot as usize == self.contents.len() && self.contents.len() < self.contents.capacity();
        match self.contents.get_mut(slot as usize) {
            Some(stored) => *stored = content,
            None if content == NO_CONTENT => {}
            None if is_next => self.contents.push(content),
            None => {
                self.contents.reserve_exact(self.entries.capacity() - self.contents.len());
                self.contents.resize(slot as usize, NO_CONTENT);
                self.contents.push(content);
            }
        }
    }

    /// The version of the first scan that missed the key, or 0 while the feed lists it.
    #[inline]
    pub fn missed(&self, slot: Slot) -> i64 {
        self.missed.get(slot as usize).copied().unwrap_or(0)
    }

    pub fn set_missed(&mut self, slot: Slot, version: i64) {
        self.edit(slot);
        self.store_missed(slot, version);
    }

    fn store_missed(&mut self, slot: Slot, version: i64) {
        self.missed.resize(self.missed.len().max(slot as usize + 1), 0);
        self.missed[slot as usize] = version;
    }

    #[inline]
    pub fn entry(&self, slot: Slot) -> &IndexEntry {
        &self.entries[slot as usize]
    }

    pub fn edit(&mut self, slot: Slot) -> &mut IndexEntry {
        let entry = &mut self.entries[slot as usize];
        entry.is_dirty = true;
        entry
    }

    /// Gives the next slot to a key that has none yet.
    pub fn add(&mut self, key: &str) -> Slot {
        self.entries.push(IndexEntry::default());
        self.raws.push(RawHash::NONE);
        self.keys.add(key)
    }

    pub fn entry_hashes(&self, slot: Slot) -> EntryHashes {
        self.entry_hashes.get(slot as usize).copied().unwrap_or_default()
    }

    /// They are `None` unless the slot has an entry of a news feed.
    #[inline]
    pub fn entry_hashes_if_any(&self, slot: Slot) -> Option<EntryHashes> {
        Some(self.entry_hashes(slot)).filter(|hashes| *hashes != EntryHashes::default())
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
