//! OpenDocument spreadsheets. They are streamed here, because calamine would expand every repeated cell in memory.

use std::collections::HashSet;
use std::io::Read;

use zip::ZipArchive;

use super::error::encrypted;
use super::inflation::{Bounded, inflates_too_far, max_inflated};
use super::markup::{Attributes, Step, append, walk};
use super::{Sheets, cell};
use crate::Result;
use crate::bytes::{Body, decode_error, unreadable};
use crate::error::{CHECK_URL, not_a_feed};

/// Comments and drawings have paragraphs too, and a link to another file has a copy of its table.
const SKIPPED: [&str; 6] = ["annotation", "frame", "custom-shape", "shapes", "dde-links", "tracked-changes"];
const MAX_HIDDEN_STYLES: usize = 2000;

pub fn read_package(mut archive: ZipArchive<Body>, sheets: &mut Sheets) -> Result<()> {
    let mut start_of = |name: &str| -> Result<String> {
        let mut start = Vec::new();
        if let Ok(part) = archive.by_name(name) {
            part.take(1 << 20).read_to_end(&mut start).map_err(decode_error)?;
        }
        Ok(String::from_utf8_lossy(&start).into_owned())
    };
    if start_of("META-INF/manifest.xml")?.contains("encryption-data") {
        return Err(encrypted());
    }
    if !start_of("mimetype")?.contains("spreadsheet") {
        return Err(not_a_feed("an Office document", CHECK_URL));
    }
    let limit = max_inflated(archive.clone().into_inner().size, sheets);
    let content = archive.by_name("content.xml").map_err(unreadable)?;
    if content.size() > limit {
        return Err(inflates_too_far(limit));
    }
    read(Bounded::new(content, limit, usize::MAX), sheets)
}

pub fn read(input: impl Read, sheets: &mut Sheets) -> Result<()> {
    let limits = sheets.limits();
    let mut table = OdsTable::default();
    let mut style = String::new();
    let mut hidden_styles = HashSet::new();
    walk(Bounded::new(input, u64::MAX, limits.size), limits, &SKIPPED, |step| {
        match step {
            Step::Open("style", attributes) => style = feedmill_model::clip(&attributes.text("name"), 200),
            Step::Open("table-properties", attributes) if attributes.get("display") == Some("false") => {
                hidden_styles.extend((hidden_styles.len() < MAX_HIDDEN_STYLES).then(|| style.clone()));
            }
            Step::Open("table", attributes) => {
                sheets.begin(
                    &attributes.text("name"),
                    !hidden_styles.contains(&attributes.text("style-name")),
                )?;
                table = OdsTable::default();
            }
            step => table.take(step, sheets)?,
        }
        Ok(())
    })
}

/// Whether a whole number is shown with leading zeros, as a code is.
fn is_padded(shown: &str, number: &str) -> bool {
    let is_whole = !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit());
    is_whole && shown.strip_suffix(number).is_some_and(|zeros| cell::padded_width(&format!("0{zeros}")) > 0)
}

/// The place in a table, and the row that is being read.
#[derive(Default)]
struct OdsTable {
    row: u64,
    column: u64,
    row_repeats: u64,
    cell_repeats: u64,
    /// The first column, the number of repeats, the rows spanned below and the text of each cell that has a value.
    cells: Vec<(u64, u64, u64, String)>,
    rows_below: u64,
    /// Whether the cell is a number, which may be shown with leading zeros.
    is_number: bool,
    row_bytes: u64,
    text: String,
    /// Whether the cell's paragraphs are its value, and not just how a number or a date is shown.
    is_text: bool,
    paragraphs: usize,
    is_in_paragraph: bool,
}

impl OdsTable {
    fn take(&mut self, step: Step, sheets: &mut Sheets) -> Result<()> {
        let limits = sheets.limits();
        let takes_text = self.is_text && self.is_in_paragraph;
        match step {
            Step::Open("table-row", attributes) => {
                self.row_repeats = attributes.number("number-rows-repeated").unwrap_or(1)
            }
            Step::Close("table-row") => self.end_row(sheets)?,
            Step::Open("table-cell" | "covered-table-cell", attributes) => self.begin_cell(attributes),
            Step::Close("table-cell" | "covered-table-cell") => self.end_cell(sheets)?,
            Step::Open("p" | "h", _) if self.is_text => {
                append(&mut self.text, if self.paragraphs > 0 { "\n" } else { "" }, limits)?;
                self.paragraphs += 1;
                self.is_in_paragraph = true;
            }
            Step::Close("p" | "h") => self.is_in_paragraph = false,
            Step::Text(text) if takes_text => append(&mut self.text, text, limits)?,
            Step::Text(shown) if self.is_number && is_padded(shown, &self.text) => {
                shown.clone_into(&mut self.text)
            }
            Step::Open("tab", _) if takes_text => append(&mut self.text, "\t", limits)?,
            Step::Open("line-break", _) if takes_text => append(&mut self.text, "\n", limits)?,
            Step::Open("s", attributes) if takes_text => {
                let spaces = attributes.number("c").unwrap_or(1).min(1 << 15) as usize;
                append(&mut self.text, &" ".repeat(spaces), limits)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn begin_cell(&mut self, attributes: Attributes) {
        self.text.clear();
        self.cell_repeats = attributes.number("number-columns-repeated").unwrap_or(1);
        self.paragraphs = 0;
        self.rows_below = attributes.number("number-rows-spanned").unwrap_or(1).saturating_sub(1);
        let is_typed = attributes.all("value-type").all(|kind| !matches!(kind, "string" | "error"));
        let value = |name| attributes.get(name).filter(|_| is_typed);
        self.is_number = value("value").is_some();
        if let Some(number) = value("value").and_then(|number| number.parse().ok()) {
            cell::write_number(number, &mut self.text);
        } else if let Some(date) = value("date-value") {
            cell::write_iso_time(date, &mut self.text);
        } else if let Some(time) = value("time-value") {
            cell::write_iso_duration(time, &mut self.text);
        } else if let Some(truth) = value("boolean-value") {
            self.text.push_str(truth);
        }
        self.is_text = self.text.is_empty();
    }

    fn end_cell(&mut self, sheets: &mut Sheets) -> Result<()> {
        if sheets.wants_more() && !self.text.trim().is_empty() && self.cell_repeats > 0 {
            self.row_bytes += self.cell_repeats * (self.text.len() as u64 + 1);
            sheets.check_repeat(self.row, self.column + self.cell_repeats - 1, 0)?;
            if self.row_bytes > sheets.limits().size as u64 {
                return Err(sheets.limits().too_large());
            }
            self.cells.push((self.column, self.cell_repeats, self.rows_below, self.text.clone()));
        }
        self.column += self.cell_repeats;
        self.is_text = false;
        Ok(())
    }

    fn end_row(&mut self, sheets: &mut Sheets) -> Result<()> {
        let rows = self.row..self.row + self.row_repeats;
        if let Some((column, repeats, ..)) = self.cells.last().filter(|_| !rows.is_empty()) {
            sheets.check_repeat(
                rows.end - 1,
                column + repeats - 1,
                self.row_bytes.saturating_mul(self.row_repeats),
            )?;
            for row in rows.clone() {
                if !sheets.wants_more() {
                    break;
                }
                for (first, repeats, below, text) in &self.cells {
                    (*first..first + repeats)
                        .try_for_each(|column| sheets.put_merged(row, column, *below, text))?;
                }
            }
        }
        // An empty cell lets the watcher stop a document that has nothing but empty rows.
        sheets.put(self.row, 0, "")?;
        self.cells.clear();
        self.row = rows.end;
        self.column = 0;
        self.row_bytes = 0;
        Ok(())
    }
}
