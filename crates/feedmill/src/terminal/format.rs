//! Numbers, times and tables as people read them.

use std::io::{self, Write};
use std::time::Duration;

use feedmill_model::{Outcome, Problem, Problems, Stats, Time, printable};
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

/// The most characters shown of one value of a record.
pub const VALUE_CHARS: usize = 48;
/// A wider cell does not widen its column further, so that one huge value cannot pad every row.
const MAX_COLUMN_WIDTH: usize = 600;

/// With thousands separated.
pub fn count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

pub fn size(bytes: u64) -> String {
    match bytes {
        0..1000 => format!("{bytes} B"),
        1000..1_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.1} MB", bytes as f64 / 1e6),
        _ => format!("{:.2} GB", bytes as f64 / 1e9),
    }
}

pub fn duration(time: Duration) -> String {
    match time.as_secs() {
        0 => format!("{} ms", time.as_millis()),
        1..10 => format!("{:.1} s", time.as_secs_f64()),
        seconds @ 10..120 => format!("{seconds} s"),
        seconds @ 120..7200 => format!("{} min", seconds / 60),
        seconds @ 7200..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// Such as `5 min ago` or `in 2 h`.
pub fn ago(time: Option<Time>, now: Time) -> String {
    match time {
        None => "-".to_owned(),
        Some(time) if time.0.abs_diff(now.0) < 2000 => "now".to_owned(),
        Some(time) if time < now => format!("{} ago", duration(now.since(time))),
        Some(time) => format!("in {}", duration(time.since(now))),
    }
}

/// A string as it is, and any other value as its JSON.
pub fn unquoted(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// What a scan found, in one line.
pub fn summary(outcome: Outcome, stats: &Stats) -> String {
    let mut changes = match outcome {
        Outcome::NotModified => "not modified".to_owned(),
        Outcome::Held if stats.held + stats.changes() == 0 => "held, so nothing was sent".to_owned(),
        _ if stats.changes() == 0 => "no changes".to_owned(),
        _ => format!(
            "{} added, {} updated, {} removed",
            count(stats.added),
            count(stats.updated),
            count(stats.removed)
        ),
    };
    let Stats { held, skipped, duplicates, filtered, rejected, .. } = *stats;
    let others = [
        (held, "held"),
        (skipped, "skipped"),
        (duplicates, "duplicate"),
        (filtered, "filtered"),
        (rejected, "rejected"),
    ];
    for (number, what) in others {
        if number > 0 {
            changes += &format!(", {} {what}", count(number));
        }
    }
    format!("{changes}; {}, {}", counted(stats.records, "record"), size(stats.bytes))
}

pub fn problem(problem: &Problem) -> String {
    let place = match (problem.line, &problem.part) {
        (Some(line), Some(part)) => format!("line {line} of {part:?}: "),
        (Some(line), None) => format!("line {line}: "),
        (None, _) => String::new(),
    };
    let subject = match (&problem.field, &problem.value) {
        (Some(field), Some(value)) => format!(" ({field}: {value:?})"),
        (Some(field), None) if problem.line.is_some() => format!(" ({field})"),
        _ => String::new(),
    };
    format!("{place}{}{subject}", problem.message)
}

/// The first example of each distinct problem, with a line that says how often it occurred.
pub fn distinct_problems(problems: &Problems) -> Vec<(&Problem, String)> {
    let is_alike = |a: &Problem, b: &Problem| {
        (&a.code, &a.message, &a.field, &a.hint) == (&b.code, &b.message, &b.field, &b.hint)
    };
    let mut lines: Vec<(&Problem, String)> = Vec::new();
    for sample in &problems.samples {
        if lines.iter().any(|(shown, _)| is_alike(shown, sample)) {
            continue;
        }
        let of_code = problems.samples.iter().filter(|other| other.code == sample.code).count() as u64;
        let alike = problems.samples.iter().filter(|other| is_alike(other, sample)).count() as u64;
        let total = problems.counts.get(&sample.code).copied().unwrap_or(of_code);
        // Only codes are counted, so problems that share one are known by their samples alone.
        let times = if alike == of_code { total } else { alike };
        let bound = if alike < of_code && of_code < total { "at least " } else { "" };
        let line = match times {
            0 | 1 => problem(sample),
            _ => format!("{bound}{}, such as {}", counted(times, "time"), problem(sample)),
        };
        lines.push((sample, line));
    }
    lines
}

/// Columns as wide as their widest cell. Cells may hold a feed's text.
pub fn table<const WIDTH: usize>(rows: &[[String; WIDTH]], out: &mut impl Write) -> io::Result<()> {
    let width = |column: usize| rows.iter().map(|row| printable(&row[column]).width()).max().unwrap_or(0);
    let widths: [usize; WIDTH] = std::array::from_fn(width);
    rows.iter().try_for_each(|row| {
        let pad = |(cell, width): (&String, usize)| {
            let cell = printable(cell);
            format!("{cell}{}", " ".repeat(width.min(MAX_COLUMN_WIDTH).saturating_sub(cell.width())))
        };
        writeln!(out, "{}", row.iter().zip(widths).map(pad).collect::<Vec<_>>().join("  ").trim_end())
    })
}

#[cfg(test)]
mod tests {
    use feedmill_model::{Problem, Problems};

    #[test]
    fn problems_that_share_a_code_keep_their_own_lines() {
        let bad =
            |field: &str| Problem { line: Some(2), field: Some(field.into()), ..Problem::new("bad", "odd") };
        let lines = |total: u64| {
            let problems = Problems {
                counts: [("bad".into(), total)].into(),
                samples: vec![bad("a"), bad("b"), bad("a")],
            };
            super::distinct_problems(&problems).into_iter().map(|(_, line)| line).collect::<Vec<_>>()
        };
        assert_eq!(lines(3), ["2 times, such as line 2: odd (a)", "line 2: odd (b)"]);
        assert_eq!(lines(50), ["at least 2 times, such as line 2: odd (a)", "line 2: odd (b)"]);
    }

    #[test]
    fn columns_line_up_beside_wide_and_combining_characters() {
        let rows = [["商品", "a"], ["e\u{301}", "b"], ["abc", "c"]];
        let mut out = Vec::new();
        super::table(&rows.map(|row| row.map(String::from)), &mut out).unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), "商品  a\ne\u{301}     b\nabc   c\n");
    }
}
