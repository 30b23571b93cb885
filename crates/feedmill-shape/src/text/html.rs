//! Turns HTML into the text that a browser would show.

use std::borrow::Cow;

use html5gum::{DefaultEmitter, Token, Tokenizer};

const BLOCKS: [&[u8]; 17] = [
    b"br",
    b"p",
    b"div",
    b"li",
    b"ul",
    b"ol",
    b"tr",
    b"table",
    b"hr",
    b"h1",
    b"h2",
    b"h3",
    b"h4",
    b"h5",
    b"h6",
    b"dt",
    b"blockquote",
];

/// The text without its tags, scripts and entities. Each block starts a line. Text that has no tags keeps its
/// own lines.
pub fn plain_text(html: &str) -> Cow<'_, str> {
    if memchr::memchr2(b'<', b'&', html.as_bytes()).is_none() {
        return html.into();
    }
    let has_tags =
        html.match_indices('<').any(|(at, _)| html[at + 1..].starts_with(|c: char| c.is_ascii_alphabetic()));
    // A `<` with no `>` after it is text, which a browser would drop as an unfinished tag.
    let (tagged, tail) = html.split_at(html.rfind('>').map_or(0, |at| at + 1));
    let has_tags = has_tags && !tagged.is_empty();
    let html = format!("{tagged}{}", tail.replace('<', "&lt;"));
    let mut emitter = DefaultEmitter::default();
    let mut out = String::new();
    let mut is_hidden = false;
    emitter.naively_switch_states(true);
    for Ok(token) in Tokenizer::new_with_emitter(html.as_str(), emitter) {
        let (name, is_start) = match &token {
            Token::StartTag(tag) => (&tag.name[..], true),
            Token::EndTag(tag) => (&tag.name[..], false),
            Token::String(text) if !is_hidden => {
                add_text(&String::from_utf8_lossy(text), has_tags, &mut out);
                continue;
            }
            _ => continue,
        };
        match name {
            b"script" | b"style" => is_hidden = is_start,
            b"td" | b"th" => add_text(" ", true, &mut out),
            name if BLOCKS.contains(&name) => {
                out.truncate(out.trim_end().len());
                out.push('\n');
            }
            _ => {}
        }
    }
    out.trim().to_owned().into()
}

fn add_text(text: &str, collapses_space: bool, out: &mut String) {
    for character in text.chars() {
        match character {
            '\u{a0}' | ' ' | '\t' | '\n' | '\r' if collapses_space => {
                out.extend((!out.ends_with([' ', '\n'])).then_some(' '))
            }
            '\r' => {}
            '\u{a0}' => out.push(' '),
            character => out.push(character),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn markup_goes_and_text_stays() {
        let cases = [
            (
                "<p>Oak &amp;\n <b>ash</b></p><ul><li>One</li><li>Two&nbsp;m</ul><script>a<b</script>",
                "Oak & ash\nOne\nTwo m",
            ),
            ("R&D\nunder <5 kg, a<b", "R&D\nunder <5 kg, a<b"),
            ("&lt;b&gt;", "<b>"),
        ];
        for (html, text) in cases {
            assert_eq!(super::plain_text(html), text);
        }
    }
}
