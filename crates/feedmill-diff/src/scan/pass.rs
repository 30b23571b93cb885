//! One pass of a scan through a feed, from loading the snapshot to saving the next.

use std::time::Duration;

use feedmill_model::{
    Code, Error, Fix, Guard, Identity, Mode, Reason, SaleClock, ScanHold, Settings, Time, hint,
};
use feedmill_read::{Finding, OpenOptions, ReadSpec, RecordStream, StreamSummary, Watch, open_watched};
use feedmill_shape::Shape;
use feedmill_spool::Part;

use super::backlog;
use super::emit::Emitter;
use super::ending::{Ended, Ending, Untouched};
use super::records::{Applied, Applying, apply_records};
use super::run_use::{Method, end_runs};
use super::sift::sift;
use super::wholeness::{self, BodyFacts, Wholeness};
use crate::context::meter::Meter;
use crate::context::open_options;
use crate::guards::{FieldGuards, KeyGuards, Pairs, ProductGuard};
use crate::holds::{Expected, FormerValues, Gate};
use crate::matching::matcher::Matcher;
use crate::matching::problem_list::ProblemList;
use crate::snapshot::{Head, Index, Snapshot};
use crate::{Blocks, ChangeWriter, Context, JsonLines, Report, Result, upgrade};

/// A new entry counts as backfill if it was published at least this long before the last good scan.
const BACKFILL_AGE: Duration = Duration::from_secs(48 * 3600);

/// What the feed's last good scan left behind.
#[derive(Clone, Copy)]
pub struct Previous<'a> {
    /// The snapshot's head, from the latest [`Report`] that had one.
    pub head: &'a [u8],
    /// When that scan ran. Entries that were published long before it are marked as backfill.
    pub scanned_at: Time,
    /// What protects those records from a wrong export, besides `max_removed`.
    pub guards: Option<Guarding<'a>>,
}

/// A feed's guards, and what they have found so far.
#[derive(Clone, Copy)]
pub struct Guarding<'a> {
    /// The settings that decide which guards the feed has.
    pub settings: &'a Settings,
    /// The findings for which earlier scans are held.
    pub hold: Option<&'a ScanHold>,
}

/// What stays the same for every pass of a scan.
#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub cx: &'a Context<'a>,
    pub read: &'a ReadSpec,
    pub previous: Option<Previous<'a>>,
    pub unconditional: bool,
    /// Whether the records are stored without being sent.
    pub is_baseline: bool,
    /// Overrides the mode of the feed's identity.
    pub mode: Option<Mode>,
}

/// Opens a feed under its stored identity, and returns whether `rekey` has discarded that identity.
pub(crate) fn open<'a>(
    cx: &Context,
    watch: Watch<'a>,
    part: Part,
    options: OpenOptions,
    findings: &mut Vec<Finding>,
) -> Result<(Box<dyn RecordStream + 'a>, bool)> {
    let is_rekeyed = options.stored.is_some_and(|stored| options.spec.changes_identity(stored));
    if is_rekeyed && !cx.spec.rekey {
        let message =
            "`key`, `record`, `expand` or `expand_key` differs from what the feed's snapshot was made with";
        let fix = Fix::new("rekey", true);
        let hint = hint!("set {fix} to start the feed afresh, which sends every record again", fix);
        return Err(Error::new(Code::RekeyRequired, message).hint(hint));
    }
    let options = OpenOptions { stored: options.stored.filter(|_| !is_rekeyed), ..options };
    Ok((open_watched(part, options, findings, watch)?, is_rekeyed))
}

impl<'a> Pass<'a> {
    pub fn of_scan(
        cx: &'a Context,
        read: &'a ReadSpec,
        previous: Option<Previous<'a>>,
        unconditional: bool,
    ) -> Self {
        // After a rekey the app holds the old keys, so it must be sent the new ones.
        let is_baseline = cx.spec.baseline && previous.is_none();
        Pass { cx, read, previous, unconditional, is_baseline, mode: None }
    }

    pub fn run(
        self,
        part: Part,
        expected: &Expected,
        method: Method,
        blocks: &mut dyn Blocks,
        changes: &mut dyn ChangeWriter,
    ) -> Result<Ended> {
        let cx = self.cx;
        let meter = &Meter::new(cx);
        let watch = &|load| meter.reader(load);
        let mut snapshot = self.load(meter, method, blocks)?;
        let sales = snapshot.head.sales.at(cx.now);
        let read = &self.read.at(cx.now, sales);
        let options = open_options(cx, read, snapshot.head.identity.as_ref());
        let facts = self.mode.is_none().then(|| BodyFacts::of(&part, self.read));
        let (mut stream, is_rekeyed) = open(cx, watch, part, options, &mut Vec::new())?;
        let mut sifted = None;
        if method == Method::Sifting {
            let left = if is_rekeyed { None } else { sift(cx, meter, stream, &mut snapshot)? };
            let Some((leftovers, passed)) = left else { return Ok(Ended::Unsifted) };
            (stream, sifted) = (leftovers, Some(passed));
        }
        let untouched = expected
            .holds_scan()
            .then(|| Untouched { head: snapshot.head.clone(), dropped: snapshot.dropped.clone() });
        let rekeyed = is_rekeyed.then(|| snapshot.start_afresh());
        snapshot.is_trial = expected.holds_scan();
        snapshot.is_searched = cx.spec.is_searched && self.mode.is_none();

        let mode = self.mode.unwrap_or(stream.identity().mode);
        let reason = if snapshot.is_stored() { Reason::Scan } else { Reason::First };
        let guards = self.guarding().map(|it| it.settings.guards(mode)).unwrap_or_default();
        let gate =
            Gate::open(cx, expected, changes).with_holds_of(&mut snapshot, self.unconditional, meter)?;
        meter.old_index(rekeyed.as_ref().map_or(0, Index::list_memory))?;
        let mut emitter = self.emitter(gate, &guards, mode, reason);
        // An addition that is held is stored with its `previous_key`, which must therefore be known by then.
        let may_hold_additions = emitter.gate.had_holds() || expected.holds_scan();
        if snapshot.head.backlog_scans > 0 && expected.previous_keys.is_empty() && !may_hold_additions {
            meter.holds(FormerValues::memory(&snapshot) + backlog::memory())?;
            emitter.gate.backlog = Some(JsonLines::new(cx.spool));
        }
        emitter.products = self.product_guard(&snapshot.head, stream.identity());
        let sending = (!self.is_baseline).then_some(&mut emitter);
        let maker = || method.run_maker(cx, stream.identity(), &mut snapshot, sifted.as_ref());
        let mut maker = self.may_have_runs(expected).then(maker).flatten();
        let passed = sifted.as_ref().map_or(0, |sifted| sifted.records);
        let applying = Applying { backfill_before: self.backfill_before(reason), expected, passed };
        let Applied { mut snapshot, mut matcher, wrongly_updated } =
            apply_records(cx, meter, &mut *stream, snapshot, applying, sending, maker.as_mut())?;
        if let Some(maker) = maker
            && !end_runs(meter, maker, sifted, &mut snapshot)?
        {
            return Ok(Ended::Unsifted);
        }
        if !wrongly_updated.is_empty() {
            let kept = expected.kept.iter().copied().chain(wrongly_updated).collect();
            return Ok(Ended::Again(Expected { kept, ..expected.clone() }));
        }
        let mut identity = stream.identity().clone();
        let mut summary = stream.finish();
        identity.mapping = summary.mapping.take();
        meter.end_reader();

        // New keys in place of the old ones are suspect even while the old ones' removals wait for a second look.
        let mut keys = match &rekeyed {
            Some(old) => KeyGuards::of_rekey(&guards, old, emitter.new_keys),
            None => KeyGuards::new(&guards, &snapshot.index, &matcher.presence, mode, emitter.new_keys),
        };
        keys.returned = emitter.returned;
        let Wholeness { is_whole, revisit } =
            wholeness::decide(cx, facts, mode, &mut summary, &mut snapshot, &mut matcher)?;
        let mut report = Report { revisit, ..self.report(reason, &mut matcher, &summary) };
        report.revisit.sale_changes_at = summary.next_sale_change;
        snapshot.head.sales = SaleClock { next_change: summary.next_sale_change, ..sales };
        self.note_identity(identity, &report, &mut snapshot.head)?;

        let earlier = self.guarding().and_then(|guarding| guarding.hold);
        let presence = &matcher.presence;
        Ending {
            cx,
            expected,
            earlier,
            mode,
            is_whole,
            presence,
            keys,
            rekeyed,
            untouched,
            info: summary.info,
            report,
        }
        .run(meter, snapshot, emitter)
    }

    pub fn may_have_runs(self, expected: &Expected) -> bool {
        self.mode.is_none() && !expected.holds_scan()
    }

    fn guarding(self) -> Option<Guarding<'a>> {
        self.previous?.guards
    }

    fn load<'b>(self, meter: &Meter, method: Method, blocks: &'b mut dyn Blocks) -> Result<Snapshot<'b>> {
        match self.previous {
            Some(previous) if method == Method::Sifting => {
                Ok(Snapshot::unloaded(Head::decode(previous.head)?, blocks))
            }
            Some(previous) => {
                upgrade::load(previous.head, self.cx.spec.hold_for, blocks, &|bytes| meter.tables(bytes))
            }
            None => Ok(Snapshot::new(self.cx.seed, blocks)),
        }
    }

    fn emitter(self, gate: Gate<'a>, guards: &[Guard], mode: Mode, reason: Reason) -> Emitter<'a> {
        let fields =
            self.guarding().and_then(|it| FieldGuards::new(it.settings, mode, guards, gate.expected));
        let may_pair = self.guarding().is_some() && reason == Reason::Scan && mode != Mode::Rolling;
        let mut emitter = Emitter::new(gate, fields);
        emitter.pairs = may_pair.then(Pairs::default);
        emitter
    }

    fn product_guard(self, head: &Head, identity: &Identity) -> Option<ProductGuard> {
        let previous = self.previous?;
        let mappings = [head.identity.as_ref()?.mapping.as_deref()?, identity.mapping.as_deref()?];
        let sales = head.sales.is_due(self.cx.now).then_some((previous.scanned_at, self.cx.now));
        ProductGuard::new(previous.guards?.settings, self.read.shape(), mappings, sales)
    }

    /// A new entry that was published before this time is marked as backfill.
    fn backfill_before(self, reason: Reason) -> Option<Time> {
        match reason {
            Reason::First => Some(Time(i64::MAX)),
            _ => self
                .previous
                .filter(|_| self.mode.is_none())
                .map(|previous| previous.scanned_at - BACKFILL_AGE),
        }
    }

    /// Stores the identity, unless the feed has never had a record to detect it from.
    fn note_identity(self, identity: Identity, report: &Report, head: &mut Head) -> Result<()> {
        if head.identity.is_none() && self.mode.is_none() {
            check_has_products(self.read.shape(), &identity, report)?;
        }
        if report.stats.records + report.stats.filtered + report.stats.rejected > 0 || head.identity.is_some()
        {
            head.identity = Some(identity);
        }
        Ok(())
    }

    fn report(self, reason: Reason, matcher: &mut Matcher, summary: &StreamSummary) -> Report {
        let (stats, mut problems) = matcher.counter.finish(summary);
        let mut problem_list = matcher.counter.list.take().map(ProblemList::finish).unwrap_or_default();
        problems
            .samples
            .iter_mut()
            .chain(&mut problem_list)
            .for_each(|problem| self.cx.redactor.problem(problem));
        let vanished = matcher.vanished;
        let passed = matcher.presence.passed;
        let is_baseline = self.is_baseline;
        Report { problems, problem_list, vanished, passed, is_baseline, ..Report::new(reason, stats) }
    }
}

/// Fails a first scan in which the product shape has left out every record, or could read hardly any price.
fn check_has_products(shape: &Shape, identity: &Identity, report: &Report) -> Result<()> {
    let ambiguous =
        report.problems.counts.get("ambiguous_number").map_or(0, |it| report.stats.rejected.min(*it));
    let is_unread = report.stats.records == 0 || ambiguous >= 10 * report.stats.records;
    let Some(mapping) = identity.mapping.as_ref().filter(|_| is_unread) else {
        return Ok(());
    };
    match report.stats.filtered {
        0 if report.problems.counts.contains_key("required_field") => {
            Err(feedmill_shape::no_products(mapping, &report.problems.samples))
        }
        1.. if shape.filters_only_drafts() && report.stats.records == 0 => {
            let fix = Fix::new("drafts", true);
            Err(Error::new(Code::NoProducts, "every product is a draft")
                .hint(hint!("to keep them, set {fix}", fix)))
        }
        _ => Ok(()),
    }
}
