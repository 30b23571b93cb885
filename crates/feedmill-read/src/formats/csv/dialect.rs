//! Where quoted cells and rows start and end.
//!
//! A quote opens a cell only at the cell's start, apart from spaces. Anywhere else it is text, like an inch mark.

use memchr::{memchr, memchr_iter, memchr2, memchr3};

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
}

#[derive(Debug, PartialEq)]
pub enum RowEnd {
    /// The position of the line end.
    At(usize),
    /// The text ends first, outside quotes.
    Open,
    /// The text ends inside a quoted cell.
    InQuotes,
    /// A quote opened at this position, ran over a line end, and closed in the middle of a cell.
    Runaway(usize),
}

/// The positions of a quoted cell's two quotes.
pub struct Quoted {
    pub open: usize,
    pub close: usize,
}

impl Dialect {
    #[inline]
    pub fn is_padding(self, byte: u8) -> bool {
        matches!(byte, b' ' | b'\t') && byte != self.delimiter
    }

    #[inline]
    fn opens_cell(self, before: &[u8]) -> bool {
        before.iter().rfind(|byte| !self.is_padding(**byte)).is_none_or(|byte| *byte == self.delimiter)
    }

    #[inline]
    pub fn ends_cell(self, after: &[u8]) -> bool {
        let next = after.iter().find(|byte| !self.is_padding(**byte));
        next.is_none_or(|byte| *byte == self.delimiter || matches!(byte, b'\r' | b'\n'))
    }

    #[inline]
    fn closing_quote(text: &[u8], open: usize) -> Option<usize> {
        let quote = text[open];
        let mut at = open + 1;
        loop {
            at += memchr(quote, &text[at..])?;
            if text.get(at + 1) != Some(&quote) {
                return Some(at);
            }
            at += 2;
        }
    }

    /// The end of the row that `text` starts with.
    #[inline]
    pub fn row_end(self, text: &[u8]) -> RowEnd {
        let mut at = 0;
        loop {
            let Some(length) = memchr3(b'\n', b'\r', self.quote.unwrap_or(b'\n'), &text[at..]) else {
                return RowEnd::Open;
            };
            at += length;
            if matches!(text[at], b'\n' | b'\r') {
                return RowEnd::At(at);
            }
            if self.opens_cell(&text[..at]) {
                let Some(close) = Self::closing_quote(text, at) else { return RowEnd::InQuotes };
                if !self.ends_cell(&text[close + 1..]) && memchr2(b'\n', b'\r', &text[at..close]).is_some() {
                    return RowEnd::Runaway(at);
                }
                at = close;
            }
            at += 1;
        }
    }

    /// The quoted cells of a whole row.
    #[inline]
    pub fn quoted(self, row: &[u8]) -> impl Iterator<Item = Quoted> {
        let mut at = 0;
        std::iter::from_fn(move || {
            loop {
                let open = at + memchr(self.quote?, &row[at..])?;
                at = open + 1;
                if self.opens_cell(&row[..open]) {
                    let close = Self::closing_quote(row, open)?;
                    at = close + 1;
                    return Some(Quoted { open, close });
                }
            }
        })
    }

    /// Whether a quoted cell is as RFC 4180 has it, with nothing beside its quotes.
    #[inline]
    pub fn is_tight(self, row: &[u8], cell: &Quoted) -> bool {
        (cell.open == 0 || row[cell.open - 1] == self.delimiter)
            && row.get(cell.close + 1).is_none_or(|byte| *byte == self.delimiter)
    }

    #[inline]
    pub fn delimiters(self, text: &[u8]) -> usize {
        memchr_iter(self.delimiter, text).count()
    }

    pub fn width(self, row: &[u8]) -> usize {
        let in_quotes: usize =
            self.quoted(row).map(|cell| self.delimiters(&row[cell.open..cell.close])).sum();
        1 + self.delimiters(row) - in_quotes
    }

    /// Whether a row has no content. Spreadsheets save an empty row as its delimiters, and DOS ends a file
    /// with Ctrl-Z.
    #[inline]
    pub fn is_blank(self, row: &[u8]) -> bool {
        row.iter().all(|byte| {
            *byte == self.delimiter || Some(*byte) == self.quote || matches!(byte, b' ' | b'\t' | 0 | 0x1a)
        })
    }
}
