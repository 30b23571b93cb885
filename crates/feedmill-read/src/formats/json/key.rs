//! Finds the key of a JSON record without building its tree.
//!
//! It gives up on any record that is unusual or not strict JSON, which is then left to the parser.

use fearless_simd::{Level, Simd, dispatch};

use super::token::{is_literal, literal_end};
use crate::simd::{Block, WIDTH, is_same_name};
use crate::spec::limits::Limits;

const MAX_DEPTH: usize = 12;

pub fn extract_key<'a>(raw: &'a [u8], field: &str, limits: &Limits) -> Option<&'a str> {
    // A member takes at least two bytes, so a record that passes this test cannot exceed the field limit.
    if raw.len() / 2 > limits.fields || limits.depth < MAX_DEPTH || raw.first() != Some(&b'{') {
        return None;
    }
    let key = dispatch!(Level::new(), simd => walk(simd, raw, field.as_bytes()))?;
    let text = match key {
        [b'"', text @ .., b'"'] if !text.iter().any(|byte| matches!(byte, b'\\' | b'\r')) => text,
        digits if digits.iter().all(u8::is_ascii_digit) => digits,
        _ => return None,
    };
    Some(str::from_utf8(text).ok()?.trim()).filter(|text| !text.is_empty())
}

/// Checks the whole record, and returns the JSON of its member `field`.
#[inline(always)]
fn walk<'a, S: Simd>(simd: S, raw: &'a [u8], field: &[u8]) -> Option<&'a [u8]> {
    let mut closers = [0; MAX_DEPTH];
    let mut at = 0;
    let mut depth = 0;
    let mut key = None;
    loop {
        let mut is_key = false;
        if depth > 0 && closers[depth - 1] == b'}' {
            let (end, has_escapes) = string_end(simd, raw, at)?;
            is_key = depth == 1 && is_same_name(&raw[at + 1..end - 1], field);
            // A later member of the same name would win, and an escape could hide such a name.
            if depth == 1 && has_escapes || is_key && key.is_some() {
                return None;
            }
            at = next_token(raw, end)?;
            at = next_token(raw, at + 1).filter(|_| raw[at] == b':')?;
        }
        let start = at;
        at = match raw[at] {
            b'"' => string_end(simd, raw, at)?.0,
            b'{' | b'[' if is_key => return None,
            bracket @ (b'{' | b'[') => {
                *closers.get_mut(depth)? = if bracket == b'{' { b'}' } else { b']' };
                at = next_token(raw, at + 1)?;
                depth += 1;
                if raw[at] != closers[depth - 1] {
                    continue;
                }
                at
            }
            _ => literal_end(raw, at).filter(|end| is_literal(&raw[at..*end]))?,
        };
        if is_key {
            key = Some(&raw[start..at]);
        }
        at = next_token(raw, at)?;
        while raw[at] == closers[depth - 1] {
            depth -= 1;
            if depth == 0 {
                return key.filter(|_| at + 1 == raw.len());
            }
            at = next_token(raw, at + 1)?;
        }
        at = next_token(raw, at + 1).filter(|_| raw[at] == b',')?;
    }
}

#[inline(always)]
fn next_token(raw: &[u8], mut at: usize) -> Option<usize> {
    while raw.get(at)?.is_ascii_whitespace() {
        at += 1;
    }
    Some(at)
}

/// The end of the string that starts at `open`, and whether it has a backslash.
#[inline(always)]
fn string_end<S: Simd>(simd: S, raw: &[u8], open: usize) -> Option<(usize, bool)> {
    let mut at = Some(open + 1).filter(|_| raw[open] == b'"')?;
    let mut has_escapes = false;
    while at < raw.len() {
        let block = Block::new(simd, raw, at);
        let quotes = block.equal(b'"');
        let backslashes = block.equal(b'\\');
        let quote = quotes.trailing_zeros() as usize;
        let backslash = backslashes.trailing_zeros() as usize;
        if quote < backslash {
            return Some((at + quote + 1, has_escapes));
        }
        has_escapes |= backslashes != 0;
        at += if backslashes != 0 { backslash + 2 } else { WIDTH };
    }
    None
}
