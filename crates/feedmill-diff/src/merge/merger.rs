//! Merges records again, and sends what that changes for the app.

use std::borrow::Cow;
use std::sync::Arc;

use feedmill_model::{Identity, Mode, Stats};
use feedmill_read::{Parser, ReadSpec};
use feedmill_shape::{OPEN_ALTERNATIVES, Shape};

use super::entries::Entries;
use super::entry::{Entry, Sent, Subject, join_name, text};
use super::layers::Layering;
use crate::change::json::unquote;
use crate::change::lines::BATCH_BYTES;
use crate::change::overlay::{Fields, overlaid};
use crate::change::previous::write_previous;
use crate::context::meter::Meter;
use crate::snapshot::merge_state::Supplement;
use crate::snapshot::tables::slot_table::Slot;
use crate::snapshot::{Keys, Snapshot};
use crate::{Blocks, Change, ChangeWriter, Context, Op, Report, Result};

/// How many stored records are merged together, unless they are large.
pub const BATCH_RECORDS: usize = 2048;
/// A batch is held as text, as entries before and after, and as their names.
const BATCH_MEMORY: usize = 16 * BATCH_BYTES;

pub struct Merger<'a> {
    cx: &'a Context<'a>,
    meter: &'a Meter<'a>,
    pub entries: Entries<'a>,
    layering: Layering,
    tests: Option<Arc<Shape>>,
    parser: Parser,
    /// `None` for a baseline, which sends nothing.
    changes: Option<&'a mut dyn ChangeWriter>,
    pub stats: Stats,
    /// The keys that were removed because their records no longer pass the tests.
    pub filtered_out: Vec<String>,
    /// The memory of the primary's own index, while that is loaded.
    own_memory: usize,
}

/// A supplement with its row for one record.
type Row<'a> = (&'a Supplement, &'a [u8]);

impl<'a> Merger<'a> {
    /// `read` must defer its tests.
    pub fn new(
        meter: &'a Meter<'a>,
        cx: &'a Context<'a>,
        read: &ReadSpec,
        identity: Option<&Identity>,
        entries: Entries<'a>,
        changes: Option<&'a mut dyn ChangeWriter>,
    ) -> Merger<'a> {
        let is_product = read.shape().is_product;
        let key_fields = identity.filter(|_| !is_product).map(|it| it.key.clone()).unwrap_or_default();
        Merger {
            cx,
            meter,
            entries,
            layering: Layering { is_product, key_fields },
            tests: identity.and_then(|identity| read.deferring_shape(identity)).cloned(),
            parser: Parser::default(),
            changes,
            stats: Stats::default(),
            filtered_out: Vec::new(),
            own_memory: 0,
        }
    }

    /// The fields that supplements join on.
    pub fn joins(&self) -> Vec<String> {
        let mut joins =
            Vec::from_iter(self.entries.state().supplements.values().filter_map(|it| it.join.clone()));
        joins.sort_unstable();
        joins.dedup();
        joins
    }

    /// Loads the primary's own snapshot, with its keys.
    pub fn load_own<'b>(
        &mut self,
        head: Option<&[u8]>,
        keys: Keys,
        blocks: &'b mut dyn Blocks,
    ) -> Result<Snapshot<'b>> {
        let held = self.entries.memory();
        let own =
            Snapshot::by_key(head, self.cx.seed, keys, blocks, &|bytes| self.meter.tables(held + bytes))?;
        self.own_memory = own.index.memory(0, 0) + own.finish_memory(own.index.entries.len());
        self.close().map(|()| own)
    }

    /// Ends a batch.
    pub fn close(&mut self) -> Result<()> {
        self.entries.close()?;
        let listed = self.filtered_out.len() * 4 * size_of::<String>();
        self.meter.tables(self.own_memory + self.entries.memory() + BATCH_MEMORY + listed)
    }

    /// Notes which records have which values of the `joins` after these changes of the primary. Passes `affected` the key
    /// of each other record that has gained or lost a supplement's row by that.
    pub fn index_joins(
        &mut self,
        joins: &[String],
        changes: &[Change],
        mut affected: impl FnMut(&str),
    ) -> Result<()> {
        let mut moves = Vec::new();
        for change in changes {
            let (old, new) = own_versions(change);
            for join in joins {
                let [old, new] = [old.as_deref(), new].map(|record| join_name(join, record?));
                if old != new {
                    moves.extend(old.map(|name| (name, change.key, false)));
                    moves.extend(new.map(|name| (name, change.key, true)));
                }
            }
        }
        self.entries.open(moves.iter().map(|(name, ..)| name.clone()))?;
        for (name, key, has_it) in moves {
            let Entry { matches, rows, .. } = self.entries.edit(&name);
            if !has_it {
                matches.remove(key);
            }
            matches.only().filter(|_| !rows.is_empty()).into_iter().for_each(&mut affected);
            if has_it {
                matches.add(key);
            }
        }
        self.close()
    }

    /// Merges records of the primary's own snapshot again.
    pub fn merge_stored(&mut self, own: &mut Snapshot, slots: Vec<Slot>) -> Result<()> {
        for_each_batch(own, slots, |records| self.merge(records))
    }

    /// Merges changes of the primary. One without an operation is a record that has not changed.
    pub fn merge(&mut self, changes: &[Change]) -> Result<()> {
        let joins = self.joins();
        // The name of each record's own entry, and then that for each join.
        let names_of = |change: &Change| {
            let joined = joins.iter().map(|join| join_name(join, change.record).unwrap_or_default());
            Vec::from_iter([Subject::of_key(change.key).name()].into_iter().chain(joined))
        };
        let names = Vec::from_iter(changes.iter().map(names_of));
        self.entries.open(names.iter().flatten().cloned())?;
        changes.iter().zip(&names).try_for_each(|(change, names)| self.merge_one(change, &joins, names))?;
        self.close()
    }

    fn merge_one(&mut self, change: &Change, joins: &[String], names: &[String]) -> Result<()> {
        let entry = self.entries.get(&names[0]);
        let (old, own) = own_versions(change);
        let old = old.as_deref().and_then(|old| entry.sent.record(old));
        let rows = if own.is_some() { self.rows(joins, names) } else { Vec::new() };
        let changed = self.changed(entry, change);
        let is_hidden = entry.correction.as_ref().is_some_and(|correction| correction.hides);
        let mut new = own.filter(|_| !is_hidden).map(|own| self.layered(own, &rows, entry, &changed));
        if let (Some(record), Some(tests)) = (&new, &self.tests)
            && !self.parser.admits_merged(tests, record)?
        {
            new = None;
            self.filtered_out.extend(old.is_some().then(|| change.key.to_owned()));
        }
        let new = new.map(without_notes);

        let mut patch = Vec::new();
        let sent = match (own, &new) {
            (Some(own), Some(new)) if write_previous(new, own, &mut patch) => Sent::Patched(text(patch)),
            (Some(_), None) => Sent::Absent,
            _ => Sent::Own,
        };
        if sent != Sent::Own || !changed.is_empty() || entry.is_needed(Subject::of_key(change.key)) {
            let state = self.entries.state_mut();
            state.changed_at = changed.iter().map(|(_, at)| *at).fold(state.changed_at, i64::max);
            let entry = self.entries.edit(&names[0]);
            entry.matches.count = own.is_some().into();
            entry.changed = changed;
            entry.sent = sent;
        }
        self.send(change, old.as_deref(), new.as_deref())
    }

    /// The rows for a record, the weakest first. One that matches other records too applies to none.
    fn rows(&self, joins: &[String], names: &[String]) -> Vec<Row<'_>> {
        let row = |supplement: &Supplement| {
            let position = joins.iter().position(|join| Some(join) == supplement.join.as_ref());
            let entry = self.entries.get(&names[position.map_or(0, |position| position + 1)]);
            entry.row_for_one(supplement)
        };
        self.entries.state().supplements.values().filter_map(|it| Some((it, row(it)?))).collect()
    }

    /// When the primary last changed each value of a record, with this change. Only supplements need that.
    fn changed(&self, entry: &Entry, change: &Change) -> Vec<(String, i64)> {
        let now = self.cx.now.0;
        match (change.op, change.previous) {
            (op, _) if op == Some(Op::Removed) || self.entries.state().supplements.is_empty() => Vec::new(),
            (Some(Op::Added), _) => vec![(String::new(), now)],
            (_, None) => entry.changed.clone(),
            (_, Some(previous)) => {
                let groups =
                    Fields::of(previous).iter().map(|(name, _)| (self.layering.group(name), now)).collect();
                let mut changed: Vec<(String, i64)> = [groups, entry.changed.clone()].concat();
                changed.sort_by(|one, other| one.0.cmp(&other.0));
                changed.dedup_by(|one, other| one.0 == other.0);
                changed
            }
        }
    }

    fn layered<'r>(
        &self,
        own: &'r [u8],
        rows: &[Row],
        entry: &Entry,
        changed: &[(String, i64)],
    ) -> Cow<'r, [u8]> {
        if rows.is_empty() && entry.correction.is_none() {
            return own.into();
        }
        let mut record = Fields::of(own);
        for (supplement, row) in rows {
            let mut layer = Fields::of(row);
            if let Some(good_at) = supplement.good_at {
                let is_newer = |group: &str| {
                    let found = changed.binary_search_by(|(name, _)| name.as_str().cmp(group));
                    found.is_ok_and(|position| changed[position].1 > good_at)
                };
                layer.retain(|name| !is_newer("") && !is_newer(&self.layering.group(name)));
            }
            self.layering.apply(&mut record, layer);
        }
        if let Some(correction) = &entry.correction {
            self.layering.apply(&mut record, Fields::of(correction.fields.as_bytes()));
        }
        self.layering.finish(&mut record);
        record.to_record().into()
    }

    /// Sends the difference between what the app has of a record and what it should have.
    fn send(&mut self, own: &Change, old: Option<&[u8]>, new: Option<&[u8]>) -> Result<()> {
        let plain = Change { entry: own.entry, ..Change::new(Op::Added, own.key, b"") };
        let mut previous = Vec::new();
        let (change, count) = match (old, new) {
            (None, Some(record)) => {
                // An entry that the primary already had, and that was only hidden or filtered out, counts as backfill.
                let backfill = own.backfill || own.op != Some(Op::Added);
                (Change { record, backfill, previous_key: own.previous_key, ..plain }, &mut self.stats.added)
            }
            (Some(record), None) => {
                (Change { op: Some(Op::Removed), record, why: own.why, ..plain }, &mut self.stats.removed)
            }
            (Some(old), Some(record)) if write_previous(old, record, &mut previous) => {
                let entry_changed = own.entry_changed.or(own.entry.map(|_| &b"[]"[..]));
                let update = Change {
                    op: Some(Op::Updated),
                    record,
                    previous: Some(&previous),
                    entry_changed,
                    ..plain
                };
                (update, &mut self.stats.updated)
            }
            _ => return Ok(()),
        };
        let Some(changes) = &mut self.changes else { return Ok(()) };
        *count += 1;
        changes.write(change)
    }

    /// Stores the entries, and makes the counts of `report` those of the records that the app has.
    pub fn save(self, report: &mut Report) -> Result<()> {
        let absent = self.entries.state().absent;
        let stats = &mut report.stats;
        // A held scan that has sent nothing keeps its own counts, which say what it would have sent.
        if report.verdict.hold().is_none() || self.stats.changes() > 0 {
            *stats = Stats {
                added: self.stats.added,
                updated: self.stats.updated,
                removed: self.stats.removed,
                ..*stats
            };
        }
        stats.stored = stats.stored.saturating_sub(absent);
        if report.identity.as_ref().is_some_and(|identity| identity.mode == Mode::Full) {
            let absent = absent.min(stats.records);
            stats.records -= absent;
            stats.filtered += absent;
        }
        let (head, dropped) = self.entries.save()?;
        report.merge.head = head;
        report.dropped.extend(dropped);
        Ok(())
    }
}

/// Passes the records in these slots to `visit` as changes without an operation, a batch at a time.
pub fn for_each_batch(
    own: &mut Snapshot,
    mut slots: Vec<Slot>,
    mut visit: impl FnMut(&[Change]) -> Result<()>,
) -> Result<()> {
    own.sort_by_location(&mut slots);
    slots.dedup();
    let mut rest = &slots[..];
    while !rest.is_empty() {
        let mut bytes = 0;
        let mut locations = Vec::new();
        for slot in rest.iter().take(BATCH_RECORDS) {
            locations.push(own.index.entry(*slot).location);
            bytes += own.index.entry(*slot).location.length as usize;
            if bytes >= 2 * BATCH_BYTES {
                break;
            }
        }
        let batch;
        (batch, rest) = rest.split_at(locations.len());
        let bodies = own.read_bodies(&locations)?;
        let record = |(index, slot): (usize, &Slot)| Change {
            op: None,
            ..Change::new(Op::Added, own.index.keys.get(*slot), bodies.get(index))
        };
        visit(&Vec::from_iter(batch.iter().enumerate().map(record)))?;
    }
    Ok(())
}

/// The primary's own record before and after a change.
fn own_versions<'r>(change: &Change<'r>) -> (Option<Cow<'r, [u8]>>, Option<&'r [u8]>) {
    let old = match change.previous {
        Some(previous) => Some(overlaid(change.record, previous).into()),
        None => (change.op != Some(Op::Added)).then_some(change.record.into()),
    };
    (old, (change.op != Some(Op::Removed)).then_some(change.record))
}

/// A record without what a scan has noted in it for the tests that it deferred.
pub fn without_notes(record: Cow<[u8]>) -> Cow<[u8]> {
    if memchr::memmem::find(&record, br#""\u0000"#).is_none() {
        return record;
    }
    let mut fields = Fields::of(&record);
    fields.retain(|name| unquote(name).is_none_or(|name| name != OPEN_ALTERNATIVES));
    fields.to_record().into()
}
