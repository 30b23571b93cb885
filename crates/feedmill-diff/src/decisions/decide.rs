//! `approve` and `reject`, which apply to the stored changes and need no feed.

use std::collections::HashSet;

use feedmill_model::{Code, Error, HoldScope, Mode, Reason, Stats};

use crate::context::check_cancelled;
use crate::context::meter::Meter;
use crate::holds::{FormerValues, ListReader, ListWriter, Releaser, report_holds};
use crate::snapshot::{Head, HeldList, Snapshot, Terms, withdrawals};
use crate::upgrade::load;
use crate::{Blocks, Change, ChangeWriter, Context, Report, Result};

/// How many changes are released between two charges to the budget.
const CHARGE_EVERY: usize = 4096;
/// What a former value takes while it is collected and stored.
const BYTES_PER_FORMER_VALUE: usize = 20;

/// Which held changes a decision is about.
#[derive(Clone, Copy)]
pub struct Covered<'a> {
    /// Those that were held as they are now by this version.
    pub version: i64,
    /// Only those of these keys.
    pub keys: Option<&'a [String]>,
}

impl<'a> Covered<'a> {
    fn key_set(self) -> Option<HashSet<&'a str>> {
        self.keys.map(|keys| keys.iter().map(String::as_str).collect())
    }
}

/// Sends the held changes that are covered, with the values that were held.
pub fn approve(
    cx: &Context,
    head: &[u8],
    covered: Covered,
    blocks: &mut dyn Blocks,
    changes: &mut dyn ChangeWriter,
) -> Result<Report> {
    check_whole(&Head::decode(head)?.held, covered)?;
    let chosen = covered.key_set();
    let choose = |change: &Change, terms: &Terms| match terms.version <= covered.version {
        true if chosen.as_ref().is_none_or(|keys| keys.contains(change.key)) => Choice::Send,
        true if terms.is_counted => Choice::Pin,
        _ => Choice::Keep,
    };
    release(cx, head, &choose, blocks, changes)
}

/// What becomes of one held change.
#[derive(Clone, Copy, PartialEq)]
pub enum Choice {
    Send,
    Keep,
    /// It was left out of an approval, so it stays held even if too few such changes remain to trip the guard.
    Pin,
}

/// Sends the held changes that are chosen, and keeps the others.
pub fn release(
    cx: &Context,
    head: &[u8],
    choose: &dyn Fn(&Change, &Terms) -> Choice,
    blocks: &mut dyn Blocks,
    changes: &mut dyn ChangeWriter,
) -> Result<Report> {
    let meter = Meter::new(cx);
    let mut snapshot = load(head, cx.spec.hold_for, blocks, &|bytes| meter.tables(bytes))?;
    let list = snapshot.head.held.clone();
    let mut report = Report::new(Reason::Scan, Stats::default());
    if list.is_rekey {
        report.lost_by_rekey = Some(snapshot.start_afresh().live().count() as u64);
        report.reason = Reason::First;
    }
    let held = list.groups.iter().map(|group| group.changes as usize).sum();
    let fixed = snapshot.finish_memory(held) + FormerValues::memory(&snapshot) + ListWriter::MEMORY;
    meter.tables(fixed + snapshot.index.memory(0, 0))?;
    snapshot.index.link_keys();
    let former = FormerValues::read(&mut snapshot, cx.now)?;

    let mut reader = ListReader::new(&list);
    let mut left = ListWriter::new(&list);
    let mut releaser = Releaser::default();
    let mut learned = Vec::new();
    let mut key = String::new();
    let mut count = 0_usize;
    while let Some((item, _, terms)) = reader.next(snapshot.blocks)? {
        if count.is_multiple_of(CHARGE_EVERY) {
            meter.tables(
                fixed
                    + snapshot.index.memory(CHARGE_EVERY, CHARGE_EVERY * key.len())
                    + BYTES_PER_FORMER_VALUE * learned.capacity(),
            )?;
        }
        count += 1;
        let change = item.change(&mut key)?;
        let choice = choose(&change, terms);
        if choice == Choice::Send {
            learned.extend(item.former);
            report.released += u64::from(terms.scope == HoldScope::Removals);
            report.records_released += u64::from(terms.scope == HoldScope::Record);
            releaser.release(change, item, &mut snapshot, changes, &mut report)?;
        } else {
            let is_pinned = terms.is_pinned || choice == Choice::Pin;
            left.add(change.key, item, &Terms { is_pinned, ..terms.clone() }, snapshot.blocks)?;
        }
    }
    withdrawals::remember(&mut snapshot.index, &releaser.withdrawn);
    former.save_with(learned, &mut snapshot, cx.now)?;
    // A fall that has been approved is the feed's new size.
    if report.stats.removed > 0 {
        snapshot.head.peaks.clear();
    }
    keep(left, &list, &mut snapshot, &mut report)?;
    if report.held_in_scan == 0 {
        snapshot.head.identity = list.identity.or(snapshot.head.identity);
    }
    snapshot.save(&mut report)?;
    Ok(report)
}

/// Stops time from releasing the held changes that are covered. A `partial` feed will never repeat or correct them,
/// so there they are dropped.
pub fn reject(cx: &Context, head: &[u8], covered: Covered, blocks: &mut dyn Blocks) -> Result<Report> {
    let meter = Meter::new(cx);
    let mut snapshot = load(head, cx.spec.hold_for, blocks, &|bytes| meter.tables(bytes))?;
    meter.tables(snapshot.index.list_memory() + ListWriter::MEMORY)?;
    let list = snapshot.head.held.clone();
    let chosen = covered.key_set();
    let mut reader = ListReader::new(&list);
    let mut left = ListWriter::new(&list);
    let mut key = String::new();
    while let Some((item, _, terms)) = reader.next(snapshot.blocks)? {
        check_cancelled(cx)?;
        let key = item.change(&mut key)?.key;
        if terms.version > covered.version || chosen.as_ref().is_some_and(|keys| !keys.contains(key)) {
            left.add(key, item, terms, snapshot.blocks)?;
        } else if list.mode != Some(Mode::Partial) || list.is_rekey {
            let terms = Terms {
                is_rejected: true,
                is_pinned: terms.is_pinned || chosen.is_some() || is_suspect(terms),
                ..terms.clone()
            };
            left.add(key, item, &terms, snapshot.blocks)?;
        }
    }
    let mut report = Report::new(Reason::Scan, Stats::default());
    keep(left, &list, &mut snapshot, &mut report)?;
    snapshot.save(&mut report)?;
    Ok(report)
}

/// Makes what is `left` of the earlier `list` the snapshot's held changes.
fn keep(left: ListWriter, list: &HeldList, snapshot: &mut Snapshot, report: &mut Report) -> Result<()> {
    let mut left = left.finish(snapshot.blocks, &mut snapshot.dropped)?;
    report_holds(&left, report);
    left.mode = list.mode.filter(|_| !left.groups.is_empty());
    if report.held_in_scan > 0 {
        left.identity.clone_from(&list.identity);
        left.is_rekey = list.is_rekey;
    }
    snapshot.head.held = left;
    Ok(())
}

/// The changes of a rekey replace the whole snapshot, so a part of them would lose the other records.
fn check_whole(list: &HeldList, covered: Covered) -> Result<()> {
    if !list.is_rekey
        || covered.keys.is_none() && list.groups.iter().all(|group| group.terms.version <= covered.version)
    {
        return Ok(());
    }
    Err(Error::new(Code::BadCommand, "a scan that starts the feed afresh can be approved only as a whole")
        .hint("look at the held changes again, and approve them without `keys` at the feed's version"))
}

/// Whether a guard objects to this very change. `replaced` and `shrink` object only to the number of changes.
fn is_suspect(terms: &Terms) -> bool {
    terms.is_counted && (terms.scope != HoldScope::Scan || !terms.finding["field"].is_null())
}
