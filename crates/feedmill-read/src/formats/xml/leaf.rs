//! A fast path for leaves, which are elements of the plain form `<name>text</name>`. Most elements are.

use std::ops::Range;

use fearless_simd::Simd;

use super::token::CDATA_OPEN;
use crate::simd::{Block, WIDTH, is_same_name};

pub struct Leaf {
    pub name: Range<usize>,
    /// The range of the text, without any CDATA brackets.
    pub text: Range<usize>,
    pub is_cdata: bool,
    /// Whether the text has neither `&` nor CR.
    pub is_plain: bool,
    pub end: usize,
}

/// The leaf that comes next from `at` on, after white space, if one does.
#[inline(always)]
pub fn leaf<S: Simd>(simd: S, raw: &[u8], mut at: usize) -> Option<Leaf> {
    while raw.get(at)?.is_ascii_whitespace() {
        at += 1;
    }
    let [b'<', b'a'..=b'z' | b'A'..=b'Z' | b'_' | 0x80.., ..] = raw[at..] else { return None };
    let block = Block::new(simd, raw, at + 1);
    let letters =
        block.within(b'a', b'z') | block.within(b'A', b'Z') | block.within(0x80, 0xff) | block.equal(b'_');
    let in_name = letters | block.within(b'-', b':') & !block.equal(b'/');
    let name = at + 1..at + 1 + in_name.trailing_ones() as usize;
    let [b'>', content @ ..] = &raw[name.end..] else { return None };

    let is_cdata = content.starts_with(CDATA_OPEN);
    let mut is_plain = true;
    let start = name.end + 1 + if is_cdata { CDATA_OPEN.len() } else { 0 };
    let mut end = find(simd, raw, start, if is_cdata { b']' } else { b'<' }, &mut is_plain)?;
    while is_cdata && !raw[end..].starts_with(b"]]>") {
        end = find(simd, raw, end + 1, b']', &mut is_plain)?;
    }
    let close = end + if is_cdata { "]]>".len() } else { 0 };
    match raw.get(close..close + name.len() + 3)? {
        [b'<', b'/', closed @ .., b'>'] if is_same_name(closed, &raw[name.clone()]) => {
            Some(Leaf { end: close + name.len() + 3, name, text: start..end, is_cdata, is_plain })
        }
        _ => None,
    }
}

/// Where `byte` next is. Clears `is_plain` if an `&` or a CR comes before it.
#[inline(always)]
fn find<S: Simd>(simd: S, raw: &[u8], mut at: usize, byte: u8, is_plain: &mut bool) -> Option<usize> {
    while at < raw.len() {
        let block = Block::new(simd, raw, at);
        let found = block.equal(byte);
        let before = found.wrapping_sub(1) & !found;
        *is_plain &= block.either(b'&', b'\r') & before == 0;
        if found != 0 {
            return Some(at + found.trailing_zeros() as usize);
        }
        at += WIDTH;
    }
    None
}
