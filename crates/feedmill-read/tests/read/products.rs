//! `shape = "product"`. Each dialect has a small feed in `dialects`, with its products in `expected.json`.

use super::hints::pasted;
use super::*;

fn with_shape(mut settings: Value) -> Value {
    settings["shape"] = "product".into();
    settings
}

#[test]
fn each_dialect_gives_its_products() {
    let file = |name: &str| std::fs::read(format!("tests/read/dialects/{name}")).unwrap();
    let expected: serde_json::Map<_, _> = serde_json::from_slice(&file("expected.json")).unwrap();
    assert_eq!(expected.len() + 1, std::fs::read_dir("tests/read/dialects").unwrap().count());
    for (name, case) in expected {
        let feed = read_with(file(&name), with_shape(case["settings"].clone()));
        assert_eq!(&feed.records, case["products"].as_array().unwrap(), "{name}");
        assert_eq!(&json!(feed.problems), case.get("problems").unwrap_or(&json!([])), "{name}");
    }
}

#[test]
fn fields_add_to_the_shape_and_what_they_override_keeps_its_form() {
    let fields = json!({
        "price": {"from": "cents", "multiply": 0.01},
        "currency": {"value": "eur"},
        "availability": {"from": "flag", "map": {"x": "in stock"}},
        "additional_image_link": "more",
        "brand": {"value": ""},
        "shop": {"value": "north"},
    });
    let body = "id,name,cents,sale_price,flag,more,brand\n1,Cup,1290,1190,X,/b.jpg,Nord\n";
    let product = json!({"id": "1", "title": "Cup", "price": "12.9", "currency": "EUR", "availability": "in_stock",
        "additional_image_link": ["/b.jpg"], "shop": "north"});
    assert_eq!(read_with(body, with_shape(json!({"fields": fields}))).records, [product]);
}

#[test]
fn what_is_not_known_is_left_out_and_reported() {
    let body = "id;name;price;availability;currency\n1;Cup;5;Ask Ann;kr\n2;Pot;#DIV/0!;;\n3;Lid;0;;\n4;Jug;1,299;;\n";
    let feed = read_with(body, with_shape(json!({})));
    assert_eq!(feed.records, [json!({"id": "1", "title": "Cup", "price": "5"})]);
    let required = "required_field";
    let problems = [
        ("unknown_value", 2),
        ("not_a_number", 3),
        (required, 3),
        (required, 4),
        ("ambiguous_number", 5),
        (required, 5),
    ];
    assert_eq!(feed.problems, problems);
    let with_hint = |part: &str| {
        let hint = feed.hints.iter().find(|hint| hint.contains(part)).unwrap();
        read_with(body, pasted(with_shape(json!({})), hint, 1))
    };
    assert_eq!(with_hint("fields.availability").records[0]["availability"], "out_of_stock");
    assert_eq!(with_hint("fields.currency").records[0]["currency"], "EUR");
    assert_eq!(with_hint("`decimal").records[1]["price"], "1.299");
    assert_eq!(with_hint("`required").keys.len(), 4);
}

#[test]
fn a_source_that_turns_up_after_the_sample_counts_and_joins_the_mapping() {
    let product = |id, more| format!("<item><id>{id}</id><name>Cup</name><price>5</price>{more}</item>");
    let plain: String = (1..=1100).map(|id| product(id, "")).collect();
    let feed = read_with(
        format!("<all>{plain}{}</all>", product(0, "<Special_Price>4</Special_Price>")),
        with_shape(json!({})),
    );
    assert_eq!(feed.records[1100]["sale_price"], "4");
    assert_eq!(feed.identity.unwrap().mapping.unwrap().sources["sale_price"], ["Special_Price"]);
}

#[test]
fn a_product_with_thousands_of_fields_has_the_stock_of_all_its_variants() {
    let variant = |id| json!({"id": id, "price": 5 + id, "available": id == 700, "inventory_quantity": 2});
    let mut product = Value::from_iter((0..3000).map(|field| (format!("f{field}"), "x")));
    product["id"] = 1.into();
    product["title"] = "Cup".into();
    product["handle"] = "cup".into();
    product["body_html"] = "A cup".into();
    product["vendor"] = "Nord".into();
    product["variants"] = Value::from_iter((0..5000).map(variant));
    let feed = read_with(
        json!({"products": [product]}).to_string(),
        json!({"shape": "product", "record": "products"}),
    );
    let values = ["price", "availability", "quantity"].map(|name| &feed.records[0][name]);
    assert_eq!(values, ["5", "in_stock", "10000"]);
}
