//! An array that serde_json accepts has the same records.

use serde_json::{Map, Value, json};

use super::read::{read, tidy};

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

/// Whether a number is too long, too large or too small for a float, so that a record may hold it as text.
fn is_extreme(number: &str) -> bool {
    let is_plain_zero = number.bytes().all(|byte| b"-0.".contains(&byte));
    number.len() > 1000 || !(is_plain_zero || number.parse().is_ok_and(f64::is_normal))
}

fn is_same(ours: &Value, plain: &Value) -> bool {
    match (ours, plain) {
        (Value::String(text), Value::Number(number)) => {
            is_extreme(text) && text.parse().ok().as_ref() == Some(number)
        }
        (Value::Array(ours), Value::Array(plain)) => {
            ours.len() == plain.len() && ours.iter().zip(plain).all(|(ours, plain)| is_same(ours, plain))
        }
        (Value::Object(ours), Value::Object(plain)) => {
            let has_same = |(name, value)| ours.get::<String>(name).is_some_and(|own| is_same(own, value));
            ours.len() == plain.len() && plain.iter().all(has_same)
        }
        _ => ours == plain,
    }
}

pub fn check(items: &str) {
    let array = format!(r#"[{{"id":0}},{items}]"#);
    let plain = serde_json::from_str::<Vec<Value>>(&array);
    for (body, record) in [(format!(r#"{{"items":{array}}}"#), "items"), (array, "*")] {
        let ours = read(
            body.as_bytes(),
            json!({"key": "id", "record": record, "encoding": "utf-8", "max_depth": 1000}),
        );
        // Invalid JSON may be refused or repaired.
        let Ok(plain) = &plain else { continue };
        let ours = ours.expect("valid JSON is read");
        assert_eq!(ours.len(), plain.len());
        for ((ours, _), item) in ours.iter().zip(plain) {
            let plain = canonical(item).filter(Value::is_object).unwrap_or(json!({}));
            assert!(is_same(ours, &plain), "{ours} is not {plain}");
        }
    }
}
