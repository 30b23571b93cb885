//! Finds the record element, by walking down an outline of the document past everything that only
//! contains records.

use std::collections::HashMap;

use feedmill_shape::{eq_ignore_case, split_prefix};

use super::namespaces::declared_prefix;
use super::token::{Token, attributes, token};
use crate::formats::envelope::PLACEHOLDER;
use crate::formats::lists::{Guess, OtherList};
use crate::vocabulary::{Meaning, Role, is_id_name};

const MAX_OUTLINE_NODES: usize = 20_000;

/// All the elements at one path.
#[derive(Default)]
struct Node {
    name: String,
    meaning: Meaning,
    parent: usize,
    children: Vec<usize>,
    count: usize,
    bytes: usize,
    /// The names of the attributes, each with its `@`.
    attributes: Vec<String>,
    has_text: bool,
    has_id: bool,
    has_price: bool,
}

/// The tree of the element paths in a sample, with statistics for each. Node 0 is the root's parent.
pub struct Outline(Vec<Node>);

/// The name of the record element, if the root shows that the document is RSS, RDF or Atom.
pub fn entry_element(sample: &[u8]) -> Option<&'static str> {
    let mut at = 0;
    loop {
        let (token, end) = token(sample, at)?;
        if let Token::Open { name, attributes, .. } = token {
            let attributes = String::from_utf8_lossy(attributes).to_ascii_lowercase();
            let has = |text: &str| memchr::memmem::find(sample, text.as_bytes()).is_some();
            return match &*local(&String::from_utf8_lossy(name)) {
                "rss" => Some("item"),
                "rdf" if attributes.contains("/rss/") || has("<channel") => Some("item"),
                "feed" if attributes.contains("/atom") || has("<entry>") => Some("entry"),
                _ => None,
            };
        }
        at = end;
    }
}

fn local(name: &str) -> String {
    split_prefix(name).1.to_lowercase()
}

impl Outline {
    /// `key` names fields that count as ids, besides the usual ones.
    pub fn new(sample: &[u8], max_depth: usize, key: &[String]) -> Outline {
        let is_id_name = |name: &str| is_id_name(name) || key.iter().any(|key| eq_ignore_case(key, name));
        let mut nodes = vec![Node::default()];
        let mut known = HashMap::new();
        let mut open = Vec::<(usize, usize)>::new();
        let mut at = 0;
        while let Some((token, end)) = token(sample, at) {
            let parent = open.last().map_or(0, |(node, _)| *node);
            match token {
                Token::Open { .. } if open.is_empty() && nodes.len() > 1 => break,
                Token::Open { .. } if open.len() > max_depth || nodes.len() > MAX_OUTLINE_NODES => break,
                Token::Open { name, attributes: raw, is_empty } => {
                    let index = *known.entry((parent, name)).or_insert_with(|| {
                        let name = String::from_utf8_lossy(name).into_owned();
                        let index = nodes.len();
                        nodes[parent].children.push(index);
                        nodes[parent].has_id |= is_id_name(&name);
                        let meaning = Meaning::listed(&name);
                        nodes[parent].has_price |= meaning.is(Role::Price);
                        nodes.push(Node { name, meaning, parent, ..Node::default() });
                        index
                    });
                    let node = &mut nodes[index];
                    node.count += 1;
                    if node.count < 8 {
                        let raw = String::from_utf8_lossy(raw);
                        let names = attributes(&raw).filter(|(name, _)| declared_prefix(name).is_none());
                        let names: Vec<_> = names.take(100).map(|(name, _)| format!("@{name}")).collect();
                        if names != node.attributes {
                            node.has_id |= names.iter().any(|name| is_id_name(name));
                            node.has_price |= names.iter().any(|name| Meaning::listed(name).is(Role::Price));
                        }
                        if names.len() > node.attributes.len() {
                            node.attributes = names;
                        }
                    }
                    if is_empty {
                        node.bytes += end - at;
                    } else {
                        open.push((index, at));
                    }
                }
                Token::Close { .. } => nodes[parent].bytes += open.pop().map_or(0, |(_, start)| end - start),
                Token::Text | Token::CData => {
                    nodes[parent].has_text |= !sample[at..end].trim_ascii().is_empty()
                }
                _ => {}
            }
            at = end;
        }
        open.into_iter().for_each(|(node, start)| nodes[node].bytes += sample.len() - start);
        Outline(nodes)
    }

    pub fn guess(&self) -> Option<Guess> {
        let root = *self.0[0].children.first()?;
        let is_named_record = self.0[root].has_id && self.is_record(root) && self.leaves(root) > 0;
        let has_own_id = self.0[root].has_id && self.leaves(root) > 1;
        let as_record = || {
            // Without the slash, the path still fits when the record gets siblings and a root around them.
            let path = format!("{}{}", if is_named_record { "" } else { "/" }, self.0[root].name);
            Guess { path: path.into(), why: "the root has an id", is_sure: false }
        };
        let Some(mut index) = self.main_child(root).filter(|_| !is_named_record) else {
            return (has_own_id || is_named_record).then(as_record);
        };
        while self.is_container(index) {
            index = self.main_child(index)?;
        }
        let is_detail = !self.0[index].has_id && !self.is_record(index) && !self.0[index].has_price
            || self.0[root].has_price && !self.is_record(index) && !self.0[index].has_price;
        if has_own_id && is_detail && !self.0[root].meaning.is_aside() {
            return Some(as_record());
        }
        let node = &self.0[index];
        let is_sure = self.is_record(index) && !self.0[node.parent].meaning.is(Role::Lookup);
        let why = match () {
            () if is_sure => "it is a usual name for a record",
            () if self.repeats(index) => "it repeats and holds most of the data",
            () if node.has_id => "it has an id and holds most of the data",
            () if self.has_empty_list() => return None,
            () => "it holds most of the data",
        };
        if !is_sure && self.is_aside(index) && self.has_empty_list() {
            return None;
        }
        Some(Guess { path: self.shortest_path(index).into(), why, is_sure })
    }

    /// Whether a document without records looks like an empty feed, and not like an error message.
    pub fn may_be_empty(&self) -> bool {
        self.has_empty_list() || self.0.iter().skip(1).all(|node| !node.has_text)
    }

    /// Whether an element such as `<products/>` is there, with nothing in it.
    fn has_empty_list(&self) -> bool {
        self.0.iter().skip(1).any(|node| {
            let name = local(&node.name);
            let is_list = name.ends_with('s') || name.ends_with("list") || name == "data";
            let is_in_record = self.0[node.parent].count > 1 || self.is_record(node.parent);
            is_list && !is_in_record && node.children.is_empty() && !node.has_text && !node.meaning.is_aside()
        })
    }

    fn is_record(&self, index: usize) -> bool {
        self.0[index].meaning.is_record()
    }

    fn is_vague(&self, index: usize) -> bool {
        self.0[index].meaning.is(Role::Vague)
    }

    fn is_aside(&self, index: usize) -> bool {
        self.0[index].meaning.is_aside()
    }

    /// The elements of an envelope that have an id, and are neither around the records nor known to be something else.
    pub fn other_lists(&self) -> Vec<OtherList> {
        let mut lists = Vec::new();
        let mut waiting = self.0[0].children.clone();
        while let Some(index) = waiting.pop() {
            let node = &self.0[index];
            let is_around = self.is_around_records(index);
            if !is_around && node.meaning.is(Role::Lookup) {
                continue;
            }
            if is_around || !node.has_id || self.is_container(index) || self.is_aside(index) {
                waiting.extend(node.children.iter().rev());
                continue;
            }
            let children = node.children.iter().map(|child| self.0[*child].name.clone());
            let fields = node.attributes.iter().cloned().chain(children).collect();
            let path = format!("{}/{}", self.0[node.parent].name, node.name);
            lists.push(OtherList { path, count: node.count, fields });
        }
        lists
    }

    fn is_around_records(&self, index: usize) -> bool {
        let node = &self.0[index];
        node.name == PLACEHOLDER || node.children.iter().any(|child| self.is_around_records(*child))
    }

    fn repeats(&self, index: usize) -> bool {
        self.0[index].count > self.0[self.0[index].parent].count
    }

    fn has_fields(&self, index: usize) -> bool {
        let node = &self.0[index];
        !node.children.is_empty() || !node.attributes.is_empty() && (node.has_id || self.repeats(index))
    }

    /// How many plain values the element has.
    fn leaves(&self, index: usize) -> usize {
        let node = &self.0[index];
        node.attributes.len() + node.children.iter().filter(|child| !self.has_fields(**child)).count()
    }

    /// The child that is, or leads to, the likeliest record.
    fn main_child(&self, index: usize) -> Option<usize> {
        let weight = |child: usize| {
            let is_side = self.is_aside(child);
            let is_record = |inner| self.is_record(inner) && !(is_side && self.is_vague(inner));
            let is_priced = |inner: usize| self.0[inner].has_price && self.0[inner].has_id;
            match () {
                () if self.leads_to(child, &|inner| is_record(inner) && is_priced(inner)) => 100_000,
                () if self.leads_to(child, &is_record) => 10_000,
                () if is_side => 1,
                () if self.leads_to(child, &is_priced) => 9_000,
                () => 100,
            }
        };
        let children = self.0[index].children.iter().copied().filter(|child| self.has_fields(*child));
        let weighed: Vec<(usize, usize)> = children.map(|child| (child, weight(child))).collect();
        // However long the list of categories is, a list of offers beside it wins.
        let least_weight = weighed.iter().map(|(_, weight)| weight / 100).max()?;
        let likely = weighed.into_iter().filter(|(_, weight)| *weight >= least_weight);
        likely.rev().max_by_key(|(child, weight)| self.0[*child].bytes * weight).map(|(child, _)| child)
    }

    fn leads_to(&self, index: usize, test: &dyn Fn(usize) -> bool) -> bool {
        self.has_fields(index) && (test(index) || self.holds(index, test))
    }

    fn holds(&self, index: usize, test: &dyn Fn(usize) -> bool) -> bool {
        self.0[index].children.iter().any(|child| self.leads_to(*child, test))
    }

    fn is_container(&self, index: usize) -> bool {
        let node = &self.0[index];
        let is_record_name = |inner: usize| self.is_record(inner);
        if self.main_child(index).is_none() {
            return false;
        }
        if self.leaves(index) == 0 && node.children.len() == 1 {
            return true;
        }
        if is_record_name(index) {
            return false;
        }
        if self.is_aside(index) && self.holds(index, &is_record_name) {
            return true;
        }
        let has_id = |inner: usize| self.0[inner].has_id;
        let is_product = |inner| is_record_name(inner) && has_id(inner) && !self.is_vague(inner);
        match (self.repeats(index), node.has_id) {
            (true, true) => false,
            (true, false) => {
                self.leaves(index) < 3 && self.holds(index, &|inner| is_record_name(inner) && has_id(inner))
            }
            (false, true) => {
                self.holds(index, &is_product)
                    || self.leaves(index) < 3
                        && self.holds(index, &|inner| self.repeats(inner) && has_id(inner))
            }
            (false, false) => {
                self.holds(index, &|inner| self.repeats(inner) || has_id(inner) || is_record_name(inner))
            }
        }
    }

    /// The element's name, with its parent's only if that is needed to be unambiguous. A short path keeps
    /// working when the publisher renames the elements around the records.
    fn shortest_path(&self, index: usize) -> String {
        let node = &self.0[index];
        let parent = &self.0[self.0[index].parent];
        let is_inside = |mut other: usize| {
            while other != 0 && other != index {
                other = self.0[other].parent;
            }
            other == index
        };
        let has_same_name_elsewhere = (2..self.0.len()).any(|other| {
            let is_alike = self.0[other].has_id == node.has_id && self.leaves(other) * 2 > self.leaves(index);
            self.0[other].name == node.name && !is_inside(other) && !is_alike
        });
        match has_same_name_elsewhere || self.is_vague(index) && parent.parent != 0 {
            true => format!("{}/{}", parent.name, node.name),
            false => node.name.clone(),
        }
    }
}
