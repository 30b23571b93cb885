//! Cuts records out of an XML stream, and checks the envelope around them.
//!
//! Inside a record it looks only for the record's own tags, and for the sections that could hide one.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};
use feedmill_model::Error;

use super::error::{malformed, mismatched};
use super::namespaces::Scope;
use super::token::{Token, token};
use super::unended::broken_tag;
use crate::error::{ErrorAt, excerpt, truncated};
use crate::formats::envelope::{Envelope, PLACEHOLDER};
use crate::simd::{Block, WIDTH, is_same_name, set_bits};
use crate::spec::limits::Limits;
use crate::spec::record_path::RecordPath;

#[derive(Clone)]
pub struct Splitter {
    paths: Vec<RecordPath>,
    limits: Limits,
    /// The open elements outside records, and the length of `scope` before each.
    open: Vec<String>,
    scope_lengths: Vec<usize>,
    scope: Scope,
    /// The scope of the records that `split` last returned.
    pub record_scope: Scope,
    /// Bytes of stray output still to pass before the document.
    skip: usize,
    root_closed: bool,
    /// Whether only white space has come since the last record.
    follows_record: bool,
    pub has_stray_output: bool,
    pub envelope: Envelope,
    /// How many bytes of elements and their text were passed outside the records.
    pub other_data: u64,
}

impl Splitter {
    pub fn new(paths: Vec<RecordPath>, start: usize, limits: Limits) -> Splitter {
        Splitter {
            paths,
            limits,
            open: Vec::new(),
            scope_lengths: Vec::new(),
            scope: Scope::default(),
            record_scope: Scope::default(),
            skip: start,
            root_closed: false,
            has_stray_output: start > 0,
            other_data: 0,
            envelope: Envelope::default(),
            follows_record: false,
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
        let mut at = self.skip.min(text.len());
        self.skip -= at;
        let level = Level::new();
        while let Some((token, mut end)) = token(text, at) {
            match token {
                Token::Open { name, is_empty, .. } if self.is_record(name) => {
                    if records.len() >= most {
                        return Ok(at);
                    }
                    if self.root_closed {
                        return Err((at, malformed("records follow the end of the root element")));
                    }
                    if self.scope != self.record_scope {
                        if !records.is_empty() {
                            return Ok(at);
                        }
                        self.record_scope.clone_from(&self.scope);
                    }
                    if !is_empty {
                        let Some(record_end) = dispatch!(level, simd => record_end(simd, text, name, end))
                        else {
                            self.check_unended(text, at, is_last)?;
                            break;
                        };
                        end = record_end;
                    }
                    self.root_closed = self.open.is_empty();
                    records.push(at..end);
                    if !std::mem::replace(&mut self.follows_record, true) {
                        self.envelope.keep(format!("<{PLACEHOLDER}/>").as_bytes());
                    }
                }
                token => self.step(token, &text[at..end]).map_err(|error| (at, error))?,
            }
            at = end;
        }
        if !is_last {
            return Ok(at);
        }
        if self.root_closed {
            self.has_stray_output |= at < text.len();
            return Ok(text.len());
        }
        let message = match self.open.first() {
            Some(root) => format!("the XML ends before </{}>", excerpt(root)),
            None => "the XML ends before its root element does".to_owned(),
        };
        Err((at, truncated(message)))
    }

    /// A copy that keeps no envelope, if only white space has come since a record inside the root. Anything else that the copy
    /// then passes, apart from further records and comments, counts as `other_data`.
    pub fn between_records(&self) -> Option<Splitter> {
        let is_between_records = self.follows_record && !self.root_closed && self.scope == self.record_scope;
        is_between_records.then(|| Splitter { envelope: Envelope::default(), other_data: 0, ..self.clone() })
    }

    /// Fails if a broken tag is the reason why the record at `start` does not end in time.
    #[cold]
    fn check_unended(&self, text: &[u8], start: usize, is_last: bool) -> Result<(), ErrorAt> {
        let is_oversized = text.len() - start > self.limits.size;
        if !is_last && !is_oversized {
            return Ok(());
        }
        let parent = self.open.last().map(String::as_str);
        broken_tag(text, start, parent, self.limits.depth, is_oversized).map_or(Ok(()), Err)
    }

    fn is_record(&self, name: &[u8]) -> bool {
        self.paths.iter().any(|path| match self.root_closed {
            true => path.ends_with(name),
            false => path.matches(&self.open, name),
        })
    }

    fn step(&mut self, token: Token, raw: &[u8]) -> Result<(), Error> {
        let is_blank = token == Token::Text && raw.trim_ascii().is_empty();
        if self.root_closed || self.open.is_empty() && !matches!(token, Token::Open { .. }) {
            self.has_stray_output |= !is_blank && token != Token::Misc;
            return Ok(());
        }
        if self.follows_record && (is_blank || token == Token::Misc) {
            return Ok(());
        }
        self.follows_record = false;
        self.envelope.keep(raw);
        if !is_blank && token != Token::Misc {
            self.other_data += raw.len() as u64;
        }
        match token {
            Token::Open { is_empty: true, .. } => self.root_closed = self.open.is_empty(),
            Token::Open { name, attributes, .. } => {
                if self.open.len() >= self.limits.depth {
                    return Err(self.limits.too_deep());
                }
                self.open.push(excerpt_name(name));
                self.scope_lengths.push(self.scope.len());
                self.scope.declare(&String::from_utf8_lossy(attributes));
            }
            Token::Close { name } => {
                let open = self.open.pop().unwrap_or_default();
                if open != excerpt_name(name) {
                    return Err(mismatched(open.as_bytes(), name));
                }
                self.scope.truncate(self.scope_lengths.pop().unwrap_or_default());
                self.root_closed = self.open.is_empty();
            }
            _ => {}
        }
        Ok(())
    }
}

/// Finds the end of the record whose start tag ends at `at`.
#[inline(always)]
fn record_end<S: Simd>(simd: S, text: &[u8], name: &[u8], mut at: usize) -> Option<usize> {
    let mut depth = 1;
    while depth > 0 {
        let (token, end) = token(text, next_stop(simd, text, name, at)?)?;
        match token {
            Token::Open { name: inner, is_empty: false, .. } if is_same_name(inner, name) => depth += 1,
            Token::Close { name: inner } if is_same_name(inner, name) => depth -= 1,
            _ => {}
        }
        at = end;
    }
    Some(at)
}

/// The next `<!`, `<?`, `<name` or `</name`.
#[inline(always)]
fn next_stop<S: Simd>(simd: S, text: &[u8], name: &[u8], mut at: usize) -> Option<usize> {
    let first = name[0];
    let last = name[name.len() - 1];
    while at < text.len() {
        let mut stops = Block::new(simd, text, at).equal(b'<');
        if let Some(window) = text.get(at..at + name.len() + 1 + WIDTH) {
            let next = Block::new(simd, window, 1);
            let opens = next.equal(first) & Block::new(simd, window, name.len()).equal(last);
            let closes = next.equal(b'/') & Block::new(simd, window, name.len() + 1).equal(last);
            stops &= next.either(b'!', b'?') | opens | closes;
        }
        for stop in set_bits(stops) {
            match &text[at + stop + 1..] {
                [b'!' | b'?', ..] => return Some(at + stop),
                [b'/', rest @ ..] | rest
                    if rest.get(..name.len()).is_some_and(|start| is_same_name(start, name)) =>
                {
                    return Some(at + stop);
                }
                _ => {}
            }
        }
        at += WIDTH;
    }
    None
}

/// Shortens a name, so that the stack of open elements has a bounded size.
fn excerpt_name(name: &[u8]) -> String {
    String::from_utf8_lossy(&name[..name.len().min(1024)]).into_owned()
}
