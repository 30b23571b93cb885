//! RSS, RDF, Atom and JSON Feed in one shape.

mod entry;
mod info;
mod time;

pub use entry::{Entry, Traits};
pub use info::Info;

use crate::record::same_but_case;
use crate::record::tree::{Tree, Value};

/// Looks things up in a parsed entry or channel. Publishers vary the letter case of every name.
#[derive(Clone, Copy)]
struct Node<'a> {
    tree: &'a Tree,
    value: Value,
}

impl<'a> Node<'a> {
    /// Every child of that name.
    fn all(self, name: &str) -> impl Iterator<Item = Node<'a>> {
        let Node { tree, value } = self;
        let named = tree.fields(value).filter(move |(own, _)| same_but_case(own, name));
        named.flat_map(move |(_, value)| tree.items(value)).map(move |value| Node { tree, value })
    }

    /// The text at the first of `paths` that has any.
    fn text(self, paths: &[&str]) -> Option<&'a str> {
        paths.iter().find_map(|path| match path.split_once('/') {
            Some((name, rest)) => self.all(name).find_map(|child| child.text(&[rest])),
            None => self.all(path).find_map(|child| self.tree.text_of(child.value)),
        })
    }

    /// Atom's links of one relation.
    fn links(self, relation: &str) -> impl Iterator<Item = Node<'a>> {
        let links = self.all("link").chain(self.all("atom:link"));
        links.filter(move |link| link.text(&["@rel"]).unwrap_or("alternate") == relation)
    }

    /// The web page, in any of the formats.
    fn page(self) -> Option<&'a str> {
        self.text(&["link", "home_page_url", "url"])
            .or_else(|| self.links("alternate").find_map(|link| link.text(&["@href"])))
    }
}
