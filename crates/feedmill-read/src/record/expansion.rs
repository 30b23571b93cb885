//! How far a product has been expanded, and the keys of its items.

use feedmill_shape::{ProblemSet, Tree, Value};

use super::key;
use super::options::ParseOptions;
use crate::formats::rows::is_default_option;

/// Whether a raw record has given all of its records.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub enum Progress {
    /// It has.
    #[default]
    Done,
    /// There are more to come.
    Paused,
}

/// A product in the parser's tree, and how far it has been expanded.
pub(super) struct Expansion {
    /// The product without its list.
    pub product: Value,
    pub items: Vec<Value>,
    pub next: usize,
    pub problems: ProblemSet,
    pub product_key: String,
    /// The product's key as it stands at the start of an item's.
    pub prefix: String,
    /// The key of the current item.
    pub key: String,
}

impl Expansion {
    /// Moves on to the next item, and sets its key.
    pub fn advance(&mut self, options: &ParseOptions, tree: &Tree) -> Option<Value> {
        let item = *self.items.get(self.next)?;
        self.next += 1;
        self.key.clone_from(&self.prefix);
        // An only item needs no key of its own.
        match write_item_key(options, tree, item, &mut self.key) {
            true if !self.product_key.is_empty() => {}
            false if self.items.len() == 1 => self.key.clone_from(&self.product_key),
            _ => self.key.clear(),
        }
        Some(item)
    }

    pub fn is_done(&self) -> bool {
        self.next == self.items.len()
    }
}

/// Appends the parts of an item's key, up to its last one that has a value. Returns whether any has.
fn write_item_key(options: &ParseOptions, tree: &Tree, item: Value, key: &mut String) -> bool {
    let start = key.len();
    let mut end = key.len();
    for field in &options.expand_key {
        key.push('|');
        if let Some(part) = field.text(tree, item).filter(|part| !is_default_option(part)) {
            key::write_part(part, key);
            end = key.len();
        }
    }
    key.truncate(end);
    end > start
}
