//! One entry of `fields`: its steps, and how they make a value.

use std::collections::HashMap;

use feedmill_model::{Code, Error, Size};
use rust_decimal::{Decimal, RoundingStrategy};

use super::condition::Condition;
use super::pattern::Patterns;
use super::syntax::Syntax;
use crate::Result;
use crate::record::field::Field;
use crate::record::names::lower;
use crate::record::problem::ProblemLog;
use crate::record::tree::{Span, Tree, Value};
use crate::text::number::{NumberFormat, Refusal, add_number};
use crate::text::{html, query};

const STEPS: [&str; 11] = [
    "when",
    "from",
    "value",
    "template",
    "split",
    "as",
    "multiply",
    "round",
    "strip_query",
    "map",
    "default",
];
const MAX_PLACES: u64 = 20;
const MAX_PATTERNS: usize = 100;

#[derive(Clone, Debug)]
pub struct Rule {
    pub name: String,
    when: Condition,
    source: Source,
    split: Option<String>,
    conversion: Option<Conversion>,
    /// Patterns in lower case.
    strip_query: Option<Vec<String>>,
    /// The keys are in lower case.
    map: Option<HashMap<String, Constant>>,
    default: Option<Constant>,
}

#[derive(Clone, Debug)]
enum Source {
    Fields(Vec<Field>),
    Constant(Vec<Constant>),
    /// Each piece of text, and the field that follows it.
    Template(Vec<(String, Option<Field>)>),
}

/// A value that is written in a rule.
#[derive(Clone, Debug, PartialEq)]
struct Constant {
    text: String,
    is_number: bool,
}

impl Constant {
    fn compile(syntax: &Syntax) -> Result<Constant> {
        Ok(Constant { text: syntax.text()?, is_number: syntax.value.is_number() })
    }

    fn add_to(&self, tree: &mut Tree) -> Value {
        if self.is_number { Value::Number(tree.add_text(&self.text)) } else { tree.new_text(&self.text) }
    }
}

#[derive(Clone, Copy, Debug)]
enum Conversion {
    Number { factor: Decimal, places: Option<u32> },
    Text,
    Lower,
    Upper,
}

/// How much the rules may add to a tree, as the lengths that its text and its members may reach.
#[derive(Clone, Copy)]
pub struct Room {
    pub text: usize,
    pub members: usize,
    pub max_record_size: usize,
}

impl Room {
    /// Fails if the tree, with `more` bytes of text, is past the limits.
    #[inline]
    pub fn check(self, tree: &Tree, more: usize) -> Result<()> {
        if tree.text.len() + more <= self.text && tree.members.len() + tree.pending() <= self.members {
            return Ok(());
        }
        let message = format!(
            "the rules make a record larger than {}, or give it too many fields",
            Size(self.max_record_size as u64)
        );
        Err(Error::new(Code::TooLarge, message)
            .hint("make `fields` smaller, or raise `max_record_size` or `max_fields`"))
    }
}

impl Rule {
    pub fn compile(name: &str, syntax: &Syntax, patterns: &Patterns) -> Result<Rule> {
        let plain = |source| Rule {
            name: name.to_owned(),
            when: Condition::default(),
            source,
            split: None,
            conversion: None,
            strip_query: None,
            map: None,
            default: None,
        };
        if !syntax.value.is_object() {
            return syntax.each(Syntax::field).map(Source::Fields).map(plain);
        }
        let table = syntax.table(&STEPS, "step")?;
        let step = |name: &str| table.get(name).map(|value| syntax.inner(name, value));
        let source = match (step("from"), step("value"), step("template")) {
            (None, None, None) => Source::Fields(vec![Field::new(name)]),
            (Some(from), None, None) => Source::Fields(from.each(Syntax::field)?),
            (None, Some(value), None) => Source::Constant(value.each(Constant::compile)?),
            (None, None, Some(text)) => Source::Template(template(&text)?),
            _ => {
                return Err(syntax.error(
                    "it has more than one of `from`, `value` and `template`",
                    "keep one; `default` gives a fallback",
                ));
            }
        };
        let separator = |it: Syntax| {
            Some(it.text()?)
                .filter(|text| !text.is_empty())
                .ok_or_else(|| it.error("it is empty", "give a separator, such as \",\""))
        };
        Ok(Rule {
            when: step("when")
                .map(|it| Condition::compile(&it, patterns, &|_| false))
                .transpose()?
                .unwrap_or_default(),
            split: step("split").map(separator).transpose()?,
            conversion: conversion(step("as"), step("multiply"), step("round"))?,
            strip_query: step("strip_query").map(|it| query_patterns(&it)).transpose()?.flatten(),
            map: step("map").map(|it| map(&it)).transpose()?,
            default: step("default").map(|it| Constant::compile(&it)).transpose()?,
            ..plain(source)
        })
    }

    /// Whether the rule's value may be a canonical decimal.
    pub fn makes_numbers(&self) -> bool {
        let written = match &self.source {
            Source::Constant(constants) => &constants[..],
            Source::Fields(_) | Source::Template(_) => &[],
        };
        let mut constants =
            written.iter().chain(self.map.iter().flat_map(HashMap::values)).chain(&self.default);
        matches!(self.conversion, Some(Conversion::Number { .. })) || constants.any(|it| it.is_number)
    }

    /// The fields of the source that the rule's value comes from.
    pub fn inputs(&self) -> Vec<&Field> {
        match &self.source {
            Source::Fields(fields) => fields.iter().collect(),
            Source::Constant(_) => Vec::new(),
            Source::Template(pieces) => pieces.iter().filter_map(|(_, field)| field.as_ref()).collect(),
        }
    }

    pub fn when(&self) -> &Condition {
        &self.when
    }

    /// About how many bytes the rule itself may add to a record.
    pub fn constant_bytes(&self) -> usize {
        let own = match &self.source {
            Source::Fields(_) => 0,
            Source::Constant(texts) => texts.iter().map(|it| it.text.len() + 3).sum(),
            Source::Template(pieces) => pieces.iter().map(|(text, _)| text.len()).sum(),
        };
        let replacements = self.map.iter().flat_map(HashMap::values).chain(&self.default);
        self.name.len() + 6 + own + replacements.map(|it| it.text.len()).max().unwrap_or(0)
    }

    pub fn apply(
        &self,
        tree: &mut Tree,
        record: Value,
        format: NumberFormat,
        room: Room,
        log: &mut ProblemLog,
    ) -> Result<Value> {
        let mut value = Value::Empty;
        if self.when.holds(tree, record, record, format, log) {
            value = self.start(tree, record, room)?;
            let is_plain = self.split.is_none()
                && self.conversion.is_none()
                && self.strip_query.is_none()
                && self.map.is_none();
            if !is_plain {
                value = self.convert_all(tree, value, format, room, log)?;
            }
        }
        let value = self
            .default
            .as_ref()
            .filter(|_| value == Value::Empty)
            .map_or(value, |constant| constant.add_to(tree));
        room.check(tree, 0).map(|()| value)
    }

    fn start(&self, tree: &mut Tree, record: Value, room: Room) -> Result<Value> {
        Ok(match &self.source {
            Source::Fields(fields) => fields
                .iter()
                .map(|field| field.pick(tree, record))
                .find(|value| *value != Value::Empty)
                .unwrap_or(Value::Empty),
            Source::Constant(texts) if texts.len() == 1 => texts[0].add_to(tree),
            Source::Constant(texts) => {
                let start = tree.pending();
                for text in texts {
                    let item = text.add_to(tree);
                    tree.push(Span::default(), item);
                }
                tree.list(start)
            }
            Source::Template(pieces) => {
                let mut filled = String::new();
                for (text, field) in pieces {
                    let Some(value) = field.as_ref().map_or(Some(""), |field| field.text(tree, record))
                    else {
                        return Ok(Value::Empty);
                    };
                    room.check(tree, filled.len() + text.len() + value.len())?;
                    filled.extend([text, value]);
                }
                tree.new_text(&filled)
            }
        })
    }

    fn convert_all(
        &self,
        tree: &mut Tree,
        value: Value,
        format: NumberFormat,
        room: Room,
        log: &mut ProblemLog,
    ) -> Result<Value> {
        if self.split.is_none() && !matches!(value, Value::List(_)) {
            return Ok(self.convert(tree, value, format, log));
        }
        let items: Vec<_> = tree.items(value).collect();
        let start = tree.pending();
        for item in items {
            let (Value::Text(span) | Value::Number(span) | Value::Literal(span), Some(separator)) =
                (item, &self.split)
            else {
                let converted = self.convert(tree, item, format, log);
                tree.push(Span::default(), converted);
                room.check(tree, 0)?;
                continue;
            };
            let mut rest = span.range();
            while rest.start < rest.end {
                let end =
                    tree.text[rest.clone()].find(separator).map_or(rest.end, |length| rest.start + length);
                let converted = self.convert(tree, tree.trimmed(rest.start..end), format, log);
                tree.push(Span::default(), converted);
                room.check(tree, 0)?;
                rest.start = end + separator.len();
            }
        }
        Ok(tree.list(start))
    }

    /// Applies the steps from `as` to `map` to one item. An object has no text to convert, and stays as it is.
    fn convert(
        &self,
        tree: &mut Tree,
        mut value: Value,
        format: NumberFormat,
        log: &mut ProblemLog,
    ) -> Value {
        let rewrite = |tree: &mut Tree, value: Value, change: &dyn Fn(&str) -> String| {
            tree.text_of(value).map(change).map_or(value, |text| tree.new_text(&text))
        };
        value = match self.conversion {
            None => value,
            Some(Conversion::Text) => rewrite(tree, value, &|text| html::plain_text(text).into_owned()),
            Some(Conversion::Lower) => rewrite(tree, value, &str::to_lowercase),
            Some(Conversion::Upper) => rewrite(tree, value, &str::to_uppercase),
            Some(Conversion::Number { factor, places }) => {
                let Some(read) = format.read_or_log(tree, value, &self.name, log) else {
                    return Value::Empty;
                };
                let Some(product) = read.number.checked_mul(factor) else {
                    Refusal::NotANumber.log(&self.name, tree.text_of(value), log, || None);
                    return Value::Empty;
                };
                let rounded = places.map(|places| {
                    product.round_dp_with_strategy(places, RoundingStrategy::MidpointAwayFromZero)
                });
                add_number(tree, rounded.unwrap_or(product))
            }
        };
        if let Some(patterns) = &self.strip_query {
            value = rewrite(tree, value, &|url| query::strip(url, patterns));
        }
        let Some((map, text)) = self.map.as_ref().zip(tree.text_of(value)) else { return value };
        map.get(&*lower(text)).or(self.default.as_ref()).map_or(value, |constant| constant.add_to(tree))
    }
}

fn template(syntax: &Syntax) -> Result<Vec<(String, Option<Field>)>> {
    let typed = syntax.text()?;
    let hint = "put each name in braces, as in \"{brand} {name}\"; `{{` and `}}` are plain braces";
    let mut pieces = Vec::new();
    let mut text = String::new();
    let mut rest = typed.as_str();
    while let Some(at) = rest.find(['{', '}']) {
        let (brace, after) = rest[at..].split_at(1);
        text.push_str(&rest[..at]);
        if let Some(after) = after.strip_prefix(brace) {
            text += brace;
            rest = after;
            continue;
        }
        let closed = after
            .split_once('}')
            .filter(|(name, _)| brace == "{" && !name.trim().is_empty() && !name.contains('{'));
        let (name, after) =
            closed.ok_or_else(|| syntax.error("a brace has no partner, or no name inside", hint))?;
        pieces.push((std::mem::take(&mut text), Some(Field::new(name))));
        rest = after;
    }
    pieces.push((text + rest, None));
    Ok(pieces)
}

fn conversion(
    kind: Option<Syntax>,
    factor: Option<Syntax>,
    places: Option<Syntax>,
) -> Result<Option<Conversion>> {
    let has_arithmetic = factor.is_some() || places.is_some();
    let other = match kind.as_ref().map(|kind| (kind, kind.value.as_str())) {
        None if !has_arithmetic => return Ok(None),
        None | Some((_, Some("number"))) => None,
        Some((kind, _)) if has_arithmetic => {
            return Err(kind.error("`multiply` and `round` need a number", "leave `as` out"));
        }
        Some((_, Some("text"))) => Some(Conversion::Text),
        Some((_, Some("lower"))) => Some(Conversion::Lower),
        Some((_, Some("upper"))) => Some(Conversion::Upper),
        Some((kind, _)) => {
            return Err(kind.error("it is no conversion", "use \"number\", \"text\", \"lower\" or \"upper\""));
        }
    };
    let count = |it: Syntax| {
        let places = it.value.as_u64().filter(|places| *places <= MAX_PLACES).map(|places| places as u32);
        places.ok_or_else(|| {
            it.error(
                &format!("it must be a whole number from 0 to {MAX_PLACES}"),
                "give the decimal places, as in round = 2",
            )
        })
    };
    let factor = factor.map_or(Ok(Decimal::ONE), |it| it.number())?;
    Ok(other.or(Some(Conversion::Number { factor, places: places.map(count).transpose()? })))
}

fn query_patterns(syntax: &Syntax) -> Result<Option<Vec<String>>> {
    match syntax.value.as_bool() {
        Some(is_on) => Ok(is_on.then(|| vec!["*".to_owned()])),
        None => match syntax.each(|pattern| Ok(pattern.text()?.to_lowercase()))? {
            patterns if patterns.len() <= MAX_PATTERNS => Ok(Some(patterns)),
            _ => Err(syntax
                .error(&format!("it has more than {MAX_PATTERNS} patterns"), "use `*`, as in \"utm_*\"")),
        },
    }
}

fn map(syntax: &Syntax) -> Result<HashMap<String, Constant>> {
    let hint = "write a table of old = new, as in { Y = \"in_stock\" }";
    let mut map = HashMap::new();
    for (from, to) in syntax.value.as_object().ok_or_else(|| syntax.error("it must be a table", hint))? {
        let entry = syntax.inner(from, to);
        let to = Constant::compile(&entry)?;
        if map.insert(lower(from.trim()).into_owned(), to.clone()).is_some_and(|earlier| earlier != to) {
            return Err(entry.error(
                "another entry differs from it only in letter case",
                "keep one, since case plays no part",
            ));
        }
    }
    Ok(map)
}
