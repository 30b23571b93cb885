//! A batch of raw records that can be handed to another thread.

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::{Level, dispatch};

use crate::ParseOptions;
use crate::bytes::Buffer;
use crate::simd::count;

/// What a piece adds to the reader's counts.
#[derive(Clone, Copy, Default)]
pub(crate) struct PieceCounts {
    pub line_ends: u64,
    pub record_bytes: u64,
    pub other_data: u64,
}

/// Consecutive raw records of a feed. A stream refills the same chunk, so its buffers are reused.
#[derive(Default)]
pub struct Chunk {
    /// The options that all of these records are parsed with.
    pub options: Arc<ParseOptions>,
    pub(crate) text: Buffer,
    pub(crate) records: Vec<Range<usize>>,
    /// The line that `text` starts on.
    pub(crate) line: u64,
    /// The line of each record. It is filled only for grouped rows, which come from all over the feed.
    pub(crate) lines: Vec<u64>,
    /// The offset of `text` in the downloaded body, unless it had to be unpacked, decoded or regrouped.
    pub(crate) offset: Option<u64>,
    /// About how large the JSON of all the records is at most.
    pub(crate) written: usize,
    /// The index of the longest record.
    pub(crate) longest: usize,
    /// Filled only in a piece.
    pub(crate) counts: PieceCounts,
    /// The share of the feed that has been read up to the end of these records.
    pub share: f64,
    /// The name of the sheet, page or file that the records are in, if the feed has several.
    pub part: Option<Arc<str>>,
    /// How many walks through the feed's pages came after the one that found these records.
    pub age: usize,
}

impl Chunk {
    pub(crate) fn clear(&mut self) {
        self.text.truncate(0);
        self.records.clear();
        self.lines.clear();
        self.offset = None;
    }

    /// Notes how large the records are, once they and the options are in place.
    pub(crate) fn measure(&mut self) {
        let mut written = 0;
        let mut longest = (0, 0);
        for (index, raw) in self.raws().enumerate() {
            written += self.options.written_bytes(raw);
            if raw.len() > longest.0 {
                longest = (raw.len(), index);
            }
        }
        self.written = written;
        self.longest = longest.1;
    }

    /// The memory that the chunk itself holds.
    pub fn memory(&self) -> usize {
        self.text.memory() + size_of_val(&self.records[..]) + size_of_val(&self.lines[..])
    }

    /// About how much memory a [`Parser`](crate::Parser) and its output need for all of the records.
    /// The output is known to take at least `output_bytes`.
    pub fn parse_memory(&self, output_bytes: usize) -> usize {
        self.written.max(output_bytes)
            + self.records.get(self.longest).map_or(0, |_| self.options.parser_memory(self.raw(self.longest)))
    }

    /// The number of records.
    pub fn count(&self) -> usize {
        self.records.len()
    }

    /// The raw bytes of each record, in feed order.
    pub fn raws(&self) -> impl Iterator<Item = &[u8]> {
        self.records.iter().map(|range| &self.text[range.clone()])
    }

    /// The raw bytes of one record.
    pub fn raw(&self, index: usize) -> &[u8] {
        &self.text[self.records[index].clone()]
    }

    /// The line that a record starts on. This counts line ends, so it is too slow to call for every record.
    pub fn line(&self, index: usize) -> u64 {
        let counted = || self.line + line_ends(&self.text[..self.records[index].start]);
        self.lines.get(index).copied().unwrap_or_else(counted)
    }

    /// The offset of a record in the downloaded body, if the body holds it byte for byte.
    pub fn offset(&self, index: usize) -> Option<u64> {
        Some(self.offset? + self.records[index].start as u64)
    }
}

/// Counts the LFs in `text`, or its CRs if it has no LF.
pub fn line_ends(text: &[u8]) -> u64 {
    match dispatch!(Level::new(), simd => count(simd, text, b'\n')) {
        0 => memchr::memchr_iter(b'\r', text).count() as u64,
        count => count as u64,
    }
}
