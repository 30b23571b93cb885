//! Tells what the rows that repeat or lack an id are: variants, continuations or stubs.

use std::collections::HashMap;

use feedmill_shape::eq_ignore_case;
use feedmill_shape::words::Role as Field;

use super::column::Column;
use super::stats::{FieldStats, MAX_TRIED_IDS};
use crate::vocabulary::Role;

impl<'a> FieldStats<'a> {
    pub(super) fn named(&self, key: &str) -> Option<&Column<'a>> {
        self.columns.iter().find(|column| eq_ignore_case(column.name, key.trim()))
    }

    /// Whether the first record has this field, if there is a record.
    pub fn starts_with(&self, field: &str) -> bool {
        self.records == 0 || self.named(field).is_some_and(|column| column.value(0).is_some())
    }

    fn title(&self) -> Option<&Column<'a>> {
        let scored =
            || self.columns.iter().filter(|it| it.is(Field::Title)).max_by_key(|it| it.score(Field::Title));
        self.with_role(Role::Title).next().or_else(scored)
    }

    /// Whether the rows that lack this field continue the row above them.
    pub fn has_continuation_rows(&self, key: &str) -> bool {
        self.named(key)
            .is_some_and(|id| self.continues(id) || self.leads_variants(id) && id.values.len() < self.records)
    }

    /// Whether the rows that repeat or lack this field are variants of the row above them.
    pub fn has_variant_rows(&self, key: &str) -> bool {
        self.named(key).is_some_and(|id| self.leads_variants(id))
    }

    /// The id that starts each product, if rows of variants follow. The `usual` ids are tried first.
    pub(super) fn leading_id<'b>(&'b self, usual: &[&'b Column<'a>]) -> Option<&'b Column<'a>> {
        self.title().filter(|title| title.values.len() + 2 <= self.records)?;
        let mut others: Vec<_> =
            self.columns.iter().filter(|it| it.is(Field::Id) || it.is(Field::Group)).collect();
        others.sort_by_key(|column| column.name);
        let leading =
            usual.iter().copied().chain(others).take(MAX_TRIED_IDS).filter(|id| self.leads_variants(id));
        // An id that the variants repeat is the product's, while one that they lack may be just an optional code.
        leading.min_by_key(|id| id.values.len() < self.full_records.len())
    }

    /// Each new id starts a product and has its title. The rows up to the next have no title, but more than an id.
    fn leads_variants(&self, id: &Column) -> bool {
        if id.distinct + 2 > self.records || self.with_role(Role::KeyPart).next().is_some() {
            return false;
        }
        let mut current = None;
        let mut firsts = Vec::new();
        let mut others = Vec::new();
        for row in self.full_records.iter().copied() {
            match id.value(row) {
                own @ Some(_) if own != current => {
                    current = own;
                    firsts.push(row);
                }
                _ if current.is_some() => others.push(row),
                _ => {}
            }
        }
        let is_common = others.len() >= 2 && others.len() * 20 >= self.records;
        let Some(title) = (is_common && firsts.len() * 9 <= id.distinct * 10).then(|| self.title()).flatten()
        else {
            return false;
        };
        let titled = |rows: &[usize]| rows.iter().filter(|row| title.value(**row).is_some()).count();
        titled(&others) * 10 <= others.len() && titled(&firsts) * 10 >= firsts.len() * 9
    }

    /// A continuation row lacks the title too. A product without an id has one, and so does a heading.
    pub(super) fn continues(&self, id: &Column) -> bool {
        let keyless: Vec<_> = (0..self.records).filter(|record| id.value(*record).is_none()).collect();
        let is_text = |column: &&Column| {
            column.name != id.name
                && column.varies()
                && id.values.iter().all(|(record, _)| {
                    column.value(*record).is_some_and(|it| it.contains(char::is_alphabetic))
                })
        };
        let is_between =
            keyless.first().zip(id.values.last()).is_some_and(|(row, (last, _))| (1..*last).contains(row));
        if !is_between || keyless.len() < 2 || keyless.len() * 20 < self.records || !id.varies() {
            return false;
        }
        let title = self.title().or_else(|| self.columns.iter().find(is_text));
        title.is_some_and(|title| {
            keyless.iter().filter(|row| title.value(**row).is_some()).count() * 10 <= keyless.len()
        })
    }

    /// The fields of the title and the price, if a row with neither comes before the full row of the same key.
    pub fn stub_signs(&self, key: &str) -> Vec<String> {
        let Some(id) = self.named(key).filter(|id| id.distinct < id.values.len()) else { return Vec::new() };
        let Some(title) = self.title() else { return Vec::new() };
        let price = self.columns.iter().filter(|it| it.is(Field::Price)).max_by_key(|it| it.values.len());
        let Some(price) = price else { return Vec::new() };
        let signs = [title, price];
        let mut starts_with_stub = HashMap::new();
        let follows_stub = |(row, id): &(usize, &'a str)| {
            let is_stub = signs.iter().all(|sign| sign.value(*row).is_none());
            *starts_with_stub.entry(*id).or_insert(is_stub) && !is_stub
        };
        let has_stubs = id.values.iter().any(follows_stub);
        signs.iter().filter(|_| has_stubs).map(|sign| sign.path.clone()).collect()
    }
}
