//! Lists the fields in which two versions of an `entry` differ.

use feedmill_read::stable_url;
use serde_json::{Map, Value};

const URL_FIELDS: [&str; 3] = ["url", "link", "image"];

/// The names as a JSON list. A URL whose signature or tracking prefix is new is still the same.
pub fn entry_changed(old: &[u8], new: &[u8]) -> Vec<u8> {
    let [old, new] = [old, new].map(|json| {
        let mut fields = serde_json::from_slice(json).unwrap_or_default();
        make_stable(&mut fields);
        fields
    });
    let names = new.keys().chain(old.keys().filter(|name| !new.contains_key(*name)));
    let changed: Vec<_> = names.filter(|name| old.get(*name) != new.get(*name)).collect();
    serde_json::to_vec(&changed).expect("names are text")
}

fn make_stable(fields: &mut Map<String, Value>) {
    for (name, value) in fields {
        match value {
            Value::String(url) if URL_FIELDS.contains(&name.as_str()) => *url = stable_url(url),
            Value::Object(inner) => make_stable(inner),
            Value::Array(items) => items.iter_mut().filter_map(Value::as_object_mut).for_each(make_stable),
            _ => {}
        }
    }
}
