//! Hints: advice in words, with the settings that it proposes as data.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A setting that may mend an error or a problem. It is displayed as inline TOML in backticks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fix {
    /// The setting's name.
    pub setting: String,
    /// The entry of that table which is set, if the others stay.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entry: Option<String>,
    /// What replaces the setting or the entry.
    pub value: Value,
}

/// Advice for a person. A feed's text may be quoted in it, so only `fixes` says which settings it proposes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hint {
    /// The advice in words.
    pub text: String,
    /// The settings that it proposes.
    pub fixes: Vec<Fix>,
}

/// Makes a [`Hint`] from a format string and the fixes that it names.
#[macro_export]
macro_rules! hint {
    ($text:literal, $($fix:ident),+) => {
        $crate::Hint { text: format!($text), fixes: vec![$($fix),+] }
    };
}

impl Fix {
    /// Sets a whole setting. A list of one becomes its item.
    pub fn new(setting: &str, value: impl Into<Value>) -> Fix {
        let value = match value.into() {
            Value::Array(mut items) if items.len() == 1 && setting != "guards" => items.remove(0),
            value => value,
        };
        Fix { setting: setting.to_owned(), entry: None, value }
    }

    /// Sets the rule of one field in `fields`.
    pub fn rule(field: &str, rule: impl Into<Value>) -> Fix {
        Fix { entry: Some(field.to_owned()), ..Fix::new("fields", rule) }
    }
}

impl fmt::Display for Fix {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entry = self.entry.as_deref().map(|entry| format!(".{}", toml_key(entry))).unwrap_or_default();
        write!(out, "`{}{entry} = {}`", self.setting, inline(&self.value))
    }
}

impl Hint {
    /// Several hints as one.
    pub fn join(hints: Vec<Hint>) -> Hint {
        let text = Vec::from_iter(hints.iter().map(|hint| hint.text.as_str())).join("; ");
        Hint { text, fixes: hints.into_iter().flat_map(|hint| hint.fixes).collect() }
    }
}

impl<T: Into<String>> From<T> for Hint {
    fn from(text: T) -> Hint {
        Hint { text: text.into(), fixes: Vec::new() }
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
