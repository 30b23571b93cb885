//! A forgiving lexer for finding boundaries. A `<` that starts no markup is text.

use memchr::{memchr, memchr_iter, memchr3};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    Text,
    /// A `<` that should have been `&lt;`.
    BareBracket,
    Open {
        name: &'a [u8],
        attributes: &'a [u8],
        is_empty: bool,
    },
    Close {
        name: &'a [u8],
    },
    CData,
    /// A comment, processing instruction or document type.
    Misc,
}

pub const CDATA_OPEN: &[u8] = b"<![CDATA[";

const IN_NAME: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < 256 {
        table[byte] = matches!(byte as u8, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b':' | b'-' | b'.' | 0x80..);
        byte += 1;
    }
    table
};

/// The token at `at` and its end, or None if the text ends before the token does.
#[inline(always)]
pub fn token(text: &[u8], at: usize) -> Option<(Token<'_>, usize)> {
    if *text.get(at)? != b'<' {
        // The text between two tags is often one line end.
        if text.get(at + 1) == Some(&b'<') {
            return Some((Token::Text, at + 1));
        }
        return Some((Token::Text, memchr(b'<', &text[at..]).map_or(text.len(), |length| at + length)));
    }
    let bare = Some((Token::BareBracket, at + 1));
    match *text.get(at + 1)? {
        b'!' | b'?' => misc(text, at),
        b'/' => {
            let name = name_at(text, at + 2);
            let end = text.len() - text[at + 2 + name.len()..].trim_ascii_start().len();
            if *text.get(end)? == b'>' && !name.is_empty() {
                Some((Token::Close { name }, end + 1))
            } else {
                bare
            }
        }
        _ => {
            let name = name_at(text, at + 1);
            let after = at + 1 + name.len();
            let next = *text.get(after)?;
            if !opens_tag(name, next) {
                return bare;
            }
            let end = if next == b'>' { after } else { tag_end(text, after)? };
            let is_empty = text[end - 1] == b'/';
            let attributes = &text[after..end - usize::from(is_empty)];
            Some((Token::Open { name, attributes, is_empty }, end + 1))
        }
    }
}

#[inline]
pub fn name_at(text: &[u8], at: usize) -> &[u8] {
    let rest = &text[at..];
    &rest[..rest.iter().position(|byte| !IN_NAME[usize::from(*byte)]).unwrap_or(rest.len())]
}

/// Home-made feeds have names such as `<3d_model>`, but `<5 kg` is text.
#[inline]
pub fn opens_tag(name: &[u8], next: u8) -> bool {
    match name.first() {
        None | Some(b'-' | b'.') => false,
        Some(b'0'..=b'9') => matches!(next, b'>' | b'/'),
        Some(_) => matches!(next, b'>' | b'/') || next.is_ascii_whitespace(),
    }
}

fn tag_end(text: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr3(b'>', b'"', b'\'', &text[at..])?;
        if text[at] == b'>' {
            return Some(at);
        }
        at += memchr(text[at], &text[at + 1..])? + 2;
    }
}

/// Where `ending` first ends from `from` on.
#[inline]
fn end_of(text: &[u8], from: usize, ending: &[u8]) -> Option<usize> {
    let mut starts = memchr_iter(ending[0], &text[from..]).map(|length| from + length);
    starts.find(|start| text[*start..].starts_with(ending)).map(|start| start + ending.len())
}

fn misc(text: &[u8], at: usize) -> Option<(Token<'_>, usize)> {
    let rest = &text[at..];
    if rest.starts_with(CDATA_OPEN) {
        return Some((Token::CData, end_of(text, at + CDATA_OPEN.len(), b"]]>")?));
    }
    let end = match rest {
        [_, b'?', ..] => end_of(text, at + 2, b"?>")?,
        [_, _, b'-', b'-', ..] => end_of(text, at + 4, b"-->")?,
        _ if rest.get(..CDATA_OPEN.len())?.eq_ignore_ascii_case(b"<!doctype") => doctype_end(text, at)?,
        _ => return Some((Token::BareBracket, at + 1)),
    };
    Some((Token::Misc, end))
}

fn doctype_end(text: &[u8], mut at: usize) -> Option<usize> {
    let mut in_subset = false;
    loop {
        at += 1;
        match *text.get(at)? {
            quote @ (b'"' | b'\'') => at += memchr(quote, &text[at + 1..])? + 1,
            b'<' if text[at..].starts_with(b"<!--") => at = end_of(text, at + 4, b"-->")? - 1,
            b'<' if text[at..].starts_with(b"<?") => at = end_of(text, at + 2, b"?>")? - 1,
            b'[' => in_subset = true,
            b']' => in_subset = false,
            b'>' if !in_subset => return Some(at + 1),
            _ => {}
        }
    }
}

/// The names and raw values in a tag. As in HTML, a value may lack its quotes or be missing.
pub fn attributes(mut rest: &str) -> impl Iterator<Item = (&str, &str)> {
    std::iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        if rest.is_empty() {
            return None;
        }
        let end =
            |text: &str, stop: u8| text.bytes().position(|byte| byte == stop || byte.is_ascii_whitespace());
        let (name, after) = rest.split_at(end(rest, b'=').unwrap_or(rest.len()));
        let Some(after) = after.trim_ascii_start().strip_prefix('=').map(str::trim_ascii_start) else {
            rest = after;
            return Some((name, ""));
        };
        let value;
        (value, rest) = match after.bytes().next() {
            Some(quote @ (b'"' | b'\'')) => {
                after[1..].split_once(char::from(quote)).unwrap_or((&after[1..], ""))
            }
            _ => after.split_at(end(after, b' ').unwrap_or(after.len())),
        };
        Some((name, value))
    })
}
