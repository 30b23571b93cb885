//! Reads a feed's records into its snapshot. Only those whose raw bytes are new are parsed.

use std::collections::HashSet;

use feedmill_model::{Mode, Time};
use feedmill_read::{Chunk, Output, ProblemKind, Record, RecordStream};
use twox_hash::XxHash3_64;

use super::emit::Emitter;
use super::entries::Entries;
use super::footprint::{Footprint, Incoming};
use super::update::{ParsedRecord, Updater};
use crate::matcher::{Match, Matcher};
use crate::meter::Meter;
use crate::pipeline::{self, Batch, at_line};
use crate::problem_list::ProblemList;
use crate::raw_table::{RawHash, RawTable, item_hash};
use crate::slot_table::Slot;
use crate::snapshot::Snapshot;
use crate::{Context, Result};

/// A chunk counts as light work if at most one in this many of its records had to be parsed.
const LIGHT_SHARE: usize = 16;

/// The result of looking up a chunk's records by their raw hashes.
#[derive(Default)]
struct ChunkLookup {
    /// The raw hash of each record, and the slot that has this hash.
    found: Vec<(RawHash, Option<Slot>)>,
    /// For each raw record that was not found: how many of `items`, or else how many of `parsed`, it gives.
    counts: Vec<(usize, usize)>,
    /// The slots of the records that unchanged raw records have been expanded to.
    items: Vec<Slot>,
    /// The records that had to be parsed, and the hash of each one's body.
    parsed: Vec<Record>,
    contents: Vec<u64>,
    /// The length of the longest of those bodies.
    largest_body: usize,
}

/// Applies the stream's additions and updates to the snapshot, and passes them to `emitter` if there is one.
/// The matcher that is returned has the counts, and knows which keys are absent.
pub fn apply_records<'a>(
    cx: &Context,
    meter: &Meter,
    stream: &mut dyn RecordStream,
    mut snapshot: Snapshot<'a>,
    backfill_before: Option<Time>,
    emitter: Option<&mut Emitter>,
) -> Result<(Snapshot<'a>, Matcher)> {
    let mut footprint = Footprint::new(&snapshot.index);
    footprint.charge(meter, &snapshot.index, None, Incoming::default(), 1.0)?;
    let (seed, raws) = (snapshot.head.seed, snapshot.index.link(cx));
    let mut applier = Applier {
        matcher: Matcher::new(snapshot.index.entries.len()),
        updater: Updater::new(snapshot, emitter, backfill_before),
        entries: stream.identity().key.is_empty().then(|| Entries::new(cx.spool)),
        is_full: stream.identity().mode == Mode::Full,
        rejected_products: HashSet::new(),
    };
    applier.matcher.counter.list = cx.spec.lists_problems.then(ProblemList::default);
    pipeline::run(
        cx,
        meter,
        stream,
        |batch| look_up(batch, &raws, seed),
        |batch| {
            let (index, entries) = (applier.updater.index(), applier.entries.as_ref());
            footprint.charge(meter, index, entries, incoming(batch), batch.chunk.share)?;
            applier.take(batch)
        },
    )?;
    applier.updater.take_back(raws);
    let Applier { mut matcher, mut updater, entries, rejected_products, .. } = applier;
    matcher.counter.check_key(stream.identity())?;
    matcher.presence.reject_products(&rejected_products, &updater.index().keys);
    if let Some(entries) = entries {
        footprint.charge_matching(meter, updater.index(), &entries)?;
        entries.resolve(&mut updater, &mut matcher.presence)?;
    }
    matcher.counter.stats.records = matcher.presence.listed();
    Ok((updater.finish(&mut matcher.counter.stats)?, matcher))
}

/// Looks up a chunk's records and parses those that are not found. This may run on the pool.
fn look_up(batch: &mut Batch<ChunkLookup>, raws: &RawTable, seed: u64) -> Result<()> {
    let Batch { chunk, parser, output, work, .. } = batch;
    raws.look_up(chunk, seed, &mut work.found);
    work.counts.clear();
    work.items.clear();
    work.parsed.clear();
    for (index, (raw, _)) in work.found.iter().enumerate().filter(|(_, (_, slot))| slot.is_none()) {
        let before = (work.items.len(), work.parsed.len());
        if !chunk.options.expands() || !raws.look_up_items(*raw, &mut work.items) {
            let parsed = parser.parse_all(&chunk.options, chunk.raw(index), output, &mut work.parsed);
            parsed.map_err(|error| at_line(error, chunk, index))?;
        }
        work.counts.push((work.items.len() - before.0, work.parsed.len() - before.1));
    }
    let bodies = work.parsed.iter().map(|record| output.body(record));
    work.largest_body = bodies.clone().map(<[u8]>::len).max().unwrap_or(0);
    work.contents.clear();
    work.contents.extend(bodies.map(|body| XxHash3_64::oneshot_with_seed(seed, body)));
    batch.was_light = work.parsed.len() * LIGHT_SHARE <= work.found.len() + work.items.len();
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

/// Applies records to the snapshot in feed order.
struct Applier<'a, 'b, 'c> {
    matcher: Matcher,
    updater: Updater<'a, 'b, 'c>,
    /// The items of a news feed, which are matched once they have all been read.
    entries: Option<Entries>,
    is_full: bool,
    /// The keys of the expanded products that have a row that could not be read.
    rejected_products: HashSet<String>,
}

impl Applier<'_, '_, '_> {
    fn take(&mut self, Batch { chunk, output, work, .. }: &Batch<ChunkLookup>) -> Result<()> {
        if chunk.age > 0 {
            self.take_earlier_walk(chunk, output, work);
            return Ok(());
        }
        let (mut counts, mut items) = (work.counts.iter(), work.items.iter());
        let mut parsed = work.parsed.iter().zip(&work.contents);
        for (index, &(raw, slot)) in work.found.iter().enumerate() {
            if let Some(slot) = slot {
                self.take_recognised(chunk, index, slot);
                continue;
            }
            let Some(&(recognised, count)) = counts.next() else { continue };
            items.by_ref().take(recognised).for_each(|slot| self.take_recognised(chunk, index, *slot));
            for (position, (record, content)) in parsed.by_ref().take(count).enumerate() {
                let raw = item_hash(raw, position, position + 1 == count);
                let parsed = ParsedRecord { raw, content: *content, record, body: output.body(record) };
                self.take_parsed(chunk, index, output.key(record), parsed)?;
            }
        }
        Ok(())
    }

    /// Takes records of an earlier walk through the feed's pages. All that they show is that their keys still exist.
    fn take_earlier_walk(&mut self, chunk: &Chunk, output: &Output, work: &ChunkLookup) {
        let (index, presence) = (self.updater.index(), &mut self.matcher.presence);
        let recognised = work.found.iter().filter_map(|(_, slot)| *slot).chain(work.items.iter().copied());
        let recognised = recognised.filter(|slot| index.entry(*slot).is_live()).map(Some);
        let parsed = work.parsed.iter().filter(|record| !record.problems.drops_record());
        let keys = parsed.map(|record| output.key(record)).filter(|key| !key.is_empty());
        for slot in recognised.chain(keys.map(|key| index.keys.find(key))) {
            let has_vanished = slot.is_none_or(|slot| presence.keep_if_absent(slot));
            self.matcher.vanished += u64::from(has_vanished && chunk.age == 1);
        }
    }

    #[inline(always)]
    fn take_recognised(&mut self, chunk: &Chunk, index: usize, slot: Slot) {
        let stored = self.updater.index();
        let (problems, keys) = (stored.entry(slot).problems, &stored.keys);
        if !problems.drops_record() {
            let is_copy = self.entries.as_mut().is_some_and(|entries| !entries.add_recognised(slot, stored));
            return self.matcher.recognised(chunk, index, slot, problems, is_copy, keys);
        }
        self.matcher.recognised_dropped(chunk, index, slot, problems, keys);
        // In a full feed, a dropped key is removed just as an absent one is.
        if !self.is_full
            && let Some(live) = keys.find(keys.get(slot))
        {
            self.matcher.presence.mark_dropped(live);
        }
    }

    fn take_parsed(&mut self, chunk: &Chunk, index: usize, key: &str, parsed: ParsedRecord) -> Result<()> {
        let (matcher, updater, problems) = (&mut self.matcher, &mut self.updater, parsed.record.problems);
        let keys = &updater.index().keys;
        if !matcher.admit(chunk, index, key, problems, keys) {
            let product = key
                .get(..parsed.record.product_key_bytes)
                .filter(|it| !it.is_empty() && problems.has(ProblemKind::LongRow));
            self.rejected_products.extend(product.map(str::to_owned));
        } else if problems.drops_record() {
            if let Some(live) = keys.find(key).filter(|live| matcher.presence.mark_dropped(*live)) {
                updater.watch_dropped(live, parsed.body)?;
            }
            updater.add_dropped(key, parsed);
        } else if let Some(entries) = &mut self.entries {
            if !entries.add_parsed(key, parsed)? {
                matcher.counter.duplicate(chunk, index, key);
            }
        } else {
            match matcher.match_key(chunk, index, key, keys.find(key)) {
                Match::Previous(slot) => updater.update(slot, parsed)?,
                Match::New => updater.add(key, parsed)?,
                Match::Duplicate => {}
            }
        }
        Ok(())
    }
}
