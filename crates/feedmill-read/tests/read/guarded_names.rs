//! A guard reads the record that the app receives, so a field that the rules take away is reported.

use super::hints::pasted;
use super::*;

const SHOP: &str = "id,title,price,stock\nA,Cup,5,3\nB,Pot,7,0\n";
const NESTED: &str = r#"[{"id":"A","title":"Cup","price":{"amount":5,"currency":"EUR"}}]"#;

fn guarding(field: &str, mut settings: Value) -> Value {
    settings["guards"] = json!([{"on": "jump", "field": field}]);
    settings
}

#[test]
fn a_renamed_field_is_reported_with_its_new_name() {
    for (body, field, settings, right) in [
        (SHOP, "price", json!({"fields": {"cost": "price"}}), "cost"),
        (SHOP, "stock", json!({"shape": "product"}), "quantity"),
        (SHOP, "quantty", json!({"shape": "product"}), "quantity"),
        (NESTED, "price/amount", json!({"shape": "product"}), "price"),
        (SHOP, "price", json!({"group_rows": true}), "rows/price"),
        (SHOP, "rows/price", json!({"group_rows": true, "fields": {"cost": "price"}}), "rows/cost"),
    ] {
        let settings = guarding(field, settings);
        let notes = read_with(body, settings.clone()).notes;
        assert_eq!(notes.iter().map(|note| &*note.code).collect::<Vec<_>>(), ["unknown_field"], "{settings}");
        let mended = pasted(settings, notes[0].hint.as_ref().unwrap(), 1);
        assert!(mended["guards"].to_string().contains(&format!("{right:?}")), "{mended}");
        assert_eq!(read_with(body, mended).notes, []);
    }
}

#[test]
fn a_dropped_field_is_reported() {
    for (body, field, settings) in [
        (SHOP, "price", json!({"ignore": "Price"})),
        (SHOP, "price", json!({"fields": {"title": "title"}})),
        (SHOP, "price", json!({"shape": "product", "ignore": "price", "required": []})),
        (NESTED, "price/amount", json!({"ignore": "price"})),
    ] {
        let notes = read_with(body, guarding(field, settings)).notes;
        assert!(notes.iter().any(|it| it.code == "unknown_field" && it.field.as_deref() == Some(field)));
    }
}

#[test]
fn a_field_that_the_result_may_have_is_not_reported() {
    for (body, field, settings) in [
        (SHOP, "sale_price", json!({"shape": "product"})),
        (SHOP, "price", json!({"ignore": "stock"})),
        (SHOP, "rows", json!({"group_rows": true})),
        (NESTED, "price/amount", json!({"ignore": "price/currency"})),
        (NESTED, "cost/amount", json!({"fields": {"cost": "price"}})),
    ] {
        assert_eq!(read_with(body, guarding(field, settings)).notes, [], "{field}");
    }
}
