//! Walks the XML of a workbook, for the formats that calamine does not stream.

use std::io::{self, BufReader, Read};
use std::sync::Arc;

use feedmill_model::Error;
use feedmill_shape::split_prefix;
use quick_xml::Reader;
use quick_xml::events::Event;

use super::error::damaged;
use crate::Result;
use crate::bytes::decode_error;
use crate::error::truncated;
use crate::formats::xml::token::attributes;
use crate::spec::limits::Limits;

/// Element names are given without their prefix.
pub enum Step<'a> {
    Open(&'a str, Attributes<'a>),
    Close(&'a str),
    Text(&'a str),
}

#[derive(Clone, Copy)]
pub struct Attributes<'a>(&'a str);

impl<'a> Attributes<'a> {
    /// The values of the attributes with this name, under any prefix.
    pub fn all(self, wanted: &'a str) -> impl Iterator<Item = &'a str> {
        attributes(self.0).filter(move |(name, _)| split_prefix(name).1 == wanted).map(|(_, value)| value)
    }

    pub fn get(self, name: &'a str) -> Option<&'a str> {
        self.all(name).next()
    }

    pub fn text(self, name: &'a str) -> String {
        let raw = self.get(name).unwrap_or_default();
        quick_xml::escape::unescape(raw).map_or_else(|_| raw.to_owned(), |text| text.into_owned())
    }

    /// A count or a position. It is capped, so that sums of such numbers cannot overflow.
    pub fn number(self, name: &'a str) -> Option<u64> {
        self.get(name)?.trim().parse().ok().map(|number: u64| number.min(u32::MAX.into()))
    }
}

/// Passes each step of a whole document to `visit`, apart from the `skipped` elements and what is in them.
pub fn walk(
    input: impl Read,
    limits: Limits,
    skipped: &[&str],
    mut visit: impl FnMut(Step) -> Result<()>,
) -> Result<()> {
    let mut reader = Reader::from_reader(BufReader::with_capacity(64 << 10, input));
    reader.config_mut().expand_empty_elements = true;
    reader.config_mut().allow_dangling_amp = true;
    let mut buffer = Vec::new();
    let mut depth = 0;
    let mut skipped_at = None;
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer).map_err(read_error)? {
            Event::Start(_) if depth >= limits.depth => return Err(limits.too_deep()),
            Event::Start(tag) => {
                let name = tag.local_name().into_inner();
                match skipped_at {
                    None if skipped.contains(&name) => skipped_at = Some(depth),
                    None => visit(Step::Open(name, Attributes(tag.attributes_raw())))?,
                    Some(_) => {}
                }
                depth += 1;
            }
            Event::End(tag) => {
                depth -= 1;
                match skipped_at {
                    None => visit(Step::Close(tag.local_name().into_inner()))?,
                    Some(_) => _ = skipped_at.take_if(|at| *at == depth),
                }
                if depth == 0 {
                    // A zip entry's checksum is tested at its end.
                    return io::copy(reader.get_mut(), &mut io::sink()).map(drop).map_err(decode_error);
                }
            }
            Event::Eof => return Err(truncated("the workbook ends before its last element closes")),
            _ if skipped_at.is_some() => {}
            Event::Text(text) => visit(Step::Text(&text.xml10_content()))?,
            Event::CData(text) => visit(Step::Text(&text.xml10_content()))?,
            Event::GeneralRef(name) => {
                let typed = format!("&{};", name.xml10_content());
                visit(Step::Text(quick_xml::escape::unescape(&typed).as_deref().unwrap_or(&typed)))?;
            }
            _ => {}
        }
    }
}

fn read_error(error: quick_xml::Error) -> Error {
    match error {
        quick_xml::Error::Io(error) => {
            Arc::into_inner(error).map_or_else(|| damaged("it cannot be read"), decode_error)
        }
        quick_xml::Error::Syntax(_) => truncated("the workbook ends within a tag"),
        error => damaged(error),
    }
}

/// Adds to a cell's text, unless that makes it longer than a record may be.
pub fn append(cell: &mut String, text: &str, limits: Limits) -> Result<()> {
    if cell.len() + text.len() > limits.size {
        return Err(limits.too_large());
    }
    cell.push_str(text);
    Ok(())
}
