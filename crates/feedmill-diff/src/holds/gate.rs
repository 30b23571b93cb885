//! Decides about each change of a scan: it is sent, or held.

use std::sync::LazyLock;

use feedmill_model::{GuardKind, HoldScope, Mode, Span, Time};
use feedmill_read::EntryHashes;
use serde_json::{Value, json};
use twox_hash::XxHash3_64;

use super::earlier::Earlier;
use super::list::{HeldChange, ListReader, ListWriter};
use super::release::Releaser;
use super::{Expected, FormerValues};
use crate::context::meter::Meter;
use crate::snapshot::{HeldList, Snapshot, Terms, withdrawals};
use crate::{Blocks, Change, ChangeWriter, Context, JsonLines, Op, Report, Result};

/// The `finding` of a removal that `max_removed` holds.
pub static REMOVAL_GUARD: LazyLock<Value> = LazyLock::new(|| json!({ "on": "max_removed", "field": null }));

/// What speaks against one change.
#[derive(Clone, Copy)]
pub struct Objection<'a> {
    pub finding: &'a Value,
    /// With [`HoldScope::Scan`], the change is held only if the whole scan is.
    pub scope: HoldScope,
    pub hold_for: Option<Span>,
    /// The hash of the values in doubt. It is `None` for a removal, whose key says it all.
    pub cause: Option<u64>,
    /// The hashes of the values that they replace.
    pub former: &'a [u64],
}

impl Objection<'static> {
    /// The objection of `max_removed`.
    pub fn too_many_removals(hold_for: Option<Span>) -> Self {
        Objection { finding: &REMOVAL_GUARD, scope: HoldScope::Removals, hold_for, cause: None, former: &[] }
    }
}

pub struct Gate<'a> {
    pub changes: &'a mut dyn ChangeWriter,
    /// While it is present, it gets the changes that are sent.
    pub backlog: Option<JsonLines>,
    pub expected: &'a Expected,
    /// The label of each expected finding.
    labels: Vec<Value>,
    now: Time,
    version: i64,
    seed: u64,
    /// Whether the body is surely fresh, without which time releases no removal.
    is_fresh: bool,
    earlier: Earlier,
    next: ListWriter,
    pub former: FormerValues,
    /// The former values of the changes that were held, and that this scan sends.
    learned: Vec<u64>,
    json: Vec<u8>,
    counts: Counts,
}

#[derive(Default)]
struct Counts {
    newly_held: u64,
    released: u64,
    records_newly_held: u64,
    records_released: u64,
    has_new_values: bool,
}

impl<'a> Gate<'a> {
    /// A gate for a feed that has no snapshot.
    pub fn open(cx: &Context, expected: &'a Expected, changes: &'a mut dyn ChangeWriter) -> Gate<'a> {
        Gate {
            changes,
            backlog: None,
            expected,
            labels: expected.findings.iter().map(|finding| finding.label()).collect(),
            now: cx.now,
            version: cx.version,
            seed: cx.seed,
            is_fresh: false,
            earlier: Earlier::default(),
            next: ListWriter::new(&HeldList::default()),
            former: FormerValues::default(),
            learned: Vec::new(),
            json: Vec::new(),
            counts: Counts::default(),
        }
    }

    /// Reads what the snapshot holds, and charges for keeping that in memory.
    pub fn with_holds_of(self, snapshot: &mut Snapshot, is_fresh: bool, meter: &Meter) -> Result<Gate<'a>> {
        let list = std::mem::take(&mut snapshot.head.held);
        let buffers =
            if list.groups.is_empty() && !self.expected.holds_scan() { 0 } else { ListWriter::MEMORY };
        meter.holds(2 * Earlier::memory(&list) + FormerValues::memory(snapshot) + buffers)?;
        Ok(Gate {
            seed: snapshot.head.seed,
            is_fresh,
            next: ListWriter::new(&list),
            earlier: Earlier::read(list, snapshot.blocks)?,
            former: FormerValues::read(snapshot, self.now)?,
            ..self
        })
    }

    /// Whether any change was held when the scan began.
    pub fn had_holds(&self) -> bool {
        !self.earlier.is_empty()
    }

    /// The terms on which the removal of this key was held when the scan began.
    pub fn held_removal(&self, key: &str) -> Option<&Terms> {
        self.earlier.find(cause_of(self.seed, key, Op::Removed)).map(|(terms, _)| terms)
    }

    /// Whether a removal that was held on these terms has now waited for `hold_for`.
    pub fn has_waited(&self, earlier: &Terms, hold_for: Option<Span>) -> bool {
        self.is_fresh && Terms { hold_for, ..earlier.clone() }.is_due(self.now)
    }

    /// Takes a change, and returns whether it was sent.
    #[inline]
    pub fn pass(
        &mut self,
        change: Change,
        objection: Option<Objection>,
        entry_hashes: impl FnOnce() -> Option<EntryHashes>,
        blocks: &mut dyn Blocks,
    ) -> Result<bool> {
        let is_plain = objection.is_none_or(|objection| objection.scope == HoldScope::Scan);
        if is_plain && self.earlier.is_empty() && !self.expected.holds_scan() {
            return self.send(change);
        }
        self.judge(change, objection, entry_hashes(), blocks)
    }

    #[inline]
    fn send(&mut self, change: Change) -> Result<bool> {
        match &mut self.backlog {
            Some(backlog) => backlog.write(change),
            None => self.changes.write(change),
        }
        .map(|()| true)
    }

    fn judge(
        &mut self,
        change: Change,
        objection: Option<Objection>,
        entry_hashes: Option<EntryHashes>,
        blocks: &mut dyn Blocks,
    ) -> Result<bool> {
        let content = content_of(self.seed, &change);
        let cause = match objection.and_then(|objection| objection.cause) {
            Some(cause) => cause,
            None if change.op == Some(Op::Updated) => content,
            None => cause_of_key(self.seed, &change),
        };
        let former = match (change.op, objection) {
            (Some(Op::Removed), _) => &[self.former.of_record(change.key)],
            (Some(Op::Added), _) => &[self.former.of_absence(change.key)][..],
            (_, Some(objection)) => objection.former,
            (_, None) => &[],
        };
        let earlier = self.earlier.find(cause);
        let was = earlier.map(|(terms, _)| terms.scope);
        let Some(terms) = self.terms(change.op, objection, earlier, content) else {
            self.learned.extend(former.iter().filter(|_| was.is_some()));
            self.counts.released += u64::from(was == Some(HoldScope::Removals));
            self.counts.records_released += u64::from(was == Some(HoldScope::Record));
            return self.send(change);
        };
        self.counts.newly_held += u64::from(terms.scope == HoldScope::Removals && was != Some(terms.scope));
        self.counts.records_newly_held +=
            u64::from(terms.scope == HoldScope::Record && was != Some(terms.scope));
        self.counts.has_new_values |= terms.version == self.version;
        self.json.clear();
        change.write_json(&mut self.json);
        let item = HeldChange { json: &self.json, cause, content, former, entry_hashes };
        self.next.add(change.key, item, &terms, blocks).map(|()| false)
    }

    /// The terms on which a change is held, or `None` if it may be sent.
    fn terms(
        &self,
        op: Option<Op>,
        objection: Option<Objection>,
        earlier: Option<(&Terms, u64)>,
        content: u64,
    ) -> Option<Terms> {
        let (scope, finding, is_counted, hold_for) = match (objection, earlier) {
            // The removals that `max_removed` holds are reported as such, even in a held scan.
            (Some(it), _) if it.scope == HoldScope::Removals => (it.scope, it.finding, true, it.hold_for),
            (Some(it), _) if self.labels.contains(it.finding) => {
                (HoldScope::Scan, it.finding, true, it.hold_for)
            }
            _ if self.expected.holds_scan() => {
                let counts = |on| {
                    on == GuardKind::Replaced && op != Some(Op::Updated)
                        || on == GuardKind::Shrink && op == Some(Op::Removed)
                };
                let counting = self.expected.findings.iter().position(|finding| counts(finding.on));
                (HoldScope::Scan, &self.labels[counting.unwrap_or(0)], counting.is_some(), None)
            }
            (Some(it), _) if it.scope == HoldScope::Record => (it.scope, it.finding, true, it.hold_for),
            (_, Some((terms, _))) if terms.is_pinned => {
                let scope = if terms.scope == HoldScope::Scan { HoldScope::Record } else { terms.scope };
                (scope, &terms.finding, terms.is_counted, terms.hold_for)
            }
            // A `partial` feed that repeats a held value has not confirmed it, so the change stays held.
            (_, Some((terms, _))) if terms.is_counted && self.earlier.list.mode == Some(Mode::Partial) => {
                (terms.scope, &terms.finding, true, terms.hold_for)
            }
            _ => return None,
        };
        let terms = Terms {
            scope,
            finding: finding.clone(),
            is_counted,
            version: earlier
                .filter(|(_, it)| *it == content)
                .map_or(self.version, |(terms, _)| terms.version),
            since: earlier.map_or(self.now, |(terms, _)| terms.since),
            hold_for,
            is_rejected: earlier.is_some_and(|(terms, _)| terms.is_rejected),
            is_pinned: earlier.is_some_and(|(terms, _)| terms.is_pinned),
        };
        let may_end = !self.expected.holds_scan() && (self.is_fresh || op != Some(Op::Removed));
        (!(may_end && earlier.is_some() && terms.is_due(self.now))).then_some(terms)
    }

    /// Goes through the earlier changes whose keys the scan said nothing about. They stay held, unless their time is up.
    /// For those of a held scan, `has_waited` says that.
    pub fn carry_over(
        &mut self,
        mode: Mode,
        is_unmentioned: impl Fn(&Snapshot, &str, &Terms) -> bool,
        has_waited: impl Fn(&Terms) -> bool,
        snapshot: &mut Snapshot,
        report: &mut Report,
    ) -> Result<()> {
        let list = &self.earlier.list;
        if list.is_rekey || list.mode != Some(mode) {
            return Ok(());
        }
        let mut reader = ListReader::new(list);
        let mut releaser = Releaser::default();
        let mut key = String::new();
        while let Some((item, _, terms)) = reader.next(snapshot.blocks)? {
            let change = item.change(&mut key)?;
            if !is_unmentioned(snapshot, change.key, terms) {
                continue;
            }
            let is_due = match terms.scope {
                HoldScope::Scan => has_waited(terms),
                HoldScope::Record | HoldScope::Removals => terms.is_due(self.now),
            };
            // A full feed must show that it still makes the change.
            if is_due && mode != Mode::Full && !self.expected.holds_scan() {
                self.learned.extend(item.former);
                self.counts.released += u64::from(terms.scope == HoldScope::Removals);
                self.counts.records_released += u64::from(terms.scope == HoldScope::Record);
                releaser.release(change, item, snapshot, self.changes, report)?;
            } else {
                self.next.add(change.key, item, terms, snapshot.blocks)?;
            }
        }
        withdrawals::remember(&mut snapshot.index, &releaser.withdrawn);
        Ok(())
    }

    /// Stores what is held now in the snapshot's head, and counts it in `report`.
    pub fn close(self, mode: Mode, snapshot: &mut Snapshot, report: &mut Report) -> Result<()> {
        let Gate { next, former, learned, counts, now, expected, .. } = self;
        let mode = Some(mode).filter(|_| !next.is_empty());
        snapshot.head.held = HeldList { mode, ..next.finish(snapshot.blocks, &mut snapshot.dropped)? };
        if !expected.holds_scan() {
            former.save_with(learned, snapshot, now)?;
        }
        report.newly_held = counts.newly_held;
        report.released = counts.released;
        report.records_newly_held = counts.records_newly_held;
        report.records_released = counts.records_released;
        report.holds_new_values = counts.has_new_values;
        super::report_holds(&snapshot.head.held, report);
        Ok(())
    }
}

/// The cause of a held addition or removal.
pub fn cause_of_key(seed: u64, change: &Change) -> u64 {
    cause_of(seed, change.key, change.op.unwrap_or(Op::Added))
}

fn cause_of(seed: u64, key: &str, op: Op) -> u64 {
    XxHash3_64::oneshot_with_seed(seed.wrapping_add(op as u64), key.as_bytes())
}

pub fn content_of(seed: u64, change: &Change) -> u64 {
    let parts = [change.record, change.entry.unwrap_or_default()];
    parts.iter().fold(cause_of_key(seed, change), |seed, part| XxHash3_64::oneshot_with_seed(seed, part))
}
