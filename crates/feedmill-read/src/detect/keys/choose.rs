//! Chooses the key: the best-named field among those that lose no record.

use std::cmp::Reverse;
use std::collections::HashMap;

use feedmill_model::{Code, Error};
use feedmill_shape::words::{LIKELY, Role as Field};

use super::column::Column;
use super::stats::{FieldStats, MAX_TRIED_IDS};
use crate::Result;
use crate::formats::json::MEMBER_NAME;
use crate::vocabulary::{Role, ends_in_id};

/// The most fields that are tried as parts of a composite key.
const MAX_KEY_PARTS: usize = 3;
/// A name that scores less, such as `House number`, may differ in every record by chance.
const MIN_ID_SCORE: i32 = 30;

/// The chosen key.
pub struct Key {
    pub fields: Vec<String>,
    pub why: &'static str,
}

impl<'a> FieldStats<'a> {
    /// The fields with a usual name for an id, likeliest first.
    fn ids(&self) -> Vec<&Column<'a>> {
        let mut ids: Vec<_> = self.columns.iter().filter(|column| column.meaning.id_rank.is_some()).collect();
        // Ties are settled by name, so that the order of the fields plays no part.
        ids.sort_by_key(|it| (it.meaning.id_rank, it.name != "g:id", it.name.starts_with('@'), it.name));
        ids
    }

    /// Chooses the key. `is_table` says that the records are rows, which may continue each other.
    pub fn key(&self, is_table: bool) -> Result<Key> {
        let nested = || self.nested.iter().find_map(|stats| stats.unique_id(&stats.ids()));
        let key = self
            .own_key(is_table)
            .or_else(|| Some(self.with_parts(nested()?, "it is an id inside the record")));
        key.ok_or_else(|| Error::new(Code::KeyMissing, "no field is clearly the key").hint(self.hint()))
    }

    /// The link or the title of products that have no id. It may repeat only where the title and the price do too.
    pub fn product_key(&self) -> Option<Key> {
        let best = |field| {
            self.usual().filter(|it| it.score(field).is_some()).max_by_key(|it| (it.score(field), it.name))
        };
        let title = best(Field::Title)?;
        let price = best(Field::Price);
        let loses_nothing = |key: &&Column| {
            let mut seen = HashMap::new();
            self.full_records.iter().filter(|record| title.value(**record).is_some()).all(|record| {
                let product = (title.value(*record), price.map(|price| price.value(*record)));
                key.value(*record).is_some_and(|key| *seen.entry(key).or_insert(product) == product)
            }) && (self.is_unique(&[key]) || price.is_some() && key.distinct * 10 >= key.values.len() * 9)
        };
        // A long query is likely to hold the id of a visit, which changes with each export.
        let is_lasting = |link: &&Column| link.values.iter().all(|(_, it)| it.matches('&').count() < 2);
        let link = best(Field::Link).filter(is_lasting).filter(loses_nothing);
        let key = link.or(Some(title).filter(loses_nothing))?;
        Some(self.with_parts(key, "the products have no id, and this tells them apart"))
    }

    fn own_key(&self, is_table: bool) -> Option<Key> {
        let ids = self.ids();
        let usual: Vec<_> = ids.iter().copied().filter(|id| id.values.len() * 2 >= self.records).collect();
        let single = |column: Option<&Column>, why| column.map(|column| self.with_parts(column, why));
        // Google requires this field to be the id, so a repeat in it is the shop's mistake.
        let google = usual.first().copied().filter(|id| id.name == "g:id" && id.varies());
        let member = self.columns.iter().find(|column| column.name == MEMBER_NAME);
        let is_position = |column: &&Column| column.values[0].1 == "0";
        let leading = is_table.then(|| self.leading_id(&ids)).flatten();
        let is_continued = |id: &&Column| is_table && self.continues(id);

        single(leading, "it starts each product, and the rows of its variants follow")
            .or_else(|| single(google.or_else(|| self.unique_id(&usual)), "it is a usual name for an id"))
            .or_else(|| {
                single(member.filter(|it| !is_position(it)), "the records are listed under their ids")
            })
            .or_else(|| {
                let continued = ids.iter().copied().take(MAX_TRIED_IDS).find(is_continued);
                single(continued, "only a record's first row has it")
            })
            .or_else(|| self.composite(&usual, &[Role::Place]))
            .or_else(|| self.by_coverage(&usual))
            .or_else(|| single(member, "the records are listed under it"))
    }

    /// The key of a feed in which no usual id tells all the records apart.
    fn by_coverage(&self, usual: &[&Column<'a>]) -> Option<Key> {
        let single = |column: Option<&Column>, why| column.map(|column| self.with_parts(column, why));
        let others = self.other_ids();
        let records = self.full_records.len();
        // A field with a less likely name wins only if it keeps over 2% more of the records, since a few repeats of
        // the real id are the publisher's mistake.
        let candidates = || {
            let is_likely = |id: &&Column| id.distinct * 10 >= records * 9;
            usual.iter().copied().filter(|id| id.varies()).chain(others.iter().copied().filter(is_likely))
        };
        let most = candidates().map(|id| id.distinct).max().unwrap_or(0);
        let fullest = candidates().find(|id| id.distinct + records / 50 >= most);
        let mut codes: Vec<_> = self.usual().filter(|it| it.distinct > most + records / 50).collect();
        codes.sort_by_key(|column| {
            (column.values.iter().map(|(_, text)| text.len()).sum::<usize>(), column.name)
        });
        let unnamed = || codes.iter().copied().find(|it| self.is_unique(&[it]) && it.looks_like_id());
        let link = || {
            let is_plain = |it: &Column| it.values.iter().all(|(_, link)| !link.contains('?'));
            codes.iter().copied().find(|it| self.is_unique(&[it]) && it.is(Field::Link) && is_plain(it))
        };
        let repeating = || usual.iter().copied().find(|id| id.distinct * 10 > id.values.len());

        single(self.unique_id(&others), "every record has it, and its values differ")
            .or_else(|| self.composite(usual, &[Role::Place, Role::Option]))
            .or_else(|| {
                self.composite(&others, &[Role::Place]).filter(|_| !usual.iter().any(|id| id.varies()))
            })
            .or_else(|| single(unnamed(), "every record has it, and its values are codes that differ"))
            .or_else(|| single(fullest, "it names an id, and no other keeps more records"))
            .or_else(|| single(link(), "the records have no id, and each has a link of its own"))
            .or_else(|| single(repeating(), "it is a usual name for an id, though it repeats"))
    }

    /// The fields that only their words or a barcode's name show to be ids, likeliest first.
    fn other_ids(&self) -> Vec<&Column<'a>> {
        let score = |column: &Column| match () {
            () if column.meaning.id_rank.is_some() || column.name == MEMBER_NAME => None,
            () if ends_in_id(column.name) => Some(2 * LIKELY),
            () if column.meaning.is(Role::Barcode) => Some(LIKELY + 1),
            () => column.id_score().filter(|score| *score >= MIN_ID_SCORE),
        };
        let mut scored: Vec<_> = self.usual().filter_map(|column| Some((score(column)?, column))).collect();
        scored.sort_by_key(|(score, column)| (Reverse(*score), column.name));
        scored.into_iter().map(|(_, column)| column).collect()
    }

    /// The first of these fields that tells all records apart, with the parts that a key always has.
    fn unique_id<'b>(&self, ids: &[&'b Column<'a>]) -> Option<&'b Column<'a>> {
        let parts: Vec<_> = self.with_role(Role::KeyPart).take(MAX_KEY_PARTS).collect();
        ids.iter().copied().find(|id| self.is_unique(&[&[*id], &parts[..]].concat()))
    }

    fn with_parts(&self, id: &Column, why: &'static str) -> Key {
        let parts = self.with_role(Role::KeyPart).take(MAX_KEY_PARTS);
        let fields: Vec<_> =
            [id.path.clone()].into_iter().chain(parts.map(|part| part.path.clone())).collect();
        Key {
            why: if fields.len() > 1 { "the feed has a row for each store or source" } else { why },
            fields,
        }
    }

    /// An id that often repeats, and the one or two fields with these roles that tell its repeats apart.
    fn composite(&self, ids: &[&Column<'a>], roles: &[Role]) -> Option<Key> {
        let id = *ids.iter().find(|id| id.values.len() >= self.full_records.len())?;
        if (id.values.len() - id.distinct) * 20 < id.values.len() {
            return None;
        }
        let parts = roles.iter().flat_map(|role| self.with_role(*role));
        let parts: Vec<_> = parts.filter(|part| part.values.len() * 2 >= self.records).take(8).collect();
        let pairs =
            parts.iter().enumerate().flat_map(|(at, a)| parts[at + 1..].iter().map(|b| vec![id, *a, *b]));
        let key = parts.iter().map(|part| vec![id, *part]).chain(pairs).find(|key| self.is_unique(key))?;
        let fields = key.iter().map(|column| column.path.clone()).collect();
        Some(Key { fields, why: "the id repeats, and together they tell the records apart" })
    }
}
