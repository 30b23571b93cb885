//! Finds what the relative links of a news feed are relative to.

use url::Url;

use crate::formats::xml::token::attributes;

/// A longer base is ignored, since every link of every entry would repeat it.
const MAX_BASE_BYTES: usize = 2048;

/// The `xml:base` of the first start tag in `head` that has this local name, or of the root if there is no name.
pub fn declared<'a>(head: &'a [u8], name: Option<&str>) -> Option<&'a str> {
    memchr::memmem::find(head, b"xml:base")?;
    let tags = head
        .split(|byte| *byte == b'<')
        .skip(1)
        .filter(|tag| tag.first().is_some_and(u8::is_ascii_alphabetic));
    let mut tags = tags.filter_map(|tag| str::from_utf8(tag).ok()?.split('>').next());
    let tag = tags.find(|tag| name.is_none_or(|name| tag.split_ascii_whitespace().next() == Some(name)))?;
    attributes(tag).find(|(name, _)| *name == "xml:base").map(|(_, value)| value)
}

/// The base inside an element that has `declared` one.
pub fn within(outer: Option<Url>, declared: Option<&str>) -> Option<Url> {
    declared
        .and_then(|own| Url::options().base_url(outer.as_ref()).parse(&own.replace("&amp;", "&")).ok())
        .filter(|base| base.as_str().len() <= MAX_BASE_BYTES)
        .or(outer)
}
