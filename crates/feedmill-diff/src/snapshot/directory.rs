//! The directory of a long log says which segments may have a key, so that a record is found without reading the others.
//!
//! Its blocks have a summary of each segment in turn. That is three little-endian `u32`, which count the slots and the
//! blocks that the segment adds and the words of its filter, and then those words. They are a Bloom filter of the keys of
//! all its items, in which a key sets four bits of one word.

use std::ops::Range;

use twox_hash::XxHash3_64;

use super::block_header;
use super::head::Log;
use super::read_ahead::read_ahead;
use super::tables::slot_table::Slot;
use crate::{Blocks, Result};

/// A log of fewer items has no directory, since it is read whole in a millisecond or two.
pub const LONG_LOG: u64 = 1 << 14;
/// About one segment in fifty is then read in vain.
const KEYS_PER_WORD: usize = 6;
const BLOCK_LENGTH: usize = 64 << 10;
const BLOCKS_PER_READ: usize = 16;

type Word = [u8; 8];

#[derive(Default)]
pub struct DirectoryWriter {
    seed: u64,
    /// What the open segment has so far.
    hashes: Vec<u64>,
    pub slots: u32,
    pub blocks: u32,
    summaries: Vec<u8>,
}

impl DirectoryWriter {
    pub fn new(seed: u64) -> DirectoryWriter {
        DirectoryWriter { seed, ..DirectoryWriter::default() }
    }

    #[inline]
    pub fn add_key(&mut self, key: &str) {
        self.hashes.push(hash(self.seed, key));
    }

    pub fn end_segment(&mut self) {
        let words = self.hashes.len().div_ceil(KEYS_PER_WORD);
        let counts = [std::mem::take(&mut self.slots), std::mem::take(&mut self.blocks), words as u32];
        self.summaries.extend(counts.into_iter().flat_map(u32::to_le_bytes));
        let start = self.summaries.len();
        self.summaries.resize(start + words * size_of::<Word>(), 0);
        let filter: &mut [Word] = self.summaries[start..].as_chunks_mut().0;
        for hash in self.hashes.drain(..) {
            let (word, bits) = place(hash, words);
            filter[word] = (u64::from_le_bytes(filter[word]) | bits).to_le_bytes();
        }
    }

    /// The next block, if it is full or the last.
    pub fn take_block(&mut self, is_last: bool) -> Option<Vec<u8>> {
        (self.summaries.len() >= if is_last { 1 } else { BLOCK_LENGTH }).then(|| {
            block_header::finish([block_header::new_block(), std::mem::take(&mut self.summaries)].concat())
        })
    }
}

pub struct Directory {
    seed: u64,
    pub segments: Vec<Summary>,
    /// How many slots and blocks of bodies the log lists.
    slots: Slot,
    pub blocks: u32,
}

pub struct Summary {
    pub first_slot: Slot,
    pub first_block: u32,
    filter: Vec<Word>,
}

impl Directory {
    /// About how much memory the directory of a log takes.
    pub fn memory(log: &Log) -> usize {
        log.items as usize * size_of::<Word>() / KEYS_PER_WORD
    }

    pub fn read(log: &Log, seed: u64, blocks: &mut dyn Blocks) -> Result<Directory> {
        let damaged = || block_header::corrupt("its directory cannot be read");
        let mut directory = Directory { seed, segments: Vec::new(), slots: 0, blocks: 0 };
        read_ahead(blocks, &log.directory, BLOCKS_PER_READ, |block| {
            let mut rest = block_header::verify(block)?;
            while let Some(counts) = rest.split_off(..3 * size_of::<u32>()) {
                let count = |at: usize| u32::from_le_bytes(counts.as_chunks().0[at]);
                let filter = rest.split_off(..count(2) as usize * size_of::<Word>()).ok_or_else(damaged)?;
                let filter = filter.as_chunks().0.to_vec();
                directory.segments.push(Summary {
                    first_slot: directory.slots,
                    first_block: directory.blocks,
                    filter,
                });
                directory.slots = directory.slots.saturating_add(count(0));
                directory.blocks = directory.blocks.saturating_add(count(1));
            }
            Ok(())
        })?;
        let fits = directory.segments.len() == log.ids.len() && u64::from(directory.blocks) <= log.items;
        if fits { Ok(directory) } else { Err(damaged()) }
    }

    pub fn filter_bytes(&self) -> usize {
        self.segments.iter().map(|segment| size_of_val(&segment.filter[..])).sum()
    }

    /// The slots that a segment adds.
    pub fn slots(&self, segment: usize) -> Range<usize> {
        let end = self.segments.get(segment + 1).map_or(self.slots, |next| next.first_slot);
        self.segments[segment].first_slot as usize..end as usize
    }

    /// Whether a segment lists any block.
    pub fn has_blocks(&self, segment: usize) -> bool {
        self.segments[segment].first_block
            < self.segments.get(segment + 1).map_or(self.blocks, |next| next.first_block)
    }

    /// The positions of the segments that may have any of these keys.
    pub fn segments_of_keys<'k>(&self, keys: impl Iterator<Item = &'k str>) -> Vec<usize> {
        let hashes = Vec::from_iter(keys.map(|key| hash(self.seed, key)));
        let may_have = |filter: &[Word], hash: u64| {
            let (word, bits) = place(hash, filter.len());
            filter.get(word).is_some_and(|word| u64::from_le_bytes(*word) & bits == bits)
        };
        let is_wanted = |at: &usize| hashes.iter().any(|hash| may_have(&self.segments[*at].filter, *hash));
        (0..self.segments.len()).filter(is_wanted).collect()
    }

    /// The position of the segment that lists a block.
    pub fn segment_of_block(&self, block: u32) -> usize {
        self.segments.partition_point(|segment| segment.first_block <= block).saturating_sub(1)
    }
}

#[inline]
pub fn hash(seed: u64, key: &str) -> u64 {
    XxHash3_64::oneshot_with_seed(seed, key.as_bytes())
}

/// The word of a filter that has a key, and its bits in that.
#[inline]
fn place(hash: u64, words: usize) -> (usize, u64) {
    let bits = (0..4).fold(0, |bits, at| bits | 1 << (hash >> (6 * at) & 63));
    ((((hash >> 32) * words as u64) >> 32) as usize, bits)
}
