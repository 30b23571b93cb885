//! Cuts rows out of delimited text.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};
use feedmill_model::{Code, Error, Fix, hint};

use super::dialect::RowEnd;
use super::rakuten::Trailer;
use super::requote::{self, Attempt, MAX_LOOKAHEAD};
use super::{Dialect, strict};
use crate::error::{ErrorAt, truncated};
use crate::simd::{Block, WIDTH};

#[derive(Clone)]
pub struct Splitter {
    pub dialect: Dialect,
    pub width: usize,
    /// Bytes still to pass before the first row of data.
    pub skip: usize,
    /// The header row. It is skipped wherever it recurs, as it does in files that were concatenated.
    pub header: Vec<u8>,
    /// Present if the file must end in a row that counts the others.
    pub trailer: Option<Trailer>,
}

impl Splitter {
    /// Adds the whole rows in `text` to `rows` until that has `most`, and returns how many of its bytes were consumed.
    pub fn split(
        &mut self,
        text: &[u8],
        is_last: bool,
        rows: &mut Vec<Range<usize>>,
        most: usize,
    ) -> Result<usize, ErrorAt> {
        let mut at = self.skip.min(text.len());
        self.skip -= at;
        while at < text.len() && rows.len() < most {
            let rest = &text[at..];
            let strict = dispatch!(Level::new(), simd => strict::row(simd, rest, self.dialect, |_, _| ()));
            let end = match strict.filter(|length| *length < rest.len()) {
                Some(length) if !may_have_swallowed_rows(&rest[..length], self.dialect) => RowEnd::At(length),
                _ => match self.unusual_row_end(rest, strict.is_some(), is_last) {
                    Some(end) => end,
                    None => break,
                },
            };
            let length = match end {
                RowEnd::At(length) => length,
                RowEnd::Runaway(open) => {
                    let cause = "a quote opens a cell, and closes in the middle of one on a later line";
                    return Err((at + open, runaway(cause)));
                }
                RowEnd::Open | RowEnd::InQuotes if !is_last => break,
                RowEnd::InQuotes => {
                    let fix = Fix::new("quote", "none");
                    let hint =
                        hint!("the file is cut off, or its quotes are plain text: then set {fix}", fix);
                    return Err((at, truncated("a quote is never closed").hint(hint)));
                }
                RowEnd::Open => {
                    let width = self.dialect.width(rest);
                    if width < self.width && !self.is_filler(rest) && self.trailer.is_none() {
                        let message =
                            format!("the file ends after {width} of the last row's {} cells", self.width);
                        return Err((at, truncated(message)));
                    }
                    rest.len()
                }
            };
            let row = &rest[..length];
            if script_message(row) == Some("Fatal error") {
                return Err((at, truncated("the script that writes the file died with a fatal error")));
            }
            if self.starts_a_page(row) {
                return Err((at, truncated("a web page follows the rows, as when the export dies")));
            }
            if self.has_swallowed_rows(row) {
                return Err((at, runaway("a quote opens a cell, and closes only after whole rows")));
            }
            let is_data =
                !self.is_filler(row) && row.strip_prefix(b"\xef\xbb\xbf").unwrap_or(row) != self.header;
            if is_data && self.trailer.as_mut().is_none_or(|trailer| trailer.is_product(row)) {
                rows.push(at..at + length);
            }
            at = text.len().min(at + length + 1 + usize::from(rest[length..].starts_with(b"\r\n")));
            if !is_data {
                at = dispatch!(Level::new(), simd => skip_blank_rows(simd, text, at, self.dialect));
            }
        }
        if let Some(trailer) = self.trailer.as_ref().filter(|_| is_last) {
            trailer.check().map_err(|error| (at, error))?;
        }
        Ok(at)
    }

    /// Whether `text` starts with a whole, standard row of the table's width.
    pub fn starts_with_row(&self, text: &[u8]) -> bool {
        let mut width = 1;
        let count = |_, delimiters: u64| width += delimiters.count_ones() as usize;
        let length = dispatch!(Level::new(), simd => strict::row(simd, text, self.dialect, count));
        length.is_some_and(|length| length < text.len()) && width == self.width
    }

    /// The end of a row that is not plainly whole and standard. Returns `None` if more text is needed to tell.
    #[cold]
    fn unusual_row_end(&self, text: &[u8], is_standard: bool, is_last: bool) -> Option<RowEnd> {
        let dialect = self.dialect;
        let standard = self.dialect.row_end(text);
        let ahead = &text[..text.len().min(MAX_LOOKAHEAD)];
        let is_all = is_last && text.len() <= MAX_LOOKAHEAD;
        let (reach, may_yet_fit) = match standard {
            RowEnd::At(length) => (length, false),
            RowEnd::Runaway(_) => (ahead.len(), false),
            RowEnd::Open | RowEnd::InQuotes => (ahead.len(), !is_last),
        };
        let tries_backslashes =
            !is_standard && !may_yet_fit && memchr::memchr(b'\\', &text[..reach]).is_some();
        let attempts = [
            tries_backslashes
                .then(|| requote::with_backslashes(ahead, dialect, self.width, is_all, |_, _| ())),
            Some(requote::as_unquoted_line(ahead, dialect, self.width, is_all)),
        ];
        for attempt in attempts.into_iter().flatten() {
            match attempt {
                Attempt::Fits(length) => return Some(RowEnd::At(length)),
                Attempt::NeedsMore if text.len() < MAX_LOOKAHEAD => return None,
                Attempt::NeedsMore | Attempt::Fails => {}
            }
        }
        Some(standard)
    }

    /// Whether a row is blank, a script's warning, or a comment such as `# generated at 10:00`.
    #[inline]
    fn is_filler(&self, row: &[u8]) -> bool {
        let is_html_comment = row.starts_with(b"<!--")
            && memchr::memmem::find(row, b"-->") == row.trim_ascii_end().len().checked_sub(3);
        let is_marked = row.starts_with(b"# ") || row == b"<br />" || row == b"```";
        let is_comment = is_marked && self.width > 1 && self.dialect.width(row) == 1;
        is_comment || is_html_comment || self.dialect.is_blank(row) || script_message(row).is_some()
    }

    #[inline]
    fn starts_a_page(&self, row: &[u8]) -> bool {
        let starts = |tag: &&[u8]| row.get(..tag.len()).is_some_and(|start| start.eq_ignore_ascii_case(tag));
        row.starts_with(b"<")
            && [&b"<!doctype html"[..], b"<html"].iter().any(starts)
            && self.dialect.width(row) != self.width
    }

    /// Whether a quoted cell has swallowed whole rows, as happens between a stray quote and an inch mark.
    /// The sign is that each of its lines has a row's number of delimiters. This is checked only for tabs,
    /// because ordinary text contains commas and semicolons.
    #[inline]
    fn has_swallowed_rows(&self, row: &[u8]) -> bool {
        self.dialect.delimiter == b'\t'
            && self.width > 2
            && memchr::memchr(b'\n', row).is_some()
            && row.split(|byte| *byte == b'\n').all(|line| self.dialect.delimiters(line) + 1 == self.width)
    }
}

/// Whether `row` is one whole row that needs no look at the text after it.
pub fn is_standard_row(row: &[u8], dialect: Dialect) -> bool {
    dispatch!(Level::new(), simd => strict::row(simd, row, dialect, |_, _| ())) == Some(row.len())
        && !may_have_swallowed_rows(row, dialect)
}

#[inline]
pub fn may_have_swallowed_rows(row: &[u8], dialect: Dialect) -> bool {
    matches!(dialect.delimiter, b'\t' | b'|') && memchr::memchr2(b'\n', b'\r', row).is_some()
}

/// Passes the whole rows from `start` on that hold only delimiters and spaces, and returns where they end.
#[inline(always)]
fn skip_blank_rows<S: Simd>(simd: S, text: &[u8], start: usize, dialect: Dialect) -> usize {
    let mut end = start;
    for at in (start..text.len()).step_by(WIDTH) {
        let block = Block::new(simd, text, at);
        let line_ends = block.equal(b'\n') | block.equal(b'\r');
        let blanks = line_ends | block.equal(dialect.delimiter) | block.equal(b' ') | block.equal(b'\t');
        let quotes = match dialect.quote {
            Some(quote) => block.equal(quote),
            None => 0,
        };
        let others = (!blanks | quotes) & block.all();
        let passed = line_ends & others.wrapping_sub(1) & !others;
        if passed != 0 {
            end = at + WIDTH - passed.leading_zeros() as usize;
        }
        if others != 0 {
            break;
        }
    }
    end
}

/// The kind of PHP message that the row is, if it is one. Reading it as a row would invent a record.
#[inline]
fn script_message(row: &[u8]) -> Option<&'static str> {
    // Nearly every row is told apart by its first byte.
    if !matches!(row.first(), Some(b'<' | b'P' | b'F' | b'W' | b'N' | b'D')) {
        return None;
    }
    let row = row.strip_prefix(b"<b>").or(row.strip_prefix(b"PHP ")).unwrap_or(row);
    let is_message = |kind: &&str| {
        let rest = row
            .strip_prefix(kind.as_bytes())
            .filter(|rest| rest.starts_with(b": ") || rest.starts_with(b"</b>: "));
        rest.is_some_and(|rest| {
            [&b" on line "[..], b".php:"].iter().any(|place| memchr::memmem::find(rest, place).is_some())
        })
    };
    ["Fatal error", "Warning", "Notice", "Deprecated"].into_iter().find(is_message)
}

/// The error for a quote that runs over several rows. Those rows would otherwise be reported as removed.
fn runaway(cause: &str) -> Error {
    let fix = Fix::new("quote", "none");
    Error::new(Code::Malformed, cause).hint(hint!(
        "quotes inside a quoted cell must be doubled; if the file does not quote, set {fix}",
        fix
    ))
}
