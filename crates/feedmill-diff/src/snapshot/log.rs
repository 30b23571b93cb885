//! The index as it is stored: a log of items, split into segments. A scan appends only what it changed.
//!
//! Numbers are LEB128, and hashes are little-endian. A segment starts with the keys of its items, end to end: their
//! length, their length in LZ4, and those bytes. An item starts with a byte whose low two bits are its tag:
//!
//! | Tag | Then |
//! | --- | --- |
//! | `BLOCK` | id, length. It is the next block. |
//! | `NEW` | key length, row. It takes the next slot. |
//! | `CHANGED` | slot, row |
//! | `GONE` | slot |
//!
//! A row is the raw hash in ten bytes, the raw length, and the body's length. Each further bit of the first byte adds
//! what only some rows need:
//!
//! | Bit | Adds |
//! | --- | --- |
//! | `HASHED` | the content hash in eight bytes |
//! | `LOCATED` | block, offset. Without it, the body follows that of the segment's last row. |
//! | `FLAGGED` | missed, problems |
//! | `ENTRY` | a byte with a bit for each of the seven entry hashes that the entry has, and those hashes |

use feedmill_model::Error;
use feedmill_read::{EntryHashes, ProblemSet};

use super::block_header::{self, FORMAT_VERSION};
use super::directory::DirectoryWriter;
use super::entry_hashes::{from_stored, to_stored};
use super::head::Log;
use super::index::{Block, BodyLocation, Index, IndexEntry, NO_CONTENT, Row};
use super::numbers::{Cursor, write_numbers};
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
const HASHED: u8 = 1 << 5;
/// LZ4 cannot make a text more than this many times as short.
const MAX_LZ4_RATIO: usize = 256;
/// The hashes of an entry that has none of their fields.
const ABSENT: [u64; 7] = [0, 0, 0, 0, 0, 0, EntryHashes::NO_MEDIA];
pub const SEGMENT_LENGTH: usize = 256 << 10;

/// The usual size of an item, rounded up.
pub const ITEM_BYTES: usize = 128;

pub struct Writer<'a> {
    blocks: &'a mut dyn Blocks,
    /// The items of the open segment, and their keys.
    segment: Vec<u8>,
    keys: String,
    /// The block and the offset at which the body of the segment's last row ends.
    body_end: (u32, u32),
    directory: Option<DirectoryWriter>,
    log: Log,
}

impl<'a> Writer<'a> {
    pub fn new(blocks: &'a mut dyn Blocks, directory: Option<DirectoryWriter>) -> Writer<'a> {
        let log = Log::default();
        Writer { blocks, segment: Vec::new(), keys: String::new(), body_end: (0, 0), directory, log }
    }

    pub fn block(&mut self, block: Block) -> Result<()> {
        self.numbers([BLOCK.into(), block.id, block.length.into()]);
        self.directory.iter_mut().for_each(|directory| directory.blocks += 1);
        self.end_item()
    }

    pub fn added(&mut self, key: &str, row: &Row) -> Result<()> {
        let first = self.segment.len();
        self.numbers([NEW.into(), key.len() as u64]);
        self.keys.push_str(key);
        if let Some(directory) = &mut self.directory {
            directory.add_key(key);
            directory.slots += 1;
        }
        self.log.slots += 1;
        self.log.key_bytes += key.len() as u64;
        self.row(first, row)
    }

    pub fn changed(&mut self, slot: Slot, key: &str, row: &Row) -> Result<()> {
        self.directory.iter_mut().for_each(|directory| directory.add_key(key));
        let first = self.segment.len();
        self.numbers([if row.entry.is_gone { GONE } else { CHANGED }.into(), slot.into()]);
        if row.entry.is_gone { self.end_item() } else { self.row(first, row) }
    }

    /// What has been written, as a log of its own.
    pub fn finish(mut self) -> Result<Log> {
        if !self.segment.is_empty() {
            self.flush()?;
        }
        self.flush_directory(true).map(|()| self.log)
    }

    /// `first` is where the item's first byte is.
    fn row(&mut self, first: usize, Row { entry, raw, content, missed, entry_hashes }: &Row) -> Result<()> {
        let BodyLocation { block, offset, length } = entry.location;
        let RawHash { low, high, length: raw_length } = *raw;
        self.segment.extend(low.to_le_bytes().into_iter().chain(high.to_le_bytes()));
        self.numbers([raw_length.into(), length.into()]);
        if *content != NO_CONTENT {
            self.segment[first] |= HASHED;
            self.segment.extend(content.to_le_bytes());
        }
        if std::mem::replace(&mut self.body_end, end_of(entry.location)) != (block, offset.into()) {
            self.segment[first] |= LOCATED;
            self.numbers([block.into(), offset.into()]);
        }
        if *missed != 0 || entry.problems != ProblemSet::default() {
            self.segment[first] |= FLAGGED;
            self.numbers([*missed as u64, entry.problems.0.into()]);
        }
        if let Some(hashes) = entry_hashes.map(to_stored) {
            let present = (0..hashes.len()).filter(|at| hashes[*at] != ABSENT[*at]);
            self.segment[first] |= ENTRY;
            self.segment.push(present.clone().map(|at| 1 << at).sum());
            self.segment.extend(present.flat_map(|at| hashes[at].to_le_bytes()));
        }
        self.end_item()
    }

    fn numbers<const N: usize>(&mut self, numbers: [u64; N]) {
        write_numbers(numbers, &mut self.segment);
    }

    fn end_item(&mut self) -> Result<()> {
        self.log.items += 1;
        if self.segment.len() + self.keys.len() >= SEGMENT_LENGTH { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let keys = lz4_flex::block::compress(self.keys.as_bytes());
        let mut data = block_header::new_block();
        write_numbers([self.keys.len() as u64, keys.len() as u64], &mut data);
        data.reserve_exact(keys.len() + self.segment.len());
        data.extend(keys);
        data.append(&mut self.segment);
        self.keys.clear();
        self.body_end = (0, 0);
        self.log.ids.push(self.blocks.write(block_header::finish(data))?);
        self.directory.iter_mut().for_each(DirectoryWriter::end_segment);
        self.flush_directory(false)
    }

    fn flush_directory(&mut self, is_last: bool) -> Result<()> {
        if let Some(data) = self.directory.as_mut().and_then(|directory| directory.take_block(is_last)) {
            self.log.directory.push(self.blocks.write(data)?);
        }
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
    New(&'a str, Row),
    Changed(Slot, Row),
    Gone(Slot),
}

/// Passes each item of a segment to `visit`, which returns `None` for one that makes no sense.
#[inline]
pub fn read(segment: &[u8], mut visit: impl FnMut(LogItem) -> Option<()>) -> Result<()> {
    let is_format_1 = block_header::version(segment) != Some(FORMAT_VERSION);
    let mut reader =
        Reader { rest: Cursor(block_header::verify(segment)?), keys: "", body_end: (0, 0), is_format_1 };
    let keys = if is_format_1 { String::new() } else { reader.keys().ok_or_else(damaged)? };
    reader.keys = &keys;
    while !reader.rest.0.is_empty() {
        // Each call of `visit` is compiled by itself, so that the usual item skips all that it cannot have.
        match reader.usual_item() {
            Some((key, row)) => visit(LogItem::New(key, row)),
            None => reader.item().and_then(&mut visit),
        }
        .ok_or_else(damaged)?;
    }
    Ok(())
}

pub fn damaged() -> Error {
    block_header::corrupt("its index cannot be read")
}

/// Applies one item to the index. Returns `None` if it makes no sense.
#[inline(always)]
pub fn apply(item: LogItem, index: &mut Index) -> Option<()> {
    if let LogItem::New(_, row) | LogItem::Changed(_, row) = &item
        && !row.entry.is_dropped()
    {
        index.blocks.get(row.entry.location.block as usize)?;
    }
    match item {
        LogItem::Block(block) => index.blocks.push(block),
        LogItem::New(key, row) => index.push(key, row),
        LogItem::Changed(slot, row) => index.replace(slot, row)?,
        LogItem::Gone(slot) => {
            let entry = IndexEntry { is_gone: true, ..IndexEntry::default() };
            index.replace(slot, Row { entry, ..Row::default() })?;
        }
    }
    Some(())
}

struct Reader<'a> {
    rest: Cursor<'a>,
    /// The keys of the items in `rest`.
    keys: &'a str,
    body_end: (u32, u32),
    is_format_1: bool,
}

impl<'a> Reader<'a> {
    fn keys(&mut self) -> Option<String> {
        let [length, stored_length]: [usize; 2] = [self.rest.number()?, self.rest.number()?];
        let stored =
            self.rest.0.split_off(..stored_length).filter(|it| length <= MAX_LZ4_RATIO * it.len())?;
        String::from_utf8(lz4_flex::block::decompress(stored, length).ok()?).ok()
    }

    /// In format 1, a key is in its item.
    #[inline(always)]
    fn key(&mut self) -> Option<&'a str> {
        let length: usize = self.rest.number()?;
        if self.is_format_1 {
            return str::from_utf8(self.rest.0.split_off(..length)?).ok();
        }
        let key;
        (key, self.keys) = self.keys.split_at_checked(length)?;
        Some(key)
    }

    /// Takes the next item if it is a new one whose row has no rare part.
    #[inline(always)]
    fn usual_item(&mut self) -> Option<(&'a str, Row)> {
        let mut ahead = Reader { is_format_1: false, ..*self };
        let [first] =
            ahead.rest.bytes().filter(|[first]| first & !(HASHED | LOCATED) == NEW && !self.is_format_1)?;
        let item = (ahead.key()?, ahead.row(first & (HASHED | LOCATED))?);
        *self = ahead;
        Some(item)
    }

    #[inline(never)]
    fn item(&mut self) -> Option<LogItem<'a>> {
        let [first] = self.rest.bytes()?;
        Some(match first & TAG {
            BLOCK => LogItem::Block(Block { id: self.rest.number()?, length: self.rest.number()? }),
            GONE => LogItem::Gone(self.rest.number()?),
            NEW => LogItem::New(self.key()?, self.row(first)?),
            _ => LogItem::Changed(self.rest.number()?, self.row(first)?),
        })
    }

    #[inline(always)]
    fn row(&mut self, first: u8) -> Option<Row> {
        if self.is_format_1 {
            return self.row_of_format_1();
        }
        let raw = RawHash {
            low: self.rest.hash()?,
            high: u16::from_le_bytes(self.rest.bytes()?),
            length: self.rest.number()?,
        };
        let length = self.rest.number()?;
        let content = if first & HASHED == 0 { NO_CONTENT } else { self.rest.hash()? };
        let (block, offset) =
            if first & LOCATED == 0 { self.body_end } else { (self.rest.number()?, self.rest.number()?) };
        let location = BodyLocation { block, offset: offset.try_into().ok()?, length };
        self.body_end = end_of(location);
        let mut row =
            Row { entry: IndexEntry { location, ..IndexEntry::default() }, raw, content, ..Row::default() };
        if first & FLAGGED != 0 {
            row.missed = self.rest.number()?;
            row.entry.problems = ProblemSet(self.rest.number()?);
        }
        if first & ENTRY != 0 {
            let [present] = self.rest.bytes()?;
            row.entry_hashes = Some(self.entry_hashes(present, ABSENT)?);
        }
        Some(row)
    }

    /// Such a row always has every field. Its raw hash, of 16 bytes, is from an earlier reader and so matches nothing.
    /// It ends in 0, or in 1 and the first six entry hashes, or in 2 and all seven.
    fn row_of_format_1(&mut self) -> Option<Row> {
        self.rest.bytes::<16>()?;
        let content = self.rest.hash()?;
        let missed = self.rest.number()?;
        let location = BodyLocation {
            block: self.rest.number()?,
            offset: self.rest.number()?,
            length: self.rest.number()?,
        };
        let entry =
            IndexEntry { location, problems: ProblemSet(self.rest.number()?), ..IndexEntry::default() };
        let entry_hashes = match self.rest.bytes()? {
            [0] => None,
            [1] => Some(self.entry_hashes(0b11_1111, [0; 7])?),
            [2] => Some(self.entry_hashes(0b111_1111, [0; 7])?),
            _ => return None,
        };
        Some(Row { entry, raw: RawHash::NONE, content, missed, entry_hashes })
    }

    /// Reads those of the `hashes` that are `present`.
    fn entry_hashes(&mut self, present: u8, mut hashes: [u64; 7]) -> Option<EntryHashes> {
        for at in (0..hashes.len()).filter(|at| present >> at & 1 == 1) {
            hashes[at] = self.rest.hash()?;
        }
        Some(from_stored(hashes))
    }
}
