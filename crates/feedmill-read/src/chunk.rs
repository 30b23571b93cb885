//! A run of raw records that can be handed to another thread.

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::{Level, dispatch};

use crate::ParseOptions;
use crate::bytes::Buffer;
use crate::simd::count;

#[derive(Default)]
pub struct Chunk {
    pub options: Arc<ParseOptions>,
    pub(crate) text: Buffer,
    pub(crate) records: Vec<Range<usize>>,
    /// The line that `text` starts on.
    pub(crate) line: u64,
    /// The line of each record, if they were gathered from several places.
    pub(crate) lines: Vec<u64>,
    /// Where `text` lies in the body, if it is there byte for byte.
    pub(crate) offset: Option<u64>,
}

impl Chunk {
    pub(crate) fn clear(&mut self) {
        self.text.truncate(0);
        self.records.clear();
        self.lines.clear();
        self.offset = None;
    }

    pub fn count(&self) -> usize {
        self.records.len()
    }

    pub fn raws(&self) -> impl Iterator<Item = &[u8]> {
        self.records.iter().map(|range| &self.text[range.clone()])
    }

    pub fn raw(&self, index: usize) -> &[u8] {
        &self.text[self.records[index].clone()]
    }

    /// The line that a record starts on. It is counted on demand.
    pub fn line(&self, index: usize) -> u64 {
        let counted = || self.line + line_ends(&self.text[..self.records[index].start]);
        self.lines.get(index).copied().unwrap_or_else(counted)
    }

    /// Where a record can be read again from the body, if it can.
    pub fn offset(&self, index: usize) -> Option<u64> {
        Some(self.offset? + self.records[index].start as u64)
    }
}

pub fn line_ends(text: &[u8]) -> u64 {
    match dispatch!(Level::new(), simd => count(simd, text, b'\n')) {
        // A last CR may be the first half of a CRLF.
        0 => memchr::memchr_iter(b'\r', &text[..text.len().saturating_sub(1)]).count() as u64,
        count => count as u64,
    }
}
