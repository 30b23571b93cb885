//! Writes a record's key, and knows which keys an app can store.

use feedmill_shape::{Field, ProblemKind, ProblemSet, Tree, Value};
use twox_hash::XxHash3_128;

/// The longest key in bytes. It leaves room for a feed's id in an entry of a PostgreSQL index.
pub const MAX_KEY_BYTES: usize = 2048;

/// How much of an unusable key its substitute keeps, so that people can recognise it.
const KEPT_BYTES: usize = 200;

/// Whether a database can store and index the key.
#[inline]
pub fn is_usable(key: &str) -> bool {
    key.len() <= MAX_KEY_BYTES && !key.as_bytes().contains(&0)
}

/// Whether the key is a dash, which a table writes where a row has none.
pub fn is_dash(key: &str) -> bool {
    matches!(key, "-" | "–" | "—")
}

/// The start of the key, and a hash of all of it.
pub fn substitute(key: &str) -> String {
    let start = key[..key.floor_char_boundary(KEPT_BYTES)].replace('\0', "");
    format!("{start}#{:032x}", XxHash3_128::oneshot(key.as_bytes()))
}

/// Writes the key. The parts of a composite key are joined by `|`.
pub fn write(
    fields: &[Field],
    needed_parts: usize,
    tree: &Tree,
    record: Value,
    out: &mut String,
    problems: &mut ProblemSet,
) {
    if let [field] = fields {
        return out.push_str(field.text(tree, record).unwrap_or_default());
    }
    let start = out.len();
    let mut present = 0;
    for (index, field) in fields.iter().enumerate() {
        out.push_str(if index > 0 { "|" } else { "" });
        let Some(part) = field.text(tree, record) else { continue };
        present += usize::from(index < needed_parts);
        write_part(part, out);
    }
    if present == 0 {
        out.truncate(start);
    } else if present < needed_parts {
        problems.add(ProblemKind::PartialKey);
    }
}

/// Writes a part of a composite key, with its `|` and `\` escaped.
pub fn write_part(part: &str, out: &mut String) {
    for character in part.chars() {
        out.push_str(if matches!(character, '|' | '\\') { "\\" } else { "" });
        out.push(character);
    }
}
