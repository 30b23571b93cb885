//! A held scan as a person needs to see it to decide: what tripped, how often, and examples.

use feedmill_engine::query::ScanHoldView;
use feedmill_model::{GuardFinding, GuardKind, GuardSample, clip};
use serde_json::Value;

use super::format::{count, counted};
use super::streams::{hint, say, warn};

const VALUE_CHARS: usize = 48;

/// What one guard found, in one line.
pub fn finding(finding: &GuardFinding) -> String {
    let GuardFinding { on, field, factor, to, over, count: found, records, .. } = finding;
    let field = field.as_deref().unwrap_or_default();
    let share =
        format!("{} of {} ({}%)", count(*found), counted(*records, "record"), found * 100 / records.max(&1));
    let what = match (on, to) {
        (GuardKind::Lost, _) => format!("lost their {field}"),
        (GuardKind::Jump, _) => {
            format!("moved their {field} by a factor of {} or more", factor.unwrap_or_default())
        }
        (GuardKind::Change, Some(to)) => format!("changed their {field} to {}", shown(to)),
        (GuardKind::Change, None) => format!("changed their {field}"),
        (GuardKind::Replaced, _) => "were replaced under new keys".to_owned(),
        (GuardKind::Shrink, _) => {
            format!("would be gone within {}", over.map(|span| span.to_string()).unwrap_or_default())
        }
    };
    format!("{}: {share} {what}", on.as_str())
}

/// A line for each finding, each followed by its examples.
pub fn finding_lines(findings: &[GuardFinding]) -> Vec<String> {
    let lines = |found: &GuardFinding| {
        let example = |GuardSample { key, previous, value }: &GuardSample| match found.on.counts_keys() {
            true => format!("  {} → {}", shown(previous), shown(value)),
            false => format!("  {}  {} → {}", clip(key, VALUE_CHARS), shown(previous), shown(value)),
        };
        [finding(found)].into_iter().chain(found.samples.iter().map(example)).collect::<Vec<_>>()
    };
    findings.iter().flat_map(lines).collect()
}

/// Tells on standard error why a scan is held, and what the person can do.
pub fn warn_of_hold(id: &str, hold: &ScanHoldView) {
    let until = hold.release_at.map(|at| format!(", or until a scan after {at}")).unwrap_or_default();
    warn(&format!("the scan is held until the feed recovers or is approved{until}"));
    finding_lines(&hold.findings).iter().for_each(|line| say(format!("  {line}")));
    hint(&format!(
        "`feedmill scan {id} --dry-run --guards '[]'` shows every change, `feedmill approve {id}` sends them"
    ));
}

fn shown(value: &Value) -> String {
    match value {
        Value::Null => "(none)".to_owned(),
        Value::String(text) => clip(text, VALUE_CHARS),
        value => clip(&value.to_string(), VALUE_CHARS),
    }
}
