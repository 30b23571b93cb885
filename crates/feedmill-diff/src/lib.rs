//! Compares a feed with its snapshot, or with another feed.
//!
//! [`scan`] compares a downloaded feed with the snapshot in [`Blocks`] and writes the next snapshot.
//! [`diff`] compares two feeds and stores nothing. Both pass each [`Change`] to a [`ChangeWriter`] and
//! return a [`Report`]. [`approve`], [`reject`], [`resync`] and [`export`] work on a snapshot alone.
//!
//! These functions block, so call them outside an async runtime. The calling thread takes the results in
//! order, while the [`Context`]'s pool does any heavy parsing, and reads a large body in pieces.
//!
//! ```
//! use feedmill_diff::{CHUNK_SIZE, CompareProgress, CompareSpec, Context, ReadSpec};
//! use feedmill_model::{Settings, Time};
//! use feedmill_spool::{Part, SpoolDir};
//!
//! let cx = Context {
//!     budget: &feedmill_diff::Unlimited,
//!     spec: CompareSpec::new(&Settings::default()),
//!     spool: &SpoolDir::default(),
//!     pool: &rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap(),
//!     progress: &CompareProgress::default(),
//!     redactor: feedmill_model::Redactor::NONE,
//!     seed: 7,
//!     now: Time(0),
//!     version: 1,
//!     chunk_size: CHUNK_SIZE,
//! };
//! let old = Part::from(b"id,price\nA,10\nB,20\n".to_vec());
//! let new = Part::from(b"id,price\nA,10\nB,18\n".to_vec());
//! let mut changes: Vec<Vec<u8>> = Vec::new();
//! feedmill_diff::diff(&cx, &ReadSpec::default(), old, new, &mut changes)?;
//!
//! let update = br#"{"op":"updated","key":"B","record":{"id":"B","price":"18"},"previous":{"price":"20"}}"#;
//! assert_eq!(changes, [update]);
//! # Ok::<(), feedmill_model::Error>(())
//! ```

mod change;
mod context;
mod decisions;
mod guards;
mod holds;
mod inspect;
mod matching;
mod merge;
mod news;
mod pipeline;
mod replay;
mod report;
mod runs;
mod scan;
mod snapshot;
mod two_files;
mod upgrade;
mod view;

pub use change::json::fields;
pub use change::lines::{JsonLines, lines, with_changes};
pub use change::overlay::overlaid;
pub use change::{Change, ChangeBuffer, ChangeWriter, Op, Why};
pub use context::budget::{Budget, Unlimited, Usage, memory_estimate};
pub use context::jobs::OrderedJobs;
pub use context::{CompareProgress, CompareSpec, Context};
pub use decisions::{Covered, approve, reject};
pub use feedmill_read::{
    CHUNK_SIZE, Finding, MAX_KEY_BYTES, Page, PageReader, READER_VERSION, ReadSpec, likely_text_bytes,
    write_string,
};
pub use inspect::{Effect, FieldFill, Inspection, inspect};
pub use merge::{
    Absence, Merging, Origins, ReadPayload, merge_inputs, merge_own, merge_problems, with_sent_records,
};
pub use replay::{remove_all, resync};
pub use report::{Cadence, HeldTotals, MergeReport, RECENT_ENTRIES, Report};
pub use scan::{Guarding, Previous, scan};
pub use snapshot::blocks::{Blocks, ScratchBlocks};
pub use two_files::diff;
pub use view::{HeldPage, HeldQuery, Only, Undo, View, export, export_page, most_records, write_for_history};

type Result<T, E = feedmill_model::Error> = std::result::Result<T, E>;
