//! One feed against its snapshot.

pub mod absent;
mod emit;
mod entries;
mod update;

use std::time::Duration;

use feedmill_model::{Code, Error, Identity, Reason, Time};
use feedmill_read::{Ending, Finding, Flaws, ReadSpec, Reader, Record};
use feedmill_spool::Part;
use serde_json::Value;
use twox_hash::XxHash3_64;

use self::emit::Emitter;
use self::entries::Entries;
pub use self::update::Presence;
use self::update::Updater;
use crate::pipeline::{self, Batch};
use crate::snapshot::{Head, Snapshot};
use crate::table::{RawHash, Slot};
use crate::tally::{Tally, Verdict};
use crate::{Blocks, ChangeWriter, Context, Previous, Report, Result};

/// An entry published this long before the last good scan is old news.
const BACKFILL_AGE: Duration = Duration::from_secs(48 * 3600);
/// A chunk is light while no more than one in this many of its records is parsed.
const LIGHT_SHARE: usize = 16;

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
struct Looked {
    found: Vec<(RawHash, Option<Slot>)>,
    /// Each record that was not found, and the hash of its body.
    parsed: Vec<(Record, u64)>,
}

/// A record whose raw bytes are new.
#[derive(Clone, Copy)]
struct Fresh<'a> {
    raw: RawHash,
    content: u64,
    record: &'a Record,
    body: &'a [u8],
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
    let mut tally = Tally::default();

    let look = |batch: &mut Batch<Looked>| {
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
    pipeline::run(cx, reader, look, |batch| take(batch, &mut updater, entries.as_mut(), &mut tally))?;
    drop(raws);
    tally.check_key(&reader.identity)?;
    if let Some(entries) = entries {
        entries.resolve(&mut updater)?;
    }

    let ending = reader.ending();
    let (mut stats, problems) = tally.finish(&ending);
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
    batch: &Batch<Looked>,
    updater: &mut Updater,
    mut entries: Option<&mut Entries>,
    tally: &mut Tally,
) -> Result<()> {
    let (chunk, mut parsed) = (&batch.chunk, batch.work.parsed.iter());
    for (index, &(raw, slot)) in batch.work.found.iter().enumerate() {
        if let Some(slot) = slot {
            let stored = updater.index();
            match stored.entry(slot).flaws {
                Flaws(0) => tally.admit_clean(),
                flaws => _ = tally.admit(chunk, index, stored.keys.get(slot), flaws),
            }
            let is_first = match &mut entries {
                Some(entries) => entries.add_known(slot, updater),
                None => updater.mark(slot),
            };
            if !is_first {
                tally.duplicate(chunk, index, updater.index().keys.get(slot));
            }
            continue;
        }
        let Some((record, content)) = parsed.next() else { continue };
        let (key, fresh) = (
            batch.output.key(record),
            Fresh { raw, content: *content, record, body: batch.output.body(record) },
        );
        let is_duplicate = match (tally.admit(chunk, index, key, record.flaws), &mut entries) {
            (Verdict::Keyless | Verdict::Rejected, _) => {
                if record.flaws.reject() {
                    updater.keep(key);
                    chunk.recipe.shifted_keys(chunk.raw(index)).iter().for_each(|key| updater.keep(key));
                }
                false
            }
            (Verdict::Good, Some(entries)) => !entries.add_fresh(key, fresh)?,
            (Verdict::Good, None) => match updater.index().keys.find(key) {
                Some(slot) if updater.presence(slot) == Presence::Listed => true,
                Some(slot) => updater.update(slot, fresh).map(|()| false)?,
                None => updater.add(key, fresh).map(|()| false)?,
            },
        };
        if is_duplicate {
            tally.duplicate(chunk, index, key);
        }
    }
    Ok(())
}

fn note_info(ending: Ending, head: &mut Head, report: &mut Report) {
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
