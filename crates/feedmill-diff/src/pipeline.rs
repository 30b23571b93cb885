//! Runs a step on each chunk of a feed, in parallel where that pays, and takes the results in feed order.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::sync_channel;

use feedmill_model::Error;
use feedmill_read::{Chunk, Output, Parser, Pieces, Predictor, Progress, Record, RecordStream};

use crate::context::check_cancelled;
use crate::context::jobs::receive;
use crate::context::meter::Meter;
use crate::matching::recogniser::{Found, Recogniser};
use crate::runs::{RunRecogniser, RunTable};
use crate::snapshot::tables::raw_table::{RawHash, RawTable};
use crate::{Context, Result};

/// The most chunks that are being worked on at once. One thread takes them in about as fast as this many can
/// parse, so more would only cost memory.
const MAX_IN_FLIGHT: usize = 18;

/// Fewer pieces than this are not worth the work of passing them between threads.
const MIN_PIECES: usize = 8;

/// About how much a step keeps for each record besides its key and body.
const STEP_BYTES_PER_RECORD: usize = 96;

/// The previous version of a feed, as far as its raw records go.
#[derive(Clone, Copy)]
pub enum Known<'a> {
    Records { raws: &'a RawTable, seed: u64 },
    Runs(&'a RunTable),
}

/// A chunk with the results of its step. The buffers are reused for a later chunk.
#[derive(Default)]
pub struct Batch<T> {
    pub chunk: Chunk,
    pub found: Found,
    /// The runs that were passed over in reading the chunk.
    pub runs: Vec<u32>,
    pub parser: Parser,
    pub output: Output,
    pub work: T,
    /// Set by a step whose work was too little to be worth handing to another thread.
    pub was_light: bool,
    /// Set by a step that has stopped short of the chunk's end. Once its results are taken, it is called again.
    pub progress: Progress,
    /// How many records the step has parsed, if that may be more than the chunk has.
    pub expanded: usize,
    /// The most memory that the batch has needed, which its buffers keep.
    memory: usize,
}

impl<T> Batch<T> {
    /// Raises the batch's memory to what its chunk needs, or to `at_least`, and returns by how much.
    fn grow(&mut self, at_least: usize) -> usize {
        let parsed = self.chunk.parse_memory(self.output.bodies.len()) + self.output.keys.len();
        let lists = self.chunk.count().max(self.expanded) * STEP_BYTES_PER_RECORD;
        let needed = at_least.max(self.chunk.memory() + parsed + lists);
        let more = needed.saturating_sub(self.memory);
        self.memory += more;
        more
    }

    /// Has `read` fill the chunk, with a predictor of what is `known`. It may start with `next_run`.
    fn fill<R>(
        &mut self,
        known: Known,
        next_run: Option<usize>,
        read: impl FnOnce(&mut Chunk, &mut dyn Predictor) -> R,
    ) -> R {
        self.found.clear();
        self.runs.clear();
        match known {
            Known::Records { raws, seed } => {
                read(&mut self.chunk, &mut Recogniser::new(raws, seed, &mut self.found))
            }
            Known::Runs(table) => {
                read(&mut self.chunk, &mut RunRecogniser::new(table, next_run, &mut self.runs))
            }
        }
    }

    pub fn parse(&mut self, index: usize) -> Result<Record> {
        let record = self.parser.parse(&self.chunk.options, &self.chunk.raw(index), &mut self.output);
        record.map_err(|error| at_line(error, &self.chunk, index))
    }
}

/// The `hash` of a record, with what a later reading needs to predict it.
pub fn hash_to_store(chunk: &Chunk, index: usize, hash: RawHash) -> RawHash {
    let bytes = chunk.bytes(index);
    hash.with_length(if chunk.options.is_self_contained(bytes) { bytes.len() } else { 0 })
}

/// Says which record of a chunk an error is in.
pub fn at_line(error: Error, chunk: &Chunk, index: usize) -> Error {
    let part = chunk.part.as_ref().map(|part| format!(" of {part:?}")).unwrap_or_default();
    error.at(format!("line {}{part}", chunk.line(index)))
}

/// Finds the records of each chunk among those that are `known`, calls `step` on the chunk, and then `take` on this thread, in feed order. Both are
/// repeated for as long as the step pauses.
///
/// Where the stream offers pieces, the pool reads and splits them as well. If several chunks fail, the error that
/// comes first in the feed is returned.
pub fn run<T: Default + Send>(
    cx: &Context,
    meter: &Meter,
    stream: &mut dyn RecordStream,
    known: Known,
    step: impl Fn(&mut Batch<T>) -> Result<()> + Sync,
    mut take: impl FnMut(&Batch<T>) -> Result<()>,
) -> Result<()> {
    let resume = &|batch: &mut Batch<T>| {
        batch.output.clear();
        step(batch)
    };
    // A piece that turned out wrong may have left its batch paused.
    let step = &|batch: &mut Batch<T>| {
        batch.progress = Progress::Done;
        // A chunk that was too large has been cut down to its first portion.
        batch.found.truncate(batch.chunk.count());
        if let Known::Records { raws, seed } = known {
            Recogniser::new(raws, seed, &mut batch.found).look_up(&batch.chunk);
        }
        resume(batch)
    };
    let mut pipeline = ChunkRunner {
        cx,
        meter,
        already_read: cx.progress.bytes.load(Relaxed),
        stream,
        known,
        next_run: None,
        resume,
        take: &mut take,
        spare: Vec::new(),
        memory: 0,
        latest_memory: 0,
        max_in_flight: MAX_IN_FLIGHT.min(2 * cx.pool.current_num_threads() + 2),
    };
    let mut pause = 0;
    while let Some(pieces) = pipeline.run_chunks(step, pause)? {
        // Each wrong guess wastes the pieces after it, so a feed that has many is tried ever more rarely.
        let has_paid = pipeline.run_pieces(step, &pieces)? >= MIN_PIECES;
        pause = if has_paid { 1 } else { 2 * pause + 1 };
    }
    meter.batches(0)
}

type ChunkStep<'a, T> = &'a (dyn Fn(&mut Batch<T>) -> Result<()> + Sync);

struct ChunkRunner<'a, 'b, T> {
    cx: &'a Context<'a>,
    meter: &'a Meter<'a>,
    already_read: u64,
    stream: &'a mut (dyn RecordStream + 'b),
    known: Known<'a>,
    /// The run after the last one that was passed over.
    next_run: Option<usize>,
    resume: ChunkStep<'a, T>,
    take: &'a mut dyn FnMut(&Batch<T>) -> Result<()>,
    spare: Vec<Box<Batch<T>>>,
    /// The memory of all the batches.
    memory: usize,
    /// That of the batch that was taken last, which is what a piece is expected to need.
    latest_memory: usize,
    max_in_flight: usize,
}

impl<T: Default + Send> ChunkRunner<'_, '_, T> {
    /// Reads chunks on this thread, until the stream ends or, after `pause` of them, offers enough pieces.
    ///
    /// The first chunk, and each one that follows a light chunk, is processed here too because its bytes are already
    /// in this core's cache. The others go to the pool.
    fn run_chunks(&mut self, step: ChunkStep<T>, pause: usize) -> Result<Option<Pieces>> {
        let pool = self.cx.pool;
        pool.in_place_scope(|scope| {
            let mut in_flight = VecDeque::new();
            let mut stays_here = true;
            let mut chunks = 0;
            let ended = loop {
                check_cancelled(self.cx)?;
                let mut batch = self.spare.pop().unwrap_or_default();
                match batch.fill(self.known, self.next_run, |chunk, predictor| {
                    self.stream.next_predicted(chunk, predictor)
                }) {
                    Ok(true) => chunks += 1,
                    ended => break ended.map(|_| None),
                }
                self.note_runs(&batch);
                // What a chunk expands to is known only afterwards, so the latest one stands for it until then.
                let is_unforeseen = !stays_here && batch.chunk.options.expands();
                self.charge(&mut batch, if is_unforeseen { self.latest_memory } else { 0 })?;
                let may_share = chunks > pause && pool.current_num_threads() > 1;
                let pieces = may_share.then(|| self.stream.pieces()).flatten();
                let (sender, receiver) = sync_channel(1);
                let work = move || drop(sender.send(step(&mut batch).map(|()| batch)));
                if stays_here {
                    work()
                } else {
                    scope.spawn(|_| work())
                }
                in_flight.push_back(receiver);
                if let Some(pieces) = pieces.filter(|pieces| pieces.count() >= MIN_PIECES) {
                    break Ok(Some(pieces));
                }
                while (stays_here || in_flight.len() >= self.max_in_flight)
                    && let Some(oldest) = in_flight.pop_front()
                {
                    let batch = receive(oldest)??;
                    stays_here = batch.was_light;
                    self.finish(batch)?;
                }
            };
            in_flight.into_iter().try_for_each(|result| self.finish(receive(result)??))?;
            ended
        })
    }

    /// Has the pool read and process pieces, until one turns out wrong. Returns how many were right.
    fn run_pieces(&mut self, step: ChunkStep<T>, pieces: &Pieces) -> Result<usize> {
        let pool = self.cx.pool;
        let ChunkRunner { known, next_run, .. } = *self;
        let is_over = &AtomicBool::new(false);
        pool.in_place_scope(|scope| {
            let mut in_flight = VecDeque::new();
            let mut numbers = 0..pieces.count();
            let mut accepted = 0;
            loop {
                check_cancelled(self.cx)?;
                while in_flight.len() < self.max_in_flight
                    && let Some(number) = numbers.next()
                {
                    let mut batch = self.spare.pop().unwrap_or_default();
                    let (sender, receiver) = sync_channel(1);
                    self.charge(&mut batch, self.latest_memory.max(pieces.memory()))?;
                    scope.spawn(move |_| {
                        // An error is not kept, since the stream finds it again and knows its line.
                        let is_read = !is_over.load(Relaxed)
                            && batch.fill(known, next_run, |chunk, predictor| {
                                pieces.read(number, chunk, predictor)
                            });
                        drop(sender.send((is_read && step(&mut batch).is_ok(), batch)));
                    });
                    in_flight.push_back(receiver);
                }
                let Some(oldest) = in_flight.pop_front() else { return Ok(accepted) };
                let (is_done, mut batch) = receive(oldest)?;
                if is_done && !is_over.load(Relaxed) && self.stream.accept(&mut batch.chunk)? {
                    accepted += 1;
                    self.note_runs(&batch);
                    self.finish(batch)?;
                } else {
                    is_over.store(true, Relaxed);
                    numbers = 0..0;
                    self.spare.push(batch);
                }
            }
        })
    }

    fn note_runs(&mut self, batch: &Batch<T>) {
        self.next_run = batch.runs.last().map(|last| *last as usize + 1);
    }

    fn finish(&mut self, mut batch: Box<Batch<T>>) -> Result<()> {
        self.cx.progress.bytes.store(self.already_read + self.stream.bytes_read(), Relaxed);
        loop {
            self.charge(&mut batch, 0)?;
            (self.take)(&batch)?;
            if batch.progress == Progress::Done {
                break;
            }
            (self.resume)(&mut batch)?;
        }
        self.latest_memory = batch.memory;
        self.spare.push(batch);
        Ok(())
    }

    /// Charges for what the batch holds, which is about to be `at_least`.
    fn charge(&mut self, batch: &mut Batch<T>, at_least: usize) -> Result<()> {
        self.memory += batch.grow(at_least);
        self.meter.batches(self.memory)
    }
}
