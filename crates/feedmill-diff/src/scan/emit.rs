//! Writes a scan's additions and updates in feed order.
//!
//! An update needs the record's old body, and old bodies are read from storage in batches. An update
//! therefore waits until its batch is read, and the changes after it wait too, to keep the order.

use std::ops::Range;

use super::entry_changed::entry_changed;
use crate::Result;
use crate::change::{Change, ChangeWriter, Op, split_body};
use crate::guards::FieldGuards;
use crate::previous::{write_previous, write_previous_watched};
use crate::slot_table::Slot;
use crate::snapshot::{BATCH_BODIES, BATCH_BYTES, Location, Snapshot};

#[derive(Clone, Copy)]
pub enum PendingOp {
    Added {
        is_backfill: bool,
    },
    Updated {
        old: Location,
        /// Whether the old body is as the first release stored it.
        is_of_first_release: bool,
    },
    /// A stored record that `where` or `required` now drops. Only the guards see it.
    Dropped {
        old: Location,
    },
}

pub struct Emitter<'a> {
    pub changes: &'a mut dyn ChangeWriter,
    /// The guards that watch fields, if there are any.
    pub guards: Option<FieldGuards<'a>>,
    /// The changes that are not written yet, each with the range of its new body in `bodies`.
    waiting: Vec<(PendingOp, Slot, Range<usize>)>,
    bodies: Vec<u8>,
    /// The locations of the old bodies that the waiting updates need.
    wanted: Vec<Location>,
    wanted_bytes: usize,
    /// A reused buffer for the `previous` object of an update.
    previous: Vec<u8>,
    pub added: u64,
    pub updated: u64,
}

impl<'a> Emitter<'a> {
    pub fn new(changes: &'a mut dyn ChangeWriter, guards: Option<FieldGuards<'a>>) -> Self {
        let (waiting, bodies, wanted, previous) = Default::default();
        Emitter { changes, guards, waiting, bodies, wanted, wanted_bytes: 0, previous, added: 0, updated: 0 }
    }

    pub fn push(&mut self, op: PendingOp, slot: Slot, body: &[u8], snapshot: &mut Snapshot) -> Result<()> {
        let start = self.bodies.len();
        self.bodies.extend_from_slice(body);
        self.waiting.push((op, slot, start..self.bodies.len()));
        if let PendingOp::Updated { old, .. } | PendingOp::Dropped { old } = op {
            self.wanted.push(old);
            self.wanted_bytes += old.length as usize;
        }
        let is_full =
            self.wanted.len() >= BATCH_BODIES || self.wanted_bytes.max(self.bodies.len()) >= BATCH_BYTES;
        if is_full || self.wanted.is_empty() { self.flush(snapshot) } else { Ok(()) }
    }

    pub fn flush(&mut self, snapshot: &mut Snapshot) -> Result<()> {
        let old = (!self.wanted.is_empty()).then(|| snapshot.read_bodies(&self.wanted)).transpose()?;
        let mut olds = old.iter().flat_map(|old| (0..self.wanted.len()).map(|index| old.get(index)));
        for (op, slot, body) in self.waiting.drain(..) {
            let (key, body) = (snapshot.index.keys.get(slot), &self.bodies[body]);
            match op {
                PendingOp::Added { is_backfill } => {
                    self.added += 1;
                    self.changes.write(Change::added(key, body, is_backfill))?;
                }
                PendingOp::Updated { .. } | PendingOp::Dropped { .. } => {
                    let (old, old_entry) =
                        split_body(olds.next().expect("each update has its old body read"));
                    let change = Change::new(Op::Updated, key, body);
                    self.previous.clear();
                    let differs = match &mut self.guards {
                        None => write_previous(old, change.record, &mut self.previous),
                        Some(guards) => {
                            guards.record_changed(key, old, change.record);
                            write_previous_watched(
                                old,
                                change.record,
                                &mut self.previous,
                                |name, before, after| guards.field_changed(key, name, before, after),
                            )
                        }
                    };
                    if differs && let PendingOp::Updated { is_of_first_release, .. } = op {
                        let names = old_entry
                            .zip(change.entry)
                            .map(|(old, new)| entry_changed(old, new, is_of_first_release));
                        self.updated += 1;
                        self.changes.write(Change {
                            previous: Some(&self.previous),
                            entry_changed: names.as_deref(),
                            ..change
                        })?;
                    }
                }
            }
        }
        self.bodies.clear();
        self.wanted.clear();
        self.wanted_bytes = 0;
        Ok(())
    }
}
