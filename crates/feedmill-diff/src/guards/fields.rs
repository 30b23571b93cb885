//! The guards that watch a field's value: `lost`, `jump` and `change`.

use feedmill_model::{Guard, GuardFinding, GuardKind, GuardSample, clip};
use feedmill_read::FieldFinder;
use feedmill_shape::{Field, TEXT, canonical, eq_ignore_case};
use serde_json::Value;

use super::{SAMPLES, Tripped};
use crate::counter::shown_key;
use crate::json::{RawFields, unquote, value_length};

/// Makes up for binary fractions, so that 0.1 to 0.3 is a factor of 3.
const TOLERANCE: f64 = 1.0 + 1e-9;
const SAMPLE_LENGTH: usize = 200;

/// Counts the records that each guard objects to.
pub struct FieldGuards<'a> {
    /// The counters for fields of the record itself.
    plain: Vec<Counter<'a>>,
    /// The counters for paths, which take parsing both versions of a record.
    nested: Vec<(Field, Counter<'a>)>,
    finder: FieldFinder,
}

struct Counter<'a> {
    guard: &'a Guard,
    field: &'a str,
    /// The guard's `to`, as text.
    to: Option<String>,
    decimal: Option<char>,
    count: u64,
    samples: Vec<GuardSample>,
}

impl<'a> FieldGuards<'a> {
    /// `decimal` is the feed's decimal separator, if it is set.
    pub fn new(guards: &'a [Guard], decimal: Option<char>) -> FieldGuards<'a> {
        let (mut plain, mut nested) = (Vec::new(), Vec::new());
        for guard in guards {
            let to = guard.to.as_ref().map(|to| to.as_str().map_or_else(|| to.to_string(), str::to_owned));
            for name in guard.fields() {
                let (field, to) = (Field::new(name), to.clone());
                let counter =
                    Counter { guard, field: name.trim(), to, decimal, count: 0, samples: Vec::new() };
                if field.is_plain() { plain.push(counter) } else { nested.push((field, counter)) }
            }
        }
        FieldGuards { plain, nested, finder: FieldFinder::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.plain.is_empty() && self.nested.is_empty()
    }

    /// Takes one changed field of a record, with its name and both values as JSON.
    #[inline]
    pub fn field_changed(&mut self, key: &str, name: &[u8], before: &[u8], after: &[u8]) {
        let Some(name) = unquote(name) else { return };
        for counter in self.plain.iter_mut().filter(|counter| eq_ignore_case(counter.field, &name)) {
            counter.take(key, before, after);
        }
    }

    /// Takes both versions of a changed record.
    #[inline]
    pub fn record_changed(&mut self, key: &str, old: &[u8], new: &[u8]) {
        for (field, counter) in &mut self.nested {
            let (before, after) = (self.finder.find(field, old), self.finder.find(field, new));
            if before != after {
                counter.take(key, &before, &after);
            }
        }
    }

    /// The findings of the guards that trip, in a feed with this many `stored` records.
    pub fn tripped(self, stored: u64) -> impl Iterator<Item = Tripped> {
        let counters = self.plain.into_iter().chain(self.nested.into_iter().map(|(_, counter)| counter));
        counters.filter(move |counter| counter.guard.trips(counter.count, stored)).map(move |counter| {
            let Counter { guard, field, count, samples, .. } = counter;
            (GuardFinding { samples, ..GuardFinding::new(guard, Some(field), count, stored) }, guard.hold_for)
        })
    }
}

impl Counter<'_> {
    /// Takes two values that differ.
    fn take(&mut self, key: &str, before: &[u8], after: &[u8]) {
        let counts = match (self.guard.on, &self.to) {
            (GuardKind::Lost, _) => has_value(before) && !has_value(after),
            (GuardKind::Jump, _) => self.is_jump(before, after).unwrap_or(false),
            (_, Some(to)) => is_text(after, to) && !is_text(before, to),
            (_, None) => has_value(before) && has_value(after),
        };
        if counts {
            self.count += 1;
            if self.samples.len() < SAMPLES {
                self.samples.push(GuardSample {
                    key: shown_key(key),
                    previous: shown(before),
                    value: shown(after),
                });
            }
        }
    }

    /// A rise from 0 is no jump, since that is how stock comes back.
    fn is_jump(&self, before: &[u8], after: &[u8]) -> Option<bool> {
        let (before, after) = (self.number(before)?.abs(), self.number(after)?.abs());
        Some(before > 0.0 && before.max(after) * TOLERANCE >= before.min(after) * self.guard.factor())
    }

    fn number(&self, json: &[u8]) -> Option<f64> {
        let json = scalar(json);
        let (text, decimal) = match unquote(json) {
            Some(text) => (text, self.decimal),
            None => (str::from_utf8(json).ok()?.into(), None),
        };
        let plain = text.parse().ok().filter(|number: &f64| number.is_finite() && decimal != Some(','));
        plain.or_else(|| canonical(&text, decimal).ok()?.parse().ok())
    }
}

fn has_value(json: &[u8]) -> bool {
    !matches!(json, b"null" | b"\"\"" | b"[]" | b"{}")
}

/// Whether a value is this text, in any letter case, or the number or boolean that it spells.
fn is_text(json: &[u8], text: &str) -> bool {
    let json = scalar(json);
    unquote(json).map_or(json == text.as_bytes(), |value| eq_ignore_case(&value, text))
}

/// The first item of a list, and the text of an element that also has attributes.
fn scalar(json: &[u8]) -> &[u8] {
    let json = json.strip_prefix(b"[").map_or(json, |items| &items[..value_length(items)]);
    let text = RawFields::new(json).find(|(name, _)| unquote(name).is_some_and(|name| name == TEXT));
    text.map_or(json, |(_, value)| value)
}

/// A value for a sample, which is stored with the feed. A long one becomes the start of its text.
fn shown(json: &[u8]) -> Value {
    let text = |text: &str| clip(text, SAMPLE_LENGTH).replace('\0', "\u{fffd}").into();
    match unquote(json) {
        Some(value) => text(&value),
        None if json.len() <= SAMPLE_LENGTH => serde_json::from_slice(json).unwrap_or_default(),
        None => text(&String::from_utf8_lossy(json)),
    }
}
