//! Tells a value that lacks a bracket from one that is cut off. Neither ever closes.

use super::token::string_end;

/// The place of the first bracket that no valid JSON could have, in a text that starts with a value.
pub fn misplaced_bracket(text: &[u8]) -> Option<usize> {
    let mut open = Vec::new();
    let mut previous = b':';
    let mut at = 0;
    while let Some(&byte) = text.get(at) {
        match byte {
            b'"' => at = string_end(text, at)? - 1,
            b'{' | b'[' if open.last() == Some(&b'}') && previous != b':' => return Some(at),
            b'{' => open.push(b'}'),
            b'[' => open.push(b']'),
            b'}' | b']' if open.pop() != Some(byte) => return Some(at),
            // A web page follows where the export died.
            b'<' => return None,
            _ => {}
        }
        previous = if byte.is_ascii_whitespace() { previous } else { byte };
        at += 1;
    }
    None
}
