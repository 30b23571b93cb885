//! Sums up held changes for reports. The totals are counted as the changes are stored, so showing them reads none.

use feedmill_model::{Hold, HoldScope};
use twox_hash::XxHash3_64;

use crate::change::json::{RawFields, unquote};
use crate::report::HeldTotals;
use crate::snapshot::{Group, HeldList};
use crate::{Change, Op, Report};

const MAX_FIELDS: usize = 32;
const MAX_NAME_BYTES: usize = 200;

#[derive(Default)]
pub struct TotalsCounter {
    totals: HeldTotals,
    digest: u64,
    key: String,
}

impl TotalsCounter {
    pub fn add(&mut self, json: &[u8], is_rejected: bool) {
        let Some(change) = Change::parse(json, &mut self.key) else { return };
        let totals = &mut self.totals;
        self.digest = self.digest.wrapping_add(XxHash3_64::oneshot(json));
        totals.rejected += u64::from(is_rejected);
        *match change.op {
            Some(Op::Added) => &mut totals.added,
            Some(Op::Removed) => &mut totals.removed,
            _ => &mut totals.updated,
        } += 1;
        for name in change.previous.into_iter().flat_map(RawFields::new).filter_map(|(name, _)| unquote(name))
        {
            if let Some(count) = totals.fields.get_mut(&*name) {
                *count += 1;
            } else if totals.fields.len() < MAX_FIELDS && name.len() <= MAX_NAME_BYTES {
                totals.fields.insert(name.into_owned(), 1);
            }
        }
    }

    pub fn finish(self) -> HeldTotals {
        let digest = if self.digest == 0 { String::new() } else { format!("{:016x}", self.digest) };
        HeldTotals { digest, ..self.totals }
    }
}

/// Describes what is held in `report`.
pub fn report_holds(list: &HeldList, report: &mut Report) {
    let of = |scope| list.groups.iter().filter(move |group| group.terms.scope == scope);
    let hold = |scope, sample: &[String]| {
        Some(Hold {
            since: of(scope).map(|group| group.terms.since).min()?,
            keys: of(scope).map(|group| group.changes).sum(),
            release_at: of(scope).filter_map(|group| group.terms.release_at()).min(),
            sample: sample.to_vec(),
            findings: Vec::new(),
        })
    };
    let mut findings: Vec<(&serde_json::Value, u64)> = Vec::new();
    for Group { terms, changes } in of(HoldScope::Record) {
        match findings.iter_mut().find(|(finding, _)| **finding == terms.finding) {
            Some((_, count)) => *count += changes,
            None => findings.push((&terms.finding, *changes)),
        }
    }
    let with_count = |(finding, count): (&serde_json::Value, u64)| {
        let mut finding = finding.clone();
        finding["count"] = count.into();
        finding
    };
    let findings = findings.into_iter().map(with_count).collect();
    report.record_hold = hold(HoldScope::Record, &list.record_keys).map(|hold| Hold { findings, ..hold });
    report.hold = hold(HoldScope::Removals, &list.removal_keys);
    report.held_totals = list.totals.clone();
    report.held_in_scan = of(HoldScope::Scan).map(|group| group.changes).sum();
    report.stats.held = report.hold.as_ref().map_or(0, |hold| hold.keys);
}
