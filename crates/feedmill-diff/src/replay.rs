//! The operations that go through a snapshot's records and need no feed: `resync`, removing all, and `export`.

use std::collections::HashSet;
use std::ops::Range;
use std::time::Duration;

use feedmill_model::{HoldScope, Reason, Stats};
use serde_json::json;

use crate::context::check_cancelled;
use crate::context::meter::Meter;
use crate::holds::{ListReader, report_holds};
use crate::merge::without_notes;
use crate::snapshot::tables::slot_table::Slot;
use crate::snapshot::{Group, Head, HeldList, Keys, Snapshot, Terms};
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
    let slots = snapshot.index.live().map(|(slot, _)| slot).collect();
    let removed = write_all(&mut snapshot, slots, |key, body| {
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
    let slots = snapshot.index.live().map(|(slot, _)| slot).collect();
    let added = write_all(&mut snapshot, slots, |key, body| {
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

/// Which records an export includes.
#[derive(Clone)]
pub enum Only {
    /// Every record in the snapshot.
    All,
    /// The records whose removal is being held.
    Held,
    /// The held changes themselves, each with why it is held. The time is the feed's `hold_for`.
    HeldChanges(Duration),
    /// The record with this key.
    Key(String),
}

/// Writes the snapshot's records as changes without an operation.
pub fn export(
    head: &[u8],
    only: Only,
    blocks: &mut dyn Blocks,
    records: &mut dyn ChangeWriter,
) -> Result<()> {
    if !matches!(only, Only::All) {
        return export_page(head, only, 0..usize::MAX, blocks, records);
    }
    // Every key has the empty text.
    export_found(head, None, "", &HashSet::new(), blocks, records)
}

/// Writes the records that have a `text`, and those of these `keys`. It may look `within` some positions only.
pub(crate) fn export_found(
    head: &[u8],
    within: Option<Range<usize>>,
    text: &str,
    keys: &HashSet<String>,
    blocks: &mut dyn Blocks,
    records: &mut dyn ChangeWriter,
) -> Result<()> {
    let mut snapshot = match within {
        Some(positions) => Snapshot::excerpt(&Head::decode(head)?, blocks, positions)?,
        None => Snapshot::load(head, blocks, &|_| Ok(()))?,
    };
    snapshot.search(text, keys, |key, body| records.write(Change::exported(key, body)))
}

/// Writes every record in the order of [`export_page`].
pub(crate) fn export_in_order(
    head: &[u8],
    blocks: &mut dyn Blocks,
    records: &mut dyn ChangeWriter,
) -> Result<()> {
    write_in_order(Snapshot::load(head, blocks, &|_| Ok(()))?, records)
}

fn write_in_order(snapshot: Snapshot, records: &mut dyn ChangeWriter) -> Result<()> {
    let slots = snapshot.index.live().map(|(slot, _)| slot).collect();
    write_slots(snapshot, slots, records)
}

fn write_slots(mut snapshot: Snapshot, slots: Vec<Slot>, records: &mut dyn ChangeWriter) -> Result<()> {
    snapshot.for_each_body(&slots, |snapshot, slot, body| {
        records.write(Change::exported(snapshot.index.keys.get(slot), body))
    })
}

/// Writes the records at these positions, without loading the others. They are counted in the order in which their
/// keys were first seen, so an update does not move a record to another page.
pub fn export_page(
    head: &[u8],
    only: Only,
    positions: Range<usize>,
    blocks: &mut dyn Blocks,
    records: &mut dyn ChangeWriter,
) -> Result<()> {
    match &only {
        Only::All => write_in_order(Snapshot::excerpt(&Head::decode(head)?, blocks, positions)?, records),
        Only::Key(key) => {
            let mut snapshot = Snapshot::by_key((Some(head), 0), Keys::Few, blocks, &|_| Ok(()))?;
            snapshot.fetch([key.as_str()])?;
            let slot = snapshot.index.keys.find(key).filter(|_| positions.contains(&0));
            write_slots(snapshot, Vec::from_iter(slot), records)
        }
        Only::Held | Only::HeldChanges(_) => export_held(head, &only, positions, blocks, records),
    }
}

fn export_held(
    head: &[u8],
    only: &Only,
    positions: Range<usize>,
    blocks: &mut dyn Blocks,
    records: &mut dyn ChangeWriter,
) -> Result<()> {
    let hold_for = if let Only::HeldChanges(hold_for) = only { Some(*hold_for) } else { None };
    let list = upgrade::held_list(head, hold_for.unwrap_or_default(), blocks)?;
    let mut position = if hold_for.is_some() { positions.start } else { 0 };
    visit_held(&list, position, blocks, &mut |_, _, change| {
        let listed = match (hold_for, change.op) {
            (Some(_), _) => change,
            (None, Some(Op::Removed)) => Change::exported(change.key, change.record),
            (None, _) => return Ok(true),
        };
        if positions.contains(&position) {
            records.write(listed)?;
        }
        position += 1;
        Ok(position < positions.end)
    })
}

/// Passes `visit` the position, the scope and the description of each held change from `start` on, while it returns true.
pub(crate) fn visit_held(
    list: &HeldList,
    start: usize,
    blocks: &mut dyn Blocks,
    visit: &mut dyn FnMut(usize, HoldScope, Change) -> Result<bool>,
) -> Result<()> {
    let describe = |group: &Group| {
        let Terms { scope, finding, version, since, is_rejected, .. } = &group.terms;
        let release_at = group.terms.release_at().filter(|_| *scope != HoldScope::Scan);
        let fields = json!({ "hold": scope, "finding": finding, "version": version, "since": since,
            "release_at": release_at, "rejected": is_rejected });
        fields.to_string()
    };
    let described: Vec<_> = list.groups.iter().map(describe).collect();
    let mut reader = ListReader::new(list);
    let mut key = String::new();
    for position in reader.skip_blocks(start).. {
        let Some((item, group, terms)) = reader.next(blocks)? else { break };
        if position < start {
            continue;
        }
        let change = item.change(&mut key)?;
        let record = without_notes(change.record.into());
        let held = Some(described[group as usize].as_bytes());
        if !visit(position, terms.scope, Change { record: &record, held, ..change })? {
            break;
        }
    }
    Ok(())
}

/// Passes the key and body of each slot to `write`, in storage order, and returns how many.
fn write_all(
    snapshot: &mut Snapshot,
    mut slots: Vec<Slot>,
    mut write: impl FnMut(&str, &[u8]) -> Result<()>,
) -> Result<u64> {
    snapshot.sort_by_location(&mut slots);
    snapshot.for_each_body(&slots, |snapshot, slot, body| write(snapshot.index.keys.get(slot), body))?;
    Ok(slots.len() as u64)
}
