//! The guards that watch the feed's keys: `replaced` and `shrink`.

use std::collections::HashMap;

use feedmill_model::{Guard, GuardFinding, GuardKind, GuardSample, Mode, Stats};
use serde_json::Value;

use super::{SAMPLES, Tripped};
use crate::Context;
use crate::matching::counter::shown_key;
use crate::matching::matcher::Presence;
use crate::snapshot::tables::slot_table::Slot;
use crate::snapshot::{Head, Index, Peak};

/// Peaks that are closer than the longest `over` divided by this are merged, which bounds their number.
const MAX_PEAKS: u32 = 96;

/// What became of the stored keys in one scan.
pub struct KeyGuards<'a> {
    guards: &'a [Guard],
    /// How many records the app has before the scan.
    pub stored: u64,
    /// How many of those the feed lacks.
    pub absent: u64,
    /// How many of those the feed has a record for, even one that a rule drops.
    pub read: u64,
    added: u64,
    /// How many of the additions bring back a record whose removal was once approved.
    pub returned: u64,
    /// The first few absent keys.
    samples: Vec<GuardSample>,
}

impl<'a> KeyGuards<'a> {
    /// Counts the keys after the feed's records have been applied to the index, and before any is removed.
    pub fn new(guards: &'a [Guard], index: &Index, presence: &Presence, mode: Mode, added: u64) -> Self {
        let passed = presence.passed;
        let mut keys = KeyGuards {
            guards,
            stored: passed,
            absent: 0,
            read: passed,
            added,
            returned: 0,
            samples: Vec::new(),
        };
        for (slot, is_absent) in presence.slots().filter(|(slot, _)| index.entry(*slot).is_live()) {
            keys.stored += 1;
            if !is_absent {
                keys.read += u64::from(presence.is_listed(slot));
                continue;
            }
            keys.read += u64::from(presence.is_dropped(slot));
            let counts = match mode {
                Mode::Full => true,
                Mode::Rolling => index.missed(slot) == 0,
                Mode::Partial => presence.is_dropped(slot),
            };
            keys.absent += u64::from(counts);
            if counts && keys.samples.len() < SAMPLES {
                keys.samples.push(sample(index, slot, None));
            }
        }
        keys
    }

    /// Counts the keys of a scan that starts the feed afresh, and so replaces all of the `old` index.
    pub fn of_rekey(guards: &'a [Guard], old: &Index, added: u64) -> Self {
        let stored = old.live().count() as u64;
        let samples = old.live().take(SAMPLES).map(|(slot, _)| sample(old, slot, None)).collect();
        KeyGuards { guards, stored, absent: stored, read: 0, added, returned: 0, samples }
    }

    /// The findings of the `replaced` guards that trip.
    pub fn replaced(&self) -> impl Iterator<Item = Tripped> {
        let count = self.added.min(self.absent).saturating_sub(self.returned);
        let is_everything = self.absent == self.stored;
        let trips = move |guard: &&Guard| {
            guard.trips(count, self.stored) || is_everything && guard.trips_for_nearly_all(count, self.stored)
        };
        self.of_kind(GuardKind::Replaced).filter(trips).map(move |guard| {
            let finding = GuardFinding::new(guard, None, count, self.stored);
            (GuardFinding { samples: self.samples.clone(), ..finding }, guard.hold_for)
        })
    }

    /// Samples for `replaced` in which each old key has its new one. There are none unless some are known.
    pub fn paired_samples(index: &Index, previous_keys: &HashMap<Slot, Slot>) -> Vec<GuardSample> {
        let mut first: Vec<(Slot, Slot)> = Vec::new();
        for (new, old) in previous_keys {
            first.push((*old, *new));
            first.sort_unstable();
            first.truncate(SAMPLES);
        }
        first.into_iter().map(|(old, new)| sample(index, old, Some(new))).collect()
    }

    /// Whether the feed is left with less than half of its records.
    pub fn loses_over_half(&self) -> bool {
        self.absent.saturating_sub(self.added) * 2 > self.stored
    }

    /// The findings of the `shrink` guards that trip if `removed` records go.
    pub fn shrunk(&self, cx: &Context, head: &Head, removed: u64) -> Vec<Tripped> {
        let finding = |guard: &Guard| {
            let peak = self.peak(cx, head, guard);
            let count = peak.saturating_sub(self.stored + self.added - removed);
            let trips = guard.trips(count, peak) || guard.trips_for_nearly_all(count, peak);
            let finding =
                GuardFinding { samples: self.samples.clone(), ..GuardFinding::new(guard, None, count, peak) };
            (removed > self.added && trips).then_some((finding, guard.hold_for))
        };
        self.of_kind(GuardKind::Shrink).filter_map(finding).collect()
    }

    /// Whether the feed is left with less than half of a recent peak if `removed` records go.
    pub fn falls_below_half(&self, cx: &Context, head: &Head, removed: u64) -> bool {
        let left = (self.stored + self.added).saturating_sub(removed);
        self.of_kind(GuardKind::Shrink).any(|guard| 2 * left < self.peak(cx, head, guard))
    }

    fn peak(&self, cx: &Context, head: &Head, guard: &Guard) -> u64 {
        let recent = head.peaks.iter().filter(|peak| cx.now.since(peak.until) <= guard.over());
        recent.map(|peak| peak.records).fold(self.stored, u64::max)
    }

    /// Remembers how many records there were, if this scan leaves fewer.
    pub fn note_peak(&self, cx: &Context, head: &mut Head, stats: &Stats) {
        if stats.removed <= stats.added {
            return;
        }
        let Some(longest) = self.of_kind(GuardKind::Shrink).map(Guard::over).max() else {
            return head.peaks.clear();
        };
        head.peaks.retain(|peak| peak.records > self.stored && cx.now.since(peak.until) <= longest);
        if head.peaks.last().is_none_or(|last| cx.now.since(last.until) >= longest / MAX_PEAKS) {
            head.peaks.push(Peak { records: self.stored, until: cx.now });
        }
    }

    fn of_kind(&self, kind: GuardKind) -> impl Iterator<Item = &Guard> {
        self.guards.iter().filter(move |guard| guard.on == kind)
    }
}

fn sample(index: &Index, old: Slot, new: Option<Slot>) -> GuardSample {
    let key = shown_key(index.keys.get(old));
    let value = new.map_or(Value::Null, |slot| shown_key(index.keys.get(slot)).into());
    GuardSample { previous: key.clone().into(), key, value }
}
