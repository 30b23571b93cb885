//! Whether a shaped record can have a field, and what the rules have made of one that it cannot have.

use feedmill_model::{Mapping, closest};

use super::shape::{PRODUCT_FIELDS, Shape};
use crate::record::field::Field;
use crate::record::names::{eq_ignore_case, is_within};

/// Where a field of a shaped record would come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// `fields` or the product shape makes it.
    Rules,
    /// The record has it if the source does.
    Source,
    /// No record has it, because `ignore` drops it.
    Ignored,
    /// No record has it, because `fields` or the product shape gives the record other fields.
    Replaced,
}

impl Shape {
    /// Where the field with this name or path would come from.
    pub fn origin(&self, name: &str) -> Origin {
        let has_rule = self.rules.iter().any(|rule| is_within(name, &rule.name));
        let is_ignored = self.ignore.iter().any(|field| is_within(name, field.name()));
        // Only two of the product shape's own fields have fields within them.
        let may_be_path = ["shipping", "attributes"].iter().any(|field| is_within(name, field));
        let is_product_field = self.is_product && self.defines(name) && (may_be_path || !name.contains('/'));
        match () {
            () if has_rule => Origin::Rules,
            () if is_ignored && (is_product_field || !self.replaces_fields()) => Origin::Ignored,
            () if is_product_field => Origin::Rules,
            () if self.replaces_fields() => Origin::Replaced,
            () => Origin::Source,
        }
    }

    /// The field of a shaped record that is made from this one of the source, or else has the nearest name.
    pub fn replacement(&self, name: &str, mapping: Option<&Mapping>) -> Option<&str> {
        let is_meant =
            |source: &Field| is_within(name, source.name()) || eq_ignore_case(source.last_step(), name);

        let is_mapped = |own: &&str| {
            let sources = mapping.and_then(|mapping| mapping.sources.get(*own));
            is_within(name, own) || sources.into_iter().flatten().any(|source| is_meant(&Field::new(source)))
        };
        let rule = self.rules.iter().find(|rule| rule.inputs().into_iter().any(is_meant));

        rule.map(|rule| rule.name.as_str())
            .or_else(|| PRODUCT_FIELDS.into_iter().filter(|_| self.is_product).find(is_mapped))
            .or_else(|| closest(name, self.defined_fields()))
    }
}
