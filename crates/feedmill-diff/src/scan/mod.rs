//! Compares a feed with its snapshot, and stores the next snapshot.

pub mod absent;
mod emit;
mod entries;
mod footprint;
mod records;
mod update;

use std::time::Duration;

use feedmill_model::{Code, Error, Identity, Mode, Reason, Time};
use feedmill_read::{
    Finding, Info, OUTDATED_IDENTITY, OpenOptions, READER_VERSION, ReadSpec, RecordStream, Watch,
    open_watched,
};
use feedmill_spool::Part;
use serde_json::Value;
use twox_hash::XxHash3_64;

pub use self::records::apply_records;
use crate::context::open_options;
use crate::meter::Meter;
use crate::snapshot::{BATCH_BODIES, Head, Snapshot};
use crate::{Blocks, ChangeWriter, Context, Report, Result};

/// A new entry counts as backfill if it was published at least this long before the last good scan.
const BACKFILL_AGE: Duration = Duration::from_secs(48 * 3600);

/// What the feed's last good scan left behind.
#[derive(Clone, Copy)]
pub struct Previous<'a> {
    /// The snapshot's head, from the latest [`Report`] that had one.
    pub head: &'a [u8],
    /// When that scan ran. Entries that were published long before it are marked as backfill.
    pub scanned_at: Time,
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
    let (stream, is_rekeyed) = open(cx, watch, part, options, &mut Vec::new())?;
    if is_rekeyed {
        snapshot = snapshot.start_afresh();
    }
    let backfill_before = previous.map(|previous| previous.scanned_at - BACKFILL_AGE);
    // After a rekey the app holds the old keys, so it must be sent the new ones.
    let is_baseline = cx.spec.baseline && previous.is_none();
    run(
        cx,
        meter,
        stream,
        snapshot,
        RunOptions { is_baseline, backfill_before, unconditional, mode: None },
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
pub(crate) struct RunOptions {
    /// Whether the records are stored without being sent.
    pub is_baseline: bool,
    /// A new entry that was published before this time is backfill. On a first scan, every entry is.
    pub backfill_before: Option<Time>,
    /// Whether held removals may be released.
    pub unconditional: bool,
    /// Overrides the mode of the stream's identity.
    pub mode: Option<Mode>,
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
    let writer = if is_baseline { None } else { Some(&mut *changes as &mut dyn ChangeWriter) };
    let (mut snapshot, matcher) = apply_records(cx, meter, &mut *stream, snapshot, backfill_before, writer)?;

    let mode = options.mode.unwrap_or(stream.identity().mode);
    let identity = stream.identity().clone();
    let mut summary = stream.finish();
    let identity = Identity { mode, mapping: summary.mapping.take(), ..identity };
    meter.end_reader();
    // Bodies are read for removals, and to merge blocks, which only a changed snapshot needs.
    let is_changed = snapshot.index.entries.iter().any(|entry| entry.is_dirty);
    let bodies =
        matcher.presence.slots().filter(|(_, is_absent)| *is_absent || is_changed).take(BATCH_BODIES);
    meter.tables(snapshot.index.memory(0, 0) + snapshot.finish_memory(bodies.count()))?;
    let (stats, problems) = matcher.counter.finish(&summary);
    let mut report = Report { problems, is_baseline, ..Report::new(reason, stats) };
    if stats.records + stats.filtered + stats.rejected > 0 || snapshot.head.identity.is_some() {
        snapshot.head.identity = Some(identity);
        if !report.problems.counts.contains_key(OUTDATED_IDENTITY) {
            snapshot.head.identity_checked_by = READER_VERSION;
        }
    }
    absent::settle(cx, &mut snapshot, &matcher.presence, mode, options.unconditional, changes, &mut report)?;
    note_info(summary.info, &mut snapshot.head, &mut report);
    snapshot.save(&mut report)?;
    Ok(report)
}

/// Reports what a news feed says about itself, and its new address, if they differ from the last scan's.
fn note_info(info: Option<Info>, head: &mut Head, report: &mut Report) {
    if report.reason == Reason::First {
        report.info = Some(Value::Object(Default::default()));
    }
    let Some(info) = info else { return };
    let fields = Value::Object(info.fields);
    let hash = XxHash3_64::oneshot(fields.to_string().as_bytes());
    if std::mem::replace(&mut head.info, hash) != hash {
        report.info = Some(fields);
    }
    if head.new_feed_url != info.new_feed_url {
        head.new_feed_url.clone_from(&info.new_feed_url);
        report.new_feed_url = info.new_feed_url;
    }
}
