//! Stores the bodies of records end to end in LZ4 blocks.

use std::collections::BTreeSet;

use feedmill_model::Error;
use rayon::ThreadPool;

use super::index::{Block, BodyLocation, Index, SHORT_BODY};
use super::read_ahead::{READS_IN_MEMORY, read_ahead};
use super::tables::slot_table::Slot;
use super::trigrams::{TrigramFilter, UNFILTERED_BLOCKS};
use super::unwritten::Unwritten;
use super::{Snapshot, block_header};
use crate::Result;
use crate::change::search::SearchedFields;
use crate::context::jobs::MAX_JOB_BYTES;

/// A block that is read is held compressed, decompressed, and as its bodies.
const BLOCK_COPIES: usize = 3;
/// The decompressed size of a block. Larger blocks would compress a little better, but reading one record
/// means decompressing its whole block.
const BLOCK_LENGTH: usize = 8 << 10;
/// The first few blocks are twice as long, since a small feed's are all read together anyway.
const LONG_BLOCKS: usize = 16;
/// Short bodies get longer blocks. A scan touches nearly all of theirs anyway, and fewer blocks are read faster.
const SHORT_BODIES_BLOCK_LENGTH: usize = 32 << 10;
/// The most bodies that are read together.
pub const BATCH_BODIES: usize = 512;
/// A batch takes no further body once it has this many bytes.
pub const BATCH_BYTES: usize = 2 << 20;
/// About how much the blocks of one read decompress to.
pub const BYTES_PER_READ: usize = 96 * BLOCK_LENGTH;
/// Compressing less than this is not worth another thread.
const MIN_JOB_BYTES: usize = 128 << 10;
/// The most memory of the bodies that wait to be compressed, or are being compressed.
pub const UNWRITTEN_BYTES: usize = 3 * MAX_JOB_BYTES;
/// The estimated cost of storing a block, in bytes. It counts as waste, so that many tiny blocks get merged.
const BLOCK_OVERHEAD: u64 = 256;

/// The sizes of the stored bodies, which decide how much memory it takes to read them.
#[derive(Clone, Copy)]
pub struct BodySizes {
    total: usize,
    mean: usize,
    usual_block: usize,
    largest_block: usize,
}

impl BodySizes {
    pub fn new(index: &Index) -> BodySizes {
        let lengths = index.blocks.iter().map(|block| block.length as usize);
        let total = lengths.clone().sum();
        let largest_block = lengths.max().unwrap_or(0);
        let usual_block = usual_block(total, index.blocks.len());
        BodySizes { total, mean: total / index.entries.len().max(1), usual_block, largest_block }
    }

    /// The memory for reading `count` bodies in batches.
    pub fn read_memory(self, count: usize) -> usize {
        let batch = count.min(BATCH_BODIES);
        let usual = (batch * self.usual_block).min(READS_IN_MEMORY * BYTES_PER_READ);
        let blocks = self.total.min(usual + batch.min(LONG_BLOCKS) * BLOCK_LENGTH);
        blocks + BATCH_BYTES.min(batch * self.mean) + count.min(1) * BLOCK_COPIES * self.largest_block
    }
}

/// The length of a usual one among `count` blocks of `total` bytes.
fn usual_block(total: usize, count: usize) -> usize {
    (total / count.max(1)).clamp(BLOCK_LENGTH, SHORT_BODIES_BLOCK_LENGTH)
}

/// Bodies that were read, in the order that they were asked for.
pub struct Bodies {
    bytes: Vec<u8>,
    starts: Vec<usize>,
}

impl Bodies {
    pub fn get(&self, index: usize) -> &[u8] {
        &self.bytes[self.starts[index]..self.starts[index + 1]]
    }
}

impl Snapshot<'_> {
    pub fn write_body(&mut self, body: &[u8]) -> Result<BodyLocation> {
        if self.is_trial {
            return Ok(BodyLocation::default());
        }
        let longest = match body.len() {
            ..SHORT_BODY => SHORT_BODIES_BLOCK_LENGTH,
            _ if self.index.blocks.len() < LONG_BLOCKS => 2 * BLOCK_LENGTH,
            _ => BLOCK_LENGTH,
        };
        if self.open_length() + body.len() > longest {
            self.close_block();
            if self.unwritten.closed_bytes() >= MAX_JOB_BYTES {
                self.compress(None)?;
            }
        }
        let block = self.index.blocks.len() as u32;
        let offset = self.open_length() as u16;
        let start = self.unwritten.text.len();
        self.unwritten.text.extend_from_slice(body);
        self.unwritten.bodies.extend(self.is_searched.then_some(start..start + body.len()));
        Ok(BodyLocation { block, offset, length: body.len() as u32 })
    }

    /// Has `pool` compress the blocks that are full, if there are enough.
    pub fn compress_ahead(&mut self, pool: &ThreadPool) -> Result<()> {
        if self.unwritten.closed_bytes() < MIN_JOB_BYTES { Ok(()) } else { self.compress(Some(pool)) }
    }

    /// Stores every body so far.
    pub fn store_bodies(&mut self) -> Result<()> {
        self.close_block();
        self.compress(None)
    }

    fn open_length(&self) -> usize {
        self.unwritten.text.len() - self.unwritten.closed_bytes()
    }

    fn close_block(&mut self) {
        let range = self.unwritten.closed_bytes()..self.unwritten.text.len();
        if !range.is_empty() {
            // It gets its id when it is stored.
            self.index.blocks.push(Block { id: 0, length: range.len() as u32 });
            self.unwritten.closed.push((self.index.blocks.len() - 1, range));
        }
    }

    fn compress(&mut self, pool: Option<&ThreadPool>) -> Result<()> {
        let bytes = self.unwritten.closed_bytes();
        let Unwritten { text, closed, bodies, jobs, filters } = &mut self.unwritten;
        let mut open = Vec::with_capacity(pool.map_or(0, |_| text.len()));
        open.extend_from_slice(&text[bytes..]);
        let text = std::mem::replace(text, open);
        let closed = std::mem::take(closed);
        let closed_bodies = Vec::from_iter(bodies.drain(..bodies.partition_point(|body| body.start < bytes)));
        bodies.iter_mut().for_each(|body| *body = body.start - bytes..body.end - bytes);
        let is_filtered = self.is_searched && self.index.blocks.len() > UNFILTERED_BLOCKS;
        let job = move || {
            let (mut bodies, mut fields) = (closed_bodies.into_iter().peekable(), SearchedFields::default());
            Vec::from_iter(closed.into_iter().map(|(position, block)| {
                let own = std::iter::from_fn(|| bodies.next_if(|body| body.start < block.end));
                let filter = is_filtered.then(|| TrigramFilter::of(own.map(|body| &text[body]), &mut fields));
                (position, compressed(&text[block]), filter)
            }))
        };
        jobs.run(pool, bytes, job, |blocks| {
            for (position, data, filter) in blocks {
                let id = self.blocks.write(data)?;
                self.index.blocks[position].id = id;
                filter.map_or(Ok(()), |filter| filters.add(id, &filter, self.blocks))?;
            }
            Ok(())
        })
    }

    /// Starts to read the blocks that [`read_bodies`](Self::read_bodies) will first need for these bodies.
    pub fn prefetch_bodies(&mut self, locations: &[BodyLocation]) {
        let positions = BTreeSet::from_iter(locations.iter().map(|location| location.block as usize));
        let blocks = Vec::from_iter(positions.into_iter().map(|position| self.index.blocks[position]));
        let ids = Vec::from_iter(blocks.iter().take(blocks_per_read(&blocks)).map(|block| block.id));
        self.blocks.prefetch(&ids);
    }

    /// Reads bodies from stored blocks.
    pub fn read_bodies(&mut self, locations: &[BodyLocation]) -> Result<Bodies> {
        let mut starts = vec![0];
        locations
            .iter()
            .for_each(|location| starts.push(starts[starts.len() - 1] + location.length as usize));
        let mut bytes = vec![0; starts[locations.len()]];
        let mut order: Vec<(_, usize)> = locations.iter().copied().zip(0..).collect();
        order.sort_unstable();
        let groups = || order.chunk_by(|a, b| a.0.block == b.0.block);
        let blocks = Vec::from_iter(groups().map(|group| self.index.blocks[group[0].0.block as usize]));
        let ids = Vec::from_iter(blocks.iter().map(|block| block.id));
        let mut groups = groups().zip(&blocks);
        let mut text = Vec::new();
        read_ahead(self.blocks, &ids, blocks_per_read(&blocks), |compressed| {
            let (group, block) = groups.next().ok_or_else(damaged)?;
            unpack(compressed, *block, &mut text)?;
            for (location, at) in group {
                bytes[starts[*at]..starts[*at + 1]].copy_from_slice(body_in(&text, *location)?);
            }
            Ok(())
        })?;
        Ok(Bodies { bytes, starts })
    }

    /// Visits the body of each slot in turn, reading a batch of them at a time.
    pub fn for_each_body(
        &mut self,
        mut slots: &[Slot],
        mut visit: impl FnMut(&mut Self, Slot, &[u8]) -> Result<()>,
    ) -> Result<()> {
        while !slots.is_empty() {
            let mut bytes = 0;
            let fits = |location: &BodyLocation| {
                let before = bytes;
                bytes += location.length as usize;
                before < BATCH_BYTES
            };
            let locations = slots.iter().take(BATCH_BODIES).map(|slot| self.index.entry(*slot).location);
            let locations: Vec<_> = locations.take_while(fits).collect();
            let bodies = self.read_bodies(&locations)?;
            let batch;
            (batch, slots) = slots.split_at(locations.len());
            for (index, slot) in batch.iter().enumerate() {
                visit(self, *slot, bodies.get(index))?;
            }
        }
        Ok(())
    }

    /// Orders slots so that each block is read once.
    pub fn sort_by_location(&self, slots: &mut [Slot]) {
        slots.sort_unstable_by_key(|slot| self.index.entry(*slot).location);
    }

    /// The slots of all records, in that order.
    pub fn live_by_location(&self) -> Vec<Slot> {
        let mut slots = Vec::from_iter(self.index.live_slots());
        self.sort_by_location(&mut slots);
        slots
    }

    /// Keeps the wasted bytes under half of the live ones, by moving the bodies out of the emptiest blocks.
    /// It stops just below that limit, so that the work is spread evenly over scans.
    pub(super) fn compact(&mut self) -> Result<()> {
        let usage = self.index.usage();
        let waste = |block: usize| {
            u64::from(self.index.blocks[block].length).saturating_sub(usage[block]) + BLOCK_OVERHEAD
        };
        let mut used: Vec<usize> = (0..usage.len()).filter(|block| usage[*block] > 0).collect();
        let live: u64 = usage.iter().sum();
        let mut wasted: u64 = used.iter().map(|block| waste(*block)).sum();
        if wasted <= live / 2 + 8 * BLOCK_OVERHEAD {
            return Ok(());
        }
        used.sort_by_key(|block| usage[*block] * 1024 / waste(*block));
        let mut is_moved = vec![false; usage.len()];
        for block in used {
            is_moved[block] = wasted > live / 100 * 47;
            wasted -= waste(block);
        }
        let moved = self.index.live().filter(|(_, entry)| is_moved[entry.location.block as usize]);
        let mut slots: Vec<_> = moved.map(|(slot, _)| slot).collect();
        self.sort_by_location(&mut slots);
        self.for_each_body(&slots, |snapshot, slot, body| {
            snapshot.index.edit(slot).location = snapshot.write_body(body)?;
            Ok(())
        })?;
        self.store_bodies()
    }
}

pub(super) fn blocks_per_read(blocks: &[Block]) -> usize {
    let lengths = || blocks.iter().map(|block| block.length as usize);
    // A body may be far longer than a usual block.
    let length = usual_block(lengths().sum(), blocks.len()).max(lengths().max().unwrap_or(0) / 8);
    (BYTES_PER_READ / length).max(1)
}

pub(super) fn unpack(compressed: &[u8], block: Block, text: &mut Vec<u8>) -> Result<()> {
    text.resize(block.length as usize, 0);
    let length = lz4_flex::block::decompress_into(block_header::verify(compressed)?, text);
    if length.is_ok_and(|length| length == text.len()) { Ok(()) } else { Err(damaged()) }
}

#[inline]
pub(super) fn body_in(text: &[u8], BodyLocation { offset, length, .. }: BodyLocation) -> Result<&[u8]> {
    text.get(offset as usize..offset as usize + length as usize).ok_or_else(damaged)
}

fn damaged() -> Error {
    block_header::corrupt("a block cannot be unpacked")
}

fn compressed(bodies: &[u8]) -> Vec<u8> {
    block_header::finish([block_header::new_block(), lz4_flex::block::compress(bodies)].concat())
}
