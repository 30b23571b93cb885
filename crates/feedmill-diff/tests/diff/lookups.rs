//! Single records of large snapshots, which are found and changed without loading the whole index.

use fastrand::Rng;
use feedmill_diff::{Merging, View, merge_inputs};
use feedmill_model::{MergeInput, Override, SupplementEvent};

use super::*;

fn csv(prices: &BTreeMap<u32, u32>) -> String {
    let rows = prices.iter().map(|(key, price)| format!("{key},Cup {key},{price}\n"));
    "id,name,price\n".to_owned() + &rows.collect::<String>()
}

#[test]
fn a_key_gives_what_the_whole_export_has_after_any_churn() {
    let mut rng = Rng::with_seed(1);
    let mut prices = BTreeMap::from_iter((0..30_000).map(|key| (key, 1)));
    let mut feed = Feed::new(json!({"where": {"price": {"gte": 1}}, "guards": []}));
    for round in 0..8 {
        // Few keys, so that they leave, are filtered out and return. The sixth round rewrites the log.
        let mut keys = Vec::from_iter((0..60).map(|_| rng.u32(..40) * 800));
        for key in &keys {
            _ = if rng.u8(..3) == 0 { prices.remove(key) } else { prices.insert(*key, rng.u32(..3)) };
        }
        prices.values_mut().filter(|_| round == 5).for_each(|price| *price += 1);
        feed.scan(csv(&prices));
        let all = feed.export(Only::All);
        keys.extend((0..5).map(|_| rng.u32(..31_000)));
        for key in keys.iter().skip(40).map(u32::to_string) {
            let found = feed.export(Only::Key(key.clone()));
            assert_eq!(Vec::from_iter(&found), Vec::from_iter(all.get_key_value(&key)), "round {round}");
        }
    }
}

/// A primary with a supplement that has a row for each of its records.
struct Primary {
    feed: Feed,
    merge_head: Option<Vec<u8>>,
}

impl Primary {
    fn new(records: u32) -> Primary {
        let mut primary = Primary { feed: Feed::new(json!({})), merge_head: None };
        primary.feed.scan(csv(&BTreeMap::from_iter((0..records).map(|key| (key, 1)))));
        let row =
            |key| format!(r#"{{"op":"added","key":"{key}","record":{{"id":"{key}","stock":"5"}}}}"#) + "\n";
        let changed = SupplementEvent::Changed {
            payloads: vec![0],
            is_whole: true,
            key_fields: Vec::new(),
            only_counts: false,
        };
        let inputs = [SupplementEvent::Attached { join: None }, changed];
        primary.merge(&inputs.map(of_stock), &(0..records).map(row).collect::<String>());
        primary
    }

    fn merge(&mut self, inputs: &[MergeInput], rows: &str) -> Done {
        let (read, head) = (self.feed.read_spec(), self.merge_head.as_deref());
        let done = self.feed.run(|cx, own, store, lines| {
            let merging = Merging { cx, read: &read, head };
            let report = merge_inputs(merging, own, inputs, &|_, _| Ok(rows.into()), store, lines)?;
            Ok(Report { head: own.map(<[u8]>::to_vec), ..report })
        });
        let done = done.unwrap();
        self.merge_head = done.report.merge.head.clone().or(self.merge_head.take());
        done
    }

    fn view(&mut self, only: Only, search: Option<&str>) -> Vec<Value> {
        let mut lines = Vec::new();
        let view = View { only, search: search.map(str::to_owned), undo: None, within: None, page: None };
        let Feed { head, store, .. } = &mut self.feed;
        view.write(head.as_ref().unwrap(), self.merge_head.as_deref(), store, &mut lines).unwrap();
        parsed(&lines).into_iter().map(|line| line["record"].clone()).collect()
    }
}

fn of_stock(event: SupplementEvent) -> MergeInput {
    MergeInput::Supplement("stock".to_owned(), event)
}

fn correction(key: u32, set: Value, hide: bool) -> MergeInput {
    let set = serde_json::from_value(set).unwrap();
    MergeInput::Override(Override { key: key.to_string(), set, hide, ..Override::default() }, None)
}

#[test]
fn overrides_of_a_large_feed_leave_no_block_behind() {
    const RECORDS: u32 = 17_000;
    let record = |key: u32, price: u32| json!({"id": key.to_string(), "name": format!("Cup {key}"), "price": price.to_string(), "stock": "5"});
    let mut primary = Primary::new(RECORDS);
    let mut app = BTreeMap::from_iter((0..RECORDS).map(|key| (key, 1)));
    let mut rng = Rng::with_seed(2);
    // Enough of them for the log to be rewritten once.
    for price in 2..320 {
        let key = rng.u32(..12) * 1500;
        let (input, now) = match rng.u8(..4) {
            0 => (correction(key, json!({}), true), None),
            1 => (correction(key, json!({}), false), Some(1)),
            _ => (correction(key, json!({"price": price.to_string()}), false), Some(price)),
        };
        let before = app.remove(&key);
        app.extend(now.map(|now| (key, now)));
        let done = primary.merge(&[input], "");
        let sent = now.or(before).filter(|_| now != before).map(|price| record(key, price));
        assert_eq!(Vec::from_iter(done.changes.iter().map(|it| &it["record"])), Vec::from_iter(&sent));
        assert_eq!(done.report.stats.stored, app.len() as u64);
        if price % 16 == 0 {
            let found = primary.view(Only::Key(key.to_string()), None);
            assert_eq!(found, Vec::from_iter(now.map(|price| record(key, price))));
        }
    }
    assert!(
        primary.view(Only::All, None) == Vec::from_iter(app.iter().map(|(key, price)| record(*key, *price)))
    );

    let clear = (0..12).map(|key| correction(key * 1500, json!({}), false));
    primary.merge(&Vec::from_iter(clear.chain([of_stock(SupplementEvent::Detached)])), "");
    primary
        .feed
        .run(|cx, head, store, lines| feedmill_diff::remove_all(cx, head.unwrap(), None, store, lines))
        .unwrap();
    assert_eq!(Vec::from_iter(primary.feed.store.blocks.keys()), Vec::<&u64>::new());
}

#[test]
fn many_overrides_apply_in_order_and_share_their_blocks() {
    let mut primary = Primary { feed: Feed::new(json!({"where": {"price": {"gte": 1}}})), merge_head: None };
    primary.feed.scan(csv(&BTreeMap::from_iter((0..5000).map(|key| (key, u32::from(key != 4999))))));
    let set = |key| correction(key, json!({"price": "7"}), false);
    // The feed drops the key 4999, and lacks the next two.
    let later = [correction(0, json!({}), false), correction(4998, json!({"price": "8"}), false)];
    let written = primary.feed.store.last_id;

    let done = primary.merge(&Vec::from_iter((0..5002).map(set).chain(later)), "");

    assert_eq!((done.report.merge.unknown_keys, done.report.merge.needs_reading), (vec![5000, 5001], true));
    let prices = done.changes.iter().map(|it| it["record"]["price"].as_str().unwrap());
    assert_eq!(Vec::from_iter(prices), [vec!["7"; 4997], vec!["8"]].concat());
    let blocks = primary.feed.store.last_id - written;
    assert!(blocks < 100, "{blocks}");
}

#[test]
fn an_override_reads_a_small_part_of_both_indexes() {
    let mut primary = Primary::new(150_000);
    let mut bytes_read = |inputs: &[MergeInput]| {
        let before = primary.feed.store.bytes_read;
        assert_eq!(primary.merge(inputs, "").changes.len(), 1);
        primary.feed.store.bytes_read - before
    };
    let set = |key| correction(key, json!({"price": "7"}), false);
    let [one, whole] =
        [bytes_read(&[set(70_000)]), bytes_read(&[set(80_000), of_stock(SupplementEvent::Recovered)])];
    assert!(one < whole / 2, "{one} of {whole}");
}

#[test]
fn a_search_sees_the_titles_that_overrides_give_however_many_there_are() {
    let mut primary = Primary::new(1000);
    for renamed in [1, 300] {
        let inputs = (100..100 + renamed).map(|key| correction(key, json!({"name": "Théière"}), false));
        primary.merge(&Vec::from_iter(inputs), "");
        assert_eq!(primary.view(Only::All, Some("THEIERE")).len(), renamed as usize);
        assert_eq!(primary.view(Only::All, Some("cup 100")), Vec::<Value>::new());
        assert_eq!(primary.view(Only::All, Some("cup 999"))[0]["stock"], "5");
    }
}

#[test]
fn a_search_with_history_reads_few_blocks_and_finds_what_one_without_does() {
    let mut rng = fastrand::Rng::with_seed(5);
    let word = |rng: &mut fastrand::Rng| String::from_iter((0..8).map(|_| rng.lowercase()));
    let mut rows = Vec::from_iter((0..24_000).map(|_| format!("Café {}", word(&mut rng))));
    let notes = Vec::from_iter((0..50).map(|_| String::from_iter((0..500).map(|_| rng.alphanumeric()))));
    let mut feeds = [json!({"keep_history": "30d"}), json!({})].map(Feed::new);
    let search = |feed: &Feed, text: &str| {
        let (mut store, mut lines) = (Memory { bytes_read: 0, ..feed.store.clone() }, Vec::new());
        let view =
            View { only: Only::All, search: Some(text.to_owned()), undo: None, within: None, page: None };
        view.write(feed.head.as_ref().unwrap(), None, &mut store, &mut lines).unwrap();
        (parsed(&lines), store.bytes_read)
    };
    // Enough changes for blocks to be merged, and for the log to be rewritten.
    for scan in 0..5 {
        let row = |(key, title): (usize, _)| format!("K{key},{title},{}\n", notes[key % notes.len()]);
        let body = format!("id,title,note\n{}", String::from_iter((0_usize..).zip(&rows).map(row)));
        feeds.iter_mut().for_each(|feed| _ = feed.try_scan(&body).unwrap());
        let title = rows[23_000 + scan].to_uppercase();
        for (text, count) in [(&title[..], 1), ("k23999", 1), ("zeppelin", 0)] {
            let [filtered, plain] = feeds.each_ref().map(|feed| search(feed, text));
            assert_eq!((filtered.0.len(), &filtered.0), (count, &plain.0), "{text}");
            assert!(2 * filtered.1 < plain.1, "{text}: {} of {} bytes", filtered.1, plain.1);
        }
        (0..5000).for_each(|_| rows[rng.usize(..24_000)] = format!("Café {}", word(&mut rng)));
    }
    assert_eq!(search(&feeds[0], "cafe").0.len(), 24_000);
}
