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
mod open;
mod open_document;
mod sample;
mod selection;
mod sheets;
mod signs;
mod summary;
mod xls_size;

pub use self::open::open;
use self::sheets::Sheets;
