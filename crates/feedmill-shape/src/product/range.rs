//! The values that some fields of a product are limited to.

use std::fmt;

use rust_decimal::Decimal;

use super::dialect::Dialect;
use super::stock::{AVAILABILITIES, CONDITIONS, meaning};
use crate::text::number::canonical;
use crate::text::units::currency_code;

/// What a field can be.
#[derive(Clone, Copy, PartialEq)]
pub enum Range {
    /// A decimal number.
    Number,
    /// An ISO 4217 code.
    Currency,
    /// One of these words.
    Words(&'static [&'static str]),
}

impl Range {
    /// The range of a product's field, unless it is free.
    pub fn of(field: &str) -> Option<Range> {
        match field.trim().to_lowercase().as_str() {
            "price" | "sale_price" | "quantity" => Some(Range::Number),
            "currency" => Some(Range::Currency),
            "availability" => Some(Range::Words(&AVAILABILITIES)),
            "condition" => Some(Range::Words(&CONDITIONS)),
            _ => None,
        }
    }

    /// Whether a value can be this text, which is in lower case.
    pub(crate) fn has(self, text: &str) -> bool {
        match self {
            Range::Number => text.parse::<Decimal>().or_else(|_| Decimal::from_scientific(text)).is_ok(),
            Range::Currency => self.meant_by(text).is_some_and(|code| code.eq_ignore_ascii_case(text)),
            Range::Words(words) => words.contains(&text),
        }
    }

    /// Whether a value can have this piece.
    pub(crate) fn may_contain(self, piece: &str) -> bool {
        match self {
            Range::Number => piece.bytes().all(|byte| byte.is_ascii_digit() || b".-".contains(&byte)),
            Range::Currency => piece.len() <= 3 && piece.bytes().all(|byte| byte.is_ascii_alphabetic()),
            Range::Words(words) => words.iter().any(|word| word.contains(piece)),
        }
    }

    /// The value that a product would get if a shop wrote this text.
    pub(crate) fn meant_by(self, text: &str) -> Option<String> {
        match self {
            Range::Number => canonical(text, None).ok(),
            Range::Currency => currency_code(&text.to_uppercase()).map(str::to_owned),
            Range::Words(words) => {
                meaning(Dialect::common(), text).filter(|word| words.contains(word)).map(str::to_owned)
            }
        }
    }
}

impl fmt::Display for Range {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Range::Number => out.write_str("a number, which `gt`, `gte`, `lt` and `lte` compare"),
            Range::Currency => out.write_str("an ISO 4217 code, such as EUR"),
            Range::Words(words) => write!(out, "one of {}", words.join(", ")),
        }
    }
}
