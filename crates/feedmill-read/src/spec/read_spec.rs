//! A feed's reading settings, checked once and put in the form that the readers use.

use std::sync::Arc;

use encoding_rs::Encoding;
use feedmill_model::{
    Error, FilePattern, Format, Identity, Mode, Names, Pages, Paths, SaleClock, Settings, Time,
};
use feedmill_shape::{Shape, eq_ignore_case};

use super::address::link_base;
use super::encoding_label::encoding_named;
use super::limits::Limits;
use super::record_path::{agree, starts_with_any};
use crate::Result;

/// The highest `max_record_size`. Offsets within a record are 32 bits wide, and repairs may lengthen it.
const MAX_RECORD_BYTES: u64 = 256 << 20;
/// The highest `max_depth`. Records are written recursively, on threads with ordinary stacks.
const MAX_DEPTH: u64 = 1000;

/// The settings that decide how a feed is read. Whatever they leave open is detected.
///
/// The default is that of a feed with no settings.
#[derive(Clone, Debug)]
pub struct ReadSpec {
    pub(crate) format: Option<Format>,
    pub(crate) encoding: Option<&'static Encoding>,
    pub(crate) delimiter: Option<u8>,
    /// `None` means that cells are never quoted. Unlike the other settings, the quote is not detected.
    pub(crate) quote: Option<u8>,
    pub(crate) skip_rows: Option<u64>,
    pub(crate) columns: Option<Names>,
    pub(crate) record: Option<Paths>,
    pub(crate) sheet: Option<Names>,
    /// The `limit` in the URL's query, by which a full page of Shopify's `products.json` is told.
    pub(crate) page_size: Option<u64>,
    /// Whether `pages = "none"` says that a reply is the whole feed, whatever it says itself.
    pub(crate) is_one_page: bool,
    /// The source's address as a base for links, if it is an HTTP one.
    pub(crate) address: Option<url::Url>,
    /// Which files to read if the body is a zip archive.
    pub(crate) files: Option<FilePattern>,
    pub(crate) key: Option<Names>,
    pub(crate) mode: Option<Mode>,
    pub(crate) group_rows: Option<bool>,
    pub(crate) expand_key: Option<Names>,
    pub(crate) shape: Arc<Shape>,
    /// The same shape for records that are merged before `where` and `required` see them, if the feed's are.
    pub(crate) deferring_shape: Option<Arc<Shape>>,
    pub(crate) limits: Limits,
    pub(crate) max_decoded_size: u64,
    pub(crate) max_records: u64,
    /// The time at which sales are judged, and what earlier scans know of their dates.
    pub(crate) now: Time,
    pub(crate) sales: SaleClock,
}

impl Default for ReadSpec {
    fn default() -> Self {
        ReadSpec::resolve(&Settings::default()).expect("the default settings are valid")
    }
}

impl ReadSpec {
    /// Checks the reading settings, and returns every error in them if there is any.
    pub fn resolve(settings: &Settings) -> Result<ReadSpec, Vec<Error>> {
        let mut errors = Vec::new();
        let encoding = collect_error(encoding(settings), &mut errors);
        let shape = Shape::compile(settings).map_err(|more| errors.extend(more)).unwrap_or_default();
        let product_filter = settings.r#where.as_ref().filter(|_| shape.is_product);
        errors.extend(product_filter.and_then(|filter| feedmill_shape::check_filter(filter).err()));
        let delimiter = collect_error(delimiter(settings), &mut errors);
        let quote = collect_error(quote(settings), &mut errors);
        if delimiter.is_some() && delimiter == quote {
            errors.push(Error::bad_setting(
                "delimiter",
                "it is also the quote",
                "use two different characters",
            ));
        }
        check_names(settings, &mut errors);
        check_limits(settings, &mut errors);
        if !errors.is_empty() {
            return Err(errors);
        }
        Ok(ReadSpec {
            format: settings.format,
            encoding,
            delimiter,
            quote,
            skip_rows: settings.skip_rows,
            columns: settings.columns.clone(),
            record: settings.record.clone(),
            sheet: settings.sheet.clone(),
            page_size: settings
                .url()
                .expose()
                .split(['?', '&'])
                .find_map(|it| it.strip_prefix("limit=")?.parse().ok()),
            is_one_page: settings.pages == Some(Pages::None),
            address: link_base(settings.url()),
            files: FilePattern::new(settings),
            key: settings.key.clone(),
            mode: settings.mode,
            group_rows: settings.group_rows,
            expand_key: settings.expand_key.clone(),
            shape: Arc::new(shape),
            deferring_shape: None,
            limits: Limits::new(settings),
            max_decoded_size: settings.max_decoded_size(),
            max_records: settings.max_records(),
            now: Time(0),
            sales: SaleClock::default(),
        })
    }

    /// The settings for reading at this time, which decides whether a sale runs.
    #[must_use]
    pub fn at(&self, now: Time, sales: SaleClock) -> ReadSpec {
        ReadSpec { now, sales, ..self.clone() }
    }

    /// The settings for a feed whose records are merged with other inputs before `where` and `required` see them.
    #[must_use]
    pub fn deferring_tests(&self) -> ReadSpec {
        let deferring_shape = self.shape.has_tests().then(|| Arc::new(self.shape.deferring_tests()));
        ReadSpec { deferring_shape, ..self.clone() }
    }

    /// The shape whose tests wait for the merge, if any do. Those of a record of several rows are about each row, and
    /// so cannot wait.
    pub fn deferring_shape(&self, identity: &Identity) -> Option<&Arc<Shape>> {
        let has_rows = identity.group_rows && !self.may_expand();
        self.deferring_shape.as_ref().filter(|_| !has_rows)
    }

    /// The rules that reshape the records.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    pub(crate) fn expand(&self) -> Option<String> {
        self.shape.expand.as_ref().map(|expand| expand.field().name().to_owned())
    }

    /// Whether one raw record may give several.
    pub fn may_expand(&self) -> bool {
        self.shape.expand.is_some() || self.shape.is_product
    }

    /// Whether records must be parsed with [`Parser::start`](crate::Parser::start), and may count as absent.
    pub fn may_expand_or_drop(&self) -> bool {
        self.shape.changes_count() || self.shape.is_product
    }

    /// The key's fields, if they are set or stored.
    pub(crate) fn known_key<'a>(&'a self, stored: Option<&'a Identity>) -> &'a [String] {
        let set = self.key.as_ref().map(|names| &names.0);
        set.or(stored.map(|stored| &stored.key)).map_or(&[], Vec::as_slice)
    }

    /// Whether these settings name another key, record or `expand` than the feed's stored identity has.
    pub fn changes_identity(&self, stored: &Identity) -> bool {
        let is_same_key = |names: &[String]| are_same_names(names, &stored.key);
        let expand: Vec<_> = self.expand().into_iter().collect();
        let is_other_item_key =
            |set: &Names| !stored.expand_key.is_empty() && !are_same_names(&set.0, &stored.expand_key);
        if !are_same_names(&expand, stored.expand.as_slice())
            || self.expand_key.as_ref().is_some_and(is_other_item_key)
        {
            return true;
        }
        // Rows and the items of a JSON array have no path, and a `record` does not apply to them unless it leads
        // into those items.
        let is_other_record =
            |set: &Paths| stored.record.as_ref().map_or(starts_with_any(set), |it| !agree(set, it));
        self.key.as_ref().is_some_and(|names| !is_same_key(&names.0))
            || self.record.as_ref().is_some_and(is_other_record)
    }
}

/// Whether two lists name the same fields in the same order.
pub(crate) fn are_same_names(a: &[String], b: &[String]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| eq_ignore_case(a.trim(), b.trim()))
}

/// Treats a wrong setting as one that is not set, so that the others can still be checked.
fn collect_error<T>(setting: Result<Option<T>>, errors: &mut Vec<Error>) -> Option<T> {
    setting.unwrap_or_else(|error| {
        errors.push(error);
        None
    })
}

fn check_names(settings: &Settings, errors: &mut Vec<Error>) {
    let is_blank = |name: &String| name.trim().is_empty();
    let lacks_name = |names: &Names| names.0.is_empty() || names.0.iter().any(is_blank);
    let has_no_step = |path: &String| path.trim_matches(['/', ' ']).is_empty();
    let unnamed = [
        (
            "record",
            settings
                .record
                .as_ref()
                .is_some_and(|paths| paths.0.is_empty() || paths.0.iter().any(has_no_step)),
        ),
        ("sheet", settings.sheet.as_ref().is_some_and(lacks_name)),
        ("key", settings.key.as_ref().is_some_and(lacks_name)),
        ("columns", settings.columns.as_ref().is_some_and(|names| names.0.is_empty())),
        ("expand", settings.expand.as_ref().is_some_and(has_no_step)),
        ("expand_key", settings.expand_key.as_ref().is_some_and(lacks_name)),
    ];
    for (name, _) in unnamed.into_iter().filter(|(_, is_wrong)| *is_wrong) {
        errors.push(Error::bad_setting(name, "a name is empty", "name a field, or leave the setting out"));
    }
}

fn check_limits(settings: &Settings, errors: &mut Vec<Error>) {
    let limits = [
        ("max_decoded_size", settings.max_decoded_size(), u64::MAX),
        ("max_records", settings.max_records(), 1 << 30),
        ("max_record_size", settings.max_record_size(), MAX_RECORD_BYTES),
        ("max_depth", settings.max_depth(), MAX_DEPTH),
        ("max_fields", settings.max_fields(), u64::MAX),
    ];
    for (name, value, max) in limits {
        if value == 0 {
            errors.push(Error::bad_setting(name, "it is 0", "leave it out to get the default"));
        } else if value > max {
            errors.push(Error::bad_setting(name, &format!("it is above {max}"), "lower it"));
        }
    }
}

fn encoding(settings: &Settings) -> Result<Option<&'static Encoding>> {
    let Some(label) = &settings.encoding else { return Ok(None) };
    let hint = "use a label such as utf-8, utf-16le, windows-1253 or gb18030";
    encoding_named(label)
        .map(Some)
        .ok_or_else(|| Error::bad_setting("encoding", &format!("{label:?} is unknown"), hint))
}

fn delimiter(settings: &Settings) -> Result<Option<u8>> {
    match settings.delimiter.as_deref() {
        None => Ok(None),
        Some("tab" | "\\t") => Ok(Some(b'\t')),
        Some(text) => character("delimiter", text, "use a character such as \";\", or \"tab\"").map(Some),
    }
}

fn quote(settings: &Settings) -> Result<Option<u8>> {
    match settings.quote.as_deref() {
        None => Ok(Some(b'"')),
        Some("none") => Ok(None),
        Some(text) => character("quote", text, "use a character such as \"'\", or \"none\"").map(Some),
    }
}

fn character(name: &str, text: &str, hint: &str) -> Result<u8> {
    match text.as_bytes() {
        [byte] if !matches!(byte, b'\r' | b'\n') => Ok(*byte),
        _ => Err(Error::bad_setting(name, &format!("{text:?} is not one ASCII character"), hint)),
    }
}
