//! Runs a step on each chunk of a feed in parallel, and takes the results in feed order.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, sync_channel};

use feedmill_model::{Code, Failure};
use feedmill_read::{Chunk, Output, Parser, Reader, Record};

use crate::{Context, Result};

/// One thread splits about as fast as this many parse, so more chunks in flight only cost memory.
const MOST_IN_FLIGHT: usize = 18;
/// A chunk that needs little parsing costs about as much as waking a thread for it, so this many of them
/// stay on the reading thread. Only a longer feed gains enough time from the second core.
const SHORT_FEED: usize = 32;

/// A chunk, with buffers that are used again for a later one.
#[derive(Default)]
pub struct Batch<T> {
    pub chunk: Chunk,
    pub parser: Parser,
    pub output: Output,
    pub work: T,
    parsed: usize,
}

impl<T> Batch<T> {
    pub fn parse(&mut self, index: usize) -> Result<Record> {
        self.parsed += 1;
        let record = self.parser.parse(&self.chunk.recipe, self.chunk.raw(index), &mut self.output);
        record.map_err(|failure| failure.at(format!("line {}", self.chunk.line(index))))
    }

    fn was_mostly_skipped(&self) -> bool {
        self.parsed * 8 <= self.chunk.count()
    }
}

/// Does two things at once, if there are enough `records` to be worth another thread.
pub fn both<A: Send, B: Send>(
    cx: &Context,
    records: usize,
    a: impl FnOnce() -> A + Send,
    b: impl FnOnce() -> B + Send,
) -> (A, B) {
    if records < 20_000 { (a(), b()) } else { cx.pool.join(a, b) }
}

pub fn check_cancelled(cx: &Context) -> Result<()> {
    match cx.progress.cancelled.load(Relaxed) {
        true => Err(Failure::new(Code::Cancelled, "the scan was stopped; nothing was changed")),
        false => Ok(()),
    }
}

/// The failure that comes first in the feed is returned, however many threads there are.
pub fn run<T: Default + Send>(
    cx: &Context,
    reader: &mut Reader,
    step: impl Fn(&mut Batch<T>) -> Result<()> + Sync,
    mut take: impl FnMut(&Batch<T>) -> Result<()>,
) -> Result<()> {
    reader.chunk_size = cx.chunk_size;
    let already_read = cx.progress.bytes.load(Relaxed);
    let step = &|mut batch: Box<Batch<T>>| {
        batch.output.clear();
        batch.parsed = 0;
        step(&mut batch).map(|()| batch)
    };
    let mut next = |batch: &mut Batch<T>| {
        check_cancelled(cx)?;
        let is_filled = reader.next(&mut batch.chunk)?;
        cx.progress.bytes.store(already_read + reader.bytes_read(), Relaxed);
        Ok(is_filled)
    };

    let mut batch = Box::<Batch<T>>::default();
    for _ in 0..SHORT_FEED {
        if !next(&mut batch)? {
            return Ok(());
        }
        batch = step(batch)?;
        take(&batch)?;
        if !batch.was_mostly_skipped() {
            break;
        }
    }

    let mut finish = |result: Receiver<Result<Box<Batch<T>>>>| {
        // The scope resumes the worker's panic once this returns.
        let batch = result.recv().map_err(|_| Failure::new(Code::Internal, "a worker panicked"))??;
        take(&batch).map(|()| batch)
    };
    let most = MOST_IN_FLIGHT.min(2 * cx.pool.current_num_threads() + 2);
    cx.pool.in_place_scope(|scope| {
        let mut in_flight = VecDeque::new();
        let ended = loop {
            match next(&mut batch) {
                Ok(true) => {}
                ended => break ended,
            }
            let (sender, receiver) = sync_channel(1);
            scope.spawn(move |_| drop(sender.send(step(batch))));
            in_flight.push_back(receiver);
            let oldest = if in_flight.len() < most { None } else { in_flight.pop_front() };
            batch = oldest.map(&mut finish).transpose()?.unwrap_or_default();
        };
        in_flight.into_iter().try_for_each(|result| finish(result).map(drop))?;
        ended.map(drop)
    })
}
