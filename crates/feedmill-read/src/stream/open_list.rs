//! Cuts records out of the middle of a list before its bytes are decoded, and passes over those that are predicted.
//!
//! Between two records of a list, a splitter always stands the same way. So bytes that equal a record of an earlier
//! scan, and that are followed by the usual gap, would split and decode as they did then. Only the bytes of the other
//! records are split and checked. Whatever is not a plain record ends the cut, and is left to the reader, which
//! alone reports errors.

use std::sync::Arc;

use crate::ParseOptions;
use crate::bytes::coding::{Coding, encoded};
use crate::formats::splitter::{Boundary, Splitter};
use crate::record::chunk::{Chunk, Counts, LineEnd};

/// After this many records in a row that were not predicted, the rest of the chunk is split without predicting.
const MOST_MISSES: usize = 64;

/// Knows the records of a feed's previous version, and their order.
pub trait Predictor {
    /// Looks up the records of `chunk` that it has not been shown yet. Returns false if it cannot predict at all.
    fn catch_up(&mut self, chunk: &Chunk) -> bool;

    /// If `text` starts with a record that is expected next, and then with `following`, this takes the record as
    /// the chunk's next one and returns its length.
    fn predict(&mut self, text: &[u8], following: &[u8]) -> Option<usize>;
}

/// A list of records in which the reader stands.
#[derive(Clone)]
pub struct OpenList {
    /// A splitter that stands between two records, and has counted nothing.
    pub splitter: Splitter,
    pub boundary: Boundary,
    /// An earlier record.
    pub sample: Vec<u8>,
    pub options: Arc<ParseOptions>,
    pub line_end: LineEnd,
    pub max_record_bytes: usize,
}

impl OpenList {
    /// The list that `last`, the latest chunk, has left the splitter in.
    pub fn after(last: &Chunk, splitter: &Splitter, max_record_bytes: usize) -> Option<OpenList> {
        let [before, sample] = last.records.last_chunk()?.clone();
        let around = [&last.text[before.clone()], &last.text[before.end..sample.start], &last.text[sample]];
        let (splitter, boundary) = splitter.between_records(around)?;
        let options = last.options.clone();
        Some(OpenList {
            splitter,
            boundary,
            sample: around[2].to_vec(),
            options,
            line_end: last.line_end,
            max_record_bytes,
        })
    }

    /// Finds the records that the text of `chunk` starts with, and returns how many of its bytes they take. The
    /// list then stands as it did before.
    pub fn cut(&self, chunk: &mut Chunk, coding: Coding, predictor: &mut dyn Predictor) -> usize {
        chunk.options = self.options.clone();
        chunk.encoding = coding.encoding();
        chunk.line_end = self.line_end;
        chunk.counts = Counts::default();
        chunk.measure();
        let encode = |text: &[u8]| match coding.encoding() {
            None => Some(text.to_vec()),
            encoding => encoded(text, encoding).map(Vec::from),
        };
        let Some(fresh) = self.splitter.for_undecoded(encode) else { return 0 };
        let end = coding.readable_length(&chunk.text);
        let mut splitter = fresh.clone();
        let mut may_predict = self.boundary.gap.is_some() && predictor.catch_up(chunk);
        let mut at = 0;
        let mut misses = 0;
        let mut most = usize::MAX;
        while at < end {
            let first = chunk.count();
            let limit = if may_predict { misses.clamp(1, most) } else { most };
            let Some(used) = self.split(&mut splitter, chunk, at..end, limit, coding) else {
                // The records before the obstacle can still be had.
                most = (chunk.count() - first) / 2;
                chunk.records.truncate(first);
                splitter = fresh.clone();
                if most > 0 { continue } else { break }
            };
            at += used;
            misses += chunk.count() - first;
            may_predict &= misses < MOST_MISSES;
            if may_predict {
                predictor.catch_up(chunk);
                let predicted = self.predict(&fresh, chunk, at..end, predictor);
                misses = if predicted > at { 0 } else { misses };
                at = predicted;
            }
        }
        chunk.counts.line_ends = chunk.line_end.count(&chunk.text[..at]);
        at
    }

    /// Splits up to `most` records off a range of the text, and returns how many bytes that used. It fails unless it
    /// has passed some records, and nothing else that the reader would note.
    fn split(
        &self,
        splitter: &mut Splitter,
        chunk: &mut Chunk,
        range: std::ops::Range<usize>,
        most: usize,
        coding: Coding,
    ) -> Option<usize> {
        let first = chunk.count();
        let text = &chunk.text[range.clone()];
        let used = splitter.split_some(text, false, &mut chunk.records, first.saturating_add(most)).ok()?;
        let found = &mut chunk.records[first..];
        let is_plain = !found.is_empty()
            && splitter.has_passed_only(found.len())
            && found.iter().all(|record| record.len() <= self.max_record_bytes / coding.growth())
            && coding.is_valid(&text[..used]);
        if !is_plain {
            return None;
        }
        for record in found {
            *record = range.start + record.start..range.start + record.end;
            chunk.counts.record_bytes += record.len() as u64;
        }
        chunk.counts.other_data += splitter.take_other_data();
        chunk.measure_from(first);
        Some(used)
    }

    /// Takes records for as long as they are predicted, and returns where the next one starts.
    fn predict(
        &self,
        splitter: &Splitter,
        chunk: &mut Chunk,
        range: std::ops::Range<usize>,
        predictor: &mut dyn Predictor,
    ) -> usize {
        let Some(gap) = &self.boundary.gap else { return range.start };
        let text = &chunk.text[..range.end];
        let mut at = range.start;
        while splitter.is_record_start(&text[at..], &gap.record_start)
            && let Some(length) = predictor.predict(&text[at..], &gap.with_next)
        {
            chunk.records.push(at..at + length);
            chunk.counts.record_bytes += length as u64;
            chunk.counts.other_data += gap.other_data;
            at += length + gap.length;
        }
        at
    }
}
