//! The collect stage: downloads a feed's body.

use std::sync::atomic::Ordering::Relaxed;

use feedmill_fetch::{Download, FetchError, Request};
use feedmill_model::{Error, millis};
use tokio::time::Instant;

use super::pipeline::Run;
use super::plan::Plan;
use crate::task::catch_panic;
use crate::{FeedSpec, timing};

impl Run<'_> {
    /// `typed` says that a person typed the URL, which may then have a private address.
    pub async fn collect(
        &mut self,
        spec: &FeedSpec,
        plan: &Plan,
        typed: bool,
    ) -> Result<Download, FetchError> {
        let (started, progress) = (Instant::now(), &self.control.progress);
        let request = Request {
            source: &spec.source,
            moved_to: plan.moved_to.as_ref(),
            validators: &plan.validators,
            typed,
            progress: Some(&progress.download),
        };
        let fetching = catch_panic(self.pipeline.fetcher.fetch(request));
        let download =
            self.control.cancel.run_until_cancelled(fetching).await.ok_or_else(Error::cancelled)?;
        self.stats.download_ms += millis(started.elapsed());
        if let Ok(Download { body: Some(part), .. }) = &download {
            self.stats.bytes += part.bytes;
            progress.body_bytes.store(self.stats.bytes, Relaxed);
        }
        self.slots.downloaded(download.as_ref().err().and_then(timing::host_pause));
        download
    }
}
