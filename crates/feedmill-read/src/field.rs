//! Finds the field that a setting names.
//!
//! The name is tried literally and then as a path. If neither matches, both are tried without regard to
//! case.

use crate::names::eq_ignore_case;
use crate::tree::{Member, Span, TEXT, Tree, Value};

#[derive(Clone, Debug, Hash)]
pub struct Field {
    /// The name as a single step, and also as a path of steps if it contains a slash.
    spellings: Vec<Vec<String>>,
}

/// The remaining steps of one spelling, and whether their letter case must match.
#[derive(Clone, Copy)]
struct Route<'a> {
    steps: &'a [String],
    is_exact: bool,
}

impl<'a> Route<'a> {
    /// The index of the member that the first step names, and the route from there.
    fn step(self, tree: &Tree, object: Span) -> Option<(usize, Route<'a>)> {
        let (step, steps) = self.steps.split_first()?;
        let is_named = |index: &usize| match self.is_exact {
            true => tree.bytes(tree.members[*index].name) == step.as_bytes(),
            false => eq_ignore_case(tree.str(tree.members[*index].name), step),
        };
        Some((object.range().find(is_named)?, Route { steps, ..self }))
    }

    /// Whether the route leads to `value`. Text that has no attributes is its own `#text`.
    fn ends_at(self, value: Value) -> bool {
        self.steps.is_empty() || self.steps == [TEXT] && matches!(value, Value::Text(_))
    }

    fn first(self, tree: &Tree, value: Value) -> Option<Value> {
        match value {
            _ if self.ends_at(value) => Some(value),
            Value::Object(span) => {
                self.step(tree, span).and_then(|(index, rest)| rest.first(tree, tree.members[index].value))
            }
            Value::List(_) => tree.items(value).find_map(|item| self.first(tree, item)),
            _ => None,
        }
    }

    /// Pushes each value on the route, and returns whether the route passed through a list.
    fn gather(self, tree: &mut Tree, value: Value) -> bool {
        match value {
            Value::List(span) => {
                span.range().for_each(|index| _ = self.gather(tree, tree.members[index].value));
                return true;
            }
            _ if self.ends_at(value) => {
                let text = tree.get(value, TEXT);
                tree.push(Span::default(), if text == Value::Empty { value } else { text });
            }
            Value::Object(span) => {
                return self
                    .step(tree, span)
                    .is_some_and(|(index, rest)| rest.gather(tree, tree.members[index].value));
            }
            _ => {}
        }
        false
    }

    fn edit(self, tree: &mut Tree, value: Value, edit: &mut dyn FnMut(&mut Tree, Value) -> Value) -> Value {
        match value {
            _ if self.ends_at(value) => edit(tree, value),
            Value::Object(span) => {
                let Some((index, rest)) = self.step(tree, span) else { return value };
                tree.members[index].value = rest.edit(tree, tree.members[index].value, edit);
                without_empty(tree, span, Value::Object)
            }
            Value::List(span) => {
                for index in span.range() {
                    tree.members[index].value = self.edit(tree, tree.members[index].value, edit);
                }
                without_empty(tree, span, Value::List)
            }
            _ => value,
        }
    }
}

/// Removes the empty members, so that the value reads as if the feed had never had them.
fn without_empty(tree: &mut Tree, span: Span, kind: fn(Span) -> Value) -> Value {
    let (start, mut end) = (span.range().start, span.range().start);
    for index in span.range() {
        if tree.members[index].value != Value::Empty {
            tree.members[end] = tree.members[index];
            end += 1;
        }
    }
    match tree.members[start..end] {
        [] => Value::Empty,
        [Member { name, value }] if end < span.range().end && tree.str(name) == TEXT => value,
        _ => kind(Span::new(start, end)),
    }
}

impl Field {
    pub fn new(name: &str) -> Field {
        let mut spellings = vec![vec![name.trim().to_owned()]];
        if name.contains('/') {
            spellings.push(name.trim().trim_matches('/').split('/').map(str::to_owned).collect());
        }
        Field { spellings }
    }

    pub fn name(&self) -> &str {
        &self.spellings[0][0]
    }

    fn find(&self, tree: &Tree, record: Value) -> Option<(Route<'_>, Value)> {
        let routes = |is_exact| self.spellings.iter().map(move |steps| Route { steps, is_exact });
        routes(true).chain(routes(false)).find_map(|route| Some((route, route.first(tree, record)?)))
    }

    pub fn is_in(&self, tree: &Tree, record: Value) -> bool {
        self.find(tree, record).is_some()
    }

    pub fn text<'a>(&self, tree: &'a Tree, record: Value) -> Option<&'a str> {
        tree.text_of(self.find(tree, record)?.1)
    }

    /// The field's value, with each element that has text reduced to that text.
    pub fn pick(&self, tree: &mut Tree, record: Value) -> Value {
        let Some((route, _)) = self.find(tree, record) else { return Value::Empty };
        let start = tree.pending();
        let is_list = route.gather(tree, record);
        let list = tree.list(start);
        if is_list { list } else { tree.items(list).next().unwrap_or(Value::Empty) }
    }

    /// Replaces the field wherever its path leads, and returns the record.
    pub fn edit(
        &self,
        tree: &mut Tree,
        record: Value,
        mut edit: impl FnMut(&mut Tree, Value) -> Value,
    ) -> Value {
        match self.find(tree, record) {
            Some((route, _)) => route.edit(tree, record, &mut edit),
            None => record,
        }
    }
}
