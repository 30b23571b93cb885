//! Tells JSON lines from one document, and finds the array that holds the records.

use super::split::name;
use super::token::{skip_space, string_end, value_end};
use crate::finding::Guess;
use crate::keys::is_id_name;

const LIST_NAMES: [&str; 12] = [
    "items", "products", "offers", "data", "records", "results", "entries", "rows", "listings", "articles",
    "product", "item",
];
const SIDE_NAMES: [&str; 8] =
    ["categories", "currencies", "brands", "errors", "warnings", "links", "authors", "hubs"];
const MAX_DEPTH: usize = 8;

/// What the first object of a document shows.
#[derive(Default)]
pub struct Outline {
    /// Whether another object follows the first, as in JSON Lines.
    pub is_followed: bool,
    pub is_json_feed: bool,
    pub has_id: bool,
    /// The score and path of the likeliest array of records, and whether it has a usual name.
    best: Option<(usize, String, bool)>,
}

impl Outline {
    pub fn new(sample: &[u8]) -> Outline {
        let (mut outline, start) = (Outline::default(), skip_space(sample, 0));
        if sample.get(start) == Some(&b'{') {
            outline.visit(sample, start, &mut Vec::new());
            let next = value_end(sample, start).and_then(|end| sample.get(skip_space(sample, end)));
            outline.is_followed = next == Some(&b'{');
        }
        outline
    }

    /// Where the records seem to be. Returns `None` if the object is itself a record, or holds none.
    pub fn guess(&self) -> Option<Guess> {
        let (_, path, is_sure) = self.best.clone()?;
        let why =
            if is_sure { "it is a usual name for the records" } else { "it is the largest array of objects" };
        (is_sure || !self.has_id).then_some(Guess { path, why, is_sure })
    }

    fn visit(&mut self, text: &[u8], open: usize, path: &mut Vec<String>) -> Option<()> {
        let mut at = open;
        loop {
            at = skip_space(text, at + 1);
            let end = string_end(text, at).filter(|_| text[at] == b'"')?;
            let name = name(&text[at..end]);
            at = skip_space(text, text.len().min(skip_space(text, end) + 1));
            let first = *text.get(at)?;
            let end = value_end(text, at);
            let value = &text[at..end.unwrap_or(text.len())];
            if path.is_empty() {
                self.has_id |= is_id_name(&name) && !matches!(first, b'{' | b'[');
                self.is_json_feed |=
                    name == "version" && memchr::memmem::find(value, b"jsonfeed.org").is_some();
            }
            let lower = name.to_lowercase();
            path.push(name);
            match (first, value[1..].trim_ascii_start().first()) {
                (b'{', _) if path.len() < MAX_DEPTH => _ = self.visit(text, at, path),
                (b'[', Some(inner @ (b'{' | b']'))) => {
                    let is_sure = LIST_NAMES.contains(&&*lower);
                    let weight =
                        if is_sure { 1 << 24 } else { usize::from(!SIDE_NAMES.contains(&&*lower)) * 100 + 1 };
                    let score = value.len() * weight;
                    let is_list = *inner == b'{' || weight > 1;
                    if is_list && self.best.as_ref().is_none_or(|(best, ..)| score > *best) {
                        self.best = Some((score, path.join("/"), is_sure));
                    }
                }
                _ => {}
            }
            path.pop();
            at = skip_space(text, end?);
            if text.get(at) != Some(&b',') {
                return None;
            }
        }
    }
}
