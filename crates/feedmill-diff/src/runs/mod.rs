//! Runs let a rescan pass over the records that have not changed, without loading their entries of the index.
//!
//! A run is a few consecutive records under one hash. The runs of a feed are only a cache beside its index. A scan
//! first [sifts](sift) the feed with them, loads the entries that are in no intact run, and compares the records that
//! are left over with those. Whenever that could give another result than a whole comparison, it makes a whole one.

mod list;
mod maker;
mod recogniser;
mod sift;
mod worth;

pub use list::NextRuns;
pub use maker::RunMaker;
pub use recogniser::{RunRecogniser, RunTable};
pub use sift::{Sifted, sift};
pub use worth::min_records;
