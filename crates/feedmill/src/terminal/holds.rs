//! Held changes as a person needs to see them to decide: what tripped, how often, and examples.

use feedmill_model::{GuardFinding, GuardKind, GuardSample, Hold, ScanHold, clip};
use serde_json::Value;

use super::format::{VALUE_CHARS, count, counted, unquoted};
use super::streams::{say, warn};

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
        (GuardKind::Mapping, _) => format!("would get another {field}, which now comes from another field"),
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

/// Tells on standard error what is held and why. Returns whether anything is.
pub fn warn_of_holds(scan: Option<&ScanHold>, removals: Option<&Hold>, records: Option<&Hold>) -> bool {
    if let Some(hold) = scan {
        let until = hold.release_at().map(|at| format!(", or until a scan after {at}")).unwrap_or_default();
        warn(&format!("the scan is held until the feed recovers or is approved{until}"));
        finding_lines(&hold.plain_findings()).iter().for_each(|line| say(format!("  {line}")));
    }
    for (hold, noun) in [(removals, "removal"), (records, "record")] {
        let Some(hold) = hold else { continue };
        let until = hold.release_at.map_or("they are approved".to_owned(), |at| format!("a scan after {at}"));
        warn(&format!("{} held until {until}", counted(hold.keys, noun)));
        hold.findings
            .iter()
            .for_each(|finding| say(format!("  {} in {}", reason(finding), finding["count"])));
    }
    scan.is_some() || removals.is_some() || records.is_some()
}

/// The `finding` of a held change, in a word or two.
pub fn reason(finding: &Value) -> String {
    let words: Vec<_> = ["on", "field"].iter().filter_map(|name| finding[name].as_str()).collect();
    words.join(" ")
}

fn shown(value: &Value) -> String {
    match value {
        Value::Null => "(none)".to_owned(),
        value => clip(&unquoted(value), VALUE_CHARS),
    }
}
