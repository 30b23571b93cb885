//! Loads only the entries of a few keys, which the directory of a long log leads to.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::directory::Directory;
use super::index::Block;
use super::log::{self, LogItem};
use super::read_ahead::{READS_IN_MEMORY, read_ahead};
use super::state::{AsLoaded, Lookup, Partial};
use super::tables::slot_table::{NOT_STORED, Slot};
use super::{Head, Row, Snapshot};
use crate::{Blocks, Result};

/// For more keys than this, loading the whole index is about as quick.
pub const FEW_KEYS: usize = 32;
/// After this many appends a snapshot is loaded whole, since only then can it rewrite its log.
const MAX_APPENDS: u64 = 256;
const SEGMENTS_PER_READ: usize = 4;

/// How many keys some work needs.
#[derive(Clone, Copy, PartialEq)]
pub enum Keys {
    Few,
    Many,
}

impl<'a> Snapshot<'a> {
    /// Opens a snapshot for finding and changing entries by their keys, each of which must be [fetched](Self::fetch)
    /// first. Without a head, it is a new one with this `seed`.
    pub fn by_key(
        data: Option<&[u8]>,
        seed: u64,
        keys: Keys,
        blocks: &'a mut dyn Blocks,
        charge: &dyn Fn(usize) -> Result<()>,
    ) -> Result<Snapshot<'a>> {
        let Some(data) = data else { return Ok(Snapshot::new(seed, blocks)) };
        let head = Head::decode(data)?;
        if keys == Keys::Many || head.log.directory.is_empty() || head.log.appends >= MAX_APPENDS {
            let mut snapshot = Snapshot::load(data, blocks, charge)?;
            charge(snapshot.index.memory(0, 0))?;
            snapshot.index.link_keys();
            return Ok(snapshot);
        }
        charge(Directory::memory(&head.log) + READS_IN_MEMORY * SEGMENTS_PER_READ * log::SEGMENT_LENGTH)?;
        let directory = Directory::read(&head.log, head.seed, blocks)?;
        let mut snapshot = Snapshot::new(head.seed, blocks);
        // A block gets its id and length when an entry needs it.
        snapshot.index.blocks = vec![Block { id: 0, length: 0 }; directory.blocks as usize];
        let usage = vec![1; directory.blocks as usize];
        let lookup = Some(Lookup { directory, asked: HashSet::new() });
        let partial = Some(Partial { slots: Vec::new(), live: head.log.live });
        snapshot.stored = AsLoaded { head: Some(head.clone()), slots: 0, usage, partial, lookup };
        Ok(Snapshot { head, ..snapshot })
    }

    /// The same for a query, which changes nothing and has no budget to charge.
    pub fn for_query(head: &[u8], keys: Keys, blocks: &'a mut dyn Blocks) -> Result<Snapshot<'a>> {
        Snapshot::by_key(Some(head), 0, keys, blocks, &|_| Ok(()))
    }

    /// Makes sure that the index has the entries of these keys, if the snapshot has them.
    pub fn fetch<'k>(&mut self, keys: impl IntoIterator<Item = &'k str>) -> Result<()> {
        let AsLoaded { lookup: Some(lookup), partial: Some(partial), .. } = &mut self.stored else {
            return Ok(());
        };
        let wanted =
            BTreeSet::from_iter(keys.into_iter().filter(|key| lookup.asked.insert((*key).to_owned())));
        let directory = &lookup.directory;
        let mut read = |segments: &[usize], visit: &mut dyn FnMut(usize, &[u8]) -> Result<()>| {
            let ids = Vec::from_iter(segments.iter().map(|at| self.head.log.ids[*at]));
            let mut segments = segments.iter();
            read_ahead(self.blocks, &ids, SEGMENTS_PER_READ, |data| {
                segments.next().map_or(Ok(()), |at| visit(*at, data))
            })
        };

        let mut found = BTreeMap::<Slot, (&str, Row)>::new();
        read(&directory.segments_of_keys(wanted.iter().copied()), &mut |at, segment| {
            let mut slots = directory.segments[at].first_slot..;
            log::read(segment, |item| {
                match item {
                    LogItem::New(key, row) => {
                        let slot = slots.next()?;
                        found.extend(wanted.get(key).map(|key| (slot, (*key, row))));
                    }
                    LogItem::Changed(slot, row) => found.get_mut(&slot).into_iter().for_each(|it| it.1 = row),
                    LogItem::Gone(slot) => _ = found.remove(&slot),
                    LogItem::Block(_) => {}
                }
                Some(())
            })
        })?;

        let index = &mut self.index;
        let live = found.values().map(|(_, row)| row.entry).filter(|entry| entry.is_live());
        let listing = BTreeSet::from_iter(live.map(|entry| directory.segment_of_block(entry.location.block)));
        read(&Vec::from_iter(listing), &mut |at, segment| {
            let mut blocks = index.blocks.iter_mut().skip(directory.segments[at].first_block as usize);
            log::read(segment, |item| {
                if let LogItem::Block(block) = item {
                    *blocks.next()? = block;
                }
                Some(())
            })
        })?;

        for (stored, (key, row)) in found {
            partial.slots.resize(index.entries.len(), NOT_STORED);
            partial.slots.push(stored);
            if !row.entry.is_live() {
                index.push(key, row);
                continue;
            }
            let is_listed = row.entry.location.block < directory.blocks && index.keys.find(key).is_none();
            let slot = is_listed.then(|| index.add(key));
            slot.and_then(|slot| index.replace(slot, row)).ok_or_else(log::damaged)?;
            partial.live = partial.live.saturating_sub(1);
        }
        Ok(())
    }
}
