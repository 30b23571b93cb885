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
