//! Finds the key of a record that needs no repair, without building anything.
//!
//! It gives up on whatever is unusual, and the parser then decides.

use memchr::memchr;

use super::names::Scope;
use super::repair::{has_controls, has_sound_references};
use super::token::{CDATA_OPEN, Token, attributes, token};
use crate::options::Limits;

const DEEPEST: usize = 12;

pub fn key<'a>(raw: &'a [u8], field: &str, scope: &Scope, limits: &Limits) -> Option<&'a str> {
    // A field takes at least two bytes.
    if raw.len() / 2 > limits.fields || limits.depth < DEEPEST || has_controls(raw) {
        return None;
    }
    let is_sound = has_sound_references(raw);
    let mut open: [&[u8]; DEEPEST] = [&[]; DEEPEST];
    let (mut at, mut depth, mut key, mut in_atom) = (0, 0, None, false);
    loop {
        let (token, mut end) = token(raw, at)?;
        if !is_sound && token != Token::CData && !has_sound_references(&raw[at..end]) {
            return None;
        }
        match token {
            Token::Open { name, attributes: rest, is_empty } => {
                if depth == DEEPEST || !rest.is_empty() && str::from_utf8(rest).ok()?.contains("xmlns") {
                    return None;
                }
                if depth == 0 {
                    in_atom = scope.len() > 0 && scope.is_atom(str::from_utf8(name).ok()?);
                    if let Some(wanted) = field.strip_prefix('@') {
                        let mut pairs = attributes(str::from_utf8(rest).ok()?);
                        key = Some(plain(pairs.find(|(name, _)| *name == wanted && !name.contains(':'))?.1)?);
                    }
                } else if depth == 1 && key.is_none() && is_named(name, field, scope, in_atom) {
                    key = Some(leaf_text(raw, end).filter(|_| !is_empty)?);
                }
                if !is_empty {
                    // Most elements hold only text, and are passed in one step.
                    let close = end + memchr(b'<', &raw[end..])?;
                    let after = close + name.len() + 3;
                    match raw.get(close + 1..after) {
                        Some([b'/', closed @ .., b'>']) if is_sound && closed == name => end = after,
                        _ => {
                            (open[depth], depth) = (name, depth + 1);
                            end = if is_sound { close } else { end };
                        }
                    }
                }
            }
            Token::Close { name } => {
                depth = depth.checked_sub(1).filter(|depth| open[*depth] == name)?;
            }
            Token::Text | Token::CData => {}
            Token::BareBracket | Token::Aside => return None,
        }
        if depth == 0 {
            return key.filter(|_| end == raw.len());
        }
        at = end;
    }
}

fn is_named(name: &[u8], field: &str, scope: &Scope, in_atom: bool) -> bool {
    let renamed = (scope.len() > 0).then(|| scope.rename(str::from_utf8(name).ok()?, in_atom)).flatten();
    match renamed {
        None => name == field.as_bytes(),
        Some(("", local)) => local == field,
        Some(renamed) => field.split_once(':') == Some(renamed),
    }
}

fn leaf_text(raw: &[u8], at: usize) -> Option<&str> {
    let (content, end) = token(raw, at)?;
    let text = match (content, token(raw, end)?.0) {
        (Token::Text, Token::Close { .. }) => &raw[at..end],
        (Token::CData, Token::Close { .. }) => &raw[at + CDATA_OPEN.len()..end - 3],
        _ => return None,
    };
    plain(str::from_utf8(text).ok()?)
}

fn plain(text: &str) -> Option<&str> {
    Some(text.trim())
        .filter(|text| !text.is_empty() && !text.bytes().any(|byte| matches!(byte, b'&' | b'\r')))
}
