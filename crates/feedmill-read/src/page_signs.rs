//! Looks in what surrounds a feed's records for signs of further pages.

use feedmill_model::{Mode, Problem};
use feedmill_shape::{Tree, Value, fold};
use feedmill_spool::Paging;

use crate::vocabulary::{Meaning, Role};

/// The page sizes of Shopify's `products.json` when the URL sets none, and its largest.
const SHOPIFY_PAGE_SIZES: [u64; 3] = [30, 50, 250];
const MAX_DEPTH: usize = 4;
/// The relations of a link to the next page, and to the previous part of an archive as in RFC 5005.
const NEXT_RELATIONS: [&str; 2] = ["next", "prev-archive"];

/// The code of the problem that says that only one page of several was read.
pub const MORE_PAGES: &str = "more_pages";

/// What a reply says about its pages.
#[derive(Default)]
pub struct PageSigns {
    has_next: bool,
    /// The URL of the next page, as the reply has it.
    pub next_link: Option<String>,
    is_magento: bool,
    has_more: Option<bool>,
    total: Option<u64>,
    pages: Option<u64>,
    pub is_full_shopify_page: bool,
}

impl PageSigns {
    pub fn from_headers(paging: &Paging) -> PageSigns {
        PageSigns {
            has_next: paging.next.is_some(),
            next_link: paging.next.clone(),
            total: paging.total,
            ..PageSigns::default()
        }
    }

    /// Adds the signs in a document that has had its records taken out.
    pub fn add_envelope(&mut self, tree: &Tree, envelope: Value) {
        self.is_magento =
            ["search_criteria", "total_count"].iter().all(|name| tree.get(envelope, name) != Value::Empty);
        self.visit(tree, envelope, 0);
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

    fn visit(&mut self, tree: &Tree, object: Value, depth: usize) {
        for (name, value) in tree.fields(object).take(200) {
            let (meaning, text) = (Meaning::of(name), tree.text_of(value));
            let is_next_link = |link: &Value| {
                let relations = ["@rel", "rel"].map(|rel| tree.text_of(tree.get(*link, rel)));
                relations.into_iter().flatten().any(|relation| NEXT_RELATIONS.contains(&relation))
            };
            let number = text.and_then(|text| text.parse::<u64>().ok());
            if matches!(&*fold(name), "link" | "links")
                && let Some(link) = tree.items(value).find(is_next_link)
            {
                self.has_next = true;
                self.see_link(tree, link, true);
            }
            if meaning.is(Role::NextPage) {
                self.has_next |= !matches!(text, Some("false" | "0" | "null" | "-1"));
                // A cursor in base64 may start with a slash.
                if !["cursor", "token"].iter().any(|word| fold(name).contains(word)) {
                    self.see_link(tree, value, false);
                }
            } else if meaning.is(Role::HasMore) {
                self.has_more = text.and_then(|text| text.parse().ok()).or(self.has_more);
            } else if meaning.is(Role::Total) {
                self.total =
                    self.total.max(number.or_else(|| tree.text_of(tree.get(value, "value"))?.parse().ok()));
            } else if meaning.is(Role::PageCount) {
                self.pages = number;
            } else if depth < MAX_DEPTH && (!meaning.is(Role::Lookup) || fold(name) == "links") {
                self.visit(tree, value, depth + 1);
            }
        }
    }

    /// The `pages` setting that would read on, if the signs show one.
    fn setting(&self) -> Option<&'static str> {
        match () {
            () if self.next_link.is_some() => Some(r#""auto""#),
            () if self.is_full_shopify_page => Some(r#"{ param = "page" }"#),
            () if self.is_magento => {
                Some(r#"{ param = "searchCriteria[currentPage]", total = "total_count" }"#)
            }
            () => None,
        }
    }

    /// `records` is how many the reply has. Only a feed that `is_http` can have `pages`.
    pub fn problem(&self, records: u64, mode: Mode, is_http: bool) -> Option<Problem> {
        let message = match (self.total, self.pages) {
            (Some(total), _) if total > records => format!("the reply has {records} of {total} records"),
            _ if self.has_more.unwrap_or(self.has_next) => "the reply names a next page".to_owned(),
            (_, Some(pages @ 2..)) => format!("the reply is one of {pages} pages"),
            _ if self.is_full_shopify_page => "the reply is a full page of Shopify's products".to_owned(),
            _ => return None,
        };
        let problem = Problem::new(MORE_PAGES, format!("{message}, and only this page is read"));
        let partial = "set `mode = \"partial\"` so that a record that moves to another page is not removed";
        Some(match (self.setting().filter(|_| is_http), mode) {
            (Some(setting), _) => problem.hint(format!("to read every page, set `pages = {setting}`")),
            (None, Mode::Full) if is_http => {
                problem.hint(format!("say in `pages` how to ask for the next page, or {partial}"))
            }
            (None, Mode::Full) => problem.hint(format!("get the whole feed as one file, or {partial}")),
            (None, Mode::Rolling | Mode::Partial) => problem,
        })
    }
}

/// Whether the records fill a page of Shopify's `products.json`, which says nothing about further pages.
pub fn is_full_shopify_page(fields: &[String], records: u64, page_size: Option<u64>) -> bool {
    let is_full = page_size.map_or(SHOPIFY_PAGE_SIZES.contains(&records), |size| records == size.min(250));
    is_full && ["handle", "variants"].iter().all(|name| fields.iter().any(|field| field == name))
}
