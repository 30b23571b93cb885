//! Limits how many large bodies stream at once.
//!
//! An HTTP/1 connection doubles its read buffer whenever a read fills it, up to about 400 KiB. The buffer of a body
//! that nobody reads stays small, and TCP slows its server down. So a body may read only one step without a turn.
//!
//! A turn is short, so a huge body cannot keep the others waiting. It is shorter still if the server is slow.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

use crate::body::budget::is_large;

const LONGEST_TURN: Duration = Duration::from_millis(500);
/// Reading this much grows a new connection's buffer to 64 KiB at most.
const STEP_BYTES: usize = 48 << 10;
/// A turn ends early if a step takes longer than this.
const SLOWEST_STEP: Duration = Duration::from_millis(100);

/// The queue for turns. It is fair: they are given in the order in which they were asked for.
pub struct Turns(Semaphore);

/// Whether one body has a turn, or has to take one.
pub struct Turn<'a> {
    turns: &'a Turns,
    state: State<'a>,
    /// How much of the current step has arrived.
    step_bytes: usize,
}

enum State<'a> {
    /// The body never needs a turn.
    Exempt,
    /// It may finish its step without one.
    Stepping,
    Needed,
    Held {
        _permit: SemaphorePermit<'a>,
        ends: Instant,
        step_due: Instant,
    },
}

impl Turns {
    pub fn new(count: usize) -> Self {
        Self(Semaphore::new(count))
    }

    /// A body that is declared to be large waits before its first byte, when it holds the least memory.
    pub fn for_body(&self, declared: Option<u64>) -> Turn<'_> {
        let state = match declared {
            Some(bytes) if is_large(bytes) => State::Needed,
            Some(_) => State::Exempt,
            None => State::Stepping,
        };
        Turn { turns: self, state, step_bytes: 0 }
    }

    pub fn exempt(&self) -> Turn<'_> {
        Turn { turns: self, state: State::Exempt, step_bytes: 0 }
    }
}

impl Turn<'_> {
    /// Whether the body has to [`take`](Self::take) a turn before more of it is read.
    pub fn is_needed(&self) -> bool {
        matches!(self.state, State::Needed)
    }

    pub async fn take(&mut self) {
        let permit = self.turns.0.acquire().await.expect("the queue for turns is never closed");
        let now = Instant::now();
        self.state = State::Held { _permit: permit, ends: now + LONGEST_TURN, step_due: now + SLOWEST_STEP };
    }

    /// Waits for the server, and passes the turn on if that takes too long.
    pub async fn keep_during<T>(&mut self, wait: impl Future<Output = T>) -> T {
        let mut wait = pin!(wait);
        if let State::Held { step_due, .. } = self.state {
            match timeout_at(step_due, &mut wait).await {
                Ok(value) => return value,
                Err(_) => self.state = State::Stepping,
            }
        }
        wait.await
    }

    /// Call this after each chunk. It ends a turn whose time is up.
    pub fn note_chunk(&mut self, bytes: usize) {
        self.step_bytes += bytes;
        if self.step_bytes < STEP_BYTES {
            return;
        }
        self.step_bytes = 0;
        let now = Instant::now();
        match &mut self.state {
            State::Exempt => {}
            State::Held { ends, step_due, .. } if now < *ends => *step_due = now + SLOWEST_STEP,
            _ => self.state = State::Needed,
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    /// Reads a large body in `count` chunks of `bytes`, each after `pause`, and returns how long that took.
    async fn stream(turns: &Turns, count: usize, bytes: usize, pause: Duration) -> Duration {
        let started = Instant::now();
        let mut turn = turns.for_body(Some(u64::MAX));
        for _ in 0..count {
            if turn.is_needed() {
                turn.take().await;
            }
            turn.keep_during(sleep(pause)).await;
            turn.note_chunk(bytes);
        }
        started.elapsed()
    }

    #[tokio::test(start_paused = true)]
    async fn a_body_waits_for_one_turn_of_a_huge_one_and_for_less_behind_a_crawling_or_silent_one() {
        let tick = Duration::from_millis(10);
        for (bytes, pause, wait) in
            [(400_000, tick, LONGEST_TURN), (1000, tick, SLOWEST_STEP), (400_000, 1000 * tick, SLOWEST_STEP)]
        {
            let turns = Turns::new(1);
            let (_, took) =
                tokio::join!(stream(&turns, 1000, bytes, pause), stream(&turns, 1, 400_000, tick));
            assert!((wait..=wait + 3 * tick).contains(&took), "{took:?} behind {bytes} bytes in {pause:?}");
        }
    }

    #[test]
    fn a_body_that_may_be_large_needs_a_turn_after_a_step_however_small_its_chunks_are() {
        let turns = Turns::new(0);
        for (declared, chunks, is_needed) in [(Some(100_000), 99, false), (None, 40, false), (None, 50, true)]
        {
            let mut turn = turns.for_body(declared);
            (0..chunks).for_each(|_| turn.note_chunk(1000));
            assert_eq!(turn.is_needed(), is_needed, "{declared:?} {chunks}");
        }
    }
}
