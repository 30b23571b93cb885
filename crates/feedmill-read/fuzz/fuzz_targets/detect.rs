//! Any bytes, with everything left to detection, give records or a failure and never a panic.
#![no_main]

use serde_json::json;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let shaped = json!({"key": ["id", "a"], "numbers": "a", "lists": "a/a", "ignore": "a/@id", "max_decoded_size": "1MiB"});
    for settings in [json!({"max_decoded_size": "1MiB"}), shaped] {
        let _ = feedmill_fuzz::read(body, settings);
    }
    let text = String::from_utf8_lossy(body).replace('<', " ");
    let item =
        format!("<rss><item><pubDate>{text}</pubDate><itunes:duration>{text}</itunes:duration></item></rss>");
    let _ = feedmill_fuzz::read(item.as_bytes(), json!({"numbers": "pubDate"}));
});
