//! One pass of a scan through a feed, from loading the snapshot to saving the next.

use std::time::Duration;

use feedmill_model::{
    ClearCause, Code, Error, Identity, Mode, Reason, SaleClock, ScanHold, Settings, Time, Verdict,
};
use feedmill_read::{Finding, OpenOptions, ReadSpec, RecordStream, StreamSummary, Watch, open_watched};
use feedmill_shape::Shape;
use feedmill_spool::Part;

use super::absent::Removals;
use super::emit::Emitter;
use super::held::{describe_hold, is_unmentioned};
use super::records::{Applied, apply_records};
use super::wholeness::{self, Source, Wholeness};
use crate::context::meter::Meter;
use crate::context::open_options;
use crate::decisions::Waited;
use crate::guards::{FieldGuards, KeyGuards, Pairs, ProductGuard, Tripped};
use crate::holds::{Expected, Gate};
use crate::matching::matcher::{Matcher, Presence};
use crate::matching::problem_list::ProblemList;
use crate::news::info::{cadence, note_info};
use crate::snapshot::{BATCH_BODIES, Head, Index, Snapshot, Terms};
use crate::{Blocks, ChangeWriter, Context, Report, Result, upgrade};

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

pub enum Ended {
    Done(Box<Report>),
    /// The scan is held, and some of its changes have waited for long enough.
    PartlyDue(Box<Report>, Waited),
    /// What the pass expected was wrong, and all that it wrote must be discarded.
    Again(Expected),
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
        let hint = "set `rekey` to start the feed afresh, which sends every record again";
        return Err(Error::new(Code::RekeyRequired, message).hint(hint));
    }
    let options = OpenOptions { stored: options.stored.filter(|_| !is_rekeyed), ..options };
    Ok((open_watched(part, options, findings, watch)?, is_rekeyed))
}

impl Pass<'_> {
    pub fn run(
        self,
        part: Part,
        expected: &Expected,
        blocks: &mut dyn Blocks,
        changes: &mut dyn ChangeWriter,
    ) -> Result<Ended> {
        let Pass { cx, previous, .. } = self;
        let meter = &Meter::new(cx);
        let watch = &|load| meter.reader(load);
        let mut snapshot = match previous {
            Some(previous) => {
                upgrade::load(previous.head, cx.spec.hold_for, blocks, &|bytes| meter.tables(bytes))?
            }
            None => Snapshot::new(cx.seed, blocks),
        };
        let (sale_is_due, sales) = (snapshot.head.sales.is_due(cx.now), snapshot.head.sales.at(cx.now));
        let read = &self.read.at(cx.now, sales);
        let options = open_options(cx, read, snapshot.head.identity.as_ref());
        let source = self.mode.is_none().then(|| Source::of(&part, self.read));
        let (mut stream, is_rekeyed) = open(cx, watch, part, options, &mut Vec::new())?;
        let unchanged = expected.holds_scan().then(|| (snapshot.head.clone(), snapshot.dropped.clone()));
        let rekeyed = is_rekeyed.then(|| snapshot.start_afresh());
        snapshot.is_trial = expected.holds_scan();

        let mode = self.mode.unwrap_or(stream.identity().mode);
        let guarding = previous.and_then(|previous| previous.guards);
        let guards = guarding.map(|it| it.settings.guards(mode)).unwrap_or_default();
        let fields = guarding.and_then(|it| FieldGuards::new(it.settings, mode, &guards, expected));
        let gate =
            Gate::open(cx, expected, changes).with_holds_of(&mut snapshot, self.unconditional, meter)?;
        meter.old_index(rekeyed.as_ref().map_or(0, Index::list_memory))?;
        let mut emitter = Emitter::new(gate, fields);
        let mappings =
            [snapshot.head.identity.as_ref(), Some(stream.identity())].map(|it| it?.mapping.as_deref());
        if let (Some(guarding), [Some(old), Some(new)]) = (guarding, mappings) {
            let sales = previous.filter(|_| sale_is_due).map(|previous| (previous.scanned_at, cx.now));
            emitter.products = ProductGuard::new(guarding.settings, read.shape(), [old, new], sales);
        }
        let reason = if snapshot.is_stored() { Reason::Scan } else { Reason::First };
        emitter.pairs =
            (guarding.is_some() && reason == Reason::Scan && mode != Mode::Rolling).then(Pairs::default);
        let backfill_before = match reason {
            Reason::First => Some(Time(i64::MAX)),
            _ => previous.filter(|_| self.mode.is_none()).map(|previous| previous.scanned_at - BACKFILL_AGE),
        };
        let sending = (!self.is_baseline).then_some(&mut emitter);
        let Applied { mut snapshot, mut matcher, wrongly_updated } =
            apply_records(cx, meter, &mut *stream, snapshot, backfill_before, expected, sending)?;
        if !wrongly_updated.is_empty() {
            let kept = expected.kept.iter().copied().chain(wrongly_updated).collect();
            return Ok(Ended::Again(Expected { kept, ..expected.clone() }));
        }
        let identity = stream.identity().clone();
        let mut summary = stream.finish();
        let identity = Identity {
            mode: self.mode.map_or(mode, |_| identity.mode),
            mapping: summary.mapping.take(),
            ..identity
        };
        meter.end_reader();
        // New keys in place of the old ones are suspect even while the old ones' removals wait for a second look.
        let mut keys = match &rekeyed {
            Some(old) => KeyGuards::of_rekey(&guards, old, emitter.new_keys),
            None => KeyGuards::new(&guards, &snapshot.index, &matcher.presence, mode, emitter.new_keys),
        };
        keys.returned = emitter.returned;
        let Wholeness { is_whole, revisit } =
            wholeness::decide(cx, source, mode, &mut summary, &mut snapshot, &mut matcher)?;
        let mut report = Report { revisit, ..self.report(reason, &mut matcher, &summary) };
        if snapshot.head.identity.is_none() && self.mode.is_none() {
            check_has_products(read.shape(), &identity, &report)?;
        }
        report.revisit.sale_changes_at = summary.next_sale_change;
        snapshot.head.sales = SaleClock { next_change: summary.next_sale_change, ..sales };
        note_identity(identity, &report, &mut snapshot.head);

        let presence = &matcher.presence;
        let mut removals = Removals::find(cx, &mut snapshot, presence, mode, &keys, &mut emitter);
        charge_for_finishing(meter, &snapshot, presence, &removals, &emitter)?;
        // The drafts that an upgrade removes are no loss.
        let is_upgrade = emitter.is_upgrade();
        let removed = removals.unguarded() - if is_upgrade { removals.left_out(presence) } else { 0 };
        let tripped: Vec<Tripped> = match &rekeyed {
            Some(_) => keys.shrunk(cx, &snapshot.head, keys.stored),
            None => (emitter.guards.iter().flat_map(|fields| fields.tripped(keys.stored, keys.read)))
                .chain(emitter.products.iter().flat_map(|products| products.tripped(keys.read)))
                .chain(keys.replaced())
                .chain(keys.shrunk(cx, &snapshot.head, removed))
                .collect(),
        };
        let counts_keys = tripped.iter().any(|(finding, _)| finding.on.counts_keys());
        let earlier = guarding.and_then(|guarding| guarding.hold);
        report.verdict = Verdict::new(tripped, earlier, cx.now, cx.version, expected.has_waited);
        match report.verdict {
            Verdict::Released(ClearCause::Approved) if counts_keys => removals.exempt(),
            Verdict::Released(_) if counts_keys && !keys.loses_over_half() => removals.exempt(),
            _ => {}
        }

        let findings = report.verdict.hold().map(ScanHold::plain_findings).unwrap_or_default();
        let is_as_expected = expected.has_findings(&findings);
        if is_as_expected {
            report.stats.removed = removals.emit(cx, &mut snapshot, presence, &mut emitter)?;
        } else {
            removals.only_pair(&mut snapshot, &mut emitter)?;
        }
        let previous_keys = emitter.pairs.take().map(Pairs::finish).unwrap_or_default();
        if !is_as_expected || previous_keys != expected.previous_keys {
            return Ok(Ended::Again(Expected { findings, previous_keys, ..expected.clone() }));
        }

        let is_whole = is_whole && mode == Mode::Full;
        let is_unmentioned = |snapshot: &Snapshot, key: &str, terms: &Terms| {
            !is_rekeyed && is_unmentioned(&snapshot.index, key, terms, presence, &removals, is_whole)
        };
        let waited = earlier.and_then(|hold| Waited::new(hold, cx.now, false));
        let has_waited = |terms: &Terms| waited.as_ref().is_some_and(|waited| waited.covers(terms));
        let sent_before = report.stats.changes();
        emitter.gate.carry_over(mode, is_unmentioned, has_waited, &mut snapshot, &mut report)?;
        if waited.is_some() && report.stats.changes() > sent_before && report.verdict == Verdict::Passed {
            report.verdict = Verdict::Released(ClearCause::Expired);
        }
        let dropped_before = snapshot.dropped.len();
        emitter.gate.close(mode, &mut snapshot, &mut report)?;
        report.lost_by_rekey = rekeyed.map(|old| {
            old.live().filter(|(slot, _)| snapshot.index.keys.find(old.keys.get(*slot)).is_none()).count()
                as u64
        });

        if let (Verdict::Held(hold), Some((mut head, mut dropped))) = (&mut report.verdict, unchanged) {
            let waited = Waited::new(hold, cx.now, keys.loses_over_half());
            if waited.as_ref().is_some_and(|waited| waited.covers_all(&snapshot.head.held)) {
                return Ok(Ended::Again(Expected {
                    findings: Vec::new(),
                    has_waited: true,
                    ..expected.clone()
                }));
            }
            describe_hold(hold, earlier, &snapshot, &previous_keys);
            (hold.changes, hold.is_rekey) = (Some(report.held_in_scan), is_rekeyed);
            head.held = std::mem::take(&mut snapshot.head.held);
            head.outline = std::mem::take(&mut snapshot.head.outline);
            (head.held.identity, head.held.is_rekey) = (snapshot.head.identity.take(), is_rekeyed);
            dropped.extend(snapshot.dropped.drain(dropped_before..));
            report.stats.stored = keys.stored;
            (report.head, report.identity, report.dropped) = (Some(head.encode()), head.identity, dropped);
            return Ok(match waited {
                Some(waited) => Ended::PartlyDue(report.into(), waited),
                None => Ended::Done(report.into()),
            });
        }
        match report.verdict {
            Verdict::Passed if report.released == 0 && !is_rekeyed && !is_upgrade => {
                keys.note_peak(cx, &mut snapshot.head, &report.stats)
            }
            // A fall that has been waited out is the feed's new size.
            _ => snapshot.head.peaks.clear(),
        }
        report.cadence = summary.info.as_ref().map(|info| cadence(info, &snapshot.index));
        note_info(cx, summary.info, &mut snapshot.head, &mut report);
        snapshot.save(&mut report)?;
        Ok(Ended::Done(report.into()))
    }

    fn report(self, reason: Reason, matcher: &mut Matcher, summary: &StreamSummary) -> Report {
        let (stats, mut problems) = matcher.counter.finish(summary);
        let mut problem_list = matcher.counter.list.take().map(ProblemList::finish).unwrap_or_default();
        problems
            .samples
            .iter_mut()
            .chain(&mut problem_list)
            .for_each(|problem| self.cx.redactor.problem(problem));
        let (vanished, is_baseline) = (matcher.vanished, self.is_baseline);
        Report { problems, problem_list, vanished, is_baseline, ..Report::new(reason, stats) }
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
            Err(Error::new(Code::NoProducts, "every product is a draft")
                .hint("to keep them, set `drafts = true`"))
        }
        _ => Ok(()),
    }
}

fn note_identity(identity: Identity, report: &Report, head: &mut Head) {
    if report.stats.records + report.stats.filtered + report.stats.rejected > 0 || head.identity.is_some() {
        head.identity = Some(identity);
    }
}

/// Bodies are read for removals, and to merge blocks, which only a changed snapshot needs.
fn charge_for_finishing(
    meter: &Meter,
    snapshot: &Snapshot,
    presence: &Presence,
    removals: &Removals,
    emitter: &Emitter,
) -> Result<()> {
    let is_changed = snapshot.index.entries.iter().any(|entry| entry.is_dirty);
    let bodies = if is_changed { presence.slots().take(BATCH_BODIES).count() } else { removals.len() };
    let lists = 12 * removals.len() + emitter.pairs.as_ref().map_or(0, |pairs| pairs.memory(removals.len()));
    meter.tables(snapshot.index.memory(0, 0) + snapshot.finish_memory(bodies.min(BATCH_BODIES)) + lists)
}
