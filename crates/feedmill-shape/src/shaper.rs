//! Applies `ignore`, `numbers`, `lists`, the product shape, `fields`, `where` and `required`, in that order.

use feedmill_model::{Fix, clip, hint};

use crate::Result;
use crate::product::{self, Input, MappedField, ProductMap};
use crate::record::field::Field;
use crate::record::problem::{Detail, ProblemKind, ProblemLog};
use crate::record::tree::{Span, TEXT, Tree, Value};
use crate::rules::rule::Room;
use crate::rules::shape::Shape;
use crate::text::number::{NumberFormat, canonical};

/// Applies a shape to records. It holds only reusable buffers, so one can serve any feed.
#[derive(Default)]
pub struct Shaper {
    product: product::Builder,
    /// The value of each rule for the current record.
    values: Vec<Value>,
}

impl Shaper {
    /// Returns the shaped record. One that counts as absent is shaped too, and `log` says why it does.
    ///
    /// `map` must be given if the shape is that of a product.
    #[inline]
    pub fn apply(
        &mut self,
        shape: &Shape,
        map: Option<&ProductMap>,
        tree: &mut Tree,
        input: Input,
        log: &mut ProblemLog,
    ) -> Result<Value> {
        let record = shape.edit(tree, input.record, log);
        let product = if input.product == input.record { record } else { input.product };
        match shape.replaces_fields() || shape.changes_count() {
            true => self.apply_rules(shape, map, tree, Input { record, product, ..input }, log),
            false => Ok(record),
        }
    }

    fn apply_rules(
        &mut self,
        shape: &Shape,
        map: Option<&ProductMap>,
        tree: &mut Tree,
        input: Input,
        log: &mut ProblemLog,
    ) -> Result<Value> {
        let format =
            NumberFormat { decimal: shape.decimal, usual_decimal: map.and_then(ProductMap::decimal) };
        let room = Room {
            text: tree.text.len().saturating_add(shape.max_record_size.saturating_mul(2)),
            members: (tree.members.len() + tree.pending()).saturating_add(shape.max_fields.saturating_mul(2)),
            max_record_size: shape.max_record_size,
        };
        self.values.clear();
        for rule in &shape.rules {
            self.values.push(rule.apply(tree, input.record, format, room, log)?);
        }
        let result = match map {
            Some(map) => self.product.build(shape, map, tree, input, &self.values, log),
            None if shape.rules.is_empty() => input.record,
            None => {
                let start = tree.pending();
                for (rule, value) in shape.rules.iter().zip(&self.values) {
                    let name = tree.add_text(&rule.name);
                    tree.push(name, *value);
                }
                if tree.pending() == start {
                    log.set.add(ProblemKind::NoFields);
                }
                tree.object(start)
            }
        };
        let kept = match shape.defers_tests {
            true => shape.test_source(tree, input.record, result, format, log),
            false => shape.filter.holds(tree, input.record, result, format, log).then_some(result),
        };
        let Some(result) = kept else {
            log.set.add(ProblemKind::Filtered);
            return Ok(result);
        };
        let is_missing = |(field, is_of_result): &&(Field, bool)| {
            !field.is_in(tree, if *is_of_result { result } else { input.record })
        };
        let is_deferred = |is_of_result: bool| is_of_result && shape.defers_tests;
        if let Some((field, is_of_result)) =
            shape.required.iter().filter(is_missing).min_by_key(|it| is_deferred(it.1))
        {
            let kind = if is_deferred(*is_of_result) {
                ProblemKind::RequiredOfMerge
            } else {
                ProblemKind::RequiredField
            };
            log.add(kind, field.name(), None, || {
                let others: Vec<_> =
                    shape.required.iter().map(|(it, _)| it.name()).filter(|it| *it != field.name()).collect();
                let fix = Fix::new("required", others);
                Some(hint!("name its source in `fields`, or set {fix} to keep such records", fix))
            });
        }
        log.details
            .iter_mut()
            .flat_map(|all| all.iter_mut())
            .for_each(|it| shape.trace(it, map, tree, &input));
        Ok(result)
    }
}

impl Shape {
    /// Names the feed's own field behind a problem. A required one that is there all the same, as a price of 0 is,
    /// also shows its value.
    fn trace(&self, detail: &mut Detail, map: Option<&ProductMap>, tree: &mut Tree, input: &Input) {
        let ruled = self.rules.iter().find(|rule| rule.name == detail.field);
        let sources: Vec<String> = match (ruled, map) {
            (Some(rule), _) => rule.inputs().iter().map(|field| field.name().to_owned()).collect(),
            (None, Some(map)) => map.sources_of(&detail.field).to_vec(),
            (None, None) => Vec::new(),
        };
        let present = sources.iter().find(|name| MappedField::new(name).is_in(tree, input));
        if let Some(name) = present.filter(|_| detail.value.is_none()) {
            let value = MappedField::new(name).get(tree, input);
            detail.value = tree.text_of(value).map(|text| clip(text, 60));
        }
        let source = present.or(sources.first()).map(|name| name.trim_start_matches("../"));
        detail.source = source.filter(|name| *name != detail.field).map(str::to_owned);
    }

    /// Applies `ignore`, `numbers` and `lists`, which change the record in place.
    #[inline]
    pub fn edit(&self, tree: &mut Tree, mut record: Value, log: &mut ProblemLog) -> Value {
        for field in &self.ignore {
            record = field.edit(tree, record, |_, _| Value::Empty);
        }
        for field in &self.numbers {
            record = field.edit(tree, record, |tree, value| self.number(tree, field, value, log));
        }
        for field in &self.lists {
            record = field.edit(tree, record, as_list);
        }
        record
    }

    fn number(&self, tree: &mut Tree, field: &Field, value: Value, log: &mut ProblemLog) -> Value {
        let (span, decimal, kind): (_, _, fn(Span) -> Value) = match value {
            Value::Empty | Value::Number(_) => return value,
            Value::Text(span) => (span, self.decimal, Value::Number),
            Value::Literal(span) => (span, Some('.'), Value::Literal),
            Value::Object(span) | Value::List(span) => {
                for index in span.range() {
                    let member = tree.members[index];
                    if matches!(value, Value::List(_)) || tree.str(member.name) == TEXT {
                        tree.members[index].value = self.number(tree, field, member.value, log);
                    }
                }
                return value;
            }
        };
        let hint = || {
            let others: Vec<_> =
                self.numbers.iter().map(Field::name).filter(|name| *name != field.name()).collect();
            let fix = Fix::new("numbers", others);
            Some(hint!("it stays as typed; if the field is not meant to be a number, set {fix}", fix))
        };
        match canonical(tree.str(span), decimal) {
            Ok(number) => kind(tree.add_text(&number)),
            Err(refusal) => {
                refusal.log(field.name(), Some(tree.str(span)), log, hint);
                value
            }
        }
    }
}

fn as_list(tree: &mut Tree, value: Value) -> Value {
    if matches!(value, Value::List(_)) {
        return value;
    }
    let start = tree.pending();
    tree.push(Span::default(), value);
    tree.list(start)
}
