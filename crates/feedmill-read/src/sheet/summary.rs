//! What the first rows of a sheet show, and how two sheets compare by that.

use std::collections::{BTreeSet, HashSet};

use feedmill_shape::fold;
use twox_hash::XxHash3_64;

use crate::vocabulary::{self, Role};

/// Any two tables may share an id and a name, so it takes more columns to show the same kind of record.
const SHARED_COLUMNS: usize = 3;

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Content {
    #[default]
    Nothing,
    /// Text that may be a cover or a note.
    Notes,
    Table,
    /// A table whose header names an id or the key.
    Records,
}

#[derive(Default)]
pub struct SheetSummary {
    pub content: Content,
    /// The names of the columns, without their order and spelling.
    columns: BTreeSet<String>,
    is_priced: bool,
    /// The ids in the first rows.
    keys: HashSet<String>,
}

impl SheetSummary {
    pub fn new(content: Content, columns: &[String], keys: HashSet<String>) -> SheetSummary {
        let named = columns.iter().filter(|column| !column.starts_with("column_"));
        let is_priced = columns.iter().any(|column| vocabulary::is(column, Role::Price));
        SheetSummary { content, columns: named.map(|column| fold(column)).collect(), is_priced, keys }
    }

    /// A hash of the names of the columns.
    pub fn header(&self) -> String {
        let names: Vec<_> = self.columns.iter().map(String::as_str).collect();
        format!("{:016x}", XxHash3_64::oneshot(names.join(",").as_bytes()))
    }

    /// Whether this sheet lists further records of the kind that `first` has, and not the same ones again.
    pub fn continues(&self, first: &SheetSummary) -> bool {
        let shared = self.columns.intersection(&first.columns).count();
        let is_same_kind = self.content == Content::Records
            && self.is_priced == first.is_priced
            && (shared >= SHARED_COLUMNS || self.columns == first.columns);
        is_same_kind && self.keys.difference(&first.keys).count() * 2 > self.keys.len()
    }
}
