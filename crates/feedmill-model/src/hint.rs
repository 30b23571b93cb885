//! Writes a setting so that it can be pasted from a hint into a config file.

use serde_json::Value;

/// `name = value` as inline TOML in backticks. A list of one is written as its item.
pub fn setting_hint(name: &str, value: impl Into<Value>) -> String {
    match value.into() {
        Value::Array(items) if items.len() == 1 => format!("`{name} = {}`", inline(&items[0])),
        value => format!("`{name} = {}`", inline(&value)),
    }
}

fn inline(value: &Value) -> String {
    let entry = |(name, value): (&String, _)| format!("{} = {}", key(name), inline(value));
    match value {
        // A JSON string is also a TOML string. A config file would expand `${`, and a backtick would end the setting.
        Value::String(text) => Value::from(text.replace("${", "$${")).to_string().replace('`', "\\u0060"),
        Value::Array(items) => format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", ")),
        Value::Object(entries) => {
            format!("{{ {} }}", entries.iter().map(entry).collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}

fn key(name: &str) -> String {
    let is_bare =
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if is_bare { name.to_owned() } else { inline(&name.into()) }
}
