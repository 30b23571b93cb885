//! Takes the changes of a primary's supplements and overrides, and merges the records that they touch.

use std::collections::HashSet;
use std::sync::Mutex;

use feedmill_model::{MergeInput, Override, Reason, Stats, SupplementEvent};
use serde_json::Value;

use super::entries::Entries;
use super::entry::{Correction, Entry, Row, Subject, text};
use super::layers::{is_among, leave_only_count};
use super::merger::{BATCH_RECORDS, Merger, for_each_batch};
use super::scan::Merging;
use crate::change::lines::with_changes;
use crate::change::overlay::Fields;
use crate::context::meter::Meter;
use crate::holds::report_holds;
use crate::snapshot::blocks::SharedBlocks;
use crate::snapshot::merge_state::Supplement;
use crate::snapshot::tables::slot_table::Slot;
use crate::snapshot::{FEW_KEYS, Head, Index, Keys, Snapshot};
use crate::{Blocks, Change, ChangeWriter, Op, Report, Result};

/// Gives the JSON lines of a payload, by the position of the input that names it and by its id.
pub type ReadPayload<'a> = &'a dyn Fn(usize, u64) -> Result<Vec<u8>>;

/// Applies `inputs` in their order, and writes what they change for the app. `head` is that of the primary's own
/// snapshot, which stays as it is.
pub fn merge_inputs(
    Merging { cx, read, head: merge_head }: Merging,
    head: Option<&[u8]>,
    inputs: &[MergeInput],
    read_payload: ReadPayload,
    blocks: &mut dyn Blocks,
    changes: &mut dyn ChangeWriter,
) -> Result<Report> {
    let meter = &Meter::new(cx);
    let blocks = &Mutex::new(blocks);
    let (mut own_blocks, mut merge_blocks) = (SharedBlocks(blocks), SharedBlocks(blocks));
    let identity = head.map(Head::decode).transpose()?.and_then(|head| head.identity);
    let is_override = |input: &MergeInput| matches!(input, MergeInput::Override(..));
    let keys =
        if inputs.len() <= FEW_KEYS && inputs.iter().all(is_override) { Keys::Few } else { Keys::Many };
    let entries = Entries::new(Snapshot::by_key(merge_head, cx.seed, keys, &mut merge_blocks, &|bytes| {
        meter.tables(bytes)
    })?);
    let mut merger =
        Merger::new(meter, cx, &read.deferring_tests(), identity.as_ref(), entries, Some(changes));
    let own = merger.load_own(head, keys, &mut own_blocks)?;

    let mut report = Report::new(Reason::Scan, Stats { stored: own.live(), ..Stats::default() });
    report_holds(&own.head.held, &mut report);
    let mut taker = Taker { merger, own, touched: Vec::new(), report };
    let mut overrides = Vec::new();
    for (position, input) in inputs.iter().enumerate() {
        match input {
            MergeInput::Supplement(id, event) => {
                taker.take_overrides(&std::mem::take(&mut overrides))?;
                taker.supplement(id, event, &|id| read_payload(position, id))?
            }
            MergeInput::Override(correction, _) => overrides.push((position, correction)),
        }
    }
    taker.take_overrides(&overrides)?;
    let Taker { mut merger, mut own, touched, mut report } = taker;
    merger.merge_stored(&mut own, touched)?;
    merger.save(&mut report)?;
    Ok(report)
}

struct Taker<'a, 'b> {
    merger: Merger<'a>,
    own: Snapshot<'b>,
    /// The primary's records that have to be merged again. A slot may be listed twice.
    touched: Vec<Slot>,
    report: Report,
}

impl Taker<'_, '_> {
    fn supplement(
        &mut self,
        id: &str,
        event: &SupplementEvent,
        read: &dyn Fn(u64) -> Result<Vec<u8>>,
    ) -> Result<()> {
        let known = self.merger.entries.state().supplements.get(id).cloned();
        match (event, known) {
            (SupplementEvent::Attached { join }, known) => {
                known.map_or(Ok(()), |known| self.detach(id, &known))?;
                self.attach(id, join.as_ref().map(|join| join.trim().to_lowercase()))
            }
            (_, None) => Ok(()),
            (SupplementEvent::Detached, Some(known)) => self.detach(id, &known),
            (SupplementEvent::Changed { payloads, is_whole, key_fields, only_counts }, Some(known)) => {
                if *is_whole {
                    self.drop_rows(&known, false)?;
                }
                let mut left_out = key_fields.clone();
                left_out.extend(known.join.iter().cloned().chain(["id".to_owned()]));
                payloads.iter().try_for_each(|id| {
                    with_changes(&read(*id)?, |rows| self.take_rows(&known, &left_out, *only_counts, rows))
                })
            }
            (SupplementEvent::Failing { good_at }, Some(known)) => {
                self.set_health(id, &known, Some(*good_at))
            }
            (SupplementEvent::Recovered, Some(known)) => self.set_health(id, &known, None),
        }
    }

    fn attach(&mut self, id: &str, join: Option<String>) -> Result<()> {
        if let Some(join) = join.clone().filter(|join| !self.merger.joins().contains(join)) {
            let slots = Vec::from_iter(self.own.index.live_slots());
            let joins = [join];
            for_each_batch(&mut self.own, slots, |records| {
                let added = Vec::from_iter(records.iter().map(|it| Change { op: Some(Op::Added), ..*it }));
                self.merger.index_joins(&joins, &added, |_| ())
            })?;
        }
        let state = self.merger.entries.state_mut();
        let no = state.supplements.values().map(|it| it.no + 1).max().unwrap_or(0);
        state.supplements.insert(id.to_owned(), Supplement { no, join, ..Supplement::default() });
        // The supplement may complete a record that the primary's tests have dropped so far.
        let has_dropped = || self.own.index.kept().any(|(_, entry)| entry.is_dropped());
        self.report.merge.needs_reading |= state.shape.is_none() && has_dropped();
        Ok(())
    }

    fn detach(&mut self, id: &str, supplement: &Supplement) -> Result<()> {
        self.merger.entries.state_mut().supplements.remove(id);
        let is_last_of_join =
            supplement.join.as_ref().is_some_and(|join| !self.merger.joins().contains(join));
        self.drop_rows(supplement, is_last_of_join)
    }

    /// Takes away all rows of a supplement, and with `drops_join` what is known of the field that it joins on.
    fn drop_rows(&mut self, supplement: &Supplement, drops_join: bool) -> Result<()> {
        self.merger.entries.edit_all(|subject, entry| {
            if entry.row(supplement.no).is_some() {
                entry.rows.retain(|row| row.supplement != supplement.no);
                self.touched.extend(matched(&self.own, subject, entry));
            }
            if drops_join && subject.join == supplement.join.as_deref() {
                *entry = Entry::default();
            }
        })
    }

    fn take_rows(
        &mut self,
        supplement: &Supplement,
        left_out: &[String],
        only_counts: bool,
        rows: &[Change],
    ) -> Result<()> {
        let subject = |row: &Change<'_>| Subject::new(supplement.join.as_deref(), row.key).name();
        let names = Vec::from_iter(rows.iter().map(subject));
        self.merger.entries.open(names.iter().cloned())?;
        for (row, name) in rows.iter().zip(&names) {
            let entry = self.merger.entries.edit(name);
            let key_length = row.key.len();
            entry.rows.retain(|stored| (stored.supplement, stored.key_length) != (supplement.no, key_length));
            if row.op != Some(Op::Removed) {
                let mut fields = Fields::of(row.record);
                fields.retain(|name| !is_among(name, left_out));
                if only_counts {
                    leave_only_count(&mut fields);
                }
                entry.rows.push(Row {
                    supplement: supplement.no,
                    key_length,
                    fields: text(fields.to_record()),
                });
                entry.rows.sort_unstable();
            }
            let slot = matched(&self.own, Subject::parse(name), entry);
            if supplement.join.is_none() {
                entry.matches.count = slot.is_some().into();
            }
            self.touched.extend(slot);
        }
        self.merger.close()
    }

    fn set_health(&mut self, id: &str, known: &Supplement, good_at: Option<i64>) -> Result<()> {
        let state = self.merger.entries.state_mut();
        state.supplements.insert(id.to_owned(), Supplement { good_at, ..known.clone() });
        if known.good_at.into_iter().chain(good_at).any(|good_at| state.changed_at > good_at) {
            self.touched = self.own.index.live_slots().collect();
        }
        self.merger.close()
    }

    /// Takes overrides with their positions among the inputs. Each batch costs a block, and a pass over the index if
    /// it has a key without a record.
    fn take_overrides(&mut self, overrides: &[(usize, &Override)]) -> Result<()> {
        for batch in overrides.chunks(BATCH_RECORDS) {
            let keys = || batch.iter().map(|(_, correction)| correction.key.as_str());
            self.own.fetch(keys())?;
            self.merger.entries.open(keys().map(|key| Subject::of_key(key).name()))?;
            let unknown = unknown_keys(&self.own.index, keys());
            for (position, correction) in batch {
                self.take_override(*position, correction, unknown.contains(correction.key.as_str()));
            }
            self.merger.close()?;
        }
        Ok(())
    }

    fn take_override(&mut self, position: usize, correction: &Override, is_unknown: bool) {
        let slot = self.own.index.keys.find(&correction.key);
        let name = Subject::of_key(&correction.key).name();
        let entries = &mut self.merger.entries;
        if slot.is_none() && !correction.is_clearing() && entries.get(&name).correction.is_none() {
            if is_unknown {
                return self.report.merge.unknown_keys.push(position);
            }
            self.report.merge.needs_reading |= entries.state().shape.is_none() && !correction.hide;
        }
        let fields = Value::Object(correction.set.clone()).to_string();
        let entry = entries.edit(&name);
        entry.correction =
            (!correction.is_clearing()).then_some(Correction { fields, hides: correction.hide });
        entry.matches.count = slot.is_some().into();
        self.touched.extend(slot);
    }
}

/// Those of `keys` that no record has, not even a dropped one.
fn unknown_keys<'k>(index: &Index, keys: impl Iterator<Item = &'k str>) -> HashSet<&'k str> {
    let mut unknown = HashSet::from_iter(keys.filter(|key| index.keys.find(key).is_none()));
    if !unknown.is_empty() {
        for (slot, _) in index.kept().filter(|(_, entry)| entry.is_dropped()) {
            unknown.remove(index.keys.get(slot));
        }
    }
    unknown
}

/// The one record of the primary that an entry applies to.
fn matched(own: &Snapshot, subject: Subject, entry: &Entry) -> Option<Slot> {
    own.index.keys.find(if subject.join.is_some() { entry.matches.only()? } else { subject.value })
}
