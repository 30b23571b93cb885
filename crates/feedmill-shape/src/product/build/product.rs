//! The state of building one product, and how its values are looked up.

use crate::product::found::{Found, Values};
use crate::product::map::ProductMap;
use crate::product::stock::{Meanings, is_yes};
use crate::product::values::scalar;
use crate::record::problem::ProblemLog;
use crate::record::tree::{Tree, Value};
use crate::rules::shape::Shape;
use crate::text::number::{Amount, NumberFormat};
use crate::words::Role;

pub struct Product<'a, 'b> {
    pub values: &'a mut Values,
    pub meanings: &'a mut Meanings,
    pub links: &'a mut Vec<Value>,
    pub shape: &'a Shape,
    pub map: &'a ProductMap,
    pub tree: &'a mut Tree,
    pub log: &'a mut ProblemLog<'b>,
    /// The value of each rule of `fields`.
    pub ruled: &'a [Value],
    pub format: NumberFormat,
}

impl Product<'_, '_> {
    /// The value that `fields` gives this field, if it has a rule for it.
    #[inline]
    pub fn rule(&self, name: &str) -> Option<Value> {
        self.shape.rules.iter().position(|rule| rule.name == name).map(|at| self.ruled[at])
    }

    /// Lets the rule for a field, if there is one, supply a role. Returns whether there is.
    pub fn take_rule(&mut self, name: &str, role: Role) -> bool {
        self.rule(name).map(|value| self.values.replace(role, value)).is_some()
    }

    /// The best value of a role that has text.
    #[inline]
    pub fn first(&self, role: Role) -> Option<(Found, Value)> {
        let mut all = self.values.all(role).iter().map(|found| (*found, scalar(self.tree, found.value)));
        all.find(|(_, value)| *value != Value::Empty)
    }

    /// Some APIs write `false` for a text that they lack.
    #[inline]
    pub fn text(&self, role: Role) -> Value {
        let all = self.values.all(role).iter().map(|found| scalar(self.tree, found.value));
        let is_flag = |value: &Value| matches!(value, Value::Literal(span) if matches!(self.tree.str(*span), "true" | "false"));
        all.filter(|value| !is_flag(value)).find(|value| *value != Value::Empty).map_or(Value::Empty, as_text)
    }

    #[inline]
    pub fn str(&self, role: Role) -> Option<&str> {
        self.tree.text_of(self.first(role)?.1)
    }

    /// Whether a field says yes or no.
    #[inline]
    pub fn flag(&self, role: Role) -> Option<bool> {
        is_yes(self.str(role)?)
    }

    pub fn amount(&mut self, role: Role) -> Option<Amount> {
        let (found, mut value) = self.first(role)?;
        // An export may put an apostrophe before a minus, so that a spreadsheet sees no formula.
        if let Value::Text(span) = value
            && self.tree.bytes(span).starts_with(b"'-")
        {
            value = self.tree.trimmed(span.range().start + 1..span.range().end);
        }
        let name = found.name_or_role(self.map, self.tree, role);
        self.format.read_or_log(self.tree, value, name, self.log)
    }
}

/// A JSON number as text, since the product shape has no other type.
#[inline]
pub fn as_text(value: Value) -> Value {
    if let Value::Literal(span) | Value::Number(span) = value { Value::Text(span) } else { value }
}
