//! One item of a news feed: its main values, its natural key, and what it can be recognised by.

use feedmill_shape::{Tree, Value};
use jiff::Timestamp;
use twox_hash::{XxHash3_64, XxHash3_128};

use super::node::NewsNode;
use super::stable_url::{has_media_ending, stable_url};
use super::time;

const DATES: [&str; 11] = [
    "pubDate",
    "published",
    "date_published",
    "dc:date",
    "issued",
    "dcterms:created",
    "atom:published",
    "updated",
    "atom:updated",
    "date_modified",
    "modified",
];
const IMAGES: [&str; 8] = [
    "itunes:image/@href",
    "itunes:image",
    "image",
    "image/url",
    "image/@href",
    "media:thumbnail/@url",
    "media:group/media:thumbnail/@url",
    "banner_image",
];
pub(super) const TEXTS: [&str; 6] =
    ["description", "summary", "content", "content:encoded", "content_html", "content_text"];
pub(super) const TITLES: [&str; 4] = ["title", "itunes:title", "dc:title", "media:title"];

/// An item's values as the feed has them, which its key and its hashes are made from.
pub struct Entry<'a> {
    pub(super) item: NewsNode<'a>,
    title: Option<&'a str>,
    pub(super) link: Option<&'a str>,
    pub(super) published: Option<Timestamp>,
    pub(super) enclosure: Option<Enclosure<'a>>,
    pub(super) duration: Option<u64>,
    pub(super) image: Option<&'a str>,
}

#[derive(Clone, Copy)]
pub(super) struct Enclosure<'a> {
    pub url: &'a str,
    pub kind: Option<&'a str>,
    pub bytes: Option<u64>,
    pub node: NewsNode<'a>,
}

/// Hashes that identify a news entry when its key is repeated or regenerated. Each is 0 if the entry lacks
/// that value.
///
/// They are stored in snapshots, so the way they are computed must never change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct EntryHashes {
    /// The hash of the entry's key. In this and the two URLs below, `https` counts as `http`.
    pub id: u64,
    /// The hash of the enclosure's URL.
    pub enclosure: u64,
    /// The hash of the title.
    pub title: u64,
    /// The hash of the web page's URL.
    pub link: u64,
    /// The hash of the description or content.
    pub text: u64,
    /// The publication time in Unix milliseconds, which is not hashed.
    pub published: i64,
    /// The hash of the enclosure's [`stable_url`], or [`NO_MEDIA`](Self::NO_MEDIA).
    pub media: u64,
}

impl EntryHashes {
    /// The `media` of an entry without an enclosure.
    pub const NO_MEDIA: u64 = 1;

    /// The `media` of an entry whose enclosure has this URL.
    pub fn media_of(url: &str) -> u64 {
        XxHash3_64::oneshot(stable_url(url).as_bytes())
    }

    /// Whether the entry has no guid, and so is known by its enclosure.
    pub fn is_keyed_by_enclosure(&self) -> bool {
        self.id == self.enclosure
    }
}

impl<'a> Enclosure<'a> {
    fn new(node: NewsNode<'a>) -> Option<Enclosure<'a>> {
        let bytes = node.text(&["@length", "@fileSize", "size_in_bytes"]);
        Some(Enclosure {
            url: node.text(&["@url", "@href", "@rdf:resource", "url"])?,
            kind: node.text(&["@type", "mime_type"]),
            bytes: bytes.and_then(|bytes| bytes.replace(',', "").parse().ok()).filter(|bytes| *bytes > 0),
            node,
        })
    }

    fn is(&self, medium: &str) -> bool {
        let kind = self.kind.or(self.node.text(&["@medium"])).unwrap_or_default();
        kind.get(..medium.len()).is_some_and(|start| start.eq_ignore_ascii_case(medium))
    }

    fn is_playable(&self) -> bool {
        self.is("audio") || self.is("video") || has_media_ending(self.url)
    }
}

impl<'a> Entry<'a> {
    pub fn new(tree: &'a Tree, value: Value) -> Entry<'a> {
        let item = NewsNode { tree, value };
        let declared = item.all("enclosure").chain(item.links("enclosure")).chain(item.all("attachments"));
        let declared: Vec<_> = declared.chain(item.all("enc:enclosure")).filter_map(Enclosure::new).collect();
        let media = item
            .all("media:content")
            .chain(item.all("media:group").flat_map(|group| group.all("media:content")));
        let media: Vec<_> = media.filter_map(Enclosure::new).collect();
        let files = || declared.iter().chain(&media);
        let enclosure = files().find(|file| file.is_playable()).or(declared.first()).copied();
        let durations = [
            item.text(&["itunes:duration", "duration"]),
            files().find_map(|file| file.node.text(&["@duration", "duration_in_seconds"])),
        ];
        let published = DATES.iter().find_map(|name| time::date(item.text(&[name])?));
        let is_permalink =
            item.text(&["guid/@isPermaLink"]).is_none_or(|flag| flag.eq_ignore_ascii_case("true"));
        let permalink = item.text(&["guid"]).filter(|guid| is_permalink && guid.starts_with("http"));
        Entry {
            title: item.text(&TITLES),
            link: item.page().or(permalink),
            published,
            enclosure,
            duration: durations.into_iter().flatten().find_map(time::duration),
            image: item.text(&IMAGES).or_else(|| files().find(|file| file.is("image")).map(|file| file.url)),
            item,
        }
    }

    /// The guid, else the playable enclosure, else the link, else a hash of the text. It is empty only if
    /// the item is.
    pub fn key(&self) -> String {
        let playable = self.enclosure.filter(Enclosure::is_playable).map(|file| file.url);
        if let Some(key) = self.item.text(&["guid", "id", "@rdf:about"]).or(playable).or(self.link) {
            return key.to_owned();
        }
        let mut texts: Vec<&str> = [self.title, self.item.text(&TEXTS)].into_iter().flatten().collect();
        if texts.is_empty() {
            collect_texts(self.item.tree, self.item.value, &mut texts);
            texts.sort_unstable();
        }
        if texts.is_empty() {
            String::new()
        } else {
            format!("{:032x}", XxHash3_128::oneshot(texts.join("\n").as_bytes()))
        }
    }

    pub fn entry_hashes(&self, key: &str) -> EntryHashes {
        let hash = |text: Option<&str>| text.map_or(0, |text| XxHash3_64::oneshot(text.as_bytes()));
        let hash_url = |url: Option<&str>| match url.and_then(|url| url.strip_prefix("https://")) {
            Some(rest) => hash(Some(&format!("http://{rest}"))),
            None => hash(url),
        };
        EntryHashes {
            id: hash_url(Some(key)),
            enclosure: hash_url(self.enclosure.map(|file| file.url)),
            title: hash(self.title),
            link: hash_url(self.link),
            text: hash(self.item.text(&TEXTS)),
            published: self.published.map_or(0, Timestamp::as_millisecond),
            media: self.enclosure.map_or(EntryHashes::NO_MEDIA, |file| EntryHashes::media_of(file.url)),
        }
    }
}

fn collect_texts<'a>(tree: &'a Tree, value: Value, texts: &mut Vec<&'a str>) {
    match value {
        Value::Empty => {}
        Value::Text(span) | Value::Number(span) | Value::Literal(span) => texts.push(tree.str(span)),
        Value::Object(span) | Value::List(span) => {
            tree.members[span.range()].iter().for_each(|member| collect_texts(tree, member.value, texts));
        }
    }
}
