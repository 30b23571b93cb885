//! Cuts a stretch of a body into pieces that any thread can read and split by itself.
//!
//! Where a piece starts and ends is only a guess at a record's start. But if a piece starts where the reader stands,
//! and the splitter consumes all of it and finds nothing but records, then it ends where a record starts too. So the
//! reader takes the pieces in order for as long as that holds, and otherwise reads on by itself. A wrong guess costs
//! time, and cannot change the records.

use std::ops::Range;
use std::sync::Arc;

use feedmill_spool::Data;
use memchr::memmem::Finder;

use super::chunk_limiter::is_too_large;
use super::open_list::{OpenList, Predictor};
use crate::bytes::Coding;
use crate::record::chunk::Chunk;

/// How much is searched for a record's start at first, and at most.
const SEARCH_BYTES: [usize; 2] = [8 << 10, 64 << 10];
/// How many records are tried as the last of a run.
const MOST_CANDIDATES: usize = 32;

/// The rest of a body, as far as it may be read in pieces.
pub struct Pieces {
    pub(crate) data: Arc<Data>,
    /// The offsets in the body from the reader's position to the body's end.
    pub(crate) span: Range<u64>,
    pub(crate) piece_bytes: usize,
    pub(crate) list: OpenList,
    pub(crate) coding: Coding,
    /// Finds the pattern of the list's boundary.
    pub(crate) finder: Finder<'static>,
}

impl Pieces {
    /// The number of pieces. They stop short of the body's end, which only the reader can judge.
    pub fn count(&self) -> usize {
        ((self.span.end - self.span.start) as usize / self.piece_bytes).saturating_sub(1)
    }

    /// About the most memory that a piece takes before it is parsed.
    pub fn memory(&self) -> usize {
        self.piece_bytes + SEARCH_BYTES[1].min(self.piece_bytes)
    }

    /// Fills `chunk` with a piece's records. Returns false if this part of the body has to be left to the reader,
    /// which then also finds any error in it. The chunk counts only once the reader has accepted it.
    pub fn read(&self, number: usize, chunk: &mut Chunk, predictor: &mut dyn Predictor) -> bool {
        self.try_read(number, chunk, predictor).is_some()
    }

    fn try_read(&self, number: usize, chunk: &mut Chunk, predictor: &mut dyn Predictor) -> Option<()> {
        // The start comes last, since finding it tells the predictor what to expect.
        let end = self.start_of(number + 1, chunk, predictor)?;
        let start = self.start_of(number, chunk, predictor)?;
        let length = end.checked_sub(start)? as usize;
        // A prediction looks past the gap.
        let beyond = self.list.boundary.gap.as_ref().map_or(0, |gap| gap.with_next.len() - gap.length);
        chunk.clear();
        self.data.read_exact_at(chunk.text.grow(length + beyond), start).ok()?;
        let used = self.list.cut(chunk, self.coding, predictor);
        chunk.text.truncate(length);
        chunk.offset = Some(start);
        (used == length && chunk.count() + chunk.passed.records > 0 && !is_too_large(chunk)).then_some(())
    }

    /// Guesses where a piece starts, which is after a run if one ends nearby. It depends only on the body and the known
    /// runs, so the piece before finds the same place.
    fn start_of(&self, number: usize, scratch: &mut Chunk, predictor: &mut dyn Predictor) -> Option<u64> {
        let from = self.span.start + (number * self.piece_bytes) as u64;
        if number == 0 {
            return Some(from);
        }
        SEARCH_BYTES.into_iter().find_map(|length| {
            scratch.clear();
            let text = scratch.text.grow(length.min((self.span.end - from) as usize));
            self.data.read_exact_at(text, from).ok()?;
            let mut starts = self.finder.find_iter(text).map(|found| found + self.list.boundary.cut);
            let start = starts
                .find(|start| self.list.splitter.may_start_record(&text[*start..], &self.list.sample))?;
            let gap = self.list.boundary.gap.as_ref().filter(|_| predictor.knows_runs());
            let mut before = start;
            let after_run = gap.and_then(|gap| {
                starts.take(MOST_CANDIDATES).find(|next| {
                    let record =
                        text.get(std::mem::replace(&mut before, *next)..next.saturating_sub(gap.length));
                    record.is_some_and(|record| predictor.ends_run(record))
                })
            });
            Some(from + after_run.unwrap_or(start) as u64)
        })
    }
}
