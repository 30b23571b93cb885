//! A product's row and the rows of its variants.

mod columns;
mod merge;
mod parents;

pub use self::columns::{VariantColumns, known_grouping, shopify_handle};
pub use self::merge::{inherit, merge_variants};
pub use self::parents::Parents;
