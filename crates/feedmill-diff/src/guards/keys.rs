//! The guards that watch the feed's keys: `replaced` and `shrink`.

use feedmill_model::{Guard, GuardFinding, GuardKind, GuardSample, Mode, ScanHold, Stats};
use serde_json::Value;

use super::{SAMPLES, Tripped};
use crate::Context;
use crate::counter::shown_key;
use crate::matcher::Presence;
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
    added: u64,
    /// The first few absent keys, each beside the new key in the same place of the order.
    samples: Vec<GuardSample>,
}

impl<'a> KeyGuards<'a> {
    /// Counts the keys after the feed's records have been applied to the index, and before any is removed.
    pub fn new(guards: &'a [Guard], index: &Index, presence: &Presence, mode: Mode, added: u64) -> Self {
        let mut keys = KeyGuards { guards, stored: 0, absent: 0, added, samples: Vec::new() };
        if guards.is_empty() {
            return keys;
        }
        let first_new = presence.slots().count() as u32;
        let mut new = (first_new..index.entries.len() as u32).filter(|slot| index.entry(*slot).is_live());
        for (slot, is_absent) in presence.slots().filter(|(slot, _)| index.entry(*slot).is_live()) {
            keys.stored += 1;
            let counts = match mode {
                _ if !is_absent => false,
                Mode::Full => true,
                Mode::Rolling => index.missed(slot) == 0,
                Mode::Partial => presence.is_dropped(slot),
            };
            keys.absent += u64::from(counts);
            if counts && keys.samples.len() < SAMPLES {
                let key = shown_key(index.keys.get(slot));
                let value = new.next().map(|slot| shown_key(index.keys.get(slot))).into();
                keys.samples.push(GuardSample { previous: key.clone().into(), key, value });
            }
        }
        keys
    }

    /// The findings of the `replaced` guards that trip.
    pub fn replaced(&self) -> impl Iterator<Item = Tripped> {
        let count = self.added.min(self.absent);
        self.of_kind(GuardKind::Replaced).filter(move |guard| guard.trips(count, self.stored)).map(
            move |guard| {
                let finding = GuardFinding::new(guard, None, count, self.stored);
                (GuardFinding { samples: self.samples.clone(), ..finding }, guard.hold_for)
            },
        )
    }

    /// Whether an approval of `hold` covers this scan's removals, so that the removal guard has no say.
    ///
    /// It does not if many more keys are absent than the held scan lacked, since nobody has seen that.
    pub fn removals_are_approved(&self, cx: &Context, hold: Option<&ScanHold>) -> bool {
        let Some(hold) = hold else { return false };
        let is_approved = |finding: &GuardFinding| hold.find(finding).is_some_and(|held| held.approved);
        let covers_keys = self.replaced().any(|(finding, _)| is_approved(&finding))
            || hold.findings.iter().any(|held| held.approved && held.finding.on == GuardKind::Shrink);
        let unseen = self.absent.saturating_sub(hold.absent);
        let empties_unseen = unseen > 0 && self.absent == self.stored && self.added == 0;
        covers_keys && !empties_unseen && !cx.spec.is_too_many(unseen as usize, self.stored as usize)
    }

    /// The findings of the `shrink` guards that trip if `removed` records go.
    pub fn shrunk(&self, cx: &Context, head: &Head, removed: u64) -> Vec<Tripped> {
        let finding = |guard: &Guard| {
            let recent = head.peaks.iter().filter(|peak| cx.now.since(peak.until) <= guard.over());
            let peak = recent.map(|peak| peak.records).fold(self.stored, u64::max);
            let count = peak.saturating_sub(self.stored + self.added - removed);
            let gone = |sample: &GuardSample| GuardSample { value: Value::Null, ..sample.clone() };
            let samples = self.samples.iter().map(gone).collect();
            let finding = GuardFinding { samples, ..GuardFinding::new(guard, None, count, peak) };
            (removed > self.added && guard.trips(count, peak)).then_some((finding, guard.hold_for))
        };
        self.of_kind(GuardKind::Shrink).filter_map(finding).collect()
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
