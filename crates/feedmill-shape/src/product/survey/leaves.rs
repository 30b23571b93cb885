//! Lists the fields of a sample at any depth, with some of their values.

use std::collections::HashMap;

use crate::product::values::{pair, scalar};
use crate::record::tree::{TEXT, Tree, Value};

const MAX_LEAVES: usize = 5000;
const MAX_DEPTH: usize = 5;
const MAX_PATH_BYTES: usize = 300;
const MAX_VALUES: usize = 24;
const MAX_VALUE_BYTES: usize = 200;
/// How many items of one list are looked into.
const MAX_ITEMS: usize = 40;

/// A field that has a value, or that holds other fields.
#[derive(Default)]
pub struct Leaf {
    /// The field as a setting would name it.
    pub path: String,
    /// What its words are taken from. The field `param[@name=Brand]` has the label `Brand`.
    pub label: String,
    /// The first values, and after those the first that differ from all before.
    pub values: Vec<String>,
    /// The record that each of those is from.
    pub records: Vec<usize>,
    pub depth: usize,
    /// Whether it lies in a list that has several items in one record.
    pub is_repeated: bool,
    /// Whether it holds objects.
    pub has_members: bool,
    /// Whether any record has it. A table's column may be empty.
    pub is_filled: bool,
}

#[derive(Default)]
pub struct Leaves {
    pub all: Vec<Leaf>,
    positions: HashMap<String, usize>,
    /// The position after that of the latest leaf, where the next one usually is.
    next: usize,
    path: String,
    label: String,
    record: usize,
}

impl Leaves {
    pub fn of(tree: &Tree, records: impl Iterator<Item = Value>, columns: &[String]) -> Leaves {
        let mut leaves = Leaves::default();
        for column in columns {
            leaves.path = column.clone();
            leaves.label = column.clone();
            leaves.current(0);
        }
        (leaves.path, leaves.label) = Default::default();
        for (position, record) in records.enumerate() {
            leaves.record = position;
            leaves.next = 0;
            leaves.members(tree, record, 0, false);
        }
        leaves
    }

    pub fn get(&self, path: &str) -> Option<&Leaf> {
        self.positions.get(path).map(|at| &self.all[*at])
    }

    /// Forgets the fields within this one.
    pub fn hide(&mut self, path: &str) {
        self.all
            .retain(|leaf| !leaf.path.strip_prefix(path).is_some_and(|rest| rest.starts_with(['/', '['])));
        self.positions = self.all.iter().map(|leaf| leaf.path.clone()).zip(0..).collect();
    }

    fn current(&mut self, depth: usize) -> Option<&mut Leaf> {
        let expected = Some(self.next).filter(|at| self.all.get(*at).is_some_and(|it| it.path == self.path));
        let at = match expected.or_else(|| self.positions.get(&self.path).copied()) {
            Some(at) => at,
            None if self.all.len() >= MAX_LEAVES || self.path.len() > MAX_PATH_BYTES => return None,
            None => {
                self.positions.insert(self.path.clone(), self.all.len());
                self.all.push(Leaf {
                    path: self.path.clone(),
                    label: self.label.clone(),
                    depth,
                    ..Leaf::default()
                });
                self.all.len() - 1
            }
        };
        self.next = at + 1;
        Some(&mut self.all[at])
    }

    fn members(&mut self, tree: &Tree, object: Value, depth: usize, is_repeated: bool) {
        let path = self.path.len();
        let label = self.label.len();
        for (name, value) in tree.fields(object).filter(|(name, _)| *name != TEXT) {
            for text in [&mut self.path, &mut self.label] {
                text.extend([if depth > 0 { "/" } else { "" }, name]);
            }
            self.visit(tree, value, depth, is_repeated);
            self.path.truncate(path);
            self.label.truncate(label);
        }
    }

    fn visit(&mut self, tree: &Tree, value: Value, depth: usize, is_repeated: bool) {
        let is_repeated = is_repeated || tree.items(value).nth(1).is_some();
        let has_members = matches!(tree.items(value).next(), Some(Value::Object(_)));
        if !self.note(tree, value, depth, is_repeated, has_members) || !has_members || depth >= MAX_DEPTH {
            return;
        }
        for item in tree.items(value).take(MAX_ITEMS) {
            self.named_item(tree, item, depth);
            self.members(tree, item, depth + 1, is_repeated);
        }
    }

    /// An item such as `<param name="Brand">` is a field by the name that it states.
    fn named_item(&mut self, tree: &Tree, item: Value, depth: usize) {
        let Some(pair) = pair(tree, item) else { return };
        let name = tree.text_of(pair.name).unwrap_or_default();
        if name.contains([']', '=', '"', '\'']) {
            return;
        }
        let path = self.path.len();
        let holder = self.label.rsplit('/').next().unwrap_or_default();
        let label = format!("{holder}/{name}");
        let label = std::mem::replace(&mut self.label, label);
        self.path.extend(["[", pair.name_member, "=", name, "]"]);
        if pair.value_member != TEXT {
            self.path.extend(["/", pair.value_member]);
        }
        self.note(tree, pair.value, depth + 1, false, false);
        self.path.truncate(path);
        self.label = label;
    }

    /// Returns false if there is no room for the field.
    fn note(
        &mut self,
        tree: &Tree,
        value: Value,
        depth: usize,
        is_repeated: bool,
        has_members: bool,
    ) -> bool {
        let record = self.record;
        let Some(leaf) = self.current(depth) else { return false };
        leaf.is_repeated |= is_repeated;
        leaf.has_members |= has_members;
        leaf.is_filled = true;
        if leaf.values.len() < MAX_VALUES
            && leaf.records.last() != Some(&record)
            && let Some(text) = tree.text_of(scalar(tree, value))
        {
            let text = &text[..text.floor_char_boundary(MAX_VALUE_BYTES)];
            if leaf.values.len() < MAX_VALUES / 2 || leaf.values.iter().all(|known| known != text) {
                leaf.values.push(text.to_owned());
                leaf.records.push(record);
            }
        }
        true
    }
}

impl Leaf {
    pub fn texts(&self) -> Vec<&str> {
        self.values.iter().map(String::as_str).collect()
    }

    /// The values that both fields have in one record.
    pub fn beside<'a>(&'a self, other: &'a Leaf) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.records.iter().zip(&self.values).filter_map(|(record, own)| {
            Some((own.as_str(), other.values[other.records.binary_search(record).ok()?].as_str()))
        })
    }

    /// The field with a sample, for a hint.
    pub fn shown(&self) -> String {
        let values: Vec<_> =
            self.values.iter().take(2).map(|it| format!("{:?}", feedmill_model::clip(it, 30))).collect();
        format!("{} ({})", feedmill_model::clip(&self.path, 80), values.join(", "))
    }
}
