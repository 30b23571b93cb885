//! What the app has been told: a head, an index of keys, and the bodies of the records.

mod bodies;
mod head;
mod index;
mod log;
mod seal;

pub use bodies::WINDOW;
pub use head::{Clock, Head};
pub use index::{Entry, Index, Location};

use crate::table::Slot;
use crate::{Blocks, Report, Result};

/// A log of fewer items is always written whole, so that a small feed's index is one read.
const SMALL_LOG: u64 = 64;
const MOST_APPENDS: u64 = 64;
const SEGMENTS_PER_READ: usize = 8;

pub struct Snapshot<'a> {
    pub head: Head,
    pub index: Index,
    blocks: &'a mut dyn Blocks,
    /// Bodies that are not in a block yet.
    open_block: Vec<u8>,
    stored: Stored,
    dropped: Vec<u64>,
}

/// The snapshot as it was loaded.
#[derive(Default)]
struct Stored {
    head: Option<Head>,
    slots: usize,
    /// A block without use was dropped when it lost its last record.
    usage: Vec<u64>,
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

    pub fn load(head: &[u8], blocks: &'a mut dyn Blocks) -> Result<Snapshot<'a>> {
        let head = Head::decode(head)?;
        let mut index = Index::new(head.seed);
        for ids in head.log.ids.chunks(SEGMENTS_PER_READ) {
            let mut segments = blocks.read(ids)?;
            segments.resize(ids.len(), Vec::new());
            segments.iter().try_for_each(|segment| log::apply(segment, &mut index))?;
        }
        let stored = Stored { head: Some(head.clone()), slots: index.entries.len(), usage: index.usage() };
        Ok(Snapshot { head, index, blocks, open_block: Vec::new(), stored, dropped: Vec::new() })
    }

    /// An empty snapshot that drops all of this one when it is saved.
    pub fn start_afresh(self) -> Snapshot<'a> {
        let used = self.index.blocks.iter().zip(self.stored.usage).filter(|(_, usage)| *usage > 0);
        let dropped = used.map(|(block, _)| block.id).chain(self.head.log.ids).collect();
        Snapshot { dropped, ..Snapshot::new(self.head.seed, self.blocks) }
    }

    pub fn is_stored(&self) -> bool {
        self.stored.head.is_some()
    }

    /// Writes what changed, and puts the new head and the blocks it no longer needs in `report`.
    pub fn save(mut self, report: &mut Report) -> Result<()> {
        if self.index.entries.iter().any(|entry| entry.is_dirty) {
            self.close_block()?;
            self.compact()?;
            let usage = self.index.usage();
            for (place, block) in self.index.blocks.iter().enumerate() {
                if usage[place] == 0 && self.stored.usage.get(place) != Some(&0) {
                    self.dropped.push(block.id);
                }
            }
            let entries = &self.index.entries;
            let items = self.head.log.items + entries.iter().filter(|entry| entry.is_dirty).count() as u64;
            let needed =
                (self.index.live().count() + usage.iter().filter(|usage| **usage > 0).count()) as u64;
            match items < SMALL_LOG || items > needed + needed / 2 || self.head.log.appends >= MOST_APPENDS {
                true => self.rewrite_log(&usage),
                false => self.append_to_log(),
            }?;
        }
        report.head = (self.stored.head.as_ref() != Some(&self.head)).then(|| self.head.encode());
        report.identity = self.head.identity;
        report.dropped = self.dropped;
        Ok(())
    }

    fn append_to_log(&mut self) -> Result<()> {
        let (index, mut writer) = (&self.index, log::Writer::new(self.blocks));
        index.blocks[self.stored.usage.len()..].iter().try_for_each(|block| writer.block(*block))?;
        for (slot, entry) in (0..).zip(&index.entries).filter(|(_, entry): &(Slot, _)| entry.is_dirty) {
            if (slot as usize) < self.stored.slots {
                writer.changed(slot, entry, index.traits(slot))?;
            } else if !entry.is_gone {
                writer.added(index.keys.get(slot), entry, index.traits(slot))?;
            }
        }
        let ((ids, items), log) = (writer.finish()?, &mut self.head.log);
        log.ids.extend(ids);
        log.items += items;
        log.appends += 1;
        Ok(())
    }

    fn rewrite_log(&mut self, usage: &[u64]) -> Result<()> {
        let (index, mut writer) = (&self.index, log::Writer::new(self.blocks));
        let (mut places, mut kept) = (Vec::with_capacity(usage.len()), 0);
        for (block, usage) in index.blocks.iter().zip(usage) {
            places.push(kept);
            if *usage > 0 {
                writer.block(*block)?;
                kept += 1;
            }
        }
        for (slot, entry) in index.live() {
            let location = Location { block: places[entry.location.block as usize], ..entry.location };
            writer.added(index.keys.get(slot), &Entry { location, ..*entry }, index.traits(slot))?;
        }
        let (ids, items) = writer.finish()?;
        self.dropped.extend(std::mem::replace(&mut self.head.log, head::Log { ids, items, appends: 0 }).ids);
        Ok(())
    }
}
