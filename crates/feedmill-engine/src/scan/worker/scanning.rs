//! A worker's scan: it downloads the feed, and compares the body if that is new.

use std::sync::Arc;

use feedmill_diff::Context;
use feedmill_fetch::{Download, FetchError};
use feedmill_model::{Error, Time};
use feedmill_spool::Part;
use feedmill_store::Lease;

use super::shared::{Ran, Worker, wrong_sink};
use crate::FeedSpec;
use crate::scan::compare::Compared;
use crate::scan::conclude::{ScanResult, Scanned};
use crate::scan::control::Trigger;
use crate::scan::cpu::{CompareJob, Need, only_part};
use crate::scan::plan::Plan;
use crate::scan::run::Run;
use crate::scan::snapshot::{Found, Stager};
use crate::scan::uploaded::Uploaded;

impl Worker {
    pub(super) async fn scan(
        &self,
        run: &mut Run<'_>,
        lease: &mut Lease,
        trigger: Trigger,
        upload: Option<i64>,
        now: Time,
    ) -> Result<Ran, FetchError> {
        if lease.feed.sink != Some(self.sink) {
            return Err(wrong_sink(lease.feed.id()).into());
        }
        if Plan::needs_identity(&lease.feed.settings, &lease.feed.state) {
            Box::pin(self.scans.load(lease)).await?;
        }
        let identity = lease.reading.as_ref().and_then(|reading| reading.identity.as_ref());
        let plan = Plan::new(&lease.feed.settings, &lease.feed.state, identity, now);
        let settings = Arc::clone(&lease.feed.settings);
        let mut spec = match plan.cache.is_some_and(|cache| cache.body_hash.is_some()) {
            true => FeedSpec::resolve_for_poll(settings)?,
            false => FeedSpec::resolve_or_first_error(settings)?,
        };
        spec.compare.lists_problems = true;
        let typed = trigger == Trigger::CommandLine { typed: true };
        if spec.settings.url().is_upload() {
            let store = self.scans.node().store();
            let upload = Box::pin(store.uploads().to_scan(lease.feed.no, upload)).await?;
            run.uploaded = upload.map(|upload| Box::new(Uploaded { store: store.clone(), upload }));
        }
        let Download { body, validators, moved_to, max_age, links } =
            run.collect(&spec, &plan, typed).await?;
        let known_hash = body.as_ref().and_then(|part| plan.known_hash(part));
        let Compared { output, body_hash } = match body.filter(|_| known_hash.is_none()) {
            Some(part) => Box::pin(self.compare(run, lease, spec, &plan, part)).await?,
            None => Compared { output: None, body_hash: known_hash },
        };
        let (mut changes, blobs) = output.map(|found| (Box::new(found.changes), found.blobs)).unzip();
        if let Some(changes) = &mut changes {
            Box::pin(self.note_links(lease, links, changes)).await?;
        }
        let scanned = Scanned { plan, validators, moved_to, max_age, body_hash, changes };
        Ok(Ran { result: ScanResult::Scanned(scanned), blobs })
    }

    async fn compare(
        &self,
        run: &mut Run<'_>,
        lease: &mut Lease,
        spec: FeedSpec,
        plan: &Plan,
        part: Part,
    ) -> Result<Compared<Box<Found>>, FetchError> {
        // The snapshot is loaded only from here on, so that few are in memory however many bodies wait.
        run.place =
            Some(run.enqueue(Need::estimate(std::slice::from_ref(&part), plan.stored_records)).await?);
        let stager = Stager::load(&self.scans, lease, self.batch, &run.control.progress).await?;
        let job = Arc::new(ScanJob { stager, spec, is_unconditional: plan.validators.is_empty() });
        let compared = run.compare_whole(&job.spec, plan, part, &job).await;
        lease.fence = job.stager.fence();
        compared.map(|Compared { output, body_hash }| Compared { output: output.map(Box::new), body_hash })
    }
}

struct ScanJob {
    stager: Stager,
    spec: FeedSpec,
    is_unconditional: bool,
}

impl CompareJob for ScanJob {
    type Output = Found;

    fn run(&self, cx: &Context, parts: Vec<Part>) -> Result<Found, Error> {
        self.stager.run(cx, None, |blocks, changes| {
            self.stager.stored.scan(cx, &self.spec, only_part(parts), self.is_unconditional, blocks, changes)
        })
    }
}
