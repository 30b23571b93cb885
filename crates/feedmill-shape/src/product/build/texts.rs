//! Builds a product's texts, codes and images.

use std::borrow::Cow;

use super::product::{Product, as_text};
use crate::product::dialect::Dialect;
use crate::product::input::Input;
use crate::product::values::{links, scalar};
use crate::record::problem::ProblemKind;
use crate::record::tree::{Span, Value};
use crate::text::barcode::{Barcode, barcode};
use crate::text::html::plain_text;
use crate::words::Role;

/// The most images that are compared with each other to drop repeats.
const MAX_COMPARED_IMAGES: usize = 100;

impl Product<'_, '_> {
    /// WooCommerce writes a parent's id as `id:123`, and as 0 if there is none.
    pub fn group(&mut self) -> Value {
        let Value::Text(span) = self.text(Role::Group) else { return Value::Empty };
        match self.tree.str(span) {
            "0" => Value::Empty,
            text => {
                self.tree.trimmed(span.range().end - text.trim_start_matches("id:").len()..span.range().end)
            }
        }
    }

    pub fn title(&mut self) -> Value {
        let title = self.unescaped(Role::Title);
        let parts = self.values.all(Role::TitleParts);
        // A vendor alone is no title.
        if title != Value::Empty
            || !parts.iter().any(|part| part.name(self.map, self.tree).eq_ignore_ascii_case("model"))
        {
            return title;
        }
        let joined =
            parts.iter().filter_map(|part| self.tree.text_of(part.value)).collect::<Vec<_>>().join(" ");
        self.tree.new_text(&joined)
    }

    /// A colour or a size, from its own field or from the option that has such a name.
    pub fn option(&mut self, role: Role, input: &Input) -> Value {
        let own = self.text(role);
        for (name, value) in self.map.options.iter().take(if own == Value::Empty { usize::MAX } else { 0 }) {
            let name = name.get(self.tree, input);
            if self
                .tree
                .text_of(name)
                .is_some_and(|name| Dialect::common().roles(name).iter().any(|(it, _)| *it == role))
            {
                let value = value.get(self.tree, input);
                return as_text(scalar(self.tree, value));
            }
        }
        own
    }

    /// The main image, and a list of the others. Unless the product `is_one` variant, its own list of images comes
    /// before the first variant's image.
    pub fn images(&mut self, is_one: bool) -> (Value, Value) {
        let has_own_list = self.take_rule("additional_image_link", Role::Images);
        self.take_rule("image_link", Role::Image);
        let Product { values, links: all, .. } = self;
        all.clear();
        let takes_main = is_one || values.all(Role::Images).is_empty();
        values
            .all(Role::Image)
            .iter()
            .take(takes_main.into())
            .for_each(|found| links(self.tree, found.value, all));
        let has_main = !all.is_empty() || !has_own_list;
        values.all(Role::Images).iter().for_each(|found| links(self.tree, found.value, all));
        let start = self.tree.pending();
        for (position, link) in all.iter().enumerate().skip(has_main.into()) {
            let mut earlier = all[..position.min(MAX_COMPARED_IMAGES)].iter();
            if !earlier.any(|other| self.tree.text_of(*other) == self.tree.text_of(*link)) {
                self.tree.push(Span::default(), *link);
            }
        }
        (all.first().copied().filter(|_| has_main).unwrap_or(Value::Empty), self.tree.list(start))
    }

    /// A text without the entities that the dialect leaves in it.
    pub fn unescaped(&mut self, role: Role) -> Value {
        let value = self.text(role);
        let text = self.tree.text_of(value).filter(|text| self.map.has_entities && text.contains('&'));
        text.map(|text| plain_text(text).into_owned()).map_or(value, |text| self.tree.new_text(&text))
    }

    pub fn description(&mut self) -> Value {
        let mut description = self.text(Role::Description);
        if let Some(text) =
            self.tree.text_of(description).filter(|it| self.map.escapes_lines && it.contains("\\n"))
        {
            let parts: Vec<_> = text.split("\\\\n").map(|part| part.replace("\\n", "\n")).collect();
            description = self.tree.new_text(&parts.join("\\n"));
        }
        match self.tree.text_of(description).map(plain_text) {
            Some(Cow::Owned(text)) => self.tree.new_text(&text),
            _ => description,
        }
    }

    /// The first barcode that is valid. It is a problem if there are only others.
    pub fn gtin(&mut self) -> Value {
        self.take_rule("gtin", Role::Gtin);
        let mut bad = None;
        for found in self.values.all(Role::Gtin) {
            let value = as_text(scalar(self.tree, found.value));
            match self.tree.text_of(value).map(barcode) {
                Some(Barcode::AsTyped) => return value,
                Some(Barcode::Cleaned(code)) => return self.tree.new_text(&code),
                Some(Barcode::Bad) => bad = bad.or(Some(value)),
                Some(Barcode::Absent) | None => {}
            }
        }
        if let Some(value) = bad {
            self.log.add(ProblemKind::BadGtin, "gtin", self.tree.text_of(value), || None);
        }
        Value::Empty
    }

    /// The value without any NUL, which PostgreSQL cannot store.
    pub fn without_nul(&mut self, field: &str, value: Value) -> Value {
        match value {
            Value::Text(span) if memchr::memchr(0, self.tree.bytes(span)).is_some() => {
                self.log.add(ProblemKind::ControlCharacter, field, None, || None);
                let text = self.tree.str(span).replace('\0', "");
                self.tree.new_text(&text)
            }
            Value::List(span) | Value::Object(span) => {
                let start = self.tree.pending();
                for index in span.range() {
                    let member = self.tree.members[index];
                    let value = self.without_nul(field, member.value);
                    if let Value::Text(name) = self.without_nul(field, Value::Text(member.name)) {
                        self.tree.push(name, value);
                    }
                }
                if matches!(value, Value::List(_)) { self.tree.list(start) } else { self.tree.object(start) }
            }
            _ => value,
        }
    }
}
