//! Writes a scan's additions and updates in feed order.
//!
//! An update needs its old body. Old bodies are read many at a time, so it waits, and so does what follows it.

use std::ops::Range;

use crate::snapshot::{Location, Snapshot, WINDOW};
use crate::table::Slot;
use crate::{Changes, Result, change};

#[derive(Clone, Copy)]
pub enum Op {
    Added { is_backfill: bool },
    Updated { old: Location },
}

pub struct Emitter<'a> {
    changes: &'a mut dyn Changes,
    /// Each with its place in `bodies`.
    waiting: Vec<(Op, Slot, Range<usize>)>,
    bodies: Vec<u8>,
    wanted: Vec<Location>,
    wanted_bytes: usize,
    line: Vec<u8>,
    pub added: u64,
    pub updated: u64,
}

impl<'a> Emitter<'a> {
    pub fn new(changes: &'a mut dyn Changes) -> Self {
        let (waiting, bodies, wanted, line) = Default::default();
        Emitter { changes, waiting, bodies, wanted, wanted_bytes: 0, line, added: 0, updated: 0 }
    }

    pub fn push(&mut self, op: Op, slot: Slot, body: &[u8], snapshot: &mut Snapshot) -> Result<()> {
        let start = self.bodies.len();
        self.bodies.extend_from_slice(body);
        self.waiting.push((op, slot, start..self.bodies.len()));
        if let Op::Updated { old } = op {
            self.wanted.push(old);
            self.wanted_bytes += old.length as usize;
        }
        let is_full = self.wanted.len() >= WINDOW.0 || self.wanted_bytes.max(self.bodies.len()) >= WINDOW.1;
        if is_full || self.wanted.is_empty() { self.flush(snapshot) } else { Ok(()) }
    }

    pub fn flush(&mut self, snapshot: &mut Snapshot) -> Result<()> {
        let old = (!self.wanted.is_empty()).then(|| snapshot.read_bodies(&self.wanted)).transpose()?;
        let mut olds = old.iter().flat_map(|old| (0..self.wanted.len()).map(|index| old.get(index)));
        for (op, slot, body) in self.waiting.drain(..) {
            let (key, body) = (snapshot.index.keys.get(slot), &self.bodies[body]);
            self.line.clear();
            match op {
                Op::Added { is_backfill } => {
                    change::added(key, body, is_backfill, &mut self.line);
                    self.added += 1;
                }
                Op::Updated { .. } => {
                    let old = olds.next().expect("each update has its old body read");
                    if !change::updated(key, old, body, &mut self.line) {
                        continue;
                    }
                    self.updated += 1;
                }
            }
            self.changes.push(&self.line)?;
        }
        self.bodies.clear();
        self.wanted.clear();
        self.wanted_bytes = 0;
        Ok(())
    }
}
