//! `shape = "product"`: one record shape for every shop's feed.
//!
//! `dialects.txt` and the words of each name say which fields give each value. A [`Survey`] of a feed's first records
//! picks a mapping, which is stored. A [`ProductMap`] is that mapping in the form that the builder reads records with.

mod build;
mod corrections;
mod dates;
mod dialect;
mod filter;
mod found;
mod input;
mod known_names;
mod map;
mod problems;
mod range;
mod stock;
mod suggestions;
mod survey;
mod values;

pub use build::Builder;
pub use filter::check_filter;
pub use input::Input;
pub use map::{MappedField, ProductMap};
pub use problems::{no_products, unmapped_fields};
pub use range::Range;
pub use suggestions::suggestions;
pub use survey::{SampledField, Survey};
