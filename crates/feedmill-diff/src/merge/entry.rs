//! One entry of a merge snapshot, and the names that entries are stored under.

use std::borrow::Cow;

use feedmill_read::MAX_KEY_BYTES;
use feedmill_shape::eq_ignore_case;
use serde::{Deserialize, Serialize};

use crate::change::json::{fields, unquote};
use crate::change::overlay::overlaid;
use crate::snapshot::merge_state::Supplement;

/// What an entry is about: a key of the primary, or a value of a field that supplements join on.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub join: Option<&'a str>,
    pub value: &'a str,
}

impl<'a> Subject<'a> {
    pub fn of_key(key: &'a str) -> Subject<'a> {
        Subject { join: None, value: key }
    }

    /// The subject of a supplement's key, or of a primary's value.
    pub fn new(join: Option<&'a str>, value: &'a str) -> Subject<'a> {
        // Shops write one barcode with 12, 13 or 14 digits.
        let value = if join == Some("gtin") { value.trim_start_matches('0') } else { value };
        Subject { join, value }
    }

    /// A field's name has no control character, so the first line end parts it from the value.
    pub fn name(self) -> String {
        [self.join.unwrap_or_default(), "\n", self.value].concat()
    }

    pub fn parse(name: &'a str) -> Subject<'a> {
        let (join, value) = name.split_once('\n').unwrap_or(("", name));
        Subject { join: Some(join).filter(|join| !join.is_empty()), value }
    }
}

/// The name of the entry for a record's value of the field `join`, if it has one that a key could equal.
pub fn join_name(join: &str, record: &[u8]) -> Option<String> {
    let (_, value) = fields(record).find(|(name, _)| eq_ignore_case(name, join))?;
    let is_number = value.first().is_some_and(|first| first.is_ascii_digit() || *first == b'-');
    let text = if is_number { String::from_utf8_lossy(value) } else { unquote(value)? };
    (text.len() <= MAX_KEY_BYTES).then(|| Subject::new(Some(join), &text).name())
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub matches: Matches,
    /// The supplements' rows for the subject, in order.
    pub rows: Vec<Row>,
    /// The rest is only about a key.
    pub correction: Option<Correction>,
    /// When the primary last changed each value, while it has supplements. An empty name stands for all of them.
    pub changed: Vec<(String, i64)>,
    pub sent: Sent,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Row {
    pub supplement: u32,
    /// The length of its key, which tells the spellings of one barcode apart.
    pub key_length: usize,
    pub fields: String,
}

/// The primary's records that have a subject.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Matches {
    pub count: u64,
    /// For a join, the XOR of their keys. That is the key of an only match, and stays short however many there are.
    keys: Vec<u8>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Correction {
    pub fields: String,
    pub hides: bool,
}

/// What the app has of a record.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Sent {
    /// The primary's own record, if there is one.
    #[default]
    Own,
    /// That record with these fields.
    Patched(String),
    /// Nothing, although the primary has the record.
    Absent,
}

impl Entry {
    pub fn row(&self, supplement: u32) -> Option<&[u8]> {
        self.rows.iter().find(|row| row.supplement == supplement).map(|row| row.fields.as_bytes())
    }

    /// The same, unless the row is joined to several records and so applies to none.
    pub fn row_for_one(&self, supplement: &Supplement) -> Option<&[u8]> {
        self.row(supplement.no).filter(|_| supplement.join.is_none() || self.matches.count == 1)
    }

    /// Whether the entry says anything that the primary's own snapshot does not.
    pub fn is_needed(&self, subject: Subject) -> bool {
        let is_joined = subject.join.is_some() && self.matches.count > 0;
        is_joined
            || !self.rows.is_empty()
            || self.correction.is_some()
            || !self.changed.is_empty()
            || self.sent != Sent::Own
    }
}

impl Matches {
    pub fn add(&mut self, key: &str) {
        self.count += 1;
        self.toggle(key);
    }

    pub fn remove(&mut self, key: &str) {
        self.count = self.count.saturating_sub(1);
        self.toggle(key);
    }

    /// The key of the only record that matches a join.
    pub fn only(&self) -> Option<&str> {
        str::from_utf8(&self.keys).ok().filter(|_| self.count == 1)
    }

    /// No key has a NUL, so those at the end are only padding.
    fn toggle(&mut self, key: &str) {
        self.keys.resize(self.keys.len().max(key.len()), 0);
        self.keys.iter_mut().zip(key.bytes()).for_each(|(all, byte)| *all ^= byte);
        while self.keys.pop_if(|last| *last == 0).is_some() {}
    }
}

impl Sent {
    /// The record that the app has, given the primary's own.
    pub fn record<'a>(&self, own: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        match self {
            Sent::Own => Some(own.into()),
            Sent::Patched(patch) => Some(overlaid(own, patch.as_bytes()).into()),
            Sent::Absent => None,
        }
    }
}

/// JSON that was put together from the pieces of valid JSON.
pub fn text(json: Vec<u8>) -> String {
    String::from_utf8(json).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}
