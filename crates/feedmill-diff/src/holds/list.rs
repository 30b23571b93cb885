//! The list of held changes as it is stored, in LZ4 blocks.
//!
//! A block starts with its length once it is decompressed. Each change in it is its group's position, its two hashes,
//! its former values and any entry hashes, each list after its length, and then its JSON after its length.

use std::collections::HashMap;

use feedmill_model::{HoldScope, MAX_PROBLEMS};
use feedmill_read::EntryHashes;
use twox_hash::XxHash3_64;

use super::totals::TotalsCounter;
use crate::matching::counter::shown_key;
use crate::snapshot::entry_hashes::{from_stored, to_stored};
use crate::snapshot::{Group, HeldBlock, HeldList, Terms, block_header};
use crate::{Blocks, Change, Result};

const BLOCK_LENGTH: usize = 256 << 10;

/// One held change.
#[derive(Clone, Copy)]
pub struct HeldChange<'a> {
    pub json: &'a [u8],
    /// The hash of the key and of the value that is in doubt.
    pub cause: u64,
    /// The hash of the whole change.
    pub content: u64,
    /// What [`FormerValues`](super::FormerValues) must learn if the change is released.
    pub former: &'a [u64],
    pub entry_hashes: Option<EntryHashes>,
}

impl<'a> HeldChange<'a> {
    pub fn change(&self, key_buffer: &'a mut String) -> Result<Change<'a>> {
        Change::parse(self.json, key_buffer).ok_or_else(damaged)
    }
}

pub struct ListWriter {
    list: HeldList,
    totals: TotalsCounter,
    /// The position of each group, by the JSON of its terms.
    positions: HashMap<String, u32>,
    last_group: u32,
    block: Vec<u8>,
    changes: u32,
    /// The earlier list's blocks that have not been kept so far.
    earlier: HashMap<u64, Vec<u64>>,
}

impl ListWriter {
    /// The most memory that writing a list and reading another take, besides their longest changes.
    pub const MEMORY: usize = 6 * BLOCK_LENGTH;

    pub fn new(earlier: &HeldList) -> ListWriter {
        let mut by_hash: HashMap<u64, Vec<u64>> = HashMap::new();
        earlier.blocks.iter().for_each(|block| by_hash.entry(block.hash).or_default().push(block.id));
        let list = HeldList::default();
        let positions = HashMap::new();
        ListWriter {
            list,
            totals: TotalsCounter::default(),
            positions,
            last_group: 0,
            block: Vec::new(),
            changes: 0,
            earlier: by_hash,
        }
    }

    pub fn add(&mut self, key: &str, item: HeldChange, terms: &Terms, blocks: &mut dyn Blocks) -> Result<()> {
        let group = self.group(terms);
        self.list.groups[group as usize].changes += 1;
        self.totals.add(item.json, terms.is_rejected);
        let sample = match terms.scope {
            HoldScope::Scan => None,
            HoldScope::Record => Some(&mut self.list.record_keys),
            HoldScope::Removals => Some(&mut self.list.removal_keys),
        };
        sample
            .filter(|sample| sample.len() < MAX_PROBLEMS)
            .into_iter()
            .for_each(|it| it.push(shown_key(key)));

        let hashes = item.entry_hashes.map(to_stored);
        self.block.extend(group.to_le_bytes());
        self.block.extend([item.cause, item.content].map(u64::to_le_bytes).as_flattened());
        for numbers in [item.former, hashes.as_ref().map_or(&[][..], |hashes| hashes)] {
            self.block.extend((numbers.len() as u32).to_le_bytes());
            self.block.extend(numbers.iter().flat_map(|number| number.to_le_bytes()));
        }
        self.block.extend((item.json.len() as u32).to_le_bytes());
        self.block.extend_from_slice(item.json);
        self.changes += 1;
        if self.block.len() >= BLOCK_LENGTH { self.close_block(blocks) } else { Ok(()) }
    }

    pub fn is_empty(&self) -> bool {
        self.list.groups.is_empty()
    }

    /// Returns the list, and adds the earlier list's blocks that it does not have to `dropped`.
    pub fn finish(mut self, blocks: &mut dyn Blocks, dropped: &mut Vec<u64>) -> Result<HeldList> {
        self.close_block(blocks)?;
        dropped.extend(self.earlier.into_values().flatten());
        Ok(HeldList { totals: self.totals.finish(), ..self.list })
    }

    fn group(&mut self, terms: &Terms) -> u32 {
        let groups = &mut self.list.groups;
        if groups.get(self.last_group as usize).is_none_or(|last| last.terms != *terms) {
            let json = serde_json::to_string(terms).expect("terms have only text keys");
            self.last_group = *self.positions.entry(json).or_insert_with(|| {
                groups.push(Group { terms: terms.clone(), changes: 0 });
                groups.len() as u32 - 1
            });
        }
        self.last_group
    }

    fn close_block(&mut self, blocks: &mut dyn Blocks) -> Result<()> {
        if self.block.is_empty() {
            return Ok(());
        }
        let hash = XxHash3_64::oneshot(&self.block);
        let id = match self.earlier.get_mut(&hash).and_then(Vec::pop) {
            Some(id) => id,
            None => {
                let mut data = block_header::new_block();
                data.extend(lz4_flex::block::compress_prepend_size(&self.block));
                blocks.write(block_header::finish(data))?
            }
        };
        self.list.blocks.push(HeldBlock { id, changes: std::mem::take(&mut self.changes), hash });
        self.block.clear();
        Ok(())
    }
}

/// Reads a list one change at a time. It borrows the blocks only for each step, so that its caller can write to them.
pub struct ListReader<'a> {
    list: &'a HeldList,
    next_block: usize,
    block: Vec<u8>,
    at: usize,
    former: Vec<u64>,
}

impl<'a> ListReader<'a> {
    pub fn new(list: &'a HeldList) -> ListReader<'a> {
        ListReader { list, next_block: 0, block: Vec::new(), at: 0, former: Vec::new() }
    }

    /// Passes over whole blocks of up to `count` changes, and returns how many changes that were.
    pub fn skip_blocks(&mut self, count: usize) -> usize {
        let mut skipped = 0;
        while let Some(block) = self.list.blocks.get(self.next_block)
            && skipped + block.changes as usize <= count
        {
            skipped += block.changes as usize;
            self.next_block += 1;
        }
        skipped
    }

    /// The next change, with the position of its group and that group's terms.
    pub fn next(&mut self, blocks: &mut dyn Blocks) -> Result<Option<(HeldChange<'_>, u32, &'a Terms)>> {
        if self.at == self.block.len() {
            let Some(block) = self.list.blocks.get(self.next_block) else { return Ok(None) };
            let data = blocks.read(&[block.id])?.pop().unwrap_or_default();
            let unpacked = lz4_flex::block::decompress_size_prepended(block_header::verify(&data)?);
            self.block = unpacked.map_err(|_| damaged())?;
            self.at = 0;
            self.next_block += 1;
        }
        let mut rest = &self.block[self.at..];
        let (item, group) = decode(&mut rest, &mut self.former).ok_or_else(damaged)?;
        self.at = self.block.len() - rest.len();
        Ok(Some((item, group, &self.list.groups.get(group as usize).ok_or_else(damaged)?.terms)))
    }
}

fn decode<'a>(rest: &mut &'a [u8], former: &'a mut Vec<u64>) -> Option<(HeldChange<'a>, u32)> {
    let small = |rest: &mut &[u8]| Some(u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?));
    let numbers = |rest: &mut &'a [u8], count: u32| {
        Some(
            rest.split_off(..8 * count as usize)?
                .as_chunks()
                .0
                .iter()
                .map(|bytes| u64::from_le_bytes(*bytes)),
        )
    };
    let group = small(rest)?;
    let mut hashes = numbers(rest, 2)?;
    let cause = hashes.next()?;
    let content = hashes.next()?;
    let count = small(rest)?;
    former.clear();
    former.extend(numbers(rest, count)?);
    let count = small(rest)?;
    let entry_hashes = Vec::from_iter(numbers(rest, count)?).try_into().ok().map(from_stored);
    let length = small(rest)?;
    let json = rest.split_off(..length as usize)?;
    Some((HeldChange { json, cause, content, former, entry_hashes }, group))
}

fn damaged() -> feedmill_model::Error {
    block_header::corrupt("its held changes cannot be read")
}
