//! Builds a product's `shipping` and `attributes`.

use super::product::{Product, as_text};
use crate::product::values::{pair, scalar};
use crate::record::names::split_prefix;
use crate::record::tree::{Span, Value};
use crate::text::number::{Amount, add_number};
use crate::words::Role;

const COUNTRY_NAMES: [&str; 1] = ["country"];
const SERVICE_NAMES: [&str; 3] = ["service", "DELIVERY_ID", "name"];
const PRICE_NAMES: [&str; 4] = ["price", "DELIVERY_PRICE", "cost", "@cost"];

impl Product<'_, '_> {
    pub fn shipping(&mut self, currency: Option<&'static str>) -> Value {
        self.take_rule("shipping", Role::Shipping);
        let Some(found) = self.values.all(Role::Shipping).first().copied() else { return Value::Empty };
        let start = self.tree.pending();
        for item in self.tree.items(found.value).collect::<Vec<_>>() {
            match self.tree.text_of(item).map(str::to_owned) {
                Some(text) => self.add_written_rates(&text, currency),
                None => {
                    let member = |names: &[&str]| {
                        let is_named =
                            |name: &str| names.iter().any(|it| split_prefix(name).1.eq_ignore_ascii_case(it));
                        let value = self.tree.fields(item).find(|(name, _)| is_named(name));
                        value.map_or(Value::Empty, |(_, value)| scalar(self.tree, value))
                    };
                    let price = self.format.read(self.tree, member(&PRICE_NAMES)).and_then(Result::ok);
                    let country = member(&COUNTRY_NAMES);
                    let service = member(&SERVICE_NAMES);
                    self.add_rate(as_text(country), as_text(service), price, currency);
                }
            }
        }
        self.tree.list(start)
    }

    /// Reads an amount, or rates such as `US:CA:Ground:9.99 USD,DE:::4,95 EUR`.
    fn add_written_rates(&mut self, text: &str, currency: Option<&'static str>) {
        let starts_rate = |(at, _): &(usize, &str)| !text[at + 1..].starts_with(|c: char| c.is_ascii_digit());
        let mut start = 0;
        for end in text.match_indices(',').filter(starts_rate).map(|(at, _)| at).chain([text.len()]) {
            let parts: Vec<_> = text[start..end].split(':').map(str::trim).collect();
            start = end + 1;
            let read =
                |at: usize| self.format.read_text(parts[at], self.format.decimal).ok().map(|it| (at, it));
            // Days may follow the price, and a postal code may precede it.
            let mut amounts = (0..parts.len()).filter_map(read);
            let with_currency = amounts.clone().find(|(_, it)| it.currency.is_some());
            let Some((at, price)) = with_currency.or_else(|| amounts.next_back()) else { continue };
            let country = self.tree.new_text(if at > 0 { parts[0] } else { "" });
            let service = self.tree.new_text(if at > 1 { parts[at - 1] } else { "" });
            self.add_rate(country, service, Some(price), currency);
        }
    }

    fn add_rate(
        &mut self,
        country: Value,
        service: Value,
        price: Option<Amount>,
        currency: Option<&'static str>,
    ) {
        let start = self.tree.pending();
        let code = price.and_then(|price| price.currency.or(currency));
        let price = price.map_or(Value::Empty, |price| add_number(self.tree, price.number));
        let code = self.tree.new_text(code.unwrap_or_default());
        for (name, value) in
            [("country", country), ("service", service), ("price", price), ("currency", code)]
        {
            let name = self.tree.add_text(name);
            self.tree.push(name, value);
        }
        let rate = self.tree.object(start);
        self.tree.push(Span::default(), rate);
    }

    pub fn attributes(&mut self) -> Value {
        self.take_rule("attributes", Role::Attributes);
        let start = self.tree.pending();
        for position in 0..self.values.all(Role::Attributes).len() {
            self.add_attributes(self.values.all(Role::Attributes)[position].value, true);
        }
        self.tree.object_with_lists(start)
    }

    /// Takes items that state a name and a value, or else the plain members of one object.
    fn add_attributes(&mut self, value: Value, is_outermost: bool) {
        for item in self.tree.items(value).collect::<Vec<_>>() {
            if let Some((Value::Text(name), value)) = pair(self.tree, item).map(|it| (it.name, it.value)) {
                let unit = self.tree.text_of(self.tree.get(item, "@unit")).map(str::to_owned);
                for value in self.tree.items(value).collect::<Vec<_>>() {
                    let value = as_text(scalar(self.tree, value));
                    let measured = self
                        .tree
                        .text_of(value)
                        .zip(unit.as_ref())
                        .map(|(text, unit)| format!("{text} {unit}"));
                    let value = measured.map_or(value, |text| self.tree.new_text(&text));
                    self.tree.push(name, value);
                }
            } else if let (Value::Object(span), true) = (item, is_outermost && item == value) {
                for index in span.range() {
                    let member = self.tree.members[index];
                    match member.value {
                        Value::Object(_) | Value::List(_) => self.add_attributes(member.value, false),
                        _ if self.tree.str(member.name).starts_with(['@', '#']) => {}
                        plain => self.tree.push(member.name, as_text(plain)),
                    }
                }
            }
        }
    }
}
