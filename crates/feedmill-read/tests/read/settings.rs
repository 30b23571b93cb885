use super::*;

const FEED: &str = r#"<products><product stamp="1"><id>1</id><price cur="EUR" at="9">1.299,90 €</price><weight>1,299</weight>
    <image>a</image><ship><to>GR</to><cost>3,50</cost></ship><ship><to>CY</to><cost>9,00</cost></ship></product></products>"#;

fn shaped(settings: Value) -> Value {
    read_with(FEED, settings).records.remove(0)
}

#[test]
fn what_is_ignored_reads_as_if_it_were_never_there() {
    let record = shaped(
        json!({"ignore": ["@stamp", "price/@cur", "price/@at", "ship/to", "ship/cost", "WEIGHT", "id"]}),
    );
    assert_eq!(record, json!({"price": "1.299,90 €", "image": "a"}));
}

#[test]
fn numbers_become_canonical_wherever_the_path_leads() {
    let feed = read_with(FEED, json!({"numbers": ["price", "ship/cost", "weight"]}));
    let record = &feed.records[0];
    assert_eq!(
        [&record["price"]["#text"], &record["ship"][1]["cost"], &record["weight"]],
        ["1299.9", "9", "1,299"]
    );
    assert_eq!(feed.problems, [("ambiguous_number", 1)]);
    assert_eq!(shaped(json!({"numbers": "weight", "decimal": ","}))["weight"], "1.299");
}

#[test]
fn fields_keep_and_rename_after_the_other_settings() {
    let fields = json!({"price": ["sale", "price"], "images": "image", "to": "ship/to", "none": "x", "__t": "price/@cur"});
    let record = shaped(json!({"fields": fields, "lists": ["image", "ship"], "numbers": "price"}));
    assert_eq!(record, json!({"price": "1299.9", "images": ["a"], "to": ["GR", "CY"], "\\__t": "EUR"}));
}

#[test]
fn any_format_can_have_its_rows_grouped() {
    let feed = read_with(
        r#"[{"id":1,"a":1,"t":5},{"id":2},{"id":1,"a":2}]"#,
        json!({"group_rows": true, "key": "id", "ignore": "t"}),
    );
    assert_eq!(feed.records[0], json!({"rows": [{"id": 1, "a": 1}, {"id": 1, "a": 2}]}));
}

#[test]
fn every_mistake_in_the_settings_is_reported() {
    let settings =
        json!({"encoding": "klingon", "delimiter": "ab", "decimal": "x", "key": "", "max_depth": 0});
    assert_eq!(ReadSpec::resolve(&serde_json::from_value(settings).unwrap()).unwrap_err().len(), 5);
}

#[test]
fn a_record_with_none_of_the_fields_to_keep_has_a_problem() {
    let feed = read_with("id,price\n1,2\n2,\n", json!({"fields": {"cost": "price"}}));
    assert_eq!(feed.problems, [("no_fields", 3)]);
}

#[test]
#[cfg(not(feature = "sheets"))]
fn a_build_without_sheets_refuses_a_workbook_and_names_the_feature() {
    let book = vec![("Sheet", workbooks::table("id;price\nA;1"))];
    for (_, write) in workbooks::FORMATS {
        let spec = ReadSpec::default();
        let spool = SpoolDir::default();
        let options = feedmill_read::OpenOptions::new(&spec, &spool);
        let error = feedmill_read::open(write(&book).into(), options, &mut Vec::new()).err().unwrap();
        assert_eq!(error.code, Code::NotAFeed);
        assert!(error.hint.unwrap().contains("feature `sheets`"));
    }
}
