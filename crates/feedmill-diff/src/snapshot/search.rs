//! Goes through every record of a snapshot. One thread reads the blocks, while all cores unpack and test them.

use rayon::prelude::*;

use super::Snapshot;
use super::bodies::{blocks_per_read, body_in, unpack};
use super::read_ahead::read_ahead;
use super::tables::slot_table::Slot;
use crate::Result;

impl Snapshot<'_> {
    /// Visits the key and body of each record that passes a test, in the order in which they are stored. Each thread
    /// makes a test of its own.
    pub fn sweep<Test: FnMut(&str, &[u8]) -> bool>(
        &mut self,
        new_test: impl Fn() -> Test + Sync + Send,
        mut visit: impl FnMut(&str, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut slots = Vec::from_iter(self.index.live().map(|(slot, _)| slot));
        let index = &self.index;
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
            let sift = |(test, text): &mut (Test, Vec<u8>), (at, compressed): (usize, &Vec<u8>)| {
                unpack(compressed, blocks[first + at], text)?;
                let mut passed = Vec::<&Slot>::new();
                for slot in groups[first + at] {
                    passed
                        .extend(test(index.keys.get(*slot), body_in(text, location(slot))?).then_some(slot));
                }
                Ok((if passed.is_empty() { Vec::new() } else { std::mem::take(text) }, passed))
            };
            let sifting = batch.par_iter().enumerate().with_min_len(per_read.div_ceil(8));
            let sifted: Result<Vec<_>> = sifting.map_init(|| (new_test(), Vec::new()), sift).collect();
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
