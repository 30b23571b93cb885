//! A document that roxmltree accepts has the same records, with the same plain fields.

use roxmltree::{Document, Node};
use serde_json::{Value, json};

use super::read::{read, tidy};

pub fn check(inner: &str) {
    let body = format!("<l><item id='0'/>{inner}</l>");
    let ours =
        read(body.as_bytes(), json!({"record": "item", "key": "id", "format": "xml", "max_depth": 1000}));
    let Ok(document) = Document::parse(&body) else { return };
    if ours == Err(feedmill_model::Code::TooDeep) {
        return;
    }
    let ours = ours.expect("well-formed XML is read");
    // Prefixes are renamed, so names in a namespace cannot be compared.
    let has_namespace = |node: Node| node.is_element() && node.tag_name().namespace().is_some();
    if document.descendants().any(has_namespace) {
        assert_eq!(ours[0].0, json!({"@id": "0"}));
        return;
    }
    let is_item = |node: &Node| node.has_tag_name("item");
    let items: Vec<_> = document
        .descendants()
        .filter(|node| is_item(node) && !node.ancestors().skip(1).any(|up| is_item(&up)))
        .collect();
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
                assert_text(record.get(name), &text, &body[field.range()]);
            }
        }
    }
}

fn assert_text(ours: Option<&Value>, plain: &str, source: &str) {
    // roxmltree turns a reference to no character into U+FFFD, and Feedmill drops it. Where a reference to CR meets a
    // literal one, they count the line ends differently.
    let loosely = |text: &str| text.replace(['\u{fffd}', '\r', '\n'], "").trim().to_owned();
    if plain.contains('\u{fffd}') || source.contains("&#") && source.contains('\r') {
        assert_eq!(loosely(ours.and_then(Value::as_str).unwrap_or_default()), loosely(plain));
    } else {
        assert_eq!(ours, tidy(plain).as_ref());
    }
}
