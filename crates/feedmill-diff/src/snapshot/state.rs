//! A snapshot in memory, and how it is loaded.

use std::collections::HashSet;

use super::directory::Directory;
use super::head::Log;
use super::read_ahead::{READS_IN_MEMORY, read_ahead};
use super::runs::NextRuns;
use super::tables::slot_table::{NOT_STORED, Slot};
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
    /// The runs to store with the index.
    pub runs: Option<NextRuns>,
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
    /// The bytes in use in each block at the last sweep, which has dropped those with none. A later block has some.
    pub(super) usage: Vec<u64>,
    /// What stands for the rest of the index, unless that was loaded whole.
    pub(super) partial: Option<Partial>,
    /// Present if entries are fetched by their keys.
    pub(super) lookup: Option<Lookup>,
}

pub(super) struct Partial {
    /// The slot in the log of each entry that was loaded. It is `NOT_STORED` for a new one among them.
    pub(super) slots: Vec<Slot>,
    /// How many live entries the index lacks.
    pub(super) live: u64,
}

/// The memory for reading the segments of a log.
pub(super) fn read_memory(stored: &Log) -> usize {
    let buffers = READS_IN_MEMORY * stored.segments_per_read() * log::SEGMENT_LENGTH;
    buffers.min(SEGMENT_COPIES * stored.items as usize * log::ITEM_BYTES)
}

pub(super) struct Lookup {
    pub(super) directory: Directory,
    /// The keys that have been looked for.
    pub(super) asked: HashSet<String>,
}

impl AsLoaded {
    /// The slot that an entry has in the log, unless it is new.
    pub(super) fn slot(&self, slot: Slot) -> Option<Slot> {
        match &self.partial {
            Some(partial) => partial.slots.get(slot as usize).copied().filter(|slot| *slot != NOT_STORED),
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
            runs: None,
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
        let mut head = Head::decode(head)?;
        let mut index = Index::new(head.seed);
        let items = head.log.items as usize;
        let per_read = head.log.segments_per_read();
        let least = items * (BYTES_PER_ENTRY + size_of::<u32>()) + head.log.key_bytes as usize;
        let buffers = read_memory(&head.log);
        charge(least + buffers)?;
        index.reserve(head.log.slots as usize, head.log.key_bytes as usize);
        let (mut segments, mut swept_usage) = (0.., None);
        read_ahead(blocks, &head.log.ids, per_read, |segment| {
            if segments.next() == head.log.swept.map(|swept| swept.segments) {
                swept_usage = Some(index.usage());
            }
            charge(least.max(index.list_memory() + ITEM_GROWTH * segment.len()) + buffers)?;
            log::read(
                segment,
                #[inline(always)]
                |item| log::apply(item, &mut index),
            )
        })?;
        // A log of format 1 has not counted its slots.
        head.log.slots = index.entries.len() as u64;
        let mut usage = swept_usage.unwrap_or_else(|| index.usage());
        usage.resize(index.blocks.len(), 1);
        let stored =
            AsLoaded { head: Some(head.clone()), slots: index.entries.len(), usage, ..AsLoaded::default() };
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

    pub fn forget_runs(&mut self) {
        self.dropped.append(&mut self.head.log.runs);
    }

    /// How many records it has.
    pub fn live(&self) -> u64 {
        self.index.live().count() as u64 + self.stored.partial.as_ref().map_or(0, |partial| partial.live)
    }

    pub fn is_stored(&self) -> bool {
        self.stored.head.is_some()
    }
}
