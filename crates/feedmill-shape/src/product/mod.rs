//! `shape = "product"`: one record shape for every shop's feed.
//!
//! `dialects.txt` says which names give each value. A [`Survey`] of a feed's first records picks from those a
//! mapping, which is stored. A [`ProductMap`] is that mapping in the form that the builder reads records with.

mod builder;
mod dialect;
mod input;
mod known_names;
mod map;
mod stock;
mod suggestions;
mod survey;
mod values;

pub use builder::Builder;
pub use input::Input;
pub use map::ProductMap;
pub use suggestions::suggestions;
pub use survey::Survey;
