//! Shows a person the fields of a feed's first records.

use feedmill_model::clip;
use serde::Serialize;

use super::Survey;
use super::leaves::Leaf;
use crate::words::{LIKELY, Role, score};

const MAX_FIELDS: usize = 500;
const ROWS: usize = 3;
const EXAMPLES: usize = 8;
const VALUE_CHARS: usize = 80;

/// One of a feed's own fields, at any depth.
#[derive(Debug, Serialize)]
pub struct SampledField {
    /// The field as a setting names it.
    pub path: String,
    /// Its values in the first few records.
    pub rows: [Option<String>; ROWS],
    /// The first few of its different values.
    pub examples: Vec<String>,
}

impl Survey<'_> {
    /// The fields that have values, and a table's empty columns.
    pub fn sampled_fields(&self) -> Vec<SampledField> {
        let sampled = |leaf: &Leaf| {
            let values = Vec::from_iter(leaf.values.iter().map(|value| clip(value, VALUE_CHARS)));
            let in_row = |row| leaf.records.binary_search(&row).ok().map(|at| values[at].clone());
            let distinct = values.iter().enumerate().filter(|(at, value)| !values[..*at].contains(value));
            let examples = distinct.map(|(_, value)| value.clone()).take(EXAMPLES).collect();
            SampledField { path: leaf.path.clone(), rows: std::array::from_fn(in_row), examples }
        };
        let leaves = self.leaves();
        let shown = leaves.all.iter().filter(|leaf| !leaf.has_members || !leaf.values.is_empty());
        shown.take(MAX_FIELDS).map(sampled).collect()
    }

    /// What the first record is called. `sources` are the fields of its title, if those are known.
    pub fn title(&self, sources: &[String]) -> Option<String> {
        let leaves = self.leaves();
        let mapped =
            sources.iter().find_map(|path| leaves.get(path.trim_start_matches("../"))?.values.first());
        let scored = leaves.all.iter().rev().filter_map(|leaf| {
            let likely = score(Role::Title, &leaf.label, &leaf.texts()).filter(|score| *score >= LIKELY)?;
            Some((likely, leaf.values.first()?))
        });
        let likeliest = || scored.max_by_key(|(score, _)| *score).map(|(_, title)| title);
        mapped.or_else(likeliest).map(|title| clip(title, 200))
    }
}
