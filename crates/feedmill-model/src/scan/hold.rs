//! What guards hold back, as a feed's state sums it up, and the ways in which that ends.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Guard, GuardKind, Span, Time};

/// The removals, or the changes of single records, that are held.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    /// How many keys are held.
    pub keys: u64,
    /// When the longest-held change was first held.
    pub since: Time,
    /// When time first releases one. None when only `approve` can.
    pub release_at: Option<Time>,
    /// Up to [`MAX_PROBLEMS`](crate::MAX_PROBLEMS) of the keys.
    pub sample: Vec<String>,
    /// For single records, each `finding` that holds some, with their `count`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Value>,
}

/// What one guard found in one field, or in the feed's keys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GuardFinding {
    /// The kind of guard.
    pub on: GuardKind,
    /// The field, unless the guard counts keys.
    pub field: Option<String>,
    /// The `factor` of a `jump`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub factor: Option<f64>,
    /// The `to` of a `change`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<Value>,
    /// The `over` of a `shrink`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub over: Option<Span>,
    /// How many records the guard counted.
    pub count: u64,
    /// How many records are stored. For `shrink`, it is their peak.
    pub records: u64,
    /// The first few of the counted records.
    pub samples: Vec<GuardSample>,
}

/// One record that a guard counted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GuardSample {
    /// The record's key.
    pub key: String,
    /// The value that the app has.
    pub previous: Value,
    /// The value in the held scan.
    pub value: Value,
}

impl GuardFinding {
    /// The finding of `guard`, without samples.
    pub fn new(guard: &Guard, field: Option<&str>, count: u64, records: u64) -> GuardFinding {
        GuardFinding {
            on: guard.on,
            field: field.map(str::to_owned),
            factor: (guard.on == GuardKind::Jump).then(|| guard.factor()),
            to: guard.to.clone(),
            over: (guard.on == GuardKind::Shrink).then(|| Span(guard.over())),
            count,
            records,
            samples: Vec::new(),
        }
    }

    /// The test alone, without its counts and samples, as a held change names it.
    pub fn label(&self) -> Value {
        let mut label = serde_json::to_value(self).expect("a finding has only text keys");
        if let Some(label) = label.as_object_mut() {
            label.retain(|name, _| !["count", "records", "samples"].contains(&name.as_str()));
        }
        label
    }

    /// Whether both come from the same test of the same field.
    pub fn is_like(&self, other: &GuardFinding) -> bool {
        (self.on, &self.field, self.factor, &self.to, self.over)
            == (other.on, &other.field, other.factor, &other.to, other.over)
    }
}

/// A finding, and what has been decided about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldFinding {
    /// The finding as the latest scan made it.
    #[serde(flatten)]
    pub finding: GuardFinding,
    /// The version of the `scan.held` message that first reported it.
    pub version: i64,
    /// When it was first found.
    pub since: Time,
    /// When its guard's `hold_for` ends.
    pub release_at: Option<Time>,
    /// Whether it was approved before its changes were stored. The next download passes if it finds just the same.
    pub approved: bool,
    /// Whether `reject` has ruled out its release by time.
    pub rejected: bool,
}

/// A scan whose changes are held.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScanHold {
    /// When the hold began.
    pub since: Time,
    /// How many changes are held. A hold that an older version stored has no count until the next scan.
    #[serde(default)]
    pub changes: Option<u64>,
    /// Whether a change of settings may have caused them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follows_settings: bool,
    /// Whether the scan would start the feed afresh.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_rekey: bool,
    /// What tripped. There is at least one.
    pub findings: Vec<HeldFinding>,
}

/// Why a scan is no longer held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ClearCause {
    /// A scan tripped no guard.
    Recovered,
    /// The findings were approved.
    Approved,
    /// The `hold_for` of every tripped guard has passed.
    Expired,
    /// The changes were rejected, and the feed will never repeat them.
    Rejected,
}

/// What the guards decide about a scan.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Verdict {
    /// No guard tripped.
    #[default]
    Passed,
    /// Guards tripped, and the scan goes through all the same.
    Released(ClearCause),
    /// None of the scan's changes may be sent.
    Held(ScanHold),
}

impl Verdict {
    /// Decides about the findings of a scan at `now`, each with its guard's `hold_for`. Time releases it only if
    /// it `has_waited`, which says that each change that they counted has been held for that long.
    pub fn new(
        tripped: Vec<(GuardFinding, Option<Span>)>,
        earlier: Option<&ScanHold>,
        now: Time,
        version: i64,
        has_waited: bool,
    ) -> Verdict {
        let hold = |(finding, hold_for): (GuardFinding, Option<Span>)| {
            let known = earlier.and_then(|hold| hold.find(&finding));
            let (version, since) = known.map_or((version, now), |known| (known.version, known.since));
            let is_as_seen = |known: &HeldFinding| {
                let samples = finding.on.counts_keys() || known.finding.samples == finding.samples;
                known.finding.count == finding.count && samples
            };
            let approved = known.is_some_and(|known| known.approved && is_as_seen(known));
            let rejected = known.is_some_and(|known| known.rejected);
            let release_at = hold_for.filter(|_| !rejected).map(|span| since + span.0);
            HeldFinding { finding, version, since, release_at, approved, rejected }
        };
        let mut findings: Vec<_> = tripped.into_iter().map(hold).collect();
        if findings.is_empty() {
            return Verdict::Passed;
        }
        let is_approved = findings.iter().any(|held| held.approved);
        let is_over = |held: &HeldFinding| held.approved || held.release_at.is_some_and(|at| at <= now);
        if findings.iter().all(is_over) && (is_approved || has_waited) {
            return Verdict::Released(if is_approved { ClearCause::Approved } else { ClearCause::Expired });
        }
        // An approval covers only the next download, so this scan has used it up.
        findings.iter_mut().for_each(|held| held.approved = false);
        let since = earlier.map_or(now, |hold| hold.since);
        Verdict::Held(ScanHold { since, changes: None, follows_settings: false, is_rekey: false, findings })
    }

    /// The hold, if the scan is held.
    pub fn hold(&self) -> Option<&ScanHold> {
        if let Verdict::Held(hold) = self { Some(hold) } else { None }
    }
}

impl ScanHold {
    /// When time releases the scan, if it can.
    pub fn release_at(&self) -> Option<Time> {
        self.findings.iter().map(|held| held.release_at).collect::<Option<Vec<_>>>()?.into_iter().max()
    }

    /// If time releases the scan at `now`, a change has waited for long enough if it was first held by this time.
    pub fn due_since(&self, now: Time) -> Option<Time> {
        self.release_at().filter(|at| *at <= now)?;
        self.findings.iter().filter_map(|held| Some(now - held.release_at?.since(held.since))).min()
    }

    /// Times the findings from `since`, when the oldest of their remaining changes was first held.
    pub fn restart(&mut self, since: Time) {
        for held in &mut self.findings {
            held.release_at = held.release_at.map(|at| since + at.since(held.since));
            held.since = since;
        }
    }

    /// The findings without what was decided about them.
    pub fn plain_findings(&self) -> Vec<GuardFinding> {
        self.findings.iter().map(|held| held.finding.clone()).collect()
    }

    /// The held finding that is like this one.
    pub fn find(&self, finding: &GuardFinding) -> Option<&HeldFinding> {
        self.findings.iter().find(|held| held.finding.is_like(finding))
    }

    /// Whether both hold the same set of findings, whatever their counts.
    pub fn is_like(&self, other: &ScanHold) -> bool {
        let covers =
            |a: &ScanHold, b: &ScanHold| b.findings.iter().all(|held| a.find(&held.finding).is_some());
        covers(self, other) && covers(other, self)
    }

    /// Approves or rejects the findings that were held by `version`. Returns whether there were any.
    pub fn decide(&mut self, version: i64, is_approved: bool) -> bool {
        let mut has_any = false;
        for held in self.findings.iter_mut().filter(|held| held.version <= version) {
            held.approved = is_approved;
            has_any = true;
            if !is_approved {
                held.rejected = true;
                held.release_at = None;
            }
        }
        has_any
    }
}
