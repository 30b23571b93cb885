//! From a raw record to its key and its canonical JSON.

pub mod field;
mod flaw;
mod number;
pub mod shape;
pub mod tree;
mod write;

use std::hash::{Hash, Hasher};
use std::ops::Range;

use feedmill_model::{Code, Error, Identity};
pub use field::same_but_case;
pub use flaw::{Flaw, Flaws};
use twox_hash::XxHash3_64;

use self::field::Field;
use self::shape::Shape;
use self::tree::{Span, Tree, Value};
use crate::limits::Limits;
use crate::news::{self, Traits};
use crate::xml::names::Scope;
use crate::{READER_VERSION, ReadSpec, Result, csv, json, xml};

/// Stands between the rows of a grouped raw record. UTF-8 never has this byte.
pub const ROW_SEPARATOR: u8 = 0xff;

#[derive(Clone, Debug, Default, Hash)]
pub enum Syntax {
    Xml(Scope),
    Csv(csv::Table),
    #[default]
    Json,
}

/// Everything besides its bytes that decides how a record reads.
#[derive(Clone, Debug, Default)]
pub struct Recipe {
    syntax: Syntax,
    limits: Limits,
    key: Vec<Field>,
    group_rows: bool,
    is_news: bool,
    shape: Shape,
    key_column: Option<usize>,
    fingerprint: u64,
}

impl Recipe {
    /// For looking at records whose key is not known yet.
    pub(crate) fn bare(syntax: Syntax, limits: Limits) -> Recipe {
        Recipe { syntax, limits, ..Recipe::default() }
    }

    pub(crate) fn new(syntax: Syntax, spec: &ReadSpec, identity: &Identity, is_news: bool) -> Recipe {
        let key = identity.key.iter().map(|name| Field::new(name)).collect();
        let (limits, shape, group_rows) = (spec.limits, spec.shape.clone(), identity.group_rows);
        Recipe { limits, key, group_rows, is_news, shape, ..Recipe::default() }.with_syntax(syntax)
    }

    pub(crate) fn with_syntax(mut self, syntax: Syntax) -> Recipe {
        self.key_column = match (&syntax, &self.key[..]) {
            (Syntax::Csv(table), [key]) => {
                let find = |is_same: fn(&str, &str) -> bool| {
                    table.columns.iter().position(|column| is_same(column, key.name()))
                };
                find(str::eq).or_else(|| find(same_but_case))
            }
            _ => None,
        };
        let mut hasher = XxHash3_64::with_seed(READER_VERSION.into());
        (&syntax, self.limits, &self.key, self.group_rows, self.is_news, &self.shape).hash(&mut hasher);
        Recipe { syntax, fingerprint: hasher.finish(), ..self }
    }

    pub(crate) fn syntax(&self) -> &Syntax {
        &self.syntax
    }

    /// Equal bytes give equal records as long as this is equal.
    pub fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    /// The other cells that may be a long row's key, since a stray delimiter before the key pushes it right.
    pub fn shifted_keys(&self, raw: &[u8]) -> Vec<String> {
        let (Syntax::Csv(table), Some(column)) = (&self.syntax, self.key_column.filter(|column| *column > 0))
        else {
            return Vec::new();
        };
        let row = raw.split(|byte| *byte == ROW_SEPARATOR).next().unwrap_or_default();
        let surplus = table.dialect.width(row).saturating_sub(table.width).min(self.limits.fields);
        let mut parser = csv::parse::Parser::default();
        let cells = parser.cells(row, table.dialect, column + 1 + surplus, &mut Flaws::default());
        cells.skip(column + 1).map(|cell| cell.trim().to_owned()).collect()
    }

    /// The key of a record without flaws, found faster than by parsing it. None leaves it to the parser.
    pub fn skim<'a>(&self, raw: &'a [u8]) -> Option<&'a str> {
        if self.shape.may_add_flaws() || self.group_rows && raw.contains(&ROW_SEPARATOR) {
            return None;
        }
        match (&self.syntax, &self.key[..]) {
            (Syntax::Xml(scope), [key]) => xml::skim::key(raw, key.name(), scope, &self.limits),
            (Syntax::Csv(table), _) => csv::parse::skim(raw, table, self.key_column?),
            _ => None,
        }
    }
}

/// Where a parser writes.
#[derive(Default)]
pub struct Output {
    pub keys: String,
    pub bodies: Vec<u8>,
}

impl Output {
    pub fn clear(&mut self) {
        self.keys.clear();
        self.bodies.clear();
    }

    pub fn key(&self, record: &Record) -> &str {
        &self.keys[record.key.clone()]
    }

    /// The record as compact JSON. In a news feed, a line end and the `entry` object follow.
    pub fn body(&self, record: &Record) -> &[u8] {
        &self.bodies[record.body.clone()]
    }
}

/// A record in an [`Output`]. Its key is empty if it has none.
#[derive(Clone, Debug, Default)]
pub struct Record {
    key: Range<usize>,
    body: Range<usize>,
    pub flaws: Flaws,
    /// Only in a news feed.
    pub traits: Option<Box<Traits>>,
}

/// Holds only buffers, and serves any recipe.
#[derive(Default)]
pub struct Parser {
    pub(crate) tree: Tree,
    xml: xml::parse::Parser,
    csv: csv::parse::Parser,
    writer: write::Writer,
}

impl Parser {
    pub fn parse(&mut self, recipe: &Recipe, raw: &[u8], out: &mut Output) -> Result<Record> {
        let (key_start, body_start) = (out.keys.len(), out.bodies.len());
        let (mut flaws, mut entry, mut traits) = (Flaws::default(), None, None);
        self.tree.clear();
        let mut record = Value::Empty;
        let row_ends = memchr::memchr_iter(ROW_SEPARATOR, if recipe.group_rows { raw } else { &[] });
        let mut start = 0;
        for end in row_ends.chain([raw.len()]) {
            record = self.build(recipe, &raw[start..end], &mut flaws)?;
            if start == 0 {
                write_key(&recipe.key, &self.tree, record, &mut out.keys, &mut flaws);
            }
            if start == 0 && recipe.is_news {
                let read = news::Entry::new(&self.tree, record);
                if recipe.key.is_empty() {
                    out.keys.push_str(&read.key());
                }
                traits = Some(Box::new(read.traits(&out.keys[key_start..])));
                entry = serde_json::to_vec(&read).ok();
            }
            record = recipe.shape.apply(&mut self.tree, record, &mut flaws);
            if recipe.group_rows {
                self.tree.push(Span::default(), record);
            }
            start = end + 1;
        }
        if recipe.group_rows {
            let (name, rows) = (self.tree.add_text("rows"), self.tree.list(0));
            self.tree.push(name, rows);
            record = self.tree.object(0);
        }
        if let Value::Text(_) = record {
            let name = self.tree.add_text(tree::TEXT);
            self.tree.push(name, record);
            record = self.tree.object(0);
        }
        match record {
            Value::Object(_) => self.writer.write(&self.tree, record, &mut out.bodies),
            _ => out.bodies.extend(b"{}"),
        }
        if let Some(entry) = entry {
            out.bodies.push(b'\n');
            out.bodies.extend(entry);
        }
        Ok(Record { key: key_start..out.keys.len(), body: body_start..out.bodies.len(), flaws, traits })
    }

    /// Adds one raw record to the tree, as the source has it.
    pub(crate) fn build(&mut self, recipe: &Recipe, raw: &[u8], flaws: &mut Flaws) -> Result<Value> {
        let text = || {
            simdutf8::basic::from_utf8(raw).map_err(|_| Error::new(Code::Internal, "a record is not UTF-8"))
        };
        match &recipe.syntax {
            Syntax::Xml(scope) => self.xml.parse(text()?, scope, &recipe.limits, &mut self.tree, flaws),
            Syntax::Csv(table) => Ok(self.csv.parse(text()?, table, &mut self.tree, flaws)),
            Syntax::Json => json::parse::parse(text()?, &recipe.limits, &mut self.tree, flaws),
        }
    }
}

fn write_key(fields: &[Field], tree: &Tree, record: Value, out: &mut String, flaws: &mut Flaws) {
    if let [field] = fields {
        return out.push_str(field.text(tree, record).unwrap_or_default());
    }
    let (start, mut present) = (out.len(), 0);
    for (index, field) in fields.iter().enumerate() {
        out.push_str(if index > 0 { "|" } else { "" });
        let Some(part) = field.text(tree, record) else { continue };
        present += 1;
        for character in part.chars() {
            out.push_str(if matches!(character, '|' | '\\') { "\\" } else { "" });
            out.push(character);
        }
    }
    if present == 0 {
        out.truncate(start);
    } else if present < fields.len() {
        flaws.add(Flaw::PartialKey);
    }
}
