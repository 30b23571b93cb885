//! The replays that send every record of a snapshot: `resync`, and removing all.

use feedmill_model::{Reason, Stats};

use crate::context::check_cancelled;
use crate::context::meter::Meter;
use crate::holds::report_holds;
use crate::snapshot::{Head, Snapshot};
use crate::{Blocks, Change, ChangeWriter, Context, Op, Report, Result, Why, upgrade};

/// Sends every record as removed, and drops what is held. The feed keeps its identity.
pub fn remove_all(
    cx: &Context,
    head: &[u8],
    why: Option<Why>,
    blocks: &mut dyn Blocks,
    changes: &mut dyn ChangeWriter,
) -> Result<Report> {
    let mut snapshot = load_charged(cx, head, blocks)?;
    let removed = write_all(&mut snapshot, |key, body| {
        check_cancelled(cx)?;
        changes.write(Change { why, ..Change::new(Op::Removed, key, body) })
    })?;
    let Head { identity, info, .. } = snapshot.head.clone();
    snapshot.start_afresh();
    snapshot.dropped.extend(snapshot.head.held.blocks.iter().map(|block| block.id));
    snapshot.head = Head { seed: snapshot.head.seed, identity, info, ..Head::default() };
    let mut report = Report::new(Reason::Scan, Stats { removed, ..Stats::default() });
    snapshot.save(&mut report)?;
    Ok(report)
}

/// Sends the whole snapshot as additions. Held keys are in it, since the app still has them.
pub fn resync(
    cx: &Context,
    head: &[u8],
    blocks: &mut dyn Blocks,
    changes: &mut dyn ChangeWriter,
) -> Result<Report> {
    let mut snapshot = load_charged(cx, head, blocks)?;
    let added = write_all(&mut snapshot, |key, body| {
        check_cancelled(cx)?;
        changes.write(Change::added(key, body, true))
    })?;
    // The next scan that reads the feed then reports the fields that the app was never told of.
    snapshot.head.info_fields.clear();
    let mut report = Report::new(Reason::Resync, Stats { added, ..Stats::default() });
    report_holds(&snapshot.head.held, &mut report);
    snapshot.save(&mut report)?;
    Ok(report)
}

/// Loads a snapshot, and charges for that and for going through its records.
fn load_charged<'a>(cx: &Context, head: &[u8], blocks: &'a mut dyn Blocks) -> Result<Snapshot<'a>> {
    let meter = Meter::new(cx);
    let snapshot = upgrade::load(head, cx.spec.hold_for, blocks, &|bytes| meter.tables(bytes))?;
    meter.tables(snapshot.index.list_memory() + snapshot.finish_memory(snapshot.index.entries.len()))?;
    Ok(snapshot)
}

/// Passes the key and body of each record to `write`, in storage order, and returns how many.
fn write_all(snapshot: &mut Snapshot, mut write: impl FnMut(&str, &[u8]) -> Result<()>) -> Result<u64> {
    let slots = snapshot.live_by_location();
    snapshot.for_each_body(&slots, |snapshot, slot, body| write(snapshot.index.keys.get(slot), body))?;
    Ok(slots.len() as u64)
}
