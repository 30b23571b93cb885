//! One feed against its snapshot.

pub mod absent;
mod emit;
mod entries;
mod update;

use std::time::Duration;

use feedmill_model::{Code, Error, Identity, Reason, Time};
use feedmill_read::{Finding, ProblemSet, ReadSpec, Reader, Record, StreamSummary};
use feedmill_spool::Part;
use serde_json::Value;
use twox_hash::XxHash3_64;

use self::emit::Emitter;
use self::entries::Entries;
pub use self::update::Presence;
use self::update::{ParsedRecord, Updater};
use crate::counter::{RecordCounter, Verdict};
use crate::pipeline::{self, Batch};
use crate::snapshot::{Head, Snapshot};
use crate::table::{RawHash, Slot};
use crate::{Blocks, ChangeWriter, Context, Report, Result};

/// An entry published this long before the last good scan is old news.
const BACKFILL_AGE: Duration = Duration::from_secs(48 * 3600);
/// A chunk is light while no more than one in this many of its records is parsed.
const LIGHT_SHARE: usize = 16;

/// What the last good scan left.
#[derive(Clone, Copy)]
pub struct Previous<'a> {
    pub head: &'a [u8],
    pub scanned_at: Time,
}

/// About how many bytes a scan of this many records takes at its peak.
pub fn memory_estimate(records: u64) -> u64 {
    (16 << 20) + records.saturating_mul(128)
}

/// Scans `part` against the snapshot. Only an `unconditional` download can release held removals.
pub fn scan(
    cx: &Context,
    read: &ReadSpec,
    part: Part,
    previous: Option<Previous>,
    unconditional: bool,
    blocks: &mut dyn Blocks,
    changes: &mut dyn ChangeWriter,
) -> Result<Report> {
    let mut snapshot = match previous {
        Some(previous) => Snapshot::load(previous.head, blocks)?,
        None => Snapshot::new(cx.seed, blocks),
    };
    let stored = snapshot.head.identity.as_ref();
    let (mut reader, is_rekeyed) = open(cx, read, part, stored, &mut Vec::new())?;
    if is_rekeyed {
        snapshot = snapshot.start_afresh();
    }
    let backfill_before = previous.map(|previous| previous.scanned_at - BACKFILL_AGE);
    run(cx, &mut reader, snapshot, backfill_before, unconditional, changes)
}

/// Opens a feed under its stored identity, and returns whether `rekey` has discarded that identity.
pub(crate) fn open(
    cx: &Context,
    read: &ReadSpec,
    part: Part,
    stored: Option<&Identity>,
    findings: &mut Vec<Finding>,
) -> Result<(Reader, bool)> {
    let is_rekeyed = stored.is_some_and(|stored| read.changes_identity(stored));
    if is_rekeyed && !cx.spec.rekey {
        let message = "`key` or `record` differs from what the feed's snapshot was made with";
        let hint = "set `rekey` to start the feed afresh, which sends every record again";
        return Err(Error::new(Code::RekeyRequired, message).hint(hint));
    }
    let reader = Reader::open(part, read, cx.spool, stored.filter(|_| !is_rekeyed), findings)?;
    Ok((reader, is_rekeyed))
}

/// What a worker finds out about a chunk.
#[derive(Default)]
struct ChunkLookup {
    found: Vec<(RawHash, Option<Slot>)>,
    /// Each record that was not found, and the hash of its body.
    parsed: Vec<(Record, u64)>,
}

pub(crate) fn run(
    cx: &Context,
    reader: &mut Reader,
    mut snapshot: Snapshot,
    backfill_before: Option<Time>,
    unconditional: bool,
    changes: &mut dyn ChangeWriter,
) -> Result<Report> {
    let reason = if snapshot.is_stored() { Reason::Scan } else { Reason::First };
    let is_baseline = reason == Reason::First && cx.spec.baseline;
    let (seed, raws) = (snapshot.head.seed, snapshot.index.link(cx));
    let backfill_before = if reason == Reason::First { Some(Time(i64::MAX)) } else { backfill_before };
    let mut updater = Updater::new(snapshot, (!is_baseline).then(|| Emitter::new(changes)), backfill_before);
    let mut entries = reader.identity.key.is_empty().then(|| Entries::new(cx.spool));
    let mut counter = RecordCounter::default();

    let look = |batch: &mut Batch<ChunkLookup>| {
        raws.look_up(&batch.chunk, seed, &mut batch.work.found);
        batch.work.parsed.clear();
        for index in 0..batch.work.found.len() {
            if batch.work.found[index].1.is_none() {
                let record = batch.parse(index)?;
                let content = XxHash3_64::oneshot_with_seed(seed, batch.output.body(&record));
                batch.work.parsed.push((record, content));
            }
        }
        batch.was_light = batch.work.parsed.len() * LIGHT_SHARE <= batch.work.found.len();
        Ok(())
    };
    pipeline::run(cx, reader, look, |batch| take(batch, &mut updater, entries.as_mut(), &mut counter))?;
    drop(raws);
    counter.check_key(&reader.identity)?;
    if let Some(entries) = entries {
        entries.resolve(&mut updater)?;
    }

    let ending = reader.ending();
    let (mut stats, problems) = counter.finish(&ending);
    let (mut snapshot, presence) = updater.finish(&mut stats)?;
    let mut report = Report { problems, is_baseline, ..Report::new(reason, stats) };
    if stats.records > 0 || snapshot.head.identity.is_some() {
        snapshot.head.identity = Some(reader.identity.clone());
    }
    absent::settle(cx, &mut snapshot, &presence, reader.identity.mode, unconditional, changes, &mut report)?;
    note_info(ending, &mut snapshot.head, &mut report);
    snapshot.save(&mut report)?;
    Ok(report)
}

/// Takes a chunk's records in feed order, which is what makes the first of duplicates win.
fn take(
    batch: &Batch<ChunkLookup>,
    updater: &mut Updater,
    mut entries: Option<&mut Entries>,
    counter: &mut RecordCounter,
) -> Result<()> {
    let (chunk, mut parsed) = (&batch.chunk, batch.work.parsed.iter());
    for (index, &(raw, slot)) in batch.work.found.iter().enumerate() {
        if let Some(slot) = slot {
            let stored = updater.index();
            match stored.entry(slot).problems {
                ProblemSet(0) => counter.admit_clean(),
                problems => _ = counter.admit(chunk, index, stored.keys.get(slot), problems),
            }
            let is_first = match &mut entries {
                Some(entries) => entries.add_recognised(slot, updater),
                None => updater.mark(slot),
            };
            if !is_first {
                counter.duplicate(chunk, index, updater.index().keys.get(slot));
            }
            continue;
        }
        let Some((record, content)) = parsed.next() else { continue };
        let (key, parsed_record) = (
            batch.output.key(record),
            ParsedRecord { raw, content: *content, record, body: batch.output.body(record) },
        );
        let is_duplicate = match (counter.admit(chunk, index, key, record.problems), &mut entries) {
            (Verdict::Keyless | Verdict::Rejected, _) => {
                if record.problems.rejects_record() {
                    updater.keep(key);
                    chunk.options.shifted_keys(chunk.raw(index)).iter().for_each(|key| updater.keep(key));
                }
                false
            }
            (Verdict::Good, Some(entries)) => !entries.add_parsed(key, parsed_record)?,
            (Verdict::Good, None) => match updater.index().keys.find(key) {
                Some(slot) if updater.presence(slot) == Presence::Listed => true,
                Some(slot) => updater.update(slot, parsed_record).map(|()| false)?,
                None => updater.add(key, parsed_record).map(|()| false)?,
            },
        };
        if is_duplicate {
            counter.duplicate(chunk, index, key);
        }
    }
    Ok(())
}

fn note_info(ending: StreamSummary, head: &mut Head, report: &mut Report) {
    if report.reason == Reason::First {
        report.info = Some(Value::Object(Default::default()));
    }
    let Some(info) = ending.info else { return };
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
