use feedmill_model::{Code, Reason};

use super::*;

#[test]
fn changes_come_in_feed_order_and_removals_last() {
    let mut feed = Feed::new(json!({}));
    assert_eq!(feed.scan("id,price,sale\nC3,4.00,\nB2,9.90,\nD4,1,\n").report.reason, Reason::First);
    let done = feed.scan("id,price,sale\nA1,12.90,\nD4,1,\nB2,8.50,yes\nE5,2,\n");
    let expected = json!([
        {"op": "added", "key": "A1", "record": {"id": "A1", "price": "12.90"}},
        {"op": "updated", "key": "B2", "record": {"id": "B2", "price": "8.50", "sale": "yes"}, "previous": {"price": "9.90", "sale": null}},
        {"op": "added", "key": "E5", "record": {"id": "E5", "price": "2"}},
        {"op": "removed", "key": "C3", "record": {"id": "C3", "price": "4.00"}},
    ]);
    assert_eq!((Value::from(done.changes), done.report.reason), (expected, Reason::Scan));
}

#[test]
fn a_scan_that_recognises_every_record_writes_nothing() {
    let mut feed = Feed::new(json!({}));
    feed.scan(prices(0..100, 1));
    assert!(feed.scan(prices((0..99).rev().chain([99]), 1)).report.head.is_none());
    // The head remembers which key was last, and no block does.
    let last_block = feed.store.last_id;
    feed.scan(prices((0..100).rev(), 1));
    assert_eq!(feed.store.last_id, last_block);
}

#[test]
fn the_first_duplicate_wins_even_when_only_their_order_changes() {
    let mut feed = Feed::new(json!({"key": "id"}));
    let first = feed.scan("id,p\nA,1\nB,1\nA,2\n,3\n");
    let problems: Vec<_> =
        first.report.problems.samples.iter().map(|problem| (&*problem.code, problem.line)).collect();
    assert_eq!(problems, [("duplicate_key", Some(4)), ("missing_key", Some(5))]);
    assert_eq!(
        (first.report.stats.records, first.report.stats.duplicates, first.report.stats.skipped),
        (2, 1, 1)
    );
    assert_eq!(feed.scan("id,p\nA,2\nB,1\nA,1\n").brief(), ["~A"]);
}

#[test]
fn a_rejected_record_keeps_its_state() {
    let (mut feed, old, new) = (Feed::new(json!({})), "id,p\nA,1\nB,1\nC,1\n", "id,p\nA,1,5\nB,1\nC,1\n");
    feed.scan(old);
    let done = feed.scan(new);
    assert_eq!((done.changes.len(), done.report.stats.skipped), (0, 1));
    assert_eq!(feed.export(Only::All)["A"]["p"], "1");
    assert!(feed.diff(old, new).unwrap().changes.is_empty());
}

#[test]
fn a_stray_delimiter_before_the_key_removes_nothing() {
    let old = "name,id,p\na,A,1\nb,B,1\nc,C,1\nd,D,1\n";
    for (settings, row) in [(json!({}), "b, big,B,1"), (json!({"key": "ID"}), "b,,x,B,1")] {
        let (mut feed, new) = (Feed::new(settings), format!("name,id,p\na,A,1\n{row}\nc,C,1\n"));
        feed.scan(old);
        assert_eq!(feed.scan(&new).brief(), ["-D"]);
        assert_eq!(feed.diff(old, &new).unwrap().brief(), ["-D"]);
    }
}

#[test]
fn identity_never_shifts_by_itself() {
    let mut feed = Feed::new(json!({}));
    feed.scan("<l><product><sku>A</sku></product></l>");
    assert_eq!(feed.scan("<l><product><id>1</id><sku>A</sku></product></l>").brief(), ["~A"]);
    let error = feed.try_scan("<l><product><id>1</id></product></l>").unwrap_err();
    assert!(error.code == Code::KeyMissing && error.hint.unwrap().contains("`id`"));
    assert_eq!(feed.try_scan("<l><offer><sku>A</sku></offer></l>").unwrap_err().code, Code::RecordMissing);
}

#[test]
fn an_empty_first_scan_fixes_no_identity() {
    let mut feed = Feed::new(json!({}));
    assert_eq!(feed.scan("<products/>").report.identity, None);
    assert_eq!(feed.scan("<products><product id='1'/></products>").brief(), ["+1"]);
}

#[test]
fn json_lines_that_shrink_to_one_line_stay_lines() {
    let mut feed = Feed::new(json!({}));
    feed.scan("{\"id\":1,\"items\":[{\"id\":8}]}\n{\"id\":2}\n");
    assert_eq!(feed.scan("{\"id\":1,\"items\":[{\"id\":8}]}\n").brief(), ["-2"]);
}

#[test]
fn another_key_needs_rekey_which_starts_afresh_once() {
    let (mut feed, body) = (Feed::new(json!({})), "id,sku\n1,A\n");
    feed.scan(body);
    feed.set(json!({"key": "sku"}));
    assert_eq!(feed.try_scan(body).unwrap_err().code, Code::RekeyRequired);
    feed.set(json!({"key": "sku", "rekey": true}));
    let done = feed.scan(body);
    assert_eq!(
        (done.brief(), done.report.reason, feed.store.blocks.len()),
        (vec!["+A".to_owned()], Reason::First, 2)
    );
    assert!(feed.scan(body).changes.is_empty());
}

#[test]
fn a_part_of_a_composite_key_that_no_record_has_fails() {
    let mut feed = Feed::new(json!({"key": ["id", "size"]}));
    assert_eq!(feed.scan("id,size\n1,S\n1,\n").brief(), ["+1|S", "+1|"]);
    assert_eq!(feed.try_scan("id,variant\n1,S\n").unwrap_err().code, Code::KeyMissing);
}

#[test]
fn raw_hashes_lapse_with_the_header_and_the_settings() {
    let mut feed = Feed::new(json!({}));
    feed.scan("id,a,b\n1,x,y\n");
    assert_eq!(feed.scan("id,b,a\n1,x,y\n").changes[0]["previous"], json!({"a": "x", "b": "y"}));
    feed.set(json!({"ignore": "b"}));
    assert_eq!(feed.scan("id,b,a\n1,x,y\n").changes[0]["previous"], json!({"b": "x"}));
    assert!(feed.scan("id,b,a\n1,z,y\n").changes.is_empty());
}

#[test]
fn raw_hashes_lapse_with_the_namespaces() {
    let body = |address| format!("<l xmlns:x='{address}'><item><id>1</id><x:a>2</x:a></item></l>");
    let mut feed = Feed::new(json!({}));
    feed.scan(body("urn:own"));
    assert_eq!(
        feed.scan(body("http://base.google.com/ns/1.0")).changes[0]["record"],
        json!({"id": "1", "g:a": "2"})
    );
}

#[test]
fn a_baseline_stores_without_sending() {
    let mut feed = Feed::new(json!({"baseline": true}));
    assert!(feed.scan(prices(0..3, 1)).changes.is_empty());
    assert_eq!(feed.scan(prices(0..4, 1)).brief(), ["+3"]);
    assert_eq!(feed.resync().brief(), ["+0", "+1", "+2", "+3"]);
}

#[test]
fn a_partial_feed_never_removes() {
    let mut feed = Feed::new(json!({"mode": "partial"}));
    feed.scan(prices(0..50, 1));
    let done = feed.scan(prices([3, 50], 2));
    assert_eq!((done.brief(), done.report.hold), (vec!["~3".to_owned(), "+50".to_owned()], None));
    assert_eq!(feed.export(Only::All).len(), 51);
}

#[test]
fn a_common_problem_cannot_hide_a_rare_one() {
    let problems = Feed::new(json!({"key": "id"})).scan(prices([1; 100], 1) + "2\n").report.problems;
    assert_eq!((problems.counts["duplicate_key"], problems.samples.len()), (99, 20));
    assert_eq!(problems.samples[19].code, "short_row");
}

#[test]
fn a_failure_in_a_diff_names_its_side() {
    let error = Feed::new(json!({})).diff("id,a\n1,2\n", "id,a\n1,2\n3").unwrap_err();
    assert_eq!((error.code, error.place.as_deref()), (Code::Truncated, Some("line 3 of the new feed")));
}

#[test]
fn a_cancelled_scan_fails() {
    let result = Feed::new(json!({})).run(|cx, _, store, lines| {
        cx.progress.cancelled.store(true, std::sync::atomic::Ordering::Relaxed);
        feedmill_diff::scan(
            cx,
            &ReadSpec::default(),
            prices(0..3, 1).into_bytes().into(),
            None,
            true,
            store,
            lines,
        )
    });
    assert_eq!(result.unwrap_err().code, Code::Cancelled);
}

#[test]
fn a_feed_large_enough_to_be_indexed_in_parallel_gives_the_same_answer() {
    let old = prices(0..25_000, 1) + "7,2\n8,1\n9,2\n";
    let new = "id,price\n7,2\n".to_owned() + &prices(1..25_001, 1)["id,price\n".len()..];
    let mut feed = Feed::new(json!({"baseline": true}));
    feed.scan(&old);
    assert_eq!(feed.diff(old, &new).unwrap().brief(), ["~7", "+25000", "-0"]);
    assert_eq!(feed.scan(new).brief(), ["~7", "+25000", "-0"]);
}

#[test]
fn a_rekey_sends_the_whole_feed_even_with_baseline() {
    let mut feed = Feed::new(json!({"baseline": true}));
    feed.scan("id,sku\n1,A\n");
    feed.set(json!({"baseline": true, "key": "sku", "rekey": true}));
    let done = feed.scan("id,sku\n1,A\n");
    assert_eq!(done.brief(), ["+A"]);
    assert_eq!((done.report.reason, done.report.is_baseline), (Reason::First, false));
}

#[test]
fn a_key_that_a_database_cannot_store_skips_only_its_record() {
    let longest = "k".repeat(2048);
    let (mut feed, body) = (Feed::new(json!({})), format!("id,a\n{longest},1\n{longest}k,1\na\0b,1\n"));
    for done in [feed.diff("id,a\n", &body).unwrap(), feed.scan(&body)] {
        assert_eq!(done.brief(), [format!("+{longest}")]);
        assert_eq!((done.report.problems.counts["bad_key"], done.report.stats.skipped), (2, 2));
        assert_eq!(done.report.problems.samples[1].key.as_deref(), Some("a\u{fffd}b"));
    }
    assert!(feed.diff(body, format!("id,a\n{longest},1\n")).unwrap().changes.is_empty());
}

#[test]
fn a_bad_key_that_an_earlier_release_stored_is_not_removed() {
    let mut feed = Feed::new(json!({}));
    feed.scan("id,a\n1,1\nx_y,1\n");
    // No scan stores such a key now, so it is written into the index, which is the last block.
    let index = feed.store.blocks.values_mut().last().unwrap();
    let at = memchr::memmem::find(index, b"x_y").unwrap();
    index[at + 1] = 0;
    let checksum = twox_hash::XxHash3_64::oneshot(&index[9..]);
    index[1..9].copy_from_slice(&checksum.to_le_bytes());
    let done = feed.scan("id,a\n1,2\nx\0y,1\n");
    assert_eq!((done.brief(), done.report.problems.counts["bad_key"]), (vec!["~1".to_owned()], 1));
    assert!(feed.export(Only::All).contains_key("x\0y"));
}

#[test]
fn a_small_feed_takes_no_more_reads_as_its_log_grows() {
    let mut feed = Feed::new(json!({}));
    let mut reads_for = |price: u32| {
        feed.store.reads = 0;
        feed.scan(prices(1..200, 5) + &format!("0,{price}\n"));
        feed.store.reads
    };
    let reads: Vec<_> = (0..8).map(&mut reads_for).collect();
    assert_eq!(reads, [0, 2, 2, 2, 2, 2, 2, 2]);
}

#[test]
fn a_missing_key_is_named_before_the_missing_fields() {
    let mut feed = Feed::new(json!({"shape": "product"}));
    feed.scan("id,title,price\n1,Cup,5\n");
    let error = feed.try_scan(r#"[{"sku":"A","wording":"Cup"},{"sku":"B","wording":"Pot"}]"#).unwrap_err();
    assert!(error.code == Code::KeyMissing && error.hint.unwrap().contains("`sku`"));
}

#[test]
fn a_record_without_its_key_comes_with_a_key_that_all_have() {
    let body =
        "id,name,link\n1,Cup,https://a.example/c\n2,Pot,https://a.example/p\n,Jug,https://a.example/j?x\n";
    let report = Feed::new(json!({"key": "id"})).scan(body).report;
    assert!(report.problems.samples[0].hint.as_ref().unwrap().contains(r#"`key = "link"`"#));
}
