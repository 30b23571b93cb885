//! The compare stage: waits for the CPU, and then reads and compares on it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use feedmill_diff::{Budget, CHUNK_SIZE, CompareSpec, Context, Report, Usage};
use feedmill_fetch::FetchError;
use feedmill_model::{Error, Redactor, millis, random};
use feedmill_spool::{Paging, Part};
use tokio::time::Instant;
use twox_hash::XxHash3_128;

use super::control::{Control, Progress};
use super::cpu::{CompareJob, CpuPermit, LocalFile, Need, Place};
use super::parts::Parts;
use super::plan::{CachePlan, Plan};
use super::run::Run;
use crate::FeedSpec;
use crate::task::join_error;

/// A local file above this size is not hashed whole if its size has changed, or this many bytes at its start.
const LARGE_FILE_BYTES: u64 = 1 << 20;

/// What the compare stage made of a body.
pub struct Compared<T> {
    /// `None` if the body's hash showed that it is the one that the snapshot was made from.
    pub output: Option<T>,
    /// The hash to remember the body by, if the plan has a cache.
    pub body_hash: Option<u128>,
}

impl Plan {
    /// The hash of a downloaded body, if the snapshot was made from just that. It needs no CPU at all then.
    pub fn known_hash(&self, part: &Part) -> Option<u128> {
        downloaded_hash(part).filter(|hash| self.cache.is_some_and(|cache| cache.body_hash == Some(*hash)))
    }
}

impl Run<'_> {
    /// Like [`compare`](Self::compare), but a feed with pages is compared again for as long as the job's report
    /// calls for more of them.
    pub async fn compare_whole<J: CompareJob<Output: AsRef<Report>>>(
        &mut self,
        spec: &FeedSpec,
        plan: &Plan,
        mut part: Part,
        job: &Arc<J>,
    ) -> Result<Compared<J::Output>, FetchError> {
        loop {
            let compared = match self.compare(spec, plan, vec![part], job).await {
                Err(error) if Parts::should_follow(self.parts.as_deref(), spec, &error) => {
                    self.memory = None;
                    part = self.collect_pages(spec, plan).await?;
                    continue;
                }
                compared => compared?,
            };
            let Some(output) = &compared.output else { return Ok(compared) };
            // Fetching more pages may take long, so the result gives up its place among those that wait for a commit.
            let is_walked = self.is_walked();
            if let Some(permit) = self.memory.as_mut().filter(|_| is_walked) {
                permit.uncommitted = None;
            }
            let collecting = self.collect_more(spec, plan, output.as_ref());
            let Some(with_more) = collecting.await? else { return Ok(compared) };
            part = with_more;
            self.memory = None;
        }
    }

    /// Runs `job` on `parts`, unless the plan's cache shows that there is no need.
    pub async fn compare<J: CompareJob>(
        &mut self,
        spec: &FeedSpec,
        plan: &Plan,
        parts: Vec<Part>,
        job: &Arc<J>,
    ) -> Result<Compared<J::Output>, Error> {
        if let Some(hash) = parts.first().and_then(|part| plan.known_hash(part)) {
            return Ok(Compared { output: None, body_hash: Some(hash) });
        }
        let compare = CompareSpec { has_long_been_cut: plan.has_long_been_cut, ..spec.compare };
        let redactor = self.pipeline.fetcher.redactor(&spec.settings);
        let job = ReadBody { job: Arc::clone(job), cache: plan.cache, redactor };
        self.on_cpu(compare, plan.stored_records, parts, Arc::new(job)).await
    }

    /// Waits for a place in the queue for the CPU, which frees the download slot.
    pub async fn enqueue(&mut self, need: Need) -> Result<Place, Error> {
        let place = self.wait(self.pipeline.admission.enqueue(need)).await?;
        self.slots.handed_off();
        Ok(place)
    }

    /// Waits for admission, and runs `job` off the async threads. If that outgrows its permit, it waits for a larger
    /// one and runs again from the start.
    pub async fn on_cpu<J: CompareJob>(
        &mut self,
        spec: CompareSpec,
        stored_records: u64,
        parts: Vec<Part>,
        job: Arc<J>,
    ) -> Result<J::Output, Error> {
        let mut need = Need::estimate(&parts, stored_records);
        loop {
            let place = match self.place.take() {
                Some(place) => place,
                None => self.enqueue(need).await?,
            };
            let permit = self.wait(self.pipeline.admission.admit(place)).await?;
            // Reading consumes the bodies, and the comparison may have to start over.
            let copies = parts.iter().map(Part::try_clone).collect::<Result<_, _>>()?;
            let (result, permit) = self.run_admitted(spec, copies, Arc::clone(&job), permit).await?;
            match permit.finish() {
                Err(larger) => need = larger,
                Ok(memory) => {
                    self.memory = Some(memory);
                    return result;
                }
            }
        }
    }

    async fn wait<T>(&mut self, turn: impl Future<Output = T>) -> Result<T, Error> {
        let Control { cancel, progress } = self.control;
        let started = Instant::now();
        progress.is_waiting.store(true, Relaxed);
        let granted = cancel.run_until_cancelled(turn).await.ok_or_else(Error::cancelled)?;
        progress.is_waiting.store(false, Relaxed);
        self.stats.wait_ms += millis(started.elapsed());
        Ok(granted)
    }

    async fn run_admitted<J: CompareJob>(
        &mut self,
        spec: CompareSpec,
        parts: Vec<Part>,
        job: Arc<J>,
        permit: CpuPermit,
    ) -> Result<(Result<J::Output, Error>, CpuPermit), Error> {
        let Control { cancel, progress } = self.control;
        progress.compare.bytes.store(0, Relaxed);
        let started = Instant::now();
        let shared = Arc::clone(progress);
        let spool = self.pipeline.spool.clone();
        let pool = Arc::clone(&self.pipeline.admission.pool);
        let seed = self.pipeline.seed;
        let now = self.pipeline.clock.now();
        let mut running = tokio::task::spawn_blocking(move || {
            let cx = Context {
                spec,
                spool: &spool,
                pool: &pool,
                progress: &shared.compare,
                budget: &Counting(&permit, &shared),
                redactor: Redactor::NONE,
                seed,
                now,
                version: now.0,
                chunk_size: CHUNK_SIZE,
            };
            let result = catch_unwind(AssertUnwindSafe(|| job.run(&cx, parts)));
            (result.unwrap_or_else(|panic| Err(Error::panicked(&*panic))), permit)
        });
        let joined = match cancel.run_until_cancelled(&mut running).await {
            Some(joined) => joined,
            // A thread cannot be stopped from outside, so it is asked to stop and then awaited.
            None => {
                progress.compare.cancelled.store(true, Relaxed);
                running.await
            }
        };
        self.stats.process_ms += millis(started.elapsed());
        joined.map_err(join_error)
    }
}

/// Runs a job that reads bodies. It skips a local file that is known, and keeps secrets out of the errors.
struct ReadBody<J> {
    job: Arc<J>,
    cache: Option<CachePlan>,
    redactor: Redactor,
}

impl<J: CompareJob> CompareJob for ReadBody<J> {
    type Output = Compared<J::Output>;

    fn run(&self, cx: &Context, parts: Vec<Part>) -> Result<Self::Output, Error> {
        let files: Vec<_> = parts.iter().map(LocalFile::watch).collect::<Result<_, _>>()?;
        let body_hash = match (self.cache, parts.first(), files.first()) {
            (Some(cache), Some(part), Some(Some(file))) => Some(hash_file(file, part, cache, cx.seed)?),
            (_, part, _) => part.and_then(downloaded_hash),
        };
        if body_hash.is_some() && body_hash == self.cache.and_then(|cache| cache.body_hash) {
            return Ok(Compared { output: None, body_hash });
        }
        let cx = &Context { redactor: &self.redactor, ..*cx };
        let output = self.job.run(cx, parts).map_err(|error| self.redactor.error(error))?;
        files.iter().flatten().try_for_each(LocalFile::check_unchanged)?;
        Ok(Compared { output: Some(output), body_hash })
    }
}

/// A permit that also counts each charge as a step of progress.
struct Counting<'a>(&'a CpuPermit, &'a Progress);

impl Budget for Counting<'_> {
    fn charge(&self, usage: Usage) -> Result<(), Error> {
        self.1.step();
        self.0.charge(usage)
    }
}

/// A downloaded body was hashed as it arrived.
fn downloaded_hash(part: &Part) -> Option<u128> {
    Some(with_headers(part.hash?, part))
}

fn hash_file(file: &LocalFile, part: &Part, cache: CachePlan, seed: u64) -> Result<u128, Error> {
    let start = with_headers(file.hash(seed, LARGE_FILE_BYTES)?, part);
    if part.bytes <= LARGE_FILE_BYTES {
        return Ok(start);
    }
    // The hash of a large file ends in 32 bits of that of its start. A new size or start proves that the file has
    // changed, which saves a pass over it. The random hash matches no later body.
    let has_new_start = cache.body_hash.is_some_and(|stored| stored as u32 != start as u32);
    let has_changed = has_new_start || cache.body_bytes != Some(part.bytes);
    let whole = if has_changed { random() } else { with_headers(file.hash(seed, u64::MAX)?, part) };
    Ok(whole << u32::BITS | u128::from(start as u32))
}

/// Mixes the headers into a body's hash, since the same bytes can read differently under another charset or coding.
fn with_headers(hash: u128, part: &Part) -> u128 {
    let headers =
        [&part.content_type, &part.content_encoding].map(|header| header.as_deref().unwrap_or_default());
    let mut headers = headers.join("\n");
    // A full first page stays the same when a second one appears.
    let Paging { next, total, pages, .. } = &part.paging;
    if next.is_some() || total.is_some() || pages.is_some() {
        headers += &format!("\n{} {total:?} {pages:?}", next.is_some());
    }
    hash ^ XxHash3_128::oneshot(headers.as_bytes())
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU32;

    use feedmill_model::{Clock, Code, Settings, Size, Time};

    use super::*;
    use crate::ScanConfig;
    use crate::scan::Pipeline;
    use crate::scan::control::NoSlots;
    use crate::scan::cpu::only_part;

    fn pipeline() -> Pipeline {
        let scan = ScanConfig { memory: Some(Size(256 << 20)), ..ScanConfig::default() };
        Pipeline::new(&Default::default(), &scan, 0, Clock::new(|| Time(1))).unwrap()
    }

    struct Job<T>(fn(&Context, Part) -> Result<T, Error>);

    impl<T: Send + 'static> CompareJob for Job<T> {
        type Output = T;

        fn run(&self, cx: &Context, parts: Vec<Part>) -> Result<T, Error> {
            self.0(cx, only_part(parts))
        }
    }

    async fn run<T: Send + 'static>(
        pipeline: &Pipeline,
        work: fn(&Context, Part) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let spec = CompareSpec::new(&Settings::default());
        pipeline
            .start(&Control::default(), &mut NoSlots)
            .on_cpu(spec, 0, vec![vec![1, 2].into()], Job(work).into())
            .await
    }

    #[test]
    fn a_large_file_is_known_again_only_if_no_byte_differs() {
        let mut cache = CachePlan::default();
        let mut is_known = |changed: usize| {
            let mut body = vec![0; 2 * LARGE_FILE_BYTES as usize];
            body[changed] = 1;
            let mut file = tempfile::tempfile().unwrap();
            std::io::Write::write_all(&mut file, &body).unwrap();
            let part = Part::new(feedmill_spool::Data::File(file), body.len() as u64);
            let hash = hash_file(&LocalFile::watch(&part).unwrap().unwrap(), &part, cache, 7).unwrap();
            cache.body_bytes = Some(part.bytes);
            cache.body_hash.replace(hash) == Some(hash)
        };
        let late = LARGE_FILE_BYTES as usize + 1;
        // A new start is not hashed whole, so only its third scan knows the file.
        let known = [0, 0, 0, 1, 1, 1, late, late, late, late + 1, late + 1].map(|at| u8::from(is_known(at)));
        assert_eq!(known, [0, 0, 1, 0, 0, 1, 0, 0, 1, 0, 1]);
    }

    #[tokio::test]
    async fn a_panic_in_a_batch_fails_only_its_scan() {
        let pipeline = pipeline();
        let error = run(&pipeline, |cx, _| cx.pool.install(|| -> Result<(), Error> { panic!("boom") }))
            .await
            .unwrap_err();
        assert_eq!((error.code, error.message.as_str()), (Code::Internal, "Feedmill panicked: boom"));
        assert_eq!(run(&pipeline, |cx, _| Ok(cx.pool.install(|| 1))).await, Ok(1));
    }

    #[tokio::test]
    async fn a_comparison_that_outgrows_its_permit_starts_again_once_there_is_memory() {
        static ATTEMPTS: AtomicU32 = AtomicU32::new(0);
        let pipeline = pipeline();
        let large =
            pipeline.admission.admit(pipeline.admission.enqueue(Need::estimate(&[], 10_000_000)).await).await;
        let growing = run(&pipeline, |cx, part| {
            let charged = cx.budget.charge(Usage { memory: 100 << 20, ..Usage::default() });
            ATTEMPTS.fetch_add(1, Relaxed);
            charged.map(|()| part.bytes)
        });
        let freeing = async {
            while ATTEMPTS.load(Relaxed) == 0 {
                tokio::task::yield_now().await;
            }
            drop(large);
        };
        assert_eq!((tokio::join!(growing, freeing).0, ATTEMPTS.load(Relaxed)), (Ok(2), 2));
    }
}
