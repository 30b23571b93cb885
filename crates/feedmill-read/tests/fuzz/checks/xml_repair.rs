//! Any text without tags is readable, and repairs change nothing that roxmltree accepts.

use serde_json::json;

use super::read::{read, tidy};

pub fn check(text: &str) {
    let text = text.replace('<', "< ");
    let settings = json!({"record": "item", "key": "id", "format": "xml", "encoding": "utf-8"});
    // The bare & sends the record down the repair path, whatever the text is.
    let ours =
        read(format!("<l><item><id>1</id><a>{text}</a><b>&</b></item></l>").as_bytes(), settings).unwrap();
    assert_eq!((ours.len(), &ours[0].0["id"], &ours[0].0["b"]), (1, &json!("1"), &json!("&")));
    if let Ok(document) = roxmltree::Document::parse(&format!("<a>{text}</a>"))
        && !(text.contains('\r') && text.contains("&#"))
    {
        let plain = document.root_element().text().unwrap_or_default();
        // roxmltree turns a reference to no character into U+FFFD, and Feedmill drops it.
        if !plain.contains('\u{fffd}') {
            assert_eq!(ours[0].0.get("a"), tidy(plain).as_ref());
        }
    }
}
