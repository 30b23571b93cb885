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
use crate::record::spacing::Spacing;

/// After this many records in a row that were not predicted, the rest of the chunk is split without predicting.
const MOST_MISSES: usize = 64;

/// What a text has turned out to start with.
pub enum Predicted {
    /// A record of this length, which becomes the chunk's next one.
    Record(usize),
    /// A run of records, which are passed over and never show in the chunk.
    Run {
        /// Its length in bytes.
        length: usize,
        /// How many records it has.
        records: usize,
    },
}

/// Knows the records of a feed's previous version, and their order.
pub trait Predictor {
    /// Looks up the records of `chunk` that it has not been shown yet. Returns false if it cannot predict at all.
    fn catch_up(&mut self, chunk: &Chunk) -> bool;

    /// Takes what is expected next, if `text` starts with that and then with `following`.
    fn predict(&mut self, text: &[u8], following: &[u8]) -> Option<Predicted>;

    /// How many records to split before the next prediction, after this many that were not predicted. It is `None`
    /// once it is not worth going on.
    fn stride(&self, misses: usize) -> Option<usize> {
        (misses < MOST_MISSES).then_some(misses.max(1))
    }

    /// Whether all that it predicts are runs. Only then can it be shown rows that are yet to be grouped.
    fn knows_runs(&self) -> bool {
        false
    }

    /// Whether a run ends with this record. The run after that one is then expected.
    fn ends_run(&mut self, _record: &[u8]) -> bool {
        false
    }

    /// The length of the run that is expected next, or 0.
    fn expected_length(&self) -> usize {
        0
    }
}

/// Predicts nothing.
pub struct Unknowing;

impl Predictor for Unknowing {
    fn catch_up(&mut self, _: &Chunk) -> bool {
        false
    }

    fn predict(&mut self, _: &[u8], _: &[u8]) -> Option<Predicted> {
        None
    }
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
        let spacing = |gap| Arc::new(Spacing::new(gap, &fresh, chunk.encoding, &self.options));
        chunk.spacing = self.boundary.gap.as_ref().map(spacing);
        let end = coding.readable_length(&chunk.text);
        let mut splitter = fresh.clone();
        let mut may_predict = self.boundary.gap.is_some() && predictor.catch_up(chunk);
        let mut at = 0;
        let mut misses = 0;
        let mut most = usize::MAX;
        while at < end {
            if may_predict {
                let predicted = self.predict(&fresh, chunk, at..end, predictor);
                misses = if predicted > at { 0 } else { misses };
                at = predicted;
                // A run that goes on beyond the text is left for the next chunk.
                if at == end || at > end / 2 && at + predictor.expected_length() > end {
                    break;
                }
            }
            let first = chunk.count();
            let stride = predictor.stride(misses).filter(|_| may_predict);
            may_predict = stride.is_some();
            let limit = stride.map_or(most, |stride| stride.min(most));
            let Some(used) = self.split(&mut splitter, chunk, at..end, limit, coding) else {
                // The records before the obstacle can still be had.
                most = (chunk.count() - first) / 2;
                chunk.records.truncate(first);
                splitter = fresh.clone();
                if most > 0 { continue } else { break }
            };
            at += used;
            misses += chunk.count() - first;
            if may_predict {
                predictor.catch_up(chunk);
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
            && let Some(predicted) = predictor.predict(&text[at..], &gap.with_next)
        {
            let (length, records) = match predicted {
                Predicted::Record(length) => {
                    chunk.records.push(at..at + length);
                    (length, 1)
                }
                Predicted::Run { length, records } => {
                    chunk.passed.positions.push(chunk.records.len());
                    chunk.passed.records += records;
                    (length, records)
                }
            };
            chunk.counts.record_bytes += (length - (records - 1) * gap.length) as u64;
            chunk.counts.other_data += records as u64 * gap.other_data;
            at += length + gap.length;
        }
        at
    }
}
