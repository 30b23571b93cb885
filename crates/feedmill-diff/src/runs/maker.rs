//! Makes runs of the records that a scan has compared.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use feedmill_read::{Chunk, Link};

use super::worth::{Left, head_start, min_records};
use crate::Context;
use crate::snapshot::Snapshot;
use crate::snapshot::runs::{NextRuns, Run, RunList, last_hash};
use crate::snapshot::tables::raw_table::RawHasher;
use crate::snapshot::tables::slot_table::Slot;

/// A run has about this many records or bytes, whichever is less. Longer ones would take less room, but one change
/// would leave more to be split and compared.
const RUN_RECORDS: usize = 16;
const RUN_BYTES: usize = 4 << 10;
/// A run of fewer records saves nothing.
const MIN_RECORDS: usize = 3;
/// Runs are of no use if over one record in this many is in none.
const UNCOVERED_ONE_IN: usize = 5;
/// A first scan has to guess how much of the feed will change. So does the first after an upgrade, which parses it all.
const USUALLY_CHANGED_ONE_IN: usize = 100;

/// A raw record's index in its chunk, and the slot of one record that it gives, unless that can be in no run.
type Note = (usize, Option<Slot>);

pub struct RunMaker {
    seed: u64,
    min_records: usize,
    head_start: usize,
    /// How many intact runs the scan has passed over. It is `None` if it compares the whole feed.
    intact: Option<u32>,
    notes: Vec<Note>,
    /// Each record of the open stretch, with the end of its notes.
    stretch: Vec<(usize, usize)>,
    buffer: Vec<u8>,
    made: RunList,
    /// Those of them that are to be stored, each with the number of intact runs before it.
    places: Vec<(u32, u32)>,
    /// The part that is being compared, and how many places the earlier ones have.
    part: (Option<Arc<str>>, usize),
    /// The slots whose key came twice. Only a whole entry can tell the next scan which of the records counts.
    repeated: HashSet<Slot>,
    /// How many raw records there were, and how many of them have changed.
    records: usize,
    changed: usize,
    must_guess: bool,
    /// Those that are in runs.
    covered: Left,
    /// Those that start the later parts, and are left over by every scan.
    openings: Left,
    /// How many intact runs come before the latest key.
    runs_before_key: u32,
    lacks_last_key: bool,
}

impl RunMaker {
    pub fn new(cx: &Context, snapshot: &Snapshot, intact: Option<u32>) -> RunMaker {
        RunMaker {
            seed: snapshot.head.seed,
            min_records: min_records(cx),
            head_start: head_start(cx, snapshot.index.entries.len()),
            intact,
            notes: Vec::new(),
            stretch: Vec::new(),
            buffer: Vec::new(),
            made: RunList::default(),
            places: Vec::new(),
            part: (None, 0),
            repeated: HashSet::new(),
            records: 0,
            covered: Left::default(),
            changed: 0,
            must_guess: snapshot.index.entries.is_empty() || snapshot.is_converted,
            openings: Left::default(),
            runs_before_key: 0,
            lacks_last_key: false,
        }
    }

    /// Counts the raw records that come next, and returns whether they are worth being noted.
    pub fn begin(&mut self, chunk: &Chunk, records: Range<usize>, changed: usize) -> bool {
        if chunk.part != self.part.0 && !records.is_empty() {
            self.end_part(chunk.runs_before(records.start));
            self.part = (chunk.part.clone(), self.places.len());
        }
        if self.records > 0 && chunk.part.is_some() && chunk.run_fingerprint().is_none() {
            self.openings.add(chunk, records.clone());
        }
        self.records += records.len();
        self.changed =
            if self.must_guess { self.records / USUALLY_CHANGED_ONE_IN } else { self.changed + changed };
        let is_large = self.records as f64 >= chunk.share * self.min_records as f64;
        self.intact.is_some() || is_large && chunk.run_fingerprint().is_some() && !self.is_restless()
    }

    /// Ends a part, by whose end the scan has passed over this many `runs`.
    ///
    /// The checks of a part's end need its last key among the compared records. So its last run is not stored.
    fn end_part(&mut self, runs: u32) {
        self.lacks_last_key |= self.runs_before_key != runs;
        if self.places.len() > self.part.1 {
            self.places.pop_if(|(_, before)| *before == runs);
        }
    }

    /// Ends the feed, and returns whether the last key of each part was among the compared records.
    pub fn end_feed(&mut self) -> bool {
        self.end_part(self.intact.unwrap_or(0));
        !self.lacks_last_key
    }

    /// Notes one of the records that the raw record at `index` gives.
    #[inline]
    pub fn note(&mut self, index: usize, slot: Option<Slot>) {
        self.notes.push((index, slot));
    }

    pub fn note_repeated(&mut self, slot: Slot) {
        self.repeated.insert(slot);
    }

    /// Makes runs of the records that were noted, if `are_whole` says that none gives further ones.
    pub fn end(&mut self, chunk: &Chunk, are_whole: bool) {
        let mut notes = std::mem::take(&mut self.notes);
        if let Some((index, _)) = notes.iter().rfind(|(_, slot)| slot.is_some()) {
            self.runs_before_key = chunk.runs_before(*index);
        }
        if let Some(fingerprint) = chunk.run_fingerprint().filter(|_| are_whole && !notes.is_empty()) {
            let hasher = RawHasher::new(self.seed, fingerprint);
            let (mut start, mut end) = (0, 0);
            for own in notes.chunk_by(|one, other| one.0 == other.0) {
                let index = own[0].0;
                let link =
                    if own.iter().all(|(_, slot)| slot.is_some()) { chunk.link(index) } else { Link::Alone };
                if link != Link::Follows || self.stretch.last().is_none_or(|(last, _)| last + 1 != index) {
                    self.close_stretch(chunk, &hasher, &notes, start);
                    start = end;
                }
                end += own.len();
                self.stretch.extend((link != Link::Alone).then_some((index, end)));
            }
            self.close_stretch(chunk, &hasher, &notes, start);
        }
        notes.clear();
        self.notes = notes;
    }

    /// Cuts the stretch, whose notes begin at `start`, into runs of equal size.
    fn close_stretch(&mut self, chunk: &Chunk, hasher: &RawHasher, notes: &[Note], mut start: usize) {
        let count = self.stretch.len();
        let bytes: usize = self.stretch.iter().map(|(index, _)| chunk.bytes(*index).len()).sum();
        let runs = ((count + RUN_RECORDS / 2) / RUN_RECORDS).max((bytes + RUN_BYTES / 2) / RUN_BYTES).max(1);
        for number in (0..runs).take_while(|_| count >= MIN_RECORDS * runs) {
            let members = &self.stretch[number * count / runs..(number + 1) * count / runs];
            let (last, end) = members[members.len() - 1];
            let records = members[0].0..last + 1;
            let slots = notes[std::mem::replace(&mut start, end)..end].iter().filter_map(|(_, slot)| *slot);
            let Some(text) = chunk.run_text(records.clone(), &mut self.buffer) else { continue };
            let hash = hasher.hash(text.bytes).with_length(text.bytes.len());
            if hash.length > 0 {
                let run = Run { hash, last: last_hash(self.seed, text.last), records: text.records as u16 };
                self.places.push((self.made.runs.len() as u32, chunk.runs_before(records.start)));
                self.covered.add(chunk, records.clone());
                self.made.push(run, slots, records.filter_map(|index| chunk.group_key(index)));
            }
        }
        self.stretch.clear();
    }

    pub fn memory(&self) -> usize {
        let notes = self.notes.capacity() * (size_of::<Note>() + size_of::<(usize, usize)>());
        self.made.memory() + notes + 2 * size_of_val(&self.places[..]) + 16 * self.repeated.len()
    }

    /// Whether the feed is too small to get runs, which says nothing about its next version.
    pub fn is_small(&self) -> bool {
        self.intact.is_none() && self.records < self.min_records
    }

    /// Whether as many changes as this scan's would break too many runs.
    fn is_restless(&self) -> bool {
        let broken = |all: usize| self.changed * all / self.made.runs.len().max(1);
        let left = Left {
            records: broken(self.covered.records) + self.openings.records,
            bytes: broken(self.covered.bytes) + self.openings.bytes,
            ..self.covered
        };
        left.outweigh(self.records.max(self.head_start))
    }

    /// Returns `None` if the runs would be of no use.
    pub fn finish(self) -> Option<NextRuns> {
        let is_sparse = self.records.saturating_sub(self.covered.records) * UNCOVERED_ONE_IN > self.records;
        if self.intact.is_none() && (is_sparse || self.is_restless()) {
            return None;
        }
        let mut places = self.places;
        if !self.repeated.is_empty() {
            let slots = |run: u32| self.made.slots(run as usize).iter().cloned().flatten();
            places.retain(|(run, _)| !slots(*run).any(|slot| self.repeated.contains(&slot)));
        }
        Some(NextRuns { made: self.made, places, ..NextRuns::default() })
    }
}
