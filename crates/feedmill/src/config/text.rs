//! Values that arrive as plain text, from variables and the cells of an import, and so have no type yet.

use feedmill_model::{Error, SETTINGS, SettingKind, Settings};
use serde_json::Value;

/// The values that `text` may stand for, the likeliest first: JSON, the text itself, a number or a boolean, a
/// list.
pub fn candidates(text: String) -> Vec<Value> {
    let json = serde_json::from_str::<Value>(&text).ok().filter(|json| !json.is_string() && !json.is_null());
    let list = text.split(',').map(str::trim).collect();
    match json {
        Some(json @ (Value::Array(_) | Value::Object(_))) => vec![json, text.into()],
        Some(scalar) => vec![text.into(), scalar, list],
        None => vec![text.into(), list],
    }
}

/// One feed setting, from the first of `candidates` that fits it.
pub fn setting(name: &str, mut candidates: Vec<Value>) -> Result<Settings, Error> {
    // A list setting also accepts a single name, so text with commas must be tried as a list first.
    let is_list = SETTINGS.iter().any(|setting| setting.name == name && setting.kind == SettingKind::List);
    candidates.sort_by_key(|candidate| is_list && !candidate.is_array());
    let mut candidates = candidates.into_iter();
    let first = Settings::parse_one(name, candidates.next().unwrap_or_default());
    first.or_else(|error| {
        candidates.find_map(|candidate| Settings::parse_one(name, candidate).ok()).ok_or(error)
    })
}

pub fn setting_from_text(name: &str, text: &str) -> Result<Settings, Error> {
    setting(name, candidates(text.to_owned()))
}
