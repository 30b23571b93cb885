//! The index as it is stored: a log of items, split into segments. A scan appends only what it changed.
//!
//! Numbers are LEB128, and hashes are little-endian. An item starts with a byte whose low two bits are its tag:
//!
//! | Tag | Then |
//! | --- | --- |
//! | `BLOCK` | id, length. It is the next block. |
//! | `NEW` | key length, key, row. It takes the next slot. |
//! | `CHANGED` | slot, row |
//! | `GONE` | slot |
//!
//! A row is the raw hash in ten bytes, the raw length, the content hash in eight bytes, and the body's length. Each
//! further bit of the first byte adds what few rows need:
//!
//! | Bit | Adds |
//! | --- | --- |
//! | `LOCATED` | block, offset. Without it, the body follows that of the segment's last row. |
//! | `FLAGGED` | missed, problems |
//! | `ENTRY` | a byte with a bit for each of the seven entry hashes that the entry has, and those hashes |

use feedmill_read::{EntryHashes, ProblemSet};

use super::block_header::{self, FORMAT_VERSION};
use super::head::Log;
use super::index::{Block, BodyLocation, Index, IndexEntry, Row};
use super::tables::raw_table::RawHash;
use super::tables::slot_table::Slot;
use crate::{Blocks, Result};

const BLOCK: u8 = 0;
const NEW: u8 = 1;
const CHANGED: u8 = 2;
const GONE: u8 = 3;
const TAG: u8 = 3;
const LOCATED: u8 = 1 << 2;
const FLAGGED: u8 = 1 << 3;
const ENTRY: u8 = 1 << 4;
/// The hashes of an entry that has none of their fields.
const ABSENT: [u64; 7] = [0, 0, 0, 0, 0, 0, EntryHashes::NO_MEDIA];
pub const SEGMENT_LENGTH: usize = 256 << 10;

/// The usual size of an item, rounded up.
pub const ITEM_BYTES: usize = 128;

pub struct Writer<'a> {
    blocks: &'a mut dyn Blocks,
    segment: Vec<u8>,
    /// The block and the offset at which the body of the segment's last row ends.
    body_end: (u32, u32),
    log: Log,
}

impl<'a> Writer<'a> {
    pub fn new(blocks: &'a mut dyn Blocks) -> Writer<'a> {
        Writer { blocks, segment: block_header::new_block(), body_end: (0, 0), log: Log::default() }
    }

    pub fn block(&mut self, block: Block) -> Result<()> {
        self.numbers([BLOCK.into(), block.id, block.length.into()]);
        self.end_item()
    }

    pub fn added(&mut self, key: &str, row: &Row) -> Result<()> {
        let first = self.segment.len();
        self.numbers([NEW.into(), key.len() as u64]);
        self.segment.extend_from_slice(key.as_bytes());
        self.log.slots += 1;
        self.log.key_bytes += key.len() as u64;
        self.row(first, row)
    }

    pub fn changed(&mut self, slot: Slot, row: &Row) -> Result<()> {
        let first = self.segment.len();
        self.numbers([if row.entry.is_gone { GONE } else { CHANGED }.into(), slot.into()]);
        if row.entry.is_gone { self.end_item() } else { self.row(first, row) }
    }

    /// What has been written, as a log of its own.
    pub fn finish(mut self) -> Result<Log> {
        if self.segment.len() > block_header::HEADER_LENGTH {
            self.flush()?;
        }
        Ok(self.log)
    }

    /// `first` is where the item's first byte is.
    fn row(&mut self, first: usize, Row { entry, raw, missed, entry_hashes }: &Row) -> Result<()> {
        let BodyLocation { block, offset, length } = entry.location;
        let RawHash { low, high, length: raw_length } = *raw;
        self.segment.extend(low.to_le_bytes().into_iter().chain(high.to_le_bytes()));
        self.numbers([raw_length.into()]);
        self.segment.extend(entry.content.to_le_bytes());
        self.numbers([length.into()]);
        if std::mem::replace(&mut self.body_end, end_of(entry.location)) != (block, offset.into()) {
            self.segment[first] |= LOCATED;
            self.numbers([block.into(), offset.into()]);
        }
        if *missed != 0 || entry.problems != ProblemSet::default() {
            self.segment[first] |= FLAGGED;
            self.numbers([*missed as u64, entry.problems.0.into()]);
        }
        if let Some(EntryHashes { id, enclosure, title, link, text, published, media }) = *entry_hashes {
            let hashes = [id, enclosure, title, link, text, published as u64, media];
            let present = (0..hashes.len()).filter(|at| hashes[*at] != ABSENT[*at]);
            self.segment[first] |= ENTRY;
            self.segment.push(present.clone().map(|at| 1 << at).sum());
            self.segment.extend(present.flat_map(|at| hashes[at].to_le_bytes()));
        }
        self.end_item()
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
        self.log.items += 1;
        if self.segment.len() >= SEGMENT_LENGTH { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let segment = std::mem::replace(&mut self.segment, block_header::new_block());
        self.body_end = (0, 0);
        self.log.ids.push(self.blocks.write(block_header::finish(segment))?);
        Ok(())
    }
}

#[inline(always)]
fn end_of(BodyLocation { block, offset, length }: BodyLocation) -> (u32, u32) {
    (block, length.saturating_add(offset.into()))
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
    let is_format_1 = block_header::version(segment) != Some(FORMAT_VERSION);
    let mut reader = Reader { rest: block_header::verify(segment)?, body_end: (0, 0), is_format_1 };
    while !reader.rest.is_empty() {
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

struct Reader<'a> {
    rest: &'a [u8],
    body_end: (u32, u32),
    is_format_1: bool,
}

impl<'a> Reader<'a> {
    #[inline(always)]
    fn item(&mut self) -> Option<LogItem<'a>> {
        let [first] = self.bytes()?;
        Some(match first & TAG {
            BLOCK => LogItem::Block(Block { id: self.number()?, length: self.number()? }),
            GONE => LogItem::Gone(self.number()?),
            NEW => {
                let length: usize = self.number()?;
                LogItem::New(self.rest.split_off(..length)?, self.row(first)?)
            }
            _ => LogItem::Changed(self.number()?, self.row(first)?),
        })
    }

    #[inline(always)]
    fn row(&mut self, first: u8) -> Option<Row> {
        if self.is_format_1 {
            return self.row_of_format_1();
        }
        let raw =
            RawHash { low: self.hash()?, high: u16::from_le_bytes(self.bytes()?), length: self.number()? };
        let content = self.hash()?;
        let length = self.number()?;
        let (block, offset) =
            if first & LOCATED == 0 { self.body_end } else { (self.number()?, self.number()?) };
        let location = BodyLocation { block, offset: offset.try_into().ok()?, length };
        self.body_end = end_of(location);
        let mut row =
            Row { entry: IndexEntry { content, location, ..IndexEntry::default() }, raw, ..Row::default() };
        if first & FLAGGED != 0 {
            row.missed = self.number()?;
            row.entry.problems = ProblemSet(self.number()?);
        }
        if first & ENTRY != 0 {
            let [present] = self.bytes()?;
            row.entry_hashes = Some(self.entry_hashes(present, ABSENT)?);
        }
        Some(row)
    }

    /// Such a row always has every field. Its raw hash, of 16 bytes, is from an earlier reader and so matches nothing.
    /// It ends in 0, or in 1 and the first six entry hashes, or in 2 and all seven.
    fn row_of_format_1(&mut self) -> Option<Row> {
        self.bytes::<16>()?;
        let content = self.hash()?;
        let missed = self.number()?;
        let location = BodyLocation { block: self.number()?, offset: self.number()?, length: self.number()? };
        let entry =
            IndexEntry { content, location, problems: ProblemSet(self.number()?), ..IndexEntry::default() };
        let entry_hashes = match self.bytes()? {
            [0] => None,
            [1] => Some(self.entry_hashes(0b11_1111, [0; 7])?),
            [2] => Some(self.entry_hashes(0b111_1111, [0; 7])?),
            _ => return None,
        };
        Some(Row { entry, raw: RawHash::NONE, missed, entry_hashes })
    }

    /// Reads those of the `hashes` that are `present`.
    fn entry_hashes(&mut self, present: u8, mut hashes: [u64; 7]) -> Option<EntryHashes> {
        for at in (0..hashes.len()).filter(|at| present >> at & 1 == 1) {
            hashes[at] = self.hash()?;
        }
        let [id, enclosure, title, link, text, published, media] = hashes;
        Some(EntryHashes { id, enclosure, title, link, text, published: published as i64, media })
    }

    #[inline(always)]
    fn hash(&mut self) -> Option<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    #[inline(always)]
    fn bytes<const N: usize>(&mut self) -> Option<[u8; N]> {
        let bytes;
        (bytes, self.rest) = self.rest.split_first_chunk()?;
        Some(*bytes)
    }

    #[inline(always)]
    fn number<T: TryFrom<u64>>(&mut self) -> Option<T> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let [byte] = self.bytes()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return number.try_into().ok();
            }
        }
        None
    }
}
