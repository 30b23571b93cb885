//! Time releases a held scan change by change, so that a value that has only just appeared does not go with the others.

use feedmill_model::{HoldScope, ScanHold, Stats, Time, Verdict};
use serde_json::Value;

use super::decide::{Choice, release};
use crate::snapshot::{Head, HeldList, Terms};
use crate::{Blocks, Change, ChangeWriter, Context, Op, Report, Result};

/// The changes of a held scan that time releases.
pub struct Waited {
    since: Time,
    findings: Vec<Value>,
    /// Time never releases the loss of over half of a feed.
    keeps_removals: bool,
}

impl Waited {
    /// It is `None` unless the hold's time is up.
    pub fn new(hold: &ScanHold, now: Time, keeps_removals: bool) -> Option<Waited> {
        let findings = hold.findings.iter().map(|held| held.finding.label()).collect();
        Some(Waited { since: hold.due_since(now)?, findings, keeps_removals })
    }

    /// Whether a change on these terms has waited.
    pub fn covers(&self, terms: &Terms) -> bool {
        self.is_about(terms) && terms.since <= self.since && !terms.is_rejected && !terms.is_pinned
    }

    /// Whether every change that the findings count has waited.
    pub fn covers_all(&self, list: &HeldList) -> bool {
        self.counted(list).all(|terms| terms.since <= self.since)
    }

    /// Sends the changes that have waited, out of those that the scan of this `report` has just held.
    pub fn release(
        &self,
        cx: &Context,
        mut report: Report,
        blocks: &mut dyn Blocks,
        changes: &mut dyn ChangeWriter,
    ) -> Result<Report> {
        let head = report.head.take().expect("a held scan has a head");
        let choose = |change: &Change, terms: &Terms| {
            // Stored times have whole seconds, so only the version tells what this very scan has begun to hold.
            let is_kept =
                terms.version == cx.version || self.keeps_removals && change.op == Some(Op::Removed);
            if self.covers(terms) && !is_kept { Choice::Send } else { Choice::Keep }
        };
        let Report { head: next, dropped, stats, held_in_scan, .. } =
            release(cx, &head, &choose, blocks, changes)?;
        let head = next.unwrap_or(head);
        if let Verdict::Held(hold) = &mut report.verdict {
            let left = Head::decode(&head)?.held;
            hold.restart(
                self.counted(&left)
                    .map(|terms| terms.since)
                    .filter(|it| *it > self.since)
                    .min()
                    .unwrap_or(cx.now),
            );
            hold.changes = Some(held_in_scan);
        }
        report.dropped.extend(dropped);
        let Stats { stored, added, updated, removed, .. } = stats;
        let stats = Stats { stored, added, updated, removed, ..report.stats };
        Ok(Report { head: Some(head), stats, held_in_scan, ..report })
    }

    fn is_about(&self, terms: &Terms) -> bool {
        terms.scope == HoldScope::Scan && self.findings.contains(&terms.finding)
    }

    fn counted<'a>(&self, list: &'a HeldList) -> impl Iterator<Item = &'a Terms> {
        list.groups.iter().map(|group| &group.terms).filter(|terms| self.is_about(terms) && terms.is_counted)
    }
}
