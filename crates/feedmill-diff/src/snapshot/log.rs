//! The index as it is stored: a log of items, split into blocks. A scan appends only what it changed.
//!
//! Numbers are LEB128, and hashes are eight bytes, little-endian. An item starts with its tag:
//!
//! | Tag | Then |
//! | --- | --- |
//! | `BLOCK` | id, length. It is the next block. |
//! | `NEW` | key length, key, row. It takes the next slot. |
//! | `CHANGED` | slot, row |
//! | `GONE` | slot |
//!
//! A row is: the raw hash in two halves, content hash, missed, block, offset, length, problems, and then
//! 0, or 3 plus a bit for each of the seven entry hashes that the entry has, and those hashes. Format 1 has 1 and
//! the first six, or 2 and all seven.

use feedmill_read::{EntryHashes, ProblemSet};

use super::block_header;
use super::index::{Block, BodyLocation, Index, IndexEntry, Row};
use super::tables::slot_table::Slot;
use crate::{Blocks, Result};

const BLOCK: u64 = 0;
const NEW: u64 = 1;
const CHANGED: u64 = 2;
const GONE: u64 = 3;
const SIX_ENTRY_HASHES: u8 = 1;
const ALL_ENTRY_HASHES: u8 = 2;
const SOME_ENTRY_HASHES: u8 = 3;
/// The hashes of an entry that has none of their fields.
const ABSENT: [u64; 7] = [0, 0, 0, 0, 0, 0, EntryHashes::NO_MEDIA];
pub const SEGMENT_LENGTH: usize = 256 << 10;

/// The usual size of an item, rounded up.
pub const ITEM_BYTES: usize = 128;

pub struct Writer<'a> {
    blocks: &'a mut dyn Blocks,
    segment: Vec<u8>,
    ids: Vec<u64>,
    items: u64,
}

impl<'a> Writer<'a> {
    pub fn new(blocks: &'a mut dyn Blocks) -> Writer<'a> {
        Writer { blocks, segment: block_header::new_block(), ids: Vec::new(), items: 0 }
    }

    pub fn block(&mut self, block: Block) -> Result<()> {
        self.numbers([BLOCK, block.id, block.length.into()]);
        self.end_item()
    }

    pub fn added(&mut self, key: &str, row: &Row) -> Result<()> {
        self.numbers([NEW, key.len() as u64]);
        self.segment.extend_from_slice(key.as_bytes());
        self.row(row)
    }

    pub fn changed(&mut self, slot: Slot, row: &Row) -> Result<()> {
        self.numbers([if row.entry.is_gone { GONE } else { CHANGED }, slot.into()]);
        if row.entry.is_gone { self.end_item() } else { self.row(row) }
    }

    /// The ids of the segments, and how many items they hold.
    pub fn finish(mut self) -> Result<(Vec<u64>, u64)> {
        if self.segment.len() > block_header::HEADER_LENGTH {
            self.flush()?;
        }
        Ok((self.ids, self.items))
    }

    fn row(&mut self, Row { entry, raw, missed, entry_hashes }: &Row) -> Result<()> {
        let BodyLocation { block, offset, length } = entry.location;
        self.hashes([raw[0], raw[1], entry.content]);
        self.numbers([*missed as u64, block.into(), offset.into(), length.into(), entry.problems.0.into()]);
        match *entry_hashes {
            None => self.numbers([0]),
            Some(EntryHashes { id, enclosure, title, link, text, published, media }) => {
                let hashes = [id, enclosure, title, link, text, published as u64, media];
                let present = (0..hashes.len()).filter(|at| hashes[*at] != ABSENT[*at]);
                self.numbers([u64::from(SOME_ENTRY_HASHES) + present.clone().map(|at| 1 << at).sum::<u64>()]);
                present.for_each(|at| self.hashes([hashes[at]]));
            }
        }
        self.end_item()
    }

    fn hashes<const N: usize>(&mut self, hashes: [u64; N]) {
        self.segment.extend_from_slice(hashes.map(u64::to_le_bytes).as_flattened());
    }

    fn numbers<const N: usize>(&mut self, numbers: [u64; N]) {
        for mut number in numbers {
            while number >= 0x80 {
                self.segment.push(number as u8 | 0x80);
                number >>= 7;
            }
            self.segment.push(number as u8);
        }
    }

    fn end_item(&mut self) -> Result<()> {
        self.items += 1;
        if self.segment.len() >= SEGMENT_LENGTH { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let segment = std::mem::replace(&mut self.segment, block_header::new_block());
        self.ids.push(self.blocks.write(block_header::finish(segment))?);
        Ok(())
    }
}

/// One item of the log.
pub enum LogItem<'a> {
    Block(Block),
    /// The key has not been checked to be UTF-8.
    New(&'a [u8], Row),
    Changed(Slot, Row),
    Gone(Slot),
}

/// Passes each item of a segment to `visit`, which returns `None` for one that makes no sense.
#[inline]
pub fn read<'a>(segment: &'a [u8], mut visit: impl FnMut(LogItem<'a>) -> Option<()>) -> Result<()> {
    let mut reader = Reader(block_header::verify(segment)?);
    while !reader.0.is_empty() {
        reader
            .item()
            .and_then(&mut visit)
            .ok_or_else(|| block_header::corrupt("its index cannot be read"))?;
    }
    Ok(())
}

/// Applies one segment to the index.
pub fn apply(segment: &[u8], index: &mut Index) -> Result<()> {
    read(segment, |item| {
        if let LogItem::New(_, row) | LogItem::Changed(_, row) = &item
            && !row.entry.is_dropped()
        {
            index.blocks.get(row.entry.location.block as usize)?;
        }
        match item {
            LogItem::Block(block) => index.blocks.push(block),
            LogItem::New(key, row) => index.push(str::from_utf8(key).ok()?, row),
            LogItem::Changed(slot, row) => index.replace(slot, row)?,
            LogItem::Gone(slot) => {
                index.replace(
                    slot,
                    Row { entry: IndexEntry { is_gone: true, ..IndexEntry::default() }, ..Row::default() },
                )?;
            }
        }
        Some(())
    })
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    #[inline(always)]
    fn item(&mut self) -> Option<LogItem<'a>> {
        Some(match self.number()? {
            BLOCK => LogItem::Block(Block { id: self.number()?, length: self.number()? }),
            GONE => LogItem::Gone(self.number()?),
            NEW => {
                let length: usize = self.number()?;
                LogItem::New(self.0.split_off(..length)?, self.row()?)
            }
            CHANGED => LogItem::Changed(self.number()?, self.row()?),
            _ => return None,
        })
    }

    #[inline(always)]
    fn row(&mut self) -> Option<Row> {
        let [low, high, content] = self.hashes()?;
        let missed = self.number()?;
        let location = BodyLocation { block: self.number()?, offset: self.number()?, length: self.number()? };
        let problems = ProblemSet(self.number()?);
        let entry = IndexEntry { content, location, problems, ..IndexEntry::default() };
        Some(Row { entry, raw: [low, high], missed, entry_hashes: self.entry_hashes()? })
    }

    #[inline(always)]
    fn entry_hashes(&mut self) -> Option<Option<EntryHashes>> {
        let (mut hashes, present) = match self.number::<u8>()? {
            0 => return Some(None),
            SIX_ENTRY_HASHES => ([0; 7], 0b11_1111),
            ALL_ENTRY_HASHES => ([0; 7], 0b111_1111),
            kind => (ABSENT, kind - SOME_ENTRY_HASHES),
        };
        for at in (0..hashes.len()).filter(|at| present >> at & 1 == 1) {
            [hashes[at]] = self.hashes()?;
        }
        let [id, enclosure, title, link, text, published, media] = hashes;
        Some(Some(EntryHashes { id, enclosure, title, link, text, published: published as i64, media }))
    }

    #[inline]
    fn hashes<const N: usize>(&mut self) -> Option<[u64; N]> {
        let (words, _) = self.0.split_off(..8 * N)?.as_chunks();
        Some(std::array::from_fn(|index| u64::from_le_bytes(words[index])))
    }

    #[inline(always)]
    fn number<T: TryFrom<u64>>(&mut self) -> Option<T> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = *self.0.split_off_first()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return number.try_into().ok();
            }
        }
        None
    }
}
