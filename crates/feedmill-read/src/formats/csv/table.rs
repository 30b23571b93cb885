//! The dialect and columns of a delimited file.

use std::sync::Arc;

use super::Dialect;
use crate::formats::rows::VariantColumns;

/// What is needed to read a row.
#[derive(Clone, Debug, Hash)]
pub struct Table {
    pub dialect: Dialect,
    pub columns: Vec<String>,
    /// How many cells a whole row has. A header may end in columns with no name, which rows leave out.
    pub width: usize,
    /// Whether rows habitually end in a delimiter that the header lacks.
    pub has_trailing_delimiter: bool,
    /// Present if the rows are products whose variants have rows of their own.
    pub variants: Option<Arc<VariantColumns>>,
}
