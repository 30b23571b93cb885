//! Finds a field in a record that has already been written as JSON.

use feedmill_shape::{Field, ProblemSet, Tree};

use super::parse::parse;
use super::write_string;
use crate::spec::limits::Limits;

/// Follows a path with selectors, as settings write them. It holds only a reusable buffer.
#[derive(Default)]
pub struct FieldFinder(Tree);

impl FieldFinder {
    /// The field's text as a JSON string, `true` if it has something other than text, or `null` if it is missing.
    pub fn find(&mut self, field: &Field, record: &[u8]) -> Vec<u8> {
        let tree = &mut self.0;
        let json = str::from_utf8(record).unwrap_or_default();
        tree.clear();
        let Ok(record) = parse(json, false, &Limits::NONE, tree, &mut ProblemSet::default()) else {
            return b"null".to_vec();
        };
        let mut value = Vec::new();
        match field.text(tree, record) {
            Some(text) => write_string(text, &mut value),
            None if field.is_in(tree, record) => value.extend(b"true"),
            None => value.extend(b"null"),
        }
        value
    }
}
