//! What a feed's history keeps of a change, and how changes are taken back.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::change::json::RawFields;
use crate::change::lines::with_changes;
use crate::change::overlay::{Fields, object, overlaid};
use crate::{Change, Op, Result};

/// Appends the JSON that the history keeps of a change. That of an update has only the fields that changed.
pub fn write_for_history(change: Change, out: &mut Vec<u8>) {
    let changed = change.previous.map(|previous| {
        let mut names = Vec::from_iter(RawFields::new(previous).map(|(name, _)| name));
        names.sort_unstable();
        object(RawFields::new(change.record).filter(|(name, _)| names.binary_search(name).is_ok()))
    });
    let record = changed.as_deref().unwrap_or(change.record);
    Change { record, entry: None, entry_changed: None, ..change }.write_json(out);
}

/// How the records of an earlier time differ from the current ones.
#[derive(Default)]
pub struct Undo(HashMap<String, Earlier>);

enum Earlier {
    Absent,
    /// The current record, with these fields.
    Fields(Vec<u8>),
    /// This record, which has been removed since.
    Removed(Vec<u8>),
}

impl Undo {
    /// Takes the next lines of the history since that time, oldest first.
    pub fn add(&mut self, lines: &[u8]) -> Result<()> {
        with_changes(lines, |changes| {
            changes.iter().for_each(|change| self.add_change(change));
            Ok(())
        })
    }

    fn add_change(&mut self, change: &Change) {
        let first_values = match self.0.get(change.key) {
            None => &b"{}"[..],
            Some(Earlier::Fields(fields)) => fields,
            Some(Earlier::Absent | Earlier::Removed(_)) => return,
        };
        let earlier = match (change.op, change.previous) {
            (Some(Op::Removed), _) => Earlier::Removed(overlaid(change.record, first_values)),
            (_, Some(previous)) => {
                let mut fields = Fields::of(previous);
                fields.overlay(&Fields::of(first_values));
                Earlier::Fields(object(fields.iter()))
            }
            (_, None) => Earlier::Absent,
        };
        self.0.insert(change.key.to_owned(), earlier);
    }

    /// What a current record was, unless it was absent or has been removed in between.
    pub(super) fn earlier<'a>(&self, key: &str, record: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        match self.0.get(key) {
            None => Some(record.into()),
            Some(Earlier::Fields(fields)) => Some(overlaid(record, fields).into()),
            Some(Earlier::Absent | Earlier::Removed(_)) => None,
        }
    }

    /// The records that have been removed since, in the order of their keys.
    pub(super) fn into_removed(self) -> Vec<(String, Vec<u8>)> {
        let removed =
            |(key, earlier)| if let Earlier::Removed(record) = earlier { Some((key, record)) } else { None };
        let mut records = Vec::from_iter(self.0.into_iter().filter_map(removed));
        records.sort_unstable();
        records
    }
}
