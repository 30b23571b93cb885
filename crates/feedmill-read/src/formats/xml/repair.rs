//! Rewrites the text of a record so that a strict parser takes it. Broken structure stays broken.

use fearless_simd::{Level, Simd, dispatch};
use feedmill_shape::{ProblemKind, ProblemSet};
use memchr::{memchr, memchr_iter};
use quick_xml::escape::{resolve_html5_entity, resolve_xml_entity};

use super::token::{Token, token};
use crate::simd::{Block, WIDTH};

/// The elements that HTML never closes.
pub const VOIDS: [&str; 4] = ["br", "BR", "hr", "img"];

pub fn has_controls(text: &[u8]) -> bool {
    dispatch!(Level::new(), simd => controls(simd, text) != 0)
}

#[inline(always)]
fn controls<S: Simd>(simd: S, text: &[u8]) -> u64 {
    let mut found = 0;
    for at in (0..text.len()).step_by(WIDTH) {
        let block = Block::new(simd, text, at);
        found |= block.within(0, 0x1f) & !(block.either(b'\t', b'\n') | block.equal(b'\r'));
    }
    found
}

#[inline]
fn is_control(byte: u8) -> bool {
    (byte < b' ') & (byte != b'\n') & (byte != b'\t') & (byte != b'\r')
}

/// Whether every `&` starts a reference that XML allows.
#[inline]
pub fn has_valid_references(text: &[u8]) -> bool {
    memchr_iter(b'&', text).all(|at| reference(&text[at..]).and_then(resolve).is_some())
}

/// The name in the reference that `text` starts with. It has no longest length, since a number may start with zeros.
fn reference(text: &[u8]) -> Option<&str> {
    let rest = &text[1..];
    let length = rest.iter().position(|byte| !byte.is_ascii_alphanumeric() && *byte != b'#')?;
    (length > 0 && rest[length] == b';').then(|| str::from_utf8(&rest[..length]).ok())?
}

/// The character that a reference of XML's own stands for.
pub fn resolve(name: &str) -> Option<char> {
    match number(name) {
        Some(number) => char::from_u32(number).filter(|_| !u8::try_from(number).is_ok_and(is_control)),
        None => resolve_xml_entity(name)?.chars().next(),
    }
}

fn number(name: &str) -> Option<u32> {
    let digits = name.strip_prefix('#')?;
    match digits.strip_prefix(['x', 'X']) {
        Some(hex) => u32::from_str_radix(hex, 16).ok(),
        None => digits.parse().ok(),
    }
}

/// Appends text with its references resolved.
pub fn unescape(mut text: &str, out: &mut String) {
    while let Some(at) = memchr(b'&', text.as_bytes()) {
        out.push_str(&text[..at]);
        let resolved =
            reference(&text.as_bytes()[at..]).and_then(|name| Some((resolve(name)?, name.len() + 2)));
        let (character, length) = resolved.unwrap_or(('&', 1));
        out.push(character);
        text = &text[at + length..];
    }
    out.push_str(text);
}

pub fn repair(raw: &str, out: &mut String, problems: &mut ProblemSet) {
    let cleaned: String;
    let mut raw = raw;
    if has_controls(raw.as_bytes()) {
        problems.add(ProblemKind::ControlCharacter);
        cleaned = raw.chars().filter(|character| !u8::try_from(*character).is_ok_and(is_control)).collect();
        raw = &cleaned;
    }
    // HTML never closes void elements such as `<br>`. If the record has no end tag for one, it is made
    // empty.
    let is_unclosed = |void: &&str| !raw.contains(&format!("</{void}"));
    let unclosed = std::cell::LazyCell::new(|| VOIDS.into_iter().filter(is_unclosed).collect::<Vec<_>>());
    out.clear();
    let mut at = 0;
    while at < raw.len() {
        let (token, end) = token(raw.as_bytes(), at).unwrap_or((Token::Misc, raw.len()));
        match token {
            Token::Open { name, is_empty: false, .. }
                if is_among(&VOIDS, name) && is_among(&unclosed, name) =>
            {
                problems.add(ProblemKind::UnclosedHtml);
                repair_references(&raw[at..end - 1], out, problems);
                out.push_str("/>");
            }
            Token::Text | Token::Open { .. } => repair_references(&raw[at..end], out, problems),
            Token::BareBracket => {
                problems.add(ProblemKind::BareBracket);
                out.push_str("&lt;");
            }
            _ => out.push_str(&raw[at..end]),
        }
        at = end;
    }
}

pub fn is_among(names: &[&str], name: &[u8]) -> bool {
    names.iter().any(|other| other.as_bytes() == name)
}

fn repair_references(mut text: &str, out: &mut String, problems: &mut ProblemSet) {
    while let Some(at) = memchr(b'&', text.as_bytes()) {
        out.push_str(&text[..at]);
        text = &text[at..];
        let name = reference(text.as_bytes());
        let mut length = name.map_or(1, |name| name.len() + 2);
        if name.and_then(resolve).is_some() {
            out.push_str(&text[..length]);
        } else if let Some(resolved) = name.and_then(resolve_html5_entity) {
            problems.add(ProblemKind::HtmlEntity);
            out.extend(resolved.chars().map(|character| format!("&#{};", u32::from(character))));
        } else if let Some(high) = name.and_then(number) {
            // Java and JavaScript write an emoji as two references.
            let next = Some(&text[length..]).filter(|rest| rest.starts_with('&'));
            let next = next.and_then(|rest| reference(rest.as_bytes())).unwrap_or_default();
            if let (0xd800..0xdc00, Some(low @ 0xdc00..0xe000)) = (high, number(next)) {
                out.extend(char::from_u32(0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00)));
                length += next.len() + 2;
            } else {
                problems.add(ProblemKind::ControlCharacter);
            }
        } else {
            problems.add(ProblemKind::BareAmpersand);
            out.push_str("&amp;");
            length = 1;
        }
        text = &text[length..];
    }
    out.push_str(text);
}
