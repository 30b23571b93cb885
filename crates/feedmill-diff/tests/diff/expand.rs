//! Scans of feeds that `expand` makes much larger.

use feedmill_model::Code;

use super::budget::{charges, peak};
use super::*;

/// The id of a product, the length of its text and the number of its sizes.
type Product = (&'static str, usize, usize);
type Writer = fn(&[Product]) -> String;

fn as_json(products: &[Product]) -> String {
    let product = |&(id, text, sizes): &Product| json!({"id": id, "text": "x".repeat(text), "sizes": Vec::from_iter(0..sizes)});
    Value::from_iter(products.iter().map(product)).to_string()
}

fn as_xml(products: &[Product]) -> String {
    let product = |&(id, text, sizes): &Product| {
        let sizes: String = (0..sizes).map(|size| format!("<sizes>{size}</sizes>")).collect();
        format!("<product><id>{id}</id><text>{}</text>{sizes}</product>", "x".repeat(text))
    };
    format!("<products>{}</products>", products.iter().map(product).collect::<String>())
}

fn as_rows(products: &[Product]) -> String {
    let product = |&(id, text, sizes): &Product| {
        let others: String = (1..sizes).map(|size| format!("{id},,{size}\n")).collect();
        format!("{id},{},0\n{others}", "x".repeat(text))
    };
    format!("id,text,sizes\n{}", products.iter().map(product).collect::<String>())
}

/// The same products in each format, each with a new feed that expands them.
fn in_each_format(more: Value) -> [(Feed, Writer); 3] {
    let feed = |mut settings: Value| {
        settings["key"] = "id".into();
        settings["expand_key"] = "sizes".into();
        settings.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        Feed::new(settings)
    };
    [
        (feed(json!({"expand": "sizes"})), as_json),
        (feed(json!({"expand": "sizes", "record": "product"})), as_xml),
        (feed(json!({"expand": "rows"})), as_rows),
    ]
}

#[test]
fn memory_follows_the_records_and_not_their_size() {
    for (mut feed, write) in in_each_format(json!({"baseline": true})) {
        let body = write(&["A", "B", "C", "D"].map(|id| (id, 20_000, 300)));
        let peak = peak(&charges(&mut feed, &body));
        assert!(peak < 6 << 20, "{peak}");
        assert_eq!(feed.scan(&body).report.stats.records, 1200);
    }
}

#[test]
fn a_product_is_expanded_in_turns_and_recognised_afterwards() {
    let settings = json!({"max_record_size": "1MiB", "ignore": "nothing"});
    for (mut feed, write) in in_each_format(settings) {
        let products = [("A", 10, 2), ("B", 20_000, 170), ("C", 20_000, 60), ("D", 10, 2)];
        let keys =
            products.iter().flat_map(|(id, _, sizes)| (0..*sizes).map(move |it| format!("+{id}|{it}")));
        assert_eq!(feed.scan(write(&products)).brief(), Vec::from_iter(keys));
        // A name that matches nothing is reported only by a scan that parses every record.
        let again = feed.scan(write(&products)).report;
        assert!(again.head.is_none() && again.problems.counts.is_empty());
        let changed = [("A", 10, 2), ("B", 20_000, 169), ("C", 20_000, 61), ("D", 10, 2)];
        assert_eq!(feed.diff(write(&products), write(&changed)).unwrap().brief(), ["+C|60", "-B|169"]);
        assert_eq!(feed.scan(write(&changed)).brief(), ["+C|60", "-B|169"]);
    }
}

#[test]
fn turns_keep_the_feeds_order_on_any_number_of_threads() {
    let ids = "abcdefghijklmn";
    let products: Vec<_> = (0..ids.len()).map(|at| (&ids[at..=at], 30_000, [2, 2, 90][at % 3])).collect();
    let keys = products.iter().flat_map(|(id, _, sizes)| (0..*sizes).map(move |it| format!("+{id}|{it}")));
    let keys = Vec::from_iter(keys);
    for pool in &*POOLS {
        for (feed, write) in in_each_format(json!({"fields": {"text": "text"}})) {
            assert_eq!(Feed { pool, chunk_size: 32 << 10, ..feed }.scan(write(&products)).brief(), keys);
        }
    }
}

#[test]
fn a_product_that_expands_too_far_is_skipped_and_keeps_its_records() {
    for (mut feed, write) in in_each_format(json!({"max_record_size": "256KiB", "max_removed": "100%"})) {
        feed.scan(write(&[("A", 10, 2), ("B|1", 10, 3), ("C", 10, 2)]));
        let huge = write(&[("A", 10, 1), ("B|1", 20_000, 300), ("C", 11, 2)]);
        let done = feed.scan(&huge);
        assert_eq!(done.brief(), ["~C|0", "~C|1", "-A|1"]);
        let [problem] = &done.report.problems.samples[..] else { panic!("{:?}", done.report.problems) };
        assert_eq!((&*problem.code, problem.key.as_deref()), ("product_too_large", Some("B|1")));
        assert!(problem.hint.as_ref().unwrap().contains("4MiB"), "{problem:?}");
        assert_eq!((done.report.stats.skipped, feed.scan(&huge).changes.len()), (1, 0));
        assert_eq!(feed.scan(write(&[("A", 10, 1), ("B|1", 10, 2), ("C", 11, 2)])).brief(), [r"-B\|1|2"]);
    }
}

#[test]
fn a_product_with_too_many_fields_to_copy_is_skipped_even_if_the_rules_drop_them() {
    let many = Vec::from_iter(0..2000);
    let body = json!([{"id": "A", "images": many, "sizes": many}, {"id": "B", "sizes": [1]}]);
    let mut feed = Feed::new(json!({"expand": "sizes", "ignore": "images", "max_record_size": "256KiB"}));
    let done = feed.scan(body.to_string());
    assert_eq!(done.brief(), ["+B|1"]);
    assert_eq!(done.report.problems.counts["product_too_large"], 1);
}

#[test]
fn max_records_counts_the_items_whether_they_are_parsed_or_recognised() {
    for (mut feed, write) in in_each_format(json!({"max_records": 20})) {
        let body = write(&[("A", 10, 10), ("B", 10, 10)]);
        assert_eq!(feed.scan(&body).report.stats.records, 20);
        let more = write(&[("A", 10, 10), ("B", 10, 10), ("C", 10, 1)]);
        for error in [feed.try_scan(&more).unwrap_err(), feed.diff(&body, &more).unwrap_err()] {
            assert!(error.code == Code::TooLarge && error.hint.unwrap().contains("`max_records`"));
        }
    }
}
