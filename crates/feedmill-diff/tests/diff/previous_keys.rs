//! A feed that often gives its products new keys is read once, with the result of reading it twice.

use super::*;

/// 3,000 products, of which every hundredth has the `version` in its key, and every fiftieth in its price.
fn catalogue(version: usize, more: usize) -> Part {
    let row = |number: usize| {
        let [key, price] = [100, 50].map(|step| if number.is_multiple_of(step) { version } else { 0 });
        format!("\"{number}\"\"{key}\",{price},https://shop.example/{number}\n")
    };
    ("id,price,link\n".to_owned() + &String::from_iter((0..3000 + more).map(row))).into_bytes().into()
}

fn first_scan() -> Feed {
    let mut feed = Feed { chunk_size: 2048, ..Feed::new(json!({"key": "id"})) };
    feed.scan_guarded(catalogue(0, 0)).unwrap();
    feed
}

#[test]
fn only_the_first_scan_with_new_keys_takes_a_second_pass() {
    let mut feed = first_scan();
    feed.scan_guarded(catalogue(1, 0)).unwrap();
    let repeated = feed.store.discards;
    let changes = feed.scan_guarded(catalogue(2, 1)).unwrap().changes;
    assert!(repeated > 0 && feed.store.discards == repeated);
    let added = changes.iter().find(|change| change["key"] == "100\"2").unwrap();
    assert_eq!(added["previous_key"], "100\"1");

    let mut unwarned = Feed::new(json!({"key": "id"}));
    unwarned.scan_guarded(catalogue(1, 0)).unwrap();
    assert_eq!(changes, unwarned.scan_guarded(catalogue(2, 1)).unwrap().changes);
    assert_eq!(unwarned.store.discards, 1);
}

#[test]
fn a_feed_whose_keys_have_long_been_stable_streams_its_changes_again() {
    let mut feed = first_scan();
    (0..30).for_each(|more| drop(feed.scan_guarded(catalogue(1, more)).unwrap()));
    let repeated = feed.store.discards;
    feed.scan_guarded(catalogue(2, 30)).unwrap();
    assert!(feed.store.discards > repeated);
}
