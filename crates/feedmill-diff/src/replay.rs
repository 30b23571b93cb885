//! The operations that read a snapshot and need no feed: `approve`, `reject`, `resync` and `export`.

use std::collections::HashSet;
use std::ops::Range;

use feedmill_model::{Mode, Reason, Stats};

use crate::context::check_cancelled;
use crate::meter::Meter;
use crate::scan::absent::{held, remove, report_hold};
use crate::slot_table::Slot;
use crate::snapshot::{Head, Row, Snapshot, Wanted};
use crate::{Blocks, Change, ChangeWriter, Context, Report, Result};

/// Sends the held removals. With a `version`, it sends only those that were already held at that version.
pub fn approve(
    cx: &Context,
    head: &[u8],
    version: Option<i64>,
    blocks: &mut dyn Blocks,
    changes: &mut dyn ChangeWriter,
) -> Result<Report> {
    let mut snapshot = load_charged(cx, head, blocks)?;
    let is_approved = |slot: &Slot| version.is_none_or(|version| snapshot.index.missed(*slot) <= version);
    let slots: Vec<_> = held(&snapshot).filter(is_approved).collect();
    let mut report = Report::new(Reason::Scan, Stats::default());
    let is_rolling = snapshot.head.identity.as_ref().is_some_and(|identity| identity.mode == Mode::Rolling);
    // An entry that the feed still lists, and that a rule drops, has not been withdrawn by its publisher.
    let index = &snapshot.index;
    let dropped = index.kept().filter(|(_, entry)| is_rolling && entry.is_dropped());
    let dropped: HashSet<_> = dropped.map(|(slot, _)| index.keys.get(slot)).collect();
    let listed: HashSet<_> =
        slots.iter().copied().filter(|slot| dropped.contains(index.keys.get(*slot))).collect();
    remove(cx, &mut snapshot, &slots, &|slot| is_rolling && !listed.contains(&slot), changes, &mut report)?;
    snapshot.save(&mut report)?;
    Ok(report)
}

/// Stops time from releasing the removals that were held at `version`.
pub fn reject(cx: &Context, head: &[u8], version: i64, blocks: &mut dyn Blocks) -> Result<Report> {
    let mut snapshot = load_charged(cx, head, blocks)?;
    snapshot.head.clocks.iter_mut().for_each(|clock| clock.is_rejected |= clock.version <= version);
    let mut report = Report::new(Reason::Scan, Stats::default());
    report_hold(cx, &mut snapshot, &mut report);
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
    // The next scan that reads the feed then reports all of today's fields.
    snapshot.head.info_is_of_first_release = false;
    let mut report = Report::new(Reason::Resync, Stats { added, ..Stats::default() });
    report_hold(cx, &mut snapshot, &mut report);
    snapshot.save(&mut report)?;
    Ok(report)
}

/// Loads a snapshot, and charges for that and for going through its records.
fn load_charged<'a>(cx: &Context, head: &[u8], blocks: &'a mut dyn Blocks) -> Result<Snapshot<'a>> {
    let meter = Meter::new(cx);
    let snapshot = Snapshot::load(head, blocks, &|bytes| meter.tables(bytes))?;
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
    if let Only::Key(_) = only {
        return export_page(head, only, 0..1, blocks, records);
    }
    let mut snapshot = Snapshot::load(head, blocks, &|_| Ok(()))?;
    let slots = match only {
        Only::Held => held(&snapshot).collect(),
        _ => snapshot.index.live().map(|(slot, _)| slot).collect(),
    };
    write_all(&mut snapshot, slots, |key, body| records.write(Change::exported(key, body))).map(drop)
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
    let (head, is_held) = (Head::decode(head)?, matches!(only, Only::Held));
    let wanted = Wanted {
        key: if let Only::Key(key) = &only { Some(key) } else { None },
        matches: |row: &Row| !is_held || head.clock_index(row.missed).is_some(),
        skip: positions.start,
        limit: positions.len(),
    };
    let mut snapshot = Snapshot::excerpt(&head, blocks, wanted)?;
    let slots: Vec<_> = snapshot.index.live().map(|(slot, _)| slot).collect();
    snapshot.for_each_body(&slots, |snapshot, slot, body| {
        records.write(Change::exported(snapshot.index.keys.get(slot), body))
    })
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
