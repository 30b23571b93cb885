//! Looks in what surrounds a feed's records for signs of further pages.

use feedmill_model::{Code, Error, Fix, Hint, Mode, Problem, clip, hint};
use feedmill_shape::{Tree, Value, fold};
use feedmill_spool::Paging;
use serde_json::json;

use crate::vocabulary::{Meaning, Role};

/// The page sizes of Shopify's `products.json` when the URL sets none, and its largest.
const SHOPIFY_PAGE_SIZES: [u64; 3] = [30, 50, 250];
const MAX_DEPTH: usize = 4;
/// The relations of a link to the next page, and to the previous part of an archive as in RFC 5005.
const NEXT_RELATIONS: [&str; 2] = ["next", "prev-archive"];

/// The values by which a field says that there is no such thing.
const NOTHING: [&str; 6] = ["false", "0", "null", "-1", "none", "ok"];
/// The values by which a field such as `success` or `status` says that the request failed.
const FAILED: [&str; 5] = ["false", "error", "fail", "failed", "failure"];
/// The query parameter that usually takes the cursor of each name. Any other goes into `cursor`.
const CURSOR_PARAMS: [(&str, &str); 9] = [
    ("nextPageToken", "pageToken"),
    ("next_page_token", "page_token"),
    ("nextToken", "nextToken"),
    ("NextToken", "NextToken"),
    ("next_token", "next_token"),
    ("continuationToken", "continuationToken"),
    ("continuation_token", "continuation_token"),
    ("NextMarker", "marker"),
    ("endCursor", "after"),
];

/// The code of the problem that says that only one page of several was read.
pub const MORE_PAGES: &str = "more_pages";

/// Why a reply is taken for one page of several.
pub struct MorePages {
    /// Whether it says that another page follows.
    pub has_next: bool,
    /// Whether it links to that page.
    pub has_link: bool,
    /// Whether it came by HTTP, so that other pages can be asked for.
    pub is_http: bool,
    /// The number of records on all pages.
    pub total: Option<u64>,
    /// The number of pages.
    pub pages: Option<u64>,
    message: String,
    hint: Option<Hint>,
}

impl MorePages {
    /// What to report if only this page is read.
    pub fn problem(&self) -> Problem {
        let message = format!("{}, and only this page is read", self.message);
        Problem::new(MORE_PAGES, message).hint_if_any(self.hint.clone())
    }

    /// What to fail with if this page is not enough.
    pub fn error(&self) -> Error {
        Error::new(Code::MorePages, self.message.clone()).hint(self.hint.clone().unwrap_or_default())
    }
}

/// What a reply says about its pages.
#[derive(Default)]
pub struct PageSigns {
    has_next: bool,
    /// The URL of the next page, as the reply has it.
    pub next_link: Option<String>,
    /// The path of the next page's cursor.
    cursor: Option<String>,
    /// The name of the field that has the position of the page's first record.
    offset: Option<String>,
    is_magento: bool,
    pub has_more: Option<bool>,
    pub total: Option<u64>,
    pages: Option<u64>,
    /// Whether `pages` came from a field that in some APIs counts the records of the page.
    may_count_records: bool,
    failure: Option<String>,
    pub is_full_shopify_page: bool,
}

impl PageSigns {
    pub fn from_headers(paging: &Paging) -> PageSigns {
        PageSigns {
            has_next: paging.next.is_some(),
            next_link: paging.next.clone(),
            total: paging.total,
            pages: paging.pages,
            ..PageSigns::default()
        }
    }

    /// Adds the signs in a document that has had its records taken out.
    pub fn add_envelope(&mut self, tree: &Tree, envelope: Value) {
        self.is_magento =
            ["search_criteria", "total_count"].iter().all(|name| tree.get(envelope, name) != Value::Empty);
        self.visit(tree, envelope, &mut Vec::new());
    }

    /// The number of pages, unless it may just be the number of this page's `records`.
    pub fn pages(&self, records: u64) -> Option<u64> {
        let is_in_doubt = self.may_count_records && self.total.is_none_or(|total| total <= records);
        self.pages.filter(|pages| !is_in_doubt || *pages != records)
    }

    /// The number that the reply gives for its pages, even if it may mean something else.
    pub fn possible_pages(&self) -> Option<u64> {
        self.pages
    }

    /// Whether the reply says that another page follows.
    pub fn names_next(&self) -> bool {
        self.has_more.unwrap_or(self.has_next)
    }

    /// The failure that the reply reports.
    pub fn error(&self) -> Option<Error> {
        let cause = format!("the reply has no records, and reports {:?}", clip(self.failure.as_ref()?, 200));
        Some(
            Error::new(Code::NotAFeed, cause)
                .hint("the next scan tries again; if it persists, check the URL"),
        )
    }

    /// Takes a link or an object with one, unless it is only a cursor or a number.
    fn see_link(&mut self, tree: &Tree, link: Value, is_surely_url: bool) {
        let targets = ["@href", "href", "url"].map(|name| tree.get(link, name));
        let target = targets.into_iter().chain([link]).find_map(|target| tree.text_of(target));
        let is_url = |text: &&str| {
            is_surely_url || text.starts_with(['/', '?']) || text.contains("://") || text.contains('?')
        };
        if self.next_link.is_none() {
            self.next_link = target.filter(is_url).map(str::to_owned);
        }
    }

    fn visit<'t>(&mut self, tree: &'t Tree, object: Value, path: &mut Vec<&'t str>) {
        let is_about_pages = path.last().is_none_or(|parent| Meaning::listed(parent).is(Role::Paging));
        for (name, value) in tree.fields(object).take(200) {
            let meaning = Meaning::listed(name);
            let text = tree.text_of(value);
            let is_next_link = |link: &Value| {
                let relations = ["@rel", "rel", "relation"].map(|rel| tree.text_of(tree.get(*link, rel)));
                relations.into_iter().flatten().any(|relation| NEXT_RELATIONS.contains(&relation))
            };
            let number = text.and_then(|text| text.parse::<u64>().ok());
            let own_path = || [&path[..], &[name]].concat().join("/");
            if matches!(&*fold(name), "link" | "links")
                && let Some(link) = tree.items(value).find(is_next_link)
            {
                self.has_next = true;
                self.see_link(tree, link, true);
            }
            if is_about_pages && reports_failure(tree, meaning, value) {
                let detail = text.or_else(|| tree.text_of(tree.get(value, "message"))).unwrap_or_default();
                self.failure.get_or_insert_with(|| format!("{name}: {detail}"));
            }
            if meaning.is(Role::NextCursor) || meaning.is(Role::NextPage) {
                let is_given = value != Value::Empty && !text.is_some_and(|text| is_among(&NOTHING, text));
                self.has_next |= is_given;
                // A cursor in base64 may start with a slash.
                if meaning.is(Role::NextPage) {
                    self.see_link(tree, value, false);
                }
                if is_given && text.is_some() && (number.is_none() || meaning.is(Role::NextCursor)) {
                    self.cursor = Some(own_path());
                }
            } else if meaning.is(Role::LastCursor) {
                self.cursor = Some(own_path());
            } else if meaning.is(Role::HasMore) {
                self.has_more = text.and_then(flag).or(self.has_more);
            } else if meaning.is(Role::IsLast) {
                self.has_more = text.and_then(flag).map(|is_last| !is_last).or(self.has_more);
            } else if meaning.is(Role::Total) || meaning.is(Role::Count) && is_about_pages {
                self.total =
                    self.total.max(number.or_else(|| tree.text_of(tree.get(value, "value"))?.parse().ok()));
            } else if meaning.is(Role::PageCount) {
                self.pages = number.or(self.pages);
                self.may_count_records = meaning.is(Role::PageLength);
            } else if meaning.is(Role::Offset) && number.is_some() {
                self.offset = Some(name.trim_start_matches('@').to_owned());
            } else if path.len() < MAX_DEPTH && (!meaning.is(Role::Lookup) || fold(name) == "links") {
                path.push(name);
                self.visit(tree, value, path);
                path.pop();
            }
        }
    }

    /// The `pages` setting that is the likeliest to read on from a page with this many `records`.
    fn setting(&self, records: u64) -> Fix {
        let pages = match (&self.cursor, &self.offset) {
            _ if self.next_link.is_some() => json!("auto"),
            _ if self.is_magento => json!({"param": "searchCriteria[currentPage]", "total": "total_count"}),
            (Some(path), _) => json!({"cursor": clip(path, 200), "param": cursor_param(path)}),
            (None, Some(name)) => json!({"param": name, "start": 0, "step": records.max(1)}),
            (None, None) => json!({"param": "page"}),
        };
        Fix::new("pages", pages)
    }

    /// `records` is how many the reply has. Only a feed that `is_http` can have `pages`.
    pub fn more_pages(&self, records: u64, mode: Mode, is_http: bool) -> Option<MorePages> {
        let pages = self.pages(records);
        let has_all = self.total == Some(records) && self.has_more == Some(false);
        let message = match (self.total, pages) {
            (Some(total), _) if total > records => format!("the reply has {records} of {total} records"),
            _ if self.names_next() => "the reply names a next page".to_owned(),
            (_, Some(pages @ 2..)) if !has_all => format!("the reply is one of {pages} pages"),
            (None, None) if self.is_full_shopify_page && self.has_more.is_none() => {
                "the reply is a full page of Shopify's products".to_owned()
            }
            _ => return None,
        };
        let has_link = self.next_link.is_some();
        let (all, none, partial) =
            (self.setting(records), Fix::new("pages", "none"), Fix::new("mode", "partial"));
        let hint = match mode {
            Mode::Full if is_http && has_link => {
                Some(hint!("{all} reads every page, as a scan does by itself on the feed's origin", all))
            }
            _ if is_http => {
                Some(hint!("to read every page, set {all}; if there is no more, set {none}", all, none))
            }
            Mode::Full => Some(hint!(
                "nothing is removed until the file is whole; if it never is, set {partial}; if there is no more, set {none}",
                partial,
                none
            )),
            Mode::Rolling | Mode::Partial => None,
        };
        Some(MorePages {
            has_next: self.names_next(),
            has_link,
            is_http,
            total: self.total,
            pages,
            message,
            hint,
        })
    }
}

/// The meaning of a text that stands for yes or no.
pub fn flag(text: &str) -> Option<bool> {
    match &*text.to_lowercase() {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    }
}

fn is_among(words: &[&str], text: &str) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

fn reports_failure(tree: &Tree, meaning: Meaning, value: Value) -> bool {
    if meaning.is(Role::Success) {
        return tree.text_of(value).is_some_and(|text| is_among(&FAILED, text));
    }
    // Some APIs always send an error, whose code is 0 if all is well.
    let code = tree.text_of(value).or_else(|| tree.text_of(tree.get(value, "code")));
    meaning.is(Role::Failure) && value != Value::Empty && !code.is_some_and(|code| is_among(&NOTHING, code))
}

fn cursor_param(path: &str) -> &'static str {
    let name = path.rsplit('/').next().unwrap_or(path);
    CURSOR_PARAMS.iter().find(|(known, _)| *known == name).map_or("cursor", |(_, param)| param)
}

/// Whether the records fill a page of Shopify's `products.json`, which says nothing about further pages.
pub fn is_full_shopify_page(fields: &[String], records: u64, page_size: Option<u64>) -> bool {
    let is_full = page_size.map_or(SHOPIFY_PAGE_SIZES.contains(&records), |size| records == size.min(250));
    is_full && ["handle", "variants"].iter().all(|name| fields.iter().any(|field| field == name))
}
