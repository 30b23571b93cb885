//! Detects the format from the start of the text, and refuses a body that is not a feed.

use feedmill_model::{Code, Error, Fix, Format, hint};
use feedmill_shape::split_prefix;
use memchr::memmem;

use super::csv::detect::DELIMITERS;
use super::xml::token::{Token, token};
use crate::Result;
use crate::error::{CHECK_URL, not_a_feed};

/// How many bytes of stray output, such as PHP warnings, may come before an XML document.
const STRAY_OUTPUT: usize = 64 << 10;
const HTML_TAGS: [&str; 20] = [
    "html", "head", "body", "title", "meta", "script", "style", "div", "span", "p", "br", "b", "h1", "h2",
    "pre", "font", "center", "hr", "iframe", "a",
];

/// The format, where the document starts, and the reason. JSON lines are reported as JSON.
///
/// A bare HTML table is read as XML if the feed has a record path or the format is set.
pub fn sniff(
    sample: &[u8],
    set: Option<Format>,
    has_record_path: bool,
) -> Result<(Format, usize, &'static str)> {
    let text = sample.trim_ascii_start();
    let head = &text[..text.len().min(STRAY_OUTPUT)];
    if text.is_empty() {
        return Err(Error::new(Code::NotAFeed, "the body is empty")
            .hint("the publisher may be writing the file; the next scan tries again"));
    }
    let first_tag = first_tag(text).map(|name| String::from_utf8_lossy(name).to_lowercase());
    let is_page = first_tag.as_deref().is_some_and(|name| HTML_TAGS.contains(&name));
    let is_markup = text[0] == b'<' && !is_page;
    let is_json = is_json(text);
    let may_be_xml = set.is_none_or(|format| format == Format::Xml);
    if may_be_xml
        && !is_json
        && first_tag.as_deref() != Some("html")
        && let Some(start) = late_start(head, is_markup)
    {
        return Ok((Format::Xml, sample.len() - text.len() + start, "an XML document follows stray output"));
    }
    let refuse = |what: &str, hint: &str| Err(not_a_feed(what, hint));
    // Some HTML tag names, such as `a`, are also used for the root of a real feed.
    let is_declared = text.starts_with(b"<?xml") && first_tag.as_deref() != Some("html");
    let is_short_name = first_tag.as_deref() == Some("a");
    let is_bare_table = first_tag.as_deref() == Some("table") && has_tag(head, "<td");
    let is_html = is_page && !is_declared && !is_short_name;
    if is_html && is_only_a_table(head) || is_bare_table && set.is_none() && !has_record_path {
        let fix = Fix::new("format", "sheet");
        return Err(not_a_feed("an HTML table", hint!("if it is a spreadsheet export, set {fix}", fix)));
    }
    if is_html {
        return refuse(
            "an HTML page",
            "open the URL in a browser: it may be a login, error or bot-check page",
        );
    }
    if first_tag.as_deref() == Some("svg") {
        return refuse("an SVG image", CHECK_URL);
    }
    if text.starts_with(b"{\\rtf") {
        return refuse("a Rich Text document", "save it as plain text");
    }
    if text.starts_with(b"version https://git-lfs.") {
        return refuse("a Git LFS pointer", "use the URL of the file's content");
    }
    if set != Some(Format::Csv) && is_json_after_a_note(head) {
        return Err(Error::new(Code::Malformed, "the JSON starts with a comment or a code fence")
            .at("line 1")
            .hint("JSON allows neither; ask the publisher to leave it out"));
    }
    Ok(match set {
        Some(Format::Sheet) if is_markup || is_json => {
            let error = Error::new(Code::NotAFeed, "the body is XML or JSON, not a spreadsheet");
            return Err(error.hint("leave `format` out to have it detected"));
        }
        Some(Format::Sheet) => (Format::Csv, 0, "the spreadsheet is really delimited text"),
        Some(format) => (format, 0, "it is set"),
        None if text[0] == b'<' => (Format::Xml, 0, "it starts with a tag"),
        None if is_json => (Format::Json, 0, "it starts with a bracket"),
        None => (Format::Csv, 0, "it is neither XML nor JSON"),
    })
}

/// Refuses a body with many control characters, since almost any bytes can be read as a table.
pub fn refuse_binary(sample: &[u8]) -> Result<()> {
    let text = sample.trim_ascii_start();
    let head = &text[..text.len().min(1024)];
    let controls = head.iter().filter(|byte| **byte < 9 || (14..27).contains(*byte)).count();
    if controls > 2 + head.len() / 20 {
        let hint = "check the URL; if it is a table, set `delimiter`, and perhaps `encoding`";
        return Err(not_a_feed("binary data", hint));
    }
    Ok(())
}

/// Whether the text is XML, and this offset lies before its root element.
pub fn is_before_root(sample: &[u8], at: usize) -> bool {
    match sniff(sample, None, true) {
        Ok((Format::Xml, start, _)) => start <= at && first_tag(&sample[start..at]).is_none(),
        _ => sample[..at].trim_ascii().is_empty(),
    }
}

/// What kind of spreadsheet a text is, if it is one.
pub fn sniff_sheet(sample: &[u8], set: Option<Format>) -> Option<TextSheet> {
    let text = sample.trim_ascii_start();
    if !text.starts_with(b"<") || set.is_some_and(|format| format != Format::Sheet) {
        return None;
    }
    let name = String::from_utf8_lossy(first_tag(text)?).to_lowercase();
    match split_prefix(&name).1 {
        "workbook" => Some(TextSheet::Excel),
        "document" if has_tag(&text[..text.len().min(STRAY_OUTPUT)], "opendocument.spreadsheet") => {
            Some(TextSheet::OpenDocument)
        }
        name if set.is_some() && (name == "table" || HTML_TAGS.contains(&name)) => Some(TextSheet::Html),
        _ => None,
    }
}

/// A spreadsheet that is written as markup.
#[derive(Clone, Copy)]
pub enum TextSheet {
    /// XML Spreadsheet 2003.
    Excel,
    /// A flat OpenDocument file.
    OpenDocument,
    Html,
}

fn has_tag(text: &[u8], start: &str) -> bool {
    memmem::find(&text.to_ascii_lowercase(), start.as_bytes()).is_some()
}

/// Whether a page is an export for Excel, which has a table and none of a web page's forms and scripts.
fn is_only_a_table(page: &[u8]) -> bool {
    has_tag(page, "schemas-microsoft-com:office:excel")
        || has_tag(page, "<table") && !["<form", "<script", "<h1", "<p>"].iter().any(|tag| has_tag(page, tag))
}

/// Whether the text starts like JSON. A bracket is not enough, since a CSV header may be `[id],[name]`.
fn is_json(text: &[u8]) -> bool {
    let rest = text[1..].trim_ascii_start();
    match (text[0], rest.first()) {
        (b'{', None | Some(b'"' | b'}')) | (b'[', None | Some(b'{' | b'[' | b']' | b'"' | b'0'..=b'9')) => {
            true
        }
        (first, _) => first == b'[' && rest.starts_with(b"null"),
    }
}

fn is_json_after_a_note(text: &[u8]) -> bool {
    let is_note =
        |line: &[u8]| ["//", "/*", "*", "#", "```"].iter().any(|mark| line.starts_with(mark.as_bytes()));
    let mut rest = text;
    while is_note(rest) {
        rest = rest[memchr::memchr(b'\n', rest).unwrap_or(rest.len())..].trim_ascii_start();
    }
    rest.len() < text.len() && !rest.is_empty() && is_json(rest)
}

fn first_tag(text: &[u8]) -> Option<&[u8]> {
    let mut at = 0;
    loop {
        let (token, end) = token(text, at)?;
        match token {
            Token::Open { name, .. } => return Some(name),
            Token::Misc if text[at..end].to_ascii_lowercase().starts_with(b"<!doctype html") => {
                return Some(b"html");
            }
            Token::Misc => {}
            Token::Text if text[at..end].trim_ascii().is_empty() => {}
            _ => return None,
        }
        at = end;
    }
}

/// The offset of an XML document that follows stray output, such as PHP warnings.
fn late_start(head: &[u8], is_markup: bool) -> Option<usize> {
    if is_markup || head.starts_with(b"<?xml") {
        return None;
    }
    let openings: [&[u8]; 4] = [b"<?xml ", b"<rss ", b"<rss>", b"<feed "];
    let opens = |at: &usize| openings.iter().any(|opening| head[*at..].starts_with(opening));
    let start = memchr::memchr_iter(b'<', head).find(opens)?;
    let stray = &head[..start];
    // The XML may instead be the content of a CSV cell, which delimiters or an open quote before it show.
    let line = stray.rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
    let first_line = stray.split(|byte| *byte == b'\n').next().unwrap_or_default();
    let in_table =
        DELIMITERS.iter().any(|delimiter| line.contains(delimiter) && first_line.contains(delimiter));
    let in_quotes = stray.iter().filter(|byte| **byte == b'"').count() % 2 == 1;
    let in_cell = in_quotes || in_table && line.len() < stray.len();
    (head[0] == b'<' || !in_cell && !starts_like_table(stray)).then_some(start)
}

/// Whether the first two lines have as many cells as each other, and are not a script's repeated warning.
fn starts_like_table(text: &[u8]) -> bool {
    let mut lines = text.split(|byte| matches!(byte, b'\r' | b'\n')).filter(|line| !line.is_empty());
    let (Some(first), Some(second)) = (lines.next(), lines.next()) else { return false };
    let count = |line, delimiter| memchr::memchr_iter(delimiter, line).count();
    let is_even = |delimiter: &u8| {
        count(first, *delimiter) > 0 && count(first, *delimiter) == count(second, *delimiter)
    };
    DELIMITERS.iter().any(is_even) && memmem::find(first, b" on line ").is_none()
}
