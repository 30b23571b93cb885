//! Where the records are found in XML and JSON.

use super::*;

const TWO: &str = r#"[{"sku":"A","name":"Cup","price":1},{"sku":"B","name":"Pot","price":2}]"#;

#[track_caller]
fn finds(body: &str, record: Option<&str>, keys: &[&str]) {
    let feed = read(body);
    let found = feed.identity.unwrap().record.map(|paths| paths.to_string());
    assert_eq!((found.as_deref(), feed.notes), (record, vec![]), "{body}");
    assert_eq!(feed.keys, keys, "{body}");
}

#[test]
fn json_wrappers_with_an_id_of_their_own_are_looked_into() {
    let cases = [
        (r#"{"id":"spring","name":"Spring","waren":TWO}"#, "waren"),
        (r#"[{"id":"spring","name":"Spring","products":TWO}]"#, "*/products"),
        (r#"{"id":1,"result":{"id":2,"page":{"code":"ok","things":TWO}}}"#, "result/page/things"),
        (r#"{"id":1,"categories":[{"id":1,"products":[]},{"id":2,"products":TWO}]}"#, "categories/products"),
        (r#"[{"title":"Hall","items":TWO},{"title":"Den","items":[]}]"#, "*/items"),
        (r#"{"hall":{"products":TWO},"den":{"products":[]}}"#, "*/products"),
    ];
    for (body, record) in cases {
        finds(&body.replace("TWO", TWO), Some(record), &["A", "B"]);
    }
}

#[test]
fn a_list_inside_a_product_is_not_the_records() {
    for list in ["variants", "offers", "images"] {
        let product = |id| format!(r#"{{"id":{id},"title":"Cup","{list}":{TWO}}}"#);
        finds(&format!("[{},{}]", product(1), product(2)), None, &["1", "2"]);
        finds(&format!(r#"{{"products":[{}]}}"#, product(1)), Some("products"), &["1"]);
    }
    finds(&format!(r#"{{"id":1,"price":5,"parts":{TWO}}}"#), None, &["1"]);
}

#[test]
fn an_object_keyed_by_id_is_a_list() {
    let keyed = r#"{"oak":{"name":"Stool","price":1},"pine":{"name":"Shelf","price":2}}"#;
    finds(keyed, Some("*"), &["oak", "pine"]);
    finds(&format!(r#"{{"ok":true,"products":{keyed}}}"#), Some("products/*"), &["oak", "pine"]);
    assert_eq!(read(keyed).records[0], json!({"@key": "oak", "name": "Stool", "price": 1}));
    assert_eq!(read_with(format!(r#"{{"all":{keyed}}}"#), json!({"record": "all"})).keys, ["oak", "pine"]);
    for length in 0..keyed.len() {
        assert!(try_read(&keyed[..length], json!({"record": "*"})).is_err(), "{length}");
    }
}

#[test]
fn a_list_reads_the_same_as_one_object_or_with_phps_indexes() {
    let one = json!({"id": "A", "name": "Cup"});
    for list in [json!([one]), one.clone(), json!({"3": one})] {
        let body = json!({"products": {"product": list}}).to_string();
        for settings in [json!({}), json!({"record": "products/product"})] {
            assert_eq!(read_with(&body, settings).records, std::slice::from_ref(&one), "{body}");
        }
    }
    assert_eq!(read_with(r#"{"products":{}}"#, json!({"record": "products"})).keys, [""; 0]);
}

#[test]
fn an_xml_root_may_be_the_only_record() {
    let authors = "<Contributor><Seq>1</Seq><Name>Someone</Name></Contributor>".repeat(3);
    finds(
        &format!("<Product><RecordReference>r</RecordReference>{authors}</Product>"),
        Some("Product"),
        &["r"],
    );
    finds(&format!("<Book><ISBN>9</ISBN><Title>Tides</Title>{authors}</Book>"), Some("/Book"), &["9"]);
}

#[test]
fn a_longer_list_of_properties_is_not_the_records() {
    let list = |name: &str, count, more: &str| -> String {
        (0..count).map(|n| format!("<{name}><Ид>{n}</Ид><Имя>Some name</Имя>{more}</{name}>")).collect()
    };
    let catalogue = format!("<Каталог><Ид>c</Ид><Товары>{}</Товары></Каталог>", list("Товар", 2, ""));
    let properties =
        format!("<Классификатор><Свойства>{}</Свойства></Классификатор>", list("Свойство", 400, ""));
    finds(&format!("<Все>{properties}{catalogue}</Все>"), Some("Товар"), &["0", "1"]);
    let (kinds, tyres) = (list("kind", 40, ""), list("tyre", 2, "<price>1</price>"));
    finds(&format!("<all><kinds>{kinds}</kinds><tyres>{tyres}</tyres></all>"), Some("tyre"), &["0", "1"]);
    let kinds = [r#"{"id":1,"name":"Some name"}"#; 200].join(",");
    finds(&format!(r#"{{"kinds":[{kinds}],"tyres":{TWO}}}"#), Some("tyres"), &["A", "B"]);
}
