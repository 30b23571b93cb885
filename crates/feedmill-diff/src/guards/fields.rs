//! The guards that watch a field's value: `lost`, `jump` and `change`.

use std::collections::HashMap;

use feedmill_model::{Guard, GuardFinding, GuardKind, GuardSample, HoldScope, Mode, Settings, clip};
use feedmill_read::FieldFinder;
use feedmill_shape::words::{Name, Role};
use feedmill_shape::{Field, TEXT, canonical, eq_ignore_case};
use serde_json::Value;

use super::{SAMPLE_LENGTH, SAMPLES, Tripped};
use crate::change::json::{NULL, RawFields, unquote, value_length};
use crate::holds::{Expected, FormerValues, Objection};
use crate::matching::counter::shown_key;

/// Makes up for binary fractions, so that 0.1 to 0.3 is a factor of 3.
const TOLERANCE: f64 = 1.0 + 1e-9;
/// A feed whose field names never repeat must not fill the memory with them.
const MAX_KNOWN_NAMES: usize = 4096;
/// The least score of a name that means just the price. One with an unknown word in it scores less.
const PLAIN_PRICE_SCORE: i32 = 55;

/// Counts the records that each guard objects to.
pub struct FieldGuards<'a> {
    settings: &'a Settings,
    mode: Mode,
    expected: &'a Expected,
    counters: Vec<Counter>,
    /// The counters for each field name that has changed so far, which is still in its quotes.
    by_name: HashMap<Box<[u8]>, Vec<usize>>,
    /// The counters for paths, which take parsing both versions of a record.
    nested: Vec<(Field, usize)>,
    finder: FieldFinder,
    counted: Counted,
}

/// Both versions of a changed record.
#[derive(Clone, Copy)]
pub struct Versions<'a> {
    pub key: &'a str,
    pub old: &'a [u8],
    pub new: &'a [u8],
    pub former: &'a FormerValues,
}

/// What the guards have against the current record.
#[derive(Default)]
struct Counted {
    /// The counter that says best why the change would be held.
    counter: Option<usize>,
    /// The hashes of the counted fields' new values, and of their old ones.
    new: Vec<u64>,
    old: Vec<u64>,
}

struct Counter {
    guard: Guard,
    field: String,
    label: Value,
    /// Of the counters that count one record, the one with the highest rank speaks for it.
    rank: u8,
    /// The guard's `to`, as text.
    to: Option<String>,
    decimal: Option<char>,
    /// Whether it watches what the buyer pays, which is the price while there is no sale price.
    falls_back_to_price: bool,
    is_price: bool,
    count: u64,
    samples: Vec<GuardSample>,
}

impl<'a> FieldGuards<'a> {
    /// It is `None` if no guard can watch any field.
    pub fn new(settings: &'a Settings, mode: Mode, guards: &[Guard], expected: &'a Expected) -> Option<Self> {
        let mut fields = FieldGuards {
            settings,
            mode,
            expected,
            counters: Vec::new(),
            by_name: HashMap::new(),
            nested: Vec::new(),
            finder: FieldFinder::default(),
            counted: Counted::default(),
        };
        guards.iter().for_each(|guard| fields.add(guard));
        let paths = fields.counters.iter().map(|counter| Field::new(&counter.field)).zip(0..);
        fields.nested = paths.filter(|(field, _)| !field.is_plain()).collect();
        (!fields.counters.is_empty() || !settings.price_guards(mode, "price").is_empty()).then_some(fields)
    }

    fn add(&mut self, guard: &Guard) {
        for name in guard.fields().iter().map(|name| name.trim()) {
            let finding = GuardFinding::new(guard, Some(name), 0, 0);
            let holds_records = guard.hold() == HoldScope::Record;
            let is_expected = !holds_records && self.expected.findings.iter().any(|it| it.is_like(&finding));
            self.counters.push(Counter {
                guard: guard.clone(),
                field: name.to_owned(),
                label: finding.label(),
                rank: 2 * u8::from(is_expected) + u8::from(holds_records),
                to: guard.to.as_ref().map(|to| to.as_str().map_or_else(|| to.to_string(), str::to_owned)),
                decimal: self.settings.decimal.as_ref().and_then(|separator| separator.chars().next()),
                falls_back_to_price: self.settings.has_product_shape()
                    && guard.on == GuardKind::Jump
                    && name == "sale_price",
                is_price: !self.settings.has_product_shape() && is_plainly_price(name),
                count: 0,
                samples: Vec::new(),
            });
        }
    }

    /// Starts on a changed record.
    #[inline]
    pub fn record_changed(&mut self, record: Versions) {
        self.counted.counter = None;
        for index in 0..self.nested.len() {
            let (field, counter) = &self.nested[index];
            let before = self.finder.find(field, record.old);
            let after = self.finder.find(field, record.new);
            if before != after {
                self.counted.take(&mut self.counters, *counter, record, &before, &after);
            }
        }
    }

    /// Takes one changed field of that record, with its name and both values as JSON.
    #[inline]
    pub fn field_changed(&mut self, record: Versions, name: &[u8], before: &[u8], after: &[u8]) {
        let found;
        let watching = match self.by_name.get(name) {
            Some(known) => known,
            None => {
                found = self.find_counters(name);
                &found
            }
        };
        for counter in watching {
            self.counted.take(&mut self.counters, *counter, record, before, after);
        }
    }

    fn find_counters(&mut self, quoted: &[u8]) -> Vec<usize> {
        let name = unquote(quoted).unwrap_or_default();
        if self.by_name.len() < MAX_KNOWN_NAMES
            && !self.settings.has_product_shape()
            && is_plainly_price(&name)
        {
            let is_new = |guard: &Guard| {
                let is_same = |it: &Counter| {
                    it.guard.on == guard.on
                        && it.guard.hold() == guard.hold()
                        && eq_ignore_case(&it.field, &name)
                };
                !self.counters.iter().any(is_same)
            };
            let guards: Vec<_> =
                self.settings.price_guards(self.mode, &name).into_iter().filter(is_new).collect();
            guards.iter().for_each(|guard| self.add(guard));
        }
        let is_nested = |counter: &usize| self.nested.iter().any(|(_, nested)| nested == counter);
        let named =
            (0..self.counters.len()).filter(|counter| eq_ignore_case(&self.counters[*counter].field, &name));
        let found: Vec<_> = named.filter(|counter| !is_nested(counter)).collect();
        if self.by_name.len() < MAX_KNOWN_NAMES {
            self.by_name.insert(quoted.into(), found.clone());
        }
        found
    }

    /// The counter that speaks for the current record, if any has counted it.
    pub fn counted_by(&self) -> Option<usize> {
        self.counted.counter
    }

    /// What speaks against the change of the current record.
    #[inline]
    pub fn objection(&self) -> Option<Objection<'_>> {
        let objection = self.objection_of(self.counted.counter?);
        // In a held scan, any other field in doubt has a finding with a clock of its own.
        let in_doubt = if objection.scope == HoldScope::Scan { 1 } else { usize::MAX };
        let cause = self.counted.new.iter().take(in_doubt).fold(0, |sum: u64, hash| sum.wrapping_add(*hash));
        Some(Objection { cause: Some(cause), former: &self.counted.old, ..objection })
    }

    /// What a counter has against the removal of a record that it counted, and that a rule has then dropped.
    pub fn objection_of(&self, counter: usize) -> Objection<'_> {
        let Counter { guard, label, .. } = &self.counters[counter];
        Objection { finding: label, scope: guard.hold(), hold_for: guard.hold_for, cause: None, former: &[] }
    }

    /// The findings that hold the scan, in a feed with this many `stored` records, of which the scan `read` so many.
    pub fn tripped(&self, stored: u64, read: u64) -> impl Iterator<Item = Tripped> {
        self.counters.iter().filter(|it| it.guard.hold() == HoldScope::Scan).filter_map(move |counter| {
            let Counter { guard, field, count, samples, .. } = counter;
            let records = match guard.trips(*count, stored) {
                true => stored,
                false if guard.on != GuardKind::Change && guard.trips_for_nearly_all(*count, read) => read,
                false => return None,
            };
            let finding = GuardFinding::new(guard, Some(field), *count, records);
            Some((GuardFinding { samples: samples.clone(), ..finding }, guard.hold_for))
        })
    }
}

impl Counted {
    /// Shows a counter two values that differ.
    fn take(
        &mut self,
        counters: &mut [Counter],
        index: usize,
        record: Versions,
        before: &[u8],
        after: &[u8],
    ) {
        let counter = &mut counters[index];
        let Some(shown_values) = counter.objects_to(record, before, after) else { return };
        let [old, new] =
            [before, after].map(|value| record.former.of_value(record.key, &counter.field, value));
        if record.former.has(new) {
            return;
        }
        counter.count += 1;
        if counter.samples.len() < SAMPLES {
            let [previous, value] = shown_values.map(shown);
            counter.samples.push(GuardSample { key: shown_key(record.key), previous, value });
        }
        if self.counter.is_none() {
            self.new.clear();
            self.old.clear();
        }
        if !self.new.contains(&new) {
            self.new.push(new);
            self.old.push(old);
        }
        if self.counter.is_none_or(|best| counters[best].rank < counters[index].rank) {
            self.counter = Some(index);
        }
    }
}

impl Counter {
    /// The two values that the guard has compared, if it counts their difference.
    fn objects_to<'a>(
        &self,
        record: Versions<'a>,
        before: &'a [u8],
        after: &'a [u8],
    ) -> Option<[&'a [u8]; 2]> {
        let [before, after] =
            if self.falls_back_to_price { paid(record, before, after)? } else { [before, after] };
        let counts = match (self.guard.on, &self.to) {
            (GuardKind::Lost, _) => {
                has_value(before) && !has_value(after) || self.has_lost_price(before, after)
            }
            (GuardKind::Jump, _) => self.is_jump(before, after).unwrap_or(false),
            (_, Some(to)) => is_text(after, to) && !is_text(before, to),
            (_, None) => has_value(before) && has_value(after),
        };
        counts.then_some([before, after])
    }

    /// A text such as `#N/A` is no price.
    fn has_lost_price(&self, before: &[u8], after: &[u8]) -> bool {
        self.is_price && !after.iter().any(u8::is_ascii_digit) && self.number(before).is_some()
    }

    /// A rise from 0 is no jump, since that is how stock comes back.
    fn is_jump(&self, before: &[u8], after: &[u8]) -> Option<bool> {
        let before = self.number(before)?.abs();
        let after = self.number(after)?.abs();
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

/// What the buyer paid and pays, given both sale prices. A sale that just ends brings back a price that the app has.
fn paid<'a>(record: Versions<'a>, before: &'a [u8], after: &'a [u8]) -> Option<[&'a [u8]; 2]> {
    let price =
        |record| RawFields::new(record).find(|(name, _)| *name == br#""price""#).map(|(_, value)| value);
    match (before, after) {
        (NULL, _) => Some([price(record.old)?, after]),
        (_, NULL) => Some([before, price(record.new).filter(|new| Some(*new) != price(record.old))?]),
        _ => Some([before, after]),
    }
}

/// Whether a field is what a product costs, and not a price that may come and go, such as that of a sale.
fn is_plainly_price(name: &str) -> bool {
    Name::new(name).score(Role::Price) >= Some(PLAIN_PRICE_SCORE)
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
