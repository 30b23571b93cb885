//! The `entry` object of a change, which has the same fields for every format.

use serde_json::{Value as Json, json};
use url::Url;

use super::entry::{Entry, TEXTS, TITLES};
use super::node::{NewsNode, absolute};
use super::time;

/// A real episode has a few, and a longer list is cut.
const MAX_TRANSCRIPTS: usize = 50;
const UPDATED: [&str; 5] = ["updated", "atom:updated", "date_modified", "modified", "dcterms:modified"];
const AUTHORS: [&str; 5] = ["itunes:author", "author/name", "authors/name", "dc:creator", "author"];

impl Entry<'_> {
    /// `base` is what the links of the item's parent are relative to.
    pub fn to_json(&self, base: Option<&Url>) -> Vec<u8> {
        let item = self.item;
        let base = self.item.base(base);
        let base = base.as_deref();
        let is_rss = item.text(&["id"]).is_none();
        let number = |paths: &[&str]| item.text(paths)?.parse::<u32>().ok();
        // An episode between two others may have a number such as 12.5.
        let episode =
            item.text(&["itunes:episode", "podcast:episode"]).and_then(|text| text.parse::<f64>().ok());
        let episode = episode.filter(|it| (0.0..=u32::MAX.into()).contains(it));
        let file = |node: NewsNode| {
            let url = absolute(node.base(base).as_deref(), node.text(&["@url"])?);
            let [kind, language, rel] = ["@type", "@language", "@rel"].map(|name| node.text(&[name]));
            Some(without_nulls(json!({"url": url, "type": kind, "language": language, "rel": rel})))
        };
        let enclosure = self.enclosure.map(|file| {
            let url = absolute(file.node.base(base).as_deref(), file.url);
            without_nulls(json!({"url": url, "type": file.kind, "bytes": file.bytes}))
        });
        let transcripts: Vec<_> =
            item.all("podcast:transcript").filter_map(file).take(MAX_TRANSCRIPTS).collect();
        let description =
            item.text(&TEXTS).or_else(|| item.text(&["itunes:summary", "media:group/media:description"]));
        let episode_type = item.text(&["itunes:episodeType"]).map(str::to_ascii_lowercase);
        let entry = json!({
            "title": item.plain_text(&TITLES, is_rss),
            "link": item.absolute_page(base).or(self.link.map(Into::into)),
            "published": self.published.map(|time| time.to_string()),
            "enclosure": enclosure,
            "duration": self.duration,
            "image": self.image.map(|image| absolute(base, image)),
            "guid": item.text(&["guid", "id", "@rdf:about"]),
            "description": description.map(Into::into).or_else(|| item.plain_text(&TEXTS, false)),
            "author": item.text(&AUTHORS),
            "updated": UPDATED.iter().find_map(|name| time::date(item.text(&[name])?)).map(|time| time.to_string()),
            "season": number(&["itunes:season", "podcast:season"]),
            "episode": episode.map(|it| if it.fract() == 0.0 { json!(it as u32) } else { json!(it) }),
            "episode_type": episode_type.filter(|kind| ["full", "trailer", "bonus"].contains(&kind.as_str())),
            "explicit": item.flag(&["itunes:explicit"]),
            "transcripts": (!transcripts.is_empty()).then_some(transcripts),
            "chapters": item.all("podcast:chapters").find_map(file),
        });
        serde_json::to_vec(&without_nulls(entry)).expect("an entry has only text keys")
    }
}

pub fn without_nulls(mut object: Json) -> Json {
    object.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    object
}
