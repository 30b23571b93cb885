//! One change as a line: JSON for programs, or `~ B2  price 9.90 → 8.50` for people.

use std::collections::HashMap;
use std::io::{self, Write};

use feedmill_diff::{Change, Op, fields};
use feedmill_model::{clip, printable};

use super::format::VALUE_CHARS;
use super::streams::Output;
use super::style::{BOLD, DIM, GREEN, Painter, RED, YELLOW};

/// The most characters shown of a whole added or removed record.
const RECORD_CHARS: usize = 96;
/// How much is kept before the place where two long values start to differ.
const CONTEXT_CHARS: usize = 12;

#[derive(Clone, Copy)]
pub struct Printer {
    output: Output,
    painter: Painter,
}

impl Printer {
    pub fn new(output: Output) -> Printer {
        Printer { output, painter: Painter::for_stream(&io::stdout()) }
    }

    /// Prints a change that is stored as JSON, or a line of an export.
    pub fn print(self, json: &[u8], out: &mut dyn Write) -> io::Result<()> {
        match self.output {
            Output::Jsonl => out.write_all(json).and_then(|()| out.write_all(b"\n")),
            Output::Text => {
                let described = Change::parse(json, &mut String::new()).map(|change| self.describe(change));
                writeln!(out, "{}", described.ok_or(io::ErrorKind::InvalidData)?)
            }
        }
    }

    pub fn describe(self, change: Change<'_>) -> String {
        let paint = |text: &str, style| self.painter.paint(printable(text), style);
        let (sign, style) = match change.op {
            Some(Op::Added) => ("+ ", GREEN),
            Some(Op::Removed) => ("- ", RED),
            Some(Op::Updated) => ("~ ", YELLOW),
            None => ("", BOLD),
        };
        let details = match change.previous {
            None => {
                let fields = fields(change.record).filter_map(|(name, value)| Some((name, text(value)?)));
                let fields = fields.filter(|(_, value)| value != change.key).take(RECORD_CHARS / 4);
                let fields: Vec<_> =
                    fields.map(|(name, value)| format!("{name} {}", clip(&value, VALUE_CHARS))).collect();
                paint(&clip(&fields.join(", "), RECORD_CHARS), DIM)
            }
            Some(previous) => {
                let record: HashMap<_, _> = fields(change.record).collect();
                let fields = fields(previous).map(|(name, old)| {
                    let [old, new] =
                        differing_parts([text(old), record.get(&name).and_then(|new| text(new))]);
                    format!("{} {} → {}", printable(&name), paint(&old, RED), paint(&new, GREEN))
                });
                fields.collect::<Vec<_>>().join(", ")
            }
        };
        format!("{}  {details}", paint(&format!("{sign}{}", change.key), style))
    }
}

/// A JSON string without its quotes, `None` for `null`, and any other value as its JSON.
fn text(json: &[u8]) -> Option<String> {
    serde_json::from_slice(json).unwrap_or_else(|_| Some(String::from_utf8_lossy(json).into_owned()))
}

/// Two values cut down to the part that differs.
fn differing_parts(values: [Option<String>; 2]) -> [String; 2] {
    let [old, new] = values.each_ref().map(|value| value.as_deref().unwrap_or_default());
    let shared = old.chars().zip(new.chars()).take_while(|(old, new)| old == new).count();
    let skipped = if shared + CONTEXT_CHARS > VALUE_CHARS { shared - CONTEXT_CHARS } else { 0 };
    values.map(|value| match value {
        None => "(none)".to_owned(),
        Some(value) if skipped == 0 => clip(&value, VALUE_CHARS),
        Some(value) => format!("…{}", clip(&value.chars().skip(skipped).collect::<String>(), VALUE_CHARS)),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn line(change: &str) -> String {
        let printer = Printer { output: Output::Text, painter: Painter::default() };
        printer.describe(Change::parse(change.as_bytes(), &mut String::new()).unwrap())
    }

    #[test]
    fn an_update_shows_each_field_from_old_to_new() {
        let change = r#"{"op":"updated","key":"B2","record":{"price":8.50,"sale":"yes"},"previous":{"price":"9.90","sale":null}}"#;
        assert_eq!(line(change), "~ B2  price 9.90 → 8.50, sale (none) → yes");
    }

    #[test]
    fn a_long_value_shows_where_it_changed() {
        let long = |end: &str| format!("{}{end}", "é".repeat(500));
        let change =
            json!({"op": "updated", "key": "a", "record": {"t": long("x")}, "previous": {"t": long("")}});
        assert_eq!(line(&change.to_string()), "~ a  t …éééééééééééé → …ééééééééééééx");
    }

    #[test]
    fn a_feed_cannot_drive_the_terminal() {
        let bad = "a\x1b[2J\n\u{9b}";
        for previous in [json!({}), json!({bad: bad})] {
            let change = json!({"op": "added", "key": bad, "record": {bad: [bad], "b": format!("{bad}.")}, "previous": previous});
            assert!(!line(&change.to_string()).contains(char::is_control));
        }
    }
}
