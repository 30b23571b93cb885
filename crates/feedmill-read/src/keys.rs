//! Chooses the key from a sample of records.

use std::collections::{HashMap, HashSet};

use feedmill_model::{Code, Error};
use feedmill_shape::{Tree, Value};

use crate::Result;
use crate::error::{excerpt, setting};
use crate::json::MEMBER_NAME;
use crate::vocabulary::{self, Meaning, Role, ends_in_id, is_id_name};

/// The most fields that are tried as parts of a composite key.
const MAX_KEY_PARTS: usize = 3;

/// The chosen key.
pub struct Key {
    pub fields: Vec<String>,
    pub why: &'static str,
}

/// One field of the sampled records.
struct Column<'a> {
    name: &'a str,
    path: String,
    meaning: Meaning,
    /// The index of each record that has the field, and its value there.
    values: Vec<(usize, &'a str)>,
    distinct: usize,
}

impl Column<'_> {
    fn varies(&self) -> bool {
        self.distinct * 2 > self.values.len()
    }

    fn value(&self, record: usize) -> Option<&str> {
        self.values.binary_search_by_key(&record, |(index, _)| *index).ok().map(|at| self.values[at].1)
    }
}

/// Which records of a sample have each field, and with what values.
pub struct FieldStats<'a> {
    columns: Vec<Column<'a>>,
    records: usize,
    /// The records that need a key, which leaves out a table's headings and footnotes.
    full_records: Vec<usize>,
    /// The same for each object that the records have as a field.
    nested: Vec<FieldStats<'a>>,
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
        let (mut columns, mut indexes) = (Vec::new(), HashMap::new());
        for (record, value) in records.iter().enumerate() {
            for (name, text) in tree.fields(*value).filter_map(|(name, it)| Some((name, tree.text_of(it)?))) {
                let index = *indexes.entry(name).or_insert_with(|| {
                    let (path, meaning) = (format!("{prefix}{name}"), Meaning::of(name));
                    columns.push(Column { name, path, meaning, values: Vec::new(), distinct: 0 });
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
            nested: nested.collect(),
        }
    }

    /// The fields that at least half of the records have.
    fn usual(&self) -> impl Iterator<Item = &Column<'a>> {
        self.columns.iter().filter(|column| column.values.len() * 2 >= self.records)
    }

    /// Whether every record has the first of these fields, and no two have the same values in all of them.
    fn is_unique(&self, columns: &[&Column]) -> bool {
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
        has(&|column| column.name == "g:id")
            || has(&is_price) && has(&|column| column.name != "guid" && column.meaning.id_rank.is_some())
    }

    /// The fields with a usual name for an id, likeliest first.
    fn ids(&self) -> Vec<&Column<'a>> {
        let mut ids: Vec<_> = self.columns.iter().filter(|column| column.meaning.id_rank.is_some()).collect();
        // Ties are settled by name, so that the order of the fields plays no part.
        ids.sort_by_key(|it| (it.meaning.id_rank, it.name != "g:id", it.name.starts_with('@'), it.name));
        ids
    }

    fn with_role(&self, role: Role) -> impl Iterator<Item = &Column<'a>> {
        let mut columns: Vec<_> = self.columns.iter().filter(|column| column.meaning.is(role)).collect();
        columns.sort_by_key(|column| column.name);
        columns.into_iter()
    }

    /// Chooses the key. `is_table` says that the records are rows, which may continue each other.
    pub fn key(&self, is_table: bool) -> Result<Key> {
        let nested = || self.nested.iter().find_map(|stats| stats.unique_id(&stats.ids()));
        let key = self
            .own_key(is_table)
            .or_else(|| Some(self.with_parts(nested()?, "it is an id inside the record")));
        key.ok_or_else(|| Error::new(Code::KeyMissing, "no field is clearly the key").hint(self.hint()))
    }

    fn own_key(&self, is_table: bool) -> Option<Key> {
        let ids = self.ids();
        let usual: Vec<_> = ids.iter().copied().filter(|id| id.values.len() * 2 >= self.records).collect();
        let mut others: Vec<_> = self.usual().filter(|column| ends_in_id(column.name)).collect();
        others.extend(self.with_role(Role::Barcode));
        let single = |column: Option<&Column>, why| column.map(|column| self.with_parts(column, why));
        // Google requires this field to be the id, so a repeat in it is the shop's mistake.
        let google = usual.first().copied().filter(|id| id.name == "g:id" && id.varies());
        let member = self.columns.iter().find(|column| column.name == MEMBER_NAME);
        let is_position = |column: &&Column| column.values[0].1 == "0";
        let is_continued = |id: &&Column| is_table && self.continues(id);

        single(google.or_else(|| self.unique_id(&usual)), "it is a usual name for an id")
            .or_else(|| {
                single(member.filter(|it| !is_position(it)), "the records are listed under their ids")
            })
            .or_else(|| single(ids.iter().copied().find(is_continued), "only a record's first row has it"))
            .or_else(|| self.composite(&usual, &[Role::Place]))
            .or_else(|| single(self.unique_id(&others), "every record has it, and its values differ"))
            .or_else(|| self.composite(&usual, &[Role::Place, Role::Option]))
            .or_else(|| single(usual.iter().copied().find(|id| id.varies()), "it is a usual name for an id"))
            .or_else(|| self.composite(&others, &[Role::Place]))
            .or_else(|| {
                let mostly_differs = |column: &&Column| column.distinct * 10 >= self.full_records.len() * 9;
                single(others.iter().copied().find(mostly_differs), "it names an id, and its values differ")
            })
            .or_else(|| {
                let differs = |id: &&Column| id.distinct * 10 > id.values.len();
                single(usual.iter().copied().find(differs), "it is a usual name for an id, though it repeats")
            })
            .or_else(|| single(member, "the records are listed under it"))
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

    /// Whether the rows that lack this field continue the row above them.
    pub fn has_continuation_rows(&self, key: &str) -> bool {
        let column =
            self.columns.iter().find(|column| feedmill_shape::eq_ignore_case(column.name, key.trim()));
        column.is_some_and(|column| self.continues(column))
    }

    /// A continuation row lacks the title too. A product without an id has one, and so does a heading.
    fn continues(&self, id: &Column) -> bool {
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
        let title = self.with_role(Role::Title).next().or_else(|| self.columns.iter().find(is_text));
        title.is_some_and(|title| {
            keyless.iter().filter(|row| title.value(**row).is_some()).count() * 10 <= keyless.len()
        })
    }

    /// Names the fields that could be the key.
    pub fn hint(&self) -> String {
        let all = self.usual().chain(self.nested.iter().flat_map(FieldStats::usual));
        let mut columns: Vec<_> = all.filter(|column| column.varies()).collect();
        columns.sort_by_key(|column| (!is_id_name(column.name), std::cmp::Reverse(column.distinct)));
        let Some(best) = columns.first() else {
            return "set `key` to the field, or the fields, that tell records apart".to_owned();
        };
        let names: Vec<_> =
            columns.iter().take(6).map(|column| format!("`{}`", excerpt(&column.path))).collect();
        format!(
            "set the key, as in {}; the candidates are {}",
            setting("key", &[&best.path]),
            names.join(", ")
        )
    }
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

/// The column that a Shopify export's rows are grouped by.
pub fn shopify_handle(columns: &[String]) -> Option<&String> {
    let find = |names: &[&str]| {
        columns.iter().find(|column| names.iter().any(|name| name.eq_ignore_ascii_case(column)))
    };
    find(&["Option1 Value", "Variant SKU", "Variant Price", "Image Src"]).and(find(&["Handle", "URL handle"]))
}
