//! Decides from all the evidence whether a scan saw the whole feed. A key that it keeps cannot be removed.

pub mod second_look;

use std::collections::{HashMap, HashSet};

use feedmill_model::{Code, Error, Mode, Problem, Revisit, SETTLING_TIME};
use feedmill_read::{Extent, MORE_PAGES, MorePages, ReadSpec, StreamSummary, TextEnd};
use feedmill_spool::{Part, WalkCounts};
use twox_hash::XxHash3_64;

use self::second_look::Look;
use crate::matching::matcher::{Matcher, Presence};
use crate::news::withdrawn;
use crate::snapshot::outline::{Doubt, Outline, PartOutline, Rise, Waiting};
use crate::snapshot::tables::slot_table::Slot;
use crate::snapshot::{Index, Snapshot};
use crate::{Context, Result};

/// The code of the problem that says that removals wait for a later scan.
const REMOVALS_WAIT: &str = "removals_wait";

/// What is known about a body before it is read.
#[derive(Clone, Copy)]
pub(crate) struct BodyFacts {
    walk: Option<WalkCounts>,
    /// Whether a key may be that of a variant, while a total counts products.
    may_expand: bool,
}

impl BodyFacts {
    pub fn of(part: &Part, read: &ReadSpec) -> BodyFacts {
        BodyFacts {
            walk: part.bundle.as_ref().and_then(|bundle| bundle.counts),
            may_expand: read.may_expand(),
        }
    }
}

pub struct Wholeness {
    /// Whether every key that the scan did not see is known to be gone.
    pub is_whole: bool,
    pub revisit: Revisit,
}

/// Fails a scan that is known to be partial, or keeps the absent keys that may still exist and reports why.
pub fn decide(
    cx: &Context,
    facts: Option<BodyFacts>,
    mode: Mode,
    summary: &mut StreamSummary,
    snapshot: &mut Snapshot,
    matcher: &mut Matcher,
) -> Result<Wholeness> {
    let Some(facts) = facts else { return Ok(Wholeness { is_whole: true, revisit: Revisit::default() }) };
    let is_paused = facts.walk.is_some_and(|walk| walk.is_paused);
    let mut revisit = Revisit {
        sale_changes_at: None,
        second_look_at: None,
        has_pages: facts.walk.is_some(),
        walked_at: (mode == Mode::Rolling && !is_paused).then_some(cx.now),
    };
    let StreamSummary { extents, problems, .. } = summary;
    let Matcher { presence, counter, .. } = matcher;
    let is_first = !snapshot.is_stored();
    let outline = &mut snapshot.head.outline;
    let index = &snapshot.index;
    if let Some(error) = extents.iter_mut().find_map(|extent| extent.error.take()) {
        return Err(error);
    }
    if mode != Mode::Full {
        if is_paused && cx.spec.withdraw {
            withdrawn::keep_unreached(index, presence);
        }
        *outline = Outline::default();
        return Ok(Wholeness { is_whole: !is_paused, revisit });
    }

    let absent = Absent::new(index, presence, snapshot.head.seed);
    if let Some(more) = unread_pages(extents) {
        if more.is_http {
            return Err(more.error());
        }
        problems.retain(|problem| problem.code != MORE_PAGES);
        problems.push(more.problem());
        absent.keep(presence, |_| true);
        return Ok(Wholeness { is_whole: false, revisit });
    }
    let shortfall = facts.walk.and_then(|walk| Shortfall::of(walk, facts, counter.stats.duplicates));
    let total_doubt = shortfall.as_ref().and_then(|it| it.doubt(outline.surplus));
    // If the walk has every stored key, it can lack only new ones, which is no reason to keep back its changes.
    if let Some(shortfall) = shortfall.as_ref().filter(|_| is_first || !absent.hashes.is_empty()) {
        shortfall.check(outline.surplus)?;
    }
    let parts = Parts::new(extents, presence, &absent);
    parts.check_last_rows(cx, &outline.parts)?;
    // A file that was cut still has its first keys. If none of the stored keys is left, it was replaced instead.
    let is_renewed = presence.listed() * 2 >= absent.hashes.len() as u64
        && presence.passed == 0
        && presence.slots().all(|(slot, _)| !presence.is_listed(slot));
    let doubt =
        total_doubt.max(parts.doubt(&outline.parts, facts).filter(|it| *it != Doubt::End || !is_renewed));

    // An end that is proven now settles an earlier doubt about it, and so does a total that is reached.
    let is_open = |waiting: &Waiting| match waiting.doubt {
        Doubt::End => extents.iter().any(|extent| extent.may_be_cut),
        Doubt::File => true,
        Doubt::LooseTotal | Doubt::Total => total_doubt.is_some(),
    };
    let earlier = outline.waiting.take().filter(is_open);
    outline.waiting = wait(cx, earlier, doubt, &absent, presence);
    // Repeated records mean that the pages shifted and skipped others, so waiting never confirms these removals.
    let is_skipping = total_doubt.is_some() && shortfall.as_ref().is_some_and(|it| it.walk.repeats > 0);
    if is_skipping && !absent.hashes.is_empty() {
        absent.keep(presence, |_| true);
        outline.waiting = Some(Waiting::new(&absent.hashes, Doubt::Total, cx.now));
    }
    outline.parts = parts.outlines(facts);
    if outline.waiting.is_none() {
        let is_confirmed = is_first || !absent.hashes.is_empty();
        learn_surplus(cx, outline, shortfall.as_ref().map_or(0, |it| it.missing), is_confirmed);
    }
    problems.extend(
        shortfall.as_ref().filter(|it| it.repeats == 0 || total_doubt.is_some()).map(Shortfall::problem),
    );
    problems.extend(outline.waiting.as_ref().map(waiting_problem));
    revisit.second_look_at = outline.waiting.as_ref().map(|waiting| waiting.until(cx));
    Ok(Wholeness { is_whole: outline.waiting.is_none() && total_doubt.is_none(), revisit })
}

/// Keeps the keys that are in doubt, unless this scan agrees with an earlier one. Returns what waits from now on.
fn wait(
    cx: &Context,
    earlier: Option<Waiting>,
    doubt: Option<Doubt>,
    absent: &Absent,
    presence: &mut Presence,
) -> Option<Waiting> {
    let start = |keys: &[u64], doubt: Option<Doubt>| {
        doubt.filter(|_| !keys.is_empty()).map(|doubt| Waiting::new(keys, doubt, cx.now))
    };
    let Some(earlier) = earlier else {
        return start(&absent.hashes, doubt).inspect(|_| absent.keep(presence, |_| true));
    };
    let strongest = doubt.max(Some(earlier.doubt));
    let look =
        if strongest == Some(earlier.doubt) { earlier.compare(cx, &absent.hashes) } else { Look::Differs };
    match look {
        Look::AgreesOnAll => None,
        Look::AgreesOnSome => {
            absent.keep(presence, |key| !earlier.has(key));
            start(&Vec::from_iter(absent.hashes.iter().copied().filter(|key| !earlier.has(*key))), strongest)
        }
        Look::TooSoon => {
            absent.keep(presence, |_| true);
            Some(earlier)
        }
        // The waiting keys are back and nothing is in doubt, so any other absent key is an ordinary removal.
        Look::Differs if doubt.is_none() && !absent.has_any(earlier.keys.iter().copied()) => None,
        Look::Differs => start(&absent.hashes, strongest).inspect(|_| absent.keep(presence, |_| true)),
    }
}

/// Remembers by how much the total is too high. Unless that `is_confirmed`, a rise must last before it is believed.
fn learn_surplus(cx: &Context, outline: &mut Outline, missing: u64, is_confirmed: bool) {
    let rise = outline.rise.take();
    if missing <= outline.surplus || is_confirmed {
        outline.surplus = missing;
        return;
    }
    match rise {
        Some(rise) if cx.now.since(rise.since) >= SETTLING_TIME => {
            outline.surplus = rise.surplus.min(missing)
        }
        Some(_) => outline.rise = rise,
        None => outline.rise = Some(Rise { surplus: missing, since: cx.now }),
    }
}

fn waiting_problem(waiting: &Waiting) -> Problem {
    let cause = match waiting.doubt {
        Doubt::End => "the feed lacks its last records, and may be cut or still being written",
        Doubt::File => "a file of the feed has vanished",
        Doubt::LooseTotal | Doubt::Total => "the pages have fewer records than their total",
    };
    Problem::new(
        REMOVALS_WAIT,
        format!("{cause}, so {} removals wait until a later scan agrees", waiting.count),
    )
}

/// The sign that the parts are only some of the feed's pages. Several files may be all the pages, saved one by one.
fn unread_pages(extents: &[Extent]) -> Option<&MorePages> {
    let records: u64 = extents.iter().map(|extent| extent.records).sum();
    let has_last = extents.iter().any(|extent| extent.more.as_ref().is_none_or(|more| !more.has_next));
    extents.iter().filter_map(|extent| extent.more.as_ref()).find(|more| {
        extents.len() == 1
            || !has_last
            || more.is_http && more.has_link
            || more.total.is_some_and(|total| total > records)
            || more.pages.is_some_and(|pages| pages > extents.len() as u64)
    })
}

/// The stored keys that no record of this scan has.
struct Absent<'a> {
    index: &'a Index,
    seed: u64,
    /// Their hashes, in order.
    hashes: Vec<u64>,
}

impl<'a> Absent<'a> {
    fn new(index: &'a Index, presence: &Presence, seed: u64) -> Absent<'a> {
        let mut absent = Absent { index, seed, hashes: Vec::new() };
        absent.hashes = absent.slots(presence).map(|slot| absent.key_hash(slot)).collect();
        absent.hashes.sort_unstable();
        absent
    }

    fn slots(&self, presence: &Presence) -> impl Iterator<Item = Slot> {
        presence.unseen().filter(|slot| self.index.entry(*slot).is_live())
    }

    fn hash(&self, text: &str) -> u64 {
        XxHash3_64::oneshot_with_seed(self.seed, text.as_bytes())
    }

    fn key_hash(&self, slot: Slot) -> u64 {
        self.hash(self.index.keys.get(slot))
    }

    fn has_any(&self, keys: impl IntoIterator<Item = u64>) -> bool {
        keys.into_iter().any(|key| self.hashes.binary_search(&key).is_ok())
    }

    fn keep(&self, presence: &mut Presence, is_kept: impl Fn(u64) -> bool) {
        let kept: Vec<_> = self.slots(presence).filter(|slot| is_kept(self.key_hash(*slot))).collect();
        for slot in kept {
            presence.keep_if_absent(slot);
        }
    }
}

/// By how much a walk has stayed below the total that its pages state.
struct Shortfall {
    walk: WalkCounts,
    total: u64,
    missing: u64,
    repeats: u64,
}

impl Shortfall {
    fn of(walk: WalkCounts, facts: BodyFacts, duplicates: u64) -> Option<Shortfall> {
        let repeats = if facts.may_expand { walk.repeats } else { walk.repeats.max(duplicates) };
        let total = walk.total?;
        let missing = total.saturating_sub(walk.records.saturating_sub(repeats));
        (missing > 0).then_some(Shortfall { walk, total, missing, repeats })
    }

    /// `surplus` is by how much the total was too high when nothing was missing.
    fn doubt(&self, surplus: u64) -> Option<Doubt> {
        let Some(more @ 1..) = self.missing.checked_sub(surplus) else { return None };
        Some(if surplus > 0 && more < self.walk.page_size { Doubt::LooseTotal } else { Doubt::Total })
    }

    /// Fails if the walk is plainly broken. A total that counts drafts is seldom off by whole pages.
    fn check(&self, surplus: u64) -> Result<()> {
        let WalkCounts { page_size, ends_short, records, .. } = self.walk;
        let more = self.missing.saturating_sub(surplus);
        let stops_early = surplus == 0 && !ends_short && records < self.total;
        let lacks_pages = more >= page_size.max(1) && (!ends_short || more == page_size);
        if !stops_early && !lacks_pages && more <= self.total / 2 {
            return Ok(());
        }
        let hint = "the next scan tries again; if it persists, check `pages` and its `start`, or set its \
            `total` to \"none\" if the API counts records that it never lists";
        Err(Error::new(Code::Truncated, self.message()).hint(hint))
    }

    fn message(&self) -> String {
        format!("the pages ended after {} of {} records", self.total - self.missing, self.total)
    }

    fn problem(&self) -> Problem {
        Problem::new(MORE_PAGES, self.message())
            .hint("ask the API to sort by id, and to count only what it lists")
    }
}

/// The parts of this scan, with the slot of each one's last key.
struct Parts<'a> {
    all: Vec<(&'a Extent, Option<Slot>)>,
    absent: &'a Absent<'a>,
}

impl<'a> Parts<'a> {
    fn new(extents: &'a [Extent], presence: &Presence, absent: &'a Absent) -> Parts<'a> {
        let last_keys: HashMap<_, _> = presence.last_keys.iter().map(|(name, slot)| (name, *slot)).collect();
        let all = extents.iter().map(|extent| (extent, last_keys.get(&extent.name).copied())).collect();
        Parts { all, absent }
    }

    fn name(&self, extent: &Extent) -> u64 {
        self.absent.hash(extent.name.as_deref().unwrap_or_default())
    }

    /// Fails if a part has lost its last line end, and its last cell may therefore have been cut short.
    fn check_last_rows(&self, cx: &Context, earlier: &[PartOutline]) -> Result<()> {
        let by_name: HashMap<_, _> = earlier.iter().map(|part| (part.name, part)).collect();
        let all_had_line_ends = !earlier.is_empty() && earlier.iter().all(|part| part.has_line_end);
        let lacks_any_end = self.absent.has_any(earlier.iter().filter_map(|part| part.last_key));
        for (extent, last) in self.all.iter().filter(|(extent, _)| extent.end == TextEnd::InLine) {
            // A file with a new name is expected to end as all the others did.
            let (had_line_end, lacks_end) = match by_name.get(&self.name(extent)) {
                Some(part) => (part.has_line_end, self.absent.has_any(part.last_key)),
                None => (all_had_line_ends, lacks_any_end),
            };
            let is_changed = last.is_some_and(|slot| self.absent.index.entry(slot).is_dirty);
            let is_cut = match cx.spec.has_long_been_cut {
                false => lacks_end || is_changed && extent.may_be_cut,
                true => lacks_end && is_changed,
            };
            if had_line_end && is_cut {
                let error =
                    Error::new(Code::Truncated, "the feed ends within a line, unlike its earlier versions")
                        .hint("the next scan tries again; if the file is whole, have it end with a line end");
                return Err(Error { place: extent.name.as_ref().map(|name| format!("{name:?}")), ..error });
            }
        }
        Ok(())
    }

    fn doubt(&self, earlier: &[PartOutline], facts: BodyFacts) -> Option<Doubt> {
        let names: HashSet<_> = self.all.iter().map(|(extent, _)| self.name(extent)).collect();
        let is_set = facts.walk.is_none() && earlier.len() > 1;
        if is_set && earlier.iter().any(|part| !names.contains(&part.name)) {
            return Some(Doubt::File);
        }
        // Without an outline, the best guess at the last key is the one that was stored last.
        let guess = || self.absent.index.live().last().map(|(slot, _)| self.absent.key_hash(slot));
        let lacks_end = || match earlier {
            [] => self.absent.has_any(guess()),
            _ => self.absent.has_any(earlier.iter().filter_map(|part| part.last_key)),
        };
        let may_be_cut = self.all.iter().any(|(extent, _)| extent.may_be_cut);
        (may_be_cut && !self.absent.hashes.is_empty() && lacks_end()).then_some(Doubt::End)
    }

    fn outlines(&self, facts: BodyFacts) -> Vec<PartOutline> {
        let is_set = facts.walk.is_none() && self.all.len() > 1;
        let outline = |(extent, last): &(&Extent, Option<Slot>)| PartOutline {
            name: self.name(extent),
            last_key: last.filter(|_| extent.end != TextEnd::Closed).map(|slot| self.absent.key_hash(slot)),
            has_line_end: extent.end != TextEnd::InLine,
        };
        self.all.iter().filter(|(extent, _)| is_set || extent.end != TextEnd::Closed).map(outline).collect()
    }
}
