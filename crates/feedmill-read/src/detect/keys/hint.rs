//! Proposes a key, which has first been tried on the sample.

use std::cmp::Reverse;

use feedmill_model::{Hint, hint};
use feedmill_shape::words::Role as Field;

use super::column::Column;
use super::stats::FieldStats;
use crate::error::{excerpt, setting};
use crate::vocabulary::is_id_name;

/// The most fields that are named, and the most that are tried in pairs.
const MAX_NAMED: usize = 6;
const MAX_PAIRED: usize = 8;

impl<'a> FieldStats<'a> {
    /// The fields that could be the key or a part of it, likeliest first.
    fn candidates(&self) -> Vec<&Column<'a>> {
        let all = self.usual().chain(self.nested.iter().flat_map(FieldStats::usual));
        let is_id = |column: &Column| is_id_name(column.name) || column.id_score().is_some();
        let mut columns: Vec<_> = all.filter(|column| is_id(column) || !column.may_change()).collect();
        // A title is edited more often than a link, and a description more often still.
        let rank = |column: &Column| match () {
            () if is_id(column) => 0,
            () if column.counts_rows() => 5,
            () if column.looks_like_id() => 1,
            () if column.is(Field::Link) => 2,
            () if column.is(Field::Description) => 4,
            () => 3,
        };
        let records = self.full_records.len();
        columns.sort_by_cached_key(|it| (it.distinct < records, rank(it), Reverse(it.distinct)));
        columns
    }

    /// A field that tells all the records apart, unless the `key` does so too.
    pub fn better_key(&self, key: &str) -> Option<Hint> {
        if self.named(key).is_some_and(|key| self.is_unique(&[key])) {
            return None;
        }
        let better = self.candidates().into_iter().find(|it| self.is_unique(&[it]) && !it.counts_rows())?;
        let key = setting("key", &[&better.path]);
        Some(hint!("to keep such records, set {key}, and `rekey = true` if the feed was scanned before", key))
    }

    /// Names the key that keeps the most records, and the other fields that could be the key.
    pub fn hint(&self) -> Hint {
        let columns = self.candidates();
        let records = self.full_records.len();
        let paired = &columns[..columns.len().min(MAX_PAIRED)];
        let pairs = paired.iter().flat_map(|a| paired.iter().map(|b| vec![*a, *b]));
        let mut keys: Vec<_> = columns.iter().map(|column| vec![*column]).chain(pairs).collect();
        keys.sort_by_key(|key| key.iter().any(|it| it.counts_rows() && it.id_score().is_none()));
        let fullest = || columns.iter().rev().max_by_key(|it| it.distinct).filter(|it| it.varies());
        let (key, caveat) = match (keys.into_iter().find(|key| self.is_unique(key)), fullest()) {
            (Some(key), _) => (key, String::new()),
            (None, Some(best)) => {
                (vec![*best], format!(", which keeps {} of {records} records", best.distinct))
            }
            (None, None) => {
                return "set `key` to the field, or the fields, that tell records apart".into();
            }
        };
        let named = columns.iter().filter(|it| it.varies() || key.iter().any(|part| part.path == it.path));
        let names: Vec<_> =
            named.take(MAX_NAMED).map(|column| format!("`{}`", excerpt(&column.path))).collect();
        let key = setting("key", &key.iter().map(|column| &column.path).collect::<Vec<_>>());
        let names = names.join(", ");
        hint!("set the key, as in {key}{caveat}; the candidates are {names}", key)
    }
}
