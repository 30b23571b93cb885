//! New bodies whose blocks have not been stored yet.

use std::ops::Range;

use super::trigrams::{PageWriter, TrigramFilter};
use crate::context::jobs::OrderedJobs;

/// A block's position in the index, its stored form, and its filter.
type PackedBlock = (usize, Vec<u8>, Option<TrigramFilter>);

#[derive(Default)]
pub struct Unwritten {
    /// The closed blocks that no job has taken, and then the open one.
    pub text: Vec<u8>,
    /// The position of each of those closed blocks in the index, and its range in `text`.
    pub closed: Vec<(usize, Range<usize>)>,
    /// The range of each body in `text`, if blocks get trigram filters.
    pub bodies: Vec<Range<usize>>,
    pub jobs: OrderedJobs<Vec<PackedBlock>>,
    pub filters: PageWriter,
}

impl Unwritten {
    pub fn memory(&self) -> usize {
        self.text.capacity()
    }

    pub fn closed_bytes(&self) -> usize {
        self.closed.last().map_or(0, |(_, range)| range.end)
    }
}
