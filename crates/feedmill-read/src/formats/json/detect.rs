//! Tells JSON lines from one document, and finds the objects that are its records.

use super::outline::{Node, Outline, ValueKind, each_member};
use super::token::{skip_space, value_end};
use crate::formats::envelope::PLACEHOLDER;
use crate::formats::lists::{Guess, OtherList};
use crate::spec::record_path::ANY;
use crate::vocabulary::Role;

/// A list with more fields than this beside it belongs to a record, and is not grouped by one.
const MAX_WRAPPER_FIELDS: usize = 8;

/// What the first object of a document shows.
#[derive(Default)]
pub struct Start {
    /// Whether another object follows the first, as in JSON Lines.
    pub is_followed: bool,
    pub is_json_feed: bool,
}

impl Start {
    pub fn new(sample: &[u8]) -> Start {
        let start = skip_space(sample, 0);
        let mut is_json_feed = false;
        if sample.get(start) != Some(&b'{') {
            return Start::default();
        }
        let end = each_member(sample, start, |name, at| {
            let end = value_end(sample, at)?;
            is_json_feed |=
                name == br#""version""# && memchr::memmem::find(&sample[at..end], b"jsonfeed.org").is_some();
            Some(end)
        });
        let end = end.or_else(|| value_end(sample, start));
        Start {
            is_followed: end.is_some_and(|end| sample.get(skip_space(sample, end)) == Some(&b'{')),
            is_json_feed,
        }
    }
}

impl Node {
    fn is_products(&self) -> bool {
        self.meaning.is(Role::Products)
    }

    fn has_list_name(&self) -> bool {
        self.is_products() || self.meaning.is(Role::List)
    }

    /// Whether it is one object that is named as a record, as a list of one is after a conversion from XML.
    fn is_lone_record(&self) -> bool {
        self.kind == ValueKind::Object && self.meaning.is_record() && self.has_id
    }
}

impl Outline {
    /// Where the records seem to be. Returns `None` if the document is itself a record or an array of them, or
    /// holds none.
    pub fn guess(&self) -> Option<Guess> {
        let index = self.records_at(0).filter(|index| *index != 0 || self.0[0].kind == ValueKind::Keyed)?;
        let node = &self.0[index];
        let why = match node.kind {
            ValueKind::Keyed => "it holds objects of one kind under their ids",
            _ if node.has_list_name() => "it is a usual name for the records",
            ValueKind::Array => "it is the likeliest array of objects",
            ValueKind::Object => "it is a usual name for a record",
        };
        let is_sure = index == 0 || node.has_list_name() && !self.0[node.parent].meaning.is(Role::Lookup);
        Some(Guess { path: self.path(index).into(), why, is_sure })
    }

    /// Like `guess`, for a feed whose records used to be at the top. One that has shrunk to a single line must
    /// not lose its place to a list in that line.
    pub fn moved_records(&self) -> Option<Guess> {
        let is_array = self.records_at(0).is_some_and(|index| self.0[index].kind == ValueKind::Array);
        self.guess().filter(|_| is_array && !self.0[0].has_id)
    }

    /// The path of the members of the object at `path`, if that object is keyed by id.
    pub fn keyed_at(&self, path: &str) -> Option<String> {
        let keyed = (0..self.0.len()).filter(|index| self.0[*index].kind == ValueKind::Keyed);
        let members = format!("{}/{ANY}", path.trim_matches(['/', ' ']));
        keyed.map(|index| self.path(index)).find(|own| own.eq_ignore_ascii_case(&members))
    }

    /// The lists of an envelope that have an id, and are neither around the records nor known to be something else.
    pub fn other_lists(&self) -> Vec<OtherList> {
        let mut lists = Vec::new();
        let mut waiting = vec![0];
        while let Some(index) = waiting.pop() {
            let node = &self.0[index];
            let is_around = self.is_around_records(index);
            if !is_around && node.meaning.is(Role::Lookup) {
                continue;
            }
            let is_list = self.records_at(index) == Some(index) && !node.meaning.is_aside();
            if is_around || !is_list || !node.has_id && node.kind != ValueKind::Keyed {
                waiting.extend(node.children.iter().rev());
                continue;
            }
            let children = node.children.iter().map(|child| self.0[*child].name.clone());
            let fields = node.fields.iter().cloned().chain(children).collect();
            lists.push(OtherList { path: self.path(index), count: node.count, fields });
        }
        lists
    }

    fn is_around_records(&self, index: usize) -> bool {
        let node = &self.0[index];
        node.fields.iter().any(|field| field == PLACEHOLDER)
            || node.children.iter().any(|child| self.is_around_records(*child))
    }

    /// The likeliest records at or below a node.
    fn records_at(&self, index: usize) -> Option<usize> {
        let node = &self.0[index];
        let below = node.children.iter().filter_map(|child| self.records_at(*child));
        let inner =
            below.filter(|inner| self.wraps(index, *inner)).rev().max_by_key(|inner| self.score(*inner));
        let is_list =
            node.kind != ValueKind::Object && (node.count > 0 || index == 0 || !node.meaning.is_aside());
        inner.or((is_list || node.is_lone_record()).then_some(index))
    }

    fn score(&self, index: usize) -> u64 {
        let node = &self.0[index];
        let is_priced = self.has_price(index);
        let is_in_lookup = self.0[node.parent].meaning.is(Role::Lookup) && !is_priced;
        let weight = match () {
            () if node.is_products() => 1 << 26,
            () if node.has_list_name() && !is_in_lookup => 1 << 24,
            () if node.meaning.is_aside() || is_in_lookup => 1,
            () if is_priced => 1 << 18,
            () => 100,
        };
        node.bytes as u64 * weight
    }

    /// Whether the objects have a price, perhaps in an object that they wrap.
    fn has_price(&self, index: usize) -> bool {
        let is_wrapped = |child: &usize| self.0[*child].kind == ValueKind::Object && self.0[*child].has_price;
        self.0[index].has_price || self.0[index].children.iter().any(is_wrapped)
    }

    /// Whether the objects at `outer` only hold or group those at `inner`, and are not records themselves.
    fn wraps(&self, outer: usize, inner: usize) -> bool {
        let wrapper = &self.0[outer];
        let list = &self.0[inner];
        let mut way =
            std::iter::successors(Some(inner), |at| Some(self.0[*at].parent)).take_while(|at| *at != outer);
        let is_detail = way.any(|at| self.0[at].meaning.is(Role::Detail));
        let is_priced = self.has_price(inner);
        let is_lone = wrapper.count == 1;
        let has_records = !is_detail && (list.has_id || is_priced || list.count == 0 && list.has_list_name());
        if wrapper.kind == ValueKind::Object {
            return match wrapper.has_id {
                false => true,
                true if wrapper.is_lone_record() || list.kind == ValueKind::Object => false,
                true if list.has_list_name() => !is_detail && (!wrapper.has_price || is_priced),
                true => {
                    has_records
                        && !wrapper.has_price
                        && !list.meaning.is_aside()
                        && (is_priced || list.count > 1)
                }
            };
        }
        let is_plain = !self.has_price(outer) && wrapper.fields.len() <= MAX_WRAPPER_FIELDS;
        if !has_records || !is_plain || list.kind == ValueKind::Object || list.meaning.is(Role::Lookup) {
            return false;
        }
        // A product has offers of its own in schema.org's vocabulary.
        let is_products = list.is_products() && !list.name.eq_ignore_ascii_case("offers");
        match () {
            () if wrapper.is_products() => is_products && is_priced,
            () if wrapper.meaning.is_aside() => list.has_list_name() || is_priced,
            () if is_products => true,
            () if !wrapper.has_id => {
                list.has_id && (list.has_list_name() || is_priced || wrapper.fields.len() <= 2)
            }
            () => {
                list.has_id
                    && is_priced
                    && (is_lone || list.meaning.is(Role::List) && wrapper.fields.len() <= 4)
            }
        }
    }

    fn path(&self, index: usize) -> String {
        let mut steps = Vec::new();
        for at in std::iter::successors(Some(index), |at| (*at != 0).then_some(self.0[*at].parent)) {
            let node = &self.0[at];
            steps.extend(
                (node.kind == ValueKind::Keyed || at == 0 && node.kind == ValueKind::Array).then_some(ANY),
            );
            steps.extend((at != 0).then_some(node.name.as_str()));
        }
        steps.reverse();
        steps.join("/")
    }
}
