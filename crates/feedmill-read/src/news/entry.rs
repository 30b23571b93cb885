//! One item of a news feed: its `entry` object, its natural key, and what it can be recognised by.

use feedmill_model::Time;
use feedmill_shape::{Tree, Value};
use serde::Serialize;
use twox_hash::{XxHash3_64, XxHash3_128};

use super::node::Node;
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
const TEXTS: [&str; 6] =
    ["description", "summary", "content", "content:encoded", "content_html", "content_text"];
const MEDIA_ENDINGS: [&str; 12] =
    ["mp3", "m4a", "m4b", "aac", "ogg", "oga", "opus", "wav", "flac", "mp4", "m4v", "mov"];

#[derive(Serialize)]
pub struct Entry<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    link: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    published: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    enclosure: Option<Enclosure<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    duration: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    image: Option<&'a str>,
    #[serde(skip)]
    published_at: Option<Time>,
    #[serde(skip)]
    item: Node<'a>,
}

#[derive(Clone, Copy, Serialize)]
struct Enclosure<'a> {
    url: &'a str,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    kind: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
    #[serde(skip)]
    node: Node<'a>,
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
}

impl<'a> Enclosure<'a> {
    fn new(node: Node<'a>) -> Option<Enclosure<'a>> {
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
        let path = self.url.split(['?', '#']).next().unwrap_or_default();
        let ending = path.rsplit('.').next().unwrap_or_default();
        self.is("audio")
            || self.is("video")
            || MEDIA_ENDINGS.iter().any(|known| known.eq_ignore_ascii_case(ending))
    }
}

impl<'a> Entry<'a> {
    pub fn new(tree: &'a Tree, value: Value) -> Entry<'a> {
        let item = Node { tree, value };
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
            title: item.text(&["title", "itunes:title", "dc:title", "media:title"]),
            link: item.page().or(permalink),
            published: published.map(|time| time.to_string()),
            enclosure,
            duration: durations.into_iter().flatten().find_map(time::duration),
            image: item.text(&IMAGES).or_else(|| files().find(|file| file.is("image")).map(|file| file.url)),
            published_at: published.map(|time| Time(time.as_millisecond())),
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
            published: self.published_at.map_or(0, |time| time.0),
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
