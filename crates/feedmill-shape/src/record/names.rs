//! Compares and splits the names of fields and elements.

use std::borrow::Cow;

use unicode_normalization::char::{decompose_canonical, is_combining_mark};

/// Whether two names are equal apart from their letter case.
#[inline]
pub fn eq_ignore_case(a: &str, b: &str) -> bool {
    match b.is_ascii() || a.is_ascii() {
        true => a.eq_ignore_ascii_case(b),
        false => a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase)),
    }
}

/// Splits an XML name into its namespace prefix, which may be empty, and its local part.
#[inline]
pub fn split_prefix(name: &str) -> (&str, &str) {
    name.bytes().position(|byte| byte == b':').map_or(("", name), |at| (&name[..at], &name[at + 1..]))
}

/// A name without its prefix, letter case, accents and punctuation.
pub fn fold(name: &str) -> String {
    let local = name.trim_end_matches([':', ' ']).rsplit(':').next().unwrap_or(name);
    let mut folded = String::with_capacity(local.len());
    for letter in local.chars() {
        match letter {
            // Looking a letter up in Unicode's tables is slow, and these are folded already.
            'a'..='z' | '0'..='9' | 'а'..='и' | 'к'..='я' | '\u{4e00}'..='\u{9fa5}' => {
                folded.push(letter)
            }
            'A'..='Z' => folded.push(letter.to_ascii_lowercase()),
            '\0'..='\x7f' => {}
            _ => decompose_canonical(letter, |part| push_folded(part, &mut folded)),
        }
    }
    folded
}

fn push_folded(letter: char, folded: &mut String) {
    if is_combining_mark(letter) || !letter.is_alphanumeric() {
        return;
    }
    for small in letter.to_lowercase() {
        match small {
            'ı' => folded.push('i'),
            'ł' => folded.push('l'),
            'ø' => folded.push('o'),
            'đ' => folded.push('d'),
            'ς' => folded.push('σ'),
            'ß' => folded.push_str("ss"),
            _ => folded.push(small),
        }
    }
}

/// The text in lower case. It is copied only if it may have a capital.
pub fn lower(text: &str) -> Cow<'_, str> {
    match text.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
        true => text.into(),
        // Greek has two small sigmas for one capital.
        false => text.chars().flat_map(char::to_lowercase).map(|c| if c == 'ς' { 'σ' } else { c }).collect(),
    }
}

/// Whether `path` is `field`, or leads into it.
pub fn is_within(path: &str, field: &str) -> bool {
    let mut ends = path.match_indices(['/', '[']).map(|(at, _)| at).chain([path.len()]);
    ends.any(|end| eq_ignore_case(&path[..end], field))
}
