//! Finds the delimiter and the header.

use std::cmp::Reverse;
use std::collections::HashSet;

use feedmill_shape::{ProblemSet, eq_ignore_case};

use super::cell_kind::{ColumnKinds, may_be_note};
use super::dialect::RowEnd;
use super::parse::Parser;
use super::split::Splitter;
use super::{Dialect, Table, rakuten};
use crate::Result;
use crate::finding::{Finding, note};
use crate::spec::read_spec::ReadSpec;
use crate::vocabulary::{is_id_name, names_key};

pub const DELIMITERS: [u8; 5] = [b',', b';', b'\t', b'|', b'~'];
/// How many rows are examined, not counting blank ones and comments.
const SAMPLE_ROWS: usize = 50;
/// The most rows of labels, units and notes below the names.
const MAX_LABEL_ROWS: usize = 5;
/// How many rows show what the columns hold.
const TYPED_ROWS: usize = 12;

struct SampledRow<'a> {
    text: &'a [u8],
    /// How many rows are above it, blank ones included.
    number: u64,
    end: usize,
    width: usize,
}

/// The sample's rows as one possible delimiter splits them.
struct Candidate<'a> {
    dialect: Dialect,
    rows: Vec<SampledRow<'a>>,
    /// The most common width, and how many rows have it.
    usual: (usize, usize),
}

pub struct Detected {
    pub table: Table,
    pub splitter: Splitter,
}

/// Detects the dialect and the header. `key` names fields that the header is known to have. Returns `None`
/// if the sample is too short.
pub fn detect(
    sample: &[u8],
    is_whole: bool,
    spec: &ReadSpec,
    key: &[String],
    findings: &mut Vec<Finding>,
) -> Result<Option<Detected>> {
    let quote = spec.quote;
    let limits = spec.limits;
    if rakuten::has_header(sample) && spec.delimiter.is_none_or(|set| set == rakuten::DELIMITER) {
        return Ok(detect_rakuten(sample, is_whole, spec, key, findings));
    }
    let announced = announced(sample);
    // Amazon's flat files have a row of settings and one of translated labels above the names.
    let is_amazon =
        key.is_empty() && sample.strip_prefix(b"\"").unwrap_or(sample).starts_with(b"TemplateType=");
    let skip = spec.skip_rows.unwrap_or(if is_amazon { 2 } else { 0 }).max(u64::from(announced.is_some()));
    let (delimiters, why) = match (spec.delimiter, announced) {
        (Some(delimiter), _) => (vec![delimiter], "it is set"),
        (_, Some(delimiter)) => (vec![delimiter], "the sep= line names it"),
        _ => (DELIMITERS.to_vec(), "it splits the rows most evenly"),
    };
    let mut finder =
        HeaderFinder { parser: Parser::default(), key, max_cells: limits.fields.saturating_add(1) };
    let candidates = delimiters.iter().enumerate().filter(|(index, delimiter)| {
        *index == 0 || Some(**delimiter) != quote && memchr::memchr(**delimiter, sample).is_some()
    });
    let candidates = candidates
        .map(|(_, &delimiter)| Candidate::new(sample, is_whole, Dialect { delimiter, quote }, skip));
    let scored = candidates.map(|candidate| {
        let (header, is_named) = finder.find(&candidate, spec.skip_rows.is_some());
        let header_width = candidate.rows.get(header).map_or(0, |row| row.width);
        let rows = &candidate.rows[header..];
        let evenness = 20 * rows.iter().filter(|row| row.width == header_width).count() / rows.len().max(1);
        let is_table = header_width > 1;
        (
            (
                is_named && is_table,
                is_named && evenness == 20,
                is_table,
                evenness,
                Reverse(header),
                header_width,
            ),
            header,
            candidate,
        )
    });
    let Some((_, mut header, candidate)) = scored.rev().max_by_key(|(score, ..)| *score) else {
        return Ok(None);
    };
    if spec.skip_rows.is_none() && spec.columns.is_none() && key.is_empty() {
        header = finder.pass_titles(&candidate, header);
    }
    let dialect = candidate.dialect;
    let Some(first) = candidate.rows.get(header).filter(|_| is_whole || candidate.rows.len() > header + 1)
    else {
        return Ok(None);
    };
    if first.width > limits.fields {
        return Err(limits.too_wide());
    }
    let cells = finder.cells(first, dialect);
    let is_set_header = |names: &[String]| {
        names.len() == cells.len() && names.iter().zip(&cells).all(|(a, b)| eq_ignore_case(a, b))
    };
    let (names, has_header) = match &spec.columns {
        Some(columns) => (columns.0.clone(), is_set_header(&columns.0)),
        None if finder.is_data(&candidate, header, &cells) => (vec![String::new(); cells.len()], false),
        None => (cells.clone(), true),
    };
    let labels = if has_header { finder.label_rows(&candidate, header, &cells) } else { 0 };
    let last = &candidate.rows[header + labels];
    // Without a header, a title looks just like a short row. Only comments are skipped, so no row is lost.
    let is_comment = |row: &&SampledRow| row.text.starts_with(b"#") && row.width < names.len();
    let first =
        if has_header { first } else { candidate.rows.iter().find(|row| !is_comment(row)).unwrap_or(first) };

    let shown =
        if dialect.delimiter == b'\t' { "tab".to_owned() } else { char::from(dialect.delimiter).to_string() };
    note(findings, "delimiter", shown, why);
    if first.number > 0 {
        let why =
            if spec.skip_rows.is_some() { "it is set" } else { "the rows above are titles or comments" };
        note(findings, "skip_rows", first.number.to_string(), why);
    }
    if labels > 0 {
        note(findings, "header_rows", (1 + labels).to_string(), "labels or units follow the names");
    }
    if !has_header && spec.columns.is_none() {
        note(
            findings,
            "columns",
            format!("column_1 to column_{}", names.len()),
            "the first row looks like data",
        );
    }
    let width = names.iter().rposition(|name| !name.is_empty()).map_or(names.len(), |last| last + 1);
    let data = &candidate.rows[candidate.rows.len().min(header + labels + usize::from(has_header))..];
    // Trimming alone would take away a delimiter that is a tab.
    let trails = |row: &&SampledRow| {
        row.width > names.len()
            && [row.text, row.text.trim_ascii_end()].iter().any(|text| text.ends_with(&[dialect.delimiter]))
    };
    let has_trailing_delimiter = data.iter().filter(trails).count() * 2 > data.len();
    let splitter = Splitter {
        dialect,
        width,
        skip: if has_header { last.end } else { first.end - first.text.len() },
        header: if has_header { first.text.to_vec() } else { Vec::new() },
        trailer: None,
    };
    let table = Table { dialect, columns: distinct(names), width, has_trailing_delimiter, variants: None };
    Ok(Some(Detected { table, splitter }))
}

fn detect_rakuten(
    sample: &[u8],
    is_whole: bool,
    spec: &ReadSpec,
    key: &[String],
    findings: &mut Vec<Finding>,
) -> Option<Detected> {
    let dialect = Dialect { delimiter: rakuten::DELIMITER, quote: spec.quote };
    let candidate = Candidate::new(sample, is_whole, dialect, 0);
    let (header, rows) = candidate.rows.split_first().filter(|(_, rows)| is_whole || !rows.is_empty())?;
    let widths = rows.iter().map(|row| row.width).filter(|width| *width > 2);
    let narrowest = widths.clone().min().unwrap_or(2);
    let widest = widths.max().unwrap_or(0);
    // A stored key such as `column_1` must still name a column, so the columns of such a feed stay numbered.
    let known = if key.iter().any(|name| name.starts_with("column_")) { &[][..] } else { &rakuten::COLUMNS };
    let name = |index: usize| known.get(index).copied().unwrap_or_default().to_owned();
    let names = match &spec.columns {
        Some(columns) => columns.0.clone(),
        None => (0..widest.min(spec.limits.fields)).map(name).collect(),
    };
    note(findings, "delimiter", "|".to_owned(), "it is a Rakuten file, with an HDR and a TRL row");
    let width = narrowest.min(names.len());
    let splitter =
        Splitter { dialect, width, skip: header.end, header: Vec::new(), trailer: Some(Default::default()) };
    Some(Detected {
        table: Table {
            dialect,
            columns: distinct(names),
            width,
            has_trailing_delimiter: true,
            variants: None,
        },
        splitter,
    })
}

/// The delimiter in Excel's `sep=;` line.
fn announced(sample: &[u8]) -> Option<u8> {
    let line = sample.split(|byte| matches!(byte, b'\r' | b'\n')).next()?;
    let (word, rest) = line.strip_prefix(b"\"").unwrap_or(line).split_at_checked(4)?;
    let delimiter = *rest.first().filter(|byte| byte.is_ascii() && **byte != b'"')?;
    let is_alone = rest.iter().all(|byte| *byte == delimiter || matches!(byte, b'"' | b' '));
    (word.eq_ignore_ascii_case(b"sep=") && is_alone).then_some(delimiter)
}

impl<'a> Candidate<'a> {
    fn new(sample: &'a [u8], is_whole: bool, dialect: Dialect, skip: u64) -> Candidate<'a> {
        let mut rows = Vec::new();
        let mut at = 0;
        let mut counted = 0;
        for number in 0.. {
            let rest = &sample[at..];
            let length = match dialect.row_end(rest) {
                RowEnd::At(length) => length,
                RowEnd::Open if is_whole => rest.len(),
                // The splitter may find another reading of the row, and until then its line stands for it.
                RowEnd::Runaway(_) | RowEnd::InQuotes if !rows.is_empty() => {
                    let Some(length) = memchr::memchr2(b'\n', b'\r', rest) else { break };
                    rows.push(SampledRow {
                        text: &rest[..length],
                        number,
                        end: at + length,
                        width: 1 + dialect.delimiters(&rest[..length]),
                    });
                    break;
                }
                _ => break,
            };
            let text = &rest[..length];
            if number >= skip && !dialect.is_blank(text) {
                rows.push(SampledRow { text, number, end: at + length, width: dialect.width(text) });
                counted += usize::from(!text.starts_with(b"#"));
            }
            at += length + 1 + usize::from(rest[length..].starts_with(b"\r\n"));
            if at >= sample.len() || counted == SAMPLE_ROWS || rows.len() == 10 * SAMPLE_ROWS {
                break;
            }
        }
        let latest = &rows[rows.len().saturating_sub(SAMPLE_ROWS)..];
        let counts = latest
            .iter()
            .map(|row| (row.width, latest.iter().filter(|other| other.width == row.width).count()));
        let usual = counts.max_by_key(|(width, count)| (*width > 1, *count, *width)).unwrap_or_default();
        Candidate { dialect, rows, usual }
    }
}

struct HeaderFinder<'a> {
    parser: Parser,
    key: &'a [String],
    max_cells: usize,
}

impl HeaderFinder<'_> {
    fn cells(&mut self, row: &SampledRow, dialect: Dialect) -> Vec<String> {
        let cells = self.parser.cells(row.text, dialect, self.max_cells, &mut ProblemSet::default());
        let name =
            |cell: &str| cell.trim_matches('\u{feff}').trim().replace("\r\n", "\n").replace('\r', "\n");
        cells.map(name).collect()
    }

    fn is_named(&self, cells: &[String]) -> bool {
        let is_key = |cell: &String| self.key.iter().any(|key| eq_ignore_case(key, cell));
        cells.iter().any(|cell| {
            is_key(cell) || is_id_name(cell) && !cell.starts_with("# ") && !looks_like_data(cells)
        })
    }

    /// What the columns hold, judging by the last rows below `row`.
    fn kinds_below(&mut self, candidate: &Candidate, row: usize) -> ColumnKinds {
        let below = &candidate.rows[candidate.rows.len().min(row + 1)..];
        let rows = below.iter().rev().take(TYPED_ROWS).map(|row| self.cells(row, candidate.dialect));
        ColumnKinds::new(&rows.collect::<Vec<_>>())
    }

    /// Whether the row that would be the header is a record.
    fn is_data(&mut self, candidate: &Candidate, row: usize, cells: &[String]) -> bool {
        // A key such as `column_2` shows that there is no header, whatever the first row holds by now.
        let is_numbered = |name: &String| {
            let number = name.strip_prefix("column_").and_then(|number| number.parse::<usize>().ok());
            number.and_then(|number| cells.get(number.checked_sub(1)?)).is_some_and(|cell| !cell.is_empty())
        };
        let is_key = |cell: &String| !self.key.is_empty() && names_key(self.key, cell);
        if self.key.iter().any(is_numbered) && !cells.iter().any(is_key) {
            return true;
        }
        !self.is_named(cells) && (looks_like_data(cells) || self.kinds_below(candidate, row).is_data(cells))
    }

    /// Moves a header that names no id down to a fuller row of names. It was a title, or named groups of columns.
    fn pass_titles(&mut self, candidate: &Candidate, mut header: usize) -> usize {
        let filled = |cells: &[String]| cells.iter().filter(|cell| !cell.is_empty()).count();
        while let [row, next, _, ..] = &candidate.rows[header.min(candidate.rows.len())..] {
            let cells = self.cells(row, candidate.dialect);
            let below = self.cells(next, candidate.dialect);
            let is_fuller = filled(&below) > filled(&cells) && !self.is_named(&cells);
            if !is_fuller || !self.kinds_below(candidate, header + 1).is_labels(&below) {
                break;
            }
            header += 1;
        }
        header
    }

    /// How many rows of labels, units or notes follow the names. A product whose price is "on request" has words in
    /// a column of numbers too, so the id's cell must also show that the row is no record.
    fn label_rows(&mut self, candidate: &Candidate, header: usize, names: &[String]) -> usize {
        let column = names.iter().position(|name| names_key(self.key, name)).unwrap_or(0);
        let is_labels = |(index, row): &(usize, &SampledRow)| {
            let cells = self.cells(row, candidate.dialect);
            let id = cells.get(column).map_or("", String::as_str);
            may_be_note(id) && {
                let kinds = self.kinds_below(candidate, *index);
                kinds.rules_out_id(column, id) && kinds.is_labels(&cells)
            }
        };
        candidate.rows.iter().enumerate().skip(header + 1).take(MAX_LABEL_ROWS).take_while(is_labels).count()
    }

    /// Which row is the header, and whether it names an id.
    fn find(&mut self, candidate: &Candidate, is_first: bool) -> (usize, bool) {
        // A row that names the known key beats an earlier one that only has some usual name for an id.
        let names_key = |finder: &mut Self, row: &SampledRow| {
            let cells = finder.cells(row, candidate.dialect);
            cells.len() > 1 && cells.iter().any(|cell| finder.key.iter().any(|key| eq_ignore_case(key, cell)))
        };
        let (index, is_named) = self.find_first(candidate, is_first);
        let mut near = candidate
            .rows
            .iter()
            .enumerate()
            .skip(index)
            .take(if is_first || self.key.is_empty() { 0 } else { 4 });
        let with_key = near.find(|(_, row)| names_key(self, row));
        with_key.map_or((index, is_named), |(index, _)| (index, true))
    }

    fn find_first(&mut self, candidate: &Candidate, is_first: bool) -> (usize, bool) {
        let mut first_full = None;
        for (index, row) in candidate.rows.iter().enumerate().take(if is_first { 1 } else { usize::MAX }) {
            let cells = self.cells(row, candidate.dialect);
            let filled = cells.iter().filter(|cell| !cell.is_empty()).count();
            let is_comment =
                cells.first().is_some_and(|cell| cell.starts_with("# ") || cell.starts_with("##"));
            let is_full = filled * 2 > candidate.usual.0 || filled > 3 && row.width == candidate.usual.0;
            let is_lone = filled == 1
                && candidate.usual.0 > 1
                && candidate.usual.1 * 2 >= candidate.rows.len()
                && row.width == 1;
            if !is_comment && !is_lone && self.is_named(&cells) {
                return (index, true);
            }
            let is_comment = is_comment || row.text.starts_with(b"#") && row.width != candidate.usual.0;
            if is_full && !is_comment {
                first_full.get_or_insert(index);
            }
            // A header is not far below the first row that could be one.
            if first_full.is_some_and(|first| index >= first + 3) {
                break;
            }
        }
        (first_full.unwrap_or(0), false)
    }
}

/// Whether a row is data and not a header: it starts with a number, has a link or a price, or has only numbers after a
/// long name. Other numbers prove nothing, since years and sizes can be column names.
fn looks_like_data(cells: &[String]) -> bool {
    let is_number = |cell: &str| {
        cell.starts_with(|c: char| c.is_ascii_digit())
            && cell.chars().all(|c| c.is_ascii_digit() || ".,-".contains(c))
    };
    let is_price = |cell: &str| {
        is_number(cell) && cell.len() > 3 && matches!(cell.as_bytes()[cell.len() - 3], b'.' | b',')
    };
    let is_long_name_with_figures =
        cells.len() > 1 && cells[0].chars().count() > 24 && cells[1..].iter().all(|cell| is_number(cell));
    is_long_name_with_figures
        || cells.first().is_some_and(|cell| is_number(cell))
        || cells
            .iter()
            .any(|cell| cell.starts_with("http://") || cell.starts_with("https://") || is_price(cell))
}

/// Names the unnamed columns by position, and numbers the repeated ones.
fn distinct(names: Vec<String>) -> Vec<String> {
    let given: HashSet<&str> = names.iter().map(String::as_str).collect();
    if given.len() == names.len() && !given.contains("") {
        return names;
    }
    let mut counts = std::collections::HashMap::new();
    let mut taken = HashSet::new();
    let name = |(index, name): (usize, &String)| {
        let base = if name.is_empty() { format!("column_{}", index + 1) } else { name.clone() };
        let count = counts.entry(base.clone()).or_insert(1);
        let mut chosen = base.clone();
        while chosen != *name && given.contains(&*chosen) || !taken.insert(chosen.clone()) {
            *count += 1;
            chosen = format!("{base}_{count}");
        }
        chosen
    };
    names.iter().enumerate().map(name).collect()
}
