//! Builds a record's tree from quick-xml's events, and from the plain leaves between them.

use std::io::BufRead;
use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};
use feedmill_shape::{ProblemSet, Span, TEXT, Tree, Value};
use quick_xml::Reader;
use quick_xml::events::Event;

use super::error::{malformed, mismatched};
use super::leaf::leaf;
use super::markup;
use super::namespaces::{Scope, declared_prefix};
use super::repair::{has_controls, has_valid_references, repair, resolve, unescape};
use super::token::{attributes, name_at, opens_tag};
use crate::Result;
use crate::spec::limits::Limits;

#[derive(Default)]
pub struct Parser {
    builder: TreeBuilder,
    repaired: String,
}

impl Parser {
    pub fn parse(
        &mut self,
        raw: &str,
        scope: &Scope,
        limits: &Limits,
        tree: &mut Tree,
        problems: &mut ProblemSet,
    ) -> Result<Value> {
        let mark = tree.mark();
        if !has_controls(raw.as_bytes()) && has_valid_references(raw.as_bytes()) {
            match self.builder.build(raw, scope, limits, tree) {
                Ok(value) => return Ok(value),
                // The tests above cannot see a bare `<`, so after an error the record is repaired and parsed
                // again.
                Err(_) => tree.rewind(mark),
            }
        }
        repair(raw, &mut self.repaired, problems);
        self.builder.build(&self.repaired, scope, limits, tree)
    }
}

/// An open element.
struct Element {
    tag: Range<usize>,
    name: Span,
    /// Where its fields start among the tree's pending ones.
    fields: usize,
    /// Where its content starts in the input, and in the tree's text.
    inner: usize,
    content: usize,
    /// Where the text since its last child starts in the tree's text.
    run: usize,
    first_child: Option<usize>,
    has_text: bool,
    is_xhtml: bool,
    scope: usize,
}

#[derive(Default)]
struct TreeBuilder {
    open: Vec<Element>,
    scope: Scope,
    in_atom: bool,
    /// Text that stands directly in the record, between its fields.
    loose: String,
}

impl TreeBuilder {
    fn build(&mut self, raw: &str, scope: &Scope, limits: &Limits, tree: &mut Tree) -> Result<Value> {
        self.open.clear();
        self.loose.clear();
        if self.scope != *scope {
            self.scope.clone_from(scope);
        }
        let mut reader = Reader::from_str(raw);
        // End tags are compared below, which unlike quick-xml's own check does not copy their names.
        reader.config_mut().check_end_names = false;
        reader.config_mut().allow_unmatched_ends = true;
        let mut fields = 0;
        let copy = tree.add_text(raw).range().start;
        loop {
            let at = reader.buffer_position() as usize;
            let event =
                reader.read_event().map_err(|error| malformed(format!("a record is not XML: {error}")))?;
            let end = reader.buffer_position() as usize;
            let is_tag = matches!(event, Event::Start(_) | Event::Empty(_) | Event::End(_));
            let closes = match event {
                Event::Start(_) | Event::Empty(_) => {
                    let is_empty = matches!(event, Event::Empty(_));
                    fields += self.open(raw, at..end, is_empty, limits, tree)?;
                    if fields > limits.fields.saturating_add(1) {
                        return Err(limits.too_wide());
                    }
                    is_empty
                }
                Event::End(_) => {
                    let name = raw[at + 2..end - 1].trim_ascii_end();
                    let open = self.open.last().map_or("", |element| &raw[element.tag.clone()]);
                    if open != name {
                        return Err(mismatched(open.as_bytes(), name.as_bytes()));
                    }
                    true
                }
                Event::Text(_) => {
                    tree.text.push_str(&raw[at..end]);
                    false
                }
                Event::CData(_) => {
                    tree.text.push_str(&raw[at + "<![CDATA[".len()..end - "]]>".len()]);
                    false
                }
                Event::GeneralRef(_) => {
                    tree.text.extend(resolve(&raw[at + 1..end - 1]));
                    false
                }
                Event::Eof => return Err(malformed("an element in a record is never closed")),
                Event::DocType(_) => return Err(malformed("a record holds a DOCTYPE")),
                _ => false,
            };
            if closes && let Some(record) = self.close(raw, at, tree) {
                return if end == raw.len() { Ok(record) } else { Err(malformed("a record ends early")) };
            }
            if is_tag && self.open.len() < limits.depth {
                let room = limits.fields.saturating_add(1) - fields;
                let (count, after) =
                    dispatch!(Level::new(), simd => self.leaves(simd, raw, copy, end, room, tree));
                fields += count;
                reader.stream().consume(after - end);
            }
        }
    }

    /// Adds up to `room` consecutive leaves from `at` on, and returns their number and where they end. The
    /// tree's text holds a copy of `raw` at offset `copy`, and plain names and texts point into that.
    #[inline(always)]
    fn leaves<S: Simd>(
        &mut self,
        simd: S,
        raw: &str,
        copy: usize,
        mut at: usize,
        room: usize,
        tree: &mut Tree,
    ) -> (usize, usize) {
        let mut count = 0;
        let first_child = tree.pending();
        while count < room
            && let Some(leaf) = leaf(simd, raw.as_bytes(), at)
        {
            let name = &raw[leaf.name.clone()];
            let name = match self.scope.rename(name, self.in_atom) {
                None => Span::new(copy + leaf.name.start, copy + leaf.name.end),
                renamed => push_name("", name, renamed, tree),
            };
            let value = if leaf.is_plain {
                tree.trimmed(copy + leaf.text.start..copy + leaf.text.end)
            } else {
                let start = tree.text.len();
                match leaf.is_cdata {
                    true => tree.text.push_str(&raw[leaf.text]),
                    false => unescape(&raw[leaf.text], &mut tree.text),
                }
                tree.text_from(start)
            };
            tree.push(name, value);
            count += 1;
            at = leaf.end;
        }
        if let Some(parent) = self.open.last_mut().filter(|_| count > 0) {
            parent.first_child.get_or_insert(first_child);
            parent.run = tree.text.len();
        }
        (count, at)
    }

    /// Opens an element, and returns how many fields it adds: one for itself and one for each attribute.
    fn open(
        &mut self,
        raw: &str,
        tag: Range<usize>,
        is_empty: bool,
        limits: &Limits,
        tree: &mut Tree,
    ) -> Result<usize> {
        let name_end = tag.start + 1 + name_at(raw.as_bytes(), tag.start + 1).len();
        let name = &raw[tag.start + 1..name_end];
        if !opens_tag(name.as_bytes(), raw.as_bytes()[name_end]) {
            return Err(malformed("a tag has no proper name"));
        }
        if self.open.len() >= limits.depth {
            return Err(limits.too_deep());
        }
        let is_field = self.open.len() == 1;
        if let Some(parent) = self.open.last_mut() {
            let run = &tree.text[parent.run..];
            if !is_blank(run) {
                parent.has_text = true;
                self.loose.push_str(if is_field { run } else { "" });
            }
            tree.text.truncate(parent.run);
            parent.first_child.get_or_insert(tree.pending());
        }
        let rest = &raw[name_end..tag.end - 1 - usize::from(is_empty)];
        let scope = self.scope.len();
        if rest.len() > "xmlns".len() && rest.contains("xmlns") {
            self.scope.declare(rest);
        }
        if self.open.is_empty() {
            self.in_atom = self.scope.is_atom(name);
        }
        let name = push_name("", name, self.scope.rename(name, self.in_atom), tree);
        let fields = tree.pending();
        let mut count = 1;
        let mut is_xhtml = false;
        for (name, value) in attributes(rest).filter(|(name, _)| declared_prefix(name).is_none()) {
            is_xhtml |= name == "type" && value == "xhtml";
            let renamed = self.scope.rename(name, false).filter(|_| name.contains(':'));
            let name = push_name("@", name, renamed, tree);
            let start = tree.text.len();
            unescape(value, &mut tree.text);
            let value = tree.text_from(start);
            tree.push(name, value);
            count += 1;
            if count > limits.fields.saturating_add(1) {
                return Err(limits.too_wide());
            }
        }
        let content = tree.text.len();
        self.open.push(Element {
            tag: tag.start + 1..name_end,
            name,
            fields,
            inner: tag.end,
            content,
            run: content,
            first_child: None,
            has_text: false,
            is_xhtml,
            scope,
        });
        Ok(count)
    }

    /// Closes the innermost element. If that is the record's own element, returns the record.
    fn close(&mut self, raw: &str, at: usize, tree: &mut Tree) -> Option<Value> {
        let element = self.open.pop()?;
        self.scope.truncate(element.scope);
        let is_record = self.open.is_empty();
        let mut start = element.run;
        if is_record {
            tree.text.insert_str(start, &self.loose);
        } else if let Some(first_child) = element.first_child
            && (element.has_text || element.is_xhtml || !is_blank(&tree.text[start..]))
        {
            start = element.content;
            tree.drop_pending(first_child);
            tree.text.truncate(start);
            markup::write(&raw[element.inner..at], &mut tree.text);
        }
        let mut value = tree.text_from(start);
        if tree.pending() > element.fields || is_record {
            if value != Value::Empty {
                let name = tree.add_text(TEXT);
                tree.push(name, value);
            }
            value = tree.object_with_lists(element.fields);
        }
        let Some(parent) = self.open.last_mut() else { return Some(value) };
        tree.push(element.name, value);
        parent.run = tree.text.len();
        None
    }
}

#[inline]
fn is_blank(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_whitespace())
}

#[inline]
fn push_name(sign: &str, name: &str, renamed: Option<(&str, &str)>, tree: &mut Tree) -> Span {
    let start = tree.text.len();
    tree.text.push_str(sign);
    match renamed {
        None => tree.text.push_str(name),
        Some(("", local)) => tree.text.push_str(local),
        Some((prefix, local)) => tree.text.extend([prefix, ":", local]),
    }
    Span::new(start, tree.text.len())
}
