//! Compares a feed with its snapshot, and stores the next snapshot.

pub mod absent;
mod emit;
mod entries;
mod entry_changed;
mod footprint;
mod lookup;
mod records;
mod second_look;
mod update;
mod wholeness;
mod withdrawn;

use std::time::Duration;

use feedmill_model::{Code, Error, Guard, Identity, Mode, Reason, ScanHold, Time, Verdict};
use feedmill_read::{
    Finding, Info, OUTDATED_IDENTITY, OpenOptions, READER_VERSION, ReadSpec, RecordStream, Watch,
    open_watched,
};
use feedmill_spool::Part;
use serde_json::Value;
use twox_hash::XxHash3_64;

pub(crate) use self::absent::Release;
pub use self::emit::Emitter;
pub use self::records::apply_records;
use self::wholeness::{Source, Wholeness};
use crate::context::open_options;
use crate::guards::{FieldGuards, KeyGuards};
use crate::meter::Meter;
use crate::problem_list::ProblemList;
use crate::snapshot::{BATCH_BODIES, Head, Index, Snapshot};
use crate::{Blocks, Cadence, ChangeWriter, Context, RECENT_ENTRIES, Report, Result};

/// A new entry counts as backfill if it was published at least this long before the last good scan.
const BACKFILL_AGE: Duration = Duration::from_secs(48 * 3600);

/// What the feed's last good scan left behind.
#[derive(Clone, Copy)]
pub struct Previous<'a> {
    /// The snapshot's head, from the latest [`Report`] that had one.
    pub head: &'a [u8],
    /// When that scan ran. Entries that were published long before it are marked as backfill.
    pub scanned_at: Time,
    /// What protects those records from a wrong export.
    pub guards: Guarding<'a>,
}

/// A feed's guards, and what they have found so far.
#[derive(Clone, Copy, Default)]
pub struct Guarding<'a> {
    /// The `guards` setting.
    pub guards: &'a [Guard],
    /// The `decimal` setting, by which `jump` reads numbers that are text.
    pub decimal: Option<char>,
    /// The hold that earlier scans have left.
    pub hold: Option<&'a ScanHold>,
}

/// Compares `part` with the feed's snapshot, writes the changes, and writes the next snapshot to `blocks`.
///
/// `previous` is `None` for a first scan. `unconditional` says that the body was downloaded without
/// validators, and only such a scan can release held removals.
pub fn scan(
    cx: &Context,
    read: &ReadSpec,
    part: Part,
    previous: Option<Previous>,
    unconditional: bool,
    blocks: &mut dyn Blocks,
    changes: &mut dyn ChangeWriter,
) -> Result<Report> {
    let meter = &Meter::new(cx);
    let watch = &|load| meter.reader(load);
    let mut snapshot = match previous {
        Some(previous) => Snapshot::load(previous.head, blocks, &|bytes| meter.tables(bytes))?,
        None => Snapshot::new(cx.seed, blocks),
    };
    let checks_identity = snapshot.head.identity_checked_by != READER_VERSION;
    let options = OpenOptions { checks_identity, ..open_options(cx, read, snapshot.head.identity.as_ref()) };
    let source = Some(Source::of(&part, read));
    let (stream, is_rekeyed) = open(cx, watch, part, options, &mut Vec::new())?;
    if is_rekeyed {
        snapshot = snapshot.start_afresh();
    }
    let backfill_before = previous.map(|previous| previous.scanned_at - BACKFILL_AGE);
    // After a rekey the app holds the old keys, so it must be sent the new ones.
    let is_baseline = cx.spec.baseline && previous.is_none();
    let release = if unconditional { Release::Due } else { Release::Nothing };
    let guards = previous.filter(|_| !is_rekeyed).map(|previous| previous.guards).unwrap_or_default();
    run(
        cx,
        meter,
        stream,
        snapshot,
        RunOptions { is_baseline, backfill_before, release, guards, mode: None, source },
        changes,
    )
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

#[derive(Clone, Copy)]
pub(crate) struct RunOptions<'a> {
    /// Whether the records are stored without being sent.
    pub is_baseline: bool,
    /// A new entry that was published before this time is backfill. On a first scan, every entry is.
    pub backfill_before: Option<Time>,
    pub release: Release,
    pub guards: Guarding<'a>,
    /// Overrides the mode of the stream's identity.
    pub mode: Option<Mode>,
    /// Where the body came from. Without it, the body is taken to be whole.
    pub source: Option<Source>,
}

/// Scans a stream that is already open.
pub(crate) fn run(
    cx: &Context,
    meter: &Meter,
    mut stream: Box<dyn RecordStream + '_>,
    snapshot: Snapshot,
    options: RunOptions,
    changes: &mut dyn ChangeWriter,
) -> Result<Report> {
    let reason = if snapshot.is_stored() { Reason::Scan } else { Reason::First };
    let is_baseline = options.is_baseline;
    let backfill_before =
        if reason == Reason::First { Some(Time(i64::MAX)) } else { options.backfill_before };
    let Guarding { guards, decimal, hold } = options.guards;
    let mut emitter =
        Emitter::new(changes, Some(FieldGuards::new(guards, decimal)).filter(|it| !it.is_empty()));
    let sending = (!is_baseline).then_some(&mut emitter);
    let (mut snapshot, mut matcher) =
        apply_records(cx, meter, &mut *stream, snapshot, backfill_before, sending)?;
    let Emitter { changes, guards: field_guards, .. } = emitter;

    let mode = options.mode.unwrap_or(stream.identity().mode);
    let identity = stream.identity().clone();
    let mut summary = stream.finish();
    let identity = Identity { mode, mapping: summary.mapping.take(), ..identity };
    meter.end_reader();
    let Wholeness { is_whole: _, revisit } =
        wholeness::decide(cx, options.source, mode, &mut summary, &mut snapshot, &mut matcher)?;
    // Bodies are read for removals, and to merge blocks, which only a changed snapshot needs.
    let is_changed = snapshot.index.entries.iter().any(|entry| entry.is_dirty);
    let bodies =
        matcher.presence.slots().filter(|(_, is_absent)| *is_absent || is_changed).take(BATCH_BODIES);
    meter.tables(snapshot.index.memory(0, 0) + snapshot.finish_memory(bodies.count()))?;
    let (stats, mut problems) = matcher.counter.finish(&summary);
    let mut problem_list = matcher.counter.list.take().map(ProblemList::finish).unwrap_or_default();
    problems.samples.iter_mut().chain(&mut problem_list).for_each(|problem| cx.redactor.problem(problem));
    let mut report = Report {
        problems,
        problem_list,
        vanished: matcher.vanished,
        is_baseline,
        revisit,
        ..Report::new(reason, stats)
    };
    if stats.records + stats.filtered + stats.rejected > 0 || snapshot.head.identity.is_some() {
        snapshot.head.identity = Some(identity);
        if !report.problems.counts.contains_key(OUTDATED_IDENTITY) {
            snapshot.head.identity_checked_by = READER_VERSION;
        }
    }

    let keys = KeyGuards::new(guards, &snapshot.index, &matcher.presence, mode, stats.added);
    let release = if keys.removals_are_approved(cx, hold) { Release::All } else { options.release };
    absent::settle(cx, &mut snapshot, &matcher.presence, mode, release, changes, &mut report)?;
    let tripped =
        field_guards.into_iter().flat_map(|fields| fields.tripped(keys.stored)).chain(keys.replaced());
    // Removals that were held have had their own guard.
    let tripped =
        tripped.chain(keys.shrunk(cx, &snapshot.head, report.stats.removed - report.released)).collect();
    report.verdict = Verdict::new(tripped, keys.absent, hold, cx.now, cx.version);
    match report.verdict {
        Verdict::Held(_) => return Ok(report),
        Verdict::Passed if report.released == 0 => keys.note_peak(cx, &mut snapshot.head, &report.stats),
        Verdict::Passed | Verdict::Released(_) => snapshot.head.peaks.clear(),
    }
    report.cadence = summary.info.as_ref().map(|info| cadence(info, &snapshot.index));
    note_info(cx, summary.info, &mut snapshot.head, &mut report);
    snapshot.save(&mut report)?;
    Ok(report)
}

fn cadence(info: &Info, index: &Index) -> Cadence {
    let times =
        index.live().map(|(slot, _)| Time(index.entry_hashes(slot).published)).filter(|time| time.0 != 0);
    let mut published: Vec<_> = times.collect();
    published.sort_unstable();
    published.dedup();
    published.drain(..published.len().saturating_sub(RECENT_ENTRIES));
    Cadence { ttl: info.ttl, is_complete: info.is_complete, published }
}

/// Reports what a news feed says about itself, and its new address, if they differ from the last scan's.
fn note_info(cx: &Context, info: Option<Info>, head: &mut Head, report: &mut Report) {
    if report.reason == Reason::First {
        report.info = Some(Value::Object(Default::default()));
    }
    let Some(info) = info else { return };
    let mut fields = Value::Object(info.fields);
    cx.redactor.info(&mut fields);
    let hash = XxHash3_64::oneshot(fields.to_string().as_bytes());
    // An upgrade sends nothing by itself, so the fields that the first release lacked wait for a real change.
    let is_only_upgraded =
        head.info == info.first_release_hash && head.info_is_of_first_release && report.stats.changes() == 0;
    head.info_is_of_first_release = is_only_upgraded;
    if !is_only_upgraded && std::mem::replace(&mut head.info, hash) != hash {
        report.info = Some(fields);
    }
    let new_feed_url = info.new_feed_url.map(|url| cx.redactor.with_references(url));
    let earlier = std::mem::replace(&mut head.new_feed_url, new_feed_url.clone());
    if earlier.map(|url| cx.redactor.with_references(url)) != new_feed_url {
        report.new_feed_url = new_feed_url;
    }
}
