//! The types of the settings that are not plain values or units.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Map, Value};

/// The syntax of a feed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// XML, including RSS and Atom.
    Xml,
    /// Delimited text.
    Csv,
    /// One JSON document.
    Json,
    /// One JSON value on each line.
    Jsonl,
    /// A spreadsheet.
    Sheet,
}

/// What it means when a stored record is absent from the feed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// It was removed.
    Full,
    /// It aged out of the feed's window.
    Rolling,
    /// Nothing: the feed lists only what changed.
    Partial,
}

/// A list of field names, which may be written as one name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Names(pub Vec<String>);

impl<'de> Deserialize<'de> for Names {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(name) => Ok(Names(vec![name])),
            list => serde_json::from_value(list)
                .map(Names)
                .map_err(|_| de::Error::custom("expected a name or a list of names")),
        }
    }
}

/// One or more record paths. A single one is written as a string, which is what readers of stored and public
/// JSON expect.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Paths(pub Vec<String>);

impl From<String> for Paths {
    fn from(path: String) -> Paths {
        Paths(vec![path])
    }
}

impl fmt::Display for Paths {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0.join(", "))
    }
}

impl Serialize for Paths {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0[..] {
            [path] => path.serialize(serializer),
            paths => paths.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Paths {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Names::deserialize(deserializer).map(|names| Paths(names.0))
    }
}

/// The record shape that a feed's records are given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ShapeName {
    /// The feed's own.
    None,
    /// A product under Google's attribute names.
    Product,
}

/// How one entry of `fields` gets its value.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum FieldRule {
    /// From the first of these fields that the record has.
    Names(Names),
    /// By these steps, which are checked when the rules are compiled.
    Steps(Map<String, Value>),
}

impl<'de> Deserialize<'de> for FieldRule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Object(steps) => Ok(FieldRule::Steps(steps)),
            names => Names::deserialize(names)
                .map(FieldRule::Names)
                .map_err(|_| de::Error::custom("expected a name, a list of names or a table of steps")),
        }
    }
}
