//! `inspect` reads a feed as its next scan would.

use feedmill_diff::Inspection;
use feedmill_model::{Code, Identity};

use super::*;

const WITH_ID: &str = "id,sku,price\n1,A,5\n";

fn stored() -> Identity {
    Feed::new(json!({})).scan("sku,price\nA,5\n").report.identity.unwrap()
}

fn inspect(settings: Value, stored: Option<&Identity>) -> Inspection {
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
    };
    feedmill_diff::inspect(&cx, &feed.read_spec(), WITH_ID.as_bytes().to_vec().into(), stored)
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
