//! Translates JSON to a Python pickle (protocol 2) that loads as the value `json.loads` would return.
//!
//! Only opcodes that build data are written, never one that imports or calls. Like JSON, a pickle lists a
//! container's items between an opening and a closing mark, so each token can be translated on its own.

use std::fmt;

use serde::de::{Deserializer, Visitor};

use super::json::{StringToken, number_length, string_token};

const START: &[u8] = b"\x80\x02";
const STOP: u8 = b'.';
const MARK: u8 = b'(';
const NONE: u8 = b'N';
const TRUE: u8 = 0x88;
const FALSE: u8 = 0x89;
const DECIMAL_INTEGER: u8 = b'L';
const FLOAT: u8 = b'G';
const STRING: u8 = b'X';
const TUPLE: u8 = b't';
const EMPTY_LIST: u8 = b']';
const APPEND_ITEMS: u8 = b'e';
const EMPTY_DICT: u8 = b'}';
const SET_ITEMS: u8 = b'u';

/// Pickles RQ's job data, the tuple `(function, None, (argument,), {})`. `argument` must be valid JSON.
pub fn call(function: &str, argument: &[u8]) -> Vec<u8> {
    let mut pickle = Vec::with_capacity(argument.len() * 5 / 4 + 64);
    pickle.extend(START);
    pickle.push(MARK);
    string(&mut pickle, function.as_bytes());
    pickle.extend([NONE, MARK]);
    translate(&mut pickle, argument);
    pickle.extend([TUPLE, EMPTY_DICT, TUPLE, STOP]);
    pickle
}

/// Pickles one value of valid JSON.
pub fn value(json: &[u8]) -> Vec<u8> {
    let mut pickle = START.to_vec();
    translate(&mut pickle, json);
    pickle.push(STOP);
    pickle
}

fn translate(pickle: &mut Vec<u8>, mut json: &[u8]) {
    while !json.is_empty() {
        json = &json[token(pickle, json).min(json.len())..];
    }
}

/// Translates the token that `json` starts with, and returns its length.
fn token(pickle: &mut Vec<u8>, json: &[u8]) -> usize {
    let (opcodes, length): (&[u8], _) = match json[0] {
        b'"' => return translate_string(pickle, json),
        b'-' | b'0'..=b'9' => return number(pickle, json),
        b'{' => (&[EMPTY_DICT, MARK], 1),
        b'}' => (&[SET_ITEMS], 1),
        b'[' => (&[EMPTY_LIST, MARK], 1),
        b']' => (&[APPEND_ITEMS], 1),
        b'n' => (&[NONE], 4),
        b't' => (&[TRUE], 4),
        b'f' => (&[FALSE], 5),
        _ => (&[], 1),
    };
    pickle.extend(opcodes);
    length
}

fn translate_string(pickle: &mut Vec<u8>, json: &[u8]) -> usize {
    let StringToken { length, has_escapes } = string_token(json);
    if !has_escapes && let Some(text) = json.get(1..length - 1) {
        string(pickle, text);
        return length;
    }
    // The string is decoded as bytes, which encodes a lone surrogate the way pickle does. This cannot fail on
    // valid JSON.
    if serde_json::Deserializer::from_slice(json).deserialize_bytes(StringVisitor(pickle)).is_err() {
        pickle.push(NONE);
    }
    length
}

struct StringVisitor<'a>(&'a mut Vec<u8>);

impl Visitor<'_> for StringVisitor<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, text: &[u8]) -> Result<(), E> {
        string(self.0, text);
        Ok(())
    }
}

fn string(pickle: &mut Vec<u8>, text: &[u8]) {
    pickle.push(STRING);
    // The length fits in 32 bits, because Redis accepts no value anywhere near 4 GiB.
    pickle.extend((text.len() as u32).to_le_bytes());
    pickle.extend(text);
}

fn number(pickle: &mut Vec<u8>, json: &[u8]) -> usize {
    let length = number_length(json);
    let text = String::from_utf8_lossy(&json[..length]);
    if text.contains(['.', 'e', 'E']) {
        pickle.push(FLOAT);
        pickle.extend(text.parse().unwrap_or(f64::NAN).to_be_bytes());
    } else {
        // An integer is written as decimal digits, so that an id of any length stays exact.
        pickle.push(DECIMAL_INTEGER);
        pickle.extend(text.bytes().chain(*b"L\n"));
    }
    length
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    #[test]
    fn python_loads_what_its_json_module_would() {
        let json = r#"{"":[],"a":{},"text":["","é😀","\"","\\","\\\"","\n\u0000\ud83d\ude00\ud800","cos\nsystem\n."],
            "numbers":[0,-0,-7,1798192800000,123456789012345678901234567890,1.50,-2e-3,1E+400],
            "rest":[true,false,null,[[{"k":[{}]}]]]}"#;
        let compare = "import json, pickle, sys
got, wanted = pickle.load(sys.stdin.buffer), ('feeds.apply', None, (json.loads(sys.argv[1]),), {})
assert repr(got) == repr(wanted), got";
        let mut python =
            Command::new("python3").args(["-c", compare, json]).stdin(Stdio::piped()).spawn().unwrap();
        python.stdin.take().unwrap().write_all(&super::call("feeds.apply", json.as_bytes())).unwrap();
        assert!(python.wait().unwrap().success());
    }
}
