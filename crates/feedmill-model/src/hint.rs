//! Helps to write hints: a short quotation, the name that was probably meant, and a setting that can be pasted into a config file.

use serde_json::Value;

/// At most `chars` characters, and an ellipsis if there were more.
pub fn clip(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// `name = value` as inline TOML in backticks. A list of one is written as its item.
pub fn setting_hint(name: &str, value: impl Into<Value>) -> String {
    match value.into() {
        Value::Array(items) if items.len() == 1 => format!("`{name} = {}`", inline(&items[0])),
        value => format!("`{name} = {}`", inline(&value)),
    }
}

fn inline(value: &Value) -> String {
    let entry = |(name, value): (&String, _)| format!("{} = {}", toml_key(name), inline(value));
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

/// A name as a key in TOML.
pub fn toml_key(name: &str) -> String {
    let is_bare =
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if is_bare { name.to_owned() } else { inline(&name.into()) }
}

/// The known name that `typed` is most likely a typo for.
pub fn closest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let scored = known.into_iter().map(|name| (strsim::jaro_winkler(&typed, &name.to_lowercase()), name));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}
