//! The tables of an HTML page, which Excel opens as a workbook. Each outer table is a sheet, named by its number.

use std::collections::BTreeMap;
use std::io::Read;

use html5gum::{DefaultEmitter, IoReader, StartTag, Token, Tokenizer};

use super::Sheets;
use super::inflation::Bounded;
use super::markup::append;
use crate::Result;
use crate::bytes::decode_error;
use crate::error::{not_a_feed, truncated};

/// HTML's own limits on `colspan` and `rowspan`.
const MAX_COLUMN_SPAN: u64 = 1000;
const MAX_ROW_SPAN: u64 = 65_534;

pub fn read(input: impl Read, sheets: &mut Sheets) -> Result<()> {
    let limits = sheets.limits();
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let input = IoReader::new(Bounded::new(input, u64::MAX, limits.size));
    let mut table = HtmlTable::default();
    let mut tables = 0;
    let mut depth = 0;
    let mut is_hidden = false;
    for token in Tokenizer::new_with_emitter(input, emitter) {
        match token.map_err(decode_error)? {
            Token::StartTag(tag) => match &tag.name[..] {
                b"table" if depth == 0 => {
                    table = HtmlTable::default();
                    tables += 1;
                    depth = 1;
                    sheets.begin(&tables.to_string(), true)?;
                }
                b"table" => depth += 1,
                b"tr" if depth == 1 => table.end_row(sheets)?,
                b"td" | b"th" if depth == 1 => table.begin_cell(&tag, sheets)?,
                b"br" | b"p" | b"div" | b"li" | b"tr" => table.add("\n", sheets)?,
                b"td" | b"th" => table.add(" ", sheets)?,
                b"script" | b"style" => is_hidden = true,
                _ => {}
            },
            Token::EndTag(tag) => match &tag.name[..] {
                b"table" if depth > 0 => {
                    depth -= 1;
                    if depth == 0 {
                        table.end_cell(sheets)?;
                    }
                }
                b"td" | b"th" if depth == 1 => table.end_cell(sheets)?,
                b"script" | b"style" => is_hidden = false,
                _ => {}
            },
            Token::String(text) if !is_hidden => table.add_words(&String::from_utf8_lossy(&text), sheets)?,
            _ => {}
        }
    }
    match (tables, depth) {
        (0, _) => {
            Err(not_a_feed("an HTML page", "open the URL in a browser: it may be a login or an error page"))
        }
        (_, 0) => Ok(()),
        _ => Err(truncated("the page ends before its table does")),
    }
}

#[derive(Default)]
struct HtmlTable {
    row: u64,
    column: u64,
    has_row: bool,
    /// The open cell's column, how many rows below it spans, and its text.
    cell: Option<(u64, u64, String)>,
    /// For each column where a cell of an earlier row starts: its width, and the first row below it.
    spans: BTreeMap<u64, (u64, u64)>,
}

impl HtmlTable {
    fn end_row(&mut self, sheets: &mut Sheets) -> Result<()> {
        self.end_cell(sheets)?;
        self.row += u64::from(self.has_row);
        self.column = 0;
        self.has_row = true;
        Ok(())
    }

    fn begin_cell(&mut self, tag: &StartTag<()>, sheets: &mut Sheets) -> Result<()> {
        self.end_cell(sheets)?;
        while let Some((width, _)) = self.spans.get(&self.column).filter(|(_, end)| self.row < *end) {
            self.column += width;
        }
        let span = |name: &[u8], max| {
            let number =
                tag.attributes.get(name).and_then(|value| str::from_utf8(value).ok()?.trim().parse().ok());
            number.unwrap_or(1_u64).clamp(1, max)
        };
        let width = span(b"colspan", MAX_COLUMN_SPAN);
        let height = span(b"rowspan", MAX_ROW_SPAN);
        if height > 1 && sheets.wants_more() {
            sheets.check_repeat(self.row + height, self.column, 0)?;
            self.spans.insert(self.column, (width, self.row + height));
        }
        self.cell = Some((self.column, height - 1, String::new()));
        self.column += width;
        self.has_row = true;
        Ok(())
    }

    fn end_cell(&mut self, sheets: &mut Sheets) -> Result<()> {
        self.cell
            .take()
            .map_or(Ok(()), |(column, below, text)| sheets.put_merged(self.row, column, below, text.trim()))
    }

    fn add(&mut self, text: &str, sheets: &Sheets) -> Result<()> {
        let Some((.., cell)) = &mut self.cell else { return Ok(()) };
        if text == "\n" {
            cell.truncate(cell.trim_end_matches(' ').len());
        }
        match text == " " && cell.ends_with([' ', '\n']) {
            true => Ok(()),
            false => append(cell, text, sheets.limits()),
        }
    }

    /// Adds text as a browser shows it, with each run of white space as one space.
    fn add_words(&mut self, text: &str, sheets: &Sheets) -> Result<()> {
        for (index, word) in text.split(|c: char| c.is_ascii_whitespace()).enumerate() {
            self.add(if index > 0 { " " } else { "" }, sheets)?;
            self.add(word, sheets)?;
        }
        Ok(())
    }
}
