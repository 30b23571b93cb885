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
use super::local_file::LocalFile;
use super::parts::Parts;
use super::plan::{CachePlan, Plan};
use super::run::Run;
use crate::FeedSpec;
use crate::admission::{CpuPermit, Need};
use crate::task::join_error;

/// A local file above this size is not hashed if its size has changed.
const LARGE_FILE_BYTES: u64 = 1 << 20;

/// What the compare stage made of a body.
pub struct Compared<T> {
    /// `None` if the body's hash showed that it is the one that the snapshot was made from.
    pub output: Option<T>,
    /// The hash to remember the body by, if the plan has a cache.
    pub body_hash: Option<u128>,
}

impl Run<'_> {
    /// Like [`compare`](Self::compare), but a feed with pages is compared again for as long as the result of `work`
    /// calls for more of them. `report` finds that result's report.
    pub async fn compare_whole<K: Send + 'static, T: Send + 'static>(
        &mut self,
        spec: FeedSpec,
        plan: &Plan,
        (mut part, mut kept): (Part, K),
        work: impl Fn(&mut K, &Context, &FeedSpec, Part) -> Result<T, Error> + Send + Sync + 'static,
        report: fn(&T) -> &Report,
    ) -> Result<(K, Result<Compared<T>, FetchError>), Error> {
        let (spec, work) = (Arc::new(spec), Arc::new(work));
        loop {
            let work = Arc::clone(&work);
            let once = move |kept: &mut K, cx: &Context, spec: &FeedSpec, [part]: [Part; 1]| {
                work(kept, cx, spec, part)
            };
            let compared;
            (kept, compared) = self.compare(Arc::clone(&spec), plan, [part], kept, once).await?;
            if compared.as_ref().is_err_and(|error| Parts::should_follow(self.parts.as_deref(), &spec, error))
            {
                self.memory = None;
                part = match self.collect_pages(&spec, plan).await {
                    Ok(part) => part,
                    Err(failed) => return Ok((kept, Err(failed))),
                };
                continue;
            }
            let Ok(Compared { output: Some(output), .. }) = &compared else {
                return Ok((kept, compared.map_err(Into::into)));
            };
            // Further pages may take long, and meanwhile this result keeps no other from its commit.
            let is_walked = self.is_walked();
            if let Some(permit) = self.memory.as_mut().filter(|_| is_walked) {
                permit.uncommitted = None;
            }
            let collecting = self.collect_more(&spec, plan, report(output));
            part = match collecting.await {
                Ok(None) => return Ok((kept, compared.map_err(Into::into))),
                Ok(Some(part)) => part,
                Err(failed) => return Ok((kept, Err(failed))),
            };
            self.memory = None;
        }
    }

    /// Calls `work` to read `parts`, unless the plan's cache shows that there is no need.
    ///
    /// `kept` is returned even if `work` fails. The outer error means that the scan was cancelled while it waited.
    pub async fn compare<const N: usize, K: Send + 'static, T: Send + 'static>(
        &mut self,
        spec: Arc<FeedSpec>,
        plan: &Plan,
        parts: [Part; N],
        kept: K,
        work: impl Fn(&mut K, &Context, &FeedSpec, [Part; N]) -> Result<T, Error> + Send + 'static,
    ) -> Result<(K, Result<Compared<T>, Error>), Error> {
        let cache = plan.cache;
        let is_known = move |hash: Option<u128>| hash.is_some() && hash == cache.and_then(|it| it.body_hash);
        // A downloaded body was hashed as it arrived, so one that is known needs no CPU at all.
        let downloaded_hash = parts.first().and_then(|part| Some(with_headers(part.hash?, part)));
        if is_known(downloaded_hash) {
            return Ok((kept, Ok(Compared { output: None, body_hash: downloaded_hash })));
        }
        let compare_spec = CompareSpec { has_long_been_cut: plan.has_long_been_cut, ..spec.compare };
        let redactor = self.pipeline.fetcher.redactor(&spec.settings);
        let read = move |kept: &mut K, cx: &Context, parts: [Part; N]| {
            let files: Vec<_> = parts.iter().map(LocalFile::watch).collect::<Result<_, _>>()?;
            let body_hash = match (cache, parts.first(), files.first()) {
                (Some(cache), Some(part), Some(Some(file))) => Some(hash_file(file, part, cache, cx.seed)?),
                _ => downloaded_hash,
            };
            if is_known(body_hash) {
                return Ok(Compared { output: None, body_hash });
            }
            let cx = &Context { redactor: &redactor, ..*cx };
            let output = work(kept, cx, &spec, parts).map_err(|error| redactor.error(error))?;
            files.iter().flatten().try_for_each(LocalFile::check_unchanged)?;
            Ok(Compared { output: Some(output), body_hash })
        };
        self.on_cpu(compare_spec, plan.stored_records, parts, kept, read).await
    }

    /// Waits for admission, and runs `work` off the async threads. If that outgrows its permit, it waits for a larger
    /// one and runs again from the start. It returns as [`compare`](Self::compare) does.
    pub async fn on_cpu<const N: usize, K: Send + 'static, T: Send + 'static>(
        &mut self,
        spec: CompareSpec,
        stored_records: u64,
        parts: [Part; N],
        kept: K,
        work: impl Fn(&mut K, &Context, [Part; N]) -> Result<T, Error> + Send + 'static,
    ) -> Result<(K, Result<T, Error>), Error> {
        let (pipeline, Control { cancel, progress }) = (self.pipeline, self.control);
        let (mut need, mut state) = (Need::estimate(&parts, stored_records), (parts, kept, work));
        loop {
            let started = Instant::now();
            progress.is_waiting.store(true, Relaxed);
            let admitted = pipeline.admission.admit(need, || self.slots.handed_off());
            let permit = cancel.run_until_cancelled(admitted).await.ok_or_else(Error::cancelled)?;
            progress.is_waiting.store(false, Relaxed);
            progress.compare.bytes.store(0, Relaxed);
            self.stats.wait_ms += millis(started.elapsed());

            let (started, shared) = (Instant::now(), Arc::clone(progress));
            let (spool, pool) = (pipeline.spool.clone(), Arc::clone(&pipeline.admission.pool));
            let (seed, now) = (pipeline.seed, pipeline.clock.now());
            let mut running = tokio::task::spawn_blocking(move || {
                let (spool, pool, progress, budget) =
                    (&spool, &*pool, &shared.compare, &Counting(&permit, &shared));
                let (version, chunk_size) = (now.0, CHUNK_SIZE);
                let cx = Context {
                    spec,
                    spool,
                    pool,
                    progress,
                    budget,
                    redactor: Redactor::NONE,
                    seed,
                    now,
                    version,
                    chunk_size,
                };
                let (parts, kept, work) = &mut state;
                let result = catch_unwind(AssertUnwindSafe(|| work(kept, &cx, duplicate(parts)?)));
                (state, result.unwrap_or_else(|panic| Err(Error::panicked(&*panic))), permit.finish())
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
            match joined.map_err(join_error)? {
                (returned, _, Err(larger)) => (state, need) = (returned, larger),
                ((_, kept, _), result, Ok(memory)) => {
                    self.memory = Some(memory);
                    return Ok((kept, result));
                }
            }
        }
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

/// The same bodies again, since reading consumes them and a comparison may have to start over.
fn duplicate<const N: usize>(parts: &[Part; N]) -> Result<[Part; N], Error> {
    let parts: Vec<_> = parts.iter().map(Part::try_clone).collect::<Result<_, _>>()?;
    Ok(parts.try_into().expect("there are as many copies as parts"))
}

fn hash_file(file: &LocalFile, part: &Part, cache: CachePlan, seed: u64) -> Result<u128, Error> {
    // A new size proves that the file changed, which saves a pass over it. The random hash matches no later body.
    let has_changed = part.bytes > LARGE_FILE_BYTES && cache.body_bytes != Some(part.bytes);
    Ok(with_headers(if has_changed { random() } else { file.hash(seed)? }, part))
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

    fn pipeline() -> Pipeline {
        let scan = ScanConfig { memory: Some(Size(256 << 20)), ..ScanConfig::default() };
        Pipeline::new(&Default::default(), &scan, 0, Clock::new(|| Time(1))).unwrap()
    }

    async fn run<T: Send + 'static>(
        pipeline: &Pipeline,
        work: impl Fn(&Context, Part) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (control, mut slots, spec) =
            (Control::default(), NoSlots, CompareSpec::new(&Settings::default()));
        let work = move |_: &mut u8, cx: &Context, [part]: [Part; 1]| work(cx, part);
        let (kept, result) =
            pipeline.start(&control, &mut slots).on_cpu(spec, 0, [vec![1, 2].into()], 7, work).await?;
        assert_eq!(kept, 7);
        result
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
        let large = pipeline.admission.admit(Need::estimate(&[], 10_000_000), || ()).await;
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
