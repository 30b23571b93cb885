//! One interface to the splitters of XML, CSV and JSON.

use std::ops::Range;

use super::envelope::Envelope;
use super::{csv, json, xml};
use crate::error::ErrorAt;

/// What the bytes around the start of a record look like.
pub struct Boundary {
    /// The end of one record, what follows it, and the start of the next.
    pub pattern: Vec<u8>,
    /// Where in the pattern the next record starts.
    pub cut: usize,
}

#[derive(Clone)]
pub enum Splitter {
    Xml(Box<xml::split::Splitter>),
    Csv(csv::split::Splitter),
    Json(json::split::Splitter),
}

impl Splitter {
    /// Adds the whole records in `text` to `records`, and returns how many of its bytes were consumed.
    pub fn split(
        &mut self,
        text: &[u8],
        is_last: bool,
        records: &mut Vec<Range<usize>>,
    ) -> Result<usize, ErrorAt> {
        match self {
            Splitter::Xml(splitter) => splitter.split(text, is_last, records),
            Splitter::Csv(splitter) => splitter.split(text, is_last, records),
            Splitter::Json(splitter) => splitter.split(text, is_last, records),
        }
    }

    /// Whether the records are lines with nothing after them, so that a text that is cut between two looks whole.
    pub fn is_open_ended(&self) -> bool {
        match self {
            Splitter::Xml(_) => false,
            Splitter::Csv(splitter) => splitter.trailer.is_none(),
            Splitter::Json(splitter) => splitter.is_lines(),
        }
    }

    /// How many bytes outside the records were data, such as a second list, and not filler.
    pub fn other_data(&self) -> u64 {
        match self {
            Splitter::Xml(splitter) => splitter.other_data,
            Splitter::Csv(_) => 0,
            Splitter::Json(splitter) => splitter.other_data,
        }
    }

    /// If the splitter stands between two records of a list: a copy that has counted nothing and keeps no envelope,
    /// and the boundary that `last` and the record `before` it suggest. `gap` is the text between those two.
    pub fn for_pieces(&self, [before, gap, last]: [&[u8]; 3]) -> Option<(Splitter, Boundary)> {
        let around = |end: &[u8], start: &[u8]| Boundary {
            pattern: [end, gap, start].concat(),
            cut: end.len() + gap.len(),
        };
        Some(match self {
            Splitter::Xml(splitter) => {
                let end = memchr::memrchr(b'<', before).filter(|at| *at > 0).unwrap_or(before.len() - 1);
                let start = &last[..1 + xml::name_at(last, 1).len()];
                (Splitter::Xml(Box::new(splitter.for_pieces()?)), around(&before[end..], start))
            }
            Splitter::Csv(splitter) if splitter.skip == 0 && splitter.trailer.is_none() => {
                (self.clone(), Boundary { pattern: b"\n".to_vec(), cut: 1 })
            }
            Splitter::Csv(_) => return None,
            Splitter::Json(splitter) => (Splitter::Json(splitter.for_pieces()?), around(b"}", b"{")),
        })
    }

    /// Whether `text`, which follows a boundary's pattern, starts like a record such as `sample`.
    pub fn may_start_record(&self, text: &[u8], sample: &[u8]) -> bool {
        match self {
            Splitter::Xml(_) => xml::name_at(text, 1) == xml::name_at(sample, 1),
            Splitter::Csv(splitter) => splitter.starts_with_row(text),
            Splitter::Json(_) => json::split::start_alike(text, sample),
        }
    }

    /// Whether a copy from `for_pieces` has passed nothing but this many records, and stands as it did before.
    pub fn has_passed_only(&self, records: usize) -> bool {
        match self {
            Splitter::Xml(splitter) => splitter.other_data == 0,
            Splitter::Csv(_) => true,
            Splitter::Json(splitter) => splitter.has_passed_only(records),
        }
    }

    /// Counts bytes that such a copy has passed.
    pub fn add_other_data(&mut self, bytes: u64) {
        match self {
            Splitter::Xml(splitter) => splitter.other_data += bytes,
            Splitter::Csv(_) => {}
            Splitter::Json(splitter) => splitter.other_data += bytes,
        }
    }

    pub fn envelope(&mut self) -> Option<&mut Envelope> {
        match self {
            Splitter::Xml(splitter) => Some(&mut splitter.envelope),
            Splitter::Csv(_) => None,
            Splitter::Json(splitter) => Some(&mut splitter.envelope),
        }
    }
}
