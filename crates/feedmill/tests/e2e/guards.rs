//! Exports that are whole but wrong: what is held, what passes, and how a hold ends.

mod endings;
mod model;
mod records;
mod releases;

use std::ops::Range;

use feedmill_testkit::Reply;
use serde_json::{Value, json};

use crate::app::of_type;
use crate::harness::{Ran, Site, eventually, text};
use crate::stack::Stack;
use crate::web::Admin;

/// One export of a shop.
#[derive(Clone, PartialEq)]
struct Export {
    keys: Range<u32>,
    prefix: &'static str,
    price_column: &'static str,
    price: &'static str,
    sale_price: &'static str,
    currency: &'static str,
    stock: u32,
}

const GOOD: Export = Export {
    keys: 0..100,
    prefix: "A",
    price_column: "price",
    price: "19.90",
    sale_price: "",
    currency: "EUR",
    stock: 5,
};

impl Export {
    fn csv(&self) -> String {
        let Export { prefix, price_column, price, sale_price, currency, stock, .. } = self;
        let row = |key| format!("{prefix}{key},Item {key},{price},{sale_price},{currency},{stock}\n");
        format!("id,title,{price_column},sale_price,currency,quantity\n")
            + &self.keys.clone().map(row).collect::<String>()
    }
}

/// A site whose feed `shop` has the product shape, and has been scanned as `first`.
fn shop(first: &Export, flags: &[&str]) -> Site {
    let site = Site::new();
    site.write("shop.csv", first.csv());
    site.ok(&[&["feeds", "add", "shop", "shop.csv", "--shape", "product"], flags].concat());
    site.ok(&["scan", "shop"]);
    site
}

fn scan(site: &Site, export: &Export) -> Ran {
    site.write("shop.csv", export.csv());
    site.run(&["scan", "shop"])
}

/// Each finding as `on field count`.
fn brief(findings: &Value) -> Vec<String> {
    let one = |it: &Value| {
        format!("{} {} {}", text(&it["on"]), it["field"].as_str().unwrap_or("keys"), it["count"])
    };
    findings.as_array().into_iter().flatten().map(one).collect()
}

fn held(site: &Site) -> Vec<String> {
    brief(&site.status("shop")["scan_hold"]["findings"])
}

#[test]
fn each_wrong_export_is_held_and_the_next_good_one_is_no_change() {
    let site = shop(&GOOD, &[]);
    let snapshot = site.export("shop");
    for (export, finding, example) in [
        (Export { price_column: "amount_x", ..GOOD }, "lost price 100", "A0  19.9 → (none)"),
        (Export { price: "0.00", ..GOOD }, "lost price 100", "A0  19.9 → (none)"),
        (Export { price: "1990", ..GOOD }, "jump price 100", "A0  19.9 → 1990"),
        (Export { sale_price: "1.00", ..GOOD }, "jump sale_price 100", "A0  19.9 → 1"),
        (Export { currency: "", ..GOOD }, "lost currency 100", "A0  EUR → (none)"),
        (Export { currency: "USD", ..GOOD }, "change currency 100", "A0  EUR → USD"),
        (Export { stock: 0, ..GOOD }, "change availability 100", "A0  in_stock → out_of_stock"),
        (Export { prefix: "B", ..GOOD }, "replaced keys 100", "A0 → (none)"),
    ] {
        let ran = scan(&site, &export).exits(3);
        assert!(ran.stdout.is_empty() && ran.stderr.contains(example), "{ran:?}");
        assert_eq!(held(&site), [finding]);
        assert_eq!(site.run(&["scan", "shop", "--dry-run"]).exits(3).stdout, "");
        assert!(site.run(&["status", "shop", "-o", "text"]).stdout.contains(example));
        assert_eq!((&site.status("shop")["status"], &site.export("shop")), (&json!("held"), &snapshot));
        assert_eq!(scan(&site, &GOOD).exits(0).stdout, "");
        assert_eq!((&site.status("shop")["status"], held(&site)), (&json!("ok"), vec![]));
    }
}

#[test]
fn ordinary_business_passes() {
    let site = shop(&GOOD, &[]);
    for (export, count) in [
        (Export { sale_price: "11.94", ..GOOD }, 100),
        (Export { price: "11.94", ..GOOD }, 100),
        (GOOD, 100),
        (Export { keys: 15..180, ..GOOD }, 95),
    ] {
        assert_eq!(scan(&site, &export).exits(0).lines().len(), count);
    }
    let site = shop(&Export { keys: 0..9, ..GOOD }, &[]);
    assert_eq!(scan(&site, &Export { keys: 0..9, stock: 0, ..GOOD }).exits(0).lines().len(), 9);
}

#[test]
fn a_record_that_a_filter_drops_still_counts() {
    let site = shop(&GOOD, &["--where", "availability=in_stock", "--max-removed", "100%"]);
    scan(&site, &Export { stock: 0, ..GOOD }).exits(3);
    assert_eq!(held(&site), ["change availability 100"]);
}

#[test]
fn a_shop_that_loses_a_little_at_each_scan_is_held_at_half_and_an_approval_resets_its_peak() {
    let site = shop(&GOOD, &[]);
    for count in [85, 72, 61, 52] {
        scan(&site, &Export { keys: 0..count, ..GOOD }).exits(0);
    }
    scan(&site, &Export { keys: 0..44, ..GOOD }).exits(3);
    assert_eq!(held(&site), ["shrink keys 56"]);
    assert_eq!(site.ok(&["approve", "shop"]).len(), 8);
    assert_eq!(scan(&site, &Export { keys: 0..38, ..GOOD }).exits(0).lines().len(), 6);
}

#[test]
fn an_approval_sends_what_was_listed_and_the_rest_is_judged_afresh() {
    let site = shop(&GOOD, &[]);
    let with_cents = |count| {
        let rest = Export { keys: count..100, ..GOOD }.csv();
        Export { keys: 0..count, price: "99", ..GOOD }.csv() + rest.split_once('\n').unwrap().1
    };
    site.write("shop.csv", with_cents(30));
    site.run(&["scan", "shop"]).exits(3);
    let (listed, version) = (site.ok(&["held", "shop"]), site.status("shop")["version"].clone());
    assert_eq!(
        (listed.len(), &listed[0]["version"], &listed[0]["finding"]["on"]),
        (30, &version, &json!("jump"))
    );

    site.write("shop.csv", with_cents(80));
    site.run(&["scan", "shop"]).exits(3);
    std::fs::remove_file(site.path("shop.csv")).unwrap();
    let sent = site.run(&["approve", "shop", "--version", &version.to_string()]).exits(3).lines();
    let plain = |it: &Value| [it["key"].clone(), it["record"].clone(), it["previous"].clone()];
    assert!(sent.iter().map(plain).eq(listed.iter().map(plain)));
    site.write("shop.csv", with_cents(80));
    assert_eq!(site.run(&["scan", "shop"]).exits(3).stdout, "");
    assert_eq!(held(&site), ["jump price 50"]);
}

#[test]
fn a_change_back_needs_no_second_approval() {
    let site = shop(&GOOD, &[]);
    for wrong in
        [Export { price: "4.90", ..GOOD }, Export { prefix: "B", ..GOOD }, Export { currency: "USD", ..GOOD }]
    {
        scan(&site, &wrong).exits(3);
        let sent = site.ok(&["approve", "shop"]).len();
        assert_eq!(scan(&site, &wrong).exits(0).stdout, "");
        assert_eq!(scan(&site, &GOOD).exits(0).lines().len(), sent);
    }
}

#[test]
fn a_small_shop_is_guarded_when_nearly_all_of_it_jumps() {
    let site = shop(&Export { keys: 0..9, ..GOOD }, &[]);
    scan(&site, &Export { keys: 0..9, price: "99", ..GOOD }).exits(3);
    assert_eq!(held(&site), ["jump price 9"]);
}

#[test]
fn time_never_releases_the_loss_of_over_half_and_the_status_counts_what_the_app_has() {
    let site = shop(&GOOD, &["--hold-for", "1ms"]);
    for _ in 0..3 {
        assert_eq!(scan(&site, &Export { keys: 97..100, ..GOOD }).exits(3).stdout, "");
    }
    let status = site.status("shop");
    assert_eq!((&status["records"], &status["last"]["stats"]["records"]), (&json!(100), &json!(3)));
    // The removals of the export that recovers are few, and so go at once.
    assert_eq!(scan(&site, &Export { keys: 16..100, ..GOOD }).exits(0).lines().len(), 16);
}

#[test]
fn a_feed_without_a_shape_has_the_guards_that_fit_it_and_time_releases_them() {
    let csv = |prefix: &str, price: &str| {
        (0..50).fold("id;Preis\n".to_owned(), |csv, key| csv + &format!("{prefix}{key};{price}\n"))
    };
    let site = Site::new();
    site.write("shop.csv", csv("A", "12,90"));
    site.ok(&["scan", "shop.csv", "--id", "shop", "--hold-for", "1ms"]);
    for (body, finding, count) in
        [(csv("A", "1290"), "jump Preis 50", 50), (csv("B", "1290"), "replaced keys 50", 100)]
    {
        site.write("shop.csv", body);
        site.run(&["scan", "shop"]).exits(3);
        assert_eq!(held(&site), [finding]);
        assert_eq!(site.ok(&["scan", "shop"]).len(), count);
    }
}

#[test]
fn new_keys_name_the_ones_that_they_replace() {
    let csv = |prefix: &str, keys: Vec<u32>| {
        let row = |key: &u32| format!("{prefix}{key},Item,5,https://shop.example/{}\n", key.max(&1));
        "id,title,price,link\n".to_owned() + &keys.iter().map(row).collect::<String>()
    };
    let site = Site::new();
    site.write("shop.csv", csv("A", (0..30).collect()));
    site.ok(&["scan", "shop.csv", "--id", "shop", "--shape", "product"]);
    site.write("shop.csv", csv("B", (0..30).rev().collect()));
    site.run(&["scan", "shop"]).exits(3);
    for sample in site.status("shop")["scan_hold"]["findings"][0]["samples"].as_array().unwrap() {
        assert_eq!(text(&sample["previous"]).replace('A', "B"), text(&sample["value"]));
    }
    for added in site.ok(&["approve", "shop"]).iter().filter(|it| it["op"] == "added") {
        // Two records had the link of the first two.
        let expected = Some(text(&added["key"]).replace('B', "A")).filter(|key| key != "A0" && key != "A1");
        assert_eq!(added["previous_key"], json!(expected));
    }
}

#[test]
fn rekey_is_used_up_and_its_scan_is_guarded() {
    let site = Site::new();
    let rows = (0..100).map(|key| format!("{key},S{key},Acme,5\n")).collect::<String>();
    site.write("shop.csv", format!("id,sku,brand,price\n{rows}"));
    site.ok(&["feeds", "add", "shop", "shop.csv"]);
    site.ok(&["scan", "shop"]);
    site.ok(&["feeds", "set", "shop", "--key", "sku", "--rekey"]);
    assert_eq!(site.ok(&["scan", "shop"]).len(), 100);
    site.run(&["feeds", "set", "shop", "--key", "brand"]).fails("rekey_required");

    site.ok(&["feeds", "set", "shop", "--key", "brand", "--rekey"]);
    assert!(site.run(&["scan", "shop", "--dry-run"]).exits(3).stderr.contains("takes 100 keys"));
    site.run(&["scan", "shop"]).exits(3);
    assert_eq!((held(&site), site.export("shop").len()), (vec!["shrink keys 99".to_owned()], 100));
    assert_eq!((site.ok(&["approve", "shop"]).len(), site.export("shop").len()), (1, 1));
    assert_eq!(site.run(&["scan", "shop"]).exits(0).stdout, "");
    site.run(&["feeds", "set", "shop", "--key", "id"]).fails("rekey_required");
}

#[test]
fn a_rekey_that_is_left_in_the_config_file_allows_nothing_more() {
    let site = Site::new();
    site.write("shop.csv", "id,sku,ean\n1,a,x\n2,b,y\n");
    let scan = |settings| {
        site.config(crate::harness::feed_table("shop", "shop.csv", settings));
        site.run(&["scan", "shop"])
    };
    scan("key = 'id'").exits(0);
    for count in [2, 0] {
        assert_eq!(scan("key = 'sku'\nrekey = true").exits(0).lines().len(), count);
    }
    assert!(scan("key = 'ean'\nrekey = true").fails("rekey_required").stderr.contains("used up"));
    scan("key = 'sku'").exits(0);
    assert_eq!(scan("key = 'ean'\nrekey = true").exits(0).lines().len(), 2);
}

#[test]
fn time_releases_only_what_has_a_hold_for_and_is_not_rejected() {
    let guards = r#"[{"on":"jump","field":"price","hold_for":"1ms"},{"on":"change","field":"currency"}]"#;
    let site = shop(&GOOD, &["--guards", guards, "--hold-for", "1ms"]);
    let cents = Export { price: "99", ..GOOD };
    for _ in 0..2 {
        scan(&site, &Export { currency: "USD", ..cents.clone() }).exits(3);
    }
    assert_eq!(scan(&site, &cents).exits(0).lines().len(), 100);

    for (wrong, hold) in
        [(Export { price: "499", ..GOOD }, "scan_hold"), (Export { keys: 50..100, ..cents.clone() }, "hold")]
    {
        scan(&site, &wrong).exits(3);
        assert!(site.status("shop")[hold]["release_at"].is_string());
        site.ok(&["reject", "shop"]);
        assert_eq!(scan(&site, &wrong).exits(3).stdout, "");
        assert!(site.status("shop")[hold]["release_at"].is_null());
    }
    // One key that returns does not undo the rejection.
    assert_eq!(scan(&site, &Export { keys: 49..100, ..cents }).exits(3).stdout, "");
    assert_eq!(site.ok(&["approve", "shop"]).len(), 49);
}

#[test]
fn guards_read_the_fields_of_a_feed_without_a_shape() {
    let xml = |price: &str, size: &str| {
        let item =
            |key| format!("<p><id>{key}</id><Price unit='x'>{price}</Price><v><size>{size}</size></v></p>");
        format!("<shop>{}</shop>", (0..20).map(item).collect::<String>())
    };
    let site = Site::new();
    site.write("shop.xml", xml("12,90 EUR", "M"));
    let guards = r#"[{"on":"jump","field":"price"},{"on":"lost","field":"v/size"}]"#;
    site.ok(&["scan", "shop.xml", "--id", "shop", "--guards", guards]);
    for (body, expected) in [
        (xml("1.290,00 EUR", "M"), &["jump price 20"][..]),
        (xml("0", ""), &["jump price 20", "lost v/size 20"]),
        (xml("13,90 EUR", "L"), &[]),
    ] {
        site.write("shop.xml", body);
        site.run(&["scan", "shop"]).exits(if expected.is_empty() { 0 } else { 3 });
        assert_eq!(held(&site), expected);
    }
}

#[test]
fn a_held_scan_shows_in_windows_lists_and_metrics() {
    let stack = Stack::new();
    let admin = Admin::start(&stack.site);
    stack.send(json!({"op": "put", "feed": {"id": "shop", "url": stack.url("shop"), "shape": "product"}}));
    stack.serve("shop", GOOD.csv());
    stack.scan("shop");
    stack.server.reply("/shop", Reply::ok(Export { price: "1990", ..GOOD }.csv()).header("ETag", "\"bad\""));
    let window = stack.ask(json!({"op": "window", "id": "w"}), "window.finished");
    assert_eq!((&window["outcomes"]["held"], &window["stats"]["updated"]), (&json!(1), &json!(0)));
    assert_eq!(stack.scan("shop")["outcome"], "held");

    let told = of_type(&stack.messages(), "scan.held");
    let sample = json!({"key": "A0", "previous": "19.9", "value": "1990"});
    assert_eq!((told.len(), &told[0]["findings"][0]["samples"][0]), (1, &sample));
    assert_eq!(admin.get("/feeds?status=held")["feeds"][0]["scan_hold"]["findings"], told[0]["findings"]);
    assert_eq!(admin.metric("feedmill_feeds_held"), Some(1.0));
    eventually("both are counted", || {
        admin.metric(r#"feedmill_guard_findings_total{on="jump"}"#) == Some(2.0)
    });
    let page = admin.get("/feeds/shop/held?limit=60");
    let rest = admin.get(&format!("/feeds/shop/held?after={}", text(&page["next"])));
    assert_eq!(
        (&page["version"], &rest["changes"][0]["key"]),
        (&admin.get("/feeds/shop")["version"], &json!("A60"))
    );

    // An approval needs no download.
    stack.server.reply("/shop", Reply::status(503));
    admin.call("POST", "/feeds/shop/approve", r#"{"request":"go"}"#).is(202);
    assert_eq!(stack.expect(json!({"type": "scan.finished", "request": "go"}))["stats"]["updated"], 100);
    stack.expect(json!({"type": "scan.cleared", "cause": "approved"}));
    stack.assert_rebuilds("shop", 100);
}
