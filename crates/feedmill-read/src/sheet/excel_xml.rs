//! XML Spreadsheet 2003, which many shops serve under the name `.xls`.

use std::io::Read;

use super::inflation::Bounded;
use super::markup::{Step, append, walk};
use super::{Sheets, cell};
use crate::Result;

pub fn read(input: impl Read, sheets: &mut Sheets) -> Result<()> {
    let limits = sheets.limits();
    let mut row = 0;
    let mut column = 0;
    let mut merged = 0;
    let mut kind = None::<String>;
    let mut text = String::new();
    let mut out = String::new();
    let mut rows_below = 0;
    let mut is_in_visibility = false;
    walk(Bounded::new(input, u64::MAX, limits.size), limits, &["Comment", "Styles"], |step| {
        match step {
            Step::Open("Worksheet", attributes) => {
                sheets.begin(&attributes.text("Name"), true)?;
                row = 0;
            }
            Step::Open("Row", attributes) => {
                row = attributes.number("Index").map_or(row, |index| index.saturating_sub(1));
                column = 0;
            }
            Step::Close("Row") => row += 1,
            Step::Open("Cell", attributes) => {
                column = attributes.number("Index").map_or(column, |index| index.saturating_sub(1));
                merged = attributes.number("MergeAcross").unwrap_or(0);
                rows_below = attributes.number("MergeDown").unwrap_or(0);
            }
            Step::Close("Cell") => column += 1 + merged,
            Step::Open("Data", attributes) => {
                kind = Some(attributes.text("Type"));
                text.clear();
            }
            Step::Text(more) if kind.is_some() => append(&mut text, more, limits)?,
            Step::Close("Data") => sheets.put_merged(
                row,
                column,
                rows_below,
                value(&kind.take().unwrap_or_default(), &text, &mut out),
            )?,
            // A sheet says that it is hidden only after its cells.
            Step::Open("Visible", _) => is_in_visibility = true,
            Step::Text(state) if is_in_visibility && state.contains("Hidden") => sheets.hide(),
            Step::Close("Visible") => is_in_visibility = false,
            _ => {}
        }
        Ok(())
    })
}

fn value<'a>(kind: &str, text: &'a str, out: &'a mut String) -> &'a str {
    out.clear();
    match (kind, text.trim()) {
        ("Number", number) => match number.parse() {
            Ok(number) => cell::write_number(number, out),
            Err(_) => return text,
        },
        ("DateTime", time) => cell::write_iso_time(time, out),
        ("Boolean", "1") => return "true",
        ("Boolean", "0") => return "false",
        _ => return text,
    }
    out
}
