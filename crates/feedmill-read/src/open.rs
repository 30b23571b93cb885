//! Opens a body as a stream of records, with the reader that its content calls for.

use feedmill_model::Format;
use feedmill_spool::{Member, Paging, Part, members};

use crate::bytes::choices::Choices;
use crate::bytes::{Text, unzip_files};
use crate::finding::{Finding, note};
use crate::formats::sniff::sniff_sheet;
use crate::load::Watch;
use crate::sheet::{self, Sheet, Sheets};
use crate::stream::parts::{PartList, Parts};
use crate::stream::reader::{Reader, Shared};
use crate::{OpenOptions, ReadSpec, RecordStream, Result};

/// How much text shows whether a body is a spreadsheet.
const HEAD_BYTES: usize = 64 << 10;

/// Unpacks and decodes a body, detects its layout, and returns its records as a stream.
///
/// What is detected is added to `findings`, even if a later step fails.
pub fn open(part: Part, options: OpenOptions, findings: &mut Vec<Finding>) -> Result<Box<dyn RecordStream>> {
    open_watched(part, options, findings, &|_| Ok(()))
}

/// Like [`open`], but tells `watch` what the reader needs as it works, and lets it stop the reader.
pub fn open_watched<'a>(
    part: Part,
    options: OpenOptions,
    findings: &mut Vec<Finding>,
    watch: Watch<'a>,
) -> Result<Box<dyn RecordStream + 'a>> {
    let mut shared = Shared::new(options.spec);
    shared.choices = Choices::new(options.stored);
    let body_bytes = part.bytes;
    let part = match &options.spec.files {
        Some(pattern) if part.bundle.is_none() => {
            unzip_files(part, pattern, options.spec, options.spool, watch)?
        }
        _ => part,
    };
    if part.bundle.is_none() {
        return open_part(part, options, &shared, findings, watch);
    }
    let bytes = part.bytes;
    let problems = Vec::new();
    let list = PartList { members: Box::new(members(part)), bytes, body_bytes, problems, open: open_part };
    Ok(Box::new(Parts::open(list, options, &shared, findings, watch)?))
}

/// Opens one page or file, which may be a workbook with several sheets.
fn open_part<'a>(
    mut part: Part,
    options: OpenOptions,
    shared: &Shared,
    findings: &mut Vec<Finding>,
    watch: Watch<'a>,
) -> Result<Box<dyn RecordStream + 'a>> {
    let spec = options.spec;
    let paging = std::mem::take(&mut part.paging);
    let mut text = Text::open(part, spec, options.spool, watch)?;
    text.follow(shared.choices.clone());
    if !text.layers.names.is_empty() {
        note(findings, "compression", text.layers.names.join(" + "), "its first bytes say so");
    }
    text.peek(HEAD_BYTES)?;
    let workbook = text.layers.workbook.take();
    let markup = sniff_sheet(text.peeked().0, spec.format);
    let table_spec = || ReadSpec {
        format: Some(Format::Csv),
        encoding: Some(encoding_rs::UTF_8),
        delimiter: Some(b','),
        quote: Some(b'"'),
        ..spec.clone()
    };
    if workbook.is_none() && markup.is_none() {
        return Ok(Box::new(Reader::open(text, options, paging, shared, findings)?));
    }
    let key = spec.known_key(options.stored);
    let spec = table_spec();
    let body_bytes = text.body().size;
    let mut sheets = Sheets::new(&spec, key, &shared.choices, options.spool, watch);
    let kind = match (workbook, markup) {
        (Some(workbook), _) => sheet::read_workbook(workbook, &mut sheets),
        (None, kind) => sheet::read_markup(kind.expect("the body is a spreadsheet"), text, &mut sheets),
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
