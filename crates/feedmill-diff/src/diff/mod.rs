//! Two feeds against each other, with no state. Only records whose raw bytes differ are parsed.

mod old;

use std::ops::Range;

use feedmill_model::{Error, Mode, Reason, Share};
use feedmill_read::{Output, Parser, ReadSpec, Reader, Record};
use feedmill_spool::Part;

use self::old::OldFeed;
use crate::change::split_body;
use crate::context::check_cancelled;
use crate::counter::{RecordCounter, Verdict};
use crate::pipeline::{self, Batch};
use crate::previous::write_previous;
use crate::scan::{self, Presence};
use crate::snapshot::Snapshot;
use crate::table::{Keys, RawHash, Slot};
use crate::{Change, ChangeWriter, CompareSpec, Context, Op, Report, Result, ScratchBlocks};

/// There is no guard, and whatever the mode, absent means removed.
pub fn diff(
    cx: &Context,
    read: &ReadSpec,
    old: Part,
    new: Part,
    changes: &mut dyn ChangeWriter,
) -> Result<Report> {
    let mut reader = Reader::open(old, read, cx.spool, None, &mut Vec::new()).map_err(side("old"))?;
    if reader.identity.key.is_empty() {
        return through_snapshot(cx, read, reader, new, changes);
    }
    let old = OldFeed::read(cx, &mut reader).map_err(side("old"))?;
    let known = Some(reader.identity.clone()).filter(|_| !old.records.is_empty());
    drop(reader);
    let mut reader =
        Reader::open(new, read, cx.spool, known.as_ref(), &mut Vec::new()).map_err(side("new"))?;
    compare(cx, &old, &mut reader, changes).map_err(side("new"))
}

fn side(name: &str) -> impl Fn(Error) -> Error {
    move |error| {
        let place = error.place.as_ref().map_or(String::new(), |place| format!("{place} of "));
        error.at(format!("{place}the {name} feed"))
    }
}

/// The identity rules of news feeds need a snapshot, so one is made and thrown away.
fn through_snapshot(
    cx: &Context,
    read: &ReadSpec,
    mut reader: Reader,
    new: Part,
    changes: &mut dyn ChangeWriter,
) -> Result<Report> {
    let spec = CompareSpec { baseline: true, max_removed: Share { percent: 100.0 }, ..cx.spec };
    let (cx, mut blocks) = (&Context { spec, ..*cx }, ScratchBlocks::new(cx.spool));
    let first = scan::run(cx, &mut reader, Snapshot::new(cx.seed, &mut blocks), None, true, changes)
        .map_err(side("old"))?;
    let snapshot = Snapshot::load(&first.head.unwrap_or_default(), &mut blocks)?;
    let mut reader =
        Reader::open(new, read, cx.spool, first.identity.as_ref(), &mut Vec::new()).map_err(side("new"))?;
    reader.identity.mode = Mode::Full;
    scan::run(cx, &mut reader, snapshot, None, true, changes).map_err(side("new"))
}

/// What a worker finds out about a chunk of the new feed.
#[derive(Default)]
struct ComparedChunk {
    found: Vec<(RawHash, Option<Slot>)>,
    /// Each record that was not found, the old slot of its key, and its old values in `previous`, if any.
    parsed: Vec<(Record, Option<Slot>, Range<usize>)>,
    previous: Vec<u8>,
    old_raw: Vec<u8>,
    old_output: Output,
}

fn compare_chunk(batch: &mut Batch<ComparedChunk>, old: &OldFeed, seed: u64) -> Result<()> {
    old.raws.look_up(&batch.chunk, seed, &mut batch.work.found);
    batch.work.parsed.clear();
    batch.work.previous.clear();
    for index in 0..batch.work.found.len() {
        if batch.work.found[index].1.is_some() {
            continue;
        }
        let record = batch.parse(index)?;
        let Batch { parser, output, work, .. } = batch;
        let (key, body, start) = (output.key(&record), output.body(&record), work.previous.len());
        let slot = old.keys.find(key);
        if let Some(slot) = slot {
            work.old_output.clear();
            let before = old.parse(slot, &mut work.old_raw, parser, &mut work.old_output)?;
            write_previous(
                split_body(work.old_output.body(&before)).0,
                split_body(body).0,
                &mut work.previous,
            );
        }
        work.parsed.push((record, slot, start..work.previous.len()));
    }
    Ok(())
}

fn compare(
    cx: &Context,
    old: &OldFeed,
    reader: &mut Reader,
    changes: &mut dyn ChangeWriter,
) -> Result<Report> {
    let (mut presence, mut added, mut counter) =
        (vec![Presence::Absent; old.records.len()], Keys::new(cx.seed), RecordCounter::default());
    old.duplicates.iter().for_each(|slot| presence[*slot as usize] = Presence::Listed);
    let take = |Batch { chunk, output, work, .. }: &Batch<ComparedChunk>| {
        let mut parsed = work.parsed.iter();
        for (index, (_, found)) in work.found.iter().enumerate() {
            let (key, problems, slot, body, previous) = match *found {
                Some(slot) if !old.has_problems && presence[slot as usize] != Presence::Listed => {
                    presence[slot as usize] = Presence::Listed;
                    counter.admit_clean();
                    counter.stats.records += 1;
                    continue;
                }
                Some(slot) => {
                    (old.keys.get(slot), old.records[slot as usize].problems, Some(slot), &[][..], &[][..])
                }
                None => {
                    let Some((record, slot, previous)) = parsed.next() else { continue };
                    (
                        output.key(record),
                        record.problems,
                        *slot,
                        output.body(record),
                        &work.previous[previous.clone()],
                    )
                }
            };
            if problems.rejects_record() {
                for slot in
                    chunk.options.shifted_keys(chunk.raw(index)).iter().filter_map(|key| old.keys.find(key))
                {
                    if presence[slot as usize] == Presence::Absent {
                        presence[slot as usize] = Presence::Rejected;
                    }
                }
            }
            let presence = slot.map(|slot| &mut presence[slot as usize]);
            match (counter.admit(chunk, index, key, problems), presence) {
                (Verdict::Rejected, Some(presence @ Presence::Absent)) => *presence = Presence::Rejected,
                (Verdict::Rejected | Verdict::Keyless, _) => {}
                (Verdict::Good, Some(Presence::Listed)) => counter.duplicate(chunk, index, key),
                (Verdict::Good, None) if added.add(key).is_none() => counter.duplicate(chunk, index, key),
                (Verdict::Good, None) => {
                    counter.stats.records += 1;
                    counter.stats.added += 1;
                    changes.write(Change::added(key, body, false))?;
                }
                (Verdict::Good, Some(presence)) => {
                    *presence = Presence::Listed;
                    counter.stats.records += 1;
                    if !previous.is_empty() {
                        counter.stats.updated += 1;
                        changes.write(Change {
                            previous: Some(previous),
                            ..Change::new(Op::Updated, key, body)
                        })?;
                    }
                }
            }
        }
        Ok(())
    };
    pipeline::run(cx, reader, |batch| compare_chunk(batch, old, cx.seed), take)?;
    counter.check_key(&reader.identity)?;

    let (mut parser, mut output, mut raw) = (Parser::default(), Output::default(), Vec::new());
    for (slot, _) in (0..).zip(presence).filter(|(_, presence)| *presence == Presence::Absent) {
        check_cancelled(cx)?;
        output.clear();
        let record = old.parse(slot, &mut raw, &mut parser, &mut output)?;
        changes.write(Change::new(Op::Removed, old.keys.get(slot), output.body(&record)))?;
        counter.stats.removed += 1;
    }
    let (stats, problems) = counter.finish(&reader.ending());
    Ok(Report { identity: Some(reader.identity.clone()), problems, ..Report::new(Reason::Scan, stats) })
}
