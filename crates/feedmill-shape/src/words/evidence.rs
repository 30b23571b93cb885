//! Whether a field's values are of the kind that a role needs.

use super::lexicon::LEXICON;
use super::role::Role;
use crate::text::number::{Refusal, canonical};
use crate::text::units::{Unit, unit};

/// The most values that are tested.
const MAX_VALUES: usize = 12;
const IMAGE_ENDINGS: [&str; 7] = [".jpg", ".jpeg", ".png", ".gif", ".webp", ".avif", ".svg"];

/// Whether at least half of the values are of the role's kind.
pub fn fits(role: Role, values: &[&str]) -> bool {
    let test: fn(&str) -> bool = match LEXICON.rule(role).values {
        "key" => |text| text.len() <= 100 && text.split(' ').count() <= 4 && !is_date(text),
        "text" => |text| text.contains(char::is_alphabetic) && !is_url(text) && !is_flag(text),
        "link" => |text| (is_url(text) || text.starts_with('/')) && !has_image_ending(text),
        "image" => |text| is_url(text) || has_image_ending(text),
        "amount" | "count" => |text| is_number(text.trim_matches(['%', '>', '<', '+', '\''])),
        "barcode" => |text| text.bytes().filter(u8::is_ascii_digit).count() >= 8,
        "currency" => |text| matches!(unit(text), Some(Unit::Currency(_))),
        "flag" => |text| text.len() <= 12 && (!is_number(text) || matches!(text, "0" | "1")),
        "date" => is_date,
        _ => return true,
    };
    let tested = &values[..values.len().min(MAX_VALUES)];
    2 * tested.iter().filter(|text| test(text)).count() >= tested.len()
}

fn is_number(text: &str) -> bool {
    text.len() <= 40 && canonical(text, None) != Err(Refusal::NotANumber)
}

fn is_flag(text: &str) -> bool {
    text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false")
}

fn is_url(text: &str) -> bool {
    ["http://", "https://", "//", "www."].iter().any(|start| text.starts_with(start))
}

pub fn has_image_ending(text: &str) -> bool {
    let path = text.split('?').next().unwrap_or(text).as_bytes();
    IMAGE_ENDINGS
        .iter()
        .any(|it| path[path.len().saturating_sub(it.len())..].eq_ignore_ascii_case(it.as_bytes()))
}

fn is_date(text: &str) -> bool {
    let lengths: Vec<_> = text
        .split(['-', '/', '.', ' ', 'T'])
        .take(3)
        .map(|part| part.parse::<u16>().map(|_| part.len()))
        .collect();
    matches!(lengths[..], [Ok(4), Ok(1 | 2), Ok(1 | 2)] | [Ok(1 | 2), Ok(1 | 2), Ok(2 | 4)])
}
