//! The runs of a feed in feed order, and how they are stored.
//!
//! A stored run is its hash in ten bytes and that of its last record in four, and then numbers in LEB128: its length,
//! its records, its groups and its ranges of slots. The hashes of the groups' keys follow in eight bytes each, and then
//! each range's start and length. A start is counted from the end of the block's last range, and wraps around.

use std::ops::Range;

use twox_hash::XxHash3_64;

use super::block_header;
use super::numbers::{Cursor, write_numbers};
use super::read_ahead::read_ahead;
use super::tables::raw_table::RawHash;
use super::tables::slot_table::{NOT_STORED, Slot};
use crate::{Blocks, Result};

const BLOCK_LENGTH: usize = 256 << 10;
const BLOCKS_PER_READ: usize = 2;

#[derive(Clone, Copy)]
pub struct Run {
    /// It includes the run's length.
    pub hash: RawHash,
    /// The `last_hash` of its last record.
    pub last: u32,
    /// How many records the reader counts in it.
    pub records: u16,
}

/// The hash by which a scan finds its place after a record. A wrong match costs only time.
#[inline]
pub fn last_hash(seed: u64, record: &[u8]) -> u32 {
    XxHash3_64::oneshot_with_seed(seed, record) as u32
}

#[derive(Default)]
pub struct RunList {
    pub runs: Vec<Run>,
    /// Where each run's part of the next two lists ends.
    ends: Vec<[u32; 2]>,
    slots: Vec<Range<Slot>>,
    groups: Vec<u64>,
}

impl RunList {
    pub fn read(
        ids: &[u64],
        blocks: &mut dyn Blocks,
        charge: impl Fn(usize) -> Result<()>,
    ) -> Result<RunList> {
        let mut list = RunList::default();
        read_ahead(blocks, ids, BLOCKS_PER_READ, |block| {
            let (mut cursor, mut end) = (Cursor(block_header::verify(block)?), 0);
            while !cursor.0.is_empty() {
                list.read_run(&mut cursor, &mut end).ok_or_else(damaged)?;
            }
            charge(list.memory())
        })?;
        Ok(list)
    }

    #[inline(always)]
    fn read_run(&mut self, cursor: &mut Cursor, end: &mut Slot) -> Option<()> {
        let (low, high) = (cursor.hash()?, u16::from_le_bytes(cursor.bytes()?));
        let last = u32::from_le_bytes(cursor.bytes()?);
        let hash = RawHash { low, high, length: cursor.number()? };
        let records = cursor.number().filter(|records| (1..=hash.length).contains(records))?;
        let [groups, ranges]: [usize; 2] = [cursor.number()?, cursor.number()?];
        for _ in 0..groups {
            self.groups.push(cursor.hash()?);
        }
        for _ in 0..ranges {
            let start = end.wrapping_add(cursor.number()?);
            *end = start.checked_add(cursor.number()?)?;
            self.slots.push(start..*end);
        }
        self.end_run(Run { hash, last, records });
        Some(())
    }

    pub fn push(&mut self, run: Run, slots: impl Iterator<Item = Slot>, groups: impl Iterator<Item = u64>) {
        append_ranges(slots, &mut self.slots);
        self.groups.extend(groups);
        self.end_run(run);
    }

    #[inline]
    fn end_run(&mut self, run: Run) {
        self.runs.push(run);
        self.ends.push([self.slots.len() as u32, self.groups.len() as u32]);
    }

    #[inline]
    fn part(&self, run: usize, list: usize) -> Range<usize> {
        run.checked_sub(1).map_or(0, |before| self.ends[before][list] as usize)..self.ends[run][list] as usize
    }

    /// The slots of a run's records.
    #[inline]
    pub fn slots(&self, run: usize) -> &[Range<Slot>] {
        &self.slots[self.part(run, 0)]
    }

    /// The hashes of their keys, if they are groups of rows.
    #[inline]
    pub fn groups(&self, run: usize) -> &[u64] {
        &self.groups[self.part(run, 1)]
    }

    /// A list that grows may have room for as much again.
    pub fn memory(&self) -> usize {
        let runs = size_of_val(&self.runs[..]) + size_of_val(&self.ends[..]);
        2 * (runs + size_of_val(&self.slots[..]) + size_of_val(&self.groups[..]))
    }
}

fn damaged() -> feedmill_model::Error {
    block_header::corrupt("its runs cannot be read")
}

#[inline]
fn append_ranges(slots: impl Iterator<Item = Slot>, ranges: &mut Vec<Range<Slot>>) {
    let first = ranges.len();
    for slot in slots {
        match ranges[first..].last_mut() {
            Some(last) if last.end == slot => last.end += 1,
            _ => ranges.push(slot..slot + 1),
        }
    }
}

/// The runs that a scan leaves for the next.
#[derive(Default)]
pub struct NextRuns {
    /// The stored runs, and those of them that the scan has passed over, in feed order.
    pub stored: RunList,
    pub intact: Vec<u32>,
    /// The runs that the scan has made, whose slots are those of the index in memory.
    pub made: RunList,
    /// Those of them that are to be stored, each with the number of intact runs before it.
    pub places: Vec<(u32, u32)>,
}

impl NextRuns {
    /// Returns the ids of their blocks. `in_log` has the slot in the log of each slot in memory, or
    /// `NOT_STORED` for one that can be in no run.
    pub fn write(&self, in_log: &[Slot], blocks: &mut dyn Blocks) -> Result<Vec<u64>> {
        let mut writer = Writer { blocks, ids: Vec::new(), block: block_header::new_block(), end: 0 };
        let mut places = self.places.iter().peekable();
        let mut ranges = Vec::new();
        for before in 0..=self.intact.len() {
            while let Some((run, _)) = places.next_if(|(_, place)| *place as usize == before) {
                ranges.clear();
                let slots = self.made.slots(*run as usize).iter().cloned().flatten();
                let slots = slots.map(|slot| in_log[slot as usize]);
                if slots.clone().all(|slot| slot != NOT_STORED) {
                    append_ranges(slots, &mut ranges);
                    writer.run(&self.made, *run as usize, &ranges)?;
                }
            }
            if let Some(run) = self.intact.get(before) {
                writer.run(&self.stored, *run as usize, self.stored.slots(*run as usize))?;
            }
        }
        writer.flush().map(|()| writer.ids)
    }
}

struct Writer<'a> {
    blocks: &'a mut dyn Blocks,
    ids: Vec<u64>,
    block: Vec<u8>,
    /// Where the block's last range ends.
    end: Slot,
}

impl Writer<'_> {
    #[inline]
    fn run(&mut self, list: &RunList, run: usize, ranges: &[Range<Slot>]) -> Result<()> {
        let Run { hash: RawHash { low, high, length }, last, records } = list.runs[run];
        let (groups, out) = (list.groups(run), &mut self.block);
        out.extend(low.to_le_bytes());
        out.extend(high.to_le_bytes());
        out.extend(last.to_le_bytes());
        write_numbers([length.into(), records.into(), groups.len() as u64, ranges.len() as u64], out);
        groups.iter().for_each(|hash| out.extend(hash.to_le_bytes()));
        for range in ranges {
            let before = std::mem::replace(&mut self.end, range.end);
            write_numbers([range.start.wrapping_sub(before).into(), range.len() as u64], out);
        }
        if self.block.len() >= BLOCK_LENGTH { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let block = std::mem::replace(&mut self.block, block_header::new_block());
        self.end = 0;
        if block.len() > block_header::HEADER_LENGTH {
            self.ids.push(self.blocks.write(block_header::finish(block))?);
        }
        Ok(())
    }
}
