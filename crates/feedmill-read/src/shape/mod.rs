//! Applies `ignore`, `numbers`, `lists` and `fields`, in that order.

mod number;
mod units;

use feedmill_model::{Names, Settings, setting_hint};

use self::number::{Refusal, canonical};
use crate::field::Field;
use crate::problem::{ProblemKind, ProblemLog};
use crate::tree::{Span, TEXT, Tree, Value};

/// The settings that reshape a parsed record. Its `Hash` is part of every stored raw hash.
#[derive(Clone, Debug, Default, Hash)]
pub struct Shape {
    ignore: Vec<Field>,
    numbers: Vec<Field>,
    decimal: Option<char>,
    lists: Vec<Field>,
    fields: Vec<(String, Vec<Field>)>,
}

impl Shape {
    pub fn new(settings: &Settings, decimal: Option<char>) -> Shape {
        let fields = |names: Option<&Names>| {
            names.iter().flat_map(|names| &names.0).map(|name| Field::new(name)).collect()
        };
        Shape {
            ignore: fields(settings.ignore.as_ref()),
            numbers: fields(settings.numbers.as_ref()),
            decimal,
            lists: fields(settings.lists.as_ref()),
            fields: settings
                .fields
                .iter()
                .flatten()
                .map(|(name, from)| (name.clone(), fields(Some(from))))
                .collect(),
        }
    }

    pub fn apply(&self, tree: &mut Tree, mut record: Value, problems: &mut ProblemLog) -> Value {
        for field in &self.ignore {
            record = field.edit(tree, record, |_, _| Value::Empty);
        }
        for field in &self.numbers {
            record = field.edit(tree, record, |tree, value| self.number(tree, field, value, problems));
        }
        for field in &self.lists {
            record = field.edit(tree, record, as_list);
        }
        if self.fields.is_empty() {
            return record;
        }
        let start = tree.pending();
        for (name, sources) in &self.fields {
            let value =
                sources.iter().map(|source| source.pick(tree, record)).find(|value| *value != Value::Empty);
            let name = tree.add_text(name);
            tree.push(name, value.unwrap_or(Value::Empty));
        }
        if tree.pending() == start {
            problems.set.add(ProblemKind::NoFields);
        }
        tree.object(start)
    }

    pub fn may_add_problems(&self) -> bool {
        !self.numbers.is_empty() || !self.fields.is_empty()
    }

    fn number(&self, tree: &mut Tree, field: &Field, value: Value, problems: &mut ProblemLog) -> Value {
        let (span, decimal, kind): (_, _, fn(Span) -> Value) = match value {
            Value::Empty => return value,
            Value::Text(span) => (span, self.decimal, Value::Text),
            Value::Literal(span) => (span, Some('.'), Value::Literal),
            Value::Object(span) | Value::List(span) => {
                for index in span.range() {
                    let member = tree.members[index];
                    if matches!(value, Value::List(_)) || tree.str(member.name) == TEXT {
                        tree.members[index].value = self.number(tree, field, member.value, problems);
                    }
                }
                return value;
            }
        };
        match canonical(tree.str(span), decimal) {
            Ok(number) => return kind(tree.add_text(&number)),
            Err(Refusal::NotANumber) => {
                problems.add(ProblemKind::NotANumber, field.name(), Some(tree.str(span)), || {
                    let others: Vec<_> =
                        self.numbers.iter().map(Field::name).filter(|name| *name != field.name()).collect();
                    let setting = setting_hint("numbers", others);
                    Some(format!(
                        "it stays as typed; if the field is not meant to be a number, set {setting}"
                    ))
                })
            }
            Err(refusal) => {
                problems.add(ProblemKind::AmbiguousNumber, field.name(), Some(tree.str(span)), || {
                    (refusal == Refusal::Separator)
                        .then(|| "set `decimal = \",\"` or `decimal = \".\"`".to_owned())
                })
            }
        }
        value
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
