//! Cuts records out of a JSON stream, and checks the envelope around them.

use std::ops::Range;

use feedmill_model::Error;

use super::error::malformed;
use super::token::{is_literal, literal_end, skip_space, string_end, value_end};
use crate::envelope::Envelope;
use crate::error::{ErrorAt, truncated};
use crate::limits::Limits;
use crate::record_path::RecordPath;

/// Where the records are.
#[derive(Clone)]
pub enum RecordLocation {
    Lines,
    TopArray,
    Under(RecordPath),
    Nowhere,
}

#[derive(Clone, Copy, PartialEq)]
enum Expect {
    Value,
    ValueOrClose,
    NameOrClose,
    Colon,
    CommaOrClose,
    Nothing,
}

#[derive(Clone, Copy, PartialEq)]
enum Container {
    Object,
    Array,
    Records,
}

#[derive(Clone)]
pub struct Splitter {
    location: RecordLocation,
    limits: Limits,
    open: Vec<Container>,
    /// The name of the current member of each open object.
    names: Vec<String>,
    expect: Expect,
    pub has_found_records: bool,
    pub envelope: Envelope,
    /// How many bytes of names, values and punctuation were passed outside the records.
    pub other_data: u64,
}

impl Splitter {
    pub fn new(location: RecordLocation, limits: Limits, envelope: Envelope) -> Splitter {
        let has_found_records = matches!(location, RecordLocation::Lines);
        let (open, names) = (Vec::new(), Vec::new());
        Splitter {
            location,
            limits,
            open,
            names,
            expect: Expect::Value,
            has_found_records,
            envelope,
            other_data: 0,
        }
    }

    /// Adds the whole records in `text` to `records`, and returns how many of its bytes were consumed.
    pub fn split(
        &mut self,
        text: &[u8],
        is_last: bool,
        records: &mut Vec<Range<usize>>,
    ) -> Result<usize, ErrorAt> {
        let is_lines = matches!(self.location, RecordLocation::Lines);
        let mut at = skip_space(text, 0);
        while let Some(&byte) = text.get(at) {
            let is_value =
                matches!(self.expect, Expect::Value | Expect::ValueOrClose) && !b"]},:".contains(&byte);
            let is_record = is_lines || is_value && self.open.last() == Some(&Container::Records);
            let end = match byte {
                _ if is_lines && byte != b'{' => return Err((at, malformed("a line is not an object"))),
                _ if is_record => value_end(text, at),
                b'"' => string_end(text, at),
                b'{' | b'}' | b'[' | b']' | b',' | b':' => Some(at + 1),
                _ if self.expect == Expect::Nothing => Some(at + 1),
                _ => literal_end(text, at),
            };
            let Some(end) = end else { break };
            if is_record {
                records.push(at..end);
                self.expect = Expect::CommaOrClose;
            } else {
                self.step(&text[at..end]).map_err(|error| (at, error))?;
            }
            at = skip_space(text, end);
        }
        if is_last && (at < text.len() || !is_lines && self.expect != Expect::Nothing) {
            return Err((at, truncated("the JSON ends before its last bracket closes")));
        }
        Ok(at)
    }

    fn step(&mut self, token: &[u8]) -> Result<(), Error> {
        use Expect::*;
        self.other_data += token.len() as u64;
        let inside = self.open.last().copied();
        if inside != Some(Container::Records) || token == b"]" {
            self.envelope.keep(token);
        }
        let in_object = inside == Some(Container::Object);
        let mut ends_value = false;
        match (self.expect, token[0]) {
            (Value | ValueOrClose, b'{' | b'[') if self.open.len() >= self.limits.depth => {
                return Err(self.limits.too_deep());
            }
            (Value | ValueOrClose, b'{') => {
                self.open.push(Container::Object);
                self.names.push(String::new());
                self.expect = NameOrClose;
            }
            (Value | ValueOrClose, b'[') => {
                let has_records = self.is_at_records();
                self.has_found_records |= has_records;
                self.open.push(if has_records { Container::Records } else { Container::Array });
                self.expect = ValueOrClose;
            }
            (Value | ValueOrClose, first) if first == b'"' || is_literal(token) => ends_value = true,
            (NameOrClose, b'"') => {
                self.names.pop();
                self.names.push(name(token));
                self.expect = Colon;
            }
            (Colon, b':') => self.expect = Value,
            // A trailing comma is accepted, because templates often leave one and it cannot hide a missing
            // record.
            (CommaOrClose, b',') => self.expect = if in_object { NameOrClose } else { ValueOrClose },
            (CommaOrClose | NameOrClose, b'}') if in_object => {
                self.open.pop();
                self.names.pop();
                ends_value = true;
            }
            (CommaOrClose | ValueOrClose, b']') if !in_object => {
                self.open.pop();
                ends_value = true;
            }
            (Nothing, _) => return Err(malformed("text follows the last bracket")),
            _ => return Err(malformed("a comma, colon, bracket or value is out of place")),
        }
        if ends_value {
            self.expect = if self.open.is_empty() { Nothing } else { CommaOrClose };
        }
        Ok(())
    }

    fn is_at_records(&self) -> bool {
        match (&self.location, self.names.split_last()) {
            (RecordLocation::TopArray, _) => self.open.is_empty(),
            (RecordLocation::Under(path), Some((name, parents))) => {
                self.open.last() == Some(&Container::Object) && path.is_whole(parents, name)
            }
            _ => false,
        }
    }
}

pub fn name(token: &[u8]) -> String {
    let mut name = String::new();
    let raw = &token[1..token.len() - 1];
    super::parse::unescape(&String::from_utf8_lossy(&raw[..raw.len().min(1024)]), &mut name);
    name
}
