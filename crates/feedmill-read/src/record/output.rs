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

/// The lengths of an output's buffers at some time.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    keys: usize,
    bodies: usize,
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

    /// What the keys of all the items of a rejected product start with. It is empty for any other record.
    pub fn rejected_product(&self, record: &Record) -> &str {
        &self.keys[record.key.start - record.prefix_bytes..record.key.start]
    }

    /// The length of all the keys and bodies.
    pub fn bytes(&self) -> usize {
        self.keys.len() + self.bodies.len()
    }

    /// Adds the key of a product or an item, whose body is still empty.
    pub(super) fn start_record(&mut self, key: &str, prefix: &str, problems: ProblemSet) -> Record {
        let prefix = if problems.rejects_product() { prefix } else { "" };
        self.keys.extend([prefix, key]);
        Record {
            key: self.keys.len() - key.len()..self.keys.len(),
            body: self.bodies.len()..self.bodies.len(),
            prefix_bytes: prefix.len(),
            problems,
            entry_hashes: None,
        }
    }

    pub(super) fn mark(&self) -> Mark {
        Mark { keys: self.keys.len(), bodies: self.bodies.len() }
    }

    pub(super) fn bytes_since(&self, mark: Mark) -> usize {
        self.bytes() - mark.keys - mark.bodies
    }

    pub(super) fn rewind(&mut self, mark: Mark) {
        self.keys.truncate(mark.keys);
        self.bodies.truncate(mark.bodies);
    }
}

/// A parsed record, whose key and body are in an [`Output`].
#[derive(Clone, Debug, Default)]
pub struct Record {
    pub(super) key: Range<usize>,
    pub(super) body: Range<usize>,
    /// The length of the rejected product's key, which stands before the record's own.
    pub(super) prefix_bytes: usize,
    /// What was repaired in the record, or why it is rejected.
    pub problems: ProblemSet,
    /// The hashes that identify the item, if this is a news feed.
    pub entry_hashes: Option<Box<EntryHashes>>,
}
