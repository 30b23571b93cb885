//! A snapshot in format 1 is converted once, and sends nothing by itself.

use twox_hash::XxHash3_64;

use super::*;

const FIRST_URL: &str = "https://cdn.example/a.mp3?Expires=1";

fn hash(text: &str) -> u64 {
    XxHash3_64::oneshot(text.as_bytes())
}

fn block(payload: &[u8]) -> Vec<u8> {
    [&[1][..], &XxHash3_64::oneshot(payload).to_le_bytes(), payload].concat()
}

fn leb128(number: usize) -> [u8; 2] {
    [number as u8 | 0x80, (number >> 7) as u8]
}

/// A show with one episode, as Feedmill 0.1 stored it.
fn stored_by_0_1() -> Feed {
    let record = json!({"guid": "a", "title": "A", "description": "Old", "enclosure": {"@url": FIRST_URL}});
    let body = format!("{record}\n{}", json!({"title": "A", "enclosure": {"url": FIRST_URL}}));
    let length = leb128(body.len());
    let hashes = [hash("a"), hash(&FIRST_URL.replace("https", "http")), hash("A"), 0, hash("Old"), 0];
    let hashes = hashes.map(u64::to_le_bytes);
    let log =
        [&[0, 1][..], &length, &[1, 1, b'a'], &[0; 24], &[0, 0, 0], &length, &[0, 1], hashes.as_flattened()];
    let head = json!({
        "seed": 7,
        "identity": {"record": "item", "key": [], "mode": "rolling", "group_rows": false},
        "log": {"ids": [2], "items": 2, "appends": 0},
        "clocks": [],
        "approval_up_to": 0,
        "info": hash(r#"{"title":"Show"}"#),
        "new_feed_url": null,
    });
    let mut feed = Feed::new(json!({}));
    feed.store.write(block(&lz4_flex::block::compress(body.as_bytes()))).unwrap();
    feed.store.write(block(&log.concat())).unwrap();
    feed.head = Some(block(head.to_string().as_bytes()));
    feed
}

fn rss(title: &str, items: &str) -> String {
    format!("<rss><channel><title>{title}</title><podcast:locked>yes</podcast:locked>{items}</channel></rss>")
}

fn item(guid: &str, description: &str, url: &str) -> String {
    format!(
        "<item><guid>{guid}</guid><title>A</title><description>{description}</description><enclosure url='{url}'/></item>"
    )
}

#[test]
fn an_unchanged_feed_is_converted_once_and_stays_quiet() {
    let mut feed = stored_by_0_1();
    for is_first in [true, false] {
        let done = feed.scan(rss("Show", &item("a", "Old", FIRST_URL)));
        assert_eq!((done.changes, done.report.info), (vec![], None));
        assert_eq!(done.report.head.is_some(), is_first);
    }
    assert!(feed.store.blocks.values().chain(&feed.head).all(|block| block[0] == 2));
}

#[test]
fn a_change_names_only_the_fields_that_differ() {
    let done = stored_by_0_1().scan(rss("Show", &item("a", "New", FIRST_URL)));
    assert_eq!(done.changes[0]["entry_changed"], json!(["description"]));
    assert_eq!(done.report.info, Some(json!({"title": "Show", "locked": true})));
}

#[test]
fn a_new_title_of_the_show_is_reported() {
    let done = stored_by_0_1().scan(rss("Renamed", &item("a", "Old", FIRST_URL)));
    assert_eq!((done.changes, &done.report.info.unwrap()["title"]), (vec![], &json!("Renamed")));
}

#[test]
fn an_absent_entry_is_still_known_by_its_media() {
    let mut feed = stored_by_0_1();
    feed.scan(rss("Show", "<item><guid>b</guid></item>"));
    let done = feed.scan(rss("Show", &item("regenerated", "Old", "https://cdn.example/a.mp3?Expires=2")));
    assert_eq!(done.brief(), ["~a"]);
    assert_eq!(done.changes[0]["entry_changed"], json!(["guid"]));
}

#[test]
fn a_large_table_has_runs_after_its_first_scan() {
    const ROWS: usize = 600;
    let (mut bodies, mut rows) = (String::new(), Vec::new());
    for key in (0..ROWS).map(|key| key.to_string()) {
        let body = json!({"id": key, "price": "1"}).to_string();
        let place = [leb128(bodies.len()), leb128(body.len())];
        rows.extend(
            [&[1, key.len() as u8], key.as_bytes(), &[0; 26], place.as_flattened(), &[0, 0]].concat(),
        );
        bodies += &body;
    }
    let head = json!({
        "seed": 7,
        "identity": {"record": "", "key": ["id"], "mode": "full", "group_rows": false},
        "log": {"ids": [2], "items": ROWS + 1, "appends": 0},
        "info": 0,
    });
    let mut feed = Feed { chunk_size: 256, ..Feed::new(json!({})) };
    feed.store.write(block(&lz4_flex::block::compress(bodies.as_bytes()))).unwrap();
    feed.store.write(block(&[&[0, 1][..], &leb128(bodies.len()), &rows].concat())).unwrap();
    feed.head = Some(block(head.to_string().as_bytes()));
    assert!(feed.scan(prices(0..ROWS, 1)).changes.is_empty());
    let done = feed.scan(prices(0..ROWS, 1).replace("\n300,1", "\n300,2"));
    assert!(done.brief() == ["~300"] && done.report.passed > 400, "{done:?}");
}
