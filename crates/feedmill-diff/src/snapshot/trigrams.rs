//! Filters that spare a search from reading most blocks of bodies.
//!
//! A block's filter has a bit set for each three bytes in a row of the folded fields that are searched. The filters are
//! stored in pages of their own, which only a search reads. A page is its version, and then the id and the filter of each
//! block. A block that has no filter is always read.

use std::collections::HashSet;

use super::block_header;
use super::read_ahead::read_ahead;
use crate::change::search::{SearchedFields, fold_value};
use crate::change::split_body;
use crate::{Blocks, Result};

/// A page of another version is ignored.
const VERSION: u8 = 1;
/// A usual block then sets a third of the bits, so that a word of six letters passes one block in a hundred.
const FILTER_BITS: u32 = 11;
const FILTER_BYTES: usize = (1 << FILTER_BITS) / 8;
const ITEM_BYTES: usize = size_of::<u64>() + FILTER_BYTES;
const PAGE_BYTES: usize = 128 << 10;
const PAGES_PER_READ: usize = 4;
/// A snapshot's first blocks get no filters, since that many are searched in a few milliseconds.
pub const UNFILTERED_BLOCKS: usize = 256;

pub struct TrigramFilter([u8; FILTER_BYTES]);

impl TrigramFilter {
    pub fn of<'a>(bodies: impl Iterator<Item = &'a [u8]>, fields: &mut SearchedFields) -> TrigramFilter {
        let (mut filter, mut folded) = ([0; FILTER_BYTES], Vec::new());
        for body in bodies {
            for value in fields.values(split_body(body).0) {
                bits(fold_value(value, &mut folded)).for_each(|(byte, bit)| filter[byte] |= bit);
            }
        }
        TrigramFilter(filter)
    }
}

/// The byte and the bit of each trigram of a text.
fn bits(text: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    text.array_windows().map(|&[a, b, c]| {
        let position = u32::from_le_bytes([a, b, c, 0]).wrapping_mul(0x9e37_79b1) >> (32 - FILTER_BITS);
        (position as usize / 8, 1 << (position % 8))
    })
}

/// Writes filters into new pages.
#[derive(Default)]
pub struct PageWriter {
    items: Vec<u8>,
    ids: Vec<u64>,
}

impl PageWriter {
    pub fn add(&mut self, block: u64, filter: &TrigramFilter, blocks: &mut dyn Blocks) -> Result<()> {
        self.items.extend(block.to_le_bytes());
        self.items.extend_from_slice(&filter.0);
        if self.items.len() >= PAGE_BYTES { self.flush(blocks) } else { Ok(()) }
    }

    /// Adds the filters in `pages` whose blocks are still `used`.
    pub fn copy(&mut self, pages: &[u64], used: &HashSet<u64>, blocks: &mut dyn Blocks) -> Result<()> {
        for ids in pages.chunks(PAGES_PER_READ) {
            for page in blocks.read(ids)? {
                let mut kept = items(&page)?.filter(|(id, _)| used.contains(id));
                kept.try_for_each(|(id, filter)| self.add(id, &filter, blocks))?;
            }
        }
        Ok(())
    }

    /// Returns the ids of the pages.
    pub fn finish(mut self, blocks: &mut dyn Blocks) -> Result<Vec<u64>> {
        self.flush(blocks).map(|()| self.ids)
    }

    fn flush(&mut self, blocks: &mut dyn Blocks) -> Result<()> {
        if !self.items.is_empty() {
            let page = [block_header::new_block(), vec![VERSION], std::mem::take(&mut self.items)].concat();
            self.ids.push(blocks.write(block_header::finish(page))?);
        }
        Ok(())
    }
}

fn items(page: &[u8]) -> Result<impl Iterator<Item = (u64, TrigramFilter)>> {
    let items = block_header::verify(page)?.strip_prefix(&[VERSION]).unwrap_or_default();
    Ok(items.as_chunks::<ITEM_BYTES>().0.iter().filter_map(|item| {
        let (id, filter) = item.split_first_chunk()?;
        Some((u64::from_le_bytes(*id), TrigramFilter(filter.try_into().ok()?)))
    }))
}

/// The ids of the blocks that `pages` show to have no searched field with this folded text.
pub fn blocks_without(text: &[u8], pages: &[u64], blocks: &mut dyn Blocks) -> Result<HashSet<u64>> {
    let wanted = Vec::from_iter(bits(text));
    let lacks = |filter: &TrigramFilter| wanted.iter().any(|(byte, bit)| filter.0[*byte] & bit == 0);
    let mut ids = HashSet::new();
    read_ahead(blocks, if wanted.is_empty() { &[] } else { pages }, PAGES_PER_READ, |page| {
        items(page).map(|items| ids.extend(items.filter(|(_, filter)| lacks(filter)).map(|(id, _)| id)))
    })?;
    Ok(ids)
}
