//! Stores the bodies of records end to end in LZ4 blocks.

use super::index::{Block, BodyLocation, Index};
use super::read_ahead::{READS_IN_MEMORY, read_ahead};
use super::tables::slot_table::Slot;
use super::{Snapshot, block_header};
use crate::Result;

/// A block that is read is held compressed, decompressed, and as its bodies.
const BLOCK_COPIES: usize = 3;
/// The decompressed size of a block. Larger blocks would compress a little better, but reading one record
/// means decompressing its whole block.
const BLOCK_LENGTH: usize = 8 << 10;
/// The first few blocks are twice as long, since a small feed's are all read together anyway.
const LONG_BLOCKS: usize = 16;
/// The most bodies that are read together.
pub const BATCH_BODIES: usize = 512;
/// A batch takes no further body once it has this many bytes.
pub const BATCH_BYTES: usize = 2 << 20;
const BLOCKS_PER_READ: usize = 96;
/// The estimated cost of storing a block, in bytes. It counts as waste, so that many tiny blocks get merged.
const BLOCK_OVERHEAD: u64 = 256;

/// The sizes of the stored bodies, which decide how much memory it takes to read them.
#[derive(Clone, Copy)]
pub struct BodySizes {
    total: usize,
    mean: usize,
    largest_block: usize,
}

impl BodySizes {
    pub fn new(index: &Index) -> BodySizes {
        let lengths = index.blocks.iter().map(|block| block.length as usize);
        let total = lengths.clone().sum();
        let largest_block = lengths.max().unwrap_or(0);
        BodySizes { total, mean: total / index.entries.len().max(1), largest_block }
    }

    /// The memory for reading `count` bodies in batches.
    pub fn read_memory(self, count: usize) -> usize {
        let batch = count.min(BATCH_BODIES);
        let blocks = self.total.min(
            batch.min(READS_IN_MEMORY * BLOCKS_PER_READ) * BLOCK_LENGTH
                + batch.min(LONG_BLOCKS) * BLOCK_LENGTH,
        );
        blocks + BATCH_BYTES.min(batch * self.mean) + count.min(1) * BLOCK_COPIES * self.largest_block
    }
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
        let longest = if self.index.blocks.len() < LONG_BLOCKS { 2 * BLOCK_LENGTH } else { BLOCK_LENGTH };
        if self.open_block.len() + body.len() > longest {
            self.close_block()?;
        }
        let block = self.index.blocks.len() as u32;
        let offset = self.open_block.len() as u16;
        self.open_block.extend_from_slice(body);
        Ok(BodyLocation { block, offset, length: body.len() as u32 })
    }

    pub(super) fn close_block(&mut self) -> Result<()> {
        if self.open_block.is_empty() {
            return Ok(());
        }
        let mut data = block_header::new_block();
        data.extend_from_slice(&lz4_flex::block::compress(&self.open_block));
        let id = self.blocks.write(block_header::finish(data))?;
        self.index.blocks.push(Block { id, length: self.open_block.len() as u32 });
        self.open_block.clear();
        Ok(())
    }

    /// Reads bodies from closed blocks.
    pub fn read_bodies(&mut self, locations: &[BodyLocation]) -> Result<Bodies> {
        let mut starts = vec![0];
        locations
            .iter()
            .for_each(|location| starts.push(starts[starts.len() - 1] + location.length as usize));
        let mut bytes = vec![0; starts[locations.len()]];
        let mut order: Vec<_> = locations.iter().copied().zip(0..).collect();
        order.sort_unstable();
        let groups = || order.chunk_by(|a, b| a.0.block == b.0.block);
        let ids: Vec<_> = groups().map(|group| self.index.blocks[group[0].0.block as usize].id).collect();
        let mut groups = groups();
        let mut decompressed = Vec::new();
        let damaged = || block_header::corrupt("a block cannot be unpacked");
        read_ahead(self.blocks, &ids, BLOCKS_PER_READ, |compressed| {
            let group = groups.next().ok_or_else(damaged)?;
            decompressed.resize(self.index.blocks[group[0].0.block as usize].length as usize, 0);
            let length =
                lz4_flex::block::decompress_into(block_header::verify(compressed)?, &mut decompressed);
            length.ok().filter(|length| *length == decompressed.len()).ok_or_else(damaged)?;
            for &(BodyLocation { offset, length, .. }, index) in group {
                let body = decompressed
                    .get(offset as usize..offset as usize + length as usize)
                    .ok_or_else(damaged)?;
                bytes[starts[index]..starts[index + 1]].copy_from_slice(body);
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
        self.close_block()
    }
}
