//! Values that arrive as plain text, from variables and the cells of an import, and so have no type yet.

use feedmill_model::{Error, SETTINGS, SettingKind, Settings, closest};
use serde_json::Value;

use super::Variables;
use super::given::{Entry, Given};

/// What `text` may stand for, the likeliest first: JSON, itself, a number or a switch, a list.
pub fn readings(text: String) -> Vec<Value> {
    let json = serde_json::from_str::<Value>(&text).ok().filter(|json| !json.is_string() && !json.is_null());
    let list = text.split(',').map(str::trim).collect();
    match json {
        Some(json @ (Value::Array(_) | Value::Object(_))) => vec![json, text.into()],
        Some(scalar) => vec![text.into(), scalar, list],
        None => vec![text.into(), list],
    }
}

/// One feed setting, from the first of `readings` that fits it.
pub fn setting(name: &str, mut readings: Vec<Value>) -> Result<Settings, Error> {
    // Such a setting also takes one name, which text with commas would pass for.
    let is_list = SETTINGS.iter().any(|setting| setting.name == name && setting.kind == SettingKind::List);
    readings.sort_by_key(|reading| is_list && !reading.is_array());
    let mut readings = readings.into_iter();
    let first = Settings::parse_one(name, readings.next().unwrap_or_default());
    first.or_else(|error| readings.find_map(|reading| Settings::parse_one(name, reading).ok()).ok_or(error))
}

pub fn setting_from_text(name: &str, text: &str) -> Result<Settings, Error> {
    setting(name, readings(text.to_owned()))
}

/// Adds each `FEEDMILL_TABLE_KEY`, and returns a warning for those that look like a slip. Others are let be:
/// Kubernetes sets variables such as `FEEDMILL_PORT` for a service of that name.
pub fn add_variables(given: &mut Given, variables: &Variables) -> Vec<String> {
    let mut keys = vec!["database".to_owned()];
    for (table, defaults) in super::tables() {
        keys.extend(defaults.keys().map(|key| format!("{table}.{key}")));
    }
    keys.extend(SETTINGS.iter().map(|setting| format!("defaults.{}", setting.name)));
    let names: Vec<String> = keys.iter().map(|key| key.replace('.', "_").to_uppercase()).collect();

    let mut warnings = Vec::new();
    for (variable, text) in variables.iter().filter(|(_, text)| !text.is_empty()) {
        let Some(name) = variable.strip_prefix("FEEDMILL_") else { continue };
        if let Some(index) = names.iter().position(|known| known == name) {
            given.values.push(Entry::from_text(&keys[index], text.clone(), variable));
        } else if let Some(meant) = closest(name, names.iter().map(String::as_str)) {
            warnings.push(format!("{variable} is no setting; did you mean FEEDMILL_{meant}?"));
        }
    }
    warnings
}
