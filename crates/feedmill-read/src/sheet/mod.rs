//! Spreadsheets. Each sheet that is read becomes CSV in the spool, so that its header and its records are found
//! exactly as they would be in the same table saved as CSV.

mod cell;
mod excel;
mod excel_xml;
mod grid;
mod html;
mod inflation;
mod markup;
mod open_document;
mod sheets;
mod xls_size;

use feedmill_model::{Code, Error, Size};

pub use self::sheets::{Sheet, Sheets};
use crate::Result;
use crate::bytes::{Text, TextReader, Workbook};
use crate::sniff::TextSheet;

/// Passes the sheets of a workbook to `sheets`, and returns the name of its format.
pub fn read_workbook(workbook: Workbook, sheets: &mut Sheets) -> Result<&'static str> {
    match workbook {
        Workbook::Xls(body) => excel::read_xls(body, sheets).map(|()| "xls"),
        Workbook::Xlsx(archive) => excel::read_xlsx(archive, sheets).map(|()| "xlsx"),
        Workbook::Xlsb(archive) => excel::read_xlsb(archive, sheets).map(|()| "xlsb"),
        Workbook::Ods(archive) => open_document::read_package(archive, sheets).map(|()| "ods"),
    }
}

/// The same for a workbook that is written as markup.
pub fn read_markup(kind: TextSheet, text: Text, sheets: &mut Sheets) -> Result<&'static str> {
    let input = TextReader::new(text);
    match kind {
        TextSheet::Excel => excel_xml::read(input, sheets).map(|()| "XML Spreadsheet 2003"),
        TextSheet::OpenDocument => open_document::read(input, sheets).map(|()| "flat ods"),
        TextSheet::Html => html::read(input, sheets).map(|()| "HTML"),
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::new(
        Code::Malformed,
        format!("the workbook is damaged: {}", feedmill_model::clip(&cause.to_string(), 200)),
    )
    .hint("ask the publisher to save it again, or as CSV")
}

fn encrypted() -> Error {
    Error::new(Code::Malformed, "the workbook is encrypted")
        .hint("ask the publisher to save it without a password")
}

fn too_large(what: &str, limit: u64) -> Error {
    Error::new(Code::TooLarge, format!("{what} {}", Size(limit)))
        .hint("ask the publisher for CSV, or raise `max_decoded_size`")
}
