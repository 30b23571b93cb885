//! Handles the stored keys that the feed no longer lists, according to its mode and the removal guard.

use std::sync::LazyLock;

use feedmill_model::{HoldScope, Mode, Span};
use serde_json::{Value, json};

use super::emit::Emitter;
use crate::change::split_body;
use crate::context::check_cancelled;
use crate::guards::{FieldGuards, KeyGuards};
use crate::holds::Objection;
use crate::matching::matcher::Presence;
use crate::news::withdrawn;
use crate::snapshot::tables::slot_table::Slot;
use crate::snapshot::{Index, Snapshot, Terms, withdrawals};
use crate::{Change, Context, Op, Result, Why};

/// How many absent entries a rolling feed remembers.
const MAX_ABSENT_ENTRIES: usize = 10_000;

/// The `finding` of a removal that is held because the feed still has a row for the key.
static UNREADABLE: LazyLock<Value> = LazyLock::new(|| json!({ "on": "unreadable", "field": null }));

/// The records that a scan would remove, and what the removal guard says to that.
pub struct Removals {
    mode: Mode,
    /// In the order of their slots, each with what becomes of it unless the whole scan is held.
    slots: Vec<(Slot, Fate)>,
    /// The entries of a rolling feed that are absent without being removed.
    aged: Vec<Slot>,
    /// How long the removal guard holds them. It is `None` if they are over half of the feed.
    hold_for: Option<Span>,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Removed,
    /// The removal guard holds it.
    TooMany,
    /// Its row could not be read.
    Doubtful,
    /// A guard on a field held it in an earlier scan, and still does.
    StillHeld,
    /// A guard on a field holds it.
    Counted,
}

impl Removals {
    /// Finds the removals, and clears the absence of the keys that are back.
    pub fn find(
        cx: &Context,
        snapshot: &mut Snapshot,
        presence: &Presence,
        mode: Mode,
        keys: &KeyGuards,
        emitter: &mut Emitter,
    ) -> Removals {
        let mut absent = absent_slots(&mut snapshot.index, presence);
        let mut aged = Vec::new();
        let index = &snapshot.index;
        let mut stored = (keys.stored as usize).saturating_sub(emitter.gate.expected.doubts.absent);
        if mode != Mode::Full {
            // Only a record that the feed lists, and that its rules drop, is removed from such a feed.
            let oldest = (mode == Mode::Rolling && cx.spec.withdraw)
                .then(|| withdrawn::oldest_listed(index, presence))
                .flatten();
            let is_removal = |slot: &Slot| {
                let is_taken_down = index.missed(*slot) == 0
                    && oldest.is_some_and(|oldest| index.entry_hashes(*slot).published > oldest);
                is_taken_down || presence.is_dropped(*slot)
            };
            (absent, aged) = absent.into_iter().partition(is_removal);
            // The guard's share is of what the feed listed, and not of all that it is remembered to have had.
            stored = stored.saturating_sub(aged.iter().filter(|slot| index.missed(**slot) != 0).count());
        }
        emitter.counted_drops.sort_unstable();
        let fate = |slot| (slot, own_fate(cx, slot, index, presence, emitter));
        let mut slots: Vec<_> = absent.into_iter().map(fate).collect();

        let is_upgrade = emitter.is_upgrade();
        let is_judged =
            |slot: Slot, fate: Fate| fate == Fate::Removed && !(is_upgrade && presence.is_dropped(slot));
        let count = slots.iter().filter(|(slot, fate)| is_judged(*slot, *fate)).count();
        // Going back to the keys from before an approval is no new loss, so those removals are not counted.
        let former = &emitter.gate.former;
        let undone = slots.iter().filter(|(slot, _)| former.has(former.of_absence(index.keys.get(*slot))));
        let judged = count.saturating_sub(undone.take(keys.returned as usize).count());
        let is_everything = judged > 0 && judged >= stored;
        if cx.spec.max_removed.percent < 100.0 && (is_everything || cx.spec.is_too_many(judged, stored)) {
            slots
                .iter_mut()
                .filter(|(slot, fate)| is_judged(*slot, *fate))
                .for_each(|(_, fate)| *fate = Fate::TooMany);
        }
        let is_over_half = count * 2 > stored + emitter.new_keys as usize
            || keys.falls_below_half(cx, &snapshot.head, count as u64);
        Removals { mode, slots, aged, hold_for: (!is_over_half).then_some(Span(cx.spec.hold_for)) }
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// How many go without having been held by the removal guard, which is what `shrink` judges.
    pub fn unguarded(&self) -> u64 {
        self.slots.iter().filter(|(_, fate)| *fate == Fate::Removed).count() as u64
    }

    /// How many of those the feed still has, though a rule or the product shape now leaves them out.
    pub fn left_out(&self, presence: &Presence) -> u64 {
        self.slots.iter().filter(|(slot, fate)| *fate == Fate::Removed && presence.is_dropped(*slot)).count()
            as u64
    }

    /// Takes the removals from the removal guard, because a guard on keys has already held them.
    pub fn exempt(&mut self) {
        self.slots
            .iter_mut()
            .filter(|(_, fate)| *fate == Fate::TooMany)
            .for_each(|(_, fate)| *fate = Fate::Removed);
    }

    pub fn contains(&self, slot: Slot) -> bool {
        self.slots.binary_search_by_key(&slot, |(slot, _)| *slot).is_ok()
    }

    /// Shows each removed record to `emitter`'s pairs, and sends nothing.
    pub fn only_pair(&self, snapshot: &mut Snapshot, emitter: &mut Emitter) -> Result<()> {
        let Some(pairs) = emitter.pairs.as_mut().filter(|pairs| pairs.may_have_any()) else { return Ok(()) };
        snapshot.for_each_body(&Vec::from_iter(self.slots.iter().map(|(slot, _)| *slot)), |_, slot, body| {
            pairs.left(slot, split_body(body).0);
            Ok(())
        })
    }

    /// Passes each removal to the gate. Returns how many were sent, or would be if the scan were not held.
    pub fn emit(
        &self,
        cx: &Context,
        snapshot: &mut Snapshot,
        presence: &Presence,
        emitter: &mut Emitter,
    ) -> Result<u64> {
        let Emitter { gate, guards, pairs, counted_drops, .. } = emitter;
        let counts_keys = gate.expected.findings.iter().any(|finding| finding.on.counts_keys());
        let mut fates = self.slots.iter();
        let mut removed = 0;
        let mut withdrawn = Vec::new();
        snapshot.for_each_body(
            &Vec::from_iter(self.slots.iter().map(|(slot, _)| *slot)),
            |snapshot, slot, body| {
                check_cancelled(cx)?;
                let is_withdrawn =
                    cx.spec.withdraw && self.mode == Mode::Rolling && !presence.is_dropped(slot);
                let why = is_withdrawn.then_some(Why::Withdrawn);
                let change = Change { why, ..Change::new(Op::Removed, snapshot.index.keys.get(slot), body) };
                pairs.iter_mut().for_each(|pairs| pairs.left(slot, change.record));

                let counted = objection_to_drop(slot, guards.as_ref(), counted_drops);
                let fate = fates.next().map_or(Fate::Removed, |(_, fate)| *fate);
                let earlier = gate.held_removal(change.key).filter(|_| fate != Fate::Removed).cloned();
                let was_too_many = earlier.as_ref().is_some_and(|terms| terms.scope == HoldScope::Removals);
                let holds_scan = gate.expected.holds_scan();
                let objection = match (fate, &earlier) {
                    _ if holds_scan && !was_too_many && (counts_keys || counted.is_some()) => counted,
                    (Fate::TooMany, _) => Some(Objection::too_many_removals(self.hold_for)),
                    (Fate::Doubtful, _) => Some(of_one_record(&UNREADABLE, Some(Span(cx.spec.hold_for)))),
                    (Fate::StillHeld, Some(terms)) => Some(of_one_record(&terms.finding, terms.hold_for)),
                    (Fate::Counted, _) => counted,
                    (Fate::Removed | Fate::StillHeld, _) => None,
                };
                let is_of_scan = objection.is_none_or(|objection| objection.scope != HoldScope::Removals);
                let is_sent = gate.pass(change, objection, || None, snapshot.blocks)?;
                removed += u64::from(is_sent || holds_scan && is_of_scan);
                if is_sent {
                    snapshot.index.edit(slot).is_gone = true;
                    withdrawn.extend(is_withdrawn.then_some(slot));
                }
                Ok(())
            },
        )?;
        withdrawals::remember(&mut snapshot.index, &withdrawn);
        if self.mode == Mode::Rolling {
            age(cx, &mut snapshot.index, self.aged.clone());
        }
        Ok(removed)
    }
}

/// What a guard has against a record that a rule drops. `counted` is in the order of its slots.
fn objection_to_drop<'a>(
    slot: Slot,
    guards: Option<&'a FieldGuards>,
    counted: &[(Slot, u32)],
) -> Option<Objection<'a>> {
    let at = counted.binary_search_by_key(&slot, |(slot, _)| *slot).ok()?;
    Some(guards?.objection_of(counted[at].1 as usize))
}

fn of_one_record(finding: &Value, hold_for: Option<Span>) -> Objection<'_> {
    Objection { finding, scope: HoldScope::Record, hold_for, cause: None, former: &[] }
}

/// What speaks against this one removal. Once that has been waited out, the removal guard still has its say.
fn own_fate(cx: &Context, slot: Slot, index: &Index, presence: &Presence, emitter: &Emitter) -> Fate {
    if !presence.is_dropped(slot) {
        return Fate::Removed;
    }
    let Emitter { gate, guards, counted_drops, .. } = emitter;
    let earlier = gate.held_removal(index.keys.get(slot));
    let waits = |hold_for| !earlier.is_some_and(|terms: &Terms| gate.has_waited(terms, hold_for));
    let counted = objection_to_drop(slot, guards.as_ref(), counted_drops);
    match (counted, earlier) {
        (Some(it), _) if it.scope == HoldScope::Record && waits(it.hold_for) => Fate::Counted,
        _ if presence.is_doubtful(slot) && waits(Some(Span(cx.spec.hold_for))) => Fate::Doubtful,
        (None, Some(it))
            if it.scope == HoldScope::Record && it.finding != *UNREADABLE && waits(it.hold_for) =>
        {
            Fate::StillHeld
        }
        _ => Fate::Removed,
    }
}

/// The stored records that the feed lacks. It also forgets the dropped records that the feed no longer has.
fn absent_slots(index: &mut Index, presence: &Presence) -> Vec<Slot> {
    let mut absent = Vec::new();
    for (slot, is_absent) in presence.slots() {
        let entry = *index.entry(slot);
        if !entry.is_live() {
            if is_absent && !entry.is_gone && !withdrawals::is_withdrawn(&entry) {
                index.edit(slot).is_gone = true;
            }
        } else if is_absent {
            absent.push(slot);
        } else if index.missed(slot) != 0 {
            index.set_missed(slot, 0);
        }
    }
    absent
}

/// Notes when each entry of a rolling feed went missing, and forgets the oldest if there are too many.
fn age(cx: &Context, index: &mut Index, mut absent: Vec<Slot>) {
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
