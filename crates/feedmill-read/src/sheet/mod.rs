//! Spreadsheets. Each sheet that is read becomes CSV in the spool, so that its header and its records are found
//! exactly as they would be in the same table saved as CSV.

mod cell;
mod error;
mod excel;
mod excel_xml;
mod grid;
mod html;
mod inflation;
mod markup;
mod merges;
mod open_document;
mod outline;
mod sample;
mod sheets;
mod signs;
mod xls_size;

pub use self::sheets::{Sheet, Sheets};
use crate::Result;
use crate::bytes::{Text, TextReader, Workbook};
use crate::formats::sniff::TextSheet;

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
