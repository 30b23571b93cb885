//! Runs let a rescan pass over the records that have not changed, without loading their entries of the index.
//!
//! A run is a few consecutive records under one hash. The runs of a feed are only a cache beside its index. A scan
//! first sifts the feed with them, loads the entries that are in no intact run, and compares the records that are left
//! over with those. Whenever that could give another result than a whole comparison, it makes a whole one.

mod maker;
mod recogniser;
pub mod worth;

pub use maker::RunMaker;
pub use recogniser::{RunRecogniser, RunTable};
