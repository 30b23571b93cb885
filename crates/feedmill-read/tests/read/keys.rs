use super::*;

fn key(body: &str) -> String {
    read(body).identity.unwrap().key.join("+")
}

#[test]
fn an_id_name_beats_uniqueness() {
    assert_eq!(key("name,id,ean\na,1,7\nb,1,8\nc,2,9\nd,,10\ne,3,11\n"), "id");
}

#[test]
fn the_id_of_something_else_is_not_the_key() {
    assert_eq!(key("merchant_id,category_id,hotel_id\n1,1,1\n"), "hotel_id");
    assert_eq!(key("product_id,sku\n1,1-S\n1,1-L\n2,2-S\n"), "sku");
}

#[test]
fn the_order_of_columns_plays_no_part() {
    assert_eq!([key("sku,item_id\n1,2\n"), key("item_id,sku\n2,1\n")], ["item_id"; 2]);
}

#[test]
fn with_no_convincing_key_the_candidates_are_named() {
    let hint = fails("title,url,colour\na,x,red\nb,y,red\nc,z,red\n", Code::KeyMissing).hint.unwrap();
    assert!(hint.ends_with("`title`, `url`"), "{hint}");
}

#[test]
fn a_composite_key_is_never_ambiguous() {
    let feed = read_with("a,b\nx|y,z\nx,y|z\nx\\,\n,\n", json!({"key": ["a", "b"]}));
    assert_eq!(feed.keys, [r"x\|y|z", r"x|y\|z", r"x\\|"]);
    assert_eq!(feed.problems, [("partial_key", 4)]);
}

#[test]
fn a_literal_name_beats_a_path_which_beats_letter_case() {
    let key = |record: &str| read_with(format!("[{record}]"), json!({"key": "a/b"})).keys.remove(0);
    assert_eq!(key(r#"{"A/B":3,"a":{"b":2},"a/b":1}"#), "1");
    assert_eq!(key(r#"{"A/B":3,"a":{"b":2}}"#), "2");
    assert_eq!(key(r#"{"A":{"B":4},"A/B":3}"#), "3");
    assert_eq!(key(r#"{"A":[{"x":1},{"B":4}]}"#), "4");
}

#[test]
fn the_manual_lists_every_id_name_problem_setting_and_error_code() {
    let manual = include_str!("../../../../docs/feeds.md");
    let problems = feedmill_read::ProblemSet(u16::MAX).describe().map(|(code, _)| code);
    let settings = feedmill_model::SETTINGS.iter().map(|setting| setting.name);
    let codes = Code::ALL.iter().map(|code| code.as_str());
    for name in feedmill_read::ID_NAMES.into_iter().chain(problems).chain(settings).chain(codes) {
        assert!(manual.contains(&format!("`{name}`")), "{name}");
    }
}

#[test]
fn a_record_that_only_wraps_another_is_looked_into() {
    assert_eq!(
        key(r#"{"data":{"edges":[{"cursor":"a","node":{"id":1}},{"cursor":"b","node":{"id":2}}]}}"#),
        "node/id"
    );
}

#[test]
fn an_error_message_with_a_code_is_no_record() {
    for body in [
        r#"{"code":401,"message":"bad token"}"#,
        r#"{"id":"unauthorized","message":"no"}"#,
        r#"{"errors":[{"id":"abc","title":"bad token"},{"id":"d","title":"worse"}]}"#,
        "<?xml version='1.0'?><Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>",
        "<response><code>429</code><message>Slow down</message></response>",
        "<errors><error code='1'>No</error><error code='2'>Never</error></errors>",
    ] {
        assert!(fails(body, Code::NotAFeed).message.contains("error message"), "{body}");
        fails_with(body, json!({"key": "code"}), Code::NotAFeed);
    }
    for body in [r#"[{"id":1,"message":"hello"}]"#, r#"{"id":1,"message":"hello","price":2}"#] {
        assert_eq!(read(body).keys, ["1"]);
    }
    assert_eq!(read_with(r#"{"id":1,"message":"hello"}"#, json!({"format": "jsonl"})).keys, ["1"]);
    assert_eq!(read_with(r#"{"errors":[{"id":1}]}"#, json!({"record": "errors"})).keys, ["1"]);
}
