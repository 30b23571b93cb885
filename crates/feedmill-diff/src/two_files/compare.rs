//! Compares the new feed of a `diff` with the old one. Only records whose raw bytes differ are parsed.

use std::collections::HashSet;
use std::ops::Range;

use feedmill_model::{Reason, Stats};
use feedmill_read::{Output, Parser, Record, RecordStream};

use super::old::{OldFeed, OldReader};
use crate::change::previous::write_previous;
use crate::change::split_body;
use crate::context::check_cancelled;
use crate::context::meter::Meter;
use crate::matching::matcher::{Match, Matcher};
use crate::pipeline::{self, Batch, Known};
use crate::snapshot::tables::keys::KeyTable;
use crate::snapshot::tables::slot_table::Slot;
use crate::{Change, ChangeWriter, Context, Op, Report, Result};

/// The result of comparing one chunk of the new feed with the old feed.
#[derive(Default)]
struct ComparedChunk {
    /// Each record that was not found, the old slot of its key, and its range in `previous`.
    /// The range is empty unless the record is an update.
    parsed: Vec<(Record, Option<Slot>, Range<usize>)>,
    /// The `previous` objects of the chunk's updates, end to end.
    previous: Vec<u8>,
    /// Buffers for reading and parsing one old record.
    old_reader: OldReader,
    old_output: Output,
}

pub struct Compared {
    pub report: Report,
    /// The keys that were updated, although a later record of theirs is the old one.
    pub wrongly_updated: Vec<Slot>,
}

/// What the chunks so far have shown.
struct Progress<'a> {
    matcher: Matcher,
    /// The keys that the old feed lacks.
    added: KeyTable,
    /// The old slots that stay as they are, whatever their first record says.
    kept: &'a HashSet<Slot>,
    is_updated: Vec<bool>,
    wrongly_updated: Vec<Slot>,
}

/// Writes the additions and updates in the order of the new feed, and then the removals.
pub fn compare(
    cx: &Context,
    meter: &Meter,
    old: &OldFeed,
    mut new: Box<dyn RecordStream + '_>,
    kept: &HashSet<Slot>,
    changes: &mut dyn ChangeWriter,
) -> Result<Compared> {
    // An old record is read, parsed, and copied into `previous`.
    let held = old.memory + 2 * old.records.len() + 2 * old.parse_memory;
    meter.tables(held)?;
    let mut matcher = Matcher::new(old.records.len());
    old.duplicates.iter().for_each(|slot| matcher.presence.ignore(*slot));
    let is_updated = vec![false; old.records.len()];
    let mut progress =
        Progress { matcher, added: KeyTable::new(cx.seed), kept, is_updated, wrongly_updated: Vec::new() };
    pipeline::run(
        cx,
        meter,
        &mut *new,
        Known::Records { raws: &old.raws, seed: cx.seed },
        |batch| compare_chunk(batch, old),
        |batch| {
            let added = &progress.added;
            let memory = held + added.memory(batch.work.parsed.len(), batch.output.keys.len());
            let grown = added.count() * KeyTable::BYTES_PER_KEY + added.text_bytes();
            meter.growing_tables(memory, grown, batch.chunk.share)?;
            take(batch, old, &mut progress, changes)
        },
    )?;
    let Progress { matcher: Matcher { presence, mut counter, .. }, wrongly_updated, .. } = progress;
    counter.check_key(new.identity())?;
    counter.stats.records = presence.listed();

    let mut parser = Parser::default();
    let mut output = Output::default();
    let mut reader = OldReader::default();
    for (slot, _) in presence.slots().filter(|(_, is_absent)| *is_absent) {
        check_cancelled(cx)?;
        output.clear();
        let record = old.parse(slot, &mut reader, &mut parser, &mut output)?;
        changes.write(Change::new(Op::Removed, old.keys.get(slot), output.body(&record)))?;
        counter.stats.removed += 1;
    }
    let Stats { added, removed, .. } = counter.stats;
    counter.stats.stored = (old.records.len() - old.duplicates.len()) as u64 + added - removed;
    let identity = Some(new.identity().clone());
    let (stats, problems) = counter.finish(&new.finish());
    Ok(Compared {
        report: Report { identity, problems, ..Report::new(Reason::Scan, stats) },
        wrongly_updated,
    })
}

/// Parses each changed record and its old version, and compares their fields. This runs on the pool.
fn compare_chunk(batch: &mut Batch<ComparedChunk>, old: &OldFeed) -> Result<()> {
    batch.work.parsed.clear();
    batch.work.previous.clear();
    for index in 0..batch.found.len() {
        if batch.found[index].1.is_some() {
            continue;
        }
        let record = batch.parse(index)?;
        let Batch { parser, output, work, .. } = batch;
        let slot = old.keys.find(output.key(&record));
        let start = work.previous.len();
        if let Some(slot) = slot {
            work.old_output.clear();
            let old_record = old.parse(slot, &mut work.old_reader, parser, &mut work.old_output)?;
            let (before, _) = split_body(work.old_output.body(&old_record));
            let (after, _) = split_body(output.body(&record));
            write_previous(before, after, &mut work.previous);
        }
        work.parsed.push((record, slot, start..work.previous.len()));
    }
    Ok(())
}

/// Writes a chunk's changes in feed order.
fn take(
    batch: &Batch<ComparedChunk>,
    old: &OldFeed,
    progress: &mut Progress,
    changes: &mut dyn ChangeWriter,
) -> Result<()> {
    let Batch { chunk, output, work, .. } = batch;
    let Progress { matcher, added, kept, is_updated, wrongly_updated } = progress;
    let mut parsed = work.parsed.iter();
    for (index, &(_, slot)) in batch.found.iter().enumerate() {
        if let Some(slot) = slot {
            wrongly_updated.extend(is_updated[slot as usize].then_some(slot));
            matcher.recognised(chunk, index, slot, old.problems(slot), &old.keys);
            continue;
        }
        let Some((record, old_slot, previous)) = parsed.next() else { continue };
        let key = output.key(record);
        let body = output.body(record);
        if !matcher.admit(chunk, index, key, record.problems, &old.keys) {
            continue;
        }
        // A row that has only its key says nothing about the record.
        if record.problems.drops_record() {
            old_slot.iter().for_each(|slot| _ = matcher.presence.keep_if_absent(*slot));
            continue;
        }
        let slot = old_slot.or_else(|| Some(old.records.len() as Slot + added.find(key)?));
        match matcher.match_key(chunk, index, key, slot) {
            Match::Previous(slot) if !previous.is_empty() && !kept.contains(&slot) => {
                is_updated[slot as usize] = true;
                matcher.counter.stats.updated += 1;
                let previous = Some(&work.previous[previous.clone()]);
                changes.write(Change { previous, ..Change::new(Op::Updated, key, body) })?;
            }
            Match::New => {
                added.add(key);
                matcher.counter.stats.added += 1;
                changes.write(Change::added(key, body, false))?;
            }
            Match::Duplicate if previous.is_empty() => {
                wrongly_updated.extend(old_slot.filter(|slot| is_updated[*slot as usize]));
            }
            Match::Previous(_) | Match::Duplicate => {}
        }
    }
    Ok(())
}
