//! Applies a feed's records to the snapshot, and writes the additions and updates in feed order.

use std::ops::Range;

use feedmill_model::{Stats, Time};

use super::Fresh;
use crate::snapshot::{Index, Location, Snapshot, WINDOW};
use crate::table::Slot;
use crate::{Changes, Result, change};

#[derive(Clone, Copy, PartialEq)]
pub enum Presence {
    Absent,
    /// Only a rejected record has the key, so it keeps its state.
    Rejected,
    Listed,
}

/// A change that waits for old bodies to be read, its own or those of changes before it.
struct Waiting {
    slot: Slot,
    body: Range<usize>,
    is_update: bool,
    is_backfill: bool,
}

pub struct Updater<'a, 'b, 'c> {
    snapshot: Snapshot<'a>,
    /// None for a baseline.
    changes: Option<&'b mut (dyn Changes + 'c)>,
    backfill_before: Option<Time>,
    presence: Vec<Presence>,
    stored_slots: usize,
    waiting: Vec<Waiting>,
    bodies: Vec<u8>,
    wanted: Vec<Location>,
    wanted_bytes: usize,
    line: Vec<u8>,
    added: u64,
    updated: u64,
}

impl<'a, 'b, 'c> Updater<'a, 'b, 'c> {
    pub fn new(
        snapshot: Snapshot<'a>,
        changes: Option<&'b mut (dyn Changes + 'c)>,
        backfill_before: Option<Time>,
    ) -> Self {
        let stored_slots = snapshot.index.entries.len();
        Updater {
            snapshot,
            changes,
            backfill_before,
            presence: vec![Presence::Absent; stored_slots],
            stored_slots,
            waiting: Vec::new(),
            bodies: Vec::new(),
            wanted: Vec::new(),
            wanted_bytes: 0,
            line: Vec::new(),
            added: 0,
            updated: 0,
        }
    }

    pub fn index(&self) -> &Index {
        &self.snapshot.index
    }

    pub fn presence(&self, slot: Slot) -> Presence {
        self.presence[slot as usize]
    }

    /// Notes that the feed lists a slot. Returns false if it did already.
    #[inline]
    pub fn mark(&mut self, slot: Slot) -> bool {
        std::mem::replace(&mut self.presence[slot as usize], Presence::Listed) != Presence::Listed
    }

    pub fn keep(&mut self, key: &str) {
        if let Some(slot) =
            self.index().keys.find(key).filter(|slot| self.presence(*slot) == Presence::Absent)
        {
            self.presence[slot as usize] = Presence::Rejected;
        }
    }

    pub fn add(&mut self, key: &str, fresh: Fresh) -> Result<()> {
        let slot = self.snapshot.index.add(key).expect("only a new key is added");
        self.presence.push(Presence::Listed);
        let published = fresh.record.traits.as_ref().map_or(0, |traits| traits.published);
        let is_old = |before: Time| before.0 == i64::MAX || published != 0 && published < before.0;
        self.added += u64::from(self.changes.is_some());
        self.store(slot, fresh, None, self.backfill_before.is_some_and(is_old))
    }

    pub fn update(&mut self, slot: Slot, fresh: Fresh) -> Result<()> {
        self.mark(slot);
        let entry = self.index().entry(slot);
        if entry.content == fresh.content {
            self.remember(slot, fresh);
            return Ok(());
        }
        self.store(slot, fresh, Some(entry.location), false)
    }

    fn remember(&mut self, slot: Slot, fresh: Fresh) {
        let entry = self.snapshot.index.edit(slot);
        (entry.raw, entry.content, entry.flaws) = (fresh.raw, fresh.content, fresh.record.flaws);
        if let Some(traits) = &fresh.record.traits {
            self.snapshot.index.set_traits(slot, **traits);
        }
    }

    fn store(&mut self, slot: Slot, fresh: Fresh, old: Option<Location>, is_backfill: bool) -> Result<()> {
        self.remember(slot, fresh);
        self.snapshot.index.edit(slot).location = self.snapshot.write_body(fresh.body)?;
        if self.changes.is_none() {
            return Ok(());
        }
        let start = self.bodies.len();
        self.bodies.extend_from_slice(fresh.body);
        self.waiting.push(Waiting {
            slot,
            body: start..self.bodies.len(),
            is_update: old.is_some(),
            is_backfill,
        });
        self.wanted.extend(old);
        self.wanted_bytes += old.map_or(0, |old| old.length as usize);
        let is_full = self.wanted.len() >= WINDOW.0 || self.wanted_bytes.max(self.bodies.len()) >= WINDOW.1;
        if is_full || self.wanted.is_empty() { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let Some(changes) = &mut self.changes else { return Ok(()) };
        let old = (!self.wanted.is_empty()).then(|| self.snapshot.read_bodies(&self.wanted)).transpose()?;
        let mut olds = old.iter().flat_map(|old| (0..self.wanted.len()).map(|index| old.get(index)));
        for waiting in self.waiting.drain(..) {
            let (key, body) = (self.snapshot.index.keys.get(waiting.slot), &self.bodies[waiting.body]);
            self.line.clear();
            match waiting.is_update.then(|| olds.next()).flatten() {
                None => change::added(key, body, waiting.is_backfill, &mut self.line),
                Some(old) if change::updated(key, old, body, &mut self.line) => self.updated += 1,
                Some(_) => continue,
            }
            changes.push(&self.line)?;
        }
        self.bodies.clear();
        self.wanted.clear();
        self.wanted_bytes = 0;
        Ok(())
    }

    /// Returns the presence of each slot that the snapshot had before the scan.
    pub fn finish(mut self, stats: &mut Stats) -> Result<(Snapshot<'a>, Vec<Presence>)> {
        self.flush()?;
        stats.records = self.presence.iter().filter(|presence| **presence == Presence::Listed).count() as u64;
        (stats.added, stats.updated) = (self.added, self.updated);
        self.presence.truncate(self.stored_slots);
        Ok((self.snapshot, self.presence))
    }
}
