//! Loads a few entries of a snapshot. It streams through the log, and keeps four bytes for each of the others.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::sync_channel;

use super::log::{self, Item};
use super::{Entry, Head, Index, Snapshot};
use crate::table::Slot;
use crate::{Blocks, Result};

const SEGMENTS_PER_READ: usize = 4;
/// Stands for the segment of an entry that is not wanted.
const UNWANTED: u32 = u32::MAX;

/// Which entries to load.
pub struct Wanted<'a, F> {
    /// The only key that counts, if there is one.
    pub key: Option<&'a str>,
    /// Whether a live entry counts.
    pub matches: F,
    /// How many of those to pass over, in the order of their slots.
    pub skip: usize,
    pub limit: usize,
}

impl<'a> Snapshot<'a> {
    /// Returns a snapshot of only the wanted entries, in new slots. It is for reading, and must not be saved.
    pub fn excerpt(
        head: &Head,
        blocks: &'a mut dyn Blocks,
        wanted: Wanted<impl Fn(&Entry) -> bool>,
    ) -> Result<Snapshot<'a>> {
        let mut index = Index::new(head.seed);
        // The segment with the latest item of each slot, and the first new slot of each segment.
        let (mut latest, mut first_slots) = (Vec::<u32>::new(), Vec::<Slot>::new());
        let mut slots_of_key = Vec::new();
        read_ahead(blocks, &head.log.ids, |segment| {
            let number = first_slots.len() as u32;
            first_slots.push(latest.len() as Slot);
            let home =
                |is_key: bool, entry| if is_key && is_wanted(&wanted, &entry) { number } else { UNWANTED };
            log::read(segment, |item| {
                match item {
                    Item::Block(block) => index.blocks.push(block),
                    Item::New(key, entry, _) => {
                        let is_key = wanted.key.is_some_and(|wanted| wanted.as_bytes() == key);
                        slots_of_key.extend(is_key.then_some(latest.len() as Slot));
                        latest.push(home(is_key || wanted.key.is_none(), entry));
                    }
                    Item::Changed(slot, entry, _) => {
                        *latest.get_mut(slot as usize)? =
                            home(wanted.key.is_none() || slots_of_key.contains(&slot), entry);
                    }
                    Item::Gone(slot) => *latest.get_mut(slot as usize)? = UNWANTED,
                }
                Some(())
            })
        })?;

        let chosen = (0..)
            .zip(latest)
            .filter(|(_, segment)| *segment != UNWANTED)
            .skip(wanted.skip)
            .take(wanted.limit);
        let (mut found, mut segments) = (BTreeMap::<Slot, (String, Entry)>::new(), BTreeSet::new());
        for (slot, segment) in chosen {
            found.insert(slot, Default::default());
            segments.extend([segment as usize, first_slots.partition_point(|first| *first <= slot) - 1]);
        }
        let ids: Vec<_> = segments.iter().map(|segment| head.log.ids[*segment]).collect();
        let mut firsts = segments.iter().map(|segment| first_slots[*segment]);
        let span = found.first_key_value().zip(found.last_key_value()).map_or(0..0, |(a, z)| *a.0..*z.0 + 1);
        read_ahead(blocks, &ids, |segment| {
            let mut next = firsts.next().unwrap_or_default();
            log::read(segment, |item| {
                let (slot, key, entry) = match item {
                    Item::New(key, entry, _) => {
                        next += 1;
                        (next - 1, Some(key), entry)
                    }
                    Item::Changed(slot, entry, _) => (slot, None, entry),
                    Item::Block(_) | Item::Gone(_) => return Some(()),
                };
                if span.contains(&slot)
                    && let Some(found) = found.get_mut(&slot)
                {
                    if let Some(key) = key {
                        found.0 = str::from_utf8(key).ok()?.to_owned();
                    }
                    if entry.is_live() {
                        index.blocks.get(entry.location.block as usize)?;
                    }
                    found.1 = entry;
                }
                Some(())
            })
        })?;

        for (key, entry) in found.into_values() {
            index.keys.append(&key);
            index.entries.push(entry);
        }
        Ok(Snapshot { index, ..Snapshot::new(head.seed, blocks) })
    }
}

#[inline]
fn is_wanted(wanted: &Wanted<impl Fn(&Entry) -> bool>, entry: &Entry) -> bool {
    entry.is_live() && (wanted.matches)(entry)
}

/// Visits each block in turn, while another thread reads the following ones.
fn read_ahead(
    blocks: &mut dyn Blocks,
    ids: &[u64],
    mut visit: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let mut read = |ids: &[u64]| {
        // A block that is missing then fails its checksum.
        blocks.read(ids).map(|found| found.into_iter().chain(std::iter::repeat(Vec::new())).take(ids.len()))
    };
    if ids.len() <= SEGMENTS_PER_READ {
        return read(ids)?.try_for_each(|segment| visit(&segment));
    }
    std::thread::scope(|scope| {
        let (sender, receiver) = sync_channel(1);
        scope.spawn(move || ids.chunks(SEGMENTS_PER_READ).all(|ids| sender.send(read(ids)).is_ok()));
        receiver.into_iter().try_for_each(|segments| segments?.try_for_each(|segment| visit(&segment)))
    })
}
