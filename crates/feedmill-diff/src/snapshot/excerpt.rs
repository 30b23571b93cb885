//! Loads a page of a snapshot's entries. It streams through the log, and keeps four bytes for each of the others.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::log::{self, LogItem};
use super::read_ahead::read_ahead;
use super::tables::slot_table::Slot;
use super::{Head, Index, Row, Snapshot};
use crate::{Blocks, Result};

/// Stands for the segment of an entry that is not wanted.
const UNWANTED: u32 = u32::MAX;

impl<'a> Snapshot<'a> {
    /// Returns a snapshot of only the live entries at these positions, in new slots. It must not be saved.
    pub fn excerpt(head: &Head, blocks: &'a mut dyn Blocks, positions: Range<usize>) -> Result<Snapshot<'a>> {
        let mut index = Index::new(head.seed);
        // The segment with the latest item of each slot, and the first new slot of each segment.
        let mut latest = Vec::<u32>::new();
        let mut first_slots = Vec::<Slot>::new();
        read_ahead(blocks, &head.log.ids, head.log.segments_per_read(), |segment| {
            let number = first_slots.len() as u32;
            first_slots.push(latest.len() as Slot);
            let home = |row: Row| if row.entry.is_live() { number } else { UNWANTED };
            log::read(segment, |item| {
                match item {
                    LogItem::Block(block) => index.blocks.push(block),
                    LogItem::New(_, row) => latest.push(home(row)),
                    LogItem::Changed(slot, row) => *latest.get_mut(slot as usize)? = home(row),
                    LogItem::Gone(slot) => *latest.get_mut(slot as usize)? = UNWANTED,
                }
                Some(())
            })
        })?;

        let chosen = (0..)
            .zip(latest)
            .filter(|(_, segment)| *segment != UNWANTED)
            .skip(positions.start)
            .take(positions.len());
        let mut found = BTreeMap::<Slot, (String, Row)>::new();
        let mut segments = BTreeSet::new();
        for (slot, segment) in chosen {
            found.insert(slot, Default::default());
            segments.extend([segment as usize, first_slots.partition_point(|first| *first <= slot) - 1]);
        }
        let ids: Vec<_> = segments.iter().map(|segment| head.log.ids[*segment]).collect();
        let mut firsts = segments.iter().map(|segment| first_slots[*segment]);
        let span = found.first_key_value().zip(found.last_key_value()).map_or(0..0, |(a, z)| *a.0..*z.0 + 1);
        read_ahead(blocks, &ids, head.log.segments_per_read(), |segment| {
            let mut next = firsts.next().unwrap_or_default();
            log::read(segment, |item| {
                let (slot, key, row) = match item {
                    LogItem::New(key, row) => {
                        next += 1;
                        (next - 1, Some(key), row)
                    }
                    LogItem::Changed(slot, row) => (slot, None, row),
                    LogItem::Block(_) | LogItem::Gone(_) => return Some(()),
                };
                if span.contains(&slot)
                    && let Some(found) = found.get_mut(&slot)
                {
                    if let Some(key) = key {
                        found.0 = key.to_owned();
                    }
                    if row.entry.is_live() {
                        index.blocks.get(row.entry.location.block as usize)?;
                    }
                    found.1 = row;
                }
                Some(())
            })
        })?;

        for (key, row) in found.into_values() {
            index.push(&key, row);
        }
        Ok(Snapshot { index, head: head.clone(), ..Snapshot::new(head.seed, blocks) })
    }
}
