//! Walks compact JSON without building values. No function here panics on damaged input.

use std::borrow::Cow;

use memchr::memchr2;

pub const NULL: &[u8] = b"null";

/// The name and the raw JSON value of each top-level field of a compact JSON object, such as a
/// change's `record` or `previous`. If the object is damaged, the fields stop early.
pub fn fields(object: &[u8]) -> impl Iterator<Item = (Cow<'_, str>, &[u8])> {
    RawFields::new(object).map_while(|(name, value)| Some((unquote(name)?, value)))
}

/// The text of a JSON string. It is borrowed unless it has escapes.
pub fn unquote(json: &[u8]) -> Option<Cow<'_, str>> {
    let text = json.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
    match text.contains(&b'\\') {
        true => serde_json::from_slice(json).ok().map(Cow::Owned),
        false => str::from_utf8(text).ok().map(Cow::Borrowed),
    }
}

/// A field's name, still in its quotes, and its JSON value.
pub type RawField<'a> = (&'a [u8], &'a [u8]);

/// Iterates over the fields of an object. It holds the text that is left, from the next field's name on.
pub struct RawFields<'a>(pub &'a [u8]);

impl<'a> RawFields<'a> {
    #[inline]
    pub fn new(object: &'a [u8]) -> Self {
        RawFields(object.strip_prefix(b"{").unwrap_or_default())
    }
}

impl<'a> Iterator for RawFields<'a> {
    type Item = RawField<'a>;

    #[inline]
    fn next(&mut self) -> Option<RawField<'a>> {
        if self.0.first() != Some(&b'"') {
            return None;
        }
        let (name, rest) = self.0.split_at_checked(string_length(self.0)?)?;
        let rest = rest.strip_prefix(b":")?;
        let (value, rest) = rest.split_at_checked(value_length(rest))?;
        self.0 = rest.get(1..)?;
        Some((name, value))
    }
}

/// The length of the string that `json` starts with, or `None` if it is never closed.
#[inline]
fn string_length(json: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += find_quote_or_backslash(json.get(at..)?)? + 1;
        if json[at - 1] == b'"' {
            return Some(at);
        }
        at += 1;
    }
}

/// Most strings are so short that calling `memchr2` takes longer than looking at their first words here.
#[inline(always)]
fn find_quote_or_backslash(text: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    // The lowest bit that this sets is in the first byte of `word` that equals `byte`.
    let marks = |word: u64, byte: u8| {
        let zeroed = word ^ (ONES * u64::from(byte));
        zeroed.wrapping_sub(ONES) & !zeroed & (ONES << 7)
    };
    let mut at = 0;
    for word in text.as_chunks().0.iter().take(8).copied().map(u64::from_le_bytes) {
        match marks(word, b'"') | marks(word, b'\\') {
            0 => at += 8,
            found => return Some(at + found.trailing_zeros() as usize / 8),
        }
    }
    Some(at + memchr2(b'"', b'\\', &text[at..])?)
}

/// The length of the value that `json` starts with. A value that is never closed takes all of `json`.
#[inline]
pub fn value_length(json: &[u8]) -> usize {
    let mut at = 0;
    let mut depth = 0_usize;
    while let Some(byte) = json.get(at) {
        match byte {
            b'"' => match string_length(&json[at..]) {
                Some(length) => at += length - 1,
                None => return json.len(),
            },
            b'{' | b'[' => depth += 1,
            b',' | b'}' | b']' if depth == 0 => break,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    at
}
