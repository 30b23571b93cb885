//! Parsed records, and the buffers that hold their keys and JSON.

use std::ops::Range;

use crate::news::EntryHashes;
use crate::problem::ProblemSet;

/// Where a parser writes.
#[derive(Default)]
pub struct Output {
    pub keys: String,
    pub bodies: Vec<u8>,
}

impl Output {
    pub fn clear(&mut self) {
        self.keys.clear();
        self.bodies.clear();
    }

    pub fn key(&self, record: &Record) -> &str {
        &self.keys[record.key.clone()]
    }

    /// The record as compact JSON. In a news feed, a line end and the `entry` object follow.
    pub fn body(&self, record: &Record) -> &[u8] {
        &self.bodies[record.body.clone()]
    }
}

/// A record in an [`Output`]. Its key is empty if it has none.
#[derive(Clone, Debug, Default)]
pub struct Record {
    pub(super) key: Range<usize>,
    pub(super) body: Range<usize>,
    pub problems: ProblemSet,
    /// Only in a news feed.
    pub entry_hashes: Option<Box<EntryHashes>>,
}
