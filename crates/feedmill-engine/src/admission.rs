//! Decides when a downloaded body may be compared: there is a queue for each size of feed, and a memory budget.
//!
//! A scan is driven from a plain thread, which passes batches to the shared rayon pool. If the scan were a rayon
//! job itself, a small scan that waits for a batch could steal a huge scan, and finish only after it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use feedmill_model::{Code, Error};
use feedmill_spool::Part;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::ScanConfig;
use crate::task::join_error;

/// The largest feed of each size class. A feed waits only behind feeds of its own class.
const CLASS_BYTES: [u64; 3] = [1 << 20, 64 << 20, u64::MAX];
/// How many bodies of one class may wait for each thread. Further ones keep their download slots while they wait.
const QUEUED_PER_THREAD: usize = 8;
/// The assumed size of a record, and the assumed ratio of a compressed body, until a scan has counted them.
const BYTES_PER_RECORD: u64 = 400;
const COMPRESSION_RATIO: u64 = 6;

pub struct Admission {
    pool: Arc<ThreadPool>,
    classes: [SizeClass; 3],
    /// The unused part of the budget, with a permit for each MiB.
    memory: Arc<Semaphore>,
    budget: u32,
}

struct SizeClass {
    waiting: Semaphore,
    running: Arc<Semaphore>,
}

/// Permission to compare one feed now.
pub struct CpuPermit {
    pool: Arc<ThreadPool>,
    _permits: [OwnedSemaphorePermit; 2],
}

impl Admission {
    pub fn new(config: &ScanConfig) -> Result<Admission, Error> {
        let threads = config.threads();
        let pool = ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(|number| format!("parse-{number}"))
            // Without a handler, a panic in a spawned batch would abort the process.
            .panic_handler(drop)
            .build()
            .map_err(|error| Error::new(Code::Internal, format!("cannot start threads: {error}")))?;
        let class = |_| SizeClass {
            waiting: Semaphore::new(threads * QUEUED_PER_THREAD),
            // One more than the threads, since a scan also waits for the database.
            running: Arc::new(Semaphore::new(threads + 1)),
        };
        let budget = mebibytes(config.memory()).max(1);
        let memory = Arc::new(Semaphore::new(budget as usize));
        Ok(Admission { pool: Arc::new(pool), classes: CLASS_BYTES.map(class), memory, budget })
    }

    /// Waits until `parts` may be compared with a snapshot of `records` records. `handed_off` is called as
    /// soon as they have a place in the queue.
    pub async fn admit(&self, parts: &[Part], records: u64, handed_off: impl FnOnce()) -> CpuPermit {
        let inflated =
            |part: &Part| part.bytes * if part.content_encoding.is_some() { COMPRESSION_RATIO } else { 1 };
        self.admit_bytes(parts.iter().map(inflated).sum::<u64>().max(records * BYTES_PER_RECORD), handed_off)
            .await
    }

    async fn admit_bytes(&self, bytes: u64, handed_off: impl FnOnce()) -> CpuPermit {
        const OPEN: &str = "the semaphores are never closed";
        let index = CLASS_BYTES.iter().position(|largest| bytes <= *largest).unwrap_or_default();
        let class = &self.classes[index];
        let _place = class.waiting.acquire().await.expect(OPEN);
        handed_off();
        let running = class.running.clone().acquire_owned().await.expect(OPEN);
        // Only the largest class is charged, so that no smaller feed waits for memory. A feed that needs
        // more than the whole budget runs alone.
        let need = match index == CLASS_BYTES.len() - 1 {
            true => {
                mebibytes(feedmill_diff::memory_estimate(bytes / BYTES_PER_RECORD, bytes)).min(self.budget)
            }
            false => 0,
        };
        let memory = self.memory.clone().acquire_many_owned(need).await.expect(OPEN);
        CpuPermit { pool: self.pool.clone(), _permits: [running, memory] }
    }
}

impl CpuPermit {
    /// Runs `work` off the async threads. A panic in it becomes an error, and `kept` is returned either way.
    pub async fn run<K: Send + 'static, T: Send + 'static>(
        self,
        mut kept: K,
        work: impl FnOnce(&mut K, &ThreadPool) -> Result<T, Error> + Send + 'static,
    ) -> Result<(K, Result<T, Error>), Error> {
        let running = tokio::task::spawn_blocking(move || {
            let permit = self;
            let result = catch_unwind(AssertUnwindSafe(|| work(&mut kept, &permit.pool)));
            (kept, result.unwrap_or_else(|panic| Err(Error::panicked(&*panic))))
        });
        running.await.map_err(join_error)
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

    fn admission(memory: u64) -> Admission {
        Admission::new(&ScanConfig { threads: Some(1), memory: Some(Size(memory)), ..ScanConfig::default() })
            .unwrap()
    }

    #[tokio::test]
    async fn a_panic_in_a_batch_fails_only_its_scan() {
        let admission = admission(GIGABYTE);
        let work = |_: &mut u8, pool: &ThreadPool| pool.install(|| -> Result<(), Error> { panic!("boom") });
        let (kept, result) = admission.admit_bytes(1, || ()).await.run(7, work).await.unwrap();
        let error = result.unwrap_err();
        assert_eq!(
            (kept, error.code, error.message.as_str()),
            (7, Code::Internal, "Feedmill panicked: boom")
        );
        let next = admission.admit_bytes(1, || ()).await.run((), |_, pool| Ok(pool.install(|| 1))).await;
        assert_eq!(next.unwrap().1, Ok(1));
    }

    #[tokio::test]
    async fn big_feeds_wait_for_memory_and_small_ones_pass_them() {
        let admission = admission(1 << 20);
        let first = admission.admit_bytes(GIGABYTE, || ()).await;
        let mut second = Box::pin(admission.admit_bytes(GIGABYTE, || ()));
        assert!((&mut second).now_or_never().is_none());
        assert!(admission.admit_bytes(50_000, || ()).now_or_never().is_some());
        assert!(admission.admit_bytes(20 << 20, || ()).now_or_never().is_some());
        drop(first);
        assert!(second.now_or_never().is_some());
    }

    #[tokio::test]
    async fn a_full_hand_off_keeps_the_download_slot_taken() {
        let admission = admission(GIGABYTE);
        let _running = [admission.admit_bytes(1, || ()).await, admission.admit_bytes(1, || ()).await];
        let handed_off = std::cell::Cell::new(0);
        let mut waiting: Vec<_> = (0..20)
            .map(|_| Box::pin(admission.admit_bytes(1, || handed_off.set(handed_off.get() + 1))))
            .collect();
        assert!(waiting.iter_mut().all(|admission| admission.now_or_never().is_none()));
        assert_eq!(handed_off.get(), QUEUED_PER_THREAD);
    }
}
