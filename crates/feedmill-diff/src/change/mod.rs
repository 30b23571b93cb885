//! One change to a record, and its JSON form.

pub mod json;
pub mod lines;
pub mod overlay;
pub mod previous;
pub mod search;

use feedmill_model::Error;
use feedmill_read::write_string;
use memchr::memchr;

use self::json::{RawFields, unquote};

/// What happened to a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// The key is new.
    Added,
    /// At least one field has changed.
    Updated,
    /// The feed no longer lists the key.
    Removed,
}

impl Op {
    /// The value of `op` in a change's JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Op::Added => "added",
            Op::Updated => "updated",
            Op::Removed => "removed",
        }
    }
}

/// Why a record was removed, other than that a whole feed no longer lists it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Why {
    /// Its publisher took the entry down.
    Withdrawn,
    /// The feed has failed for `expire_after`.
    Expired,
}

impl Why {
    fn as_json(self) -> &'static [u8] {
        match self {
            Why::Withdrawn => br#""withdrawn""#,
            Why::Expired => br#""expired""#,
        }
    }
}

/// One change, or one line of an export. The byte slices are compact JSON objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change<'a> {
    /// What happened to the record. A line of an export has no operation.
    pub op: Option<Op>,
    /// The record's key.
    pub key: &'a str,
    /// The whole record. For a removal, this is its last version.
    pub record: &'a [u8],
    /// For an update, the old value of each field that changed, with `null` for a field that is new.
    pub previous: Option<&'a [u8]>,
    /// For a news feed, the item's fields under names that are the same for every format.
    pub entry: Option<&'a [u8]>,
    /// Whether an added `entry` is old news. It means nothing without an `entry`.
    pub backfill: bool,
    /// For an update with an `entry`, a JSON list of the fields of that which differ.
    pub entry_changed: Option<&'a [u8]>,
    /// For a removal, any special reason.
    pub why: Option<Why>,
    /// For an addition, the key of the record that it seems to replace, as a JSON string.
    pub previous_key: Option<&'a [u8]>,
    /// For a held change that is listed, an object whose fields say why and since when it is held.
    pub held: Option<&'a [u8]>,
}

/// Receives changes in their final order. They count only if the call that writes them succeeds.
pub trait ChangeWriter: Send {
    /// Takes the next change. An error stops the work, and is returned from it.
    fn write(&mut self, change: Change<'_>) -> Result<(), Error>;
}

/// A writer whose changes can be taken back, since a comparison may find at its end that it must start again.
pub trait ChangeBuffer: ChangeWriter {
    /// Forgets every change so far.
    fn discard(&mut self) -> Result<(), Error>;
}

impl ChangeBuffer for Vec<Vec<u8>> {
    fn discard(&mut self) -> Result<(), Error> {
        self.clear();
        Ok(())
    }
}

/// Collects the JSON of each change.
impl ChangeWriter for Vec<Vec<u8>> {
    fn write(&mut self, change: Change<'_>) -> Result<(), Error> {
        let mut json = Vec::new();
        change.write_json(&mut json);
        self.push(json);
        Ok(())
    }
}

impl<'a> Change<'a> {
    /// Appends the change as one compact JSON object, without a line end.
    pub fn write_json(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(match self.op {
            Some(Op::Added) => br#"{"op":"added","key":"#,
            Some(Op::Updated) => br#"{"op":"updated","key":"#,
            Some(Op::Removed) => br#"{"op":"removed","key":"#,
            None => br#"{"key":"#,
        });
        write_string(self.key, out);
        out.extend_from_slice(br#","record":"#);
        out.extend_from_slice(self.record);
        if let Some(previous) = self.previous {
            out.extend_from_slice(br#","previous":"#);
            out.extend_from_slice(previous);
        }
        if let Some(entry) = self.entry {
            out.extend_from_slice(br#","entry":"#);
            out.extend_from_slice(entry);
            if self.backfill {
                out.extend_from_slice(br#","backfill":true"#);
            }
        }
        if let Some(names) = self.entry_changed {
            out.extend_from_slice(br#","entry_changed":"#);
            out.extend_from_slice(names);
        }
        if let Some(why) = self.why {
            out.extend_from_slice(br#","why":"#);
            out.extend_from_slice(why.as_json());
        }
        if let Some(key) = self.previous_key {
            out.extend_from_slice(br#","previous_key":"#);
            out.extend_from_slice(key);
        }
        if let Some([b'{', fields @ .., b'}']) = self.held {
            out.push(b',');
            out.extend_from_slice(fields);
        }
        out.push(b'}');
    }

    /// Reads what [`write_json`](Self::write_json) wrote. The key is unescaped into `key_buffer`.
    ///
    /// Returns `None` if `json` is not a whole change. The JSON inside `record`, `previous` and
    /// `entry` is not validated.
    pub fn parse(json: &'a [u8], key_buffer: &'a mut String) -> Option<Change<'a>> {
        let object = |value: &'a [u8]| (value.starts_with(b"{") && value.ends_with(b"}")).then_some(value);
        let mut op = None;
        let mut key = None;
        let mut record = None;
        let mut previous = None;
        let mut entry = None;
        let mut backfill = false;
        let mut entry_changed = None;
        let mut why = None;
        let mut previous_key = None;
        let mut fields = RawFields::new(object(json)?);
        for (name, value) in &mut fields {
            match name {
                br#""op""# => {
                    let name = unquote(value)?;
                    op = Some(
                        [Op::Added, Op::Updated, Op::Removed].into_iter().find(|op| op.as_str() == name)?,
                    );
                }
                br#""key""# => key = unquote(value),
                br#""record""# => record = object(value),
                br#""previous""# => previous = Some(object(value)?),
                br#""entry""# => entry = Some(object(value)?),
                br#""backfill""# => backfill = value == b"true",
                br#""entry_changed""# => entry_changed = Some(value),
                br#""why""# => {
                    why = [Why::Withdrawn, Why::Expired].into_iter().find(|why| why.as_json() == value)
                }
                br#""previous_key""# => previous_key = Some(value),
                _ => {}
            }
        }
        if !fields.0.is_empty() {
            return None;
        }
        key_buffer.clear();
        key_buffer.push_str(&key?);
        Some(Change {
            op,
            key: key_buffer,
            record: record?,
            previous,
            entry,
            backfill,
            entry_changed,
            why,
            previous_key,
            held: None,
        })
    }

    /// Makes a change from a stored body, which is a record and, in a news feed, a line end and an entry.
    #[inline]
    pub fn new(op: Op, key: &'a str, body: &'a [u8]) -> Change<'a> {
        let (record, entry) = split_body(body);
        Change {
            op: Some(op),
            key,
            record,
            previous: None,
            entry,
            backfill: false,
            entry_changed: None,
            why: None,
            previous_key: None,
            held: None,
        }
    }

    #[inline]
    pub(crate) fn added(key: &'a str, body: &'a [u8], is_backfill: bool) -> Change<'a> {
        let change = Change::new(Op::Added, key, body);
        Change { backfill: is_backfill && change.entry.is_some(), ..change }
    }

    #[inline]
    pub(crate) fn exported(key: &'a str, body: &'a [u8]) -> Change<'a> {
        Change { op: None, entry: None, ..Change::new(Op::Added, key, body) }
    }
}

/// Splits a stored body into its record and its entry, if it has one.
#[inline]
pub fn split_body(body: &[u8]) -> (&[u8], Option<&[u8]>) {
    memchr(b'\n', body).map_or((body, None), |at| (&body[..at], Some(&body[at + 1..])))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::change::json::fields;

    const CHANGES: [&str; 4] = [
        r#"{"op":"added","key":"a\"\\é","record":{"t":"}\\"},"entry":{"id":"a"},"backfill":true,"previous_key":"z"}"#,
        r#"{"op":"updated","key":"b","record":{"n":[1,{"x":2}]},"previous":{"n":null},"entry_changed":["a"]}"#,
        r#"{"op":"removed","key":"c","record":{},"why":"withdrawn"}"#,
        r#"{"key":"d","record":{"key":"e"}}"#,
    ];

    #[test]
    fn a_parsed_change_is_written_back_byte_for_byte() {
        for json in CHANGES {
            let mut key = String::new();
            let mut out = Vec::new();
            Change::parse(json.as_bytes(), &mut key).unwrap().write_json(&mut out);
            assert_eq!(str::from_utf8(&out).unwrap(), json);
        }
    }

    #[test]
    fn a_cut_off_change_is_refused_and_no_damage_panics() {
        for json in CHANGES.map(str::as_bytes) {
            for at in 0..json.len() {
                assert_eq!(Change::parse(&json[..at], &mut String::new()), None);
                for byte in *b"\"\\{}[],:\xff" {
                    let damaged = [&json[..at], &[byte], &json[at + 1..]].concat();
                    Change::parse(&damaged, &mut String::new());
                    fields(&damaged).chain(fields(&damaged[..=at])).for_each(drop);
                }
            }
        }
    }

    #[test]
    fn fields_have_unescaped_names_and_raw_values() {
        let fields: Vec<_> = fields(br#"{"a\"b":8.50,"c":{"d":[1,"]"]}}"#).collect();
        assert_eq!(fields, [("a\"b".into(), &b"8.50"[..]), ("c".into(), br#"{"d":[1,"]"]}"#)]);
    }
}
