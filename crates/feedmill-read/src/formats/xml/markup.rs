//! Writes an element's inner markup in one spelling, whatever its quotes, references and CDATA.

use super::namespaces::declared_prefix;
use super::repair::unescape;
use super::token::{CDATA_OPEN, Token, attributes, token};

pub fn write(inner: &str, out: &mut String) {
    let mut at = 0;
    let mut plain = String::new();
    // Where `out` ended after an opening tag, so that `<br></br>` can become `<br/>`.
    let mut opened = None;
    while let Some((token, end)) = token(inner.as_bytes(), at) {
        match token {
            Token::Text | Token::BareBracket => {
                plain.clear();
                unescape(&inner[at..end], &mut plain);
                escape(&plain, '>', out);
            }
            Token::CData => escape(&inner[at + CDATA_OPEN.len()..end - 3], '>', out),
            Token::Open { name, attributes: raw, is_empty } => {
                let after_name = at + 1 + name.len();
                out.push_str(&inner[at..after_name]);
                let mut pairs: Vec<_> = attributes(&inner[after_name..][..raw.len()]).collect();
                pairs.sort_unstable();
                for (name, value) in pairs.into_iter().filter(|(name, _)| declared_prefix(name).is_none()) {
                    out.extend([" ", name, "=\""]);
                    plain.clear();
                    unescape(value, &mut plain);
                    escape(&plain, '"', out);
                    out.push('"');
                }
                out.push_str(if is_empty { "/>" } else { ">" });
                opened = (!is_empty).then_some(out.len());
            }
            Token::Close { name } if opened == Some(out.len()) && is_void(name) => {
                out.insert(out.len() - 1, '/')
            }
            Token::Close { name } => out.extend([&inner[at..at + 2 + name.len()], ">"]),
            Token::Misc => {}
        }
        // Browsers do not take `<p/>` for an empty paragraph.
        if let Token::Open { name, is_empty: true, .. } = token
            && !is_void(name)
        {
            out.truncate(out.len() - 2);
            out.extend(["></", &inner[at + 1..][..name.len()], ">"]);
        }
        at = end;
    }
}

fn is_void(name: &[u8]) -> bool {
    ["br", "hr", "img", "input", "source", "wbr", "col", "embed", "area", "track"]
        .iter()
        .any(|void| void.as_bytes().eq_ignore_ascii_case(name))
}

/// Escapes `&`, `<` and one more character.
fn escape(text: &str, also: char, out: &mut String) {
    for character in text.chars() {
        match character {
            '&' => out.push_str("&amp;"),
            '<' => out.push_str("&lt;"),
            '>' if also == '>' => out.push_str("&gt;"),
            '"' if also == '"' => out.push_str("&quot;"),
            _ => out.push(character),
        }
    }
}
