//! A document that roxmltree accepts has the same records, with the same plain fields.
#![no_main]

use feedmill_fuzz::{read, tidy};
use roxmltree::{Document, Node};
use serde_json::json;

libfuzzer_sys::fuzz_target!(|inner: &str| {
    let body = format!("<l><item id='0'/>{inner}</l>");
    let ours =
        read(body.as_bytes(), json!({"record": "item", "key": "id", "format": "xml", "max_depth": 1000}));
    // Prefixes are renamed, and a reference to CR is a line end like any other.
    if inner.contains([':', '\r']) || inner.contains("xmlns") || inner.contains("&#") {
        return;
    }
    let Ok(document) = Document::parse(&body) else { return };
    if ours == Err(feedmill_model::Code::TooDeep) {
        return;
    }
    let is_item = |node: &Node| node.has_tag_name("item");
    let items: Vec<_> = document
        .descendants()
        .filter(|node| is_item(node) && !node.ancestors().skip(1).any(|up| is_item(&up)))
        .collect();
    let ours = ours.unwrap();
    assert_eq!(ours.len(), items.len());
    for ((record, problems), item) in ours.iter().zip(items) {
        assert_eq!(*problems, Default::default());
        for field in item.children().filter(Node::is_element) {
            let name = field.tag_name().name();
            let is_alone = item.children().filter(|other| other.has_tag_name(name)).count() == 1;
            if is_alone
                && !name.starts_with('_')
                && field.attributes().len() == 0
                && field.first_element_child().is_none()
            {
                let text: String =
                    field.children().filter(Node::is_text).filter_map(|text| text.text()).collect();
                assert_eq!(record.get(name), tidy(&text).as_ref());
            }
        }
    }
});
