//! Cuts records out of a JSON stream, and checks the envelope around them.

use std::ops::Range;

use feedmill_model::Error;

use super::error::malformed;
use super::misplaced::misplaced_bracket;
use super::token::{is_literal, literal_end, member, name, skip_space, string_end, value_end};
use crate::error::{ErrorAt, truncated};
use crate::formats::envelope::{Envelope, PLACEHOLDER};
use crate::spec::limits::Limits;
use crate::spec::record_path::{ANY, RecordPath};

/// Where the records are.
#[derive(Clone)]
pub enum RecordLocation {
    Lines,
    TopArray,
    Under(Vec<RecordPath>),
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
    /// An array of records.
    Records,
    /// An object whose members are records.
    KeyedRecords,
}

/// What the splitter makes of the next value or name.
enum Next {
    /// A record, which ends here if the text reaches that far.
    Record(Option<usize>),
    /// A token of the envelope. If it is a bracket that opens the records, this is their container.
    Token(Option<Container>),
    /// The text ends too soon to tell.
    Unknown,
}

#[derive(Clone)]
pub struct Splitter {
    location: RecordLocation,
    limits: Limits,
    open: Vec<Container>,
    /// The name of the current member of each open object.
    names: Vec<String>,
    expect: Expect,
    /// How many containers are around the one that holds the records, while it is open.
    records_depth: Option<usize>,
    pub has_found_records: bool,
    pub envelope: Envelope,
    /// How many bytes of names, values and punctuation were passed outside the records.
    pub other_data: u64,
}

impl Splitter {
    pub fn new(location: RecordLocation, limits: Limits) -> Splitter {
        let has_found_records = matches!(location, RecordLocation::Lines);
        let open = Vec::new();
        let names = Vec::new();
        Splitter {
            location,
            limits,
            open,
            names,
            expect: Expect::Value,
            has_found_records,
            envelope: Envelope::default(),
            records_depth: None,
            other_data: 0,
        }
    }

    /// Adds the whole records in `text` to `records` until that has `most`, and returns how many of its bytes were consumed.
    pub fn split(
        &mut self,
        text: &[u8],
        is_last: bool,
        records: &mut Vec<Range<usize>>,
        most: usize,
    ) -> Result<usize, ErrorAt> {
        let is_lines = self.is_lines();
        let mut at = skip_space(text, 0);
        while let Some(&byte) = text.get(at) {
            if records.len() >= most && self.expects_record() {
                return Ok(at);
            }
            let next = match is_lines {
                true if byte != b'{' => return Err((at, malformed("a line is not an object"))),
                true => Next::Record(value_end(text, at)),
                false => self.classify(text, at),
            };
            let end = match next {
                Next::Record(Some(end)) if byte == b'{' && text[end - 1] == b']' => {
                    return Err(missing_bracket(
                        at + misplaced_bracket(&text[at..end]).unwrap_or(end - 1 - at),
                    ));
                }
                Next::Record(Some(end)) => {
                    if self.records_depth.is_none() && !is_lines {
                        self.keep_placeholder();
                    }
                    records.push(at..end);
                    self.expect = Expect::CommaOrClose;
                    end
                }
                Next::Record(None) if is_last || text.len() - at > self.limits.size => {
                    let Some(place) = misplaced_bracket(&text[at..]) else { break };
                    return Err(missing_bracket(at + place));
                }
                Next::Record(None) | Next::Unknown => break,
                Next::Token(container) => {
                    let end = match byte {
                        b'"' => string_end(text, at),
                        b'{' | b'}' | b'[' | b']' | b',' | b':' => Some(at + 1),
                        _ if self.expect == Expect::Nothing => Some(at + 1),
                        _ => literal_end(text, at),
                    };
                    let Some(end) = end else { break };
                    self.step(&text[at..end], container).map_err(|error| (at, error))?;
                    end
                }
            };
            at = skip_space(text, end);
        }
        if is_last && (at < text.len() || !is_lines && self.expect != Expect::Nothing) {
            return Err((at, truncated("the JSON ends before its last bracket closes")));
        }
        Ok(at)
    }

    pub fn is_lines(&self) -> bool {
        matches!(self.location, RecordLocation::Lines)
    }

    /// A copy that keeps no envelope, if the next thing may be a record of a list or a line.
    pub fn between_records(&self) -> Option<Splitter> {
        self.expects_record().then(|| Splitter {
            envelope: Envelope::default(),
            other_data: 0,
            ..self.clone()
        })
    }

    /// Whether such a copy has passed nothing but this many records, and in a list the comma after each.
    pub fn has_passed_only(&self, records: usize) -> bool {
        self.expects_record() && self.other_data == if self.open.is_empty() { 0 } else { records as u64 }
    }

    fn expects_record(&self) -> bool {
        self.is_lines()
            || self.open.last() == Some(&Container::Records) && self.expect == Expect::ValueOrClose
    }

    #[inline]
    fn classify(&self, text: &[u8], at: usize) -> Next {
        let byte = text[at];
        let inside = self.open.last().copied();
        let is_value =
            matches!(self.expect, Expect::Value | Expect::ValueOrClose) && !b"]},:".contains(&byte);
        match inside {
            Some(Container::Records) if is_value => Next::Record(value_end(text, at)),
            Some(Container::KeyedRecords) if self.expect == Expect::NameOrClose && byte == b'"' => {
                match member(text, at) {
                    Some((_, value)) if text[value] == b'{' => Next::Record(value_end(text, value)),
                    None if is_cut_member(text, at) => Next::Unknown,
                    _ => Next::Token(None),
                }
            }
            None | Some(Container::Object) if is_value && matches!(byte, b'{' | b'[') => {
                self.classify_value(text, at)
            }
            _ => Next::Token(None),
        }
    }

    /// Decides whether the array or object at `at` holds records, is one, or belongs to the envelope.
    fn classify_value(&self, text: &[u8], at: usize) -> Next {
        let paths = match &self.location {
            RecordLocation::TopArray if self.open.is_empty() => return Next::Token(Some(Container::Records)),
            RecordLocation::Under(paths) if self.records_depth.is_none() => paths,
            _ => return Next::Token(None),
        };
        let names = || self.names.iter().map(String::as_str);
        let is_in_array = self.open.first() == Some(&Container::Array);
        let leads_here = |path: &&RecordPath| {
            path.leads_to(names()) || is_in_array && path.leads_to([ANY].into_iter().chain(names()))
        };
        let Some(path) = paths.iter().find(leads_here) else { return Next::Token(None) };
        if text[at] == b'[' {
            return Next::Token(Some(Container::Records));
        }
        // PHP writes an array as an object once its indexes have a gap, and XML converters write a list of one
        // as just that one.
        let first = skip_space(text, at + 1);
        let is_keyed = match text.get(first) {
            _ if path.ends_with_any() => true,
            None => return Next::Unknown,
            Some(b'"') => match member(text, first) {
                Some((name, value)) => {
                    text[value] == b'{' && name[1..name.len() - 1].iter().all(u8::is_ascii_digit)
                }
                None if is_cut_member(text, first) => return Next::Unknown,
                None => false,
            },
            Some(byte) => *byte == b'}',
        };
        if is_keyed { Next::Token(Some(Container::KeyedRecords)) } else { Next::Record(value_end(text, at)) }
    }

    fn keep_placeholder(&mut self) {
        self.has_found_records = true;
        self.envelope.keep(format!(r#"{{"{PLACEHOLDER}":0}}"#).as_bytes());
    }

    fn step(&mut self, token: &[u8], records: Option<Container>) -> Result<(), Error> {
        use Expect::*;
        self.other_data += token.len() as u64;
        if records.is_some() {
            self.keep_placeholder();
            self.records_depth = Some(self.open.len());
        } else if self.records_depth.is_none() {
            self.envelope.keep(token);
        }
        let in_object = matches!(self.open.last(), Some(Container::Object | Container::KeyedRecords));
        let mut ends_value = false;
        match (self.expect, token[0]) {
            (Value | ValueOrClose, b'{' | b'[') if self.open.len() >= self.limits.depth => {
                return Err(self.limits.too_deep());
            }
            (Value | ValueOrClose, b'{') => {
                self.open.push(records.unwrap_or(Container::Object));
                self.names.push(String::new());
                self.expect = NameOrClose;
            }
            (Value | ValueOrClose, b'[') => {
                self.open.push(records.unwrap_or(Container::Array));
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
            self.records_depth.take_if(|depth| *depth == self.open.len());
            self.expect = if self.open.is_empty() { Nothing } else { CommaOrClose };
        }
        Ok(())
    }
}

fn missing_bracket(at: usize) -> ErrorAt {
    (at, malformed("a bracket is missing before this one"))
}

/// Whether the text ends within the name that starts at `start`, or before its value.
fn is_cut_member(text: &[u8], start: usize) -> bool {
    string_end(text, start).is_none_or(|end| matches!(text[end..].trim_ascii(), b"" | b":"))
}

/// Whether two objects start with members of the same names, which tells a record from an object inside one.
pub fn start_alike(a: &[u8], b: &[u8]) -> bool {
    fn names(object: &[u8]) -> impl Iterator<Item = &[u8]> {
        let mut before = Some(0);
        let next = move || {
            let start = Some(skip_space(object, before? + 1)).filter(|start| *start < object.len())?;
            let (name, value) = member(object, start)?;
            let end = value_end(object, value).map(|end| skip_space(object, end));
            before = end.filter(|end| object.get(*end) == Some(&b','));
            Some(name)
        };
        std::iter::from_fn(next).take(3)
    }
    names(a).eq(names(b))
}
