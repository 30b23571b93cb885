//! Writes a scan's additions and updates in feed order.

use feedmill_read::write_string;
use twox_hash::XxHash3_64;

use super::pending::{PendingBatch, PendingOp};
use crate::Result;
use crate::change::previous::{write_previous, write_previous_watched};
use crate::change::{Change, Op, split_body};
use crate::guards::{FieldGuards, Pairs, ProductGuard, Versions};
use crate::holds::Gate;
use crate::news::entry_changed::entry_changed;
use crate::snapshot::tables::raw_table::RawHash;
use crate::snapshot::tables::slot_table::Slot;
use crate::snapshot::{IndexEntry, NO_CONTENT, Snapshot};

pub struct Emitter<'a> {
    pub gate: Gate<'a>,
    /// The guards that watch fields, if there are any.
    pub guards: Option<FieldGuards<'a>>,
    /// It is `None` unless a product's fields may change for other reasons than their values.
    pub products: Option<ProductGuard>,
    /// It is `None` unless added records may get a `previous_key`.
    pub pairs: Option<Pairs>,
    /// The dropped records that a guard has counted, each with its counter.
    pub counted_drops: Vec<(Slot, u32)>,
    /// Each slot whose body was replaced, with the hash of the old one.
    pub replaced: Vec<(Slot, u64)>,
    /// The changes that are being gathered, and the batch before them, whose old bodies are being read.
    gathered: PendingBatch,
    reading: PendingBatch,
    /// A reused buffer for the `previous` object of an update, or the `previous_key` of an addition.
    previous: Vec<u8>,
    /// How many records the feed adds, whether or not that is held.
    pub new_keys: u64,
    /// How many of those bring back a record whose removal was approved.
    pub returned: u64,
    /// The changes that are sent, or would be if the scan were not held.
    pub added: u64,
    pub updated: u64,
}

impl<'a> Emitter<'a> {
    pub fn new(gate: Gate<'a>, guards: Option<FieldGuards<'a>>) -> Self {
        Emitter {
            gate,
            guards,
            products: None,
            pairs: None,
            counted_drops: Vec::new(),
            replaced: Vec::new(),
            gathered: PendingBatch::default(),
            reading: PendingBatch::default(),
            previous: Vec::new(),
            new_keys: 0,
            returned: 0,
            added: 0,
            updated: 0,
        }
    }

    /// Whether the products were last read by an earlier release.
    pub fn is_upgrade(&self) -> bool {
        self.products.as_ref().is_some_and(|products| products.is_upgrade)
    }

    pub fn push(&mut self, op: PendingOp, slot: Slot, body: &[u8], snapshot: &mut Snapshot) -> Result<()> {
        if let PendingOp::Added { is_backfill } = op
            && self.gathered.is_empty()
            && self.reading.is_empty()
        {
            return self.add(slot, body, is_backfill, snapshot);
        }
        self.gathered.push(op, slot, body, &snapshot.index);
        if self.gathered.is_full() { self.advance(snapshot, true) } else { Ok(()) }
    }

    /// Writes all the changes that wait.
    pub fn flush(&mut self, snapshot: &mut Snapshot) -> Result<()> {
        self.advance(snapshot, false)?;
        self.advance(snapshot, false)
    }

    /// Writes the batch that was being read, and puts the gathered one in its place.
    fn advance(&mut self, snapshot: &mut Snapshot, prefetches: bool) -> Result<()> {
        let mut batch = std::mem::replace(&mut self.reading, std::mem::take(&mut self.gathered));
        let old = batch.needs_bodies().then(|| snapshot.read_bodies(batch.wanted())).transpose()?;
        if prefetches && self.reading.needs_bodies() {
            snapshot.prefetch_bodies(self.reading.wanted());
        }
        let mut olds = old.iter().flat_map(|old| (0..batch.wanted().len()).map(|index| old.get(index)));
        for (op, slot, body) in batch.changes() {
            match op {
                PendingOp::Added { is_backfill } => self.add(slot, body, is_backfill, snapshot)?,
                PendingOp::Updated { .. } | PendingOp::Dropped { .. } => {
                    let old = olds.next().expect("each update has its old body read");
                    self.update(op, slot, old, body, snapshot)?;
                }
            }
        }
        batch.clear();
        self.gathered = batch;
        Ok(())
    }

    #[inline]
    fn add(&mut self, slot: Slot, body: &[u8], is_backfill: bool, snapshot: &mut Snapshot) -> Result<()> {
        let index = &snapshot.index;
        let gate = &mut self.gate;
        let mut change = Change::added(index.keys.get(slot), body, is_backfill);
        if let Some(pairs) = &mut self.pairs {
            pairs.added(slot, change.record);
            if let Some(old) = gate.expected.previous_keys.get(&slot) {
                self.previous.clear();
                write_string(index.keys.get(*old), &mut self.previous);
                change.previous_key = Some(&self.previous);
            }
        }
        self.new_keys += 1;
        self.returned +=
            u64::from(!gate.former.is_empty() && gate.former.has(gate.former.of_record(change.key)));
        if gate.pass(change, None, || index.entry_hashes_if_any(slot), snapshot.blocks)?
            || gate.expected.holds_scan()
        {
            self.added += 1;
        } else {
            snapshot.index.edit(slot).is_gone = true;
        }
        Ok(())
    }

    #[inline]
    fn update(
        &mut self,
        op: PendingOp,
        slot: Slot,
        old: &[u8],
        body: &[u8],
        snapshot: &mut Snapshot,
    ) -> Result<()> {
        if let PendingOp::Updated { old_content, .. } = op {
            if old == body {
                return Ok(());
            }
            let hash = || XxHash3_64::oneshot_with_seed(snapshot.head.seed, old);
            self.replaced.push((slot, if old_content == NO_CONTENT { hash() } else { old_content }));
            snapshot.index.edit(slot).location = snapshot.write_body(body)?;
        }
        let index = &snapshot.index;
        let (old, old_entry) = split_body(old);
        let change = Change::new(Op::Updated, index.keys.get(slot), body);
        self.previous.clear();
        let excused =
            self.products.as_mut().map_or(&[][..], |it| it.record_changed(change.key, old, change.record));
        let differs = match &mut self.guards {
            None => write_previous(old, change.record, &mut self.previous),
            Some(guards) => {
                let record = Versions { key: change.key, old, new: change.record, former: &self.gate.former };
                guards.record_changed(record);
                let watch = |name: &[u8], before: &[u8], after: &[u8]| {
                    if !excused.contains(&name) {
                        guards.field_changed(record, name, before, after);
                    }
                };
                write_previous_watched(old, change.record, &mut self.previous, watch)
            }
        };
        let PendingOp::Updated { old: stored, old_content, old_hashes } = op else {
            let counter = self.guards.as_ref().and_then(FieldGuards::counted_by);
            self.counted_drops.extend(counter.map(|counter| (slot, counter as u32)));
            return Ok(());
        };
        if !differs {
            return Ok(());
        }
        let names = old_entry.zip(change.entry).map(|(old, new)| entry_changed(old, new));
        let change = Change { previous: Some(&self.previous), entry_changed: names.as_deref(), ..change };
        let objection = self.guards.as_ref().and_then(FieldGuards::objection);
        let is_sent =
            self.gate.pass(change, objection, || index.entry_hashes_if_any(slot), snapshot.blocks)?;
        if is_sent || self.gate.expected.holds_scan() {
            self.updated += 1;
            return Ok(());
        }
        *snapshot.index.edit(slot) = IndexEntry { is_dirty: true, ..stored };
        snapshot.index.set_raw(slot, RawHash::NONE);
        if old_entry.is_some() {
            snapshot.index.set_entry_hashes(slot, old_hashes);
        }
        snapshot.index.set_content(slot, old_content, stored.location.length as usize);
        Ok(())
    }
}
