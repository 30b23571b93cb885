//! Writes JSON strings as serde_json does, but passes plain text eight bytes at a time.

/// Appends `text` in quotes.
#[inline]
pub fn write_string(text: &str, out: &mut Vec<u8>) {
    let mut rest = text.as_bytes();
    out.reserve(rest.len() + 2);
    out.push(b'"');
    loop {
        let (plain, after) = rest.split_at(plain_length(rest));
        out.extend_from_slice(plain);
        let Some((byte, after)) = after.split_first() else { return out.push(b'"') };
        match byte {
            b'"' | b'\\' => out.extend([b'\\', *byte]),
            b'\n' => out.extend(b"\\n"),
            b'\r' => out.extend(b"\\r"),
            b'\t' => out.extend(b"\\t"),
            8 => out.extend(b"\\b"),
            12 => out.extend(b"\\f"),
            _ => out.extend(format!("\\u{byte:04x}").bytes()),
        }
        rest = after;
    }
}

#[inline]
fn plain_length(text: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    // The lowest byte whose top bit is set is the first one below `limit`.
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES << 7);
    let special = |bytes: &[u8; 8]| {
        let word = u64::from_le_bytes(*bytes);
        below(word, b' ')
            | below(word ^ (ONES * u64::from(b'"')), 1)
            | below(word ^ (ONES * u64::from(b'\\')), 1)
    };
    let Some(last) = text.last_chunk() else {
        return text.iter().position(|byte| matches!(byte, ..b' ' | b'"' | b'\\')).unwrap_or(text.len());
    };
    for (index, bytes) in text.as_chunks().0.iter().enumerate() {
        let found = special(bytes);
        if found != 0 {
            return index * 8 + found.trailing_zeros() as usize / 8;
        }
    }
    text.len() - 8 + special(last).trailing_zeros() as usize / 8
}
