use super::*;

const ONE: &str =
    r#"{"id": 1, "name": " caf\u00e9 ]} ", "tags": [{"a": true}], "none": null, "empty": {"a": ""}}"#;

#[test]
fn arrays_wrapped_arrays_and_lines_give_the_same_records() {
    let two = r#"{"id":"2"}"#;
    let bodies = [
        format!("[{ONE},\n{two}]"),
        format!(r#"{{"count": 2, "categories": [{{"id": 9}}], "products": [{ONE}, {two}], "next": null}}"#),
        format!(r#"{{"result": {{"cars": [{ONE}, {two},]}}}}"#),
        format!("{ONE}\r\n\n{two}"),
    ];
    for body in bodies {
        assert_eq!(
            records(&body),
            json!([{"id": 1, "name": "café ]}", "tags": [{"a": true}]}, {"id": "2"}]),
            "{body}"
        );
    }
}

#[test]
fn numbers_keep_their_digits() {
    let body = br#"[{"id":12345678901234567890123,"price":12.90,"sizes":[1,null,1e3]}]"#;
    let mut reader = feedmill_read::open(
        body.to_vec().into(),
        feedmill_read::OpenOptions::new(&ReadSpec::default(), &SpoolDir::default()),
        &mut Vec::new(),
    )
    .unwrap();
    let (mut chunk, mut out) = (Chunk::default(), Output::default());
    reader.next_chunk(&mut chunk).unwrap();
    let record = Parser::default().parse(&chunk.options, &chunk.raw(0), &mut out).unwrap();
    assert_eq!((out.key(&record), out.body(&record)), ("12345678901234567890123", &body[1..body.len() - 1]));
}

#[test]
fn what_python_and_templates_write_is_accepted_and_counted() {
    let feed = read(r#"[{"id":1,"a":NaN,"b":-Infinity},{"id":2,}]"#);
    assert_eq!(feed.records, [json!({"id": 1, "b": "-Infinity"}), json!({"id": 2})]);
    assert_eq!(feed.problems, [("loose_json", 1); 2]);
}

#[test]
fn the_last_of_a_repeated_name_wins() {
    assert_eq!(records(r#"[{"id":1,"a":1,"b":1,"a":2,"b":null}]"#), json!([{"id": 1, "a": 2}]));
}

#[test]
fn an_empty_array_is_a_feed_but_a_missing_one_is_not() {
    assert_eq!([records("[]"), records(r#"{"products":[]}"#)], [json!([]), json!([])]);
    fails_with(r#"{"error":"denied"}"#, json!({"record": "products"}), Code::RecordMissing);
}

#[test]
fn broken_structure_fails() {
    for body in [r#"[{"id":1} {"id":2}]"#, r#"[{"id":1,"a":}]"#, r#"[{"id":1}] x"#, r#"[{"id":1,"a":[}]]"#] {
        fails(body, Code::Malformed);
    }
}

#[test]
fn a_document_cut_at_any_byte_fails() {
    for body in [format!("[{ONE},{ONE}]"), format!(r#"{{"items":[{ONE}],"more":12}}"#)] {
        for length in 0..body.len() {
            assert!(try_read(&body[..length], json!({})).is_err(), "{}", &body[..length]);
        }
    }
}

#[test]
fn a_comment_or_a_fence_before_json_is_named_as_the_cause() {
    for note in ["// exported today\n", "/*\n * exported\n */\n\n", "```json\n", "# exported\n"] {
        assert!(
            fails(format!("{note}[{{\"id\":1}}]"), Code::Malformed).message.contains("comment"),
            "{note}"
        );
    }
    assert_eq!(read("# exported\n[id],[name]\n1,x\n").keys, ["1"]);
}

#[test]
fn what_a_worker_could_not_parse_becomes_text() {
    for number in ["12E3456", "-1e309", "12E-3456", "0e99999", &"9".repeat(4301)] {
        assert_eq!(records(format!(r#"[{{"id":1,"a":[{number}]}}]"#)), json!([{"id": 1, "a": [number]}]));
    }
    assert_eq!(
        records(r#"[{"id":1,"a":1e30,"b":0e5,"c":false}]"#),
        json!([{"id": 1, "a": 1e30, "b": 0.0, "c": false}])
    );
    assert_eq!(records(r#"[{"id":1,"\udc00":"\ud83dx"}]"#), json!([{"id": 1, "\u{fffd}": "\u{fffd}x"}]));
}

#[test]
fn a_missing_brace_is_no_cut() {
    for body in [
        "[{\"id\":1},\n{\"id\":2,\n{\"id\":3}]",
        "[{\"id\":1},{\"id\":2,\"a\":{\"b\":1}]",
        "{\"id\":1}\n{\"id\":2\n{\"id\":3}\n",
    ] {
        fails(body, Code::Malformed);
    }
}
