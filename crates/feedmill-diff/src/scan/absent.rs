//! Handles the stored keys that the feed no longer lists, according to its mode and the removal guard.

use feedmill_model::{Hold, MAX_PROBLEMS, Mode};

use super::withdrawn;
use crate::context::check_cancelled;
use crate::counter::shown_key;
use crate::matcher::Presence;
use crate::slot_table::Slot;
use crate::snapshot::{Clock, Snapshot};
use crate::{Change, ChangeWriter, Context, Op, Report, Result};

/// How many absent entries a rolling feed remembers.
const MAX_ABSENT_ENTRIES: usize = 10_000;

/// Which removals a scan may send that the removal guard would otherwise hold.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Release {
    /// None, because the body may have come from a cache.
    Nothing,
    /// Those whose `hold_for` has passed.
    Due,
    /// All of them, because they were approved together with a held scan.
    All,
}

/// Removes, holds or ages the absent keys, and clears the absence of those that are back.
pub(super) fn settle(
    cx: &Context,
    snapshot: &mut Snapshot,
    presence: &Presence,
    mode: Mode,
    release: Release,
    changes: &mut dyn ChangeWriter,
    report: &mut Report,
) -> Result<()> {
    let (mut absent, mut stored) = (Vec::new(), 0);
    for (slot, is_absent) in presence.slots() {
        let entry = *snapshot.index.entry(slot);
        if !entry.is_live() {
            if is_absent && !entry.is_gone && !withdrawn::is_withdrawn(&entry) {
                snapshot.index.edit(slot).is_gone = true;
            }
            continue;
        }
        stored += 1;
        if is_absent {
            absent.push(slot);
        } else if let missed @ 1.. = snapshot.index.missed(slot) {
            snapshot.index.set_missed(slot, 0);
            // One of the keys that emptied the feed is back, so the rest no longer need an approval.
            if missed <= snapshot.head.approval_up_to {
                snapshot.head.approval_up_to = 0;
            }
        }
    }
    let mut aged = Vec::new();
    if mode != Mode::Full {
        // Only a record that the feed lists, and that its rules drop, is removed from such a feed.
        snapshot.head.clocks.retain(|clock| clock.is_for_dropped);
        let Snapshot { head, index, .. } = &*snapshot;
        let oldest = (mode == Mode::Rolling && cx.spec.withdraw)
            .then(|| withdrawn::oldest_listed(index, presence))
            .flatten();
        let is_removal = |slot: &Slot| {
            let missed = index.missed(*slot);
            let is_taken_down =
                missed == 0 && oldest.is_some_and(|oldest| index.entry_hashes(*slot).published > oldest);
            is_taken_down || presence.is_dropped(*slot) || head.clock_index(missed).is_some()
        };
        (absent, aged) = absent.into_iter().partition(is_removal);
        // The guard's share is of what the feed listed, and not of all that it is remembered to have had.
        stored -= aged.iter().filter(|slot| index.missed(**slot) != 0).count();
    }
    let removed = guard(cx, snapshot, absent, stored, release, report);
    snapshot.head.clocks.iter_mut().for_each(|clock| clock.is_for_dropped = mode != Mode::Full);
    // An entry that aged with this scan's version would count as held, so it waits for the next scan.
    if mode == Mode::Rolling && report.newly_held == 0 {
        age(cx, snapshot, aged);
    }
    remove(
        cx,
        snapshot,
        &removed,
        &|slot| mode == Mode::Rolling && !presence.is_dropped(slot),
        changes,
        report,
    )
}

/// Notes when each entry of a rolling feed went missing, and forgets the oldest if there are too many.
fn age(cx: &Context, snapshot: &mut Snapshot, mut absent: Vec<Slot>) {
    let index = &mut snapshot.index;
    for slot in &absent {
        if index.missed(*slot) == 0 {
            index.set_missed(*slot, cx.version);
        }
    }
    if absent.len() > MAX_ABSENT_ENTRIES {
        absent.sort_by_key(|slot| {
            std::cmp::Reverse((index.missed(*slot), index.entry_hashes(*slot).published))
        });
        absent[MAX_ABSENT_ENTRIES..].iter().for_each(|slot| index.edit(*slot).is_gone = true);
    }
}

/// Starts to hold the removals if there are too many, and returns the slots that may be removed now.
fn guard(
    cx: &Context,
    snapshot: &mut Snapshot,
    absent: Vec<Slot>,
    stored: usize,
    release: Release,
    report: &mut Report,
) -> Vec<Slot> {
    let Snapshot { head, index, .. } = snapshot;
    if cx.spec.max_removed.percent >= 100.0 || release == Release::All {
        return absent;
    }
    let is_everything = !absent.is_empty() && absent.len() == stored;
    let (held, missing): (Vec<_>, Vec<_>) =
        absent.into_iter().partition(|slot| head.clock_index(index.missed(*slot)).is_some());
    if held.is_empty() && !is_everything && !cx.spec.is_too_many(missing.len(), stored) {
        return missing;
    }
    if !missing.is_empty() {
        head.clocks.push(Clock {
            version: cx.version,
            since: cx.now,
            is_for_dropped: false,
            is_rejected: false,
        });
        missing.iter().for_each(|slot| index.set_missed(*slot, cx.version));
        report.newly_held = missing.len() as u64;
    }
    if is_everything {
        head.approval_up_to = head.clocks.last().map_or(0, |clock| clock.version);
    }
    let is_due = |clock: Clock| head.is_timed(&clock) && clock.since + cx.spec.hold_for <= cx.now;
    let is_released =
        |slot: &Slot| head.clock_index(index.missed(*slot)).is_some_and(|clock| is_due(head.clocks[clock]));
    held.into_iter().filter(|slot| release == Release::Due && is_released(slot)).collect()
}

/// Sends the removals, and reports the hold that is left. With `withdraw`, those that `has_vanished` are withdrawals.
pub fn remove(
    cx: &Context,
    snapshot: &mut Snapshot,
    slots: &[Slot],
    has_vanished: &dyn Fn(Slot) -> bool,
    changes: &mut dyn ChangeWriter,
    report: &mut Report,
) -> Result<()> {
    let is_withdrawn = |slot: Slot| cx.spec.withdraw && has_vanished(slot);
    snapshot.for_each_body(slots, |snapshot, slot, body| {
        check_cancelled(cx)?;
        snapshot.index.edit(slot).is_gone = true;
        report.released += u64::from(snapshot.head.clock_index(snapshot.index.missed(slot)).is_some());
        changes.write(Change {
            is_withdrawn: is_withdrawn(slot),
            ..Change::new(Op::Removed, snapshot.index.keys.get(slot), body)
        })
    })?;
    withdrawn::remember(
        &mut snapshot.index,
        &Vec::from_iter(slots.iter().copied().filter(|slot| is_withdrawn(*slot))),
    );
    report.stats.removed = slots.len() as u64;
    // A fall that has been waited out or approved is the feed's new size.
    if report.released > 0 {
        snapshot.head.peaks.clear();
    }
    report_hold(cx, snapshot, report);
    Ok(())
}

/// The slots whose removal is being held.
pub fn held<'a>(snapshot: &'a Snapshot) -> impl Iterator<Item = Slot> + 'a {
    let live = snapshot.index.live().take(if snapshot.head.clocks.is_empty() { 0 } else { usize::MAX });
    live.map(|(slot, _)| slot)
        .filter(|slot| snapshot.head.clock_index(snapshot.index.missed(*slot)).is_some())
}

/// Describes the held removals in `report`, and drops the clocks that no longer time any key.
pub fn report_hold(cx: &Context, snapshot: &mut Snapshot, report: &mut Report) {
    let slots: Vec<Slot> = held(snapshot).collect();
    let Snapshot { head, index, .. } = snapshot;
    let mut is_used = vec![false; head.clocks.len()];
    slots
        .iter()
        .filter_map(|slot| head.clock_index(index.missed(*slot)))
        .for_each(|clock| is_used[clock] = true);
    let mut is_used = is_used.into_iter();
    head.clocks.retain(|_| is_used.next() == Some(true));
    if head.clocks.first().is_none_or(|oldest| oldest.version > head.approval_up_to) {
        head.approval_up_to = 0;
    }
    let first_timed = head.clocks.iter().find(|clock| head.is_timed(clock));
    report.stats.held = slots.len() as u64;
    report.hold = head.clocks.first().map(|oldest| Hold {
        keys: slots.len() as u64,
        since: oldest.since,
        release_at: first_timed.map(|clock| clock.since + cx.spec.hold_for),
        sample: slots.iter().take(MAX_PROBLEMS).map(|slot| shown_key(index.keys.get(*slot))).collect(),
    });
}
