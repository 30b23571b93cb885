//! A batch of raw records that can be handed to another thread.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use encoding_rs::Encoding;
use fearless_simd::{Level, dispatch};
use twox_hash::XxHash3_64;

use crate::ParseOptions;
use crate::bytes::Buffer;
use crate::bytes::coding::{MAX_UTF8_GROWTH, decoded};
use crate::record::spacing::{Passed, Place, Spacing};
use crate::simd::count;

/// What records that were cut from an open list add to the reader's counts.
#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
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
    /// The code page that `text` is still in. Its records are then decoded only if they have to be parsed.
    pub(crate) encoding: Option<&'static Encoding>,
    pub(crate) records: Vec<Range<usize>>,
    /// The line that `text` starts on.
    pub(crate) line: u64,
    pub(crate) line_end: LineEnd,
    /// The line of each record. It is filled only for records that come from all over the feed, as is `places`.
    pub(crate) lines: Vec<u64>,
    pub(crate) places: Vec<Place>,
    /// Present if the records were cut from a list that has a usual gap.
    pub(crate) spacing: Option<Arc<Spacing>>,
    pub(crate) passed: Passed,
    /// The offset of `text` in the downloaded body, unless it has been unpacked, decoded or regrouped.
    pub(crate) offset: Option<u64>,
    /// About how large the JSON of the records is at most. Those that were predicted do not count.
    pub(crate) written: usize,
    /// The index of the longest record.
    pub(crate) longest: usize,
    pub(crate) counts: Counts,
    /// The share of the feed that has been read up to the end of these records.
    pub share: f64,
    /// The name of the sheet, page or file that the records are in, if the feed has several.
    pub part: Option<Arc<str>>,
    /// How many walks through the feed's pages came after the one that found these records.
    pub age: usize,
}

/// How the bytes of a chunk's records are decoded and parsed.
#[derive(Clone)]
pub struct Source {
    /// The options for parsing them.
    pub options: Arc<ParseOptions>,
    encoding: Option<&'static Encoding>,
}

impl Source {
    /// Equal bytes give equal records as long as this is equal.
    pub fn fingerprint(&self) -> u64 {
        self.options.fingerprint() ^ self.encoding.map_or(0, |it| XxHash3_64::oneshot(it.name().as_bytes()))
    }

    /// The raw text of a record with these bytes.
    pub fn raw<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        decoded(bytes, self.encoding)
    }
}

impl PartialEq for Source {
    fn eq(&self, other: &Source) -> bool {
        Arc::ptr_eq(&self.options, &other.options) && self.encoding == other.encoding
    }
}

impl Chunk {
    pub(crate) fn clear(&mut self) {
        self.text.truncate(0);
        self.records.clear();
        self.lines.clear();
        self.places.clear();
        self.spacing = None;
        self.passed.clear();
        self.offset = None;
        self.encoding = None;
    }

    /// Notes how large the records are, once they and the options are in place.
    pub(crate) fn measure(&mut self) {
        self.written = 0;
        self.longest = 0;
        self.measure_from(0);
    }

    /// Adds the records from `first` on to that.
    pub(crate) fn measure_from(&mut self, first: usize) {
        let mut longest = self.records.get(self.longest).map_or(0, Range::len);
        for index in first..self.count() {
            self.written += self.written_bytes(index);
            if self.records[index].len() > longest {
                longest = self.records[index].len();
                self.longest = index;
            }
        }
    }

    /// About how large the JSON of a record is at most.
    #[inline]
    pub(crate) fn written_bytes(&self, index: usize) -> usize {
        let bytes = self.bytes(index);
        self.options.written_bytes(bytes) + self.encoding.map_or(0, |_| (MAX_UTF8_GROWTH - 1) * bytes.len())
    }

    /// The memory that the chunk itself holds.
    pub fn memory(&self) -> usize {
        let lists = size_of_val(&self.lines[..]) + size_of_val(&self.places[..]);
        self.text.memory() + size_of_val(&self.records[..]) + lists
    }

    /// About how much memory a [`Parser`](crate::Parser) and its output need for all of the records.
    /// The output is known to take at least `output_bytes`.
    pub fn parse_memory(&self, output_bytes: usize) -> usize {
        self.written.max(output_bytes)
            + self
                .records
                .get(self.longest)
                .map_or(0, |_| self.options.parser_memory(self.bytes(self.longest)))
    }

    /// The number of records.
    pub fn count(&self) -> usize {
        self.records.len()
    }

    /// The raw text of each record, in feed order.
    pub fn raws(&self) -> impl Iterator<Item = Cow<'_, [u8]>> {
        (0..self.count()).map(|index| self.raw(index))
    }

    /// The raw text of one record, as UTF-8.
    #[inline]
    pub fn raw(&self, index: usize) -> Cow<'_, [u8]> {
        decoded(self.bytes(index), self.encoding)
    }

    /// The bytes of one record, which may not have been decoded yet.
    #[inline]
    pub fn bytes(&self, index: usize) -> &[u8] {
        &self.text[self.records[index].clone()]
    }

    /// Appends a record's key to `keys`, if it can be found without parsing. Returns whether it could.
    #[inline]
    pub fn extract_key(&self, index: usize, keys: &mut String) -> bool {
        let mut push = |key: Option<&str>| key.inspect(|key| keys.push_str(key)).is_some();
        push(self.options.find_key(self.bytes(index), self.encoding.is_none()))
            || self.encoding.is_some() && push(self.options.extract_key(&self.raw(index)))
    }

    /// What it takes to parse those bytes.
    pub fn source(&self) -> Source {
        Source { options: self.options.clone(), encoding: self.encoding }
    }

    /// The line that a record starts on. This counts line ends, so it is too slow to call for every record.
    pub fn line(&self, index: usize) -> u64 {
        let counted = || self.line + self.line_end.count(&self.text[..self.records[index].start]);
        self.lines.get(index).copied().unwrap_or_else(counted)
    }

    /// Lists how many lines after the chunk's first each record starts, unless the records have their own lines.
    pub fn line_offsets(&self, offsets: &mut Vec<u64>) {
        offsets.clear();
        let (mut at, mut lines) = (0, 0);
        for record in self.records.iter().filter(|_| self.lines.is_empty()) {
            lines += self.line_end.count(&self.text[at..record.start]);
            at = record.start;
            offsets.push(lines);
        }
    }

    /// The offset of a record in the downloaded body, if the body holds it byte for byte.
    pub fn offset(&self, index: usize) -> Option<u64> {
        Some(self.offset? + self.records[index].start as u64)
    }
}

/// The byte that a feed's lines are counted by. It is chosen once, so that no line number depends on the chunks.
#[derive(Clone, Copy)]
pub struct LineEnd(u8);

impl LineEnd {
    /// How much of a feed decides that.
    const SAMPLE_BYTES: usize = 16 << 10;

    /// It is CR only for a text that starts with mostly those, as an old Mac writes it.
    pub fn of(text: &[u8]) -> LineEnd {
        let sample = &text[..text.len().min(Self::SAMPLE_BYTES)];
        let cr = LineEnd(b'\r');
        let lf = LineEnd::default();
        if cr.count(sample) > 2 * lf.count(sample) { cr } else { lf }
    }

    pub fn count(self, text: &[u8]) -> u64 {
        dispatch!(Level::new(), simd => count(simd, text, self.0)) as u64
    }
}

impl Default for LineEnd {
    fn default() -> LineEnd {
        LineEnd(b'\n')
    }
}
