//! Writes the changes to a snapshot, and lists the blocks that it no longer needs.

use super::directory::{DirectoryWriter, LONG_LOG};
use super::head::{MAX_APPENDS, Sweep};
use super::tables::raw_table::RawHash;
use super::tables::slot_table::{NOT_STORED, Slot};
use super::{BodySizes, Snapshot, log};
use crate::{Report, Result};

/// What a slot takes in a list that may have grown to twice its length.
const LISTED_SLOT_BYTES: usize = 2 * size_of::<Slot>();
/// A log with fewer items is always rewritten, so that a small feed's index takes one read.
const SMALL_LOG: u64 = 64;
/// A short log is rewritten sooner, since reading a segment costs as much as writing this many items.
const ITEMS_PER_APPEND: u64 = 16;

impl Snapshot<'_> {
    /// The memory for listing the slots, reading `bodies` of their bodies, and writing the log.
    pub fn finish_memory(&self, bodies: usize) -> usize {
        let slots = self.index.entries.len();
        let segment = 3 * log::SEGMENT_LENGTH.min(slots * log::ITEM_BYTES);
        slots * LISTED_SLOT_BYTES
            + BodySizes::new(&self.index).read_memory(bodies)
            + segment
            + self.unwritten.memory()
    }

    /// Writes what changed, and puts the new head and the blocks it no longer needs in `report`.
    pub fn save(mut self, report: &mut Report) -> Result<()> {
        let stored_slots = self.head.log.slots as Slot;
        let mut is_rewritten = false;
        if self.index.entries.iter().any(|entry| entry.is_dirty) {
            self.forget_runs();
            self.head.run_pause = self.head.run_pause.saturating_sub(1);
            self.store_bodies()?;
            let log = &mut self.head.log;
            if self.stored.partial.is_some() {
                log.swept.get_or_insert(Sweep { segments: log.ids.len(), items: log.items });
                self.append_to_log()?;
            } else {
                log.swept = None;
                is_rewritten = self.save_whole()?;
            }
            self.head.log.trigrams.extend(std::mem::take(&mut self.unwritten.filters).finish(self.blocks)?);
        }
        if let Some(runs) = self.runs.take().filter(|_| self.head.log.runs.is_empty()) {
            self.head.log.runs = runs.write(&self.slots_in_log(is_rewritten, stored_slots), self.blocks)?;
        }
        report.stats.stored = self.live();
        self.head.log.live = if self.head.log.directory.is_empty() { 0 } else { report.stats.stored };
        let is_new = self.is_converted || self.stored.head.as_ref() != Some(&self.head);
        report.head = is_new.then(|| self.head.encode());
        report.identity = self.head.identity;
        report.dropped = self.dropped;
        Ok(())
    }

    /// The slot that each entry has in the log once that is saved, if a scan would recognise it as a live record.
    /// Before, the log had `stored_slots`.
    fn slots_in_log(&self, is_rewritten: bool, stored_slots: Slot) -> Vec<Slot> {
        let mut new = if is_rewritten { 0 } else { stored_slots }..;
        Vec::from_iter((0..).zip(&self.index.entries).map(|(slot, entry)| {
            let stored = self.stored.slot(slot).filter(|_| !is_rewritten);
            let in_log = stored.or_else(|| (!entry.is_gone).then(|| new.next())?);
            in_log
                .filter(|_| entry.is_live() && self.index.row(slot).raw != RawHash::NONE)
                .unwrap_or(NOT_STORED)
        }))
    }

    /// Returns whether it has rewritten the log.
    fn save_whole(&mut self) -> Result<bool> {
        self.compact()?;
        let usage = self.index.usage();
        for (position, block) in self.index.blocks.iter().enumerate() {
            if usage[position] == 0 && self.stored.usage.get(position) != Some(&0) {
                self.dropped.push(block.id);
            }
        }
        let log = &self.head.log;
        let items = log.items + self.index.entries.iter().filter(|entry| entry.is_dirty).count() as u64;
        let needed = (self.index.kept().count() + usage.iter().filter(|usage| **usage > 0).count()) as u64;
        let has_many_segments = log.appends >= MAX_APPENDS.min(needed / ITEMS_PER_APPEND);
        let is_long = needed >= LONG_LOG;
        let lacks_directory = is_long && log.directory.is_empty();
        match items < SMALL_LOG || items > needed + needed / 2 || has_many_segments || lacks_directory {
            true => self.rewrite_log(&usage, is_long).map(|()| true),
            false => self.append_to_log().map(|()| false),
        }
    }

    fn append_to_log(&mut self) -> Result<()> {
        let index = &self.index;
        let directory = (!self.head.log.directory.is_empty()).then(|| DirectoryWriter::new(self.head.seed));
        let mut writer = log::Writer::new(self.blocks, directory);
        index.blocks[self.stored.usage.len()..].iter().try_for_each(|block| writer.block(*block))?;
        for (slot, entry) in (0..).zip(&index.entries).filter(|(_, entry): &(Slot, _)| entry.is_dirty) {
            if let Some(stored) = self.stored.slot(slot) {
                writer.changed(stored, index.keys.get(slot), &index.row(slot))?;
            } else if !entry.is_gone {
                writer.added(index.keys.get(slot), &index.row(slot))?;
            }
        }
        let appended = writer.finish()?;
        let log = &mut self.head.log;
        log.ids.extend(appended.ids);
        log.directory.extend(appended.directory);
        log.items += appended.items;
        log.slots += appended.slots;
        log.key_bytes += appended.key_bytes;
        log.appends += 1;
        Ok(())
    }

    fn rewrite_log(&mut self, usage: &[u64], is_long: bool) -> Result<()> {
        if self.is_searched && !self.head.log.trigrams.is_empty() {
            let used = self.index.blocks.iter().zip(usage).filter(|(_, usage)| **usage > 0);
            let used = used.map(|(block, _)| block.id).collect();
            self.unwritten.filters.copy(&self.head.log.trigrams, &used, self.blocks)?;
        }
        let index = &self.index;
        let mut writer = log::Writer::new(self.blocks, is_long.then(|| DirectoryWriter::new(self.head.seed)));
        let mut new_indexes = Vec::with_capacity(usage.len());
        let mut kept = 0;
        for (block, usage) in index.blocks.iter().zip(usage) {
            new_indexes.push(kept);
            if *usage > 0 {
                writer.block(*block)?;
                kept += 1;
            }
        }
        for (slot, entry) in index.kept() {
            let block = if entry.is_dropped() { 0 } else { new_indexes[entry.location.block as usize] };
            let mut row = index.row(slot);
            row.entry.location.block = block;
            writer.added(index.keys.get(slot), &row)?;
        }
        self.dropped.extend(std::mem::replace(&mut self.head.log, writer.finish()?).into_ids());
        self.head.log.rewritten = if is_long { self.head.log.ids.len() } else { 0 };
        Ok(())
    }
}
