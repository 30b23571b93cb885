//! Applies a feed's records to the snapshot.

use feedmill_model::{Stats, Time};
use rayon::ThreadPool;

use super::emit::Emitter;
use super::pending::PendingOp;
use crate::Result;
use crate::matching::parsed_record::ParsedRecord;
use crate::news::withdrawn::Withdrawn;
use crate::snapshot::tables::raw_table::RawTable;
use crate::snapshot::tables::slot_table::Slot;
use crate::snapshot::{Index, NO_CONTENT, Snapshot};

pub struct Updater<'a, 'b, 'c> {
    snapshot: Snapshot<'a>,
    /// `None` for a baseline, which sends no changes.
    emitter: Option<&'b mut Emitter<'c>>,
    backfill_before: Option<Time>,
    withdrawn: Withdrawn,
}

impl<'a, 'b, 'c> Updater<'a, 'b, 'c> {
    pub fn new(
        snapshot: Snapshot<'a>,
        emitter: Option<&'b mut Emitter<'c>>,
        backfill_before: Option<Time>,
    ) -> Self {
        Updater { withdrawn: Withdrawn::new(&snapshot.index), snapshot, emitter, backfill_before }
    }

    pub fn index(&self) -> &Index {
        &self.snapshot.index
    }

    pub fn take_back(&mut self, raws: RawTable) {
        self.snapshot.index.take_back(raws);
    }

    pub fn add(&mut self, key: &str, parsed: ParsedRecord) -> Result<()> {
        let slot = self.snapshot.index.add(key);
        let published = parsed.record.entry_hashes.as_ref().map_or(0, |entry_hashes| entry_hashes.published);
        let is_old = |before: Time| before.0 == i64::MAX || published != 0 && published < before.0;
        let hashes = parsed.record.entry_hashes.as_deref();
        let has_returned =
            hashes.is_some_and(|hashes| self.withdrawn.take(&mut self.snapshot.index, *hashes));
        let is_backfill = has_returned || self.backfill_before.is_some_and(is_old);
        self.remember(slot, parsed);
        self.snapshot.index.edit(slot).location = self.snapshot.write_body(parsed.body)?;
        let Some(emitter) = &mut self.emitter else { return Ok(()) };
        emitter.push(PendingOp::Added { is_backfill }, slot, parsed.body, &mut self.snapshot)
    }

    pub fn add_dropped(&mut self, key: &str, parsed: ParsedRecord) {
        self.snapshot.index.add_dropped(key, parsed.raw, parsed.record.problems);
    }

    /// Shows the guards what has become of the stored record in `slot`, which is now dropped.
    pub fn watch_dropped(&mut self, slot: Slot, body: &[u8]) -> Result<()> {
        let Some(emitter) = self.emitter.as_mut().filter(|emitter| emitter.guards.is_some()) else {
            return Ok(());
        };
        let old = self.snapshot.index.entry(slot).location;
        emitter.push(PendingOp::Dropped { old }, slot, body, &mut self.snapshot)
    }

    pub fn update(&mut self, slot: Slot, parsed: ParsedRecord) -> Result<()> {
        let index = self.index();
        let old_content = index.content(slot);
        let op =
            PendingOp::Updated { old: *index.entry(slot), old_content, old_hashes: index.entry_hashes(slot) };
        self.remember(slot, parsed);
        if old_content == parsed.content && old_content != NO_CONTENT {
            return Ok(());
        }
        let emitter = self.emitter.as_mut().expect("a baseline has no earlier records");
        emitter.push(op, slot, parsed.body, &mut self.snapshot)
    }

    /// Stores the record's hashes and problems, so that the next scan recognises its raw bytes.
    fn remember(&mut self, slot: Slot, parsed: ParsedRecord) {
        let index = &mut self.snapshot.index;
        index.edit(slot).problems = parsed.record.problems;
        index.set_raw(slot, parsed.raw);
        if let Some(entry_hashes) = &parsed.record.entry_hashes {
            index.set_entry_hashes(slot, **entry_hashes);
        }
        index.set_content(slot, parsed.content, parsed.body.len());
    }

    /// Has `pool` compress the bodies so far.
    pub fn compress_ahead(&mut self, pool: &ThreadPool) -> Result<()> {
        self.snapshot.compress_ahead(pool)
    }

    /// Writes the changes that are still waiting, and adds their counts to `stats`. Also returns each slot whose body
    /// was replaced, with the hash of the old one.
    pub fn finish(mut self, stats: &mut Stats) -> Result<(Snapshot<'a>, Vec<(Slot, u64)>)> {
        let Some(emitter) = self.emitter else { return Ok((self.snapshot, Vec::new())) };
        emitter.flush(&mut self.snapshot)?;
        stats.added = emitter.added;
        stats.updated = emitter.updated;
        Ok((self.snapshot, std::mem::take(&mut emitter.replaced)))
    }
}
