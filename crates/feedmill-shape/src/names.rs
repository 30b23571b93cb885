//! Compares and splits the names of fields and elements.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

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
    if local.is_ascii() {
        return local
            .bytes()
            .filter(u8::is_ascii_alphanumeric)
            .map(|it| char::from(it.to_ascii_lowercase()))
            .collect();
    }
    let plain = |letter: char| match letter {
        'ı' => 'i',
        'ł' => 'l',
        'ø' => 'o',
        'đ' => 'd',
        'ς' => 'σ',
        letter => letter,
    };
    let letters = local.nfd().filter(|c| c.is_alphanumeric() && !is_combining_mark(*c));
    letters.flat_map(char::to_lowercase).map(plain).collect::<String>().replace('ß', "ss")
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
