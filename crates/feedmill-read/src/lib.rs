//! Turns a feed's bytes into records.
//!
//! A [`Reader`] unpacks and decodes a [`Source`], detects its layout, and cuts it into [`Chunk`]s of
//! raw records without parsing them. A [`Parser`] then makes a [`Record`] of any raw record, on any
//! thread. The result depends only on the raw bytes and the chunk's [`Recipe`], which is what lets a
//! caller skip records whose bytes it has seen before.
//!
//! ```
//! use feedmill_read::{Chunk, Parser, Reader, Source};
//!
//! let source = Source::from(b"id;price\nA1;12,90\n".to_vec());
//! let mut reader = Reader::open(source, &Default::default(), None, &mut Vec::new())?;
//! let (mut chunk, mut parser) = (Chunk::default(), Parser::default());
//! assert!(reader.next(&mut chunk)?);
//! let record = parser.parse(&chunk.recipe, chunk.raw(0))?;
//! assert_eq!((&*record.key, &*record.json), ("A1", &br#"{"id":"A1","price":"12,90"}"#[..]));
//! # Ok::<(), feedmill_model::Failure>(())
//! ```

mod bytes;
mod csv;
mod group;
mod json;
mod keys;
mod layout;
mod options;
mod reader;
mod record;
mod sniff;
mod xml;

pub use bytes::{Data, Source, Spool};
pub use json::write_string;
pub use keys::ID_NAMES;
pub use layout::{Finding, Known};
pub use options::check;
pub use reader::{Chunk, Ending, Reader};
pub use record::{Flaw, Flaws, Info, Marks, Parser, Recipe, Record};

/// Raised whenever the same bytes may read differently. It voids raw hashes, body hashes and validators.
pub const READER_VERSION: u32 = 1;

type Result<T, E = feedmill_model::Failure> = std::result::Result<T, E>;
