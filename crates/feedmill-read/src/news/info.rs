//! What a news feed says about itself.

use std::time::Duration;

use feedmill_shape::{Tree, Value};
use serde_json::{Map, Value as Json, json};
use url::Url;

use super::entry_json::without_nulls;
use super::node::{NewsNode, absolute};

/// A real show has a few, and a longer list is cut.
const MAX_FUNDING: usize = 20;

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
    /// How long the feed's `ttl` says that it may be cached.
    pub ttl: Option<Duration>,
    /// Whether `itunes:complete` promises that there will be no further episode.
    pub is_complete: bool,
}

impl Info {
    /// `document` is the feed without its entries, and `base` is what the links of its root are relative to.
    pub(crate) fn new(tree: &Tree, document: Value, base: Option<&Url>) -> Info {
        let root = NewsNode { tree, value: document };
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

        let base = if channel.value == root.value {
            base.map(std::borrow::Cow::Borrowed)
        } else {
            channel.base(base)
        };
        let base = base.as_deref();
        let new_feed_url = channel.text(&["itunes:new-feed-url"]);
        let link = |relation| channel.links(relation).find_map(|link| link.text(&["@href"]));
        let url = |link: Option<&str>| link.map(|link| absolute(base, link).into_owned());
        // A block with an `id` speaks to that one platform only.
        let blocks = |tag: NewsNode| {
            tag.text(&["@id"]).is_none()
                && tree.text_of(tag.value).is_some_and(|it| it.eq_ignore_ascii_case("yes"))
        };
        let is_blocked = channel.all("itunes:block").chain(channel.all("podcast:block")).any(blocks);
        let funding = channel.all("podcast:funding").filter_map(|tag| {
            Some(without_nulls(json!({"url": url(tag.text(&["@url"]))?, "text": tree.text_of(tag.value)})))
        });
        let funding: Vec<_> = funding.take(MAX_FUNDING).collect();
        let more = json!({
            "title": channel.plain_text(&["title"], channel.value != root.value),
            "image": url(fields.get("image").and_then(Json::as_str)),
            "link": channel.absolute_page(base),
            "block": is_blocked.then_some(true),
            "locked": channel.flag(&["podcast:locked"]),
            "new_feed_url": new_feed_url,
            "self": url(link("self").or_else(|| channel.text(&["feed_url"]))),
            "hub": url(link("hub").or_else(|| channel.text(&["hubs/url"]))),
            "funding": (!funding.is_empty()).then_some(funding),
        });
        fields.extend(without_nulls(more).as_object_mut().map(std::mem::take).unwrap_or_default());
        let minutes = channel.text(&["ttl"]).and_then(|minutes| minutes.parse::<u32>().ok());
        Info {
            fields,
            new_feed_url: new_feed_url.map(str::to_owned),
            ttl: minutes.map(|minutes| Duration::from_secs(60 * u64::from(minutes))),
            is_complete: channel.flag(&["itunes:complete"]) == Some(true),
        }
    }
}
