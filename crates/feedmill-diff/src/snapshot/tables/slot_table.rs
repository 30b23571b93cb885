//! A hash table of slots, whose keys are kept elsewhere.
//!
//! A feed has two of these, and they decide its memory. So a cell is four bytes, with some bits of the hash above the
//! slot, and the table has any size. hashbrown's would take up to twice as much, since its size is a power of two.
//!
//! The cells of a bucket fill from its start, and are compared all at once. Probing them one by one would cost a
//! mispredicted branch for most slots, which is several times the rest of the work.

/// A record's position in an index.
pub type Slot = u32;

/// Stands for the slot in the log of an entry that has none.
pub const NOT_STORED: Slot = Slot::MAX;

/// It is not zero, since zeroed memory would take two page faults: one to be read, and one to be written.
const EMPTY: u32 = u32::MAX;

/// How many buckets are fetched from memory together.
pub const BATCH: usize = 128;

const BUCKET_CELLS: usize = 16;

/// One line of the cache.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Bucket([u32; BUCKET_CELLS]);

#[derive(Default)]
pub struct SlotTable {
    buckets: Vec<Bucket>,
    slot_mask: u32,
    capacity: usize,
}

impl SlotTable {
    /// A table for the slots below `capacity`.
    pub fn new(capacity: usize) -> SlotTable {
        let slot_mask = u32::MAX >> (capacity as u32 | 1).leading_zeros();
        let buckets = vec![Bucket([EMPTY; BUCKET_CELLS]); bucket_count(capacity)];
        SlotTable { buckets, slot_mask, capacity }
    }

    pub fn memory(capacity: usize) -> usize {
        bucket_count(capacity) * size_of::<Bucket>()
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The slot with this hash for which `is_it` holds.
    #[inline]
    pub fn find(&self, hash: u64, is_it: impl Fn(Slot) -> bool) -> Option<Slot> {
        self.search(hash, is_it).ok()
    }

    /// Enters a slot, unless there is one with this hash for which `is_same` holds. Returns whether it did.
    #[inline]
    pub fn insert(&mut self, hash: u64, slot: Slot, is_same: impl Fn(Slot) -> bool) -> bool {
        let Err((bucket, cell)) = self.search(hash, is_same) else { return false };
        self.set(bucket, cell, hash, slot);
        true
    }

    /// Brings the buckets of these hashes into the cache. The reads do not depend on each other, so the CPU overlaps
    /// their misses.
    #[inline]
    pub fn prefetch(&self, hashes: impl Iterator<Item = u64>) {
        let first_cell = |hash| self.buckets.get(self.home(hash)).map_or(0, |bucket| bucket.0[0]);
        std::hint::black_box(hashes.fold(0, |all, hash| all ^ first_cell(hash)));
    }

    /// Enters each slot under its hash, and passes one that is the same as an earlier one to `repeated` instead.
    pub fn insert_all(
        &mut self,
        slots: impl Iterator<Item = (u64, Slot)>,
        is_same: impl Fn(Slot, Slot) -> bool,
        mut repeated: impl FnMut(Slot),
    ) {
        in_batches(slots, |batch| {
            self.prefetch(batch.iter().map(|(hash, _)| *hash));
            for &(hash, slot) in batch {
                if !self.insert(hash, slot, |other| is_same(slot, other)) {
                    repeated(slot);
                }
            }
        });
    }

    /// A table of slots that are hardly ever the same, which is filled faster than by `insert_all`.
    ///
    /// A bucket with room is written without being read, so the CPU need not wait for it. Only a full one is searched,
    /// which keeps many copies from slowing lookups. A lookup finds the first of the copies.
    pub fn of_distinct(
        capacity: usize,
        slots: impl Iterator<Item = (u64, Slot)>,
        is_same: impl Fn(Slot, Slot) -> bool,
    ) -> SlotTable {
        let mut table = SlotTable::new(capacity);
        let mut used = vec![0_u8; table.buckets.len()];
        in_batches(slots, |batch| {
            for &(hash, slot) in batch {
                let home = table.home(hash);
                let found = match usize::from(used[home]) {
                    cell @ ..BUCKET_CELLS => Err((home, cell)),
                    _ => table.search(hash, |other| is_same(slot, other)),
                };
                if let Err((bucket, cell)) = found {
                    table.set(bucket, cell, hash, slot);
                    used[bucket] += 1;
                }
            }
        });
        table
    }

    /// The lowest slot in the hash's own bucket that may have it, or else any number. This does not branch, so the
    /// CPU can wait for many buckets at once.
    #[inline]
    pub fn guess(&self, hash: u64) -> Slot {
        let Some(Bucket(cells)) = self.buckets.get(self.home(hash)) else { return 0 };
        let tag = hash as u32 & !self.slot_mask;
        cells.iter().fold(u32::MAX, |least, cell| least.min(cell ^ tag))
    }

    #[inline(always)]
    fn set(&mut self, bucket: usize, cell: usize, hash: u64, slot: Slot) {
        assert!((slot as usize) < self.capacity, "a table is made large enough for its slots");
        self.buckets[bucket].0[cell] = hash as u32 & !self.slot_mask | slot;
    }

    /// Whether each slot below `count` is in the table.
    pub fn members(&self, count: usize) -> Vec<bool> {
        let mut is_member = vec![false; count];
        for cell in self.buckets.iter().flat_map(|bucket| bucket.0).filter(|cell| *cell != EMPTY) {
            is_member[(cell & self.slot_mask) as usize] = true;
        }
        is_member
    }

    #[inline(always)]
    fn home(&self, hash: u64) -> usize {
        (((hash >> 32) * self.buckets.len() as u64) >> 32) as usize
    }

    /// The slot, or else the bucket and the empty cell at which the search ended.
    #[inline(always)]
    fn search(&self, hash: u64, is_it: impl Fn(Slot) -> bool) -> Result<Slot, (usize, usize)> {
        let has_tag = |cell: &u32| (cell ^ hash as u32) & !self.slot_mask == 0;
        let mut at = self.home(hash);
        while let Some(Bucket(cells)) = self.buckets.get(at) {
            // One sum counts both the used cells and those with the tag, which compiles to a few vector instructions.
            let counts: u32 =
                cells.iter().map(|cell| u32::from(*cell != EMPTY) + (u32::from(has_tag(cell)) << 8)).sum();
            let used = (counts & 0xff) as usize;
            if counts > 0xff {
                let mut tagged =
                    cells[..used].iter().filter(|cell| has_tag(cell)).map(|cell| cell & self.slot_mask);
                if let Some(slot) = tagged.find(|slot| is_it(*slot)) {
                    return Ok(slot);
                }
            }
            if used < BUCKET_CELLS {
                return Err((at, used));
            }
            at = if at + 1 == self.buckets.len() { 0 } else { at + 1 };
        }
        Err((0, 0))
    }
}

/// A quarter of the cells stay empty, which keeps a search short and always ends it.
fn bucket_count(capacity: usize) -> usize {
    (capacity + capacity.div_ceil(3)).div_ceil(BUCKET_CELLS)
}

/// Hashing a batch first leaves a short loop for entering it, in which the CPU can have more cache misses under way.
#[inline(always)]
fn in_batches(mut slots: impl Iterator<Item = (u64, Slot)>, mut enter: impl FnMut(&[(u64, Slot)])) {
    let mut batch = Vec::with_capacity(BATCH);
    loop {
        batch.clear();
        batch.extend(slots.by_ref().take(BATCH));
        if batch.is_empty() {
            return;
        }
        enter(&batch);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_of_many_copies_is_found_and_so_is_every_slot_that_overflows_its_bucket() {
        // All hashes have the same bucket and tag. The slots from 100 on are copies of slot 3.
        let value = |slot: Slot| if slot < 100 { slot } else { 3 };
        let slots = (0..1000).map(|slot| (0, slot));
        let table = SlotTable::of_distinct(1000, slots, |one, other| value(one) == value(other));
        for wanted in 0..100 {
            assert_eq!(table.find(0, |slot| value(slot) == wanted), Some(wanted));
        }
        assert_eq!(table.members(1000).iter().filter(|is_member| **is_member).count(), 100);
        assert_eq!(table.guess(0), 0);
    }
}
