//! Decides when a downloaded body may be compared. Each size class of feeds has its own queue, its own places on the
//! CPU and its own share of the memory budget, so that no feed waits behind much larger ones.
//!
//! A comparison starts with an estimate, and is charged for what it really finds. If it outgrows its permit and
//! cannot get a larger one at once, it stops and queues again. It never waits while it holds memory, so two
//! comparisons cannot deadlock.
//!
//! A scan is driven from a plain thread, which passes batches to the shared rayon pool. If the scan were a rayon
//! job itself, a small scan that waits for a batch could steal a huge scan, and finish only after it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use feedmill_diff::{Budget, Usage, likely_text_bytes, memory_estimate};
use feedmill_model::{Code, Error};
use feedmill_spool::Part;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::ScanConfig;

/// The most text of a feed in each size class.
const CLASS_BYTES: [u64; 3] = [1 << 20, 64 << 20, u64::MAX];
const MEDIUM: usize = 1;
const LARGE: usize = 2;
/// Each class's part of the memory budget, in eighths. The other two eighths are for downloads.
const CLASS_EIGHTHS: [u64; 3] = [1, 1, 4];
/// However low the budget is, the smallest class has this much, so that its feeds never wait for a large one.
const MIN_SMALL_MEMORY: u64 = 8 << 20;
/// How many bodies of one class may wait for each thread. Further ones keep their download slots while they wait.
const QUEUED_PER_THREAD: usize = 8;
/// The assumed size of a record, until a scan has counted them.
const BYTES_PER_RECORD: u64 = 400;
/// The most memory for blocks and payloads on their way to the database, and for the driver's copies of them.
const MAX_STAGING_BYTES: u64 = 12 << 20;
/// How much each class may have waiting for its commit, for each thread. First scans are faster than the database, and
/// their results would otherwise pile up until they filled the whole budget.
const UNCOMMITTED_PER_THREAD: u64 = 4 << 20;
/// The most that one comparison leaves for its commit to write. The rest is staged while it runs.
const MAX_UNCOMMITTED: u64 = 2 << 20;
const OPEN: &str = "the semaphores are never closed";

/// The part of the memory budget that is for download buffers.
pub fn download_memory(config: &ScanConfig) -> u64 {
    config.memory() / 8 * (8 - CLASS_EIGHTHS.iter().sum::<u64>())
}

#[derive(Clone)]
pub struct Admission {
    pub pool: Arc<ThreadPool>,
    classes: Arc<[SizeClass; 3]>,
}

struct SizeClass {
    waiting: Arc<Semaphore>,
    running: Arc<Semaphore>,
    /// The unused part of the class's memory, with a permit for each KiB.
    memory: Arc<Semaphore>,
    memory_bytes: u64,
    /// The room for results that wait for their commit, with a permit for each KiB.
    uncommitted: Arc<Semaphore>,
}

/// What a comparison is expected to need.
#[derive(Clone, Copy, Debug)]
pub struct Need {
    text_bytes: u64,
    memory: u64,
}

impl Need {
    /// The estimate for comparing `parts` with a snapshot of `stored_records` records.
    pub fn estimate(parts: &[Part], stored_records: u64) -> Need {
        let text_bytes = parts.iter().map(likely_text_bytes).sum::<u64>();
        let records = if stored_records > 0 { stored_records } else { text_bytes / BYTES_PER_RECORD };
        let text_bytes = if parts.is_empty() { records * BYTES_PER_RECORD } else { text_bytes };
        Need::new(text_bytes, memory_estimate(records, text_bytes))
    }

    /// Adds the staging buffers to the comparison's own `memory`.
    fn new(text_bytes: u64, memory: u64) -> Need {
        Need { text_bytes, memory: memory + text_bytes.saturating_mul(2).min(MAX_STAGING_BYTES) }
    }
}

impl Admission {
    pub fn new(config: &ScanConfig) -> Result<Admission, Error> {
        let threads = config.threads();
        let budget = config.memory();
        let pool = ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(|number| format!("parse-{number}"))
            // Without a handler, a panic in a spawned batch would abort the process.
            .panic_handler(drop)
            .build()
            .map_err(|error| Error::new(Code::Internal, format!("cannot start threads: {error}")))?;
        let class = |index: usize| {
            let least = if index == 0 { MIN_SMALL_MEMORY } else { 1 << 10 };
            let memory = kibibytes((budget / 8 * CLASS_EIGHTHS[index]).max(least));
            SizeClass {
                waiting: Arc::new(Semaphore::new(threads * QUEUED_PER_THREAD)),
                // One more than the threads, since a scan also waits for the database.
                running: Arc::new(Semaphore::new(threads + 1)),
                memory: Arc::new(Semaphore::new(memory as usize)),
                memory_bytes: u64::from(memory) << 10,
                uncommitted: Arc::new(Semaphore::new(
                    kibibytes(threads as u64 * UNCOMMITTED_PER_THREAD) as usize
                )),
            }
        };
        Ok(Admission { pool: Arc::new(pool), classes: Arc::new(std::array::from_fn(class)) })
    }

    /// Waits for a place in the queue of a comparison's class. There are few, so what it holds from then on is bounded.
    pub async fn enqueue(&self, need: Need) -> Place {
        let class = self.class_of(need);
        Place { need, class, _permit: self.classes[class].waiting.clone().acquire_owned().await.expect(OPEN) }
    }

    /// Waits until the comparison that has this place may run.
    pub async fn admit(&self, place: Place) -> CpuPermit {
        let Place { need, class, _permit } = place;
        let result_size = kibibytes(MAX_UNCOMMITTED.min(need.text_bytes / 2));
        let uncommitted =
            self.classes[class].uncommitted.clone().acquire_many_owned(result_size).await.expect(OPEN);
        let running = self.classes[class].running.clone().acquire_owned().await.expect(OPEN);
        let mut memory = Vec::new();
        for (pool, permits) in self.shares(class, need.memory) {
            memory.push(self.classes[pool].memory.clone().acquire_many_owned(permits).await.expect(OPEN));
        }
        let held =
            Held { class, _running: running, memory, uncommitted, granted: need.memory, outgrown: None };
        CpuPermit { admission: self.clone(), held: Mutex::new(held) }
    }

    fn class_of(&self, need: Need) -> usize {
        let fits = |class: &usize| {
            need.text_bytes <= CLASS_BYTES[*class] && need.memory <= self.classes[*class].memory_bytes
        };
        (0..LARGE).find(fits).unwrap_or(LARGE)
    }

    /// How many permits a comparison takes from which class. One that needs more than the large class has also takes
    /// from the medium one. Beyond that it exceeds the budget, with only small feeds beside it.
    fn shares(&self, class: usize, memory: u64) -> impl Iterator<Item = (usize, u32)> + use<> {
        let own = memory.min(self.classes[class].memory_bytes);
        let borrowed = (memory - own).min(self.classes[MEDIUM].memory_bytes);
        [(class, kibibytes(own)), (MEDIUM, kibibytes(borrowed))]
            .into_iter()
            .filter(|(_, permits)| *permits > 0)
    }

    /// Makes `held` cover `need`, if that takes no waiting.
    fn try_grow(&self, held: &mut Held, need: Need) -> Option<()> {
        let class = self.class_of(need).max(held.class);
        let try_take =
            |pool: usize, permits| self.classes[pool].memory.clone().try_acquire_many_owned(permits).ok();
        if class == held.class {
            let had: Vec<_> = self.shares(class, held.granted).map(|(_, permits)| permits).collect();
            let more = self.shares(class, need.memory).zip(had.into_iter().chain([0]));
            let more = more.map(|((pool, permits), had)| try_take(pool, permits.saturating_sub(had)));
            held.memory.extend(more.collect::<Option<Vec<_>>>()?);
        } else {
            let running = self.classes[class].running.clone().try_acquire_owned().ok()?;
            held.memory = self
                .shares(class, need.memory)
                .map(|(pool, permits)| try_take(pool, permits))
                .collect::<Option<_>>()?;
            (held.class, held._running) = (class, running);
        }
        held.granted = need.memory;
        Some(())
    }
}

/// A comparison's place in the queue for the CPU.
pub struct Place {
    need: Need,
    class: usize,
    _permit: OwnedSemaphorePermit,
}

/// Permission to compare one feed now, and the budget that the comparison is charged to.
pub struct CpuPermit {
    admission: Admission,
    held: Mutex<Held>,
}

struct Held {
    class: usize,
    _running: OwnedSemaphorePermit,
    memory: Vec<OwnedSemaphorePermit>,
    uncommitted: OwnedSemaphorePermit,
    granted: u64,
    outgrown: Option<Need>,
}

/// The memory of a comparison's result, and its place among those that wait for a commit.
#[derive(Debug)]
pub struct ResultPermit {
    _memory: Option<OwnedSemaphorePermit>,
    pub uncommitted: Option<OwnedSemaphorePermit>,
}

impl CpuPermit {
    /// Ends the comparison. If it was stopped for outgrowing the permit, the error is what to ask for next time.
    /// Otherwise the result is the memory for its last blocks and payloads, which must be held until their commit.
    pub fn finish(self) -> Result<ResultPermit, Need> {
        let Held { mut memory, uncommitted, outgrown, .. } =
            self.held.into_inner().unwrap_or_else(PoisonError::into_inner);
        let staging = |permit: &mut OwnedSemaphorePermit| {
            permit.split((permit.num_permits() / 4).min(kibibytes(MAX_STAGING_BYTES) as usize / 3))
        };
        outgrown.map_or_else(
            || {
                Ok(ResultPermit {
                    _memory: memory.first_mut().and_then(staging),
                    uncommitted: Some(uncommitted),
                })
            },
            Err,
        )
    }

    fn lock(&self) -> MutexGuard<'_, Held> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Budget for CpuPermit {
    fn charge(&self, usage: Usage) -> Result<(), Error> {
        let mut held = self.lock();
        let now = Need::new(usage.text_bytes, usage.memory);
        if now.memory <= held.granted && now.text_bytes <= CLASS_BYTES[held.class] {
            return Ok(());
        }
        // Growing by at least a quarter bounds how often one scan can be stopped.
        let least = if now.memory > held.granted { held.granted + held.granted / 4 } else { held.granted };
        let projected = Need::new(usage.text_bytes, usage.projected_memory.max(usage.memory));
        let need = Need { memory: projected.memory.max(least), ..projected };
        self.admission.try_grow(&mut held, need).ok_or_else(|| {
            held.outgrown = Some(need);
            Error::new(Code::Busy, "the scan needs more memory or time than it was admitted with")
        })
    }
}

fn kibibytes(bytes: u64) -> u32 {
    u32::try_from(bytes.div_ceil(1 << 10)).unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use feedmill_model::Size;
    use futures_util::FutureExt;

    use super::*;

    const MIB: u64 = 1 << 20;
    const SMALL: Need = Need { text_bytes: 1000, memory: MIB };

    fn admission(memory: u64) -> Admission {
        Admission::new(&ScanConfig { threads: Some(1), memory: Some(Size(memory)), ..ScanConfig::default() })
            .unwrap()
    }

    async fn admit(admission: &Admission, need: Need, has_place: impl FnOnce()) -> CpuPermit {
        let place = admission.enqueue(need).await;
        has_place();
        admission.admit(place).await
    }

    fn at_once(admission: &Admission, text_bytes: u64, memory: u64) -> Option<CpuPermit> {
        admit(admission, Need { text_bytes, memory }, || ()).now_or_never()
    }

    fn charge(permit: &CpuPermit, text_bytes: u64, memory: u64) -> bool {
        permit.charge(Usage { memory, projected_memory: memory, text_bytes }).is_ok()
    }

    #[tokio::test]
    async fn each_class_is_charged_and_waits_only_for_its_own_memory() {
        let admission = admission(256 * MIB);
        let large = at_once(&admission, 100 * MIB, 100 * MIB).unwrap();
        assert!(at_once(&admission, 100 * MIB, 100 * MIB).is_none());
        let _medium = at_once(&admission, 5 * MIB, 20 * MIB).unwrap();
        assert!(at_once(&admission, 5 * MIB, 20 * MIB).is_none());
        assert!(at_once(&admission, 1000, MIB).is_some());
        drop(large);
        assert!(at_once(&admission, 100 * MIB, 100 * MIB).is_some());
    }

    #[tokio::test]
    async fn a_feed_beyond_the_budget_runs_with_only_small_ones_beside_it() {
        let admission = admission(64 * MIB);
        let huge = at_once(&admission, 27 * MIB, 30 * MIB).unwrap();
        assert!(charge(&huge, 27 * MIB, 400 * MIB));
        assert!(at_once(&admission, 2 * MIB, 4 * MIB).is_none() && at_once(&admission, 1000, MIB).is_some());
    }

    #[tokio::test]
    async fn a_scan_that_outgrows_its_class_gives_up_its_place_there() {
        let admission = admission(1024 * MIB);
        let [first, second] = [(); 2].map(|()| at_once(&admission, 1000, MIB).unwrap());
        assert!(at_once(&admission, 1000, MIB).is_none());
        assert!(charge(&first, 2 * MIB, MIB) && charge(&second, 2 * MIB, MIB));
        let third = at_once(&admission, 1000, MIB).unwrap();
        assert!(!charge(&third, 2 * MIB, MIB), "the medium class is full");
        assert_eq!(admission.class_of(third.finish().unwrap_err()), MEDIUM);
    }

    #[tokio::test]
    async fn a_scan_that_finds_more_records_than_there_is_memory_for_queues_again() {
        let admission = admission(256 * MIB);
        let [first, second] = [(); 2].map(|()| at_once(&admission, 100 * MIB, 20 * MIB).unwrap());
        assert!(charge(&first, 10 * MIB, 80 * MIB) && !charge(&second, 10 * MIB, 80 * MIB));
        let mut again = Box::pin(admit(&admission, second.finish().unwrap_err(), || ()));
        assert!((&mut again).now_or_never().is_none());
        drop(first);
        assert!(again.now_or_never().is_some());
    }

    #[tokio::test]
    async fn results_that_wait_for_their_commit_hold_back_only_their_own_class() {
        let admission = admission(8192 * MIB);
        let results = [(); 2].map(|()| at_once(&admission, 5 * MIB, MIB).unwrap().finish().unwrap());
        assert!(at_once(&admission, 5 * MIB, MIB).is_none() && at_once(&admission, 1000, MIB).is_some());
        drop(results);
        assert!(at_once(&admission, 5 * MIB, MIB).is_some());
    }

    #[tokio::test]
    async fn a_full_queue_keeps_the_download_slot_taken() {
        let admission = admission(1024 * MIB);
        let _running = [admit(&admission, SMALL, || ()).await, admit(&admission, SMALL, || ()).await];
        let handed_off = std::cell::Cell::new(0);
        let waits = |_| Box::pin(admit(&admission, SMALL, || handed_off.set(handed_off.get() + 1)));
        let mut waiting: Vec<_> = (0..20).map(waits).collect();
        assert!(waiting.iter_mut().all(|admitting| admitting.now_or_never().is_none()));
        assert_eq!(handed_off.get(), QUEUED_PER_THREAD);
    }
}
