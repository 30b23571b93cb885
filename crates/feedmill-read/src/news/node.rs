//! Looks up the fields of a parsed entry or channel.

use feedmill_shape::{Tree, Value, eq_ignore_case};

/// Looks things up in a parsed entry or channel. Publishers vary the letter case of every name.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub tree: &'a Tree,
    pub value: Value,
}

impl<'a> Node<'a> {
    /// Every child of that name.
    pub fn all(self, name: &str) -> impl Iterator<Item = Node<'a>> {
        let Node { tree, value } = self;
        let named = tree.fields(value).filter(move |(own, _)| eq_ignore_case(own, name));
        named.flat_map(move |(_, value)| tree.items(value)).map(move |value| Node { tree, value })
    }

    /// The text at the first of `paths` that has any.
    pub fn text(self, paths: &[&str]) -> Option<&'a str> {
        paths.iter().find_map(|path| match path.split_once('/') {
            Some((name, rest)) => self.all(name).find_map(|child| child.text(&[rest])),
            None => self.all(path).find_map(|child| self.tree.text_of(child.value)),
        })
    }

    /// Atom's links of one relation.
    pub fn links(self, relation: &str) -> impl Iterator<Item = Node<'a>> {
        let links = self.all("link").chain(self.all("atom:link"));
        links.filter(move |link| link.text(&["@rel"]).unwrap_or("alternate") == relation)
    }

    /// The address of the entry's or the channel's web page, in any of the formats.
    pub fn page(self) -> Option<&'a str> {
        self.text(&["link", "home_page_url", "url"])
            .or_else(|| self.links("alternate").find_map(|link| link.text(&["@href"])))
    }
}
