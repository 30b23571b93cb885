//! Keeps the records that were in no known run, and hands them out again once the feed has been read.

use std::collections::VecDeque;
use std::sync::Arc;

use feedmill_model::Identity;
use feedmill_spool::{Data, Spool, SpoolDir};

use super::chunk_limiter::MAX_WRITTEN_BYTES;
use super::open_list::Predictor;
use super::record_stream::{RecordStream, StreamSummary};
use crate::record::chunk::Chunk;
use crate::record::spacing::Place;
use crate::{Finding, Result};

/// The records of many chunks, each with its part, its line and its place among the runs.
pub struct Leftovers {
    chunk_size: usize,
    spool: Spool,
    /// Each chunk's text is in the spool, at this offset.
    full: VecDeque<(Chunk, u64)>,
    open: Chunk,
    /// The memory of the full chunks.
    memory: usize,
}

impl Leftovers {
    /// They are handed out in chunks of about `chunk_size` bytes.
    pub fn new(dir: &SpoolDir, chunk_size: usize) -> Leftovers {
        let spool = Spool::new(dir);
        Leftovers { chunk_size, spool, full: VecDeque::new(), open: Chunk::default(), memory: 0 }
    }

    /// The memory that they hold.
    pub fn memory(&self) -> usize {
        self.memory + self.open.memory() + Spool::memory(self.spool.bytes() as usize)
    }

    /// Copies a chunk's records. `line_offsets` are those that [`Chunk::line_offsets`] has given.
    pub fn push(&mut self, chunk: &Chunk, line_offsets: &[u64]) -> Result<()> {
        let open = &self.open;
        let is_alike = open.source() == chunk.source()
            && open.run_fingerprint() == chunk.run_fingerprint()
            && open.part == chunk.part;
        let memory = open.text.len() + size_of_val(&open.records[..]);
        if !is_alike || memory >= self.chunk_size || open.written + chunk.written > MAX_WRITTEN_BYTES {
            self.close()?;
            self.open.options = chunk.options.clone();
            self.open.encoding = chunk.encoding;
            self.open.spacing = chunk.spacing.clone();
            self.open.part = chunk.part.clone();
        }
        let open = &mut self.open;
        open.written += chunk.written;
        // A chunk has either lines or offsets.
        open.lines
            .extend(chunk.lines.iter().copied().chain(line_offsets.iter().map(|offset| chunk.line + offset)));
        for index in 0..chunk.count() {
            let start = open.text.len();
            open.text.push(chunk.bytes(index));
            open.records.push(start..open.text.len());
            open.places.push(Place {
                link: chunk.link(index),
                runs_before: chunk.runs_before(index),
                group: chunk.group_key(index),
            });
        }
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        let mut full = std::mem::take(&mut self.open);
        if full.count() > 0 {
            full.measure();
            let offset = self.spool.append(&full.text)?;
            self.open.text = std::mem::take(&mut full.text);
            self.open.text.truncate(0);
            self.memory += full.memory();
            self.full.push_back((full, offset));
        }
        Ok(())
    }

    /// A stream of just these records, which says of the whole feed what `read`, having ended, says.
    pub fn into_stream<'a>(mut self, read: Box<dyn RecordStream + 'a>) -> Result<Box<dyn RecordStream + 'a>> {
        self.close()?;
        Ok(Box::new(Replay { spool: self.spool, chunks: self.full, read }))
    }
}

struct Replay<'a> {
    spool: Spool,
    chunks: VecDeque<(Chunk, u64)>,
    read: Box<dyn RecordStream + 'a>,
}

impl RecordStream for Replay<'_> {
    fn identity(&self) -> &Identity {
        self.read.identity()
    }

    fn next_chunk(&mut self, chunk: &mut Chunk) -> Result<bool> {
        let Some((next, offset)) = self.chunks.pop_front() else { return Ok(false) };
        let length = next.records.last().map_or(0, |last| last.end);
        let share = (offset + length as u64) as f64 / self.spool.bytes() as f64;
        *chunk = Chunk { text: std::mem::take(&mut chunk.text), share, ..next };
        chunk.text.truncate(0);
        self.spool.read_exact_at(chunk.text.grow(length), offset).map(|()| true)
    }

    fn next_predicted(&mut self, chunk: &mut Chunk, _: &mut dyn Predictor) -> Result<bool> {
        self.next_chunk(chunk)
    }

    fn bytes_read(&self) -> u64 {
        0
    }

    fn data(&self) -> Arc<Data> {
        self.read.data()
    }

    fn encoding(&self) -> Option<Finding> {
        self.read.encoding()
    }

    fn finish(self: Box<Self>) -> StreamSummary {
        self.read.finish()
    }
}
