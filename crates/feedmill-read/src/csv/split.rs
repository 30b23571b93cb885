//! Cuts rows out of delimited text.

use std::ops::Range;

use fearless_simd::{Level, dispatch};
use feedmill_model::{Code, Error};

use super::dialect::RowEnd;
use super::{Dialect, strict};
use crate::error::{ErrorAt, truncated};

#[derive(Clone)]
pub struct Splitter {
    pub dialect: Dialect,
    pub width: usize,
    /// Bytes still to pass before the first row of data.
    pub skip: usize,
    /// Files that were joined end to end repeat it.
    pub header: Vec<u8>,
}

impl Splitter {
    /// Adds the whole rows in `text` to `rows`, and returns how much of it is done with.
    pub fn split(
        &mut self,
        text: &[u8],
        is_last: bool,
        rows: &mut Vec<Range<usize>>,
    ) -> Result<usize, ErrorAt> {
        let mut at = self.skip.min(text.len());
        self.skip -= at;
        while at < text.len() {
            let rest = &text[at..];
            let strict = dispatch!(Level::new(), simd => strict::row(simd, rest, self.dialect, |_, _| ()));
            let end = strict.filter(|length| *length < rest.len()).map(RowEnd::At);
            let length = match end.unwrap_or_else(|| self.dialect.row_end(rest)) {
                RowEnd::At(length) => length,
                RowEnd::Runaway(open) => {
                    let cause = "a quote opens a cell, and closes in the middle of one on a later line";
                    return Err((at + open, runaway(cause)));
                }
                RowEnd::Open | RowEnd::InQuotes if !is_last => break,
                RowEnd::InQuotes => {
                    let hint =
                        "the file is cut off, or its quotes are plain text: then set `quote = \"none\"`";
                    return Err((at, truncated("a quote is never closed").hint(hint)));
                }
                RowEnd::Open => {
                    let width = self.dialect.width(rest);
                    if width < self.width && !self.is_filler(rest) {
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
            if !self.is_filler(row) && row.strip_prefix(b"\xef\xbb\xbf").unwrap_or(row) != self.header {
                rows.push(at..at + length);
            }
            at = text.len().min(at + length + 1 + usize::from(rest[length..].starts_with(b"\r\n")));
        }
        Ok(at)
    }

    /// A blank row, a script's warning, or a comment such as the `# generated at 10:00` that some exports end with.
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

    /// Whether each line of a row would be a whole row too, as between a stray quote and an inch mark.
    /// Only tabs show that: text has commas and semicolons in any number.
    #[inline]
    fn has_swallowed_rows(&self, row: &[u8]) -> bool {
        self.dialect.delimiter == b'\t'
            && self.width > 2
            && memchr::memchr(b'\n', row).is_some()
            && row.split(|byte| *byte == b'\n').all(|line| self.dialect.delimiters(line) + 1 == self.width)
    }
}

/// The kind of message, if the row is one that PHP prints into its output. As a row it would invent a record.
#[inline]
fn script_message(row: &[u8]) -> Option<&'static str> {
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

/// Reading on would swallow the rows in between, which would then count as removed.
fn runaway(cause: &str) -> Error {
    Error::new(Code::Malformed, cause).hint(
        "quotes inside a quoted cell must be doubled; if the file does not quote, set `quote = \"none\"`",
    )
}
