//! `inspect` reads a feed as its next scan would.

use feedmill_diff::Inspection;
use feedmill_model::{Code, Identity};

use super::*;

const WITH_ID: &str = "id,sku,price\n1,A,5\n";

fn stored() -> Identity {
    Feed::new(json!({})).scan("sku,price\nA,5\n").report.identity.unwrap()
}

fn inspect(settings: Value, stored: Option<&Identity>) -> Inspection {
    inspect_body(WITH_ID, settings, stored)
}

fn inspect_body(body: &str, settings: Value, stored: Option<&Identity>) -> Inspection {
    let feed = Feed::new(settings);
    let cx = Context {
        budget: &feedmill_diff::Unlimited,
        spec: CompareSpec::new(&feed.settings),
        spool: &SpoolDir::default(),
        pool: feed.pool,
        progress: &CompareProgress::default(),
        seed: 7,
        now: START,
        version: 1,
        chunk_size: CHUNK_SIZE,
        redactor: feedmill_model::Redactor::NONE,
    };
    feedmill_diff::inspect(&cx, &feed.read_spec(), body.as_bytes().to_vec().into(), stored)
}

#[test]
fn the_stored_key_is_used_and_reported() {
    assert_eq!(inspect(json!({}), None).samples[0]["key"], "1");
    let inspection = inspect(json!({}), Some(&stored()));
    assert_eq!(inspection.samples, [json!({"key": "A", "record": {"id": "1", "sku": "A", "price": "5"}})]);
    let found = inspection.detected.iter().filter(|found| found.why == "it is stored");
    let found: Vec<_> = found.map(|found| (found.name, &*found.value)).collect();
    assert_eq!(found, [("key", "sku"), ("mode", "full")]);
}

#[test]
fn another_key_needs_rekey() {
    assert_eq!(inspect(json!({"key": "id"}), Some(&stored())).error.unwrap().code, Code::RekeyRequired);
    assert_eq!(inspect(json!({"key": "id", "rekey": true}), Some(&stored())).samples[0]["key"], "1");
}

fn codes(done: &Done) -> Vec<&str> {
    done.report.problems.counts.keys().map(String::as_str).collect()
}

#[test]
fn a_stored_key_that_loses_records_is_kept_and_reported_with_a_hint_that_works() {
    let by_store = "store_code,id\nnorth,A\nsouth,A\n";
    for body in [by_store, r#"[{"id":1,"ean":"4006381333931"},{"id":1,"ean":"4006381333948"}]"#] {
        let mut feed = Feed::new(json!({"key": "id"}));
        let identity = feed.scan(body).report.identity;
        feed.set(json!({}));
        for _ in 0..2 {
            let done = feed.scan(body);
            assert_eq!((&done.changes, &done.report.identity), (&vec![], &identity));
            assert_eq!(codes(&done), ["duplicate_key"]);
            let hint = done.report.problems.samples[0].hint.as_ref().unwrap();
            assert!(hint.contains("`feedmill inspect URL`") && hint.contains("`rekey = true`"), "{hint}");
        }
        feed.set(json!({"key": inspect_body(body, json!({}), None).settings.key, "rekey": true}));
        let done = feed.scan(body);
        assert_eq!((done.changes.len(), codes(&done)), (2, vec![]));
    }
}

#[test]
fn the_hint_to_group_rows_that_repeat_a_key_works_without_rekey() {
    let body = "id,size\nA,S\nA,M\n";
    let mut feed = Feed::new(json!({"key": "id", "group_rows": false}));
    let hint = feed.scan(body).report.problems.samples.remove(0).hint.unwrap();
    assert!(hint.ends_with("`group_rows = true`"), "{hint}");
    feed.set(json!({"group_rows": true}));
    assert_eq!(feed.scan(body).changes[0]["record"]["rows"][1]["size"], "M");
}

#[test]
fn a_misspelt_setting_is_reported_by_the_first_scan_after_it_is_made() {
    let body = r#"[{"id":1,"price":"n/a"},{"id":2,"price":"5","updated_at":3}]"#;
    let mut feed = Feed::new(json!({}));
    feed.scan(body);
    feed.set(json!({"ignore": "update_at"}));
    assert_eq!(codes(&feed.scan(body)), ["unknown_field"]);
    feed.set(json!({"ignore": "updated_at"}));
    assert_eq!(codes(&feed.scan(body)), [""; 0]);
    // Only the record that lacks the field is parsed now.
    assert_eq!(codes(&feed.scan(body.replace("n/a", "7"))), [""; 0]);
}

#[test]
fn a_value_that_is_not_a_number_is_shown_with_its_field() {
    let mut feed = Feed::new(json!({"numbers": ["price", "size"]}));
    for _ in 0..2 {
        let problem = feed.scan("id,price,size\n1,5,A4\n").report.problems.samples.remove(0);
        assert_eq!(
            [problem.code, problem.field.unwrap(), problem.value.unwrap()],
            ["not_a_number", "size", "A4"]
        );
        assert!(problem.hint.unwrap().ends_with(r#"`numbers = "price"`"#));
    }
}
