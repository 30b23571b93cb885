//! The options that a raw record is parsed with, and their fingerprint.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use feedmill_model::{Error, Fix, Hint, Identity};
use feedmill_shape::{Field, ProblemSet, ProductMap, Shape, eq_ignore_case};
use twox_hash::XxHash3_64;

use super::key::{is_dash, is_usable};
use super::name_check::NameCheck;
use crate::bytes::coding::MAX_UTF8_GROWTH;
use crate::error::too_many_expanded;
use crate::formats::rows::VariantColumns;
use crate::formats::xml::namespaces::Scope;
use crate::formats::{csv, json, xml};
use crate::spec::limits::Limits;
use crate::vocabulary::{self, Role};
use crate::{READER_VERSION, ReadSpec};

/// A record is held as it is repaired, in the tree, and as JSON.
const PARSER_COPIES: usize = 3;
/// A field's place in the tree and in the lists that build it.
const BYTES_PER_PARSED_FIELD: usize = 80;
/// Separates the rows of a grouped raw record. This byte never occurs in UTF-8.
pub const ROW_SEPARATOR: u8 = 0xff;

/// The format of a raw record, with the namespaces or columns that are needed to parse it.
#[derive(Clone, Debug, Default, Hash)]
pub enum Syntax {
    Xml(Scope),
    Csv(csv::Table),
    #[default]
    Json,
}

impl Syntax {
    pub fn variants(&self) -> Option<&VariantColumns> {
        if let Syntax::Csv(table) = self { table.variants.as_deref() } else { None }
    }

    /// Whether a raw record is a row that may be followed by the row of its parent.
    pub fn has_parents(&self) -> bool {
        self.variants().is_some_and(|columns| columns.parent.is_some())
    }

    /// The most bytes that a record's JSON has for field names that its raw bytes lack.
    pub fn name_bytes(&self) -> usize {
        let Syntax::Csv(table) = self else { return 0 };
        let mut names = Vec::new();
        table.columns.iter().for_each(|name| json::write_string(name, &mut names));
        names.len() + 4 * table.columns.len()
    }

    /// About how many fields a raw record has, without parsing it.
    pub fn likely_fields(&self, raw: &[u8]) -> usize {
        match self {
            Syntax::Xml(_) => memchr::memchr2_iter(b'/', b'=', raw).count(),
            Syntax::Csv(table) => table.columns.len(),
            Syntax::Json => memchr::memchr3_iter(b',', b'[', b'{', raw).count(),
        }
    }
}

/// The most bytes of JSON that one raw byte can become, apart from column names.
const MAX_GROWTH: usize = 8;

/// Everything besides its bytes that decides how a record is parsed.
#[derive(Clone, Debug, Default)]
pub struct ParseOptions {
    pub(super) syntax: Syntax,
    pub(super) limits: Limits,
    /// It is no part of the fingerprint, since it changes no record.
    max_records: u64,
    pub(super) key: Vec<Field>,
    pub(super) group_rows: bool,
    pub(super) is_news: bool,
    /// What the links of a news feed's entries are relative to. It is no part of the fingerprint, since a redirect may
    /// lead somewhere new each time.
    pub(crate) base: Option<Arc<url::Url>>,
    pub(super) shape: Arc<Shape>,
    pub(crate) product_map: Option<Arc<ProductMap>>,
    pub(super) expand_key: Vec<Field>,
    /// The index of the key's column, for a CSV feed whose key is one field.
    key_column: Option<usize>,
    /// Whether a record that is a member of a JSON object loses its name, because the key is another field.
    pub(super) drops_member_name: bool,
    /// How many of the key's leading fields a record should have.
    pub(super) needed_key_parts: usize,
    pub(super) names: Option<Arc<NameCheck>>,
    /// The syntax's `name_bytes`, which is too slow to compute for each record.
    name_bytes: usize,
    fingerprint: u64,
}

impl ParseOptions {
    /// Options without a key or any reshaping, for parsing a sample during detection.
    pub(crate) fn bare(syntax: Syntax, limits: Limits) -> ParseOptions {
        ParseOptions { syntax, limits, ..ParseOptions::default() }
    }

    pub(crate) fn new(
        syntax: Syntax,
        spec: &ReadSpec,
        identity: &Identity,
        is_news: bool,
        names: Option<Arc<NameCheck>>,
    ) -> ParseOptions {
        let key = identity.key.iter().map(|name| Field::new(name)).collect();
        let limits = spec.limits;
        let shape = spec.deferring_shape(identity).unwrap_or(&spec.shape).clone();
        let group_rows = identity.group_rows;
        let drops_member_name =
            !identity.key.iter().any(|name| eq_ignore_case(name.trim(), json::MEMBER_NAME));
        let optional =
            identity.key.iter().skip(1).rev().take_while(|name| vocabulary::is(name, Role::OptionalKeyPart));
        let needed_key_parts = identity.key.len() - optional.count();
        ParseOptions {
            limits,
            max_records: spec.max_records,
            key,
            group_rows,
            is_news,
            shape,
            product_map: identity
                .mapping
                .as_deref()
                .map(|it| Arc::new(ProductMap::new(it, spec.now, spec.sales))),
            expand_key: identity.expand_key.iter().map(|name| Field::new(name)).collect(),
            drops_member_name,
            needed_key_parts,
            names,
            ..ParseOptions::default()
        }
        .with_syntax(syntax)
    }

    pub(crate) fn with_syntax(mut self, syntax: Syntax) -> ParseOptions {
        self.key_column = match (&syntax, &self.key[..]) {
            (Syntax::Csv(table), [key]) => {
                let find = |is_same: fn(&str, &str) -> bool| {
                    table.columns.iter().position(|column| is_same(column, key.name()))
                };
                find(str::eq).or_else(|| find(eq_ignore_case))
            }
            _ => None,
        };
        // Stored raw hashes depend on this order, and on the derived `Hash` of each part.
        let mut hasher = XxHash3_64::with_seed(READER_VERSION.into());
        (&syntax, self.limits, &self.key, self.group_rows, self.is_news, &self.expand_key).hash(&mut hasher);
        (self.shape.fingerprint, self.product_map.as_ref().map(|map| map.fingerprint)).hash(&mut hasher);
        ParseOptions { name_bytes: syntax.name_bytes(), syntax, fingerprint: hasher.finish(), ..self }
    }

    /// Whether a raw record may give several records.
    pub fn expands(&self) -> bool {
        self.shape.expand.is_some()
    }

    /// Fails if a feed that has been expanded to this many records has too many. The reader counts only raw records.
    pub fn check_expanded(&self, records: u64) -> Result<(), Error> {
        if records > self.max_records { Err(too_many_expanded(self.max_records)) } else { Ok(()) }
    }

    pub(crate) fn pattern_memory(&self) -> usize {
        self.shape.pattern_memory
    }

    /// The key's field, if it has just one and each row is a record.
    pub(crate) fn only_key(&self) -> Option<&str> {
        if let ([key], false) = (&self.key[..], self.group_rows) { Some(key.name()) } else { None }
    }

    /// How to keep the records that repeat a key. Only exact copies count as repeats among a news feed's entries.
    pub fn duplicate_hint(&self) -> Option<Hint> {
        let setting = if self.expands() { "`key` or `expand_key`" } else { "`key`" };
        let can_group = matches!(self.syntax, Syntax::Csv(_)) && !self.group_rows;
        let fixes = Vec::from_iter(can_group.then(|| Fix::new("group_rows", true)));
        let grouping = String::from_iter(
            fixes.iter().map(|fix| format!("; to make one record of such rows, set {fix}")),
        );
        let text = format!(
            "if they differ, set {setting} to what tells them apart, and `rekey = true` if the feed was scanned \
             before; `feedmill inspect URL` shows the key that a new feed would get{grouping}"
        );
        (!self.key.is_empty()).then_some(Hint { text, fixes })
    }

    pub(crate) fn is_news(&self) -> bool {
        self.is_news
    }

    pub(crate) fn syntax(&self) -> &Syntax {
        &self.syntax
    }

    /// About how large the JSON of a raw record is at most.
    #[inline]
    pub(crate) fn written_bytes(&self, raw: &[u8]) -> usize {
        let others = if self.group_rows { memchr::memchr_iter(ROW_SEPARATOR, raw).count() } else { 0 };
        // A group is given up at the first row that passes the limit.
        let (copies, added) = self.shape.growth;
        raw.len() * copies.max(1)
            + added
            + self.name_bytes
            + others.saturating_mul(self.name_bytes + added).min(self.limits.size)
    }

    /// About how much memory a parser needs for a raw record.
    pub(crate) fn parser_memory(&self, raw: &[u8]) -> usize {
        PARSER_COPIES * raw.len()
            + self.name_bytes
            + BYTES_PER_PARSED_FIELD * self.syntax.likely_fields(raw).min(self.limits.fields)
    }

    /// A hash of these options. Equal raw bytes give equal records as long as it is equal.
    pub fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    /// Whether a raw record ends where it does whatever text follows, so that it may be predicted. The end of a row
    /// with unusual quotes depends on the next rows.
    pub fn is_self_contained(&self, raw: &[u8]) -> bool {
        match &self.syntax {
            Syntax::Csv(table) => csv::split::is_standard_row(raw, table.dialect),
            Syntax::Xml(_) | Syntax::Json => true,
        }
    }

    /// The other cells that may hold the key of a row with too many cells. A stray delimiter before the key
    /// shifts it to the right.
    pub fn shifted_keys(&self, raw: &[u8]) -> Vec<String> {
        let (Syntax::Csv(table), Some(column)) = (&self.syntax, self.key_column.filter(|column| *column > 0))
        else {
            return Vec::new();
        };
        let row = raw.split(|byte| *byte == ROW_SEPARATOR).next().unwrap_or_default();
        let surplus = table.dialect.width(row).saturating_sub(table.width).min(self.limits.fields);
        let mut parser = csv::parse::Parser::default();
        let cells = parser.cells(row, table.dialect, column + 1 + surplus, &mut ProblemSet::default());
        cells.skip(column + 1).map(|cell| cell.trim().to_owned()).collect()
    }

    /// Finds a record's key without parsing it. Returns `None` if the record has a problem or is unusual in
    /// any way, and must then be parsed. So one whose key it finds is self-contained.
    pub fn extract_key<'a>(&self, raw: &'a [u8]) -> Option<&'a str> {
        self.find_key(raw, true)
    }

    /// Whether a raw record has this `key`, which another record has, as far as a glance shows.
    #[inline]
    pub(crate) fn plainly_has_key(&self, raw: &[u8], key: &str) -> bool {
        let Syntax::Csv(table) = &self.syntax else { return false };
        self.key_column == Some(0) && csv::parse::starts_with_cell(raw, key, table.dialect)
    }

    /// Like `extract_key`. Unless the record `is_utf8`, it is still in a code page.
    pub(crate) fn find_key<'a>(&self, raw: &'a [u8], is_utf8: bool) -> Option<&'a str> {
        if self.shape.may_add_problems() { None } else { self.unshaped_key(raw, is_utf8) }
    }

    /// The same, whatever problems the shape may add.
    pub(crate) fn unshaped_key<'a>(&self, raw: &'a [u8], is_utf8: bool) -> Option<&'a str> {
        let length = if is_utf8 { raw.len() } else { MAX_UTF8_GROWTH * raw.len() };
        let may_be_too_large = (length + 2) * MAX_GROWTH + self.name_bytes > self.limits.size;
        let may_be_group = self.group_rows || self.syntax.has_parents();
        if may_be_too_large || may_be_group && memchr::memchr(ROW_SEPARATOR, raw).is_some() {
            return None;
        }
        let key = match (&self.syntax, &self.key[..]) {
            (Syntax::Csv(table), _) => csv::parse::extract_key(raw, table, self.key_column?, is_utf8),
            _ if !is_utf8 => None,
            (Syntax::Xml(scope), [key]) => xml::key::extract_key(raw, key.name(), scope, &self.limits),
            (Syntax::Json, [key]) => json::key::extract_key(raw, key.name(), &self.limits),
            _ => None,
        };
        key.filter(|key| is_usable(key) && !is_dash(key))
    }
}
