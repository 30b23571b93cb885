//! One interface to the splitters of XML, CSV and JSON.

use std::ops::Range;

use crate::envelope::Envelope;
use crate::error::ErrorAt;
use crate::{csv, json, xml};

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

    /// How many bytes outside the records were data, such as a second list, and not filler.
    pub fn other_data(&self) -> u64 {
        match self {
            Splitter::Xml(splitter) => splitter.other_data,
            Splitter::Csv(_) => 0,
            Splitter::Json(splitter) => splitter.other_data,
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
