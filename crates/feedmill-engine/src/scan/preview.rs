//! The uses of the pipeline that store nothing: `scan --dry-run`, `inspect` and `diff`.

use feedmill_diff::{Change, ChangeBuffer, ChangeWriter, Context, Effect, Inspection, Report};
use feedmill_model::{Code, Error, Stats};
use feedmill_spool::Part;
use feedmill_store::{State, Store};
use tokio::runtime::Handle;

use super::control::{Control, DownloadSlots, NoSlots};
use super::pipeline::Pipeline;
use super::plan::Plan;
use super::run::Run;
use super::stored::Stored;
use crate::scratch::OverlayBlocks;
use crate::{FeedSpec, JsonLines};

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
        let plan = Plan::unconditional(&spec.settings, &stored_state(&spec, store.as_ref()).await?);
        let mut slots = NoSlots;
        let mut run = self.start(control, &mut slots);
        let part = run.collect_body(&spec, &plan, typed).await?;
        let scan = move |(): &mut (), cx: &Context, spec: &FeedSpec, part: Part| {
            let mut changes = JsonLines::new(cx.spool);
            let report = scan_without_storing(cx, spec, store.as_ref(), part, &mut changes)?;
            Ok(Preview { report, changes })
        };
        let ((), compared) =
            run.compare_whole(spec, &plan, (part, ()), scan, |preview| &preview.report).await?;
        let preview =
            compared.map_err(|failed| failed.error)?.output.expect("a plan without a cache skips no body");
        Ok(preview.with_bytes(run.stats.bytes))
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
        let state = stored_state(&spec, store).await?;
        let (plan, store) =
            (Plan { may_stop_early: false, ..Plan::unconditional(&spec.settings, &state) }, store.cloned());
        let mut run = self.start(control, slots);
        let part = run.collect_body(&spec, &plan, typed).await?;
        let inspect = move |cx: &Context, spec: &FeedSpec, [part]: [Part; 1]| {
            let again = state.good_at.map(|_| part.try_clone()).transpose()?;
            let mut inspection = feedmill_diff::inspect(cx, spec.read()?, part, state.identity.as_ref());
            if let Some(part) = again.filter(|_| inspection.error.is_none()) {
                match scan_without_storing(cx, spec, store.as_ref(), part, &mut Discard) {
                    Ok(report) => inspection.effect = Some(Effect::from(&report)),
                    Err(error) => inspection.error = Some(error),
                }
            }
            let host = spec.settings.url().host();
            inspection.suggest(if host.is_empty() { "shop.example" } else { &host });
            inspection.error = inspection.error.map(|error| cx.redactor.error(error));
            Ok(inspection)
        };
        let inspection = run.read(spec, &plan, [part], inspect).await?;
        Ok(Inspection { stats: Stats { bytes: run.stats.bytes, ..inspection.stats }, ..inspection })
    }

    /// Compares two sources that a person typed. Both are read with the settings of `new`.
    pub async fn diff(&self, old: FeedSpec, new: FeedSpec, control: &Control) -> Result<Preview, Error> {
        let (plan, mut slots) = (Plan::default(), NoSlots);
        let mut run = self.start(control, &mut slots);
        let parts = [run.collect_body(&old, &plan, true).await?, run.collect_body(&new, &plan, true).await?];
        let diff = |cx: &Context, spec: &FeedSpec, [old, new]: [Part; 2]| {
            let mut changes = JsonLines::new(cx.spool);
            let mut report = feedmill_diff::diff(cx, spec.read()?, old, new, &mut changes)?;
            report.problems.samples.iter_mut().for_each(|problem| cx.redactor.problem(problem));
            Ok(Preview { report, changes })
        };
        let preview = run.read(new, &plan, parts, diff).await;
        Ok(preview
            .map_err(|error| self.fetcher.redactor(&old.settings).error(error))?
            .with_bytes(run.stats.bytes))
    }
}

impl Preview {
    fn with_bytes(mut self, bytes: u64) -> Preview {
        self.report.stats.bytes = bytes;
        self
    }
}

/// The stages under an unconditional plan, which always yields a body and always reads it.
impl Run<'_> {
    async fn collect_body(&mut self, spec: &FeedSpec, plan: &Plan, typed: bool) -> Result<Part, Error> {
        let download = self.collect(spec, plan, typed).await.map_err(|failed| failed.error)?;
        download.body.ok_or_else(|| Error::new(Code::Unexpected304, "the server sent no feed"))
    }

    async fn read<const N: usize, T: Send + 'static>(
        &mut self,
        spec: FeedSpec,
        plan: &Plan,
        parts: [Part; N],
        work: impl Fn(&Context, &FeedSpec, [Part; N]) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let ((), compared) = self
            .compare(spec.into(), plan, parts, (), move |(), cx, spec, parts| work(cx, spec, parts))
            .await?;
        Ok(compared?.output.expect("a plan without a cache skips no body"))
    }
}

/// Compares a body with the feed's stored snapshot, if it has one.
fn scan_without_storing(
    cx: &Context,
    spec: &FeedSpec,
    store: Option<&Store>,
    part: Part,
    changes: &mut dyn ChangeBuffer,
) -> Result<Report, Error> {
    // The snapshot is opened only now, because it holds a database connection.
    let opening = store.map(|store| Handle::current().block_on(store.snapshot(spec.settings.id())));
    let snapshot = opening.transpose()?.flatten();
    let stored = snapshot.as_ref().map(|snapshot| Stored::of(&snapshot.feed)).unwrap_or_default();
    stored.scan(cx, spec, part, true, &mut OverlayBlocks::new(snapshot, cx.spool), changes)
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

async fn stored_state(spec: &FeedSpec, store: Option<&Store>) -> Result<State, Error> {
    let Some(store) = store else { return Ok(State::default()) };
    Ok(store.feed(spec.settings.id()).await?.map(|feed| feed.state).unwrap_or_default())
}
