//! Turns a feed's bytes into records.
//!
//! [`open`] unpacks and decodes a downloaded body, detects whatever its [`ReadSpec`] leaves open, and
//! returns a [`RecordStream`]. The stream cuts the feed into [`Chunk`]s of raw records without parsing
//! them. A [`Parser`] then makes a [`Record`] of any raw record, on any thread. The result depends only
//! on the raw bytes and the chunk's [`ParseOptions`], so a caller can skip records that it has seen before.
//!
//! ```
//! use feedmill_read::{Chunk, OpenOptions, Output, Parser, ReadSpec};
//! use feedmill_spool::{Part, SpoolDir};
//!
//! let part = Part::from(b"id;price\nA1;12,90\n".to_vec());
//! let (spec, spool) = (ReadSpec::default(), SpoolDir::default());
//! let mut stream = feedmill_read::open(part, OpenOptions::new(&spec, &spool), &mut Vec::new())?;
//!
//! let (mut chunk, mut output) = (Chunk::default(), Output::default());
//! assert!(stream.next_chunk(&mut chunk)?);
//! let record = Parser::default().parse(&chunk.options, &chunk.raw(0), &mut output)?;
//! assert_eq!(output.key(&record), "A1");
//! assert_eq!(output.body(&record), br#"{"id":"A1","price":"12,90"}"#);
//! # Ok::<(), feedmill_model::Error>(())
//! ```
//!
//! Spreadsheets need the Cargo feature `sheets`. Without it, they are recognised and refused.

#![cfg_attr(
    not(feature = "sheets"),
    allow(dead_code, unused_imports, reason = "some items serve only `sheet`")
)]

mod bytes;
mod checks;
mod detect;
mod error;
mod finding;
mod formats;
mod load;
mod news;
mod open;
mod page;
mod record;
#[cfg(feature = "sheets")]
mod sheet;
mod simd;
mod spec;
mod stream;
mod vocabulary;

pub use bytes::{decode_text, likely_text_bytes};
pub use checks::extent::{Extent, TextEnd};
pub use checks::page_signs::{MORE_PAGES, MorePages};
pub use detect::identity::{KeyHints, key_hints};
pub use error::excerpt;
pub use feedmill_shape::{Detail, ProblemKind, ProblemSet, SampledField};
pub use finding::Finding;
pub use formats::json::{FieldFinder, write_string};
pub use load::{Load, Watch, still_to_come, table_memory};
pub use news::{EntryHashes, Info, stable_url};
pub use open::{open, open_watched};
pub use page::{Page, PageReader};
pub use record::chunk::{Chunk, Source};
pub use record::runs::RunText;
pub use record::spacing::Link;
pub use record::{MAX_KEY_BYTES, Output, ParseOptions, Parser, Progress, Record, entry_of_record};
pub use spec::read_spec::ReadSpec;
pub use stream::leftovers::Leftovers;
pub use stream::open_list::{Predicted, Predictor};
pub use stream::pieces::Pieces;
pub use stream::record_stream::{CHUNK_SIZE, OpenOptions, RecordStream, StreamSummary};

/// Must be raised whenever the same bytes may be read differently. Stored raw hashes, body hashes and
/// validators then stop matching, so every feed is downloaded and parsed again once.
pub const READER_VERSION: u32 = 4;

type Result<T, E = feedmill_model::Error> = std::result::Result<T, E>;
