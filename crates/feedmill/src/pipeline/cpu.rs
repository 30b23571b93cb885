//! Admission to the CPU stage: a bounded hand-off, a lane for each size of feed, and a memory budget.
//!
//! A scan is driven from a plain thread, which feeds batches to the shared rayon pool. Were it a rayon
//! job itself, a small scan that waits for a batch could steal a huge scan and finish only after it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use feedmill_fetch::Body;
use feedmill_model::{Code, Error};
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::config::ScanConfig;
use crate::threads::{panicked, unfinished};

/// The largest feed of each lane. Feeds wait only behind feeds of their own lane.
const LANE_BYTES: [u64; 3] = [1 << 20, 64 << 20, u64::MAX];
/// How many bodies may wait in a lane for each thread before downloads have to hold on to theirs.
const HAND_OFF_PER_THREAD: usize = 8;
/// Guesses, for a feed whose record count is not known yet.
const BYTES_PER_RECORD: u64 = 400;
const INFLATION: u64 = 6;

pub struct Cpu {
    pool: Arc<ThreadPool>,
    lanes: [Lane; 3],
    /// In MiB.
    memory: Arc<Semaphore>,
    budget: u32,
}

struct Lane {
    waiting: Semaphore,
    running: Arc<Semaphore>,
}

/// The right to process one feed now.
pub struct Turn {
    pool: Arc<ThreadPool>,
    _permits: [OwnedSemaphorePermit; 2],
}

impl Cpu {
    pub fn new(config: &ScanConfig) -> Result<Cpu, Error> {
        let threads = config.threads();
        let pool = ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(|number| format!("parse-{number}"))
            // Without a handler, a panic in a spawned batch would abort the process.
            .panic_handler(drop)
            .build()
            .map_err(|error| Error::new(Code::Internal, format!("cannot start threads: {error}")))?;
        let lane = |_| Lane {
            waiting: Semaphore::new(threads * HAND_OFF_PER_THREAD),
            // One more than the threads, since a scan also waits for the database.
            running: Arc::new(Semaphore::new(threads + 1)),
        };
        let budget = mebibytes(config.memory()).max(1);
        let memory = Arc::new(Semaphore::new(budget as usize));
        Ok(Cpu { pool: Arc::new(pool), lanes: LANE_BYTES.map(lane), memory, budget })
    }

    /// Waits for a turn to process `body` against a snapshot of `records` records.
    /// `handed_off` is called once the body has a place in the queue.
    pub async fn admit(&self, body: Option<&Body>, records: u64, handed_off: impl FnOnce()) -> Turn {
        let inflated = |body: &Body| body.bytes * if body.content_encoding.is_some() { INFLATION } else { 1 };
        self.admit_bytes(body.map_or(0, inflated).max(records * BYTES_PER_RECORD), handed_off).await
    }

    async fn admit_bytes(&self, bytes: u64, handed_off: impl FnOnce()) -> Turn {
        const OPEN: &str = "the semaphores are never closed";
        let index = LANE_BYTES.iter().position(|largest| bytes <= *largest).unwrap_or_default();
        let lane = &self.lanes[index];
        let _place = lane.waiting.acquire().await.expect(OPEN);
        handed_off();
        let running = lane.running.clone().acquire_owned().await.expect(OPEN);
        // Only the big lane counts, so that no smaller feed waits for its memory. A feed that needs
        // more than the whole budget runs alone.
        let need = match index == LANE_BYTES.len() - 1 {
            true => mebibytes(feedmill_diff::memory_estimate(bytes / BYTES_PER_RECORD)).min(self.budget),
            false => 0,
        };
        let memory = self.memory.clone().acquire_many_owned(need).await.expect(OPEN);
        Turn { pool: self.pool.clone(), _permits: [running, memory] }
    }
}

impl Turn {
    /// Runs `work` off the async threads. A panic in it is only a failure, and `kept` comes back regardless.
    pub async fn run<K: Send + 'static, T: Send + 'static>(
        self,
        mut kept: K,
        work: impl FnOnce(&mut K, &ThreadPool) -> Result<T, Error> + Send + 'static,
    ) -> Result<(K, Result<T, Error>), Error> {
        let running = tokio::task::spawn_blocking(move || {
            let turn = self;
            let result = catch_unwind(AssertUnwindSafe(|| work(&mut kept, &turn.pool)));
            (kept, result.unwrap_or_else(|panic| Err(panicked(&*panic))))
        });
        running.await.map_err(unfinished)
    }
}

fn mebibytes(bytes: u64) -> u32 {
    u32::try_from(bytes >> 20).unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use feedmill_model::Size;
    use futures_util::FutureExt;

    use super::*;

    const GIGABYTE: u64 = 1 << 30;

    fn cpu(memory: u64) -> Cpu {
        Cpu::new(&ScanConfig { threads: Some(1), memory: Some(Size(memory)), ..ScanConfig::default() })
            .unwrap()
    }

    #[tokio::test]
    async fn a_panic_in_a_batch_fails_only_its_scan() {
        let cpu = cpu(GIGABYTE);
        let work = |_: &mut u8, pool: &ThreadPool| pool.install(|| -> Result<(), Error> { panic!("boom") });
        let (kept, result) = cpu.admit_bytes(1, || ()).await.run(7, work).await.unwrap();
        let error = result.unwrap_err();
        assert_eq!(
            (kept, error.code, error.message.as_str()),
            (7, Code::Internal, "Feedmill panicked: boom")
        );
        let next = cpu.admit_bytes(1, || ()).await.run((), |_, pool| Ok(pool.install(|| 1))).await;
        assert_eq!(next.unwrap().1, Ok(1));
    }

    #[tokio::test]
    async fn big_feeds_wait_for_memory_and_small_ones_pass_them() {
        let cpu = cpu(1 << 20);
        let first = cpu.admit_bytes(GIGABYTE, || ()).await;
        let mut second = Box::pin(cpu.admit_bytes(GIGABYTE, || ()));
        assert!((&mut second).now_or_never().is_none());
        assert!(cpu.admit_bytes(50_000, || ()).now_or_never().is_some());
        assert!(cpu.admit_bytes(20 << 20, || ()).now_or_never().is_some());
        drop(first);
        assert!(second.now_or_never().is_some());
    }

    #[tokio::test]
    async fn a_full_hand_off_keeps_the_download_slot_taken() {
        let cpu = cpu(GIGABYTE);
        let _running = [cpu.admit_bytes(1, || ()).await, cpu.admit_bytes(1, || ()).await];
        let handed_off = std::cell::Cell::new(0);
        let mut waiting: Vec<_> =
            (0..20).map(|_| Box::pin(cpu.admit_bytes(1, || handed_off.set(handed_off.get() + 1)))).collect();
        assert!(waiting.iter_mut().all(|admission| admission.now_or_never().is_none()));
        assert_eq!(handed_off.get(), HAND_OFF_PER_THREAD);
    }
}
