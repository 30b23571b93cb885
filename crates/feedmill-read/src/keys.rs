//! Chooses the key from a sample of records.

use std::collections::{HashMap, HashSet};

use feedmill_model::{Code, Error};

use crate::Result;
use crate::error::excerpt;
use crate::tree::{Tree, Value};

/// The usual names of id fields, likeliest first. They are matched without regard to letter case,
/// punctuation, `@` or a namespace prefix.
pub const ID_NAMES: [&str; 32] = [
    "id",
    "unique_id",
    "item_id",
    "aw_product_id",
    "offer_id",
    "product_id",
    "sku",
    "sku_id",
    "uid",
    "uuid",
    "guid",
    "article_id",
    "listing_id",
    "product_sku",
    "item_sku",
    "variant_id",
    "product_code",
    "item_code",
    "item_number",
    "item_no",
    "article_number",
    "artikelnummer",
    "artikelnr",
    "product_number",
    "identifier",
    "reference",
    "referencenumber",
    "code",
    "kod",
    "артикул",
    "handle",
    "loc",
];
/// This many of the first `ID_NAMES` always mean a record's own id, so their values need not be unique.
const SURE_NAMES: usize = 3;
/// A name that contains one of these, such as `category_id`, identifies something other than the record.
const OTHER_THINGS: [&str; 18] = [
    "categor",
    "group",
    "parent",
    "merchant",
    "shop",
    "store",
    "seller",
    "vendor",
    "supplier",
    "brand",
    "manufactur",
    "feed",
    "currency",
    "tax",
    "user",
    "type",
    "delivery",
    "image",
];

/// A name without its prefix, letter case and punctuation.
pub fn letters(name: &str) -> impl Iterator<Item = char> {
    let local = name.rsplit(':').next().unwrap_or(name);
    local.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
}

fn rank(name: &str) -> Option<usize> {
    let own: String = letters(name).collect();
    ID_NAMES.iter().position(|known| known.chars().filter(|c| *c != '_').eq(own.chars()))
}

/// Whether the name is like `hotel_id` or `hotelId`.
fn ends_in_id(name: &str) -> bool {
    let lower = name.to_lowercase();
    let is_id = ["_id", "-id", " id"].iter().any(|ending| lower.ends_with(ending))
        || name
            .strip_suffix("Id")
            .or(name.strip_suffix("ID"))
            .is_some_and(|rest| rest.ends_with(char::is_lowercase));
    is_id && !OTHER_THINGS.iter().any(|thing| lower.contains(thing))
}

pub fn is_id_name(name: &str) -> bool {
    rank(name).is_some() || ends_in_id(name)
}

struct Column<'a> {
    name: &'a str,
    filled: usize,
    values: HashSet<&'a str>,
}

/// How many records of a sample have each field, and how many distinct values it takes.
pub struct FieldStats<'a> {
    columns: Vec<Column<'a>>,
    records: usize,
    /// The path to the fields, if each record only wraps the object that has them.
    wrapper: String,
}

impl<'a> FieldStats<'a> {
    pub fn new(tree: &'a Tree, records: &[Value]) -> FieldStats<'a> {
        if let Some((name, inner)) = unwrapped(tree, records) {
            let stats = FieldStats::new(tree, &inner);
            return FieldStats { wrapper: format!("{name}/{}", stats.wrapper), ..stats };
        }
        let (mut columns, mut indexes) = (Vec::new(), HashMap::new());
        for (name, value) in records.iter().flat_map(|record| tree.fields(*record)) {
            let Some(text) = tree.text_of(value) else { continue };
            let index = *indexes.entry(name).or_insert_with(|| {
                columns.push(Column { name, filled: 0, values: HashSet::new() });
                columns.len() - 1
            });
            columns[index].filled += 1;
            columns[index].values.insert(text);
        }
        FieldStats { columns, records: records.len(), wrapper: String::new() }
    }

    /// The fields that at least half of the records have.
    fn usual(&self) -> impl Iterator<Item = &Column<'a>> {
        self.columns.iter().filter(|column| column.filled * 2 >= self.records)
    }

    fn path(&self, column: &Column) -> String {
        format!("{}{}", self.wrapper, column.name)
    }

    fn is_unique(&self, column: &Column) -> bool {
        column.values.len() == self.records
    }

    /// Whether RSS or Atom is only the wrapping of a product feed.
    pub fn has_products(&self) -> bool {
        let has = |test: &dyn Fn(&str) -> bool| self.usual().any(|column| test(column.name));
        let is_price = |name: &str| name.eq_ignore_ascii_case("price") || name == "g:price";
        has(&|name| name == "g:id") || has(&is_price) && has(&|name| name != "guid" && rank(name).is_some())
    }

    /// Chooses the key, and returns it with the reason.
    pub fn key(&self) -> Result<(String, &'static str)> {
        let mut listed: Vec<_> =
            self.usual().filter_map(|column| Some((rank(column.name)?, column))).collect();
        // Ties are settled by name, so that the order of the fields plays no part.
        listed.sort_by_key(|(rank, column)| {
            (*rank, column.name != "g:id", column.name.starts_with('@'), column.name)
        });
        let first = |test: &dyn Fn(usize, &Column) -> bool| {
            listed.iter().find(|(rank, column)| test(*rank, column)).map(|(_, column)| *column)
        };
        let varies = |column: &Column| column.values.len() * 2 > column.filled;
        let usual = first(&|rank, column| rank < SURE_NAMES && varies(column))
            .or_else(|| first(&|_, column| self.is_unique(column)))
            .or_else(|| first(&|_, column| varies(column)));
        if let Some(column) = usual {
            return Ok((self.path(column), "it is a usual name for an id"));
        }
        let is_own_id =
            |column: &&Column| ends_in_id(column.name) && column.values.len() * 10 >= self.records * 9;
        if let Some(column) = self.columns.iter().find(is_own_id) {
            return Ok((self.path(column), "its name ends in id, and its values differ"));
        }
        match first(&|_, column| column.values.len() * 10 > column.filled) {
            Some(column) => Ok((self.path(column), "it is a usual name for an id, though its values repeat")),
            None => Err(Error::new(Code::KeyMissing, "no field is clearly the key").hint(self.hint())),
        }
    }

    /// Names the fields that could be the key.
    pub fn hint(&self) -> String {
        let mut columns: Vec<_> =
            self.usual().filter(|column| column.values.len() * 2 > column.filled).collect();
        columns.sort_by_key(|column| (!is_id_name(column.name), std::cmp::Reverse(column.values.len())));
        let names: Vec<_> =
            columns.iter().take(6).map(|column| format!("`{}`", excerpt(&self.path(column)))).collect();
        match names.is_empty() {
            true => "set `key` to the field, or the fields, that tell records apart".to_owned(),
            false => format!("set `key` (--key); the candidates are {}", names.join(", ")),
        }
    }
}

/// If every record only wraps one object, returns that object's name and its value in each record. A GraphQL
/// `cursor` beside the object is ignored.
fn unwrapped<'a>(tree: &'a Tree, records: &[Value]) -> Option<(&'a str, Vec<Value>)> {
    let fields = |record: &Value| tree.fields(*record).filter(|(name, _)| *name != "cursor");
    let (name, _) = fields(records.first()?).next()?;
    let inner = |record: &Value| {
        let value = tree.get(*record, name);
        (matches!(value, Value::Object(_)) && tree.text_of(value).is_none() && fields(record).count() == 1)
            .then_some(value)
    };
    Some((name, records.iter().map(inner).collect::<Option<_>>()?))
}

/// The column that a Shopify export's rows are grouped by.
pub fn shopify_handle(columns: &[String]) -> Option<&String> {
    let find = |names: &[&str]| {
        columns.iter().find(|column| names.iter().any(|name| name.eq_ignore_ascii_case(column)))
    };
    find(&["Option1 Value", "Variant SKU", "Variant Price", "Image Src"]).and(find(&["Handle", "URL handle"]))
}
