//! A snapshot in memory, and how it is loaded.

use std::collections::{BTreeMap, HashSet};

use super::directory::Directory;
use super::read_ahead::{READS_IN_MEMORY, read_ahead};
use super::tables::slot_table::Slot;
use super::unwritten::Unwritten;
use super::{BYTES_PER_ENTRY, Head, Index, log};
use crate::{Blocks, Result};

/// A segment is held by the database driver, by the read, and by its reader.
const SEGMENT_COPIES: usize = 3;
/// An item takes up to this many times its stored size in memory.
const ITEM_GROWTH: usize = 3;

pub struct Snapshot<'a> {
    pub head: Head,
    pub index: Index,
    pub blocks: &'a mut dyn Blocks,
    /// Whether new bodies are thrown away, because the index will not be saved.
    pub is_trial: bool,
    /// Whether the stored head is in an older format, so that it must be replaced even if nothing changes.
    pub is_converted: bool,
    /// Whether new blocks get trigram filters. It must not change once a body has been written.
    pub is_searched: bool,
    pub(super) unwritten: Unwritten,
    pub(super) stored: AsLoaded,
    /// The ids of the blocks to delete once the new head is stored.
    pub dropped: Vec<u64>,
}

/// The snapshot as it was loaded.
#[derive(Default)]
pub(super) struct AsLoaded {
    pub(super) head: Option<Head>,
    pub(super) slots: usize,
    /// The bytes in use in each block. A block with none was already dropped by an earlier scan.
    pub(super) usage: Vec<u64>,
    /// What stands for the rest of the index, unless that was loaded whole.
    pub(super) lookup: Option<Lookup>,
}

pub(super) struct Lookup {
    pub(super) directory: Directory,
    /// The keys that have been looked for.
    pub(super) asked: HashSet<String>,
    /// The slot in the log of each entry that was found.
    pub(super) slots: BTreeMap<Slot, Slot>,
    /// The positions of the blocks that their bodies were in.
    pub(super) blocks: Vec<u32>,
    /// How many live entries the index lacks.
    pub(super) live: u64,
}

impl AsLoaded {
    /// The slot that an entry has in the log, unless it is new.
    pub(super) fn slot(&self, slot: Slot) -> Option<Slot> {
        match &self.lookup {
            Some(lookup) => lookup.slots.get(&slot).copied(),
            None => Some(slot).filter(|slot| (*slot as usize) < self.slots),
        }
    }
}

impl<'a> Snapshot<'a> {
    pub fn new(seed: u64, blocks: &'a mut dyn Blocks) -> Snapshot<'a> {
        let head = Head { seed, ..Head::default() };
        let index = Index::new(seed);
        Snapshot {
            head,
            index,
            blocks,
            is_trial: false,
            is_converted: false,
            is_searched: false,
            unwritten: Unwritten::default(),
            stored: AsLoaded::default(),
            dropped: Vec::new(),
        }
    }

    /// Loads the index. Before each step, `charge` is told how much memory it will then hold.
    pub fn load(
        head: &[u8],
        blocks: &'a mut dyn Blocks,
        charge: &dyn Fn(usize) -> Result<()>,
    ) -> Result<Snapshot<'a>> {
        let head = Head::decode(head)?;
        let mut index = Index::new(head.seed);
        let items = head.log.items as usize;
        let per_read = head.log.segments_per_read();
        let least = items * (BYTES_PER_ENTRY + size_of::<u32>()) + head.log.key_bytes as usize;
        let buffers =
            (READS_IN_MEMORY * per_read * log::SEGMENT_LENGTH).min(SEGMENT_COPIES * items * log::ITEM_BYTES);
        charge(least + buffers)?;
        index.reserve(head.log.slots as usize, head.log.key_bytes as usize);
        read_ahead(blocks, &head.log.ids, per_read, |segment| {
            charge(least.max(index.list_memory() + ITEM_GROWTH * segment.len()) + buffers)?;
            log::apply(segment, &mut index)
        })?;
        let mut usage = index.usage();
        for block in &head.log.maybe_unused {
            *usage.get_mut(*block as usize).ok_or_else(log::damaged)? += 1;
        }
        let stored = AsLoaded { head: Some(head.clone()), slots: index.entries.len(), usage, lookup: None };
        let is_searched = !head.log.trigrams.is_empty();
        Ok(Snapshot { head, index, stored, is_searched, ..Snapshot::new(0, blocks) })
    }

    /// Empties the snapshot, which then drops all of its earlier blocks when it is saved. Returns the earlier index.
    pub fn start_afresh(&mut self) -> Index {
        let seed = self.head.seed;
        let stored = std::mem::take(&mut self.stored);
        let head = std::mem::replace(&mut self.head, Head { seed, ..Head::default() });
        let index = std::mem::replace(&mut self.index, Index::new(seed));
        let used = index.blocks.iter().zip(stored.usage).filter(|(_, usage)| *usage > 0);
        self.dropped
            .extend(used.map(|(block, _)| block.id).chain(head.log.into_ids()).chain(head.former_values));
        self.head.held = head.held;
        index
    }

    /// How many records it has.
    pub fn live(&self) -> u64 {
        self.index.live().count() as u64 + self.stored.lookup.as_ref().map_or(0, |lookup| lookup.live)
    }

    pub fn is_stored(&self) -> bool {
        self.stored.head.is_some()
    }
}
