//! Tells a record whose end tag is broken from one that is cut off or merely too large.

use memchr::memmem;

use super::error::{malformed, mismatched};
use super::repair::{VOIDS, is_among};
use super::token::{Token, name_at, token};
use crate::error::{ErrorAt, excerpt};

struct UnendedElement<'a> {
    name: &'a [u8],
    start: usize,
    /// Whether the first thing in it is an element of the record's name.
    starts_with_record: Option<bool>,
}

/// Finds the first broken tag in the record that opens at `start` and does not end within `text`.
///
/// `parent` is the element around the record. `is_oversized` says that the record is already too large.
pub fn broken_tag(
    text: &[u8],
    start: usize,
    parent: Option<&str>,
    max_depth: usize,
    is_oversized: bool,
) -> Option<ErrorAt> {
    let record = name_at(text, start + 1);
    let mut open = Vec::<UnendedElement>::new();
    let mut at = start;
    let parent = parent.map(str::as_bytes);
    // An error page after a cut has broken tags too, so a tag counts only if the document goes on after it.
    let goes_on = |at: usize| {
        let closes = |name: &[u8]| memmem::find(&text[at..], &[b"</", name].concat()).is_some();
        is_oversized || closes(record) || parent.is_none_or(closes)
    };
    let shown = |name: &[u8]| excerpt(&String::from_utf8_lossy(name));
    let never_closed = |element: &UnendedElement| {
        (element.start, malformed(format!("<{}> is never closed", shown(element.name))))
    };
    while let Some((token, end)) = token(text, at) {
        match token {
            Token::Open { name, is_empty, .. } => {
                if let Some(outer) = open.last_mut() {
                    outer.starts_with_record.get_or_insert(name == record);
                }
                if !is_empty {
                    open.push(UnendedElement { name, start: at, starts_with_record: None });
                }
            }
            Token::Close { name } => {
                while open.pop_if(|inner| inner.name != name && is_among(&VOIDS, inner.name)).is_some() {}
                let inner = open.pop()?;
                if inner.name != name {
                    let error = match Some(name) == parent {
                        true => never_closed(&inner),
                        false => (at, mismatched(inner.name, name)),
                    };
                    return goes_on(at).then_some(error);
                }
            }
            Token::BareBracket if text[at..].starts_with(b"</") && name_at(text, at + 2) == record => {
                let error = malformed(format!("</{} lacks its >", shown(record)));
                return goes_on(at + 2).then_some((at, error));
            }
            _ => {}
        }
        if open.len() > max_depth {
            break;
        }
        at = end;
    }
    // An end tag that lacks its slash opens an element with no fields, which holds all the later records.
    let lacks_slash =
        |inner: &&UnendedElement| inner.name == record && inner.starts_with_record == Some(true);
    open.get(1).filter(lacks_slash).filter(|_| is_oversized).map(never_closed)
}
