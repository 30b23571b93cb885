//! Summarises the start of a JSON document as a tree of the places that hold objects.

use std::collections::HashMap;

use feedmill_shape::eq_ignore_case;

use super::token::{member, name, skip_space, value_end};
use crate::vocabulary::{Meaning, Role, is_id_name};

const MAX_DEPTH: usize = 16;
const MAX_NODES: usize = 5000;
const MAX_FIELDS: usize = 200;
/// Further objects at one place are counted, but not looked into.
const MAX_VISITS: usize = 200;
/// How many members show whether an object is keyed by id.
const KEYED_SAMPLE: usize = 10;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum ValueKind {
    #[default]
    Object,
    Array,
    /// An object whose members are objects of one kind, under their ids.
    Keyed,
}

/// All the objects at one path. An array's items have the path of the array.
#[derive(Default)]
pub struct Node {
    pub name: String,
    pub meaning: Meaning,
    pub kind: ValueKind,
    pub parent: usize,
    pub children: Vec<usize>,
    /// The names of the members that are not children.
    pub fields: Vec<String>,
    pub count: usize,
    pub bytes: usize,
    pub has_id: bool,
    pub has_price: bool,
}

/// Node 0 is the document itself.
pub struct Outline(pub Vec<Node>);

impl Outline {
    /// `key` names fields that count as ids, besides the usual ones.
    pub fn new(text: &[u8], key: &[String]) -> Outline {
        let mut builder = OutlineBuilder { text, key, nodes: vec![Node::default()], known: HashMap::new() };
        let start = skip_space(text, 0);
        if matches!(text.get(start), Some(b'{' | b'[')) {
            builder.container(0, start, 0);
        }
        Outline(builder.nodes)
    }
}

struct OutlineBuilder<'a> {
    text: &'a [u8],
    key: &'a [String],
    nodes: Vec<Node>,
    /// The child for each node and quoted name, or `None` if that name is a field.
    known: HashMap<(usize, &'a [u8]), Option<usize>>,
}

/// Each of these methods returns where its value ends, or `None` if the text is cut or broken there.
impl<'a> OutlineBuilder<'a> {
    fn container(&mut self, node: usize, start: usize, depth: usize) -> Option<usize> {
        let text = self.text;
        let mut item =
            |at: usize| if text[at] == b'{' { self.object(node, at, depth) } else { value_end(text, at) };
        let (kind, end) = match text[start] {
            b'[' => (ValueKind::Array, each_item(text, start, item)),
            _ if is_keyed(text, start) => (ValueKind::Keyed, each_member(text, start, |_, at| item(at))),
            _ => (ValueKind::Object, item(start)),
        };
        let node = &mut self.nodes[node];
        if node.kind != ValueKind::Keyed && kind != ValueKind::Object {
            node.kind = kind;
        }
        node.bytes += end.unwrap_or(text.len()) - start;
        end
    }

    fn object(&mut self, node: usize, start: usize, depth: usize) -> Option<usize> {
        let text = self.text;
        self.nodes[node].count += 1;
        if self.nodes[node].count > MAX_VISITS || depth == MAX_DEPTH {
            return value_end(text, start);
        }
        each_member(text, start, |quoted, at| {
            let holds_objects = match text[at] {
                b'[' => matches!(text.get(skip_space(text, at + 1)), Some(b'{' | b']')),
                first => first == b'{',
            };
            match self.child(node, quoted, holds_objects) {
                Some(child) if holds_objects => self.container(child, at, depth + 1),
                _ => value_end(text, at),
            }
        })
    }

    fn child(&mut self, parent: usize, quoted: &'a [u8], holds_objects: bool) -> Option<usize> {
        let known = self.known.get(&(parent, quoted)).copied();
        let is_full = self.nodes[parent].fields.len() + self.nodes[parent].children.len() >= MAX_FIELDS;
        if known.is_some_and(|child| child.is_some() || !holds_objects)
            || is_full
            || self.nodes.len() >= MAX_NODES
        {
            return known.flatten();
        }
        let name = name(quoted);
        let index = self.nodes.len();
        let meaning = Meaning::listed(&name);
        let node = &mut self.nodes[parent];
        node.has_price |= meaning.is(Role::Price);
        if holds_objects {
            node.children.push(index);
            self.nodes.push(Node { name, meaning, parent, ..Node::default() });
        } else {
            node.has_id |= is_id_name(&name) || self.key.iter().any(|key| eq_ignore_case(key, &name));
            node.fields.push(name);
        }
        self.known.insert((parent, quoted), holds_objects.then_some(index));
        holds_objects.then_some(index)
    }
}

/// Calls `visit` with the start of each item of an array or member of an object, and returns the container's end.
fn each_item(text: &[u8], open: usize, mut visit: impl FnMut(usize) -> Option<usize>) -> Option<usize> {
    let mut at = open + 1;
    loop {
        at = skip_space(text, at);
        match text.get(at)? {
            b']' | b'}' => return Some(at + 1),
            b',' => at += 1,
            _ => at = visit(at)?,
        }
    }
}

/// Calls `visit` with the quoted name of each member and the start of its value, and returns the object's end.
pub fn each_member<'a>(
    text: &'a [u8],
    open: usize,
    mut visit: impl FnMut(&'a [u8], usize) -> Option<usize>,
) -> Option<usize> {
    each_item(text, open, |at| member(text, at).and_then(|(name, value)| visit(name, value)))
}

/// Whether an object's members are objects with much the same fields, under names that mean nothing.
fn is_keyed(text: &[u8], open: usize) -> bool {
    let mut objects = Vec::<(&[u8], Vec<&[u8]>)>::new();
    let mut others = 0;
    each_member(text, open, |name, at| {
        if text[at] != b'{' {
            others += 1;
            return value_end(text, at).filter(|_| others <= 2);
        }
        let mut fields = Vec::new();
        let end = each_member(text, at, |field, value| {
            fields.extend((fields.len() < MAX_FIELDS).then_some(field));
            value_end(text, value)
        });
        objects.push((name, fields));
        end.filter(|_| objects.len() < KEYED_SAMPLE)
    });
    let is_word = |quoted: &[u8]| {
        let meaning = Meaning::listed(&name(quoted));
        meaning.is_record() || meaning.is_aside() || meaning.is(Role::Products) || meaning.is(Role::List)
    };
    let is_alike = |a: &[&[u8]], b: &[&[u8]]| {
        let shared = a.iter().filter(|field| b.contains(field)).count();
        shared > 0 && shared * 2 >= a.len().min(b.len())
    };
    match &objects[..] {
        [] => false,
        [(name, fields)] => others == 0 && fields.len() > 1 && name.iter().any(u8::is_ascii_digit),
        all => {
            let alike = all.windows(2).filter(|pair| is_alike(&pair[0].1, &pair[1].1)).count();
            let words = all.iter().filter(|(name, _)| is_word(name)).count();
            others * 4 <= all.len() && alike * 2 >= all.len() && words * 2 < all.len()
        }
    }
}
