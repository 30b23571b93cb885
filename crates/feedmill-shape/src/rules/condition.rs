//! The conditions of `where` and `when`.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::sync::Arc;

use regex_automata::meta::Regex;
use rust_decimal::Decimal;
use serde_json::Value as Json;

use super::pattern::Patterns;
use super::syntax::Syntax;
use crate::Result;
use crate::record::field::Field;
use crate::record::names::lower;
use crate::record::problem::ProblemLog;
use crate::record::tree::{Tree, Value};
use crate::text::number::NumberFormat;

const TESTS: [&str; 8] = ["not", "contains", "matches", "gt", "gte", "lt", "lte", "present"];
/// The most texts in one `contains`. Each takes a pass over the value.
const MAX_PIECES: usize = 100;

/// Holds if all the clauses of any one alternative do, or if there is no alternative.
#[derive(Clone, Debug, Default)]
pub struct Condition(Vec<Vec<Clause>>);

#[derive(Clone, Debug)]
struct Clause {
    field: Field,
    /// Whether the field is one of the result's, and not of the source's.
    is_of_result: bool,
    tests: Vec<Test>,
}

#[derive(Clone, Debug)]
enum Test {
    /// Texts in lower case, and numbers, which also equal their other spellings.
    OneOf(HashSet<String>, HashSet<Decimal>),
    Not(Vec<Test>),
    Contains(Vec<String>),
    Matches(Arc<Regex>),
    /// The value is on this side of the number, or perhaps equal to it.
    Beyond {
        side: Ordering,
        or_equal: bool,
        number: Decimal,
    },
    Present(bool),
}

impl Condition {
    pub fn compile(
        syntax: &Syntax,
        patterns: &Patterns,
        is_of_result: &dyn Fn(&str) -> bool,
    ) -> Result<Condition> {
        let alternative = |table: &Syntax| {
            let hint = "write a table of field = test, as in { price = { gte = 5 } }";
            let fields =
                table.value.as_object().ok_or_else(|| table.error("a condition must be a table", hint))?;
            let clause = |(name, test): (&String, _)| {
                let field = Syntax { value: &name.as_str().into(), place: table.place.clone() }.field()?;
                Ok(Clause {
                    is_of_result: is_of_result(field.name()),
                    field,
                    tests: tests(&table.inner(name, test), patterns)?,
                })
            };
            fields.iter().map(clause).collect()
        };
        match syntax.value {
            Json::Array(alternatives) if alternatives.is_empty() => Ok(Condition::default()),
            _ => syntax.each(alternative).map(Condition),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Makes every clause one about the result, for a shape whose result has the source's fields.
    pub fn move_to_result(&mut self) {
        self.0.iter_mut().flatten().for_each(|clause| clause.is_of_result = true);
    }

    /// How many passes over a field it may take.
    pub fn size(&self) -> usize {
        self.0.iter().flatten().map(|clause| clause.tests.iter().map(Test::size).sum::<usize>()).sum()
    }

    pub fn source_fields(&self) -> impl Iterator<Item = &Field> {
        self.0.iter().flatten().filter(|clause| !clause.is_of_result).map(|clause| &clause.field)
    }

    pub fn holds(
        &self,
        tree: &mut Tree,
        source: Value,
        result: Value,
        format: NumberFormat,
        log: &mut ProblemLog,
    ) -> bool {
        let mut passes = |clause: &Clause| {
            clause.passes(tree, if clause.is_of_result { result } else { source }, format, log)
        };
        self.is_empty() || self.0.iter().any(|clauses| clauses.iter().all(&mut passes))
    }

    /// For each alternative, whether the source's fields leave it open, so that the result's fields decide.
    pub fn open_alternatives(
        &self,
        tree: &mut Tree,
        source: Value,
        format: NumberFormat,
        log: &mut ProblemLog,
    ) -> Vec<bool> {
        let mut passes = |clause: &Clause| clause.is_of_result || clause.passes(tree, source, format, log);
        self.0.iter().map(|clauses| clauses.iter().all(&mut passes)).collect()
    }

    /// Whether a result meets one of the alternatives that are open.
    pub fn holds_for_result(
        &self,
        tree: &mut Tree,
        result: Value,
        is_open: impl Fn(usize) -> bool,
        format: NumberFormat,
        log: &mut ProblemLog,
    ) -> bool {
        let mut passes = |clause: &Clause| !clause.is_of_result || clause.passes(tree, result, format, log);
        let mut alternatives = self.0.iter().enumerate();
        self.is_empty() || alternatives.any(|(no, clauses)| is_open(no) && clauses.iter().all(&mut passes))
    }
}

impl Clause {
    fn passes(&self, tree: &mut Tree, record: Value, format: NumberFormat, log: &mut ProblemLog) -> bool {
        let mark = tree.mark();
        let value = self.field.pick(tree, record);
        let subject = Subject { tree, value, name: self.field.name(), format };
        let passes = self.tests.iter().all(|test| test.passes(&subject, log));
        tree.rewind(mark);
        passes
    }
}

fn tests(syntax: &Syntax, patterns: &Patterns) -> Result<Vec<Test>> {
    if !syntax.value.is_object() {
        let values =
            syntax.each(|it| Ok((it.text()?, it.value.is_number().then(|| it.number()).transpose()?)))?;
        let texts = values.iter().map(|(text, _)| lower(text.trim()).into_owned()).collect();
        return Ok(vec![Test::OneOf(texts, values.iter().filter_map(|(_, number)| *number).collect())]);
    }
    let test =
        |(name, value): (&String, _)| {
            let syntax = syntax.inner(name, value);
            let beyond = |side, or_equal| Ok(Test::Beyond { side, or_equal, number: syntax.number()? });
            match name.as_str() {
                "not" => tests(&syntax, patterns).map(Test::Not),
                "contains" => match syntax.each(|piece| Ok(lower(&piece.text()?).into_owned()))? {
                    pieces if pieces.len() <= MAX_PIECES => Ok(Test::Contains(pieces)),
                    _ => Err(syntax
                        .error(&format!("it has more than {MAX_PIECES} texts"), "use fewer, or `matches`")),
                },
                "matches" => patterns.compile(&syntax).map(Test::Matches),
                "present" => syntax.boolean().map(Test::Present),
                "gt" | "gte" => beyond(Ordering::Greater, name == "gte"),
                _ => beyond(Ordering::Less, name == "lte"),
            }
        };
    syntax.table(&TESTS, "test")?.iter().map(test).collect()
}

/// The value that a clause tests.
struct Subject<'a> {
    tree: &'a Tree,
    value: Value,
    name: &'a str,
    format: NumberFormat,
}

impl Test {
    fn size(&self) -> usize {
        if let Test::Not(tests) = self { 1 + tests.iter().map(Test::size).sum::<usize>() } else { 1 }
    }

    fn passes(&self, subject: &Subject, log: &mut ProblemLog) -> bool {
        let Subject { tree, value, name, format } = *subject;
        let mut items = tree.items(value).filter_map(|item| Some((item, tree.text_of(item)?)));
        match self {
            Test::Present(is_wanted) => (value != Value::Empty) == *is_wanted,
            Test::Not(tests) => !tests.iter().all(|test| test.passes(subject, log)),
            Test::OneOf(texts, numbers) => items.any(|(item, text)| {
                let number = || format.read(tree, item).and_then(|read| read.ok());
                texts.contains(&*lower(text))
                    || !numbers.is_empty() && number().is_some_and(|it| numbers.contains(&it.number))
            }),
            Test::Contains(pieces) => items.any(|(_, text)| {
                let text = lower(text);
                pieces.iter().any(|piece| text.contains(piece))
            }),
            Test::Matches(regex) => items.any(|(_, text)| regex.is_match(text)),
            Test::Beyond { side, or_equal, number } => items.any(|(item, _)| {
                let order = format.read_or_log(tree, item, name, log).map(|read| read.number.cmp(number));
                order.is_some_and(|order| order == *side || *or_equal && order.is_eq())
            }),
        }
    }
}
