//! A product's row and the rows of its variants.

mod columns;
mod merge;
mod parents;
mod shopify;

pub use self::columns::{VariantColumns, known_grouping};
pub use self::merge::{inherit, merge_plain, merge_shopify, merge_variants};
pub use self::parents::Parents;
pub use self::shopify::{OPTION_COLUMNS, is_default_option, shopify_handle};
