//! Hands out a chunk in portions if its records would be too large together once they are written.
//!
//! Every row of a table is written with the names of its columns, so a little text can make a lot of JSON.

use crate::record::chunk::Chunk;

/// The most JSON that a chunk of several records may become.
pub const MAX_WRITTEN_BYTES: usize = 2 << 20;

/// Whether a chunk that has been measured must be handed out in portions.
pub fn is_too_large(chunk: &Chunk) -> bool {
    chunk.written > MAX_WRITTEN_BYTES && chunk.count() > 1
}

/// A chunk that is being handed out.
#[derive(Default)]
pub struct ChunkLimiter {
    whole: Chunk,
    handed_out: usize,
    /// Where the last portion starts in the chunk's text. The chunk's `line` is the line of that place.
    start: usize,
    /// The share of the feed that comes before the chunk.
    share_before: f64,
}

impl ChunkLimiter {
    /// Replaces `chunk`, which has been measured, with its first portion, if it is too large.
    pub fn divide(&mut self, chunk: &mut Chunk) {
        if is_too_large(chunk) {
            self.share_before = self.whole.share;
            std::mem::swap(&mut self.whole, chunk);
            self.handed_out = 0;
            self.start = 0;
            self.next(chunk);
        } else {
            self.pass(chunk);
        }
    }

    /// Notes a chunk that is handed out whole.
    pub fn pass(&mut self, chunk: &Chunk) {
        self.whole.share = chunk.share;
    }

    pub fn has_portions(&self) -> bool {
        self.handed_out < self.whole.count()
    }

    /// Fills `chunk` with the next portion. Returns false if there is none.
    pub fn next(&mut self, chunk: &mut Chunk) -> bool {
        let whole = &mut self.whole;
        let first = self.handed_out;
        if first == whole.count() {
            return false;
        }
        let mut written = whole.written_bytes(first);
        let fits = |index: &usize| {
            written += whole.written_bytes(*index);
            written <= MAX_WRITTEN_BYTES
        };
        let end = first + 1 + (first + 1..whole.count()).take_while(fits).count();
        let start = whole.records[first].start;
        whole.line += whole.line_end.count(&whole.text[self.start..start]);
        chunk.clear();
        chunk.text.push(&whole.text[start..whole.records[end - 1].end]);
        chunk
            .records
            .extend(whole.records[first..end].iter().map(|range| range.start - start..range.end - start));
        chunk.lines.extend(whole.lines.get(first..end).unwrap_or_default());
        chunk.places.extend(whole.places.get(first..end).unwrap_or_default());
        chunk.spacing = whole.spacing.clone();
        chunk.passed.earlier = whole.runs_before(first);
        let within = whole.passed.positions.iter().filter(|at| (first + 1..end).contains(at));
        chunk.passed.positions.extend(within.map(|at| at - first));
        chunk.options = whole.options.clone();
        chunk.encoding = whole.encoding;
        chunk.line = whole.line;
        chunk.line_end = whole.line_end;
        chunk.offset = whole.offset(first);
        chunk.share =
            self.share_before + (whole.share - self.share_before) * end as f64 / whole.count() as f64;
        chunk.measure();
        self.handed_out = end;
        self.start = start;
        true
    }

    pub fn memory(&self) -> usize {
        self.whole.memory()
    }
}
