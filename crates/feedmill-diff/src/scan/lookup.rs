//! Parses the records of a chunk that were not found by their raw hashes. This may run on the pool.

use std::ops::Range;

use feedmill_read::{Output, Progress, Record};
use twox_hash::XxHash3_64;

use super::footprint::Incoming;
use crate::Result;
use crate::pipeline::{Batch, at_line, hash_to_store};
use crate::snapshot::tables::raw_table::{RawHash, RawTable};
use crate::snapshot::tables::slot_table::Slot;

/// A chunk counts as light work if at most one in this many of its records had to be parsed.
const LIGHT_SHARE: usize = 16;
/// Once `expand` has made this much of a chunk, the rest waits until that has been taken.
const MAX_EXPANDED_BYTES: usize = 2 << 20;

/// The result of looking up a chunk's records, or the latest stretch of them.
#[derive(Default)]
pub struct ChunkLookup {
    /// The raw records that the lists below are about.
    pub stretch: Range<usize>,
    /// Whether that is the whole chunk, with all that its records give.
    pub is_whole: bool,
    /// How many records the last of those has given so far, if it has more.
    given: Option<usize>,
    /// For each raw record that was not found: how many of `items`, or else how many of `parsed`, it gives.
    pub counts: Vec<(usize, usize)>,
    /// The slots of the records that unchanged raw records have been expanded to.
    pub items: Vec<Slot>,
    /// The records that had to be parsed, and each one's raw hash and the hash of its body.
    pub parsed: Vec<Record>,
    pub hashes: Vec<(RawHash, u64)>,
}

impl Batch<ChunkLookup> {
    /// For each raw record of the stretch, the slot that has its hash.
    pub fn slots(&self) -> impl Iterator<Item = Option<Slot>> {
        self.found[self.work.stretch.clone()].iter().map(|(_, slot)| *slot)
    }
}

impl ChunkLookup {
    /// How many records the stretch gives.
    pub fn records(&self) -> usize {
        self.stretch.len() - self.counts.len() + self.items.len() + self.parsed.len()
    }

    pub fn incoming(&self, output: &Output) -> Incoming {
        Incoming {
            records: self.parsed.len(),
            key_bytes: output.keys.len(),
            body_bytes: output.bodies.len(),
            largest_body: self.parsed.iter().map(|record| output.body(record).len()).max().unwrap_or(0),
            listed: self.stretch.len(),
        }
    }

    fn is_full(&self, output: &Output) -> bool {
        output.bytes() + size_of_val(&self.parsed[..]) + size_of_val(&self.hashes[..]) >= MAX_EXPANDED_BYTES
    }
}

/// Looks up the batch's chunk, or goes on with it if the batch is paused.
pub fn look_up(batch: &mut Batch<ChunkLookup>, raws: &RawTable, seed: u64) -> Result<()> {
    let Batch { chunk, found, parser, output, work, progress, .. } = batch;
    work.is_whole = *progress == Progress::Done;
    if *progress == Progress::Done {
        work.stretch = 0..0;
        work.given = None;
    }
    work.stretch = work.stretch.end - usize::from(work.given.is_some())..found.len();
    work.counts.clear();
    work.items.clear();
    work.parsed.clear();
    work.hashes.clear();
    *progress = Progress::Done;
    let options = &*chunk.options;
    for index in work.stretch.clone() {
        let (raw, None) = found[index] else { continue };
        let items_before = work.items.len();
        let parsed_before = work.parsed.len();
        let given = work.given.take();
        let own_progress = match given {
            Some(_) => parser.resume(options, output, &mut work.parsed),
            None if options.expands() && raws.look_up_items(raw, &mut work.items) => Ok(Progress::Done),
            None => parser.start(options, &chunk.raw(index), output, &mut work.parsed),
        };
        let is_done = own_progress.map_err(|error| at_line(error, chunk, index))? == Progress::Done;
        let records = &work.parsed[parsed_before..];
        let raw = if records.is_empty() { raw } else { hash_to_store(chunk, index, raw) };
        let first = given.unwrap_or(0);
        let end = first + records.len();
        work.hashes.extend((first..).zip(records).map(|(position, record)| {
            let raw = raw.of_item(position, is_done && position + 1 == end);
            (raw, XxHash3_64::oneshot_with_seed(seed, output.body(record)))
        }));
        work.counts.push((work.items.len() - items_before, records.len()));
        if !is_done || options.expands() && work.is_full(output) {
            work.given = (!is_done).then_some(end);
            work.stretch.end = index + 1;
            work.is_whole = false;
            *progress = Progress::Paused;
            break;
        }
    }
    batch.expanded = work.parsed.len();
    batch.was_light = work.parsed.len() * LIGHT_SHARE <= work.stretch.len() + work.items.len();
    Ok(())
}
