//! Excel's xlsx, xlsb and xls files, which calamine parses.

use std::fmt::Write;
use std::io::{BufReader, Read};
use std::sync::mpsc::sync_channel;

use calamine::{
    Cell, Data, DataRef, Dimensions, Reader, SheetType, SheetVisible, Style, Xls, XlsError, XlsOptions, Xlsb,
    Xlsx,
};
use feedmill_model::{Code, Error};
use zip::ZipArchive;

use super::error::{damaged, encrypted};
use super::{Sheets, cell, inflation, xls_size};
use crate::Result;
use crate::bytes::Body;
use crate::error::{CHECK_URL, not_a_feed, truncated};

/// The least that a cell with a value takes in an xls file.
const MIN_STORED_CELL_BYTES: u64 = 6;
/// An xls file's stream and its strings are each held twice while it is opened.
const XLS_COPIES: u64 = 2;
/// What calamine holds for each cell in the rectangle of an xls sheet, while it builds and copies that.
const XLS_CELL_BYTES: u64 = 96;
/// About how much memory the cells take that pass between two threads at once.
const BATCH_BYTES: usize = 128 << 10;

pub fn read_xlsx(mut archive: ZipArchive<Body>, sheets: &mut Sheets) -> Result<()> {
    let input = buffered(archive.clone());
    let mut workbook = inflation::check_and_open(&mut archive, sheets, || Xlsx::new(input).map_err(damaged))?;
    let mut widths = Vec::new();
    for (name, is_visible) in worksheets(workbook.sheets_metadata()) {
        if sheets.begin(&name, is_visible)? {
            if sheets.signs.has_merges {
                announce_merges(workbook.merge_cells_by_sheet_name(&name).map_err(damaged)?, sheets);
            }
            let mut cells = workbook.worksheet_cells_reader(&name).map_err(damaged)?;
            if widths.is_empty() {
                widths.extend(cells.styles().iter().map(padded_width));
            }
            let pad = |(cell, style): (_, usize)| padded(cell, widths.get(style).copied().unwrap_or(0));
            put_cells_read_ahead(sheets, move || {
                Ok(cells.next_cell_with_style_id().map_err(damaged)?.map(pad))
            })?;
        }
    }
    Ok(())
}

pub fn read_xlsb(mut archive: ZipArchive<Body>, sheets: &mut Sheets) -> Result<()> {
    let input = buffered(archive.clone());
    let mut workbook = inflation::check_and_open(&mut archive, sheets, || Xlsb::new(input).map_err(damaged))?;
    for (name, is_visible) in worksheets(workbook.sheets_metadata()) {
        if sheets.begin(&name, is_visible)? {
            let mut cells = workbook.worksheet_cells_reader(&name).map_err(damaged)?;
            put_cells_read_ahead(sheets, move || cells.next_cell().map_err(damaged))?;
        }
    }
    Ok(())
}

fn announce_merges(merges: Vec<Dimensions>, sheets: &mut Sheets) {
    for Dimensions { start: (row, column), end: (last_row, _) } in merges {
        sheets.merge(row.into(), column.into(), last_row.into());
    }
}

fn padded_width(style: &Style) -> usize {
    style.number_format.as_ref().map_or(0, |format| cell::padded_width(&format.format_code))
}

/// Gives a code the leading zeros that its format shows.
fn padded(cell: Cell<DataRef<'_>>, width: usize) -> Cell<DataRef<'_>> {
    match *cell.get_value() {
        DataRef::Float(code) if width > 0 && code >= 0.0 && code.fract() == 0.0 => {
            Cell::new(cell.get_position(), DataRef::String(format!("{code:0width$}")))
        }
        _ => cell,
    }
}

fn buffered(archive: ZipArchive<Body>) -> BufReader<Body> {
    BufReader::with_capacity(64 << 10, archive.into_inner())
}

pub fn read_xls(body: Body, sheets: &mut Sheets) -> Result<()> {
    sheets.charge(XLS_COPIES * body.size, body.size)?;
    let strings = xls_size::copied_strings(&workbook_stream(body.clone())?);
    sheets.charge(
        XLS_COPIES * strings
            + (body.size * XLS_CELL_BYTES / MIN_STORED_CELL_BYTES).min(sheets.max_memory() / 2),
        body.size,
    )?;
    let mut options = XlsOptions::default();
    options.max_cells = (sheets.max_memory() / XLS_CELL_BYTES) as usize;
    let mut workbook = Xls::new_with_options(BufReader::new(body), options).map_err(|error| match error {
        XlsError::Password => encrypted(),
        XlsError::CellLimitExceeded { max, .. } => {
            Error::new(Code::TooLarge, format!("the sheets of the xls workbook span more than {max} cells"))
                .hint("ask the publisher for xlsx or CSV, or raise `max_decoded_size`")
        }
        error => damaged(error),
    })?;
    for (name, is_visible) in worksheets(workbook.sheets_metadata()) {
        if sheets.begin(&name, is_visible)? {
            announce_merges(workbook.merge_cells_by_sheet_name(&name).map_err(damaged)?, sheets);
            let range = workbook.worksheet_range(&name).map_err(damaged)?;
            let (top, left) = range.start().unwrap_or_default();
            let place = |row, column| (top + row as u32, left + column as u32);
            let mut cells =
                range.used_cells().map(|(row, column, it)| Cell::new(place(row, column), borrowed(it)));
            put_cells(sheets, || Ok(cells.next()))?;
        }
    }
    Ok(())
}

/// The workbook inside a compound file. Encrypted xlsx files and Word documents are compound files too.
fn workbook_stream(body: Body) -> Result<Vec<u8>> {
    let cut = |_| truncated("the workbook is cut off or damaged");
    let size = body.size;
    let mut file = cfb::CompoundFile::open(BufReader::new(body)).map_err(cut)?;
    if file.exists("EncryptedPackage") {
        return Err(encrypted());
    }
    let name = ["Workbook", "Book"].into_iter().find(|name| file.is_stream(name));
    let name = name.ok_or_else(|| not_a_feed("an Office document", CHECK_URL))?;
    let mut stream = Vec::new();
    file.open_stream(name).and_then(|it| it.take(size).read_to_end(&mut stream)).map_err(cut)?;
    Ok(stream)
}

fn worksheets(all: &[calamine::Sheet]) -> Vec<(String, bool)> {
    let with_cells = all.iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    with_cells.map(|sheet| (sheet.name.clone(), sheet.visible == SheetVisible::Visible)).collect()
}

fn borrowed(value: &Data) -> DataRef<'_> {
    match value {
        Data::Int(number) => DataRef::Int(*number),
        Data::Float(number) => DataRef::Float(*number),
        Data::String(text) | Data::DateTimeIso(text) | Data::DurationIso(text) => DataRef::SharedString(text),
        Data::Bool(is_true) => DataRef::Bool(*is_true),
        Data::DateTime(time) => DataRef::DateTime(*time),
        Data::Error(error) => DataRef::Error(error.clone()),
        Data::Empty => DataRef::Empty,
    }
}

/// Parses the cells on a second thread, since that takes longer than writing them.
fn put_cells_read_ahead<'a>(
    sheets: &mut Sheets,
    mut next: impl FnMut() -> Result<Option<Cell<DataRef<'a>>>> + Send,
) -> Result<()> {
    let mut next_batch = move || {
        let mut batch = Vec::new();
        let mut bytes = 0;
        while bytes < BATCH_BYTES
            && let Some(cell) = next()?
        {
            bytes += size_of_val(&cell)
                + if let DataRef::String(text) = cell.get_value() { text.len() } else { 0 };
            batch.push(cell);
        }
        Ok((batch, bytes < BATCH_BYTES))
    };
    std::thread::scope(|scope| {
        let (sender, batches) = sync_channel::<Result<_>>(2);
        scope.spawn(move || {
            loop {
                let batch = next_batch();
                let is_last = batch.as_ref().map_or(true, |(_, is_last)| *is_last);
                if sender.send(batch.map(|(cells, _)| cells)).is_err() || is_last {
                    return;
                }
            }
        });
        for batch in batches {
            let mut cells = batch?.into_iter();
            put_cells(sheets, || Ok(cells.next()))?;
            if !sheets.wants_more() {
                break;
            }
        }
        Ok(())
    })
}

fn put_cells<'a>(
    sheets: &mut Sheets,
    mut next: impl FnMut() -> Result<Option<Cell<DataRef<'a>>>>,
) -> Result<()> {
    let mut out = String::new();
    while sheets.wants_more()
        && let Some(cell) = next()?
    {
        let (row, column) = cell.get_position();
        sheets.put(row.into(), column.into(), text(cell.get_value(), &mut out))?;
    }
    Ok(())
}

fn text<'a>(value: &'a DataRef, out: &'a mut String) -> &'a str {
    out.clear();
    match value {
        DataRef::SharedString(text) => return text,
        DataRef::String(text) => return text,
        DataRef::Int(number) => _ = write!(out, "{number}"),
        DataRef::Float(number) => cell::write_number(*number, out),
        DataRef::Bool(is_true) => _ = write!(out, "{is_true}"),
        DataRef::DateTime(time) => cell::write_excel_time(*time, out),
        DataRef::DateTimeIso(text) => cell::write_iso_time(text, out),
        DataRef::DurationIso(text) => cell::write_iso_duration(text, out),
        DataRef::Error(error) => _ = write!(out, "{error}"),
        DataRef::Empty => {}
    }
    out
}
