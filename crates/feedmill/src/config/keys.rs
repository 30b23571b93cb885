//! The keys of a table, and errors about them.

use std::collections::BTreeMap;

use feedmill_model::{Code, Error};
use serde::Serialize;
use serde_json::{Map, Value};

/// The process's environment variables.
pub type Variables = BTreeMap<String, String>;

/// A table's keys, each with its default.
pub fn keys<T: Default + Serialize>() -> Map<String, Value> {
    match serde_json::to_value(T::default()) {
        Ok(Value::Object(keys)) => keys,
        _ => Map::new(),
    }
}

pub fn config_error(cause: impl Into<String>) -> Error {
    Error::new(Code::BadConfig, cause)
}

pub fn unknown_key<'a>(key: &str, name: &str, known: impl Iterator<Item = &'a str> + Clone) -> Error {
    config_error(format!("unknown key `{key}`")).hint(match feedmill_model::closest(name, known.clone()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("the keys here are {}", known.collect::<Vec<_>>().join(", ")),
    })
}
