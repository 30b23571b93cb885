//! Compares canonical records, and writes changes as JSON.

use feedmill_read::write_string;
use memchr::{memchr, memchr2};

/// A name in its quotes, and a value.
type Member<'a> = (&'a [u8], &'a [u8]);

/// A stored body's record, and its `entry` if it has one.
fn parts(body: &[u8]) -> (&[u8], Option<&[u8]>) {
    memchr(b'\n', body).map_or((body, None), |at| (&body[..at], Some(&body[at + 1..])))
}

fn open(op: &str, key: &str, record: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(op.as_bytes());
    out.extend_from_slice(b"\"key\":");
    write_string(key, out);
    out.extend_from_slice(b",\"record\":");
    out.extend_from_slice(record);
}

fn close(entry: Option<&[u8]>, is_backfill: bool, out: &mut Vec<u8>) {
    if let Some(entry) = entry {
        out.extend_from_slice(b",\"entry\":");
        out.extend_from_slice(entry);
        out.extend_from_slice(if is_backfill { b",\"backfill\":true" } else { b"" });
    }
    out.push(b'}');
}

pub fn exported(key: &str, body: &[u8], out: &mut Vec<u8>) {
    open("{", key, parts(body).0, out);
    close(None, false, out);
}

pub fn added(key: &str, body: &[u8], is_backfill: bool, out: &mut Vec<u8>) {
    let (record, entry) = parts(body);
    open(r#"{"op":"added","#, key, record, out);
    close(entry, is_backfill, out);
}

pub fn removed(key: &str, body: &[u8], out: &mut Vec<u8>) {
    let (record, entry) = parts(body);
    open(r#"{"op":"removed","#, key, record, out);
    close(entry, false, out);
}

/// Writes nothing and returns false if the records differ only in the order of their fields.
pub fn updated(key: &str, old: &[u8], new: &[u8], out: &mut Vec<u8>) -> bool {
    let ((old, _), (new, entry), start) = (parts(old), parts(new), out.len());
    if old == new {
        return false;
    }
    open(r#"{"op":"updated","#, key, new, out);
    out.extend_from_slice(b",\"previous\":");
    let mut separator = b'{';
    for_each_difference(old, new, &mut |name, value| {
        out.push(std::mem::replace(&mut separator, b','));
        out.extend_from_slice(name);
        out.push(b':');
        out.extend_from_slice(value);
    });
    if separator == b'{' {
        out.truncate(start);
        return false;
    }
    out.push(b'}');
    close(entry, false, out);
    true
}

/// Calls `differs` with the name and old value of each field that changed.
fn for_each_difference(old: &[u8], new: &[u8], differs: &mut dyn FnMut(&[u8], &[u8])) {
    let (mut old, mut new) = (Members(&old[1..]), Members(&new[1..]));
    // Nearly always the fields come in the same order, and most are the same bytes.
    while let Some((name, value)) = Members(new.0).next() {
        let length = name.len() + 1 + value.len() + 1;
        if old.0.starts_with(&new.0[..length]) {
            old.0 = &old.0[length..];
        } else if old.0.starts_with(name) {
            let (_, before) = old.next().unwrap_or_default();
            if !is_same(before, value) {
                differs(name, before);
            }
        } else {
            break;
        }
        new.0 = &new.0[length..];
    }
    let mut rest: Vec<(Member, bool)> = old.map(|member| (member, false)).collect();
    rest.sort_unstable();
    for (name, value) in new {
        match rest.binary_search_by_key(&name, |((name, _), _)| name) {
            Ok(index) => {
                let ((_, before), is_present) = &mut rest[index];
                *is_present = true;
                if !is_same(before, value) {
                    differs(name, before);
                }
            }
            Err(_) => differs(name, b"null"),
        }
    }
    rest.iter().filter(|(_, is_present)| !is_present).for_each(|((name, before), _)| differs(name, before));
}

fn is_same(a: &[u8], b: &[u8]) -> bool {
    // Reordering fields never changes the length.
    if a == b || a.len() != b.len() {
        return a == b;
    }
    match (a[0], b[0]) {
        (b'{', b'{') => {
            let mut is_same = true;
            for_each_difference(a, b, &mut |_, _| is_same = false);
            is_same
        }
        (b'[', b'[') => {
            let mut at = 1;
            while at < a.len() {
                let length = value_length(&a[at..]);
                if length != value_length(&b[at..]) || !is_same(&a[at..at + length], &b[at..at + length]) {
                    return false;
                }
                at += length + 1;
            }
            true
        }
        _ => false,
    }
}

/// The members of a compact JSON object, from after its opening brace.
struct Members<'a>(&'a [u8]);

impl<'a> Iterator for Members<'a> {
    type Item = Member<'a>;

    #[inline]
    fn next(&mut self) -> Option<Member<'a>> {
        if self.0.first() != Some(&b'"') {
            return None;
        }
        let (name, rest) = self.0.split_at(string_length(self.0));
        let (value, rest) = rest[1..].split_at(value_length(&rest[1..]));
        self.0 = &rest[1..];
        Some((name, value))
    }
}

/// The top-level fields of the record in an `added` change.
pub fn added_fields(change: &[u8]) -> impl Iterator<Item = Member<'_>> {
    let record = Members(&change[1..]).find(|(name, _)| *name == b"\"record\"");
    Members(record.map_or(&[], |(_, record)| &record[1..]))
}

#[inline]
fn string_length(json: &[u8]) -> usize {
    let mut at = 1;
    while let Some(length) = memchr2(b'"', b'\\', &json[at..]) {
        at += length + 1;
        if json[at - 1] == b'"' {
            break;
        }
        at += 1;
    }
    at
}

#[inline]
fn value_length(json: &[u8]) -> usize {
    let (mut at, mut depth) = (0, 0);
    while let Some(byte) = json.get(at) {
        match byte {
            b'"' => at += string_length(&json[at..]) - 1,
            b'{' | b'[' => depth += 1,
            b',' | b'}' | b']' if depth == 0 => break,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    at
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    fn previous(old: &str, new: &str) -> Option<Value> {
        let mut out = Vec::new();
        let is_change = super::updated("k", old.as_bytes(), new.as_bytes(), &mut out);
        assert_eq!(is_change, !out.is_empty());
        is_change.then(|| serde_json::from_slice::<Value>(&out).unwrap()["previous"].take())
    }

    #[test]
    fn previous_has_each_changed_field_and_null_for_a_new_one() {
        let old = r#"{"id":"1","price":"9.90","note":"a\",\\","gone":[1,2],"n":1}"#;
        let new = r#"{"id":"1","price":"8.50","note":"a\",\\","sale":"yes","n":12}"#;
        assert_eq!(previous(old, new), Some(json!({"price": "9.90", "sale": null, "gone": [1, 2], "n": 1})));
        assert_eq!(previous("{}", r#"{"a":"1"}"#), Some(json!({"a": null})));
        assert_eq!(previous(r#"{"a":"1","b":"2"}"#, r#"{"a":"1"}"#), Some(json!({"b": "2"})));
    }

    #[test]
    fn the_order_of_fields_is_no_change_but_that_of_a_list_is() {
        assert_eq!(
            previous(r#"{"a":[{"x":"1","y":"2"}],"b":"}"}"#, r#"{"b":"}","a":[{"y":"2","x":"1"}]}"#),
            None
        );
        assert_eq!(previous(r#"{"a":["1","2"]}"#, r#"{"a":["2","1"]}"#), Some(json!({"a": ["1", "2"]})));
    }
}
