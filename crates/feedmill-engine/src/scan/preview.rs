//! The uses of the pipeline that store nothing: `scan --dry-run`, `inspect` and `diff`.

use std::sync::Arc;

use feedmill_diff::{Change, ChangeBuffer, ChangeWriter, Context, Effect, Inspection, JsonLines, Report};
use feedmill_model::{Code, Error, Identity, Stats};
use feedmill_spool::Part;
use feedmill_store::{State, Store};
use tokio::runtime::Handle;

use super::control::{Control, DownloadSlots, NoSlots};
use super::cpu::{CompareJob, only_part};
use super::pipeline::Pipeline;
use super::plan::Plan;
use super::run::Run;
use super::snapshot::{OverlayBlocks, Stored};
use super::uploaded::Uploaded;
use crate::FeedSpec;

const ALWAYS_READ: &str = "a plan without a cache skips no body";

/// The result of a comparison that stored nothing.
pub struct Preview {
    /// The counts, the problems and any hold.
    pub report: Report,
    /// The changes, in their order.
    pub changes: JsonLines,
}

impl Pipeline {
    /// Finds the changes that a scan would send. `typed` says that a person typed the URL.
    pub async fn dry_run(
        &self,
        spec: FeedSpec,
        store: Option<Store>,
        typed: bool,
        control: &Control,
    ) -> Result<Preview, Error> {
        let (state, identity) = stored_state(&spec, store.as_ref()).await?;
        let plan = Plan::unconditional(&spec.settings, &state, identity.as_ref());
        let mut slots = NoSlots;
        let mut run = self.start(control, &mut slots);
        run.uploaded = latest_upload(&spec, store.as_ref()).await?;
        let part = run.collect_body(&spec, &plan, typed).await?;
        let job = Arc::new(DryRun { spec, store });
        let compared =
            run.compare_whole(&job.spec, &plan, part, &job).await.map_err(|failed| failed.error)?;
        Ok(compared.output.expect(ALWAYS_READ).with_bytes(run.stats.bytes))
    }

    /// Reads the feed as a scan would, and describes how it was read. `typed` says that a person typed the URL.
    pub async fn inspect(
        &self,
        spec: FeedSpec,
        store: Option<&Store>,
        typed: bool,
        control: &Control,
        slots: &mut dyn DownloadSlots,
    ) -> Result<Inspection, Error> {
        let (state, identity) = stored_state(&spec, store).await?;
        let plan =
            Plan { may_stop_early: false, ..Plan::unconditional(&spec.settings, &state, identity.as_ref()) };
        let mut run = self.start(control, slots);
        run.uploaded = latest_upload(&spec, store).await?;
        let part = run.collect_body(&spec, &plan, typed).await?;
        let scan = DryRun { spec, store: store.cloned() };
        let job = Arc::new(Inspect { scan, identity, has_snapshot: state.good_at.is_some() });
        let inspection =
            run.compare(&job.scan.spec, &plan, vec![part], &job).await?.output.expect(ALWAYS_READ);
        Ok(Inspection { stats: Stats { bytes: run.stats.bytes, ..inspection.stats }, ..inspection })
    }

    /// Compares two sources that a person typed. Both are read with the settings of `new`.
    pub async fn diff(&self, old: FeedSpec, new: FeedSpec, control: &Control) -> Result<Preview, Error> {
        let plan = Plan::default();
        let mut slots = NoSlots;
        let mut run = self.start(control, &mut slots);
        let parts =
            vec![run.collect_body(&old, &plan, true).await?, run.collect_body(&new, &plan, true).await?];
        let job = Arc::new(Diff { spec: new });
        let compared = run.compare(&job.spec, &plan, parts, &job).await;
        let compared = compared.map_err(|error| self.fetcher.redactor(&old.settings).error(error))?;
        Ok(compared.output.expect(ALWAYS_READ).with_bytes(run.stats.bytes))
    }
}

impl AsRef<Report> for Preview {
    fn as_ref(&self) -> &Report {
        &self.report
    }
}

impl Preview {
    fn with_bytes(mut self, bytes: u64) -> Preview {
        self.report.stats.bytes = bytes;
        self
    }
}

impl Run<'_> {
    /// Collects under an unconditional plan, which always yields a body.
    async fn collect_body(&mut self, spec: &FeedSpec, plan: &Plan, typed: bool) -> Result<Part, Error> {
        let download = self.collect(spec, plan, typed).await.map_err(|failed| failed.error)?;
        download.body.ok_or_else(|| Error::new(Code::Unexpected304, "the server sent no feed"))
    }
}

/// Compares a body with the feed's stored snapshot, if it has one.
struct DryRun {
    spec: FeedSpec,
    store: Option<Store>,
}

impl DryRun {
    fn scan(&self, cx: &Context, part: Part, changes: &mut dyn ChangeBuffer) -> Result<Report, Error> {
        // The snapshot is opened only now, because it holds a database connection.
        let open =
            |store: &Store| Handle::current().block_on(store.feeds().snapshot(self.spec.settings.id()));
        let snapshot = self.store.as_ref().map(open).transpose()?.flatten();
        let stored = snapshot.as_ref().map(|it| Stored::of(&it.feed, Some(&it.feed.reading)));
        stored.unwrap_or_default().scan(
            cx,
            &self.spec,
            part,
            true,
            &mut OverlayBlocks::new(snapshot, cx.spool),
            changes,
        )
    }
}

impl CompareJob for DryRun {
    type Output = Preview;

    fn run(&self, cx: &Context, parts: Vec<Part>) -> Result<Preview, Error> {
        let mut changes = JsonLines::new(cx.spool);
        Ok(Preview { report: self.scan(cx, only_part(parts), &mut changes)?, changes })
    }
}

struct Inspect {
    scan: DryRun,
    identity: Option<Identity>,
    has_snapshot: bool,
}

impl CompareJob for Inspect {
    type Output = Inspection;

    fn run(&self, cx: &Context, parts: Vec<Part>) -> Result<Inspection, Error> {
        let spec = &self.scan.spec;
        let part = only_part(parts);
        let again = self.has_snapshot.then(|| part.try_clone()).transpose()?;
        let mut inspection = feedmill_diff::inspect(cx, spec.read()?, part, self.identity.as_ref());
        if let Some(part) = again.filter(|_| inspection.error.is_none()) {
            match self.scan.scan(cx, part, &mut Discard) {
                Ok(report) => inspection.effect = Some(Effect::from(&report)),
                Err(error) => inspection.error = Some(error),
            }
        }
        let host = spec.settings.url().host();
        // What a supplement lacks comes from its primary.
        if spec.settings.primary.is_none() {
            inspection.suggest(if host.is_empty() { "shop.example" } else { &host });
        }
        inspection.error = inspection.error.map(|error| cx.redactor.error(error));
        Ok(inspection)
    }
}

struct Diff {
    spec: FeedSpec,
}

impl CompareJob for Diff {
    type Output = Preview;

    fn run(&self, cx: &Context, mut parts: Vec<Part>) -> Result<Preview, Error> {
        let old = parts.remove(0);
        let mut changes = JsonLines::new(cx.spool);
        let mut report = feedmill_diff::diff(cx, self.spec.read()?, old, only_part(parts), &mut changes)?;
        report.problems.samples.iter_mut().for_each(|problem| cx.redactor.problem(problem));
        Ok(Preview { report, changes })
    }
}

/// Takes changes of which only the counts are wanted.
struct Discard;

impl ChangeWriter for Discard {
    fn write(&mut self, _: Change<'_>) -> Result<(), Error> {
        Ok(())
    }
}

impl ChangeBuffer for Discard {
    fn discard(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

async fn stored_state(spec: &FeedSpec, store: Option<&Store>) -> Result<(State, Option<Identity>), Error> {
    let Some(store) = store else { return Ok(Default::default()) };
    let stored = store.feeds().find(spec.settings.id()).await?;
    Ok(stored.map(|stored| (stored.feed.state, stored.reading.identity)).unwrap_or_default())
}

async fn latest_upload(spec: &FeedSpec, store: Option<&Store>) -> Result<Option<Box<Uploaded>>, Error> {
    let Some(store) = store.filter(|_| spec.settings.url().is_upload()) else { return Ok(None) };
    let Some(feed) = store.feeds().find(spec.settings.id()).await? else { return Ok(None) };
    Ok(store
        .uploads()
        .latest(feed.no)
        .await?
        .map(|upload| Box::new(Uploaded { store: store.clone(), upload })))
}
