//! The compare stage: waits for the CPU, and then reads and compares on it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use feedmill_diff::{Blocks, CHUNK_SIZE, ChangeWriter, CompareSpec, Context, Previous, ReadSpec, Report};
use feedmill_model::{Error, Time, millis, random};
use feedmill_spool::Part;
use feedmill_store::Feed;
use tokio::time::Instant;
use twox_hash::XxHash3_128;

use super::local_file::LocalFile;
use super::pipeline::Run;
use super::plan::{CachePlan, Plan};
use crate::FeedSpec;

/// A local file above this size is not hashed if its size has changed.
const LARGE_FILE_BYTES: u64 = 1 << 20;

/// What the compare stage made of a body.
pub struct Compared<T> {
    /// `None` if the body's hash showed that it is the one that the snapshot was made from.
    pub output: Option<T>,
    /// The hash to remember the body by, if the plan has a cache.
    pub body_hash: Option<u128>,
}

/// The stored snapshot that a body is compared with.
#[derive(Default)]
pub struct Stored {
    pub head: Option<Vec<u8>>,
    good_at: Option<Time>,
    version: i64,
}

impl Stored {
    pub fn of(feed: &Feed) -> Stored {
        Stored { head: feed.head.clone(), good_at: feed.state.good_at, version: feed.version }
    }

    /// `cx` with a version above that of the feed's latest message.
    pub fn context<'a>(&self, cx: &Context<'a>) -> Context<'a> {
        Context { version: cx.version.max(self.version + 1), ..*cx }
    }

    /// Compares `part` with this snapshot.
    pub fn scan(
        &self,
        cx: &Context,
        read: &ReadSpec,
        part: Part,
        unconditional: bool,
        blocks: &mut dyn Blocks,
        changes: &mut dyn ChangeWriter,
    ) -> Result<Report, Error> {
        let scanned_at = self.good_at.unwrap_or(cx.now);
        let previous = self.head.as_deref().map(|head| Previous { head, scanned_at });
        feedmill_diff::scan(&self.context(cx), read, part, previous, unconditional, blocks, changes)
    }
}

impl Run<'_> {
    /// Calls `work` to read `parts`, unless the plan's cache shows that there is no need.
    ///
    /// `kept` is returned even if `work` fails. The outer error means that the scan was cancelled while it waited.
    pub async fn compare<const N: usize, K: Send + 'static, T: Send + 'static>(
        &mut self,
        spec: FeedSpec,
        plan: &Plan,
        parts: [Part; N],
        kept: K,
        work: impl FnOnce(&mut K, &Context, &FeedSpec, [Part; N]) -> Result<T, Error> + Send + 'static,
    ) -> Result<(K, Result<Compared<T>, Error>), Error> {
        let cache = plan.cache;
        let is_known = move |hash: Option<u128>| hash.is_some() && hash == cache.and_then(|it| it.body_hash);
        // A downloaded body was hashed as it arrived, so one that is known needs no CPU at all.
        let downloaded_hash = parts.first().and_then(|part| Some(with_headers(part.hash?, part)));
        if is_known(downloaded_hash) {
            return Ok((kept, Ok(Compared { output: None, body_hash: downloaded_hash })));
        }
        let compare_spec = spec.compare;
        let read = move |kept: &mut K, cx: &Context, parts: [Part; N]| {
            let files: Vec<_> = parts.iter().map(LocalFile::watch).collect::<Result<_, _>>()?;
            let body_hash = match (cache, parts.first(), files.first()) {
                (Some(cache), Some(part), Some(Some(file))) => Some(hash_file(file, part, cache, cx.seed)?),
                _ => downloaded_hash,
            };
            if is_known(body_hash) {
                return Ok(Compared { output: None, body_hash });
            }
            let output =
                work(kept, cx, &spec, parts).map_err(|error| spec.settings.mask_secrets_in(error))?;
            files.iter().flatten().try_for_each(LocalFile::check_unchanged)?;
            Ok(Compared { output: Some(output), body_hash })
        };
        self.on_cpu(compare_spec, plan.stored_records, parts, kept, read).await
    }

    /// Waits for admission, and runs `work` off the async threads. It returns as [`compare`](Self::compare) does.
    pub async fn on_cpu<const N: usize, K: Send + 'static, T: Send + 'static>(
        &mut self,
        spec: CompareSpec,
        stored_records: u64,
        parts: [Part; N],
        kept: K,
        work: impl FnOnce(&mut K, &Context, [Part; N]) -> Result<T, Error> + Send + 'static,
    ) -> Result<(K, Result<T, Error>), Error> {
        let (pipeline, cancel, started) = (self.pipeline, &self.control.cancel, Instant::now());
        let admitted = pipeline.admission.admit(&parts, stored_records, || self.slots.handed_off());
        let permit = cancel.run_until_cancelled(admitted).await.ok_or_else(Error::cancelled)?;
        self.stats.wait_ms = millis(started.elapsed());

        let (started, progress) = (Instant::now(), Arc::clone(&self.control.progress));
        let (spool, seed, now) = (pipeline.spool.clone(), pipeline.seed, pipeline.clock.now());
        let mut running = std::pin::pin!(permit.run(kept, move |kept, pool| {
            let (spool, progress) = (&spool, &progress.compare);
            let cx = Context {
                budget: &feedmill_diff::Unlimited,
                spec,
                spool,
                pool,
                progress,
                seed,
                now,
                version: now.0,
                chunk_size: CHUNK_SIZE,
            };
            work(kept, &cx, parts)
        }));
        let result = match cancel.run_until_cancelled(&mut running).await {
            Some(result) => result,
            // A thread cannot be stopped from outside, so it is asked to stop and then awaited.
            None => {
                self.control.progress.compare.cancelled.store(true, Relaxed);
                running.await
            }
        };
        self.stats.process_ms = millis(started.elapsed());
        result
    }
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
    hash ^ XxHash3_128::oneshot(headers.join("\n").as_bytes())
}
