//! Finds the plain values in what shops wrap them in.

use crate::record::names::split_prefix;
use crate::record::tree::{TEXT, Tree, Value};

/// The members that hold the value of an object such as `{"amount": 5}` or `<image url="…">`.
const INNER_NAMES: [&str; 12] =
    ["#text", "value", "amount", "url", "src", "@url", "@src", "@href", "href", "name", "@value", "@name"];
const CURRENCY_NAMES: [&str; 5] = ["@currency", "currency", "currencyCode", "currency_code", "@currencyId"];
/// The members of an item that states a field's name, and those with its value.
const PAIR_NAMES: [&str; 11] = [
    "@name",
    "name",
    "PARAM_NAME",
    "attribute_code",
    "attribute_name",
    "key",
    "@key",
    "@Tanim",
    "label",
    "@type",
    "type",
];
const PAIR_VALUES: [&str; 11] = [
    TEXT,
    "value",
    "@value",
    "VAL",
    "value_name",
    "attribute_value",
    "option",
    "options",
    "values",
    "terms",
    "amount",
];
const IMAGE_ENDINGS: [&str; 6] = [".jpg", ".jpeg", ".png", ".gif", ".webp", ".avif"];

/// What an object wraps: its member with a usual name for that, or else its only member.
fn inner(tree: &Tree, object: Value) -> Value {
    let named = INNER_NAMES.iter().map(|name| tree.get(object, name)).find(|value| *value != Value::Empty);
    let mut members = tree.fields(object);
    let only = members.next().filter(|(name, _)| !name.starts_with('@') && members.next().is_none());
    named.or(only.map(|(_, value)| value)).unwrap_or(Value::Empty)
}

/// The first plain value in a value.
#[inline]
pub fn scalar(tree: &Tree, mut value: Value) -> Value {
    loop {
        value = match value {
            Value::Object(_) => inner(tree, value),
            Value::List(_) => tree.items(value).next().unwrap_or(Value::Empty),
            value => return value,
        }
    }
}

/// The currency that a price has as an attribute or a member.
pub fn currency_of(tree: &Tree, price: Value) -> Value {
    let Some(price @ Value::Object(_)) = tree.items(price).next() else { return Value::Empty };
    CURRENCY_NAMES
        .iter()
        .map(|name| tree.get(price, name))
        .find(|it| *it != Value::Empty)
        .unwrap_or(Value::Empty)
}

/// Appends each link in a value. A text may hold several, but a separator that is inside one link stays there.
pub fn links(tree: &Tree, value: Value, out: &mut Vec<Value>) {
    let span = match value {
        Value::Text(span) => span,
        Value::Object(_) => return links(tree, inner(tree, value), out),
        Value::List(_) => return tree.items(value).for_each(|item| links(tree, item, out)),
        _ => return,
    };
    let text = tree.str(span);
    let offset = span.range().start;
    let mut start = 0;
    let is_separator = |byte: &u8| matches!(byte, b',' | b';' | b'|' | b' ' | b'\n' | b'\t');
    let firsts = [
        memchr::memchr3(b',', b' ', b'|', text.as_bytes()),
        memchr::memchr3(b';', b'\n', b'\t', text.as_bytes()),
    ];
    let mut at = firsts.into_iter().flatten().min().unwrap_or(text.len());
    while let Some(length) = text.as_bytes()[at..].iter().position(is_separator) {
        let end = at + length;
        at = end + text.as_bytes()[end..].iter().take_while(|byte| is_separator(byte)).count();
        let ends_with = |ending: &&str| {
            let before = &text.as_bytes()[start..end];
            before.len() > ending.len()
                && before[before.len() - ending.len()..].eq_ignore_ascii_case(ending.as_bytes())
        };
        if at == text.len()
            || ["http://", "https://", "/"].iter().any(|it| text[at..].starts_with(it))
            || IMAGE_ENDINGS.iter().any(ends_with)
        {
            out.extend(Some(tree.trimmed(offset + start..offset + end)).filter(|link| *link != Value::Empty));
            start = at;
        }
    }
    out.extend(Some(tree.trimmed(offset + start..offset + text.len())).filter(|link| *link != Value::Empty));
}

/// An item such as `<param name="Colour">Red</param>`.
pub struct Pair<'a> {
    pub name_member: &'a str,
    pub name: Value,
    pub value_member: &'a str,
    pub value: Value,
}

pub fn pair(tree: &Tree, item: Value) -> Option<Pair<'_>> {
    let member = |names: &[&str]| {
        let rank = |name: &str| names.iter().position(|it| split_prefix(name).1.eq_ignore_ascii_case(it));
        tree.fields(item)
            .filter_map(|member| Some((rank(member.0)?, member)))
            .min_by_key(|it| it.0)
            .map(|it| it.1)
    };
    let (name_member, name) = member(&PAIR_NAMES)?;
    let (value_member, value) = member(&PAIR_VALUES)?;
    matches!(name, Value::Text(_)).then_some(Pair { name_member, name, value_member, value })
}

/// What a text holds by way of a barcode.
pub enum Barcode {
    AsTyped,
    Cleaned(String),
    Bad,
    /// It is a placeholder, such as `0` or `n/a`.
    Absent,
}

/// The first valid barcode in a text such as `4,006,381,333,931` or `ean:4006381333931; upc:036000291452`.
pub fn barcode(text: &str) -> Barcode {
    if is_gtin(text) {
        return Barcode::AsTyped;
    }
    let cleaned = |part: &str| {
        let part = part.rsplit(':').next()?.trim();
        let whole =
            [".0", ".00", ",0", ",00"].iter().find_map(|zeros| part.strip_suffix(zeros)).unwrap_or(part);
        let code: String = whole.chars().filter(|c| !" -,.'\"=\u{a0}".contains(*c)).collect();
        // A spreadsheet drops the zero that most UPCs start with.
        let code = if code.len() == 11 { format!("0{code}") } else { isbn_13(&code).unwrap_or(code) };
        is_gtin(&code).then_some(code)
    };
    match cleaned(text)
        .filter(|_| !text.contains(';'))
        .or_else(|| text.split([';', ',', '|', ' ']).find_map(cleaned))
    {
        Some(code) => Barcode::Cleaned(code),
        None if text.contains(|c: char| ('1'..='9').contains(&c)) => Barcode::Bad,
        None => Barcode::Absent,
    }
}

fn check_digit(digits: &[u8]) -> u8 {
    let sum: u32 = digits
        .iter()
        .rev()
        .zip([3, 1].into_iter().cycle())
        .map(|(digit, weight)| u32::from(digit - b'0') * weight)
        .sum();
    b'0' + ((10 - sum % 10) % 10) as u8
}

fn is_gtin(code: &str) -> bool {
    let digits = code.as_bytes();
    matches!(digits.len(), 8 | 12..=14)
        && digits.iter().all(u8::is_ascii_digit)
        && digits.iter().any(|digit| *digit != b'0')
        && digits.split_last().is_some_and(|(last, rest)| *last == check_digit(rest))
}

/// The barcode of a book with a valid ISBN of ten digits.
fn isbn_13(code: &str) -> Option<String> {
    let digit = |(at, c): (usize, char)| {
        Some(if at == 9 && c == 'X' { 10 } else { c.to_digit(10)? } * (10 - at as u32))
    };
    let sum = Some(code).filter(|code| code.len() == 10)?.char_indices().map(digit).sum::<Option<u32>>()?;
    let start = format!("978{}", &code[..9]);
    (sum > 0 && sum % 11 == 0).then(|| format!("{start}{}", char::from(check_digit(start.as_bytes()))))
}
