//! What was detected about a feed, and the reasons that `inspect` shows for it.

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
