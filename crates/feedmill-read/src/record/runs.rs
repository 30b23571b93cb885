//! What it takes to pass over a run of records at once, and to make such a run of a chunk's records.
//!
//! A run is records that follow each other with nothing but the list's usual gap between them. If its bytes come
//! again between two records of such a list, each of its records would be predicted in turn.

use std::ops::Range;

use super::ROW_SEPARATOR;
use super::chunk::Chunk;
use super::spacing::Link;
use crate::bytes::coding::encoded;

/// Some records of a chunk as the file has them.
pub struct RunText<'a> {
    /// From the start of the first record to the end of the last.
    pub bytes: &'a [u8],
    /// How many records the splitter finds in those. A group counts with each of its rows.
    pub records: usize,
    /// The last of them.
    pub last: &'a [u8],
}

impl Chunk {
    /// Equal runs give equal records as long as this is equal. It is `None` if no run can be made of these records.
    pub fn run_fingerprint(&self) -> Option<u64> {
        self.spacing.as_ref().map(|spacing| spacing.fingerprint)
    }

    /// How a record stands to the one before it.
    #[inline]
    pub fn link(&self, index: usize) -> Link {
        if let Some(place) = self.places.get(index) {
            return place.link;
        }
        let Some(spacing) = &self.spacing else { return Link::Alone };
        let start = self.records[index].start;
        if !spacing.splitter.is_record_start(&self.text[start..], &spacing.gap.record_start) {
            return Link::Alone;
        }
        let between = index.checked_sub(1).map(|before| &self.text[self.records[before].end..start]);
        // The gap is too short to be worth a call of `memcmp`.
        let follows = between.is_some_and(|between| between.iter().eq(spacing.gap()));
        if follows { Link::Follows } else { Link::Start }
    }

    /// How many runs the feed has had passed over before a record.
    #[inline]
    pub fn runs_before(&self, index: usize) -> u32 {
        let counted =
            || self.passed.earlier + self.passed.positions.partition_point(|at| *at <= index) as u32;
        self.places.get(index).map_or_else(counted, |place| place.runs_before)
    }

    /// The hash of a record's key, if it is a group of rows.
    #[inline]
    pub fn group_key(&self, index: usize) -> Option<u64> {
        self.places.get(index)?.group
    }

    /// The text of records that are [linked](Self::link). It is `None` if a row of a group is not self-contained.
    pub fn run_text<'a>(&'a self, records: Range<usize>, buffer: &'a mut Vec<u8>) -> Option<RunText<'a>> {
        if self.places.is_empty() {
            let bytes = &self.text[self.records[records.start].start..self.records[records.end - 1].end];
            return Some(RunText { bytes, records: records.len(), last: self.bytes(records.end - 1) });
        }
        let spacing = self.spacing.as_ref()?;
        buffer.clear();
        let (mut count, mut last) = (0, 0);
        let mut push = |bytes: &[u8]| {
            buffer.extend_from_slice(if count > 0 { spacing.gap() } else { &[] });
            (count, last) = (count + 1, buffer.len());
            buffer.extend_from_slice(bytes);
        };
        for index in records {
            let bytes = self.bytes(index);
            if self.group_key(index).is_none() {
                push(bytes);
                continue;
            }
            let mut start = 0;
            for end in memchr::memchr_iter(ROW_SEPARATOR, bytes).chain([bytes.len()]) {
                let row = Some(&bytes[start..end]).filter(|row| self.options.is_self_contained(row))?;
                match spacing.encoding {
                    None => push(row),
                    encoding => push(&encoded(row, encoding)?),
                }
                start = end + 1;
            }
        }
        Some(RunText { bytes: buffer, records: count, last: &buffer[last..] })
    }
}
