//! Loads the index without the entries of the records that a scan has passed over.

use super::directory::{self, Directory};
use super::log::{self, LogItem};
use super::read_ahead::read_ahead;
use super::state::{AsLoaded, Partial, read_memory};
use super::tables::slot_table::Slot;
use super::{BYTES_PER_ENTRY, Head, Snapshot};
use crate::{Blocks, Result};

/// A filter with this many bits for each key lets few others through.
const FILTER_BITS_PER_KEY: usize = 64;

/// Tells which keys the entries have that were not loaded.
pub struct UnloadedKeys {
    /// The hashes of those in the segments that were read.
    hashes: Vec<u64>,
    /// Whether each segment was read. All of them are, if there is no directory.
    is_read: Vec<bool>,
    directory: Option<Directory>,
}

impl UnloadedKeys {
    pub fn memory(&self) -> usize {
        size_of_val(&self.hashes[..]) + self.directory.as_ref().map_or(0, Directory::filter_bytes)
    }
}

impl<'a> Snapshot<'a> {
    /// A snapshot that must be [loaded](Self::load_all_but) before its index is used.
    pub fn unloaded(head: Head, blocks: &'a mut dyn Blocks) -> Snapshot<'a> {
        let stored = AsLoaded { head: Some(head.clone()), ..AsLoaded::default() };
        let snapshot = Snapshot::new(head.seed, blocks);
        Snapshot { head, stored, ..snapshot }
    }

    /// Loads every slot but the `passed` ones that `is_passed` marks, all of which are live. It reads only the segments
    /// that may have any other.
    pub fn load_all_but(
        &mut self,
        is_passed: &[bool],
        passed: u64,
        charge: &dyn Fn(usize) -> Result<()>,
    ) -> Result<UnloadedKeys> {
        let Head { log, seed, .. } = &self.head;
        let wanted = is_passed.len() - passed as usize;
        let key_bytes = log.key_bytes as usize / is_passed.len().max(1) * wanted + wanted;
        let held = is_passed.len() + Directory::memory(log) + read_memory(log);
        charge(held + wanted * BYTES_PER_ENTRY + key_bytes)?;
        let directory =
            (!log.directory.is_empty()).then(|| Directory::read(log, *seed, self.blocks)).transpose()?;
        let is_needed = |directory: &Directory, at: usize| {
            let slots = is_passed.get(directory.slots(at));
            at >= log.rewritten
                || directory.has_blocks(at)
                || slots.is_none_or(|slots| slots.contains(&false))
        };
        let is_read = Vec::from_iter(
            (0..log.ids.len()).map(|at| directory.as_ref().is_none_or(|it| is_needed(it, at))),
        );
        let mut segments = (0..log.ids.len()).filter(|at| is_read[*at]);
        let ids = Vec::from_iter(segments.clone().map(|at| log.ids[at]));

        let index = &mut self.index;
        index.reserve(wanted, key_bytes);
        let mut slots = Vec::with_capacity(wanted);
        let mut hashes = Vec::with_capacity(passed as usize);
        let mut next: Slot = 0;
        read_ahead(self.blocks, &ids, log.segments_per_read(), |segment| {
            charge(held + index.list_memory() + size_of_val(&slots[..]) + size_of_val(&hashes[..]))?;
            next =
                directory.as_ref().zip(segments.next()).map_or(next, |(it, at)| it.segments[at].first_slot);
            log::read(
                segment,
                #[inline(always)]
                |item| {
                    let loaded = |slot: Slot| Some(slots.binary_search(&slot).ok()? as Slot);
                    let item = match item {
                        LogItem::New(key, _) if *is_passed.get(next as usize)? => {
                            next += 1;
                            hashes.push(directory::hash(*seed, key));
                            return Some(());
                        }
                        LogItem::New(..) => {
                            slots.push(next);
                            next += 1;
                            item
                        }
                        LogItem::Changed(slot, _) if *is_passed.get(slot as usize)? => return Some(()),
                        LogItem::Changed(slot, row) => LogItem::Changed(loaded(slot)?, row),
                        LogItem::Gone(slot) => LogItem::Gone(loaded(slot)?),
                        LogItem::Block(_) => item,
                    };
                    log::apply(item, index)
                },
            )
        })?;
        self.stored.usage = vec![1; index.blocks.len()];
        self.stored.partial = Some(Partial { slots, live: passed });
        Ok(UnloadedKeys { hashes, is_read, directory })
    }

    /// Whether a slot that is new since the index was loaded has the key of one that was not.
    pub fn repeats_any(&mut self, unloaded: &UnloadedKeys) -> Result<bool> {
        let Head { log, seed, .. } = &self.head;
        let loaded = self.stored.partial.as_ref().map_or(0, |partial| partial.slots.len());
        let keys = (loaded..self.index.entries.len()).map(|slot| self.index.keys.get(slot as Slot));
        let mut new = Vec::from_iter(keys.clone().map(|key| directory::hash(*seed, key)));
        if new.is_empty() {
            return Ok(false);
        }
        new.sort_unstable();
        let mut filter = vec![0_u64; (new.len() * FILTER_BITS_PER_KEY / 64).next_power_of_two()];
        let mask = filter.len() - 1;
        let bit = |hash: u64| ((hash >> 6) as usize & mask, 1 << (hash & 63));
        new.iter().map(|hash| bit(*hash)).for_each(|(word, bit)| filter[word] |= bit);
        let is_new = |hash: u64| filter[bit(hash).0] & bit(hash).1 != 0 && new.binary_search(&hash).is_ok();

        let mut repeats = unloaded.hashes.iter().any(|hash| is_new(*hash));
        let segments =
            unloaded.directory.iter().flat_map(|directory| directory.segments_of_keys(keys.clone()));
        let ids = Vec::from_iter(segments.filter(|at| !unloaded.is_read[*at]).map(|at| log.ids[at]));
        read_ahead(self.blocks, &ids, log.segments_per_read(), |segment| {
            log::read(segment, |item| {
                repeats |= matches!(item, LogItem::New(key, _) if is_new(directory::hash(*seed, key)));
                Some(())
            })
        })?;
        Ok(repeats)
    }
}
