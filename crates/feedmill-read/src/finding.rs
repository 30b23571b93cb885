//! What was detected about a feed, and the reasons that `inspect` shows for it.

use feedmill_model::Paths;
use serde::Serialize;

/// One property of a feed, and the reason why it has that value.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// The property, such as `format` or `key`. Most are named after the setting that overrides them.
    pub name: &'static str,
    /// The value, as it is shown to the user.
    pub value: String,
    /// The reason, as a clause that can follow "because".
    pub why: String,
}

/// Adds a finding to the list.
pub fn note(findings: &mut Vec<Finding>, name: &'static str, value: String, why: &str) {
    findings.push(Finding { name, value, why: why.to_owned() });
}

/// The path at which a document's records seem to be.
pub struct Guess {
    pub path: Paths,
    pub why: &'static str,
    /// True if seeing more of the document could not change the path.
    pub is_sure: bool,
}

/// A list of objects or elements outside the records.
pub struct OtherList {
    /// What `record` would be set to in order to read it.
    pub path: String,
    pub count: usize,
    pub fields: Vec<String>,
}
