//! Looks up the fields of a parsed entry or channel.

use std::borrow::Cow;

use feedmill_shape::{Tree, Value, eq_ignore_case, plain_text};
use url::Url;

/// What a relation starts with in its long form.
const RELATIONS: &str = "http://www.iana.org/assignments/relation/";

/// Looks things up in a parsed entry or channel. Publishers vary the letter case of every name.
#[derive(Clone, Copy)]
pub struct NewsNode<'a> {
    pub tree: &'a Tree,
    pub value: Value,
}

impl<'a> NewsNode<'a> {
    /// Every child of that name.
    pub fn all(self, name: &str) -> impl Iterator<Item = NewsNode<'a>> {
        let NewsNode { tree, value } = self;
        let named = tree.fields(value).filter(move |(own, _)| eq_ignore_case(own, name));
        named.flat_map(move |(_, value)| tree.items(value)).map(move |value| NewsNode { tree, value })
    }

    /// The text at the first of `paths` that has any.
    pub fn text(self, paths: &[&str]) -> Option<&'a str> {
        paths.iter().find_map(|path| match path.split_once('/') {
            Some((name, rest)) => self.all(name).find_map(|child| child.text(&[rest])),
            None => self.all(path).find_map(|child| self.tree.text_of(child.value)),
        })
    }

    /// Atom's links of one relation.
    pub fn links(self, relation: &str) -> impl Iterator<Item = NewsNode<'a>> {
        let links = self.all("link").chain(self.all("atom:link"));
        links.filter(move |link| {
            link.text(&["@rel"]).map_or("alternate", |own| own.trim_start_matches(RELATIONS)) == relation
        })
    }

    /// The address of the entry's or the channel's web page, in any of the formats.
    pub fn page(self) -> Option<&'a str> {
        self.text(&["link", "home_page_url", "url"])
            .or_else(|| self.links("alternate").find_map(|link| link.text(&["@href"])))
    }

    /// The same as an absolute URL. `base` is this node's.
    pub fn absolute_page(self, base: Option<&Url>) -> Option<Cow<'a, str>> {
        let page = self.page()?;
        let link = self.links("alternate").find(|link| link.text(&["@href"]) == Some(page));
        Some(link.map_or_else(|| absolute(base, page), |link| absolute(link.base(base).as_deref(), page)))
    }

    /// What this node's links are relative to, given what its parent's are.
    pub fn base<'b>(self, outer: Option<&'b Url>) -> Option<Cow<'b, Url>> {
        let own = self.text(&["@xml:base"]).and_then(|own| Url::options().base_url(outer).parse(own).ok());
        own.map(Cow::Owned).or(outer.map(Cow::Borrowed))
    }

    /// The first of `names` that has any text, without markup. Atom says whether a text is HTML, and RSS does not.
    pub fn plain_text(self, names: &[&str], is_rss: bool) -> Option<Cow<'a, str>> {
        names.iter().flat_map(|name| self.all(name)).find_map(|node| {
            let kind = node.text(&["@type", "@mode"]).unwrap_or_default().to_ascii_lowercase();
            let text =
                self.tree.text_of(node.value).map(Cow::Borrowed).or_else(|| Some(node.all_text().into()))?;
            let has_entity = || {
                text.split('&')
                    .skip(1)
                    .any(|rest| rest.split_once(';').is_some_and(|(name, _)| is_entity(name)))
            };
            let is_html = kind.contains("html") || is_rss && (text.contains("</") || has_entity());
            let text = if is_html {
                plain_text(&text).split_whitespace().collect::<Vec<_>>().join(" ").into()
            } else {
                text
            };
            (!text.is_empty()).then_some(text)
        })
    }

    /// The text of this node's descendants, without their attributes.
    fn all_text(self) -> String {
        let children = self.tree.fields(self.value).filter(|(name, _)| !name.starts_with('@'));
        let children =
            children.flat_map(|(_, value)| self.tree.items(value)).map(|value| NewsNode { value, ..self });
        let text = |child: NewsNode| match child.value {
            Value::Object(_) => child.all_text(),
            value => self.tree.text_of(value).unwrap_or_default().to_owned(),
        };
        children.map(text).collect::<Vec<_>>().join(" ").trim().to_owned()
    }

    /// The value of a tag that says yes or no.
    pub fn flag(self, paths: &[&str]) -> Option<bool> {
        match &*self.text(paths)?.to_ascii_lowercase() {
            "yes" | "true" | "explicit" => Some(true),
            "no" | "false" | "clean" => Some(false),
            _ => None,
        }
    }
}

fn is_entity(name: &str) -> bool {
    (2..=8).contains(&name.len())
        && name.trim_start_matches('#').bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// Resolves a relative link. An absolute one stays as it was written, since a signature may cover its spelling.
pub fn absolute<'a>(base: Option<&Url>, link: &'a str) -> Cow<'a, str> {
    let has_scheme = link.split_once(':').is_some_and(|(scheme, _)| !scheme.contains(['/', '?', '#']));
    base.filter(|_| !has_scheme)
        .and_then(|base| base.join(link).ok())
        .map_or(link.into(), |url| String::from(url).into())
}
