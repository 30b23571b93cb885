//! Compares two versions of a record field by field, and writes the `previous` object of an update.

use super::json::{NULL, RawField, RawFields, value_length};

/// Appends an object with the old value of each field that differs, or `null` if the field is new.
/// Appends nothing and returns false if the records differ at most in the order of their fields.
pub fn write_previous(old: &[u8], new: &[u8], out: &mut Vec<u8>) -> bool {
    write_previous_watched(old, new, out, |_, _, _| ())
}

/// The same, and it passes `watch` the name, the old value and the new value of each of those fields.
#[inline]
pub fn write_previous_watched(
    old: &[u8],
    new: &[u8],
    out: &mut Vec<u8>,
    mut watch: impl FnMut(&[u8], &[u8], &[u8]),
) -> bool {
    if old == new {
        return false;
    }
    let mut separator = b'{';
    for_each_difference(old, new, &mut |name, value, after| {
        watch(name, value, after);
        out.push(std::mem::replace(&mut separator, b','));
        out.extend_from_slice(name);
        out.push(b':');
        out.extend_from_slice(value);
    });
    if separator == b'{' {
        return false;
    }
    out.push(b'}');
    true
}

/// Takes the name, the old value and the new value of a field.
type Differs<'a> = &'a mut dyn FnMut(&[u8], &[u8], &[u8]);

/// Calls `differs` for each field that changed.
fn for_each_difference(old: &[u8], new: &[u8], differs: Differs) {
    let mut old = RawFields::new(old);
    let mut new = RawFields::new(new);
    // Nearly always the fields come in the same order, and most are the same bytes.
    while let Some((name, value)) = RawFields(new.0).next() {
        let length = name.len() + 1 + value.len() + 1;
        if old.0.starts_with(&new.0[..length]) {
            old.0 = &old.0[length..];
        } else if old.0.starts_with(name) {
            let (_, before) = old.next().unwrap_or_default();
            if !is_same(before, value) {
                differs(name, before, value);
            }
        } else {
            break;
        }
        new.0 = &new.0[length..];
    }
    let mut rest: Vec<(RawField, bool)> = old.map(|field| (field, false)).collect();
    rest.sort_unstable();
    for (name, value) in new {
        match rest.binary_search_by_key(&name, |((name, _), _)| name) {
            Ok(index) => {
                let ((_, before), is_present) = &mut rest[index];
                *is_present = true;
                if !is_same(before, value) {
                    differs(name, before, value);
                }
            }
            Err(_) => differs(name, NULL, value),
        }
    }
    rest.iter()
        .filter(|(_, is_present)| !is_present)
        .for_each(|((name, before), _)| differs(name, before, NULL));
}

fn is_same(a: &[u8], b: &[u8]) -> bool {
    // Reordering fields never changes the length.
    if a == b || a.len() != b.len() {
        return a == b;
    }
    match (a[0], b[0]) {
        (b'{', b'{') => {
            let mut is_same = true;
            for_each_difference(a, b, &mut |_, _, _| is_same = false);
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    fn previous(old: &str, new: &str) -> Option<Value> {
        let mut out = Vec::new();
        let is_change = super::write_previous(old.as_bytes(), new.as_bytes(), &mut out);
        assert_eq!(is_change, !out.is_empty());
        is_change.then(|| serde_json::from_slice(&out).unwrap())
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
