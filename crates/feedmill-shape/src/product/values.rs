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
