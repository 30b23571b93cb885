//! The names of a source's fields that a feed's settings use.

use feedmill_model::Fix;
use serde_json::Value as Json;

use crate::record::field::Field;

/// A name of a source's field, and the setting that has it.
#[derive(Clone, Debug)]
pub struct UsedName {
    /// The field.
    pub field: Field,
    /// The setting's name, such as `ignore` or `fields.price`.
    pub setting: String,
    /// The field whose rule has it, if that setting is in `fields`.
    pub(crate) rule: Option<String>,
    pub(crate) value: std::sync::Arc<Json>,
}

impl UsedName {
    /// The setting as it would be with another name in place of this one, for a hint.
    pub fn corrected(&self, name: &str) -> Fix {
        let value = renamed(&self.value, self.field.name(), name, self.setting == "where");
        match &self.rule {
            Some(field) => Fix::rule(field, value),
            None => Fix::new(&self.setting, value),
        }
    }
}

/// A condition has its names as keys, and any other setting has them as values.
fn renamed(value: &Json, from: &str, to: &str, is_condition: bool) -> Json {
    let step = |(step, value): (&String, &Json)| match (&**step, value) {
        _ if is_condition => (if step.trim() == from { to.to_owned() } else { step.clone() }, value.clone()),
        ("from" | "when" | "field", _) => (step.clone(), renamed(value, from, to, step == "when")),
        ("template", Json::String(text)) => {
            (step.clone(), text.replace(&format!("{{{from}}}"), &format!("{{{to}}}")).into())
        }
        _ => (step.clone(), value.clone()),
    };
    match value {
        Json::String(text) if text.trim() == from => to.into(),
        Json::Array(items) => items.iter().map(|item| renamed(item, from, to, is_condition)).collect(),
        Json::Object(steps) => Json::Object(steps.iter().map(step).collect()),
        other => other.clone(),
    }
}
