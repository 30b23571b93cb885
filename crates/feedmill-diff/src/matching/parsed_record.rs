//! A record on its way from the parser to the snapshot.

use feedmill_read::Record;

use crate::snapshot::tables::raw_table::RawHash;

/// A record that had to be parsed, because no stored record has its raw bytes.
#[derive(Clone, Copy)]
pub struct ParsedRecord<'a> {
    pub raw: RawHash,
    /// The hash of `body`.
    pub content: u64,
    pub record: &'a Record,
    pub body: &'a [u8],
}
