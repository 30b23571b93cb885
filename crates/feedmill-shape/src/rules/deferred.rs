//! `where` and `required` for a feed whose records are merged with other inputs.
//!
//! A merge can change the fields of a result, but not those of its source. So a scan makes only the tests of the source's
//! fields, and keeps a record that fails any other. Those are made after each merge.

use super::shape::Shape;
use crate::record::field::Field;
use crate::record::names::eq_ignore_case;
use crate::record::problem::{ProblemLog, ProblemSet};
use crate::record::tree::{Tree, Value};
use crate::text::number::NumberFormat;

/// A field that is never sent. It has a `1` for each alternative of `where` that the source's fields leave open, and
/// is left out if they leave all open.
pub const OPEN_ALTERNATIVES: &str = "\0open";

impl Shape {
    /// This shape for a feed that has supplements or overrides.
    #[must_use]
    pub fn deferring_tests(&self) -> Shape {
        let mut shape = self.clone();
        if !self.replaces_fields() {
            shape.filter.move_to_result();
            shape.required.iter_mut().for_each(|(_, is_of_result)| *is_of_result = true);
        }
        shape.canonical_fields = self.canonical_fields();
        shape.defers_tests = self.has_tests();
        // The records that were dropped until now have to be parsed again.
        shape.fingerprint ^= u64::from(shape.defers_tests);
        shape
    }

    /// The result's fields that hold canonical decimals. As JSON they are text, which `decimal` must not apply to.
    fn canonical_fields(&self) -> Vec<Field> {
        if !self.replaces_fields() {
            return self.numbers.clone();
        }
        let is_number =
            |input: &&Field| self.numbers.iter().any(|it| eq_ignore_case(it.name(), input.name()));
        let ruled =
            self.rules.iter().filter(|rule| rule.makes_numbers() || rule.inputs().iter().any(is_number));
        let of_products =
            ["price", "sale_price", "quantity", "shipping/price"].into_iter().filter(|_| self.is_product);
        of_products.chain(ruled.map(|rule| rule.name.as_str())).map(Field::new).collect()
    }

    /// Whether `where` or `required` is set.
    pub fn has_tests(&self) -> bool {
        !self.filter.is_empty() || !self.required.is_empty()
    }

    /// The result as it is stored, or `None` if no merge could make it meet `where`.
    pub(crate) fn test_source(
        &self,
        tree: &mut Tree,
        source: Value,
        result: Value,
        format: NumberFormat,
        log: &mut ProblemLog,
    ) -> Option<Value> {
        let open = self.filter.open_alternatives(tree, source, format, log);
        if !open.contains(&false) {
            return Some(result);
        }
        open.contains(&true).then(|| {
            let start = tree.pending();
            tree.push_members(result, |_| true);
            let name = tree.add_text(OPEN_ALTERNATIVES);
            let flags = tree.new_text(&String::from_iter(open.iter().map(|it| if *it { '1' } else { '0' })));
            tree.push(name, flags);
            tree.object(start)
        })
    }

    /// Whether a merged record passes the tests that were deferred.
    pub fn admits_merged(&self, tree: &mut Tree, mut record: Value) -> bool {
        if !self.filter.is_empty() {
            for field in &self.canonical_fields {
                record = field.edit(tree, record, |_, value| match value {
                    Value::Text(span) => Value::Number(span),
                    other => other,
                });
            }
        }
        let flags = tree.text_of(tree.get(record, OPEN_ALTERNATIVES)).unwrap_or_default().to_owned();
        let is_open = |no: usize| flags.as_bytes().get(no) != Some(&b'0');
        let format = NumberFormat { decimal: self.decimal, usual_decimal: None };
        let log = &mut ProblemLog { set: &mut ProblemSet::default(), details: None };
        self.filter.holds_for_result(tree, record, is_open, format, log)
            && self.required.iter().all(|(field, is_of_result)| !is_of_result || field.is_in(tree, record))
    }
}
