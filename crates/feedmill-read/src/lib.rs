//! Turns a feed's bytes into records.
//!
//! A [`Reader`] unpacks and decodes a downloaded body, detects its layout, and cuts it into [`Chunk`]s of
//! raw records without parsing them. A [`Parser`] then makes a [`Record`] of any raw record, on any
//! thread. The result depends only on the raw bytes and the chunk's [`Recipe`], which is what lets a
//! caller skip records whose bytes it has seen before.
//!
//! ```
//! use feedmill_read::{Chunk, Output, Parser, ReadSpec, Reader};
//! use feedmill_spool::{Part, SpoolDir};
//!
//! let part = Part::from(b"id;price\nA1;12,90\n".to_vec());
//! let mut reader = Reader::open(part, &ReadSpec::default(), &SpoolDir::default(), None, &mut Vec::new())?;
//! let (mut chunk, mut out) = (Chunk::default(), Output::default());
//! assert!(reader.next(&mut chunk)?);
//! let record = Parser::default().parse(&chunk.recipe, chunk.raw(0), &mut out)?;
//! assert_eq!((out.key(&record), out.body(&record)), ("A1", &br#"{"id":"A1","price":"12,90"}"#[..]));
//! # Ok::<(), feedmill_model::Error>(())
//! ```

mod bytes;
mod chunk;
mod complaint;
mod csv;
mod encoding_label;
mod group;
mod identity;
mod json;
mod keys;
mod layout;
mod limits;
mod locate;
mod news;
mod reader;
mod record;
mod record_path;
mod simd;
mod sniff;
mod spec;
mod splitter;
mod xml;

pub use bytes::decode_text;
pub use chunk::Chunk;
pub use json::write_string;
pub use keys::ID_NAMES;
pub use layout::{Finding, excerpt};
pub use news::{Info, Traits};
pub use reader::{CHUNK_SIZE, Ending, Reader, key_hint};
pub use record::{Flaw, Flaws, Output, Parser, Recipe, Record};
pub use spec::ReadSpec;

/// Raised whenever the same bytes may read differently. It voids raw hashes, body hashes and validators.
pub const READER_VERSION: u32 = 1;

type Result<T, E = feedmill_model::Error> = std::result::Result<T, E>;
