//! One change as a line: JSON for programs, or `~ B2  price 9.90 → 8.50` for people.

use std::io::{self, Write};

use feedmill_model::{clip, printable};
use serde_json::value::RawValue;

use super::{Colour, Output, has_colour, paint};
use crate::view::Fields;

/// The most characters shown of a value, and of a whole added or removed record.
const VALUE_CHARS: usize = 48;
const RECORD_CHARS: usize = 96;
/// How much is kept before the place where two long values part.
const CONTEXT_CHARS: usize = 12;

#[derive(Clone, Copy)]
pub struct Printer {
    output: Output,
    has_colour: bool,
}

impl Printer {
    pub fn new(output: Output) -> Printer {
        Printer { output, has_colour: has_colour(&io::stdout()) }
    }

    /// Also takes a line of an export, which has no `op`.
    pub fn change(self, json: &[u8], out: &mut impl Write) -> io::Result<()> {
        match self.output {
            Output::Jsonl => out.write_all(json).and_then(|()| out.write_all(b"\n")),
            Output::Text => writeln!(out, "{}", self.describe(&serde_json::from_slice(json)?)),
        }
    }

    pub fn describe(self, change: &Fields) -> String {
        let paint = |text: &str, colour| paint(printable(text), colour, self.has_colour);
        let (key, record) = (text(change.get("key")).unwrap_or_default(), change.object("record"));
        let (sign, colour) = match text(change.get("op")).as_deref() {
            Some("added") => ("+ ", Colour::Green),
            Some("removed") => ("- ", Colour::Red),
            Some(_) => ("~ ", Colour::Yellow),
            None => ("", Colour::Bold),
        };
        let previous = change.object("previous");
        let details = if previous.0.is_empty() {
            let fields = record.0.iter().filter_map(|(name, value)| Some((name, text(Some(value))?)));
            let fields = fields.filter(|(_, value)| *value != key).take(RECORD_CHARS / 4);
            let fields: Vec<_> =
                fields.map(|(name, value)| format!("{name} {}", clip(&value, VALUE_CHARS))).collect();
            paint(&clip(&fields.join(", "), RECORD_CHARS), Colour::Dim)
        } else {
            let field = |(name, old): &(String, Box<RawValue>)| {
                let [old, new] = where_they_part([text(Some(old)), text(record.get(name))]);
                format!("{} {} → {}", printable(name), paint(&old, Colour::Red), paint(&new, Colour::Green))
            };
            previous.0.iter().map(field).collect::<Vec<_>>().join(", ")
        };
        format!("{}  {details}", paint(&format!("{sign}{key}"), colour))
    }
}

/// A string without its quotes, and any other value as JSON.
fn text(value: Option<&RawValue>) -> Option<String> {
    let json = value?.get();
    serde_json::from_str(json).unwrap_or_else(|_| Some(json.to_owned()))
}

/// Two values cut down to the part that differs.
fn where_they_part(values: [Option<String>; 2]) -> [String; 2] {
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
        Printer { output: Output::Text, has_colour: false }.describe(&serde_json::from_str(change).unwrap())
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
