//! A parsed record in three reused buffers, so that no field costs an allocation.

use std::collections::HashMap;
use std::ops::Range;

/// The name of the text that stands beside attributes.
pub const TEXT: &str = "#text";
/// Up to this many members, a linear search for a repeated name is faster than hashing.
const MAX_LINEAR_SEARCH: usize = 64;

/// A range of a tree's text or members. The record size limit keeps it within 32 bits.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span(u32, u32);

impl Span {
    /// The range from `start` up to `end`.
    #[inline]
    pub fn new(start: usize, end: usize) -> Span {
        Span(start as u32, end as u32)
    }

    /// The span as an index.
    #[inline]
    pub fn range(self) -> Range<usize> {
        self.0 as usize..self.1 as usize
    }
}

/// A value in a tree.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    /// No value.
    Empty,
    /// A trimmed text.
    Text(Span),
    /// A canonical decimal that a rule has made. It is written as text, but never read by the feed's own separator.
    Number(Span),
    /// A JSON number or boolean, as typed.
    Literal(Span),
    /// A range of members with names.
    Object(Span),
    /// A range of members without names.
    List(Span),
}

/// A named value in an object, or an item in a list, whose name is then unused.
#[derive(Clone, Copy)]
pub struct Member {
    /// The name.
    pub name: Span,
    /// The value.
    pub value: Value,
}

/// The buffers that hold one or more records.
#[derive(Default)]
pub struct Tree {
    /// The names and texts of all values, end to end.
    pub text: String,
    /// The members of finished objects and lists.
    pub members: Vec<Member>,
    /// The members of the objects and lists that are still being built, innermost last.
    pending: Vec<Member>,
    /// For each member of the object being finished: the index of the first member with its name, and its
    /// own.
    same_names: Vec<(usize, usize)>,
}

impl Tree {
    /// Empties the tree, and keeps its buffers.
    pub fn clear(&mut self) {
        self.rewind([0; 3]);
    }

    /// The state to `rewind` to.
    pub fn mark(&self) -> [usize; 3] {
        [self.text.len(), self.members.len(), self.pending.len()]
    }

    /// Drops everything that was added since the mark.
    pub fn rewind(&mut self, [text, members, pending]: [usize; 3]) {
        self.text.truncate(text);
        self.members.truncate(members);
        self.pending.truncate(pending);
    }

    /// How many members are pending, which is where the next object or list starts.
    #[inline]
    pub fn pending(&self) -> usize {
        self.pending.len()
    }

    /// Drops the pending members from this one on.
    pub fn drop_pending(&mut self, from: usize) {
        self.pending.truncate(from);
    }

    /// Adds a member to what is being built, unless it is empty.
    #[inline]
    pub fn push(&mut self, name: Span, value: Value) {
        if value != Value::Empty {
            self.pending.push(Member { name, value });
        }
    }

    /// Adds a member even if it is empty. In JSON, a `null` keeps its position in a list, and overrides an
    /// earlier member of the same name.
    pub fn push_even_empty(&mut self, name: Span, value: Value) {
        self.pending.push(Member { name, value });
    }

    /// Copies text into the tree.
    #[inline]
    pub fn add_text(&mut self, text: &str) -> Span {
        let start = self.text.len();
        self.text.push_str(text);
        Span::new(start, self.text.len())
    }

    /// The text from `start` on as a value: trimmed, with its line ends as `\n`.
    #[inline]
    pub fn text_from(&mut self, start: usize) -> Value {
        match self.trimmed(start..self.text.len()) {
            Value::Text(span) if memchr::memchr(b'\r', self.bytes(span)).is_some() => {
                let text = self.str(span).replace("\r\n", "\n").replace('\r', "\n");
                self.text.truncate(start);
                Value::Text(self.add_text(&text))
            }
            value => value,
        }
    }

    /// Trims a range of the text and returns it as a value. The range must not contain a CR.
    #[inline(always)]
    pub fn trimmed(&self, range: Range<usize>) -> Value {
        // Most values need no trimming. No white space character starts or ends with the bytes tested here.
        let bytes = &self.text.as_bytes()[range.clone()];
        if matches!(bytes, [b'!'..=b'~' | 0xc3..=0xe0 | 0xe4.., ..])
            && matches!(bytes, [.., b'!'..=b'~'] | [.., 0xc3..=0xdf, _])
        {
            return Value::Text(Span::new(range.start, range.end));
        }
        let text = &self.text[range.clone()];
        let from = range.end - text.trim_start().len();
        let to = range.start + text.trim_end().len();
        if from < to { Value::Text(Span::new(from, to)) } else { Value::Empty }
    }

    /// The text of a span.
    #[inline]
    pub fn str(&self, span: Span) -> &str {
        &self.text[span.range()]
    }

    /// The bytes of a span.
    #[inline]
    pub fn bytes(&self, span: Span) -> &[u8] {
        &self.text.as_bytes()[span.range()]
    }

    #[inline]
    fn finish(&mut self, start: usize, kind: fn(Span) -> Value) -> Value {
        if self.pending.len() == start {
            return Value::Empty;
        }
        let from = self.members.len();
        self.members.extend_from_slice(&self.pending[start..]);
        self.pending.truncate(start);
        kind(Span::new(from, self.members.len()))
    }

    /// Finishes an object whose members, pending from `start` on, have distinct names.
    pub fn object(&mut self, start: usize) -> Value {
        self.finish(start, Value::Object)
    }

    /// Finishes a list of the members that are pending from `start` on.
    pub fn list(&mut self, start: usize) -> Value {
        if self.pending[start..].iter().all(|member| member.value == Value::Empty) {
            self.pending.truncate(start);
        }
        self.finish(start, Value::List)
    }

    /// Finishes an object in which a repeated name becomes a list.
    pub fn object_with_lists(&mut self, start: usize) -> Value {
        self.merge_repeated_names(start, |members, pending, group| {
            let from = members.len();
            members.extend(group.iter().map(|(_, index)| pending[*index]));
            Value::List(Span::new(from, members.len()))
        });
        self.object(start)
    }

    /// Finishes an object in which the last of a repeated name wins.
    pub fn object_with_last(&mut self, start: usize) -> Value {
        self.merge_repeated_names(start, |_, pending, group| pending[group[group.len() - 1].1].value);
        self.pending.extract_if(start.., |member| member.value == Value::Empty).for_each(drop);
        self.object(start)
    }

    fn merge_repeated_names(
        &mut self,
        start: usize,
        merge: impl Fn(&mut Vec<Member>, &[Member], &[(usize, usize)]) -> Value,
    ) {
        if !self.find_repeated_names(start) {
            return;
        }
        self.same_names.sort_unstable();
        let end = self.pending.len();
        for group in self.same_names.chunk_by(|a, b| a.0 == b.0) {
            let mut member = self.pending[start + group[0].0];
            if group.len() > 1 {
                member.value = merge(&mut self.members, &self.pending[start..], group);
            }
            self.pending.push(member);
        }
        self.pending.drain(start..end);
    }

    /// Returns whether any name repeats.
    fn find_repeated_names(&mut self, start: usize) -> bool {
        let text = self.text.as_bytes();
        let members = &self.pending[start..];
        let name = |index: usize| &text[members[index].name.range()];
        let mut has_repeat = false;
        let mut shapes = 0u128;
        let mut firsts = None::<HashMap<&[u8], usize>>;
        self.same_names.clear();
        for index in 0..members.len() {
            let own = name(index);
            let first = if members.len() > MAX_LINEAR_SEARCH {
                *firsts.get_or_insert_default().entry(own).or_insert(index)
            } else {
                let shape = 1 << ((own.len() * 29 + own.last().map_or(0, |last| usize::from(*last))) % 128);
                let may_repeat = shapes & shape != 0;
                shapes |= shape;
                may_repeat.then(|| (0..index).find(|other| name(*other) == own)).flatten().unwrap_or(index)
            };
            has_repeat |= first != index;
            self.same_names.push((first, index));
        }
        has_repeat
    }

    /// Adds a text as a value, trimmed.
    pub fn new_text(&mut self, text: &str) -> Value {
        let span = self.add_text(text);
        self.trimmed(span.range())
    }

    /// A copy of a value that can be edited without changing the original. The texts are shared.
    pub fn copy(&mut self, value: Value) -> Value {
        let (Value::Object(span) | Value::List(span)) = value else { return value };
        let copied = Span::new(self.members.len(), self.members.len() + span.range().len());
        self.members.extend_from_within(span.range());
        for index in copied.range() {
            self.members[index].value = self.copy(self.members[index].value);
        }
        if matches!(value, Value::List(_)) { Value::List(copied) } else { Value::Object(copied) }
    }

    /// How many members a value has, at any depth.
    pub fn count_members(&self, value: Value) -> usize {
        let (Value::Object(span) | Value::List(span)) = value else { return 0 };
        self.members[span.range()].iter().map(|member| 1 + self.count_members(member.value)).sum()
    }

    /// An object with the members of `base`, each replaced by any of the same name in `top`, and the others of `top`.
    pub fn overlay(&mut self, base: Value, top: Value) -> Value {
        let start = self.pending();
        for value in [base, top] {
            if let Value::Object(span) = value {
                self.pending.extend_from_slice(&self.members[span.range()]);
            }
        }
        self.object_with_last(start)
    }

    /// Adds some members of an object to those that are pending.
    pub fn push_members(&mut self, object: Value, is_kept: impl Fn(&str) -> bool) {
        let Value::Object(span) = object else { return };
        for index in span.range() {
            let member = self.members[index];
            if is_kept(self.str(member.name)) {
                self.push(member.name, member.value);
            }
        }
    }

    /// The members of an object.
    pub fn fields(&self, value: Value) -> impl Iterator<Item = (&str, Value)> {
        let members = if let Value::Object(span) = value { &self.members[span.range()] } else { &[] };
        members.iter().map(|member| (self.str(member.name), member.value))
    }

    /// The items of a list, or any other value alone.
    pub fn items(&self, value: Value) -> impl Iterator<Item = Value> {
        let (members, lone) = match value {
            Value::List(span) => (&self.members[span.range()], None),
            _ => (&[][..], Some(value)),
        };
        members.iter().map(|member| member.value).chain(lone).filter(|value| *value != Value::Empty)
    }

    /// The member of an object with exactly this name.
    pub fn get(&self, object: Value, name: &str) -> Value {
        self.fields(object).find(|(own, _)| *own == name).map_or(Value::Empty, |(_, value)| value)
    }

    /// The text of a value, of an element with attributes, or of the first in a list.
    pub fn text_of(&self, value: Value) -> Option<&str> {
        match value {
            Value::Empty => None,
            Value::Text(span) | Value::Number(span) | Value::Literal(span) => Some(self.str(span)),
            Value::Object(_) => self.text_of(self.get(value, TEXT)),
            Value::List(_) => self.text_of(self.items(value).next()?),
        }
    }
}
