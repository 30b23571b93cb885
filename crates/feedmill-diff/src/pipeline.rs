//! Runs a step on each chunk of a feed, in parallel where that pays, and takes the results in feed order.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, sync_channel};

use feedmill_model::{Code, Error};
use feedmill_read::{Chunk, Output, Parser, Record, RecordStream};

use crate::context::check_cancelled;
use crate::meter::Meter;
use crate::{Context, Result};

/// The most chunks that are being worked on at once. One thread splits about as fast as this many can parse,
/// so more would only cost memory.
const MAX_IN_FLIGHT: usize = 18;

/// About how much a step keeps for each record besides its key and body.
const STEP_BYTES_PER_RECORD: usize = 96;

/// A chunk with the results of its step. The buffers are reused for a later chunk.
#[derive(Default)]
pub struct Batch<T> {
    pub chunk: Chunk,
    pub parser: Parser,
    pub output: Output,
    pub work: T,
    /// Set by a step whose work was too little to be worth handing to another thread.
    pub was_light: bool,
    /// The most memory that the batch has needed, which its buffers keep.
    memory: usize,
}

impl<T> Batch<T> {
    /// Raises the batch's memory to what its chunk needs, and returns by how much.
    fn grow(&mut self) -> usize {
        let parsed = self.chunk.parse_memory().max(self.output.bodies.len()) + self.output.keys.len();
        let needed = self.chunk.memory() + parsed + self.chunk.count() * STEP_BYTES_PER_RECORD;
        let more = needed.saturating_sub(self.memory);
        self.memory += more;
        more
    }

    pub fn parse(&mut self, index: usize) -> Result<Record> {
        let record = self.parser.parse(&self.chunk.options, self.chunk.raw(index), &mut self.output);
        record.map_err(|error| at_line(error, &self.chunk, index))
    }
}

/// Says which record of a chunk an error is in.
pub fn at_line(error: Error, chunk: &Chunk, index: usize) -> Error {
    let part = chunk.part.as_ref().map(|part| format!(" of {part:?}")).unwrap_or_default();
    error.at(format!("line {}{part}", chunk.line(index)))
}

/// Runs `a` and `b`, in parallel if there are enough `records` to be worth another thread.
pub fn join<A: Send, B: Send>(
    cx: &Context,
    records: usize,
    a: impl FnOnce() -> A + Send,
    b: impl FnOnce() -> B + Send,
) -> (A, B) {
    if records < 20_000 { (a(), b()) } else { cx.pool.join(a, b) }
}

/// Calls `step` on each chunk of the stream, and then `take` on this thread, in feed order.
///
/// The first chunk, and each one that follows a light chunk, is processed on this thread because its bytes
/// are already in this core's cache. The others go to the pool. If several chunks fail, the error that comes
/// first in the feed is returned.
pub fn run<T: Default + Send>(
    cx: &Context,
    meter: &Meter,
    stream: &mut dyn RecordStream,
    step: impl Fn(&mut Batch<T>) -> Result<()> + Sync,
    mut take: impl FnMut(&Batch<T>) -> Result<()>,
) -> Result<()> {
    let already_read = cx.progress.bytes.load(Relaxed);
    let step = &|mut batch: Box<Batch<T>>| {
        batch.output.clear();
        step(&mut batch).map(|()| batch)
    };
    let memory = Cell::new(0);
    let charge = |batch: &mut Batch<T>| {
        memory.set(memory.get() + batch.grow());
        meter.batches(memory.get())
    };
    let mut finish = |result: Receiver<Result<Box<Batch<T>>>>| {
        // If a worker panicked, the scope raises that panic again once this error has ended the loop.
        let mut batch = result.recv().map_err(|_| Error::new(Code::Internal, "a worker panicked"))??;
        charge(&mut batch)?;
        take(&batch).map(|()| batch)
    };
    let max_in_flight = MAX_IN_FLIGHT.min(2 * cx.pool.current_num_threads() + 2);
    cx.pool.in_place_scope(|scope| {
        let (mut in_flight, mut spare, mut stays_here) = (VecDeque::new(), Vec::<Box<Batch<T>>>::new(), true);
        let ended = loop {
            check_cancelled(cx)?;
            let mut batch = spare.pop().unwrap_or_default();
            match stream.next_chunk(&mut batch.chunk) {
                Ok(true) => cx.progress.bytes.store(already_read + stream.bytes_read(), Relaxed),
                ended => break ended,
            }
            charge(&mut batch)?;
            let (sender, receiver) = sync_channel(1);
            match stays_here {
                true => drop(sender.send(step(batch))),
                false => scope.spawn(move |_| drop(sender.send(step(batch)))),
            }
            in_flight.push_back(receiver);
            while (stays_here || in_flight.len() >= max_in_flight)
                && let Some(oldest) = in_flight.pop_front()
            {
                let batch = finish(oldest)?;
                stays_here = batch.was_light;
                spare.push(batch);
            }
        };
        in_flight.into_iter().try_for_each(|result| finish(result).map(drop))?;
        ended.map(drop)
    })?;
    meter.batches(0)
}
