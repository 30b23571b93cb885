//! The product shape, profiles and rules, as a marketplace uses them.

use serde_json::{Value, json};

use crate::app::changes;
use crate::harness::{Site, eventually};
use crate::messages::{assert_refuses, schema};
use crate::stack::Stack;
use crate::workers::root;

const SHOP: &str = "Artikelnummer;Bezeichnung;Preis;Bestand\nA;Tasse;12,90;3\nB;Kanne;4,00;0\n";

#[test]
fn every_dialects_products_fit_the_schema() {
    let expected = std::fs::read(root("crates/feedmill-read/tests/read/dialects/expected.json")).unwrap();
    let expected: serde_json::Map<_, _> = serde_json::from_slice(&expected).unwrap();
    let products: Vec<_> =
        expected.values().flat_map(|case| case["products"].as_array().unwrap().clone()).collect();
    let mut schema = schema("product");
    schema["additionalProperties"] = false.into();
    assert_refuses(&schema, &products, 0);
    assert_refuses(&schema, &[json!({"id": "1", "price": "0"}), json!({"id": "1", "price": "1.50"})], 2);
}

#[test]
fn a_reload_applies_a_profile_to_its_feeds_and_cannot_take_it_from_them() {
    let stack = Stack::new();
    let profile =
        |more: &str| stack.config(&format!("[profiles.shop]\nshape = 'product'\nevery = '1h'\n{more}"));
    profile("[profiles.shop.fields]\ncurrency = { value = 'EUR' }");
    let daemon = stack.site.daemon();
    stack.serve("a", SHOP);
    let put = |more: Value| {
        let mut feed = json!({"id": "a", "url": stack.url("a"), "profile": "shop", "fields": {"brand": {"value": "Nord"}}});
        feed.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        json!({"op": "put", "feed": feed})
    };
    for (wrong, place) in [
        (json!({"profile": "shops"}), "`profile`"),
        (json!({"where": {"price": {"min": 1}}}), "`where.price`"),
    ] {
        let refusal = stack.ask(put(wrong), "command.rejected");
        assert!(
            refusal["message"].as_str().unwrap().starts_with(place) && refusal["hint"].is_string(),
            "{refusal}"
        );
    }
    stack.send(put(json!({})));
    stack.expect(json!({"type": "scan.finished"}));
    let product = json!({"id": "A", "title": "Tasse", "price": "12.9", "currency": "EUR", "availability": "in_stock", "quantity": "3", "brand": "Nord"});
    assert_eq!(stack.site.export("a")["A"], product);

    profile("where = { availability = { not = 'out_of_stock' } }\nfields.currency = { value = 'EUR' }");
    daemon.signal("HUP");
    eventually("the sold-out product is removed", || {
        changes(&stack.messages(), "a").any(|it| it["op"] == "removed")
    });
    stack.assert_rebuilds("a", 1);

    stack.config("");
    daemon.signal("HUP");
    daemon.wait_for_log("there is no profile");
    assert_eq!(stack.scan("a")["stats"]["updated"], 0);
}

#[test]
fn check_places_a_mistake_in_a_profile() {
    let site = Site::new();
    site.config("\n[profiles.shop]\nfields.price = { form = 'p' }\n[[feeds]]\nid = 'a'\nurl = 'a.csv'\nprofile = 'shop'");
    let stderr = site.run(&["check"]).fails("bad_setting").stderr;
    assert!(stderr.contains("feedmill.toml:2") && stderr.contains("did you mean `from`?"), "{stderr}");
    assert_eq!(stderr.matches("bad_setting").count(), 1, "{stderr}");
}

#[test]
fn inspect_shows_the_mapping_and_its_suggestions_work() {
    let site = Site::new();
    site.write("shop.csv", "Handle,Title,Status,Variant Price\ncup,Cup,active,5\npot,Pot,draft,7\n");
    let shown = site.run(&["inspect", "shop.csv", "--shape", "product", "--output", "text"]).exits(0).stdout;
    assert!(shown.contains("shopify_csv") && shown.contains("←  Variant Price"), "{shown}");
    let suggestions = shown.split_once("Suggestions").unwrap().1.split_once("\n\n").unwrap().0;
    let pasted: Vec<_> = suggestions.split('`').skip(1).step_by(2).collect();
    site.config(format!("{}{}", &shown[shown.find("[[feeds]]").unwrap()..], pasted.join("\n")));
    let id = shown.split_once("id = \"").unwrap().1.split_once('"').unwrap().0;
    let product = json!({"id": "cup", "title": "Cup", "link": "https://shop.example/products/cup", "price": "5", "currency": "EUR"});
    assert_eq!(
        site.ok(&["scan", id, "--dry-run"]),
        [json!({"op": "added", "key": "cup", "record": product})]
    );
}

#[test]
fn a_flag_takes_a_rule_as_json() {
    let site = Site::new();
    site.write("shop.csv", SHOP);
    let flags = ["--fields", r#"p={"from":"Preis","multiply":2}"#, "--where", r#"[{"p":{"gt":10}}]"#];
    assert_eq!(
        site.ok(&[&["scan", "shop.csv"], &flags[..]].concat())[..],
        [json!({"op": "added", "key": "A", "record": {"p": "25.8"}})]
    );
    site.run(&["scan", "shop.csv", "--where", r#"{"p":"#]).fails("bad_setting");
}

#[test]
fn a_sale_ends_although_the_server_says_that_nothing_has_changed() {
    let stack = Stack::new();
    let _daemon = stack.site.daemon();
    let ends = feedmill_model::Time::now() + std::time::Duration::from_secs(3);
    stack.serve("shop", format!("id,title,price,sale_price,sale_end_date\nA1,Oak stool,20,15,{ends}\n"));
    stack.send(json!({"op": "put", "feed": {"id": "shop", "url": stack.url("shop"), "shape": "product"}}));
    eventually("the sale is over", || {
        stack.scan("shop");
        stack.site.export("shop")["A1"]["sale_price"].is_null()
    });
    assert!(feedmill_model::Time::now() + std::time::Duration::from_secs(1) >= ends);
    stack.assert_rebuilds("shop", 1);
}
