//! Reads a feed's records into its snapshot. Only those whose raw bytes are new are parsed.

use feedmill_model::Time;
use feedmill_read::{Record, RecordStream};
use twox_hash::XxHash3_64;

use super::emit::Emitter;
use super::entries::Entries;
use super::footprint::{Footprint, Incoming};
use super::update::{ParsedRecord, Updater};
use crate::matcher::{Match, Matcher};
use crate::meter::Meter;
use crate::pipeline::{self, Batch};
use crate::snapshot::Snapshot;
use crate::table::{RawHash, RawTable, Slot};
use crate::{ChangeWriter, Context, Result};

/// A chunk counts as light work if at most one in this many of its records had to be parsed.
const LIGHT_SHARE: usize = 16;

/// The result of looking up a chunk's records by their raw hashes.
#[derive(Default)]
struct ChunkLookup {
    /// The raw hash of each record, and the slot that has this hash.
    found: Vec<(RawHash, Option<Slot>)>,
    /// Each record that was not found, and the hash of its parsed body.
    parsed: Vec<(Record, u64)>,
    /// The length of the longest of those bodies.
    largest_body: usize,
}

/// Applies the stream's additions and updates to the snapshot, and writes them to `changes` if there is one.
/// The matcher that is returned has the counts, and knows which keys are absent.
pub fn apply_records<'a>(
    cx: &Context,
    meter: &Meter,
    stream: &mut dyn RecordStream,
    mut snapshot: Snapshot<'a>,
    backfill_before: Option<Time>,
    changes: Option<&mut dyn ChangeWriter>,
) -> Result<(Snapshot<'a>, Matcher)> {
    let mut footprint = Footprint::new(&snapshot.index);
    footprint.charge(meter, &snapshot.index, None, Incoming::default(), 1.0)?;
    let (seed, raws) = (snapshot.head.seed, snapshot.index.link(cx));
    let mut matcher = Matcher::new(snapshot.index.entries.len());
    let mut updater = Updater::new(snapshot, changes.map(Emitter::new), backfill_before);
    let mut entries = stream.identity().key.is_empty().then(|| Entries::new(cx.spool));
    pipeline::run(
        cx,
        meter,
        stream,
        |batch| look_up(batch, &raws, seed),
        |batch| {
            footprint.charge(meter, updater.index(), entries.as_ref(), incoming(batch), batch.chunk.share)?;
            take(batch, &mut matcher, &mut updater, entries.as_mut())
        },
    )?;
    drop(raws);
    matcher.counter.check_key(stream.identity())?;
    if let Some(entries) = entries {
        footprint.charge_matching(meter, updater.index(), &entries)?;
        entries.resolve(&mut updater, &mut matcher.presence)?;
    }
    matcher.counter.stats.records = matcher.presence.listed();
    Ok((updater.finish(&mut matcher.counter.stats)?, matcher))
}

/// Looks up a chunk's records and parses those that are not found. This may run on the pool.
fn look_up(batch: &mut Batch<ChunkLookup>, raws: &RawTable, seed: u64) -> Result<()> {
    raws.look_up(&batch.chunk, seed, &mut batch.work.found);
    batch.work.parsed.clear();
    batch.work.largest_body = 0;
    for index in 0..batch.work.found.len() {
        if batch.work.found[index].1.is_none() {
            let record = batch.parse(index)?;
            let content = XxHash3_64::oneshot_with_seed(seed, batch.output.body(&record));
            batch.work.largest_body = batch.work.largest_body.max(batch.output.body(&record).len());
            batch.work.parsed.push((record, content));
        }
    }
    batch.was_light = batch.work.parsed.len() * LIGHT_SHARE <= batch.work.found.len();
    Ok(())
}

fn incoming(Batch { output, work, .. }: &Batch<ChunkLookup>) -> Incoming {
    Incoming {
        records: work.parsed.len(),
        key_bytes: output.keys.len(),
        body_bytes: output.bodies.len(),
        largest_body: work.largest_body,
        listed: work.found.len(),
    }
}

/// Applies a chunk's records in feed order. The items of a news feed go to `entries`, to be matched later.
fn take(
    batch: &Batch<ChunkLookup>,
    matcher: &mut Matcher,
    updater: &mut Updater,
    mut entries: Option<&mut Entries>,
) -> Result<()> {
    let (chunk, mut parsed) = (&batch.chunk, batch.work.parsed.iter());
    for (index, &(raw, slot)) in batch.work.found.iter().enumerate() {
        let stored = updater.index();
        if let Some(slot) = slot {
            let is_copy = entries.as_mut().is_some_and(|entries| !entries.add_recognised(slot, stored));
            matcher.recognised(chunk, index, slot, stored.entry(slot).problems, is_copy, &stored.keys);
            continue;
        }
        let Some((record, content)) = parsed.next() else { continue };
        let key = batch.output.key(record);
        if !matcher.admit(chunk, index, key, record.problems, &stored.keys) {
            continue;
        }
        let record = ParsedRecord { raw, content: *content, record, body: batch.output.body(record) };
        if let Some(entries) = &mut entries {
            if !entries.add_parsed(key, record)? {
                matcher.counter.duplicate(chunk, index, key);
            }
            continue;
        }
        match matcher.match_key(chunk, index, key, stored.keys.find(key)) {
            Match::Previous(slot) => updater.update(slot, record)?,
            Match::New => updater.add(key, record)?,
            Match::Duplicate => {}
        }
    }
    Ok(())
}
