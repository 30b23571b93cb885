//! A person's corrections of single records.

use serde_json::json;

use crate::harness::{eventually, text};
use crate::shop::{CATALOGUE, Shop, rows, soon, values};

#[test]
fn an_override_beats_supplements_and_later_scans_until_it_is_cleared() {
    let shop = Shop::open();
    shop.add("prices", "id,price\nA1,45\nA2,110\n", json!({"primary": "shop"}));
    let set =
        json!({"op": "override", "feed": "shop", "key": "A2", "set": {"price": "99,50 €"}, "actor": "ann"});
    let sent = shop.ask(set, "changes");
    assert_eq!(
        (&sent["cause"], &sent["changes"][0]["previous"]),
        (&json!("override"), &json!({"price": "110"}))
    );
    assert_eq!(shop.downloads("shop"), 1);
    assert_eq!(rows(&shop.site.ok(&["overrides", "shop"]), &["key", "actor"]), ["A2 ann"]);

    shop.publish("prices", "id,price\nA1,45\nA2,105\n");
    shop.publish("shop", &CATALOGUE.replace("Café table,120", "Bistro table,125"));
    assert_eq!(shop.table_of(&["title", "price"])[1], "A2 Bistro table 99.5");
    shop.ask(json!({"op": "override", "feed": "shop", "key": "A2", "clear": true}), "changes");
    assert_eq!(shop.table_of(&["price"])[1], "A2 105");
    assert_eq!(shop.causes(), ["-", "supplement", "override", "-", "override"]);
    assert!(shop.site.ok(&["overrides", "shop"]).is_empty());
}

#[test]
fn an_override_keeps_a_product_consistent_and_is_not_guarded() {
    let shop = Shop::open();
    for correction in
        ["A1 --set price=39.90", "A2 --set quantity=0", "A3 --set sale_price=", "A4 --set price=2000"]
    {
        shop.cli(&format!("override shop {correction}")).exits(0);
    }
    assert_eq!(
        shop.table_of(&["price", "sale_price", "availability"]),
        ["A1 39.9 - in_stock", "A2 120 - out_of_stock", "A3 20 - in_stock", "A4 2000 - out_of_stock"]
    );
}

#[test]
fn the_command_says_when_it_replaces_an_override_or_finds_none_to_clear() {
    let shop = Shop::open();
    let said = |words: &str| shop.cli(&format!("override shop {words}")).exits(0).stderr;
    assert!(!said("A1 --hide").contains("earlier"));
    assert!(said("a1 --clear").contains("a1 had no override"));
    assert_eq!(shop.records("shop").len(), 3);
    assert!(said("A1 --set price=45").contains("replaces the earlier override of A1"));
    assert_eq!(shop.table_of(&["price"])[0], "A1 45");
    assert!(said("A1 --clear").contains("A1 has no override now"));
}

#[test]
fn the_daemon_ends_an_override_at_its_time() {
    let shop = Shop::open();
    let until = soon();
    let command = json!({"op": "override", "feed": "shop", "key": "A1", "hide": true, "until": until});
    assert_eq!(shop.ask(command, "changes")["changes"][0]["op"], "removed");
    eventually("the product returns", || shop.causes().len() == 3);
    let last = crate::app::of_type(&shop.messages(), "changes").pop().unwrap();
    assert!(last["cause"] == "override" && text(&last["at"]) >= until, "{last}");
    assert_eq!((shop.records("shop").len(), shop.downloads("shop")), (4, 1));
    assert_eq!(shop.admin.get("/feeds/shop/overrides")["overrides"], json!([]));
}

#[test]
fn an_operator_may_override_and_a_viewer_may_only_list() {
    let shop = Shop::open();
    let [operator, viewer] = ["operate", "view"]
        .map(|role| text(&shop.site.ok(&["tokens", "add", role, "--role", role])[0]["token"]));
    let post = |token: &str, key: &str| {
        let body = json!({"key": key, "set": {"price": 45}, "note": "by phone"});
        shop.admin.send_as(token, "POST /api/v1/feeds/shop/override", &body.to_string())
    };
    post(&viewer, "A3").fails(403, "not_allowed");
    post(&operator, "A2").is(202);
    post(&operator, "A1").is(202);
    assert_eq!(shop.table_of(&["price"]), ["A1 45", "A2 45", "A3 20", "A4 20"]);

    let list = |query: &str| {
        shop.admin.send_as(&viewer, &format!("GET /api/v1/feeds/shop/overrides?{query}"), "").is(200)
    };
    let first = list("limit=1");
    assert_eq!(values(&first["overrides"][0], &["key", "note", "actor"]), "A1 by phone operate");
    let second = list(&format!("limit=1&after={}", text(&first["next"])));
    assert_eq!((&second["overrides"][0]["key"], &second["next"]), (&json!("A2"), &json!(null)));
    assert_eq!(list("")["overrides"], json!(shop.site.ok(&["overrides", "shop"])));
    assert_eq!(
        values(&shop.admin.get("/audit?feed=shop")["entries"][0], &["op", "actor"]),
        "override operate"
    );
}

#[test]
fn a_wrong_override_is_refused_everywhere_and_changes_nothing() {
    let shop = Shop::open();
    shop.add("stock", "sku,stock\nA1,1\nA2,7\n", json!({"primary": "shop"}));
    shop.cli("override shop A1 --set price=45").exits(0);
    let state = || (shop.records("shop"), shop.causes(), shop.site.ok(&["overrides", "shop"]));
    let before = state();
    for (feed, flags, fields, cause) in [
        ("shop", "--set price=free", json!({"set": {"price": "free"}}), "a number above 0"),
        ("shop", "--set price=0", json!({"set": {"price": 0}}), "a number above 0"),
        ("shop", "--set availability=soon", json!({"set": {"availability": "soon"}}), "one of in_stock"),
        ("shop", "--set gtin=4006381330016", json!({"set": {"gtin": "4006381330016"}}), "check digit"),
        ("shop", "--set prise=45", json!({"set": {"prise": 45}}), "did you mean `price`?"),
        ("shop", "--set id=B1", json!({"set": {"id": "B1"}}), "holds the record's key"),
        (
            "shop",
            "--set price=5 --set sale_price=5",
            json!({"set": {"price": 5, "sale_price": 5}}),
            "not below",
        ),
        ("shop", "--hide --until 2020-01-01", json!({"hide": true, "until": "2020-01-01"}), "has passed"),
        ("stock", "--hide", json!({"hide": true}), "override the record of shop"),
    ] {
        let said = shop.cli(&format!("override {feed} A1 {flags}")).fails("bad_command").stderr;
        assert!(said.contains(cause), "{said}");
        let mut command = fields;
        (command["op"], command["feed"], command["key"]) = ("override".into(), feed.into(), "A1".into());
        let route = format!("/feeds/{feed}/override");
        shop.admin.call("POST", &route, &command.to_string()).fails(400, "bad_command");
        let rejected = shop.ask(command, "command.rejected");
        assert!(rejected["code"] == "bad_command" && rejected.to_string().contains(cause), "{rejected}");
    }
    // A body that says nothing must not count as clearing.
    shop.admin.call("POST", "/feeds/shop/override", r#"{"key":"A1"}"#).fails(400, "bad_command");
    assert_eq!(state(), before);
}

#[test]
fn an_unknown_key_is_refused_and_does_not_wait_for_its_record() {
    let shop = Shop::open();
    shop.cli("override shop A5 --hide").fails("unknown_key");
    let command = json!({"op": "override", "feed": "shop", "key": "A5", "hide": true});
    assert_eq!(shop.ask(command, "command.rejected")["code"], "unknown_key");
    // Only the merge finds out, so the API's caller gets a message too.
    shop.admin.call("POST", "/feeds/shop/override", r#"{"key":"A5","hide":true,"request":"web"}"#).is(202);
    shop.expect(json!({"type": "command.rejected", "code": "unknown_key", "request": "web"}));
    assert!(shop.site.ok(&["overrides", "shop"]).is_empty());

    shop.publish("shop", &format!("{CATALOGUE}A5,Shelf,30,,1,,\n"));
    assert!(shop.records("shop").contains_key("A5"));
    assert_eq!(shop.causes(), ["-", "-"]);
}

#[test]
fn pages_of_records_show_overrides_and_pass_over_what_is_hidden() {
    let shop = Shop::open();
    let page = |after: usize| {
        let page = shop.admin.get(&format!("/feeds/shop/records?limit=2&after={after}"));
        let records = page["records"].as_array().unwrap().iter();
        let shown = records.map(|it| format!("{} {}", text(&it["key"]), text(&it["record"]["price"])));
        (Vec::from_iter(shown).join(", "), page["next"].clone())
    };
    shop.cli("override shop A3 --set price=25").exits(0);
    shop.cli("override shop A4 --set price=40").exits(0);
    assert_eq!(page(1), ("A2 120, A3 25".to_owned(), json!("3")));
    assert_eq!(page(2), ("A3 25, A4 40".to_owned(), json!(null)));
    shop.cli("override shop A1 --hide").exits(0);
    assert_eq!(page(0), ("A2 120, A3 25".to_owned(), json!("2")));
    assert_eq!(page(2), ("A4 40".to_owned(), json!(null)));
}
