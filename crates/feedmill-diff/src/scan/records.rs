//! Reads a feed's records into its snapshot. Only those whose raw bytes are new are parsed.

use std::collections::HashSet;

use feedmill_model::{Mode, Time};
use feedmill_read::{Chunk, Output, ProblemKind, ProblemSet, Record, RecordStream};

use super::emit::Emitter;
use super::footprint::{Footprint, Incoming};
use super::lookup::{ChunkLookup, look_up};
use super::update::Updater;
use crate::context::meter::Meter;
use crate::holds::Expected;
use crate::matching::matcher::{Match, Matcher};
use crate::matching::parsed_record::ParsedRecord;
use crate::matching::problem_list::ProblemList;
use crate::news::entries::{Entries, free_key};
use crate::pipeline::{self, Batch, Known};
use crate::runs::RunMaker;
use crate::snapshot::Snapshot;
use crate::snapshot::tables::raw_table::{RawHash, RawTable};
use crate::snapshot::tables::slot_table::{BATCH, Slot};
use crate::{Context, Result};

/// A snapshot that has a feed's additions and updates.
pub struct Applied<'a> {
    pub snapshot: Snapshot<'a>,
    /// It has the counts, and knows which keys are absent.
    pub matcher: Matcher,
    /// The keys that were updated, although a later record of theirs is the stored one.
    pub wrongly_updated: Vec<Slot>,
}

/// What a scan knows beforehand about the records that it applies.
#[derive(Clone, Copy)]
pub struct Applying<'a> {
    /// A new entry that was published before this time is marked as backfill.
    pub backfill_before: Option<Time>,
    pub expected: &'a Expected,
    /// How many stored records the feed has besides, which the index lacks.
    pub passed: u64,
}

/// Applies the stream's additions and updates to the snapshot, and passes them to `emitter` if there is one.
pub fn apply_records<'a>(
    cx: &Context,
    meter: &Meter,
    stream: &mut dyn RecordStream,
    mut snapshot: Snapshot<'a>,
    Applying { backfill_before, expected, passed }: Applying,
    emitter: Option<&mut Emitter>,
    runs: Option<&mut RunMaker>,
) -> Result<Applied<'a>> {
    let has_holds = emitter.as_ref().is_some_and(|emitter| emitter.gate.had_holds());
    let mut footprint = Footprint::new(&snapshot.index);
    footprint.charge(meter, &snapshot.index, None, Incoming::default(), 1.0)?;
    let seed = snapshot.head.seed;
    let raws = snapshot.index.link(cx);
    let mut applier = Applier {
        matcher: Matcher::new(snapshot.index.entries.len()),
        updater: Updater::new(snapshot, emitter, backfill_before),
        entries: stream.identity().key.is_empty().then(|| Entries::new(cx.spool)),
        notes_drops: stream.identity().mode != Mode::Full || has_holds,
        kept: &expected.kept,
        dropped: &expected.doubts.dropped,
        repeats: Vec::new(),
        rejected_products: HashSet::new(),
        walk: Walk { age: 0, records: passed },
        raws: &raws,
        runs,
    };
    if passed > 0 {
        applier.matcher.pass_over(passed);
    }
    applier.matcher.counter.list = cx.spec.lists_problems.then(ProblemList::default);
    pipeline::run(
        cx,
        meter,
        stream,
        Known::Records { raws: &raws, seed },
        |batch| look_up(batch, &raws, seed),
        |batch| {
            let index = applier.updater.index();
            let entries = applier.entries.as_ref();
            footprint.runs = applier.runs.as_ref().map_or(0, |runs| runs.memory());
            footprint.charge(meter, index, entries, batch.work.incoming(&batch.output), batch.chunk.share)?;
            applier.take(batch)?;
            applier.updater.compress_ahead(cx.pool)
        },
    )?;
    let Applier { mut matcher, mut updater, entries, rejected_products, repeats, .. } = applier;
    updater.take_back(raws);
    matcher.counter.check_key(stream.identity())?;
    matcher.presence.reject_products(&rejected_products, &updater.index().keys);
    if let Some(mut entries) = entries {
        footprint.charge_matching(meter, updater.index(), &entries)?;
        entries.resolve(updater.index(), &mut matcher.presence);
        entries.for_each(|item, parsed| match item.slot {
            Some(slot) => updater.update(slot, parsed),
            None => {
                matcher.presence.count_new();
                updater.add(&free_key(item, updater.index()), parsed)
            }
        })?;
    }
    matcher.counter.stats.records = matcher.presence.listed();
    let (snapshot, replaced) = updater.finish(&mut matcher.counter.stats)?;
    Ok(Applied { snapshot, matcher, wrongly_updated: wrongly_updated(replaced, &repeats) })
}

fn wrongly_updated(mut replaced: Vec<(Slot, u64)>, repeats: &[(Slot, Option<u64>)]) -> Vec<Slot> {
    if !repeats.is_empty() {
        replaced.sort_unstable();
    }
    let is_stored = |(slot, content): &&(Slot, Option<u64>)| {
        let found = replaced.binary_search_by_key(slot, |(slot, _)| *slot);
        found.is_ok_and(|at| content.is_none_or(|content| content == replaced[at].1))
    };
    repeats.iter().filter(is_stored).map(|(slot, _)| *slot).collect()
}

/// Applies records to the snapshot in feed order.
struct Applier<'a, 'b, 'c, 'd> {
    matcher: Matcher,
    updater: Updater<'a, 'b, 'c>,
    /// The items of a news feed, which are matched once they have all been read.
    entries: Option<Entries>,
    /// Whether it matters that a key is dropped and not absent. In a full feed, both are removed alike.
    notes_drops: bool,
    kept: &'b HashSet<Slot>,
    dropped: &'b HashSet<String>,
    /// The later records of the keys that may have been updated. Each has its body's hash, unless it was recognised.
    repeats: Vec<(Slot, Option<u64>)>,
    /// The keys of the expanded products that are too large, or have a row that could not be read.
    rejected_products: HashSet<String>,
    walk: Walk,
    raws: &'d RawTable,
    runs: Option<&'d mut RunMaker>,
}

/// The walk through the feed's pages that is being taken. Each has `max_records` to itself.
struct Walk {
    age: usize,
    records: u64,
}

impl Walk {
    fn count(&mut self, chunk: &Chunk, records: usize) -> Result<()> {
        if self.age != chunk.age {
            *self = Walk { age: chunk.age, records: 0 };
        }
        self.records += records as u64;
        chunk.options.check_expanded(self.records)
    }
}

impl Applier<'_, '_, '_, '_> {
    fn take(&mut self, batch: &Batch<ChunkLookup>) -> Result<()> {
        let Batch { chunk, output, work, .. } = batch;
        if chunk.options.expands() {
            self.walk.count(chunk, work.records())?;
        }
        if chunk.age > 0 {
            self.take_earlier_walk(batch);
            return Ok(());
        }
        let changed = work.counts.iter().filter(|(_, parsed)| *parsed > 0).count();
        let is_noting =
            self.runs.as_mut().is_some_and(|runs| runs.begin(chunk, work.stretch.clone(), changed));
        let mut counts = work.counts.iter();
        let mut items = work.items.iter();
        let mut parsed = work.parsed.iter().zip(&work.hashes).enumerate();
        for (index, slot) in work.stretch.clone().zip(batch.slots()) {
            if let Some(slot) = slot {
                self.take_known(chunk, index, slot, is_noting);
                continue;
            }
            let Some(&(recognised, count)) = counts.next() else { continue };
            items.by_ref().take(recognised).for_each(|slot| self.take_known(chunk, index, *slot, is_noting));
            for (position, (record, &(raw, content))) in parsed.by_ref().take(count) {
                if position.is_multiple_of(BATCH) {
                    self.updater
                        .index()
                        .keys
                        .prefetch(work.parsed[position..].iter().map(|it| output.key(it)));
                }
                self.note_rejected_product(output, record);
                let parsed = ParsedRecord { raw, content, record, body: output.body(record) };
                let stored = self.take_parsed(chunk, index, output.key(record), parsed)?;
                if is_noting {
                    self.note(chunk, index, stored.filter(|_| record.problems == ProblemSet::default()), raw);
                }
            }
        }
        self.matcher.presence.end_chunk(chunk, self.updater.index());
        self.runs.iter_mut().for_each(|runs| runs.end(chunk, work.is_whole));
        Ok(())
    }

    #[inline(always)]
    fn take_known(&mut self, chunk: &Chunk, index: usize, slot: Slot, is_noting: bool) {
        if let Some(runs) = &mut self.runs {
            let problems = self.updater.index().entry(slot).problems;
            let is_repeated = !problems.drops_record() && self.matcher.presence.is_listed(slot);
            if is_repeated {
                runs.note_repeated(slot);
            }
            if is_noting {
                let is_plain = !is_repeated && problems == ProblemSet::default();
                self.note(chunk, index, is_plain.then_some(slot), self.raws.hash(slot));
            }
        }
        self.take_recognised(chunk, index, slot);
    }

    /// Shows a record to the maker of runs, with its slot if it has no problem and is the first with its key.
    #[inline(always)]
    fn note(&mut self, chunk: &Chunk, index: usize, slot: Option<Slot>, raw: RawHash) {
        // The rows of a group are checked when their run is made.
        let is_self_contained = raw.length > 0 || chunk.group_key(index).is_some();
        self.runs.iter_mut().for_each(|runs| runs.note(index, slot.filter(|_| is_self_contained)));
    }

    #[inline]
    fn note_rejected_product(&mut self, output: &Output, record: &Record) {
        let product = output.rejected_product(record);
        if !product.is_empty() {
            self.rejected_products.insert(product.to_owned());
        }
    }

    /// Takes records of an earlier walk through the feed's pages. All that they show is that their keys still exist.
    fn take_earlier_walk(&mut self, batch: &Batch<ChunkLookup>) {
        let Batch { chunk, output, work, .. } = batch;
        work.parsed.iter().for_each(|record| self.note_rejected_product(output, record));
        let index = self.updater.index();
        let presence = &mut self.matcher.presence;
        let recognised = batch.slots().flatten().chain(work.items.iter().copied());
        let recognised = recognised.filter(|slot| index.entry(*slot).is_live()).map(Some);
        let parsed = work.parsed.iter().filter(|record| !record.problems.drops_record());
        // A skipped product is never stored, which must not look as if it had vanished.
        let parsed = parsed.filter(|record| !record.problems.has(ProblemKind::ProductTooLarge));
        let keys = parsed.map(|record| output.key(record)).filter(|key| !key.is_empty());
        for slot in recognised.chain(keys.map(|key| index.keys.find(key))) {
            let has_vanished = slot.is_none_or(|slot| presence.keep_if_absent(slot));
            self.matcher.vanished += u64::from(has_vanished && chunk.age == 1);
        }
    }

    #[inline(always)]
    fn take_recognised(&mut self, chunk: &Chunk, index: usize, slot: Slot) {
        let stored = self.updater.index();
        let problems = stored.entry(slot).problems;
        let keys = &stored.keys;
        if !problems.drops_record() {
            let is_copy = self.entries.as_mut().is_some_and(|entries| !entries.add_recognised(slot, stored));
            if stored.entry(slot).is_dirty {
                self.repeats.push((slot, None));
            }
            if is_copy {
                return self.matcher.recognised_copy(chunk, index, problems);
            }
            return self.matcher.recognised(chunk, index, slot, problems, keys);
        }
        self.matcher.recognised_dropped(chunk, index, slot, problems, keys);
        if (self.notes_drops || problems.is_doubtful())
            && let Some(live) = keys.find(keys.get(slot))
        {
            self.matcher.presence.mark_dropped(live, problems);
        }
    }

    /// Returns the slot that now has this very record, if one does.
    fn take_parsed(
        &mut self,
        chunk: &Chunk,
        index: usize,
        key: &str,
        parsed: ParsedRecord,
    ) -> Result<Option<Slot>> {
        let matcher = &mut self.matcher;
        let updater = &mut self.updater;
        let is_told_to_drop = !self.dropped.is_empty() && self.dropped.contains(key);
        let problems =
            if is_told_to_drop { parsed.record.problems.dropped_after_all() } else { parsed.record.problems };
        let keys = &updater.index().keys;
        if !matcher.admit(chunk, index, key, problems, keys) {
            return Ok(None);
        }
        if problems.drops_record() {
            if let Some(live) = keys.find(key).filter(|live| matcher.presence.mark_dropped(*live, problems)) {
                updater.watch_dropped(live, parsed.body)?;
            }
            // Such a record is judged again by the next scan, so it must not be recognised.
            if !is_told_to_drop {
                updater.add_dropped(key, parsed);
            }
        } else if let Some(entries) = &mut self.entries {
            if !entries.add_parsed(key, parsed)? {
                matcher.counter.duplicate(chunk, index, key);
            }
        } else {
            let slot = keys.find(key);
            match matcher.match_key(chunk, index, key, slot) {
                Match::Previous(slot) if !self.kept.is_empty() && self.kept.contains(&slot) => {}
                Match::Previous(slot) => return updater.update(slot, parsed).map(|()| Some(slot)),
                Match::New => {
                    let slot = updater.index().entries.len() as Slot;
                    return updater.add(key, parsed).map(|()| Some(slot));
                }
                Match::Duplicate => {
                    self.runs.iter_mut().zip(slot).for_each(|(runs, slot)| runs.note_repeated(slot));
                    let updated = slot.filter(|slot| updater.index().entry(*slot).is_dirty);
                    self.repeats.extend(updated.map(|slot| (slot, Some(parsed.content))));
                }
            }
        }
        Ok(None)
    }
}
