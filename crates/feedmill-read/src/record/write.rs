//! Writes a tree as compact JSON.

use super::tree::{Tree, Value};
use crate::json::write_string;

pub fn write(tree: &Tree, value: Value, out: &mut Vec<u8>) {
    let (span, brackets) = match value {
        Value::Empty => return out.extend(b"null"),
        Value::Text(span) => return write_string(tree.str(span), out),
        Value::Literal(span) => return out.extend_from_slice(tree.bytes(span)),
        Value::Object(span) => (span, b"{}"),
        Value::List(span) => (span, b"[]"),
    };
    let mut separator = brackets[0];
    for member in &tree.members[span.range()] {
        out.push(std::mem::replace(&mut separator, b','));
        if brackets == b"{}" {
            write_name(tree.str(member.name), out);
        }
        match member.value {
            Value::Text(span) => write_string(tree.str(span), out),
            value => write(tree, value, out),
        }
    }
    out.push(brackets[1]);
}

/// Job systems build objects from fields with these prefixes, so a feed must not be able to write one.
#[inline]
fn write_name(name: &str, out: &mut Vec<u8>) {
    match name.as_bytes() {
        [b'\\', ..] | [b'_', b'_', ..] | [b'_', b'a', b'j', b'_', ..] => {
            write_string(&format!("\\{name}"), out)
        }
        _ => write_string(name, out),
    }
    out.push(b':');
}
