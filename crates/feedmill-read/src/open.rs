//! Opens a body as a stream of records, with the reader that its content calls for.

use feedmill_spool::{Part, members};

use crate::bytes::choices::Choices;
use crate::bytes::{Text, unzip_files};
use crate::finding::{Finding, note};
use crate::formats::sniff::sniff_sheet;
use crate::load::Watch;
use crate::stream::parts::{PartList, Parts};
use crate::stream::reader::Reader;
use crate::stream::shared::Shared;
use crate::{OpenOptions, RecordStream, Result};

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
    if !text.layers.kinds.is_empty() {
        let names = Vec::from_iter(text.layers.kinds.iter().map(|layer| layer.name()));
        note(findings, "compression", names.join(" + "), "its first bytes say so");
    }
    text.peek(HEAD_BYTES)?;
    if text.layers.workbook.is_none() && sniff_sheet(text.peeked().0, spec.format).is_none() {
        return Ok(Box::new(Reader::open(text, options, paging, shared, findings)?));
    }
    #[cfg(feature = "sheets")]
    return crate::sheet::open(text, options, shared, findings, watch);
    #[cfg(not(feature = "sheets"))]
    Err(crate::error::not_a_feed(
        "a spreadsheet",
        "this build lacks the Cargo feature `sheets`: build Feedmill with it, or save the file as CSV",
    ))
}
