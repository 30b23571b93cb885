//! Where JSON's strings, literals and containers end. None means that the text ends first.

use fearless_simd::{Level, Simd, dispatch};
use memchr::memchr2;

use crate::simd::{Block, WIDTH, odd_so_far, set_bits};

pub fn skip_space(text: &[u8], at: usize) -> usize {
    text.len() - text[at..].trim_ascii_start().len()
}

#[inline]
pub fn string_end(text: &[u8], open: usize) -> Option<usize> {
    let mut at = open + 1;
    loop {
        at += memchr2(b'"', b'\\', text.get(at..)?)?;
        if text[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}

/// The end of a number or keyword. It is always past `start`, so that callers make progress on bad input.
pub fn literal_end(text: &[u8], start: usize) -> Option<usize> {
    let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.' | 0x80..);
    Some(start + 1 + text[start + 1..].iter().position(|byte| !is_part(byte))?)
}

pub fn is_literal(text: &[u8]) -> bool {
    let digits = |text: &[u8]| !text.is_empty() && text.iter().all(u8::is_ascii_digit);
    let mut parts = text.strip_prefix(b"-").unwrap_or(text).splitn(2, |byte| matches!(byte, b'e' | b'E'));
    let mut decimal = parts.next().unwrap_or_default().splitn(2, |byte| *byte == b'.');
    let is_number = decimal
        .next()
        .is_some_and(|whole| digits(whole) && (whole[0] != b'0' || whole.len() == 1))
        && decimal.all(digits)
        && parts.all(|power| digits(power.strip_prefix(b"+").or(power.strip_prefix(b"-")).unwrap_or(power)));
    is_number || matches!(text, b"true" | b"false" | b"null")
}

/// The end of any value. This only counts brackets, and leaves all other checks to the parser.
pub fn value_end(text: &[u8], start: usize) -> Option<usize> {
    match text[start] {
        b'"' => return string_end(text, start),
        b'{' | b'[' => {}
        _ => return literal_end(text, start),
    }
    dispatch!(Level::new(), simd => container_end(simd, text, start))
}

#[inline(always)]
fn container_end<S: Simd>(simd: S, text: &[u8], start: usize) -> Option<usize> {
    // These carry the state at the end of one block into bit 0 of the next.
    let mut depth = 0_usize;
    let mut was_inside = 0;
    let mut is_escaped = 0;
    for at in (start..text.len()).step_by(WIDTH) {
        let block = Block::new(simd, text, at);
        let escaped = std::mem::take(&mut is_escaped);
        let mut quotes = block.equal(b'"') & !escaped;
        let mut backslashes = block.equal(b'\\') & !escaped;
        while backslashes != 0 {
            let first = backslashes & backslashes.wrapping_neg();
            backslashes ^= first;
            // A backslash escapes the next byte only inside a string.
            if u64::from((quotes & (first - 1)).count_ones() & 1) != was_inside {
                quotes &= !(first << 1);
                backslashes &= !(first << 1);
                is_escaped = first >> 63;
            }
        }
        let inside = odd_so_far(quotes ^ was_inside);
        let opens = block.either(b'{', b'[') & !inside;
        for position in set_bits(opens | block.either(b'}', b']') & !inside) {
            depth = if opens >> position & 1 == 1 { depth + 1 } else { depth - 1 };
            if depth == 0 {
                return Some(at + position + 1);
            }
        }
        was_inside = inside >> 63;
    }
    None
}

/// The quoted name of the member that starts at `start`, and where its value starts.
pub fn member(text: &[u8], start: usize) -> Option<(&[u8], usize)> {
    let end = string_end(text, start).filter(|_| text[start] == b'"')?;
    let colon = skip_space(text, end);
    let value = skip_space(text, text.len().min(colon + 1));
    (value < text.len() && text[colon] == b':').then_some((&text[start..end], value))
}

/// The text of a quoted name, shortened so that a stack of names has a bounded size.
pub fn name(token: &[u8]) -> String {
    let mut name = String::new();
    let raw = &token[1..token.len() - 1];
    unescape(&String::from_utf8_lossy(&raw[..raw.len().min(1024)]), &mut name);
    name
}

/// Appends a JSON string's text. An unknown escape is kept as it is, and half a surrogate pair becomes
/// U+FFFD.
pub fn unescape(mut text: &str, out: &mut String) {
    let unit = |text: &str| {
        let digits = text.strip_prefix("\\u")?.get(..4).filter(|digits| !digits.starts_with('+'))?;
        u16::from_str_radix(digits, 16).ok()
    };
    while let Some(at) = memchr::memchr(b'\\', text.as_bytes()) {
        out.push_str(&text[..at]);
        text = &text[at..];
        let (character, length) = match (text.as_bytes().get(1), unit(text)) {
            (_, Some(first)) => match char::decode_utf16([first, unit(&text[6..]).unwrap_or(0)]).next() {
                Some(Ok(character)) => (character, 6 * character.len_utf16()),
                _ => (char::REPLACEMENT_CHARACTER, 6),
            },
            (Some(byte @ (b'"' | b'\\' | b'/')), _) => (char::from(*byte), 2),
            (Some(b'n'), _) => ('\n', 2),
            (Some(b'r'), _) => ('\r', 2),
            (Some(b't'), _) => ('\t', 2),
            (Some(b'b'), _) => ('\u{8}', 2),
            (Some(b'f'), _) => ('\u{c}', 2),
            _ => ('\\', 1),
        };
        out.push(character);
        text = &text[length..];
    }
    out.push_str(text);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn end_byte_by_byte(text: &[u8]) -> Option<usize> {
        let mut at = 0;
        let mut depth = 0;
        loop {
            match *text.get(at)? {
                b'"' => at = string_end(text, at)? - 1,
                b'{' | b'[' => depth += 1,
                b'}' | b']' if depth == 1 => return Some(at + 1),
                b'}' | b']' => depth -= 1,
                _ => {}
            }
            at += 1;
        }
    }

    #[test]
    fn a_container_ends_where_a_plain_walk_says() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut text = b"[[[[".to_vec();
            text.extend((0..rng.usize(..400)).map(|_| br#""\\{}]]xxxx"#[rng.usize(..11)]));
            assert_eq!(value_end(&text, 0), end_byte_by_byte(&text), "{}", text.escape_ascii());
        }
    }
}
