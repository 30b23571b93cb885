//! What a feed's first scan finds out about its records, and later scans keep to.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Mode, Paths, Time};

/// What makes two records the same one. It is fixed by a feed's first good, non-empty scan.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// The record element or path. CSV has none.
    pub record: Option<Paths>,
    /// The key's fields. Empty when the identity rules of RSS-like feeds apply.
    pub key: Vec<String>,
    /// What it means when a record is absent.
    pub mode: Mode,
    /// Whether rows that share a key form one record.
    pub group_rows: bool,
    /// Whether a grouped row without a key belongs to the row above it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub continuation_rows: bool,
    /// The fields that a stub lacks, in a feed where one may come before the full record of its key.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stubs_lack: Vec<String>,
    /// The list whose items each become a record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expand: Option<String>,
    /// The fields that tell those items apart. It is empty until a scan has seen some.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub expand_key: Vec<String>,
    /// Where the fields of the product shape come from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mapping: Option<Box<Mapping>>,
    /// How each file was read, by its name. The name is empty if the feed has only one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub parts: BTreeMap<String, PartChoices>,
}

/// What was chosen for one file, and could be chosen otherwise once its content has changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartChoices {
    /// The text encoding, unless it is set or declared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encoding: Option<GuessedEncoding>,
    /// The sheet of a workbook.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sheet: Option<ChosenSheet>,
}

/// An encoding that was found from a file's bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GuessedEncoding {
    /// Its WHATWG name.
    pub name: String,
    /// The encoding that the file claimed to have. Another claim ends the guess.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub declared: Option<String>,
}

/// The sheet that holds a workbook's records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChosenSheet {
    /// The name on its tab.
    pub name: String,
    /// A hash of its column names, by which it is found under another name.
    pub header: String,
}

/// Which of a feed's fields give each field of the product shape. A source stays until it is gone or outdone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Mapping {
    /// A hash of the settings that it was found with. It is found anew when they change.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub rules: String,
    /// The dialect that the feed was taken for.
    pub dialect: String,
    /// The decimal separator that the feed's prices show.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decimal: Option<char>,
    /// The currency that the name of the price column states.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub currency: Option<String>,
    /// By how many digits the prices are shifted, if they are in minor units.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub minor_digits: u32,
    /// The list of variants that has the prices or the stock, unless the dialect names it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variants: Option<String>,
    /// A hash of the names in the feed's first records, which is surveyed again when they change. Version 0.2 stored none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outline: Option<u32>,
    /// For a field that the products lack, one of the feed's that looks like it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unmapped: BTreeMap<String, String>,
    /// If the title or the price has no source, the likeliest fields: each one's path, and that with sample values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub candidates: BTreeMap<String, Vec<(String, String)>>,
    /// The fields that give each value, such as `price` or `was_price`. The first that a record has counts.
    pub sources: BTreeMap<String, Vec<String>>,
}

impl Identity {
    /// The identity without what only the reader needs, as the API shows it.
    pub fn shown(self) -> Identity {
        let mapping = self.mapping.map(Mapping::shown);
        Identity { continuation_rows: false, stubs_lack: Vec::new(), mapping, parts: BTreeMap::new(), ..self }
    }
}

impl Mapping {
    /// The mapping without what only the reader needs, as the API and `inspect` show it.
    pub fn shown(mut self: Box<Self>) -> Box<Self> {
        self.rules.clear();
        self.outline = None;
        self
    }
}

/// When the dates of a feed's sales change its records, though its file stays the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SaleClock {
    /// The last scan that a start or an end was due at. It is part of every raw hash, so all records were read again.
    pub changed_at: Option<Time>,
    /// The next start or end.
    pub next_change: Option<Time>,
}

impl SaleClock {
    /// Whether a sale has started or ended by now.
    pub fn is_due(self, now: Time) -> bool {
        self.next_change.is_some_and(|at| at <= now)
    }

    /// The clock that a scan at `now` starts with.
    #[must_use]
    pub fn at(self, now: Time) -> SaleClock {
        if self.is_due(now) { SaleClock { changed_at: Some(now), next_change: None } } else { self }
    }
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_only_the_reader_needs_is_not_shown() {
        let stored = json!({"record": null, "key": ["id"], "mode": "full", "group_rows": true,
            "continuation_rows": true, "stubs_lack": ["title"], "parts": {"": {"encoding": {"name": "UTF-8"}}}});
        let shown = serde_json::from_value::<Identity>(stored).unwrap().shown();
        assert_eq!(json!(shown), json!({"record": null, "key": ["id"], "mode": "full", "group_rows": true}));
    }
}
