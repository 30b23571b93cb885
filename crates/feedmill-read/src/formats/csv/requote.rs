//! Reads rows whose quotes are not as RFC 4180 has them, but as a known kind of program writes them.
//!
//! PHP does not double a quote that follows a backslash, and tab-separated files often do not quote at all. Each
//! row is judged alone, since the first such quote may come anywhere in a file, and only if the standard reading of
//! it fails.

use memchr::{memchr, memchr2, memmem};

use super::Dialect;
use super::dialect::RowEnd;

/// How far ahead the end of a row is looked for.
pub const MAX_LOOKAHEAD: usize = 1 << 20;

/// The outcome of trying another way to read a row.
pub enum Attempt {
    /// The row has this length, and as many cells as the table.
    Fits(usize),
    Fails,
    /// The text ends too soon to tell.
    NeedsMore,
}

/// Reads the row that `text` starts with as PHP's `fgetcsv` does, and passes each cell to `cell` with whether it
/// was quoted. `is_last` says that the row cannot go on after the text.
pub fn with_backslashes(
    text: &[u8],
    dialect: Dialect,
    width: usize,
    is_last: bool,
    mut cell: impl FnMut(&[u8], bool),
) -> Attempt {
    let Some(quote) = dialect.quote else { return Attempt::Fails };
    let mut at = 0;
    let mut has_escape = false;
    let unfinished = if is_last { Attempt::Fails } else { Attempt::NeedsMore };
    for index in 1..=width {
        let start = at;
        if text.get(at) == Some(&quote) {
            at += 1;
            loop {
                let Some(length) = text.get(at..).and_then(|rest| memchr2(quote, b'\\', rest)) else {
                    return unfinished;
                };
                at += length + 1;
                let is_backslash = text[at - 1] == b'\\';
                let is_before_quote = text.get(at) == Some(&quote);
                has_escape |= is_backslash && is_before_quote;
                if !is_backslash && !is_before_quote {
                    break;
                }
                at += 1;
            }
            cell(&text[start + 1..at - 1], true);
        } else {
            let is_end = |byte: &u8| *byte == dialect.delimiter || matches!(byte, b'\r' | b'\n');
            at += text[at..].iter().position(is_end).unwrap_or(text.len() - at);
            cell(&text[start..at], false);
        }
        match text.get(at) {
            None if !is_last => return unfinished,
            None | Some(b'\r' | b'\n') if index == width && has_escape => return Attempt::Fits(at),
            Some(byte) if *byte == dialect.delimiter => at += 1,
            _ => break,
        }
    }
    Attempt::Fails
}

/// Whether cells of this dialect need no quotes, because its delimiter is rare in text.
fn may_be_unquoted(dialect: Dialect) -> bool {
    matches!(dialect.delimiter, b'\t' | b'|')
}

/// Whether the line that `text` starts with is a whole row, although a quote in it is never closed. That shows if
/// the next line is a whole row too.
pub fn as_unquoted_line(text: &[u8], dialect: Dialect, width: usize, is_last: bool) -> Attempt {
    let line_end = |text: &[u8]| memchr2(b'\n', b'\r', text).or(is_last.then_some(text.len()));
    let is_row = |line: &[u8]| dialect.delimiters(line) + 1 == width;
    if !may_be_unquoted(dialect) || width < 2 {
        return Attempt::Fails;
    }
    let Some(end) = line_end(text) else { return Attempt::NeedsMore };
    let line = &text[..end];
    if !is_row(line) || dialect.row_end(line) != RowEnd::InQuotes {
        return Attempt::Fails;
    }
    // A quote that opens before the last cell cannot be the start of a cell with a line break, for then the line
    // would lack cells.
    let last_cell = line.rsplit(|byte| *byte == dialect.delimiter).next().unwrap_or_default();
    if last_cell.trim_ascii_start().first() != dialect.quote.as_ref() {
        return Attempt::Fits(end);
    }
    let rest = &text[end + text[end..].iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count()..];
    match line_end(rest).map(|length| &rest[..length]) {
        None => Attempt::NeedsMore,
        Some(next) if width > 2 && is_row(next) && next[0] != dialect.delimiter => Attempt::Fits(end),
        Some(_) => Attempt::Fails,
    }
}

/// Writes a row with standard quotes if one of the other readings fits it. Returns `None` if none does, and
/// otherwise whether a quote was left without its partner.
pub fn rewrite(row: &[u8], dialect: Dialect, width: usize, out: &mut Vec<u8>) -> Option<bool> {
    let quote = dialect.quote.filter(|quote| memchr(*quote, row).is_some())?;
    let is_standard = dialect.row_end(row) == RowEnd::Open
        && dialect.quoted(row).all(|cell| dialect.ends_cell(&row[cell.close + 1..]));
    if is_standard && dialect.width(row) == width {
        return None;
    }
    out.clear();
    if memmem::find(row, &[b'\\', quote]).is_some() {
        let write = |cell: &[u8], is_quoted: bool| {
            let mut is_escaped = false;
            out.push(quote);
            for &byte in cell {
                out.extend(std::iter::repeat_n(
                    byte,
                    1 + usize::from(byte == quote && (is_escaped || !is_quoted)),
                ));
                is_escaped = byte == b'\\' && !is_escaped;
            }
            out.extend([quote, dialect.delimiter]);
        };
        if matches!(with_backslashes(row, dialect, width, true, write), Attempt::Fits(length) if length == row.len())
        {
            out.pop();
            return Some(false);
        }
        out.clear();
    }
    if !may_be_unquoted(dialect)
        || dialect.delimiters(row) + 1 != width
        || memchr2(b'\n', b'\r', row).is_some()
    {
        return None;
    }
    let mut has_stray = false;
    for cell in row.split(|byte| *byte == dialect.delimiter).map(<[u8]>::trim_ascii) {
        let inner = cell.strip_prefix(&[quote]).and_then(|rest| rest.strip_suffix(&[quote]));
        let is_doubled =
            |inner: &[u8]| inner.chunk_by(|a, b| a == b).all(|run| run[0] != quote || run.len() % 2 == 0);
        if inner.is_some_and(is_doubled) {
            out.extend_from_slice(cell);
        } else {
            let is_paired = cell.first() != Some(&quote) || has_paired_quotes(cell, quote);
            has_stray |= !is_paired;
            out.push(quote);
            for &byte in inner.filter(|_| !is_paired).unwrap_or(cell) {
                out.extend(std::iter::repeat_n(byte, 1 + usize::from(byte == quote)));
            }
            out.push(quote);
        }
        out.push(dialect.delimiter);
    }
    out.pop();
    Some(has_stray)
}

/// Whether each quote opens or closes a phrase, as in `"Nord" stool` or Google's `"Cups, Mugs","Gifts"`.
fn has_paired_quotes(cell: &[u8], quote: u8) -> bool {
    let is_gap = |byte: Option<&u8>| byte.is_none_or(|byte| b" ,:;./-()".contains(byte));
    let mut is_inside = false;
    let mut at = 0;
    while let Some(length) = memchr(quote, &cell[at..]) {
        at += length + 1;
        let before = cell[..at - 1].last();
        let after = cell.get(at);
        match is_inside {
            true if after == Some(&quote) => at += 1,
            true if is_gap(after) && before != Some(&b' ') => is_inside = false,
            false if is_gap(before) => is_inside = true,
            _ => return false,
        }
    }
    !is_inside
}
