//! Finds the key of an XML record without building its tree.
//!
//! It gives up on any record that is unusual or needs repair, which is then left to the parser.

use fearless_simd::{Level, Simd, dispatch};

use super::leaf::leaf;
use super::namespaces::Scope;
use super::repair::{has_controls, has_valid_references};
use super::token::{CDATA_OPEN, Token, attributes, token};
use crate::simd::is_same_name;
use crate::spec::limits::Limits;

const MAX_DEPTH: usize = 12;

pub fn extract_key<'a>(raw: &'a [u8], field: &str, scope: &Scope, limits: &Limits) -> Option<&'a str> {
    // A field takes at least two bytes, so a record that passes this test cannot exceed the field limit.
    if raw.len() / 2 > limits.fields || limits.depth < MAX_DEPTH || has_controls(raw) {
        return None;
    }
    dispatch!(Level::new(), simd => walk(simd, raw, field, scope))
}

#[inline(always)]
fn walk<'a, S: Simd>(simd: S, raw: &'a [u8], field: &str, scope: &Scope) -> Option<&'a str> {
    let mut open: [&[u8]; MAX_DEPTH] = [&[]; MAX_DEPTH];
    let mut at = 0;
    let mut depth = 0;
    let mut key = None;
    let mut in_atom = false;
    loop {
        while (1..MAX_DEPTH).contains(&depth)
            && let Some(leaf) = leaf(simd, raw, at)
        {
            if !leaf.is_plain && !leaf.is_cdata && !has_valid_references(&raw[leaf.text.clone()]) {
                return None;
            }
            if key.is_none() && depth == 1 && is_named(&raw[leaf.name], field, scope, in_atom) {
                key = Some(plain(str::from_utf8(&raw[leaf.text]).ok()?)?);
            }
            at = leaf.end;
        }
        let (token, end) = token(raw, at)?;
        if token != Token::CData && raw[at..end].contains(&b'&') && !has_valid_references(&raw[at..end]) {
            return None;
        }
        match token {
            Token::Open { name, attributes: rest, is_empty } => {
                if depth == MAX_DEPTH || !rest.is_empty() && str::from_utf8(rest).ok()?.contains("xmlns") {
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
                    open[depth] = name;
                    depth += 1;
                }
            }
            Token::Close { name } => {
                depth = depth.checked_sub(1).filter(|depth| is_same_name(open[*depth], name))?;
            }
            Token::Text | Token::CData => {}
            Token::BareBracket | Token::Misc => return None,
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
        None => is_same_name(name, field.as_bytes()),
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
