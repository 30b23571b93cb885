//! Writes a tree as compact JSON.

use fearless_simd::{Level, Simd, dispatch};
use feedmill_shape::{Span, Tree, Value};

use crate::formats::json::write_string;
use crate::simd::{Block, WIDTH};

/// A string up to this long is copied with a fixed length and then truncated, which is faster than a copy of
/// variable length.
const SHORT: usize = 32;
/// The strings of a longer text are checked one by one. Each item of an expanded record is written from the same tree,
/// and marking all of its text for each would take quadratic time.
const MAX_MARKED: usize = 16 << 10;

#[derive(Default)]
pub struct Writer {
    /// A bit for each byte of the tree's text that JSON must escape.
    escaped: Vec<u64>,
}

impl Writer {
    /// Appends the record, and returns how many levels of objects and lists it has.
    pub fn write(&mut self, tree: &Tree, record: Value, out: &mut Vec<u8>) -> usize {
        self.escaped.clear();
        if tree.text.len() <= MAX_MARKED {
            dispatch!(Level::new(), simd => mark_escaped(simd, tree.text.as_bytes(), &mut self.escaped));
        }
        self.value(tree, record, out)
    }

    fn value(&self, tree: &Tree, value: Value, out: &mut Vec<u8>) -> usize {
        match value {
            Value::Empty => out.extend(b"null"),
            Value::Text(span) | Value::Number(span) => self.string(tree, span, out),
            Value::Literal(span) => out.extend_from_slice(tree.bytes(span)),
            Value::Object(span) => return self.members(tree, span, b"{}", out),
            Value::List(span) => return self.members(tree, span, b"[]", out),
        }
        0
    }

    #[inline(always)]
    fn members(&self, tree: &Tree, span: Span, brackets: &[u8; 2], out: &mut Vec<u8>) -> usize {
        let mut separator = brackets[0];
        let mut depth = 0;
        for member in &tree.members[span.range()] {
            out.push(std::mem::replace(&mut separator, b','));
            if brackets == b"{}" {
                self.name(tree, member.name, out);
            }
            match member.value {
                Value::Text(span) => self.string(tree, span, out),
                value => depth = depth.max(self.value(tree, value, out)),
            }
        }
        out.push(brackets[1]);
        depth + 1
    }

    /// Writes a field's name. Job libraries turn fields that start with `__` or `_aj_` into objects, so
    /// those names get a leading backslash, as do names that already have one.
    #[inline(always)]
    fn name(&self, tree: &Tree, name: Span, out: &mut Vec<u8>) {
        match tree.bytes(name) {
            [b'\\', ..] | [b'_', b'_', ..] | [b'_', b'a', b'j', b'_', ..] => {
                write_string(&format!("\\{}", tree.str(name)), out)
            }
            _ => self.string(tree, name, out),
        }
        out.push(b':');
    }

    #[inline(always)]
    fn string(&self, tree: &Tree, span: Span, out: &mut Vec<u8>) {
        let range = span.range();
        if range.is_empty() || self.escaped.is_empty() || self.has_escapes(range.start, range.end - 1) {
            return write_string(tree.str(span), out);
        }
        out.push(b'"');
        match tree.text.as_bytes()[range.start..].first_chunk::<SHORT>() {
            Some(bytes) if range.len() <= SHORT => {
                out.extend_from_slice(bytes);
                out.truncate(out.len() - SHORT + range.len());
            }
            _ => out.extend_from_slice(tree.bytes(span)),
        }
        out.push(b'"');
    }

    #[inline(always)]
    fn has_escapes(&self, first: usize, last: usize) -> bool {
        let mut word = first / WIDTH;
        let mut bits = self.escaped[first / WIDTH] & u64::MAX << (first % WIDTH);
        while word < last / WIDTH && bits == 0 {
            word += 1;
            bits = self.escaped[word];
        }
        bits != 0 && word * WIDTH + bits.trailing_zeros() as usize <= last
    }
}

#[inline(always)]
fn mark_escaped<S: Simd>(simd: S, text: &[u8], escaped: &mut Vec<u64>) {
    for at in (0..text.len()).step_by(WIDTH) {
        let block = Block::new(simd, text, at);
        escaped.push(block.within(0, 0x1f) | block.either(b'"', b'\\'));
    }
}
