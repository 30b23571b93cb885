//! A batch of changes that are not written yet.
//!
//! An update needs the record's old body, and old bodies are read from storage in batches. An update
//! therefore waits until its batch is read, and the changes after it wait too, to keep the order.

use std::ops::Range;

use feedmill_read::EntryHashes;

use crate::snapshot::tables::slot_table::Slot;
use crate::snapshot::{BATCH_BODIES, BATCH_BYTES, BYTES_PER_READ, BodyLocation, Index, IndexEntry};

#[derive(Clone, Copy)]
pub enum PendingOp {
    Added {
        is_backfill: bool,
    },
    /// It has what the index had before, which a held change puts back. The new body is not stored yet, since it may
    /// turn out to equal the old one.
    Updated {
        old: IndexEntry,
        old_content: u64,
        old_hashes: EntryHashes,
    },
    /// A stored record that `where` or `required` now drops. Only the guards see it.
    Dropped {
        old: BodyLocation,
    },
}

#[derive(Default)]
pub struct PendingBatch {
    /// Each change, with the range of its new body in `bodies`.
    changes: Vec<(PendingOp, Slot, Range<usize>)>,
    bodies: Vec<u8>,
    /// The locations of the old bodies, and about how long their blocks are.
    wanted: Vec<BodyLocation>,
    block_bytes: usize,
}

impl PendingBatch {
    pub fn push(&mut self, op: PendingOp, slot: Slot, body: &[u8], index: &Index) {
        let start = self.bodies.len();
        self.bodies.extend_from_slice(body);
        self.changes.push((op, slot, start..self.bodies.len()));
        if let PendingOp::Updated { old: IndexEntry { location: old, .. }, .. } | PendingOp::Dropped { old } =
            op
        {
            if self.wanted.last().is_none_or(|last| last.block != old.block) {
                self.block_bytes += index.blocks[old.block as usize].length as usize;
            }
            self.wanted.push(old);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// Whether it has enough for one read. Two batches are in memory at once.
    pub fn is_full(&self) -> bool {
        self.changes.len() >= BATCH_BODIES
            || self.block_bytes >= BYTES_PER_READ / 8 * 7
            || self.bodies.len() >= BATCH_BYTES / 2
    }

    pub fn needs_bodies(&self) -> bool {
        !self.wanted.is_empty()
    }

    /// The old bodies, in the order of the changes that need them.
    pub fn wanted(&self) -> &[BodyLocation] {
        &self.wanted
    }

    pub fn changes(&self) -> impl Iterator<Item = (PendingOp, Slot, &[u8])> {
        self.changes.iter().map(|(op, slot, body)| (*op, *slot, &self.bodies[body.clone()]))
    }

    pub fn clear(&mut self) {
        self.changes.clear();
        self.bodies.clear();
        self.wanted.clear();
        self.block_bytes = 0;
    }
}
