//! The collect stage: downloads a feed's body.

use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::Relaxed;

use feedmill_diff::Report;
use feedmill_fetch::{Download, FetchError, Request};
use feedmill_model::{Error, millis};
use feedmill_spool::Part;
use tokio::time::Instant;

use super::parts::{Collecting, Parts};
use super::plan::Plan;
use super::run::Run;
use super::uploaded;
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
        let Run { pipeline, control, .. } = *self;
        self.typed = typed;
        let new_parts = || Box::new(Parts::new(spec, plan, typed, plan.follows_links));
        let mut parts = Parts::are_needed(spec, plan).then(new_parts);
        let download = match &mut parts {
            // Boxed, so that the many plain polls do not carry its state.
            Some(parts) => {
                self.timed(
                    spec,
                    Box::pin(parts.collect(Collecting { pipeline, control, spec, plan })).as_mut(),
                )
                .await
            }
            None => {
                let request = Request {
                    validators: &plan.validators,
                    moved_to: plan.moved_to.as_ref(),
                    typed,
                    progress: Some(&control.progress.download),
                    ..Request::new(&spec.source)
                };
                if spec.settings.url().is_upload() {
                    let stored = self.uploaded.take();
                    self.timed(
                        spec,
                        Box::pin(uploaded::collect(stored.as_deref(), &pipeline.fetcher, request)).as_mut(),
                    )
                    .await
                } else {
                    self.timed(spec, pin!(pipeline.fetcher.fetch(request))).await
                }
            }
        };
        self.parts = parts;
        if let Ok(Download { body: Some(part), .. }) = &download {
            self.stats.bytes += part.bytes;
            control.progress.body_bytes.store(self.stats.bytes, Relaxed);
        }
        // A feed with pages keeps its host's slot, since its comparison may call for further downloads.
        if download.is_err() || !self.is_walked() {
            self.slots.downloaded(download.as_ref().err().and_then(timing::host_pause));
        }
        download
    }

    /// Whether the feed is read page by page.
    pub fn is_walked(&self) -> bool {
        self.parts.as_deref().is_some_and(Parts::is_walked)
    }

    /// Downloads a feed again with all of its pages, after its reply has turned out to be only the first.
    pub async fn collect_pages(&mut self, spec: &FeedSpec, plan: &Plan) -> Result<Part, FetchError> {
        let mut parts = Box::new(Parts::new(spec, plan, self.typed, true));
        let collecting = Collecting { pipeline: self.pipeline, control: self.control, spec, plan };
        let download = self.timed(spec, Box::pin(parts.collect(collecting)).as_mut()).await;
        self.parts = Some(parts);
        self.note_more(download.map(|download| download.body.expect("a whole walk gives a body")))
    }

    /// Downloads what a comparison with this `report` calls for, if anything, and returns the feed with it.
    pub fn collect_more<'a>(
        &'a mut self,
        spec: &'a FeedSpec,
        plan: &'a Plan,
        report: &Report,
    ) -> impl Future<Output = Result<Option<Part>, FetchError>> + 'a {
        let added = report.stats.added;
        let parts = self.parts.take_if(|parts| parts.wants_more(report));
        async move {
            let Some(mut parts) = parts else { return Ok(None) };
            let collecting = Collecting { pipeline: self.pipeline, control: self.control, spec, plan };
            let part = self.timed(spec, Box::pin(parts.collect_more(collecting, added)).as_mut()).await;
            self.parts = Some(parts);
            self.note_more(part).map(Some)
        }
    }

    fn note_more(&mut self, part: Result<Part, FetchError>) -> Result<Part, FetchError> {
        match &part {
            Ok(part) => self.stats.bytes = part.bytes,
            Err(failed) => self.slots.downloaded(timing::host_pause(failed)),
        }
        self.control.progress.body_bytes.store(self.stats.bytes, Relaxed);
        part
    }

    /// Times a download, lets it be cancelled, and redacts its error. The future is borrowed, since each wrapper that
    /// owned it would hold a copy of its state.
    async fn timed<T>(
        &mut self,
        spec: &FeedSpec,
        fetching: Pin<&mut impl Future<Output = Result<T, FetchError>>>,
    ) -> Result<T, FetchError> {
        let started = Instant::now();
        let result = self
            .control
            .cancel
            .run_until_cancelled(catch_panic(fetching))
            .await
            .ok_or_else(Error::cancelled)?;
        self.stats.download_ms += millis(started.elapsed());
        let redact = |error| self.pipeline.fetcher.redactor(&spec.settings).error(error);
        result.map_err(|failed| FetchError { error: redact(failed.error), ..failed })
    }
}
