//! What a news feed says about itself.

use feedmill_shape::{Tree, Value};
use serde_json::{Map, Value as Json};

use super::node::Node;

/// Each reported field, and the paths that it may come from. Build dates and counters are left out, because
/// they change on every download.
const FIELDS: [(&str, &[&str]); 9] = [
    ("title", &["title"]),
    ("description", &["description", "subtitle", "tagline", "itunes:summary"]),
    ("image", &["itunes:image/@href", "image/url", "image/@rdf:resource", "logo", "icon", "favicon"]),
    ("author", &["itunes:author", "author/name", "authors/name", "author", "dc:creator", "managingEditor"]),
    ("language", &["language", "dc:language", "@xml:lang"]),
    ("explicit", &["itunes:explicit"]),
    ("type", &["itunes:type"]),
    ("complete", &["itunes:complete"]),
    ("guid", &["podcast:guid"]),
];

/// The title, description and other details of a news feed as a whole.
#[derive(Clone, Debug, Default)]
pub struct Info {
    /// The details that the feed has, under names that are the same for every format.
    pub fields: Map<String, Json>,
    /// Where `itunes:new-feed-url` says that the feed has moved.
    pub new_feed_url: Option<String>,
}

impl Info {
    /// `document` is the feed without its entries.
    pub(crate) fn new(tree: &Tree, document: Value) -> Info {
        let root = Node { tree, value: document };
        let channel = root.all("channel").next().unwrap_or(root);
        let texts =
            FIELDS.iter().map(|(name, paths)| (*name, channel.text(paths))).chain([("link", channel.page())]);
        let mut fields: Map<_, _> =
            texts.filter_map(|(name, text)| Some((name.to_owned(), text?.into()))).collect();
        let categories = channel
            .all("itunes:category")
            .flat_map(|top| [top].into_iter().chain(top.all("itunes:category")));
        let categories: Vec<_> = categories.filter_map(|category| category.text(&["@text"])).collect();
        if !categories.is_empty() {
            fields.insert("categories".to_owned(), categories.into());
        }
        Info { fields, new_feed_url: channel.text(&["itunes:new-feed-url"]).map(str::to_owned) }
    }
}
