//! Writes the same sheets in each spreadsheet format.

use std::io::{Cursor, Write};

use quick_xml::escape::escape;
use zip::write::{SimpleFileOptions, ZipWriter};

#[derive(Clone, Debug)]
pub enum Cell {
    Text(String),
    Number(f64),
}

/// Sheets with their names. A name that starts with `_` is that of a hidden sheet.
pub type Book = Vec<(&'static str, Vec<Vec<Cell>>)>;

pub type Writer = fn(&Book) -> Vec<u8>;

pub const FORMATS: [(&str, Writer); 4] = [("xlsx", xlsx), ("xls", xls), ("ods", ods), ("xml", excel_xml)];

/// A table from lines of `;` cells, in which anything that parses as a number is one.
pub fn table(text: &str) -> Vec<Vec<Cell>> {
    let cell = |text: &str| text.parse().map_or_else(|_| Cell::Text(text.to_owned()), Cell::Number);
    text.lines().map(|line| line.split(';').map(cell).collect()).collect()
}

fn cells(rows: &[Vec<Cell>]) -> impl Iterator<Item = (u16, u16, &Cell)> {
    let all =
        (0..).zip(rows).flat_map(|(row, cells)| (0..).zip(cells).map(move |(column, it)| (row, column, it)));
    all.filter(|(_, _, cell)| !matches!(cell, Cell::Text(text) if text.is_empty()))
}

pub fn zipped(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        zip.start_file(*name, SimpleFileOptions::default().compression_level(Some(2))).unwrap();
        zip.write_all(content).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

pub fn xlsx(book: &Book) -> Vec<u8> {
    let mut workbook = rust_xlsxwriter::Workbook::new();
    for (name, rows) in book {
        let sheet = workbook.add_worksheet().set_name(*name).unwrap();
        sheet.set_hidden(name.starts_with('_')).set_active(!name.starts_with('_'));
        for (row, column, cell) in cells(rows) {
            match cell {
                Cell::Text(text) => sheet.write(row.into(), column, text),
                Cell::Number(number) => sheet.write(row.into(), column, *number),
            }
            .unwrap();
        }
    }
    workbook.save_to_buffer().unwrap()
}

pub fn compound_file(name: &str, content: &[u8]) -> Vec<u8> {
    let mut file = cfb::CompoundFile::create_with_version(cfb::Version::V3, Cursor::new(Vec::new())).unwrap();
    file.create_stream(name).unwrap().write_all(content).unwrap();
    file.into_inner().into_inner()
}

/// BIFF8, with each shared string in a record of its own.
pub fn xls(book: &Book) -> Vec<u8> {
    let record = |kind: u16, data: &[&[u8]]| {
        [&kind.to_le_bytes()[..], &(data.concat().len() as u16).to_le_bytes(), &data.concat()].concat()
    };
    let wide = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let (begin, end) = (|kind: u8| record(0x809, &[&[0, 6, kind, 0], &[0; 12]]), record(0x0a, &[]));
    let (mut strings, mut sheets) = (Vec::<&str>::new(), Vec::new());
    for (_, rows) in book {
        let mut sheet = begin(0x10);
        for (row, column, cell) in cells(rows) {
            let place = [row.to_le_bytes(), column.to_le_bytes(), [0, 0]].concat();
            sheet.extend(match cell {
                Cell::Number(number) => record(0x203, &[&place, &number.to_le_bytes()]),
                Cell::Text(text) => {
                    strings.extend((strings.last() != Some(&&**text)).then_some(&**text));
                    record(0xfd, &[&place, &(strings.len() as u32 - 1).to_le_bytes()])
                }
            });
        }
        sheets.push([sheet, end.clone()].concat());
    }
    let count = (strings.len() as u32).to_le_bytes();
    let string =
        |text: &&str| record(0x3c, &[&(wide(text).len() as u16 / 2).to_le_bytes(), &[1], &wide(text)]);
    let shared =
        [record(0xfc, &[&count, &count]), strings.iter().flat_map(string).collect(), end.clone()].concat();
    let entry = |name: &str, offset: usize| {
        let state = [name.starts_with('_').into(), 0, wide(name).len() as u8 / 2, 1];
        record(0x85, &[&(offset as u32).to_le_bytes(), &state, &wide(name)])
    };
    let mut stream = [begin(5), record(0x42, &[&1200_u16.to_le_bytes()])].concat();
    let mut offset =
        stream.len() + book.iter().map(|(name, _)| entry(name, 0).len()).sum::<usize>() + shared.len();
    for ((name, _), sheet) in book.iter().zip(&sheets) {
        stream.extend(entry(name, offset));
        offset += sheet.len();
    }
    compound_file("Workbook", &[stream, shared, sheets.concat()].concat())
}

fn markup(rows: &[Vec<Cell>], row: &str, cell: impl Fn(&Cell) -> String) -> String {
    rows.iter()
        .map(|cells| format!("<{row}>{}</{row}>\n", cells.iter().map(&cell).collect::<String>()))
        .collect()
}

pub fn ods_package(tables: &str) -> Vec<u8> {
    let content = format!(
        "<office:document-content><style:style style:name='hid'><style:table-properties table:display='false'/>\
         </style:style><office:spreadsheet>{tables}</office:spreadsheet></office:document-content>"
    );
    zipped(&[
        ("mimetype", b"application/vnd.oasis.opendocument.spreadsheet"),
        ("content.xml", content.as_bytes()),
    ])
}

pub fn ods(book: &Book) -> Vec<u8> {
    let cell = |cell: &Cell| match cell {
        Cell::Number(number) => {
            format!(
                "<table:table-cell office:value-type='float' office:value='{number}'><text:p>shown</text:p></table:table-cell>"
            )
        }
        Cell::Text(text) => {
            format!(
                "<table:table-cell><text:p>{}</text:p></table:table-cell>",
                escape(text).replace('\n', "</text:p><text:p>")
            )
        }
    };
    let sheet = |(name, rows): &(&str, Vec<_>)| {
        let (style, rows) =
            (if name.starts_with('_') { "hid" } else { "" }, markup(rows, "table:table-row", cell));
        format!("<table:table table:name='{name}' table:style-name='{style}'>{rows}</table:table>")
    };
    ods_package(&book.iter().map(sheet).collect::<String>())
}

pub fn excel_xml(book: &Book) -> Vec<u8> {
    let cell = |cell: &Cell| match cell {
        Cell::Number(number) => format!("<Cell><Data ss:Type='Number'>{number}</Data></Cell>"),
        Cell::Text(text) => format!("<Cell><Data ss:Type='String'>{}</Data></Cell>", escape(text)),
    };
    let sheet = |(name, rows): &(&str, Vec<_>)| {
        let hidden = if name.starts_with('_') { "<Visible>SheetHidden</Visible>" } else { "" };
        let rows = markup(rows, "Row", cell);
        format!(
            "<Worksheet ss:Name='{name}'><Table>{rows}</Table><WorksheetOptions>{hidden}</WorksheetOptions></Worksheet>"
        )
    };
    let sheets: String = book.iter().map(sheet).collect();
    format!("<?xml version='1.0'?><?mso-application progid='Excel.Sheet'?><Workbook>{sheets}</Workbook>")
        .into()
}

pub fn html(book: &Book) -> Vec<u8> {
    let cell = |cell: &Cell| match cell {
        Cell::Number(number) => format!("<td align=right>{number}"),
        Cell::Text(text) => format!("<TD>\n  {}</TD>", escape(text).replace('\n', "<br>")),
    };
    format!("<html><body><table>{}</table></body></html>", markup(&book[0].1, "tr", cell)).into()
}
