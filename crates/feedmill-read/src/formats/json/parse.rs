//! Builds a record's tree from JSON. Numbers keep their digits, which serde_json's values would not.

use feedmill_shape::{ProblemKind, ProblemSet, Span, Tree, Value};

use super::error::malformed;
use super::token::{is_literal, literal_end, member, skip_space, string_end, unescape};
use crate::Result;
use crate::spec::limits::Limits;

/// The most digits that Python reads as a number.
const MAX_DIGITS: usize = 4300;

/// Adds one record to the tree. A value that is not an object gives an empty record.
///
/// A record of an object that is keyed by id starts with its name, which becomes a field if `keeps_name` is set.
pub fn parse(
    raw: &str,
    keeps_name: bool,
    limits: &Limits,
    tree: &mut Tree,
    problems: &mut ProblemSet,
) -> Result<Value> {
    let mut parser = Parser { raw, at: 0, fields: 0, limits, tree, problems };
    let value = match raw.starts_with('"').then(|| member(raw.as_bytes(), 0)).flatten() {
        Some((_, value)) if raw.as_bytes()[value] == b'{' => parser.named_object(value, keeps_name)?,
        _ => parser.value(0)?,
    };
    if parser.at < raw.len() {
        return Err(malformed("a record's brackets do not match"));
    }
    Ok(if matches!(value, Value::Object(_)) { value } else { Value::Empty })
}

struct Parser<'a> {
    raw: &'a str,
    at: usize,
    fields: usize,
    limits: &'a Limits,
    tree: &'a mut Tree,
    problems: &'a mut ProblemSet,
}

impl Parser<'_> {
    fn peek(&mut self) -> Option<u8> {
        self.at = skip_space(self.raw.as_bytes(), self.at);
        self.raw.as_bytes().get(self.at).copied()
    }

    fn take(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.at += usize::from(is_next);
        is_next
    }

    fn value(&mut self, depth: usize) -> Result<Value> {
        match self.peek() {
            Some(b'{' | b'[') if depth >= self.limits.depth => Err(self.limits.too_deep()),
            Some(b'{') => {
                let start = self.members(b'}', depth)?;
                Ok(self.tree.object_with_last(start))
            }
            Some(b'[') => {
                let start = self.members(b']', depth)?;
                Ok(self.tree.list(start))
            }
            Some(b'"') => {
                let start = self.string()?;
                Ok(self.tree.text_from(start))
            }
            Some(_) => {
                let end = literal_end(self.raw.as_bytes(), self.at).unwrap_or(self.raw.len());
                let literal = &self.raw[std::mem::replace(&mut self.at, end)..end];
                match literal {
                    "null" => Ok(Value::Empty),
                    // Python's `json` module writes these. NaN counts as empty, because pandas uses it for
                    // missing values.
                    "NaN" | "Infinity" | "-Infinity" => {
                        self.problems.add(ProblemKind::LooseJson);
                        Ok(if literal == "NaN" {
                            Value::Empty
                        } else {
                            Value::Text(self.tree.add_text(literal))
                        })
                    }
                    _ if is_literal(literal.as_bytes()) => {
                        let span = self.tree.add_text(literal);
                        Ok(if is_out_of_range(literal) { Value::Text(span) } else { Value::Literal(span) })
                    }
                    _ => Err(malformed("a value is missing or misspelt")),
                }
            }
            None => Err(malformed("a value is missing")),
        }
    }

    fn named_object(&mut self, object: usize, keeps_name: bool) -> Result<Value> {
        let start = self.tree.pending();
        if keeps_name {
            let name = self.tree.add_text(crate::formats::json::MEMBER_NAME);
            let text = self.string()?;
            let value = self.tree.text_from(text);
            self.tree.push(name, value);
        }
        self.at = object;
        self.members(b'}', 0)?;
        Ok(self.tree.object_with_last(start))
    }

    /// Returns where the members start among the tree's pending ones.
    fn members(&mut self, close: u8, depth: usize) -> Result<usize> {
        let start = self.tree.pending();
        self.at += 1;
        if self.take(close) {
            return Ok(start);
        }
        loop {
            self.fields += 1;
            if self.fields > self.limits.fields {
                return Err(self.limits.too_wide());
            }
            let mut name = Span::default();
            if close == b'}' {
                name = Span::new(self.string()?, self.tree.text.len());
                if !self.take(b':') {
                    return Err(malformed("a colon is missing"));
                }
            }
            let value = self.value(depth + 1)?;
            self.tree.push_even_empty(name, value);
            if self.take(close) {
                return Ok(start);
            }
            if !self.take(b',') {
                return Err(malformed("a comma or bracket is missing"));
            }
            if self.take(close) {
                self.problems.add(ProblemKind::LooseJson);
                return Ok(start);
            }
        }
    }

    /// Appends the string to the tree's text, and returns where it starts there.
    fn string(&mut self) -> Result<usize> {
        let start = self.tree.text.len();
        let end = (self.peek() == Some(b'"')).then(|| string_end(self.raw.as_bytes(), self.at)).flatten();
        let end = end.ok_or_else(|| malformed("a name or string lacks its quotes"))?;
        unescape(&self.raw[self.at + 1..end - 1], &mut self.tree.text);
        self.at = end;
        Ok(start)
    }
}

/// Whether a literal is a number that a double cannot hold. Ruby reads such a number as Infinity and cannot
/// write it again, and Python refuses an integer of thousands of digits.
#[inline]
fn is_out_of_range(literal: &str) -> bool {
    let is_short_and_plain = literal.len() < 300 && !literal.bytes().any(|byte| matches!(byte, b'e' | b'E'));
    if is_short_and_plain || literal.starts_with(['t', 'f']) {
        return false;
    }
    let (digits, power) = literal.split_once(['e', 'E']).unwrap_or((literal, "0"));
    let is_zero = !digits.bytes().any(|byte| matches!(byte, b'1'..=b'9'));
    let fits = literal.parse::<f64>().is_ok_and(|number| number.is_finite() && (number != 0.0 || is_zero));
    let has_usable_power = power.parse::<i64>().is_ok_and(|power| power.unsigned_abs() <= MAX_DIGITS as u64);
    !fits || !has_usable_power || literal.len() > MAX_DIGITS
}
