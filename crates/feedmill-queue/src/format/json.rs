//! Writes and skips the tokens of JSON text, for the formats that wrap or translate a message without parsing it.

use memchr::memchr2;

/// `text` as a JSON string.
pub fn json_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// A string in JSON text.
pub struct StringToken {
    /// Its length with both quotes.
    pub length: usize,
    pub has_escapes: bool,
}

/// The string that `json` starts with. One that is never closed takes all of `json`.
#[inline]
pub fn string_token(json: &[u8]) -> StringToken {
    let mut at = 1;
    let mut has_escapes = false;
    while let Some(skipped) = json.get(at..).and_then(|rest| memchr2(b'"', b'\\', rest)) {
        if json[at + skipped] == b'"' {
            return StringToken { length: at + skipped + 1, has_escapes };
        }
        at += skipped + 2;
        has_escapes = true;
    }
    StringToken { length: json.len(), has_escapes }
}

/// The length of the number that `json` starts with.
#[inline]
pub fn number_length(json: &[u8]) -> usize {
    json.iter().take_while(|byte| byte.is_ascii_digit() || b"+-.eE".contains(byte)).count()
}
