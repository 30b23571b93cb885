//! Parsed records, and the buffers that hold their keys and JSON.

use std::ops::Range;

use feedmill_shape::ProblemSet;

use crate::news::EntryHashes;

/// The buffers that a [`Parser`](crate::Parser) appends to. A [`Record`] points into them.
#[derive(Default)]
pub struct Output {
    /// The keys of the parsed records, end to end.
    pub keys: String,
    /// The bodies of the parsed records, end to end.
    pub bodies: Vec<u8>,
}

impl Output {
    /// Empties the buffers, which invalidates every record that points into them.
    pub fn clear(&mut self) {
        self.keys.clear();
        self.bodies.clear();
    }

    /// The record's key, which is empty if it has none.
    pub fn key(&self, record: &Record) -> &str {
        &self.keys[record.key.clone()]
    }

    /// The record as compact JSON. In a news feed, a line end and the `entry` object follow.
    pub fn body(&self, record: &Record) -> &[u8] {
        &self.bodies[record.body.clone()]
    }
}

/// A parsed record, whose key and body are in an [`Output`].
#[derive(Clone, Debug, Default)]
pub struct Record {
    pub(super) key: Range<usize>,
    pub(super) body: Range<usize>,
    /// If the record is an item of a product, the length of the start of its key that is the product's.
    pub product_key_bytes: usize,
    /// What was repaired in the record, or why it is rejected.
    pub problems: ProblemSet,
    /// The hashes that identify the item, if this is a news feed.
    pub entry_hashes: Option<Box<EntryHashes>>,
}
