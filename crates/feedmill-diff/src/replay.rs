//! The operations that read a snapshot and need no feed: `approve`, `reject`, `resync` and `export`.

use feedmill_model::{Mode, Reason, Stats};

use crate::context::check_cancelled;
use crate::meter::Meter;
use crate::scan::absent::{held, remove, report_hold};
use crate::snapshot::Snapshot;
use crate::table::Slot;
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
    let is_approved =
        |slot: &Slot| version.is_none_or(|version| snapshot.index.entry(*slot).missed <= version);
    let slots: Vec<_> = held(&snapshot).filter(is_approved).collect();
    let mut report = Report::new(Reason::Scan, Stats::default());
    let is_rolling = snapshot.head.identity.as_ref().is_some_and(|identity| identity.mode == Mode::Rolling);
    remove(cx, &mut snapshot, &slots, &|_| is_rolling, changes, &mut report)?;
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
    let added = write_all(&mut snapshot, slots, usize::MAX, |key, body| {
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

/// Writes the snapshot's records as changes without an operation. The order is the same with any `limit`, so
/// that callers can page through them.
pub fn export(
    head: &[u8],
    only: Only,
    limit: Option<u64>,
    blocks: &mut dyn Blocks,
    records: &mut dyn ChangeWriter,
) -> Result<()> {
    let mut snapshot = Snapshot::load(head, blocks, &|_| Ok(()))?;
    let limit = limit.map_or(usize::MAX, |limit| limit as usize);
    let slots = match only {
        Only::All => snapshot.index.live().map(|(slot, _)| slot).collect(),
        Only::Held => held(&snapshot).collect(),
        Only::Key(key) => {
            let index = &snapshot.index;
            index.live().map(|(slot, _)| slot).filter(|slot| index.keys.get(*slot) == key).collect()
        }
    };
    write_all(&mut snapshot, slots, limit, |key, body| records.write(Change::exported(key, body))).map(drop)
}

/// Passes the key and body of up to `limit` slots to `write`, in storage order, and returns how many.
fn write_all(
    snapshot: &mut Snapshot,
    mut slots: Vec<Slot>,
    limit: usize,
    mut write: impl FnMut(&str, &[u8]) -> Result<()>,
) -> Result<u64> {
    snapshot.sort_by_location(&mut slots);
    slots.truncate(limit);
    snapshot.for_each_body(&slots, |snapshot, slot, body| write(snapshot.index.keys.get(slot), body))?;
    Ok(slots.len() as u64)
}
