//! An array that serde_json accepts has the same records.
#![no_main]

use feedmill_fuzz::{read, tidy};
use serde_json::{Map, Value, json};

fn canonical(value: &Value) -> Option<Value> {
    match value {
        Value::Null => None,
        Value::String(text) => tidy(text),
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(canonical).collect();
            items.iter().any(Option::is_some).then(|| items.into())
        }
        Value::Object(fields) => {
            let field = |(name, value): (&String, _)| {
                let sign =
                    if ["_aj_", "__", "\\"].iter().any(|start| name.starts_with(start)) { "\\" } else { "" };
                Some((format!("{sign}{name}"), canonical(value)?))
            };
            Some(fields.iter().filter_map(field).collect::<Map<_, _>>())
                .filter(|fields| !fields.is_empty())
                .map(Value::from)
        }
        _ => Some(value.clone()),
    }
}

/// Whether a number may be one that a record holds as text. serde_json changes the spelling of its exponent, so the
/// two cannot be compared.
fn has_extreme_number(value: &Value) -> bool {
    match value {
        Value::Number(number) => {
            let is_plain_zero = number.as_str().bytes().all(|byte| b"-0.".contains(&byte));
            number.as_str().len() > 1000 || !(is_plain_zero || number.as_f64().is_some_and(f64::is_normal))
        }
        Value::Array(items) => items.iter().any(has_extreme_number),
        Value::Object(fields) => fields.values().any(has_extreme_number),
        _ => false,
    }
}

libfuzzer_sys::fuzz_target!(|items: &str| {
    for body in [format!(r#"[{{"id":0}},{items}]"#), format!(r#"{{"items":[{{"id":0}},{items}]}}"#)] {
        let ours = read(body.as_bytes(), json!({"key": "id", "record": "items", "encoding": "utf-8"}));
        // In a bare array, `record` leads to a list of that name inside the items, if there is one.
        if body.starts_with('[') && items.to_lowercase().contains("items") {
            continue;
        }
        if let Ok(plain) = serde_json::from_str::<Vec<Value>>(&format!(r#"[{{"id":0}},{items}]"#)) {
            let record = |item: &Value| canonical(item).filter(Value::is_object).unwrap_or(json!({}));
            let ours: Vec<_> = ours.unwrap().into_iter().map(|(record, _)| record).collect();
            assert_eq!(ours.len(), plain.len());
            for (ours, plain) in ours.iter().zip(&plain).filter(|(_, plain)| !has_extreme_number(plain)) {
                assert_eq!(*ours, record(plain));
            }
        }
    }
});
