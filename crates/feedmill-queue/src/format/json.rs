//! Escaping for the formats that assemble their JSON as text, to avoid parsing the message again.

/// `text` as a JSON string.
pub fn json_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
