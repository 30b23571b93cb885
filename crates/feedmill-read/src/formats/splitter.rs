//! One interface to the splitters of XML, CSV and JSON.

use std::ops::Range;

use super::envelope::Envelope;
use super::{csv, json, xml};
use crate::error::ErrorAt;

/// What the bytes around the start of a record look like.
#[derive(Clone)]
pub struct Boundary {
    /// The end of one record, what follows it, and the start of the next.
    pub pattern: Vec<u8>,
    /// Where in the pattern the next record starts.
    pub cut: usize,
    /// What is between the two records, unless it is more than white space and a comma.
    pub gap: Option<Gap>,
}

/// Bytes that take a splitter from the end of any record to the start of the next.
#[derive(Clone)]
pub struct Gap {
    /// Those bytes, and any that must follow them for that.
    pub with_next: Vec<u8>,
    pub length: usize,
    /// How many of them the splitter counts as data.
    pub other_data: u64,
    /// How the next record starts, which in XML is with its name.
    pub record_start: Vec<u8>,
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
        self.split_some(text, is_last, records, usize::MAX)
    }

    /// The same, but it stops before a record once `records` has `most`.
    pub fn split_some(
        &mut self,
        text: &[u8],
        is_last: bool,
        records: &mut Vec<Range<usize>>,
        most: usize,
    ) -> Result<usize, ErrorAt> {
        match self {
            Splitter::Xml(splitter) => splitter.split(text, is_last, records, most),
            Splitter::Csv(splitter) => splitter.split(text, is_last, records, most),
            Splitter::Json(splitter) => splitter.split(text, is_last, records, most),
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
    pub fn between_records(&self, [before, gap, last]: [&[u8]; 3]) -> Option<(Splitter, Boundary)> {
        let around = |end: &[u8], start: &[u8]| Boundary {
            pattern: [end, gap, start].concat(),
            cut: end.len() + gap.len(),
            gap: self.plain_gap(gap, last),
        };
        Some(match self {
            Splitter::Xml(splitter) => {
                let end = memchr::memrchr(b'<', before).filter(|at| *at > 0).unwrap_or(before.len() - 1);
                let start = &last[..1 + xml::name_at(last, 1).len()];
                (Splitter::Xml(Box::new(splitter.between_records()?)), around(&before[end..], start))
            }
            Splitter::Csv(splitter) if splitter.skip == 0 && splitter.trailer.is_none() => {
                (self.clone(), Boundary { pattern: b"\n".to_vec(), cut: 1, gap: self.plain_gap(gap, last) })
            }
            Splitter::Csv(_) => return None,
            Splitter::Json(splitter) => (Splitter::Json(splitter.between_records()?), around(b"}", b"{")),
        })
    }

    fn plain_gap(&self, gap: &[u8], record: &[u8]) -> Option<Gap> {
        let data = gap.trim_ascii();
        let next: &[u8] = match self {
            // White space is dropped only if no other text follows it.
            Splitter::Xml(_) if data.is_empty() => b"<",
            Splitter::Csv(_) if gap.ends_with(b"\n") && gap.iter().all(|byte| b"\r\n".contains(byte)) => b"",
            Splitter::Json(splitter) if data == if splitter.is_lines() { &b""[..] } else { b"," } => b"",
            _ => return None,
        };
        let record_start = match self {
            Splitter::Xml(_) => &record[..2 + xml::name_at(record, 1).len()],
            Splitter::Csv(_) => b"",
            Splitter::Json(_) => b"{",
        };
        Some(Gap {
            with_next: [gap, next].concat(),
            length: gap.len(),
            other_data: data.len() as u64,
            record_start: record_start.to_vec(),
        })
    }

    /// Such a copy for text that has not been decoded. `encode` gives the bytes that a text has there.
    pub fn for_undecoded(&self, encode: impl Fn(&[u8]) -> Option<Vec<u8>>) -> Option<Splitter> {
        let mut copy = self.clone();
        if let Splitter::Csv(splitter) = &mut copy {
            splitter.header = encode(&splitter.header)?;
        }
        Some(copy)
    }

    /// The row that such a copy skips wherever it recurs.
    pub fn header(&self) -> &[u8] {
        if let Splitter::Csv(splitter) = self { &splitter.header } else { &[] }
    }

    /// Whether such a copy takes `text` to start with a record, given that some scan has had those bytes as one.
    #[inline]
    pub fn is_record_start(&self, text: &[u8], record_start: &[u8]) -> bool {
        match self {
            Splitter::Xml(_) | Splitter::Json(_) => text.starts_with(record_start),
            // A header that recurs is skipped, with or without a byte order mark.
            Splitter::Csv(splitter) => {
                let row = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text);
                let header = &splitter.header[..];
                header.is_empty() || row.first() != header.first() || !row.starts_with(header)
            }
        }
    }

    /// Whether `text`, which follows a boundary's pattern, starts like a record such as `sample`.
    pub fn may_start_record(&self, text: &[u8], sample: &[u8]) -> bool {
        match self {
            Splitter::Xml(_) => xml::name_at(text, 1) == xml::name_at(sample, 1),
            Splitter::Csv(splitter) => splitter.starts_with_row(text),
            Splitter::Json(_) => json::split::start_alike(text, sample),
        }
    }

    /// Whether a copy from `between_records` has passed nothing but this many records, and stands as it did before.
    pub fn has_passed_only(&self, records: usize) -> bool {
        match self {
            Splitter::Xml(splitter) => splitter.other_data == 0,
            Splitter::Csv(_) => true,
            Splitter::Json(splitter) => splitter.has_passed_only(records),
        }
    }

    /// Makes such a copy start counting again, and returns what it had counted.
    pub fn take_other_data(&mut self) -> u64 {
        match self {
            Splitter::Xml(splitter) => std::mem::take(&mut splitter.other_data),
            Splitter::Csv(_) => 0,
            Splitter::Json(splitter) => std::mem::take(&mut splitter.other_data),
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
