use super::*;

#[test]
fn each_limit_names_the_setting_that_raises_it() {
    let long = "x".repeat(3000);
    let cases = [
        (
            bytes::gzip(format!("id,a\n1,{long}\n").as_bytes()),
            "max_decoded_size",
            json!("1KiB"),
            Code::TooLarge,
        ),
        ("id\n1\n2\n3\n".into(), "max_records", json!(2), Code::TooLarge),
        (format!("id,a\n1,{long}\n").into(), "max_record_size", json!("1KiB"), Code::TooLarge),
        (
            format!("<l><item><id>1</id><a>{long}</a></item></l>").into(),
            "max_record_size",
            json!("1KiB"),
            Code::TooLarge,
        ),
        (format!(r#"[{{"id":"{long}"}}]"#).into(), "max_record_size", json!("1KiB"), Code::TooLarge),
        ("id,a,b\n1,2,3\n".into(), "max_fields", json!(2), Code::TooLarge),
        ("<l><item id='1'><a/><a/><a/></item></l>".into(), "max_fields", json!(2), Code::TooLarge),
        (r#"[{"id":1,"a":[1,2]}]"#.into(), "max_fields", json!(2), Code::TooLarge),
        ("<l><item id='1'><a><b><c>1</c></b></a></item></l>".into(), "max_depth", json!(3), Code::TooDeep),
        (r#"[{"id":1,"a":[[[1]]]}]"#.into(), "max_depth", json!(3), Code::TooDeep),
    ];
    for (body, name, value, code) in cases {
        assert!(!read(&body).keys.is_empty());
        let error = fails_with(&body, json!({name: value}), code);
        assert!(error.hint.as_ref().unwrap().contains(name), "{error:?}");
    }
}

#[test]
fn endless_nesting_fails_without_exhausting_the_stack() {
    fails("<a1>".repeat(50_000) + &"</a1>".repeat(50_000), Code::TooDeep);
    fails(
        format!("<l><item><id>1</id>{}{}</item></l>", "<a>".repeat(20_000), "</a>".repeat(20_000)),
        Code::TooDeep,
    );
    fails(format!(r#"[{{"id":1,"a":{}{}}}]"#, "[".repeat(50_000), "]".repeat(50_000)), Code::TooDeep);
}

#[test]
fn the_depth_of_the_written_json_is_limited_unless_max_depth_is_raised() {
    let lists = format!("<l><item><id>1</id>{}x{}</item></l>", "<a>1</a><a>".repeat(40), "</a>".repeat(40));
    fails_with(&lists, json!({"record": "item"}), Code::TooDeep);
    assert_eq!(read_with(&lists, json!({"record": "item", "max_depth": 65})).keys, ["1"]);
    let nested = |levels| format!(r#"[{{"id":1,"a":{}1{}}}]"#, "[".repeat(levels), "]".repeat(levels));
    assert_eq!(read(nested(63)).keys, ["1"]);
    fails(nested(64), Code::TooDeep);
    fails_with(nested(62), json!({"group_rows": true}), Code::TooDeep);
}

#[test]
fn a_record_counts_as_it_is_written_and_a_group_counts_all_its_rows() {
    let body = format!("id,{}\n{}", "n".repeat(2000), "shirt,1\n".repeat(60));
    fails_with(&body, json!({"key": "id", "max_record_size": "2005B"}), Code::TooLarge);
    for (name, value) in [("max_record_size", json!("64KiB")), ("max_fields", json!(100))] {
        let error = fails_with(&body, json!({"key": "id", "group_rows": true, name: value}), Code::TooLarge);
        assert!(error.message.contains("shirt") && error.hint.unwrap().contains(name));
    }
}

#[test]
fn long_column_names_make_chunks_of_few_rows_that_keep_their_lines() {
    let rows: String = (0..1000).map(|id| format!("{id},1\n\n")).collect();
    let body = format!("id,{}\n{rows}", "n".repeat(20_000));
    for group_rows in [false, true] {
        let spec =
            ReadSpec::resolve(&serde_json::from_value(json!({"group_rows": group_rows})).unwrap()).unwrap();
        let part = body.clone().into_bytes().into();
        let mut reader = feedmill_read::open(
            part,
            feedmill_read::OpenOptions::new(&spec, &SpoolDir::default()),
            &mut Vec::new(),
        )
        .unwrap();
        let (mut chunk, mut id) = (Chunk::default(), 0);
        while reader.next_chunk(&mut chunk).unwrap() {
            assert!(chunk.count() < 200);
            for (index, raw) in chunk.raws().enumerate() {
                let raw = &*raw;
                assert_eq!((raw, chunk.line(index)), (format!("{id},1").as_bytes(), 2 + 2 * id));
                assert!(chunk.offset(index).is_none_or(|at| body.as_bytes()[at as usize..].starts_with(raw)));
                id += 1;
            }
        }
        assert_eq!(id, 1000);
    }
}

#[test]
fn a_million_empty_rows_are_read_but_endless_filler_is_refused() {
    let read = |body: Vec<u8>| read_in_chunks(body.into(), &ReadSpec::default(), CHUNK_SIZE);
    let sheet = format!("id,a,b\n1,2,3\n{} ,x,\n2,y,\n", ",,\r\n".repeat(1 << 20));
    assert_eq!(read(sheet.into()).unwrap().keys, ["1", "", "2"]);
    let pack = |text: &[u8]| zstd::encode_all(text, 1).unwrap();
    let blank = pack(&vec![b'\n'; 1 << 20]).repeat(600);
    for start in ["id,a\n1,2\n2,3\n", "<l><item><id>1</id></item>", r#"[{"id":1},"#] {
        let error = read([pack(start.as_bytes()), blank.clone()].concat()).unwrap_err();
        assert!(error.code == Code::TooLarge && error.message.contains("blank rows"), "{error:?}");
    }
}
