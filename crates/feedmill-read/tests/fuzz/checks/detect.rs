//! Any bytes, with everything left to detection, give records or a failure and never a panic. As a
//! date or a duration, they never cost an entry its place.

use serde_json::json;

use super::read::read;

pub fn check(body: &[u8]) {
    let shaped = json!({"key": ["id", "a"], "numbers": "a", "lists": "a/a", "ignore": "a/@id", "max_decoded_size": "1MiB"});
    for settings in [json!({"max_decoded_size": "1MiB"}), shaped] {
        let _ = read(body, settings);
    }
    let text = String::from_utf8_lossy(body).replace('<', " ");
    let item = format!(
        "<rss><item><guid>a</guid><pubDate>{text}</pubDate><itunes:duration>{text}</itunes:duration></item></rss>"
    );
    let entries = read(item.as_bytes(), json!({"numbers": "pubDate", "encoding": "utf-8"}));
    assert_eq!(entries.expect("any text is readable")[0].0["guid"], "a");
}
