//! What a scan repairs or leaves out without failing.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::hint::{Fix, Hint};

/// How many problems or keys a report shows.
pub const MAX_PROBLEMS: usize = 20;

/// How many problems the list for a feed's publisher has.
pub const MAX_LISTED_PROBLEMS: usize = 10_000;

/// Something in a feed that was repaired or left out without failing the scan.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    /// A stable name for the kind of problem, such as `duplicate_key`.
    pub code: String,
    /// What happened, for a person.
    pub message: String,
    /// The line on which the record starts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    /// The sheet, page or file that the record is in, if the feed has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<String>,
    /// The record's key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The field that has the problem.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// The start of that field's value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// What to do about it. Any setting in it is TOML in backticks, ready to be pasted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// The settings that the hint proposes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fixes: Vec<Fix>,
    /// The record's title. Only the list for the publisher has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// The publisher's name for `field`, if that is another. Only the list for the publisher has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

impl Problem {
    /// A problem of the feed as a whole.
    pub fn new(code: &str, message: impl Into<String>) -> Problem {
        Problem { code: code.to_owned(), message: message.into(), ..Problem::default() }
    }

    /// Adds advice.
    #[must_use]
    pub fn hint(self, hint: impl Into<Hint>) -> Problem {
        self.hint_if_any(Some(hint.into()))
    }

    /// Adds advice, if there is any.
    #[must_use]
    pub fn hint_if_any(self, hint: Option<Hint>) -> Problem {
        let (hint, fixes) = hint.map(|hint| (hint.text, hint.fixes)).unzip();
        Problem { hint, fixes: fixes.unwrap_or_default(), ..self }
    }
}

/// Every problem of a scan counted by code, and up to [`MAX_PROBLEMS`] of them in full.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problems {
    /// How often each code occurred.
    pub counts: BTreeMap<String, u64>,
    /// Examples, in the order of their lines.
    pub samples: Vec<Problem>,
}
