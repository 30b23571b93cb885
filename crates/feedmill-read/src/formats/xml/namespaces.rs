//! Gives well-known namespaces their usual prefix, whatever a feed calls them.

use feedmill_shape::split_prefix;

const ATOM: &str = "atom";

/// Each well-known namespace and its usual prefix. The addresses have no scheme, `www.` or final slash,
/// because feeds vary in all three.
const USUAL: [(&str, &str); 21] = [
    ("base.google.com/ns/1.0", "g"),
    ("base.google.com/cns/1.0", "c"),
    ("w3.org/2005/atom", ATOM),
    ("purl.org/atom/ns#", ATOM),
    ("itunes.com/dtds/podcast-1.0.dtd", "itunes"),
    ("podcastindex.org/namespace/1.0", "podcast"),
    ("github.com/podcastindex-org/podcast-namespace/blob/main/docs/1.0.md", "podcast"),
    ("google.com/schemas/play-podcasts/1.0", "googleplay"),
    ("search.yahoo.com/mrss", "media"),
    ("purl.org/rss/1.0/modules/content", "content"),
    ("purl.org/rss/1.0/modules/syndication", "sy"),
    ("purl.org/rss/1.0/modules/slash", "slash"),
    ("purl.org/dc/elements/1.1", "dc"),
    ("purl.org/dc/terms", "dcterms"),
    ("w3.org/1999/02/22-rdf-syntax-ns#", "rdf"),
    ("w3.org/2001/xmlschema-instance", "xsi"),
    ("youtube.com/xml/schemas/2015", "yt"),
    ("google.com/schemas/sitemap-image/1.1", "image"),
    ("purl.org/rss/1.0", ""),
    ("my.netscape.com/rdf/simple/0.9", ""),
    ("sitemaps.org/schemas/sitemap/0.9", ""),
];

/// The namespace declarations in force, innermost last.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Scope(Vec<(String, Option<&'static str>)>);

impl Scope {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn truncate(&mut self, length: usize) {
        self.0.truncate(length);
    }

    /// Adds the namespace declarations among a tag's attributes.
    pub fn declare(&mut self, attributes: &str) {
        for (name, address) in crate::formats::xml::token::attributes(attributes) {
            let Some(prefix) = declared_prefix(name) else { continue };
            let address = address.trim().to_ascii_lowercase();
            let address = address.split_once("://").map_or(&*address, |(_, rest)| rest);
            let address = address.trim_start_matches("www.").trim_end_matches('/');
            let usual = USUAL.iter().find(|(known, _)| *known == address).map(|(_, usual)| *usual);
            // A declaration that renames nothing is left out, which keeps the common scope empty.
            let now = self.usual(prefix).unwrap_or(prefix);
            let matters = usual.unwrap_or(prefix) != now || usual == Some(ATOM) || now == ATOM;
            if matters && self.0.len() < 256 {
                self.0.push((prefix.to_owned(), usual));
            }
        }
    }

    fn usual(&self, prefix: &str) -> Option<&'static str> {
        self.0.iter().rev().find(|(declared, _)| declared == prefix)?.1
    }

    pub fn is_atom(&self, name: &str) -> bool {
        self.usual(split_prefix(name).0) == Some(ATOM)
    }

    /// The prefix and local part that a field gets, if they may differ from `name`.
    /// Atom's elements have no prefix in an Atom record.
    #[inline]
    pub fn rename<'a>(&self, name: &'a str, in_atom: bool) -> Option<(&'static str, &'a str)> {
        if self.0.is_empty() {
            return None;
        }
        let (prefix, local) = split_prefix(name);
        let usual = self.usual(prefix)?;
        Some((if in_atom && usual == ATOM { "" } else { usual }, local))
    }
}

pub fn declared_prefix(attribute: &str) -> Option<&str> {
    let rest = attribute.strip_prefix("xmlns")?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix(':') }
}
