//! Compares a feed with its snapshot, or with another feed.
//!
//! Every function here blocks. Call it on a plain thread: that thread reads and splits the feed and
//! talks to [`Blocks`] and [`ChangeWriter`], while the pool does any heavy parsing.

mod blocks;
mod change;
mod context;
mod counter;
mod diff;
mod inspect;
mod json;
mod matcher;
mod pipeline;
mod previous;
mod replay;
mod report;
mod result;
mod scan;
mod snapshot;
mod table;

pub use blocks::{Blocks, ScratchBlocks};
pub use change::{Change, ChangeWriter, Op};
pub use context::{CompareProgress, CompareSpec, Context};
pub use diff::diff;
pub use feedmill_read::{CHUNK_SIZE, Finding, READER_VERSION, ReadSpec};
pub use inspect::{FieldFill, Inspection, inspect};
pub use json::fields;
pub use replay::{Only, approve, export, resync};
pub use report::Report;
use result::Result;
pub use scan::{Previous, memory_estimate, scan};
