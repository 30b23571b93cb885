//! Looks in what surrounds a feed's records for signs of records that are not read: other lists and further pages.

use feedmill_model::{Identity, Mode, Problem};
use feedmill_shape::{Tree, Value, fold};
use feedmill_spool::Paging;

use crate::error::{excerpt, setting};
use crate::finding::OtherList;
use crate::vocabulary::{self, Meaning, Role};

/// The page sizes of Shopify's `products.json` when the URL sets none, and its largest.
const SHOPIFY_PAGE_SIZES: [u64; 3] = [30, 50, 250];
const MAX_DEPTH: usize = 4;

/// The problem to report if any of the lists looks like records of the same rank as those with these `fields`.
pub fn other_records(lists: Vec<OtherList>, fields: &[String], identity: &Identity) -> Option<Problem> {
    let has_price = |fields: &[String]| fields.iter().any(|field| vocabulary::is(field, Role::Price));
    let (own, is_priced): (Vec<_>, _) = (fields.iter().map(|field| fold(field)).collect(), has_price(fields));
    let is_alike = |list: &OtherList| {
        let shared = list.fields.iter().filter(|field| own.contains(&fold(field))).count();
        let name = Meaning::of(list.path.trim_end_matches("/*").rsplit('/').next().unwrap_or_default());
        let is_named = name.is(Role::Products) || name.is(Role::Product) && !name.is(Role::Vague);
        let is_much_the_same = shared >= 2 && shared * 2 >= list.fields.len().max(own.len());
        match has_price(&list.fields) {
            true => is_named || shared >= 2 || list.fields.len() >= 3,
            false => is_named && list.fields.len() >= 3 || is_much_the_same && (!is_priced || shared >= 3),
        }
    };
    let mut others: Vec<_> = lists.into_iter().filter(|list| list.count > 0 && is_alike(list)).collect();
    others.sort_by_key(|list| std::cmp::Reverse(list.count));
    let (first, read) = (others.first()?, identity.record.as_ref()?);
    let all: Vec<_> = read.0.iter().chain(others.iter().take(20).map(|list| &list.path)).collect();
    let message = format!("the feed also has records at `{}`, which are not read", excerpt(&first.path));
    let hint = format!(
        "to read them too, set {}, and `rekey = true` if the feed was scanned before",
        setting("record", &all)
    );
    Some(Problem::new("other_records", message).hint(hint))
}

/// What a reply says about its pages.
#[derive(Default)]
pub struct PageSigns {
    has_next: bool,
    has_more: Option<bool>,
    total: Option<u64>,
    pages: Option<u64>,
    pub is_full_shopify_page: bool,
}

impl PageSigns {
    pub fn from_headers(paging: &Paging) -> PageSigns {
        PageSigns { has_next: paging.next.is_some(), total: paging.total, ..PageSigns::default() }
    }

    /// Adds the signs in a document that has had its records taken out.
    pub fn add_envelope(&mut self, tree: &Tree, envelope: Value) {
        self.visit(tree, envelope, 0);
    }

    fn visit(&mut self, tree: &Tree, object: Value, depth: usize) {
        for (name, value) in tree.fields(object).take(200) {
            let (meaning, text) = (Meaning::of(name), tree.text_of(value));
            let is_next_link = |link: Value| {
                ["@rel", "rel"].iter().any(|rel| tree.text_of(tree.get(link, rel)) == Some("next"))
            };
            let number = text.and_then(|text| text.parse::<u64>().ok());
            self.has_next |= matches!(&*fold(name), "link" | "links") && tree.items(value).any(is_next_link);
            if meaning.is(Role::NextPage) {
                self.has_next |= !matches!(text, Some("false" | "0" | "null" | "-1"));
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

    /// `records` is how many the reply has.
    pub fn problem(&self, records: u64, mode: Mode) -> Option<Problem> {
        let message = match (self.total, self.pages) {
            (Some(total), _) if total > records => format!("the reply has {records} of {total} records"),
            _ if self.has_more.unwrap_or(self.has_next) => "the reply names a next page".to_owned(),
            (_, Some(pages @ 2..)) => format!("the reply is one of {pages} pages"),
            _ if self.is_full_shopify_page => "the reply is a full page of Shopify's products".to_owned(),
            _ => return None,
        };
        let problem = Problem::new("more_pages", format!("{message}, and only this page is read"));
        Some(match mode {
            Mode::Full => problem.hint(
                "ask for a larger page in the URL, or set `mode = \"partial\"` so that a record that moves to another \
                 page is not removed",
            ),
            Mode::Rolling | Mode::Partial => problem,
        })
    }
}

/// Whether the records fill a page of Shopify's `products.json`, which says nothing about further pages.
pub fn is_full_shopify_page(fields: &[String], records: u64, page_size: Option<u64>) -> bool {
    let is_full = page_size.map_or(SHOPIFY_PAGE_SIZES.contains(&records), |size| records == size.min(250));
    is_full && ["handle", "variants"].iter().all(|name| fields.iter().any(|field| field == name))
}
