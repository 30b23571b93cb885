//! A product's row and the rows of its variants.

mod columns;
mod merge;
mod parents;

pub use columns::{VariantColumns, known_grouping, shopify_handle};
pub use merge::{inherit, merge_variants};
pub use parents::Parents;
