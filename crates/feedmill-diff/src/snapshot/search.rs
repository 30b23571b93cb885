//! Searches the records of a snapshot. One thread reads the blocks, while all cores unpack and test them.

use std::collections::HashSet;

use rayon::prelude::*;

use super::bodies::{blocks_per_read, body_in, unpack};
use super::read_ahead::read_ahead;
use super::tables::slot_table::Slot;
use super::trigrams::blocks_without;
use super::{IndexEntry, Snapshot};
use crate::Result;
use crate::change::search::Search;
use crate::change::split_body;

const SLOTS_PER_JOB: usize = 4096;

impl Snapshot<'_> {
    /// Visits the key and body of each record that has the `text` or one of these `keys`, in the order in which they
    /// are stored.
    pub fn search(
        &mut self,
        text: &str,
        keys: &HashSet<String>,
        mut visit: impl FnMut(&str, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let without = blocks_without(Search::new(text).folded_text(), &self.head.log.trigrams, self.blocks)?;
        let index = &self.index;
        let is_ruled_out = Vec::from_iter(index.blocks.iter().map(|block| without.contains(&block.id)));
        let is_candidate = |search: &mut Search, (slot, entry): (usize, &IndexEntry)| {
            let key = || index.keys.get(slot as Slot);
            let is_candidate = entry.is_live()
                && (!is_ruled_out[entry.location.block as usize]
                    || search.finds_key(key())
                    || keys.contains(key()));
            is_candidate.then_some(slot as Slot)
        };
        let entries = index.entries.par_iter().enumerate().with_min_len(SLOTS_PER_JOB);
        let mut slots: Vec<_> = entries.map_init(|| Search::new(text), is_candidate).flatten_iter().collect();
        let location = |slot: &Slot| index.entry(*slot).location;
        slots.par_sort_unstable_by_key(location);
        let groups = Vec::from_iter(slots.chunk_by(|a, b| location(a).block == location(b).block));
        let blocks =
            Vec::from_iter(groups.iter().map(|group| index.blocks[location(&group[0]).block as usize]));
        let ids = Vec::from_iter(blocks.iter().map(|block| block.id));
        let per_read = 2 * blocks_per_read(&blocks);
        let (mut first, mut batch) = (0, Vec::new());
        read_ahead(self.blocks, &ids, per_read, |compressed| {
            batch.push(compressed.to_vec());
            if batch.len() < per_read && first + batch.len() < ids.len() {
                return Ok(());
            }
            let sift = |(search, text): &mut (Search, Vec<u8>), (at, compressed): (usize, &Vec<u8>)| {
                unpack(compressed, blocks[first + at], text)?;
                let mut passed = Vec::<&Slot>::new();
                for slot in groups[first + at] {
                    let key = index.keys.get(*slot);
                    let is_found =
                        search.finds(key, split_body(body_in(text, location(slot))?).0) || keys.contains(key);
                    passed.extend(is_found.then_some(slot));
                }
                Ok((if passed.is_empty() { Vec::new() } else { std::mem::take(text) }, passed))
            };
            let sifting = batch.par_iter().enumerate().with_min_len(per_read.div_ceil(8));
            let sifted: Result<Vec<_>> = sifting.map_init(|| (Search::new(text), Vec::new()), sift).collect();
            first += std::mem::take(&mut batch).len();
            for (text, passed) in sifted? {
                passed
                    .into_iter()
                    .try_for_each(|slot| visit(index.keys.get(*slot), body_in(&text, location(slot))?))?;
            }
            Ok(())
        })
    }
}
