//! Finds the plain values in what shops wrap them in.

use crate::tree::{Tree, Value};

/// The members that hold the value of an object such as `{"amount": 5}` or `<image url="…">`.
const INNER_NAMES: [&str; 12] =
    ["#text", "value", "amount", "url", "src", "@url", "@src", "@href", "href", "name", "@value", "@name"];
const CURRENCY_NAMES: [&str; 5] = ["@currency", "currency", "currencyCode", "currency_code", "@currencyId"];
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
    let (text, offset, mut start) = (tree.str(span), span.range().start, 0);
    let is_separator = |byte: &u8| matches!(byte, b',' | b';' | b'|' | b' ' | b'\n' | b'\t');
    let firsts =
        [memchr::memchr3(b',', b' ', b'|', text.as_bytes()), memchr::memchr2(b';', b'\n', text.as_bytes())];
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

/// The first barcode in a text such as `4006381333931` or `ean:4006381333931; upc:036000291452`. A number that a
/// spreadsheet has rounded, such as `4.00638E+12`, is none.
pub fn barcode(text: &str) -> Option<String> {
    let first = text.split([';', ',', '|']).next()?.rsplit(':').next()?.trim_start_matches(['\'', ' ']);
    let code: String = first.chars().filter(|c| !matches!(c, ' ' | '-')).collect();
    let digits = code.strip_suffix('X').unwrap_or(&code);
    let is_rounded = text.contains("E+");
    (!is_rounded
        && digits.bytes().all(|byte| byte.is_ascii_digit())
        && digits.bytes().any(|byte| byte != b'0'))
    .then_some(code)
}
