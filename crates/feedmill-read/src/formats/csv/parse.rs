//! Builds a row's tree. A row that is not strictly quoted is repaired, and goes to the parser of `csv_core`.

use std::cell::RefCell;

use csv_core::{ReadRecordResult, Reader, ReaderBuilder, Terminator};
use fearless_simd::{Level, dispatch};
use feedmill_shape::{ProblemKind, ProblemSet, Tree, Value};
use memchr::memchr;

use super::total::{has_only_sums, may_be_total};
use super::{Dialect, Table, requote, strict};
use crate::simd::set_bits;

/// Detection tries five dialects, and a feed may set another.
const MAX_READERS: usize = 8;

thread_local! {
    /// The parser for each recent dialect. Building one takes as long as reading a hundred rows.
    static READERS: RefCell<Vec<(Dialect, Reader)>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default)]
pub struct Parser {
    repaired: Vec<u8>,
    requoted: Vec<u8>,
    cells: Vec<u8>,
    ends: Vec<usize>,
}

impl Parser {
    pub fn parse(&mut self, row: &str, table: &Table, tree: &mut Tree, problems: &mut ProblemSet) -> Value {
        if may_be_total(row.as_bytes(), table.dialect.delimiter)
            && has_only_sums(self.cells(
                row.as_bytes(),
                table.dialect,
                table.width,
                &mut ProblemSet::default(),
            ))
        {
            problems.add(ProblemKind::TotalRow);
        }
        let ends = &mut self.ends;
        let max_cells = table.columns.len();
        ends.clear();
        let note = |at, mask| {
            if ends.len() < max_cells {
                set_bits(mask).for_each(|position| ends.push(at + position));
            }
        };
        let is_strict =
            dispatch!(Level::new(), simd => strict::row(simd, row.as_bytes(), table.dialect, note)).is_some();
        self.ends.push(row.len());
        if !is_strict || !(table.width..=max_cells).contains(&self.ends.len()) {
            let mut requoted = std::mem::take(&mut self.requoted);
            let has_stray = requote::rewrite(row.as_bytes(), table.dialect, table.width, &mut requoted);
            if has_stray == Some(true) {
                problems.add(ProblemKind::StrayQuote);
            }
            let row = if has_stray.is_some() { &requoted } else { row.as_bytes() };
            let record = self.parse_loose(row, table, tree, problems);
            self.requoted = requoted;
            return record;
        }
        let fields = tree.pending();
        let copy = tree.add_text(row).range().start;
        let mut start = 0;
        for (column, &end) in table.columns.iter().zip(&self.ends) {
            let value = match table.dialect.quote {
                Some(quote) if start < end && row.as_bytes()[start] == quote => {
                    let from = tree.text.len();
                    unquote(&row[start + 1..end - 1], quote, &mut tree.text);
                    tree.text_from(from)
                }
                _ => tree.trimmed(copy + start..copy + end),
            };
            let name = tree.add_text(column);
            tree.push(name, value);
            start = end + 1;
        }
        tree.object(fields)
    }

    fn parse_loose(
        &mut self,
        row: &[u8],
        table: &Table,
        tree: &mut Tree,
        problems: &mut ProblemSet,
    ) -> Value {
        let fields = tree.pending();
        let mut count = 0;
        let mut has_surplus = false;
        // Read beyond the table's width, to tell surplus cells from trailing delimiters.
        for cell in self.cells(row, table.dialect, table.columns.len() + 64, problems) {
            match table.columns.get(count) {
                Some(_) if cell.is_empty() => {}
                Some(column) => {
                    let name = tree.add_text(column);
                    let start = tree.text.len();
                    tree.text.push_str(cell);
                    let value = tree.text_from(start);
                    tree.push(name, value);
                }
                None => has_surplus |= !table.has_trailing_delimiter || !cell.trim().is_empty(),
            }
            count += 1;
        }
        if has_surplus || count == table.columns.len() + 64 {
            problems.add(ProblemKind::LongRow);
        } else if count < table.width {
            problems.add(ProblemKind::ShortRow);
        }
        tree.object(fields)
    }

    /// The first `max_cells` cells of a whole row, not trimmed.
    pub fn cells(
        &mut self,
        row: &[u8],
        dialect: Dialect,
        max_cells: usize,
        problems: &mut ProblemSet,
    ) -> impl Iterator<Item = &str> + use<'_> {
        let row = match dialect.quoted(row).all(|cell| dialect.is_tight(row, &cell)) {
            true => row,
            false => repair(row, dialect, &mut self.repaired, problems),
        };
        self.cells.resize(self.cells.len().max(row.len() + 1), 0);
        self.ends.resize(max_cells.min(row.len() + 2), 0);
        let mut written = 0;
        let mut count = 0;
        with_reader(dialect, |reader| {
            // The parser strips a byte order mark from its first input. Feeding it an empty line first prevents that.
            for input in [b"\n", row, b"\n"] {
                let (result, _, bytes, ends) =
                    reader.read_record(input, &mut self.cells[written..], &mut self.ends[count..]);
                written += bytes;
                count += ends;
                if result != ReadRecordResult::InputEmpty {
                    break;
                }
            }
        });
        let text = simdutf8::basic::from_utf8(&self.cells[..written]).unwrap_or_default();
        let mut start = 0;
        self.ends[..count]
            .iter()
            .map(move |end| text.get(std::mem::replace(&mut start, *end)..*end).unwrap_or_default())
    }
}

/// Appends a quoted cell's text, with each doubled quote made single.
fn unquote(mut text: &str, quote: u8, out: &mut String) {
    while let Some(at) = memchr(quote, text.as_bytes()) {
        out.push_str(&text[..=at]);
        text = &text[at + 2..];
    }
    out.push_str(text);
}

fn with_reader(dialect: Dialect, read: impl FnOnce(&mut Reader)) {
    READERS.with_borrow_mut(|readers| {
        let at = readers.iter().position(|(built_for, _)| *built_for == dialect).unwrap_or_else(|| {
            readers.truncate(MAX_READERS - 1);
            readers.push((dialect, build(dialect)));
            readers.len() - 1
        });
        let (_, reader) = &mut readers[at];
        reader.reset();
        read(reader);
    })
}

fn build(dialect: Dialect) -> Reader {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(dialect.delimiter).terminator(Terminator::Any(b'\n'));
    builder.quoting(dialect.quote.is_some()).quote(dialect.quote.unwrap_or(b'"'));
    builder.build()
}

/// Takes the spaces from around quoted cells, and keeps the quotes of a cell that only starts with one.
fn repair<'a>(row: &[u8], dialect: Dialect, out: &'a mut Vec<u8>, problems: &mut ProblemSet) -> &'a [u8] {
    out.clear();
    let mut at = 0;
    for cell in dialect.quoted(row) {
        let quote = row[cell.open];
        let padding = row[at..cell.open].iter().rev().take_while(|byte| dialect.is_padding(**byte)).count();
        out.extend_from_slice(&row[at..cell.open - padding]);
        at = memchr(dialect.delimiter, &row[cell.close..]).map_or(row.len(), |length| cell.close + length);
        if dialect.ends_cell(&row[cell.close + 1..]) {
            out.extend_from_slice(&row[cell.open..=cell.close]);
            continue;
        }
        problems.add(ProblemKind::StrayQuote);
        let typed = row[cell.open..at].trim_ascii_end();
        out.push(quote);
        for byte in typed[1..].strip_suffix(&[quote]).unwrap_or(typed) {
            out.extend(std::iter::repeat_n(*byte, 1 + usize::from(*byte == quote)));
        }
        out.push(quote);
    }
    out.extend_from_slice(&row[at..]);
    out
}

/// Finds the key of a row without copying its cells. Returns `None` if the row needs the full parser.
///
/// Unless the row `is_utf8`, it is in a code page, and the cells whose text matters must be ASCII.
pub fn extract_key<'a>(row: &'a [u8], table: &Table, column: usize, is_utf8: bool) -> Option<&'a str> {
    let dialect = table.dialect;
    let mut width = 1;
    let mut key_start = 0;
    let note = |at, mask: u64| {
        if width <= column
            && let Some(position) = set_bits(mask).nth(column - width)
        {
            key_start = at + position + 1;
        }
        width += mask.count_ones() as usize;
    };
    let is_strict = dispatch!(Level::new(), simd => strict::row(simd, row, dialect, note)) == Some(row.len());
    if !is_strict
        || super::split::may_have_swallowed_rows(row, dialect)
        || width <= column
        || width < table.width
        || width > table.columns.len()
    {
        return None;
    }
    if may_be_total(row, dialect.delimiter) {
        return None;
    }
    let rest = &row[key_start..];
    let mut cell = &rest[..memchr(dialect.delimiter, rest).unwrap_or(rest.len())];
    let first = || row.iter().take_while(|byte| **byte != dialect.delimiter);
    if !(is_utf8 || cell.is_ascii() && first().all(u8::is_ascii)) {
        return None;
    }
    // A row with nothing but its key has a problem.
    if !rest[cell.len()..].iter().chain(&row[..key_start]).any(u8::is_ascii_alphanumeric) {
        return None;
    }
    if let Some(quote) = dialect.quote.filter(|quote| cell.first() == Some(quote)) {
        cell = cell[1..]
            .strip_suffix(&[quote])
            .filter(|inner| !inner.contains(&quote) && !inner.contains(&b'\r'))?;
    }
    Some(str::from_utf8(cell).ok()?.trim()).filter(|key| !key.is_empty())
}

/// Whether the first cell of a row is just `text`, whatever is wrong with the rest of it.
#[inline]
pub fn starts_with_cell(row: &[u8], text: &str, dialect: Dialect) -> bool {
    let is_plain =
        |byte: u8| byte != dialect.delimiter && Some(byte) != dialect.quote && !b"\\\r\n".contains(&byte);
    row.get(text.len()) == Some(&dialect.delimiter)
        && row.starts_with(text.as_bytes())
        && text.bytes().all(is_plain)
}
