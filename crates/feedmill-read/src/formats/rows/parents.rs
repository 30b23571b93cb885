//! Finds the row that each variant names as its parent, wherever in the table that is.

use std::collections::HashMap;

use feedmill_shape::{Tree, Value, fold};
use twox_hash::XxHash3_128;

use super::VariantColumns;

/// WooCommerce writes this before a parent's id, and nothing before its SKU.
const ID_PREFIX: &str = "id:";

#[derive(Default)]
pub struct Parents {
    /// Each row that has no parent, by each of its ids.
    by_id: HashMap<u128, usize>,
    /// Each other row, and the ids that its parent may have, likeliest first.
    variants: Vec<(usize, [u128; 2])>,
}

impl Parents {
    pub fn add(&mut self, index: usize, tree: &Tree, row: Value, columns: &VariantColumns) {
        let text = |name: &str| tree.text_of(tree.get(row, name));
        let Some(column) = &columns.parent else { return };
        let Some(parent) = text(column).filter(|parent| *parent != "0") else {
            for (name, id) in columns.ids.iter().filter_map(|name| Some((name, text(name)?))) {
                self.by_id.entry(hash(id, is_plain_id(name))).or_insert(index);
            }
            return;
        };
        let ids = match parent.strip_prefix(ID_PREFIX) {
            Some(id) => [hash(id, true); 2],
            None => [is_plain_id(column), !is_plain_id(column)].map(|is_id| hash(parent, is_id)),
        };
        self.variants.push((index, ids));
    }

    pub fn memory(&self) -> usize {
        64 * self.by_id.capacity() + size_of_val(&self.variants[..]) * 2
    }

    /// Each variant whose parent is in the table, and that parent.
    pub fn pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        let parent = |ids: &[u128; 2]| ids.iter().find_map(|id| self.by_id.get(id).copied());
        self.variants.iter().filter_map(move |(row, ids)| Some((*row, parent(ids)?)))
    }
}

fn is_plain_id(column: &str) -> bool {
    fold(column).ends_with("id")
}

/// One product's id may be another one's SKU, so the two are kept apart.
fn hash(id: &str, is_plain_id: bool) -> u128 {
    XxHash3_128::oneshot_with_seed(is_plain_id.into(), id.as_bytes())
}
