//! A snapshot in memory, and how it is loaded.

use super::read_ahead::{READS_IN_MEMORY, read_ahead};
use super::{BYTES_PER_ENTRY, Head, Index, log};
use crate::{Blocks, Result};

pub struct Snapshot<'a> {
    pub head: Head,
    pub index: Index,
    pub(super) blocks: &'a mut dyn Blocks,
    /// Bodies that are not in a block yet.
    pub(super) open_block: Vec<u8>,
    pub(super) stored: Stored,
    /// The ids of the blocks to delete once the new head is stored.
    pub(super) dropped: Vec<u64>,
}

/// The snapshot as it was loaded.
#[derive(Default)]
pub(super) struct Stored {
    pub(super) head: Option<Head>,
    pub(super) slots: usize,
    /// The bytes in use in each block. A block with none was already dropped by an earlier scan.
    pub(super) usage: Vec<u64>,
}

impl<'a> Snapshot<'a> {
    pub fn new(seed: u64, blocks: &'a mut dyn Blocks) -> Snapshot<'a> {
        let (head, index) = (Head { seed, ..Head::default() }, Index::new(seed));
        Snapshot {
            head,
            index,
            blocks,
            open_block: Vec::new(),
            stored: Stored::default(),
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
        let (items, per_read) = (head.log.items as usize, head.log.segments_per_read());
        let least = items * (BYTES_PER_ENTRY + size_of::<u32>());
        let buffers = (READS_IN_MEMORY * per_read * log::SEGMENT_LENGTH).min(3 * items * log::ITEM_BYTES);
        charge(least + buffers)?;
        read_ahead(blocks, &head.log.ids, per_read, |segment| {
            // An item takes up to twice its stored size in memory.
            charge(least.max(index.list_memory() + 2 * segment.len()) + buffers)?;
            log::apply(segment, &mut index)
        })?;
        let stored = Stored { head: Some(head.clone()), slots: index.entries.len(), usage: index.usage() };
        Ok(Snapshot { head, index, blocks, open_block: Vec::new(), stored, dropped: Vec::new() })
    }

    /// Returns an empty snapshot, which drops all of this one's blocks when it is saved.
    pub fn start_afresh(self) -> Snapshot<'a> {
        let used = self.index.blocks.iter().zip(self.stored.usage).filter(|(_, usage)| *usage > 0);
        let dropped = used.map(|(block, _)| block.id).chain(self.head.log.ids).collect();
        Snapshot { dropped, ..Snapshot::new(self.head.seed, self.blocks) }
    }

    pub fn is_stored(&self) -> bool {
        self.stored.head.is_some()
    }
}
