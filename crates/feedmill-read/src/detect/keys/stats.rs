//! Counts the fields and values of a sample of records.

use std::collections::{HashMap, HashSet};

use feedmill_shape::{Tree, Value};

use super::column::Column;
use crate::vocabulary::{self, Role};

/// The most ids that are tried as the key of rows. Each takes a pass over all of the columns.
pub(super) const MAX_TRIED_IDS: usize = 100;
const VARIANT_LISTS: [&str; 6] =
    ["variants", "variations", "variant", "variation", "varianten", "combinations"];

/// Which records of a sample have each field, and with what values.
pub struct FieldStats<'a> {
    pub(super) columns: Vec<Column<'a>>,
    pub(super) records: usize,
    /// The records that need a key, which leaves out a table's headings and footnotes.
    pub(super) full_records: Vec<usize>,
    /// The path of a list of variants, if a record has several.
    pub variants: Option<String>,
    /// Whether the records are the entities of an OData service, which Atom only wraps.
    has_entities: bool,
    /// The statistics of each object that the records have as a field.
    pub(super) nested: Vec<FieldStats<'a>>,
}

impl<'a> FieldStats<'a> {
    pub fn new(tree: &'a Tree, records: &[Value]) -> FieldStats<'a> {
        FieldStats::at(tree, records, "", true)
    }

    fn at(tree: &'a Tree, records: &[Value], prefix: &str, may_nest: bool) -> FieldStats<'a> {
        let inside = |name| records.iter().map(|record| tree.get(*record, name)).collect::<Vec<_>>();
        if let Some(name) = wrapped_name(tree, records) {
            return FieldStats::at(tree, &inside(name), &format!("{prefix}{name}/"), may_nest);
        }
        let mut columns = Vec::new();
        let mut indexes = HashMap::new();
        for (record, value) in records.iter().enumerate() {
            for (name, text) in tree.fields(*value).filter_map(|(name, it)| Some((name, tree.text_of(it)?))) {
                let index = *indexes.entry(name).or_insert_with(|| {
                    columns.push(Column::new(name, format!("{prefix}{name}")));
                    columns.len() - 1
                });
                columns[index].values.push((record, text));
            }
        }
        for column in &mut columns {
            column.distinct = column.values.iter().map(|(_, text)| *text).collect::<HashSet<_>>().len();
        }
        let widths: Vec<usize> = records.iter().map(|record| tree.fields(*record).count()).collect();
        let least = if widths.iter().filter(|width| **width > 2).count() * 2 > widths.len() { 2 } else { 0 };
        let objects = records.first().filter(|_| may_nest).into_iter().flat_map(|first| tree.fields(*first));
        let nested = objects
            .filter(|(name, value)| matches!(value, Value::Object(_)) && !vocabulary::is_other_thing(name))
            .take(16)
            .map(|(name, _)| FieldStats::at(tree, &inside(name), &format!("{prefix}{name}/"), false));
        FieldStats {
            columns,
            records: records.len(),
            full_records: (0..records.len()).filter(|record| widths[*record] >= least).collect(),
            variants: records
                .iter()
                .find_map(|it| variant_list(tree, *it))
                .map(|path| format!("{prefix}{path}")),
            has_entities: records.first().is_some_and(|first| is_entity(tree, *first)),
            nested: nested.collect(),
        }
    }

    /// The fields that at least half of the records have.
    pub(super) fn usual(&self) -> impl Iterator<Item = &Column<'a>> {
        self.columns.iter().filter(|column| column.values.len() * 2 >= self.records)
    }

    /// Whether every record has the first of these fields, and no two have the same values in all of them.
    pub(super) fn is_unique(&self, columns: &[&Column]) -> bool {
        let mut seen = HashSet::new();
        self.full_records.iter().all(|record| {
            let values: Vec<_> = columns.iter().map(|column| column.value(*record)).collect();
            values[0].is_some() && seen.insert(values)
        })
    }

    /// Whether RSS or Atom is only the wrapping of a product feed.
    pub fn has_products(&self) -> bool {
        let has = |test: &dyn Fn(&Column) -> bool| self.usual().any(test);
        let is_price =
            |column: &Column| column.name.eq_ignore_ascii_case("price") || column.name == "g:price";
        self.has_entities
            || has(&|column| column.name == "g:id")
            || has(&is_price) && has(&|column| column.name != "guid" && column.meaning.id_rank.is_some())
    }

    pub(super) fn with_role(&self, role: Role) -> impl Iterator<Item = &Column<'a>> {
        let mut columns: Vec<_> = self.columns.iter().filter(|column| column.meaning.is(role)).collect();
        columns.sort_by_key(|column| column.name);
        columns.into_iter()
    }
}

/// An entity has its properties in its `content`, or beside that if it stands for a file.
fn is_entity(tree: &Tree, entry: Value) -> bool {
    let has_properties = |value| tree.fields(value).any(|(name, _)| name == "m:properties");
    has_properties(entry) || has_properties(tree.get(entry, "content"))
}

fn variant_list(tree: &Tree, record: Value) -> Option<String> {
    let is_variants = |name: &str| VARIANT_LISTS.iter().any(|known| known.eq_ignore_ascii_case(name));
    let has_several = |list| tree.items(list).filter(|item| matches!(item, Value::Object(_))).count() > 1;
    let (name, list) = tree.fields(record).find(|(name, _)| is_variants(name))?;
    let inner = || tree.fields(list).find(|(_, items)| has_several(*items));
    has_several(list).then(|| name.to_owned()).or_else(|| Some(format!("{name}/{}", inner()?.0)))
}

/// If every record only wraps one object, returns that object's name. A GraphQL `cursor` beside the object is
/// ignored.
fn wrapped_name<'a>(tree: &'a Tree, records: &[Value]) -> Option<&'a str> {
    let fields = |record: &Value| tree.fields(*record).filter(|(name, _)| *name != "cursor");
    let (name, _) = fields(records.first()?).next()?;
    let wraps = |record: &Value| {
        let value = tree.get(*record, name);
        matches!(value, Value::Object(_)) && tree.text_of(value).is_none() && fields(record).count() == 1
    };
    records.iter().all(wraps).then_some(name)
}
