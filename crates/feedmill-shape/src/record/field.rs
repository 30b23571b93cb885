//! Finds the field that a setting names.
//!
//! The name is tried literally, then as a path, and then as a path with selectors. If none matches, they are all
//! tried without regard to case.

use super::names::eq_ignore_case;
use super::tree::{Member, Span, TEXT, Tree, Value};

/// A name from a setting, with each way to read it.
#[derive(Clone, Debug, Hash)]
pub struct Field {
    spellings: Vec<Vec<Step>>,
}

#[derive(Clone, Debug, Hash)]
struct Step {
    name: String,
    selector: Option<Selector>,
}

/// Which items of a list a step takes. A value that is not a list counts as a list of one.
#[derive(Clone, Debug, Hash)]
enum Selector {
    /// `images[0]`
    Index(usize),
    /// `param[@name=Colour]`
    Having { name: String, value: String },
}

/// The remaining steps of one spelling, and whether their letter case must match.
#[derive(Clone, Copy)]
struct Route<'a> {
    /// The selector of the step that has just been taken, until it has been applied.
    selector: Option<&'a Selector>,
    steps: &'a [Step],
    is_exact: bool,
}

impl<'a> Route<'a> {
    #[inline]
    fn position(self, tree: &Tree, object: Span, name: &str) -> Option<usize> {
        object.range().find(|index| match self.is_exact {
            true => tree.bytes(tree.members[*index].name) == name.as_bytes(),
            false => eq_ignore_case(tree.str(tree.members[*index].name), name),
        })
    }

    /// The index of the member that the first step names, and the route from there.
    #[inline]
    fn step(self, tree: &Tree, object: Span) -> Option<(usize, Route<'a>)> {
        let (step, steps) = self.steps.split_first()?;
        Some((
            self.position(tree, object, &step.name)?,
            Route { selector: step.selector.as_ref(), steps, ..self },
        ))
    }

    /// The route from an item of a list, if the selector takes that item.
    fn select(self, tree: &Tree, position: usize, item: Value) -> Option<Route<'a>> {
        let is_taken = match (self.selector, item) {
            (None, _) => true,
            (Some(Selector::Index(index)), _) => *index == position,
            (Some(Selector::Having { name, value }), Value::Object(span)) => {
                let text =
                    self.position(tree, span, name).and_then(|at| tree.text_of(tree.members[at].value));
                text.is_some_and(|text| eq_ignore_case(text, value))
            }
            (Some(Selector::Having { .. }), _) => false,
        };
        (is_taken && item != Value::Empty).then_some(Route { selector: None, ..self })
    }

    /// Whether the route leads to `value`. Text that has no attributes is its own `#text`.
    #[inline]
    fn ends_at(self, value: Value) -> bool {
        self.selector.is_none()
            && (self.steps.is_empty()
                || matches!((self.steps, value), ([step], Value::Text(_) | Value::Number(_)) if step.name == TEXT))
    }

    fn first(self, tree: &Tree, value: Value) -> Option<Value> {
        match value {
            _ if self.ends_at(value) => Some(value),
            Value::List(span) => (0..).zip(&tree.members[span.range()]).find_map(|(position, item)| {
                self.select(tree, position, item.value)?.first(tree, item.value)
            }),
            _ if self.selector.is_some() => self.select(tree, 0, value)?.first(tree, value),
            Value::Object(span) => {
                self.step(tree, span).and_then(|(index, rest)| rest.first(tree, tree.members[index].value))
            }
            _ => None,
        }
    }

    /// Pushes each value on the route, and returns whether the route passed through a list. A selector that takes one
    /// item gives that item, and not a list of it.
    fn gather(self, tree: &mut Tree, value: Value) -> bool {
        match value {
            Value::List(span) => {
                let mut taken = 0;
                let mut is_list = self.selector.is_none();
                for (position, index) in span.range().enumerate() {
                    let item = tree.members[index].value;
                    if let Some(rest) = self.select(tree, position, item) {
                        taken += 1;
                        is_list = rest.gather(tree, item) || is_list;
                    }
                }
                is_list || taken > 1
            }
            _ if self.ends_at(value) => {
                tree.push(Span::default(), value);
                false
            }
            _ if self.selector.is_some() => {
                self.select(tree, 0, value).is_some_and(|rest| rest.gather(tree, value))
            }
            Value::Object(span) => self
                .step(tree, span)
                .is_some_and(|(index, rest)| rest.gather(tree, tree.members[index].value)),
            _ => false,
        }
    }

    fn edit(self, tree: &mut Tree, value: Value, edit: &mut dyn FnMut(&mut Tree, Value) -> Value) -> Value {
        match value {
            _ if self.ends_at(value) => edit(tree, value),
            Value::List(span) => {
                for (position, index) in span.range().enumerate() {
                    let item = tree.members[index].value;
                    if let Some(rest) = self.select(tree, position, item) {
                        tree.members[index].value = rest.edit(tree, item, edit);
                    }
                }
                without_empty(tree, span, Value::List)
            }
            _ if self.selector.is_some() => {
                self.select(tree, 0, value).map_or(value, |rest| rest.edit(tree, value, edit))
            }
            Value::Object(span) => {
                let Some((index, rest)) = self.step(tree, span) else { return value };
                tree.members[index].value = rest.edit(tree, tree.members[index].value, edit);
                without_empty(tree, span, Value::Object)
            }
            _ => value,
        }
    }
}

/// Removes the empty members, so that the value reads as if the feed had never had them.
fn without_empty(tree: &mut Tree, span: Span, kind: fn(Span) -> Value) -> Value {
    let start = span.range().start;
    let mut end = span.range().start;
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

/// Splits a path at the slashes outside its selectors. Returns `None` if it has no selector, or a malformed one.
fn steps_with_selectors(mut path: &str) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    while !path.is_empty() {
        let (name, mut rest) = path.split_at(path.find(['/', '[']).unwrap_or(path.len()));
        let mut selector = None;
        if let Some(inside) = rest.strip_prefix('[') {
            let end = inside.find("]/").or_else(|| Some(inside.strip_suffix(']')?.len()))?;
            selector = Some(match inside[..end].split_once('=') {
                Some((name, value)) => {
                    let value = value.trim().trim_matches(['"', '\'']).to_owned();
                    Selector::Having { name: name.trim().to_owned(), value }
                }
                None => Selector::Index(inside[..end].trim().parse().ok()?),
            });
            rest = &inside[end + 1..];
        }
        steps.push(Step { name: name.to_owned(), selector });
        path = rest.strip_prefix('/').unwrap_or(rest);
    }
    steps.iter().any(|step| step.selector.is_some()).then_some(steps)
}

impl Field {
    /// Reads a name from a setting.
    pub fn new(name: &str) -> Field {
        let name = name.trim();
        let plain = |name: &str| Step { name: name.to_owned(), selector: None };
        let path = name.contains('/').then(|| name.trim_matches('/').split('/').map(plain).collect());
        let spellings = [Some(vec![plain(name)]), path, steps_with_selectors(name.trim_matches('/'))];
        Field { spellings: spellings.into_iter().flatten().collect() }
    }

    /// The name as it was given.
    pub fn name(&self) -> &str {
        &self.spellings[0][0].name
    }

    /// The name of the path's last step.
    pub fn last_step(&self) -> &str {
        self.spellings.last().and_then(|steps| steps.last()).map_or("", |step| &step.name)
    }

    /// Whether the name can only be that of a member of the record itself.
    pub fn is_plain(&self) -> bool {
        self.spellings.len() == 1
    }

    /// Whether the field may be, or lie within, the record's member of this name.
    pub(crate) fn may_start_with(&self, name: &str) -> bool {
        self.spellings.iter().filter_map(|steps| steps.first()).any(|step| eq_ignore_case(&step.name, name))
    }

    #[inline]
    fn find(&self, tree: &Tree, record: Value) -> Option<(Route<'_>, Value)> {
        let routes =
            |is_exact| self.spellings.iter().map(move |steps| Route { selector: None, steps, is_exact });
        routes(true).chain(routes(false)).find_map(|route| Some((route, route.first(tree, record)?)))
    }

    /// Whether the record has the field.
    pub fn is_in(&self, tree: &Tree, record: Value) -> bool {
        self.find(tree, record).is_some()
    }

    /// Whether the field is a JSON number or boolean.
    pub fn is_literal(&self, tree: &Tree, record: Value) -> bool {
        matches!(self.find(tree, record), Some((_, Value::Literal(_))))
    }

    /// The field's text, or that of its first item.
    pub fn text<'a>(&self, tree: &'a Tree, record: Value) -> Option<&'a str> {
        tree.text_of(self.find(tree, record)?.1)
    }

    /// The field's value. It is a list if the path passes through one.
    pub fn get(&self, tree: &mut Tree, record: Value) -> Value {
        let Some((route, first)) = self.find(tree, record) else { return Value::Empty };
        if self.is_plain() && !matches!(first, Value::List(_)) {
            return first;
        }
        let start = tree.pending();
        let is_list = route.gather(tree, record);
        let list = tree.list(start);
        if is_list { list } else { first }
    }

    /// Like [`get`](Self::get), with each element that has text reduced to that text.
    pub fn pick(&self, tree: &mut Tree, record: Value) -> Value {
        let reduced = |tree: &Tree, value| {
            Some(tree.get(value, TEXT)).filter(|it| *it != Value::Empty).unwrap_or(value)
        };
        match self.get(tree, record) {
            // The list is a new one, so the record keeps its attributes.
            list @ Value::List(span) => {
                span.range().for_each(|at| tree.members[at].value = reduced(tree, tree.members[at].value));
                list
            }
            value => reduced(tree, value),
        }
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
