//! Opens a workbook as a stream of the records in its chosen sheets.

use feedmill_model::Format;
use feedmill_spool::{Member, Paging, Part};

use super::sheets::{Sheet, Sheets};
use super::{excel, excel_xml, html, open_document};
use crate::bytes::{Text, TextReader, Workbook};
use crate::finding::{Finding, note};
use crate::formats::sniff::{TextSheet, sniff_sheet};
use crate::load::Watch;
use crate::stream::parts::{PartList, Parts};
use crate::stream::reader::Reader;
use crate::stream::shared::Shared;
use crate::{OpenOptions, ReadSpec, RecordStream, Result};

/// `text` must have been found to be a spreadsheet.
pub fn open<'a>(
    mut text: Text<'a>,
    options: OpenOptions,
    shared: &Shared,
    findings: &mut Vec<Finding>,
    watch: Watch<'a>,
) -> Result<Box<dyn RecordStream + 'a>> {
    let workbook = text.layers.workbook.take();
    let markup = sniff_sheet(text.peeked().0, options.spec.format);
    let key = options.spec.known_key(options.stored);
    let spec = ReadSpec {
        format: Some(Format::Csv),
        encoding: Some(encoding_rs::UTF_8),
        delimiter: Some(b','),
        quote: Some(b'"'),
        ..options.spec.clone()
    };
    let body_bytes = text.body().size;
    let mut sheets = Sheets::new(&spec, key, &shared.choices, options.spool, watch);
    let kind = match (workbook, markup) {
        (Some(workbook), _) => read_workbook(workbook, &mut sheets),
        (None, kind) => read_markup(kind.expect("the body is a spreadsheet"), text, &mut sheets),
    }?;
    note(findings, "format", "sheet".to_owned(), &format!("its content is {kind}"));
    let selection = sheets.finish()?;
    let read: Vec<_> = selection.sheets.iter().map(|sheet| sheet.name.as_str()).collect();
    note(findings, "sheet", read.join(", "), selection.why);
    let mut of_table = Vec::new();
    let bytes = selection.sheets.iter().map(|sheet| sheet.part.bytes).sum();
    let is_one = read.len() == 1;
    let member = move |Sheet { name, part }| {
        Ok(Member { name: if is_one { String::new() } else { name }, age: 0, part })
    };
    let members = Box::new(selection.sheets.into_iter().map(member));
    let problems = selection.problems;
    let list = PartList { members, bytes, body_bytes, problems, open: open_table };
    let parts = Parts::open(list, OpenOptions { spec: &spec, ..options }, shared, &mut of_table, watch);
    findings.extend(of_table.into_iter().filter(|finding| !matches!(finding.name, "format" | "delimiter")));
    Ok(Box::new(parts?))
}

/// Opens the CSV that a sheet has become.
fn open_table<'a>(
    part: Part,
    options: OpenOptions,
    shared: &Shared,
    findings: &mut Vec<Finding>,
    watch: Watch<'a>,
) -> Result<Box<dyn RecordStream + 'a>> {
    let text = Text::open(part, options.spec, options.spool, watch)?;
    Ok(Box::new(Reader::open(text, options, Paging::default(), shared, findings)?))
}

/// Passes the sheets of a workbook to `sheets`, and returns the name of its format.
fn read_workbook(workbook: Workbook, sheets: &mut Sheets) -> Result<&'static str> {
    match workbook {
        Workbook::Xls(body) => excel::read_xls(body, sheets).map(|()| "xls"),
        Workbook::Xlsx(archive) => excel::read_xlsx(archive, sheets).map(|()| "xlsx"),
        Workbook::Xlsb(archive) => excel::read_xlsb(archive, sheets).map(|()| "xlsb"),
        Workbook::Ods(archive) => open_document::read_package(archive, sheets).map(|()| "ods"),
    }
}

/// The same for a workbook that is written as markup.
fn read_markup(kind: TextSheet, text: Text, sheets: &mut Sheets) -> Result<&'static str> {
    let input = TextReader::new(text);
    match kind {
        TextSheet::Excel => excel_xml::read(input, sheets).map(|()| "XML Spreadsheet 2003"),
        TextSheet::OpenDocument => open_document::read(input, sheets).map(|()| "flat ods"),
        TextSheet::Html => html::read(input, sheets).map(|()| "HTML"),
    }
}
