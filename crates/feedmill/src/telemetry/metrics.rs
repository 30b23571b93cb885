//! The running totals of this process, for Prometheus.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use feedmill_engine::scan::TaskResult;
use feedmill_model::{Code, GuardKind, Outcome, Time};
use feedmill_store::Task;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::activity::Activity;

const STAGES: [&str; 6] = ["late", "download", "wait", "process", "commit", "deliver"];
const OPS: [&str; 3] = ["added", "updated", "removed"];
/// The histogram's buckets in seconds, which range from a 304 on a warm connection to a feed that is an hour late.
const BOUNDS: [f64; 13] = [0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0, 3600.0];

type Label = [(&'static str, &'static str); 1];

pub struct Metrics {
    pub started_at: Time,
    stages: Family<Label, Histogram, fn() -> Histogram>,
    outcomes: Family<Label, Counter>,
    errors: Family<Label, Counter>,
    changes: Family<Label, Counter>,
    findings: Family<Label, Counter>,
    bytes: Counter,
    delivered: Counter,
    activity: Mutex<Activity>,
}

impl Metrics {
    pub fn new(started_at: Time) -> Metrics {
        let metrics = Metrics {
            started_at,
            stages: Family::new_with_constructor(|| Histogram::new(BOUNDS)),
            outcomes: Family::default(),
            errors: Family::default(),
            changes: Family::default(),
            findings: Family::default(),
            bytes: Counter::default(),
            delivered: Counter::default(),
            activity: Mutex::default(),
        };
        // Prometheus sees no increase in a series that first appears at 1.
        STAGES.iter().for_each(|stage| drop(metrics.stages.get_or_create(&[("stage", stage)])));
        OPS.iter().for_each(|op| count(&metrics.changes, ("op", op), 0));
        Outcome::ALL.iter().for_each(|outcome| count(&metrics.outcomes, ("outcome", outcome.as_str()), 0));
        GuardKind::ALL.iter().for_each(|on| count(&metrics.findings, ("on", on.as_str()), 0));
        Code::ALL.iter().for_each(|code| count(&metrics.errors, ("code", code.as_str()), 0));
        metrics
    }

    pub fn finished(&self, done: &TaskResult, now: Time) {
        let outcome = done.scan.outcome;
        let stats = done.scan.stats;
        for (op, changes) in OPS.into_iter().zip([stats.added, stats.updated, stats.removed]) {
            count(&self.changes, ("op", op), changes);
        }
        if done.task != Task::Scan {
            return;
        }
        let code = done.scan.error.as_ref().map(|error| error.code);
        count(&self.outcomes, ("outcome", outcome.as_str()), 1);
        code.iter().for_each(|code| count(&self.errors, ("code", code.as_str()), 1));
        for held in done.scan_hold.iter().filter(|_| outcome == Outcome::Held).flat_map(|hold| &hold.findings)
        {
            count(&self.findings, ("on", held.finding.on.as_str()), 1);
        }
        self.bytes.inc_by(stats.bytes);
        self.time("late", Duration::from_millis(stats.late_ms));
        self.time("download", Duration::from_millis(stats.download_ms));
        // A scan without a body never reaches these, and its zeros would hide the scans that do.
        if stats.bytes > 0 {
            self.time("wait", Duration::from_millis(stats.wait_ms));
            self.time("process", Duration::from_millis(stats.process_ms));
        }
        if done.committed.is_some() {
            self.time("commit", done.commit_time);
        }

        self.activity.lock().unwrap_or_else(PoisonError::into_inner).add(done, now);
    }

    /// Counts a scan that failed so that not even its failure could be committed.
    pub fn discarded(&self, code: Code) {
        count(&self.outcomes, ("outcome", Outcome::Failed.as_str()), 1);
        count(&self.errors, ("code", code.as_str()), 1);
    }

    #[cfg(test)]
    pub fn scans(&self, outcome: Outcome) -> u64 {
        self.outcomes.get_or_create(&[("outcome", outcome.as_str())]).get()
    }

    /// Records one push to the sink.
    pub fn delivered(&self, messages: u64, time: Duration) {
        self.delivered.inc_by(messages);
        self.time("deliver", time);
    }

    pub fn activity(&self, now: Time) -> Activity {
        self.activity.lock().unwrap_or_else(PoisonError::into_inner).as_of(now)
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register("stage_seconds", "Time spent in each stage", self.stages.clone());
        registry.register("scans", "Scans by outcome", self.outcomes.clone());
        registry.register("scan_failures", "Failed scans by error code", self.errors.clone());
        registry.register("changes", "Changes committed", self.changes.clone());
        registry.register("guard_findings", "Findings of held scans, by guard", self.findings.clone());
        registry.register("downloaded_bytes", "Bytes of feeds, as downloaded", self.bytes.clone());
        registry.register("delivered_messages", "Messages that the sink took", self.delivered.clone());
    }

    fn time(&self, stage: &'static str, time: Duration) {
        self.stages.get_or_create(&[("stage", stage)]).observe(time.as_secs_f64());
    }
}

fn count(family: &Family<Label, Counter>, label: (&'static str, &'static str), by: u64) {
    family.get_or_create(&[label]).inc_by(by);
}

/// The resident memory of this process, which is known on Linux only.
pub fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next())?;
    Some(kibibytes.parse::<u64>().ok()? << 10)
}
