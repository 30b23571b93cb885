//! Writes the records of a feed's own snapshot, or its held changes, as they are stored.

use std::collections::HashSet;
use std::ops::Range;
use std::time::Duration;

use feedmill_model::HoldScope;
use serde_json::json;

use crate::holds::ListReader;
use crate::merge::without_notes;
use crate::snapshot::tables::slot_table::Slot;
use crate::snapshot::{Group, Head, HeldList, Keys, Snapshot, Terms};
use crate::{Blocks, Change, ChangeWriter, Op, Result, upgrade};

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
pub(super) fn export_found(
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
pub(super) fn export_in_order(
    head: &[u8],
    blocks: &mut dyn Blocks,
    records: &mut dyn ChangeWriter,
) -> Result<()> {
    write_in_order(Snapshot::load(head, blocks, &|_| Ok(()))?, records)
}

fn write_in_order(snapshot: Snapshot, records: &mut dyn ChangeWriter) -> Result<()> {
    let slots = snapshot.index.live_slots().collect();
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
            let mut snapshot = Snapshot::for_query(head, Keys::Few, blocks)?;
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
pub(super) fn visit_held(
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
