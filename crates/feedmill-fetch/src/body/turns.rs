//! Limits how many large bodies stream at once.
//!
//! An HTTP/1 connection doubles its read buffer whenever a read fills it, up to about 400 KiB. The buffer of a body
//! that nobody reads stays small, and TCP slows its server down. So a body that arrives faster than it is stored is
//! read only while it has a turn.
//!
//! A turn is short, so a huge body cannot keep the others waiting. A slow body arrives in small chunks, and goes on
//! without one.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout};

use crate::body::budget::is_large;

const LONGEST_TURN: Duration = Duration::from_millis(500);
/// A turn ends early if the server sends nothing for this long.
const LONGEST_SILENCE: Duration = Duration::from_millis(100);
/// A chunk of this size shows that the read buffer has begun to grow.
const FAST_CHUNK_BYTES: usize = 32 << 10;

/// The queue for turns. It is fair: they are given in the order in which they were asked for.
pub struct Turns(Semaphore);

/// Whether one body has a turn, or has to take one.
pub struct Turn<'a> {
    turns: &'a Turns,
    state: State<'a>,
}

enum State<'a> {
    /// The body never needs a turn.
    Exempt,
    /// It needs none while its chunks are small.
    Slow,
    Needed,
    Held {
        _permit: SemaphorePermit<'a>,
        until: Instant,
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
            None => State::Slow,
        };
        Turn { turns: self, state }
    }

    pub fn exempt(&self) -> Turn<'_> {
        Turn { turns: self, state: State::Exempt }
    }
}

impl Turn<'_> {
    /// Whether the body has to [`take`](Self::take) a turn before more of it is read.
    pub fn is_needed(&self) -> bool {
        matches!(self.state, State::Needed)
    }

    pub async fn take(&mut self) {
        let permit = self.turns.0.acquire().await.expect("the queue for turns is never closed");
        self.state = State::Held { _permit: permit, until: Instant::now() + LONGEST_TURN };
    }

    /// Waits for the server, and passes the turn on if it is silent.
    pub async fn keep_during<T>(&mut self, wait: impl Future<Output = T>) -> T {
        let mut wait = pin!(wait);
        if matches!(self.state, State::Held { .. }) {
            match timeout(LONGEST_SILENCE, &mut wait).await {
                Ok(value) => return value,
                Err(_) => self.state = State::Slow,
            }
        }
        wait.await
    }

    /// Call this after each chunk. It ends a turn whose time is up.
    pub fn note_chunk(&mut self, bytes: usize) {
        match self.state {
            State::Exempt => {}
            State::Held { until, .. } if Instant::now() < until => {}
            _ if bytes >= FAST_CHUNK_BYTES => self.state = State::Needed,
            _ => self.state = State::Slow,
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
    async fn a_body_waits_for_one_turn_of_a_huge_a_crawling_or_a_silent_one() {
        let step = Duration::from_millis(10);
        for (bytes, pause, wait) in
            [(400_000, step, LONGEST_TURN), (1, step, LONGEST_TURN), (400_000, 1000 * step, LONGEST_SILENCE)]
        {
            let turns = Turns::new(1);
            let (_, took) =
                tokio::join!(stream(&turns, 1000, bytes, pause), stream(&turns, 1, 400_000, step));
            assert!((wait..=wait + 2 * step).contains(&took), "{took:?} behind {bytes} bytes in {pause:?}");
        }
    }

    #[test]
    fn only_a_body_that_may_be_large_and_comes_fast_needs_a_turn() {
        let turns = Turns::new(0);
        for (declared, chunk, is_needed) in
            [(Some(100_000), 64_000, false), (None, 16_384, false), (None, 64_000, true)]
        {
            let mut turn = turns.for_body(declared);
            assert!(!turn.is_needed());
            turn.note_chunk(chunk);
            assert_eq!(turn.is_needed(), is_needed, "{declared:?} {chunk}");
        }
    }
}
