//! Exports that are whole but wrong: what is held, what passes, and how a hold ends.

use std::collections::BTreeSet;
use std::ops::Range;

use fastrand::Rng;
use feedmill_testkit::Reply;
use serde_json::{Value, json};

use crate::app::{changes, of_type, rebuild};
use crate::harness::{POSTGRES, Ran, Site, eventually, fetch_table, sink_table, text};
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
        (Export { currency: "USD", ..GOOD }, "change currency 100", "A0  EUR → USD"),
        (Export { stock: 0, ..GOOD }, "change availability 100", "A0  in_stock → out_of_stock"),
        (Export { prefix: "B", ..GOOD }, "replaced keys 100", "A0 → B0"),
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
    assert_eq!(held(&site), ["change availability 100", "shrink keys 100"]);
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
fn an_approval_covers_only_what_was_held() {
    let site = shop(&GOOD, &[]);
    let cents = Export { price: "1990", ..GOOD };
    scan(&site, &cents).exits(3);
    let version = site.status("shop")["version"].to_string();
    // The download that follows the approval has another fault too.
    site.write("shop.csv", Export { stock: 0, ..cents.clone() }.csv());
    assert_eq!(site.run(&["approve", "shop"]).exits(3).stdout, "");
    assert_eq!(held(&site), ["jump price 100", "change availability 100"]);
    assert_eq!(site.run(&["approve", "shop", "--version", &version]).exits(3).stdout, "");
    // An approval of prices leaves a collapse to the removal guard.
    site.write("shop.csv", Export { keys: 0..60, ..cents }.csv());
    let sent = site.run(&["approve", "shop"]).exits(3).lines();
    assert!(sent.len() == 60 && sent.iter().all(|change| change["op"] == "updated"));
    assert_eq!((held(&site), &site.status("shop")["hold"]["keys"]), (vec![], &json!(40)));
}

#[test]
fn approving_new_ids_sends_their_removals_but_not_those_that_nobody_saw() {
    let site = shop(&GOOD, &[]);
    scan(&site, &Export { prefix: "B", ..GOOD }).exits(3);
    assert_eq!(site.ok(&["approve", "shop"]).len(), 200);

    let site = shop(&GOOD, &["--guards", r#"{"on":"replaced"}"#]);
    scan(&site, &Export { keys: 30..130, ..GOOD }).exits(3);
    site.write("shop.csv", Export { keys: 95..130, ..GOOD }.csv());
    assert_eq!(site.run(&["approve", "shop"]).exits(3).lines().len(), 30);
    assert_eq!(site.status("shop")["hold"]["keys"], 95);
}

#[test]
fn time_releases_only_what_has_a_hold_for_and_is_not_rejected() {
    let guards = r#"[{"on":"jump","field":"price","hold_for":"1ms"},{"on":"change","field":"currency"}]"#;
    let site = shop(&GOOD, &["--guards", guards, "--hold-for", "1ms"]);
    let cents = Export { price: "1990", ..GOOD };
    for _ in 0..2 {
        scan(&site, &Export { currency: "USD", ..cents.clone() }).exits(3);
    }
    assert_eq!(scan(&site, &cents).exits(0).lines().len(), 100);

    for (wrong, hold) in [(GOOD, "scan_hold"), (Export { keys: 0..50, ..cents.clone() }, "hold")] {
        scan(&site, &wrong).exits(3);
        assert!(site.status("shop")[hold]["release_at"].is_string());
        site.ok(&["reject", "shop"]);
        assert_eq!(scan(&site, &wrong).exits(3).stdout, "");
        assert!(site.status("shop")[hold]["release_at"].is_null());
    }
    // One key that returns does not undo the rejection.
    assert_eq!(scan(&site, &Export { keys: 0..51, ..cents }).exits(3).stdout, "");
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
fn a_held_scan_keeps_no_validators_and_shows_in_windows_lists_and_metrics() {
    let stack = Stack::new();
    let admin = Admin::start(&stack.site);
    stack.send(json!({"op": "put", "feed": {"id": "shop", "url": stack.url("shop"), "shape": "product"}}));
    stack.serve("shop", GOOD.csv());
    stack.scan("shop");
    stack.server.reply("/shop", Reply::ok(Export { price: "1990", ..GOOD }.csv()).header("ETag", "\"bad\""));
    let window = stack.ask(json!({"op": "window", "id": "w"}), "window.finished");
    assert_eq!((&window["outcomes"]["held"], &window["stats"]["updated"]), (&json!(1), &json!(0)));
    assert_eq!(stack.scan("shop")["outcome"], "held");
    assert_eq!(stack.server.requests_to("/shop").pop().unwrap().header("if-none-match"), None);

    let told = of_type(&stack.messages(), "scan.held");
    let sample = json!({"key": "A0", "previous": "19.9", "value": "1990"});
    assert_eq!((told.len(), &told[0]["findings"][0]["samples"][0]), (1, &sample));
    assert_eq!(admin.get("/feeds?status=held")["feeds"][0]["scan_hold"]["findings"], told[0]["findings"]);
    assert_eq!(admin.metric("feedmill_feeds_held"), Some(1.0));
    eventually("both are counted", || {
        admin.metric(r#"feedmill_guard_findings_total{on="jump"}"#) == Some(2.0)
    });

    // A failed download does not use the approval up.
    stack.server.reply("/shop", Reply::status(503));
    admin.call("POST", "/feeds/shop/approve", r#"{"request":"go"}"#).is(202);
    assert_eq!(stack.expect(json!({"type": "scan.failed", "request": "go"}))["http_status"], 503);
    stack.serve("shop", Export { price: "1990", ..GOOD }.csv());
    assert_eq!(stack.scan("shop")["stats"]["updated"], 100);
    stack.expect(json!({"type": "scan.cleared", "cause": "approved"}));
}

#[test]
fn random_exports_and_commands_follow_a_plain_model_on_sqlite() {
    follow_model("state.db", 1);
}

#[test]
fn random_exports_and_commands_follow_a_plain_model_on_postgres() {
    follow_model(&POSTGRES.create_database(), 2);
}

/// What the default guards must find between two exports of the same size.
fn model_findings(told: &Export, served: &Export) -> BTreeSet<&'static str> {
    if told.prefix != served.prefix {
        return ["replaced"].into();
    }
    let is_sold_out = told.stock > 0 && served.stock == 0;
    [("jump", told.price != served.price), ("change", is_sold_out)]
        .into_iter()
        .filter_map(|(on, trips)| trips.then_some(on))
        .collect()
}

fn follow_model(database: &str, seed: u64) {
    let (stack, mut rng) = (Stack::new(), Rng::with_seed(seed));
    let tables = fetch_table(&stack.server) + &sink_table(&stack.redis);
    stack.site.config(format!(
        "database = '{database}'\n[defaults]\nevery = 'never'\nmax_removed = '100%'\n{tables}"
    ));
    let mut daemon = stack.site.daemon();
    stack.send(json!({"op": "put", "feed": {"id": "shop", "url": stack.url("shop"), "shape": "product"}}));
    stack.serve("shop", GOOD.csv());
    stack.scan("shop");
    let (mut told, mut held, mut is_guarded, mut causes) = (GOOD, BTreeSet::new(), true, BTreeSet::new());
    for step in 0..80 {
        let served = Export {
            prefix: if rng.u8(..8) == 0 { ["A", "B"][usize::from(told.prefix == "A")] } else { told.prefix },
            price: if rng.u8(..3) == 0 { "1990" } else { "19.90" },
            stock: rng.u32(..4),
            ..GOOD
        };
        stack.serve("shop", served.csv());
        let known = stack.messages().len();
        let mut approved = BTreeSet::new();
        match rng.u8(..10) {
            0 => {
                is_guarded = !is_guarded || rng.bool();
                let guards = if is_guarded { Value::Null } else { json!([]) };
                stack.send(
                    json!({"op": "patch", "feed": "shop", "set": {"guards": guards, "meta": {"step": step}}}),
                );
            }
            1 => drop(stack.ask(json!({"op": "resync", "feed": "shop"}), "changes")),
            2 => {
                daemon.stop();
                daemon = stack.site.daemon();
            }
            3..7 => approved = held.clone(),
            _ => {}
        }
        let op = if approved.is_empty() { "scan" } else { "approve" };
        let outcome = stack.ask(json!({"op": op, "feed": "shop"}), "scan.finished")["outcome"].clone();

        let found = if is_guarded { model_findings(&told, &served) } else { BTreeSet::new() };
        let is_held = !found.is_subset(&approved);
        let expected = match (is_held, held.is_empty()) {
            (true, _) => (found != held).then_some("scan.held"),
            (false, false) => Some(if found.is_empty() { "recovered" } else { "approved" }),
            (false, true) => None,
        };
        let messages = stack.messages();
        let of_holds =
            messages[known..].iter().filter(|it| it["type"] == "scan.held" || it["type"] == "scan.cleared");
        let sent: Vec<_> = of_holds.map(|it| text(it.get("cause").unwrap_or(&it["type"]))).collect();
        assert_eq!(
            (sent, outcome == "held"),
            (Vec::from_iter(expected.map(String::from)), is_held),
            "step {step}"
        );
        causes.extend(expected);
        (told, held) = if is_held { (told, found) } else { (served, BTreeSet::new()) };
        let records = rebuild(&messages, "shop");
        let first = &records[&format!("{}0", told.prefix)];
        assert_eq!(records.len(), 100);
        assert_eq!(text(&first["quantity"]), told.stock.to_string(), "step {step}");
        assert_eq!(first["price"] == "1990", told.price == "1990", "step {step}");
    }
    assert!(causes.len() == 3 && changes(&stack.messages(), "shop").count() > 1000);
    stack.assert_rebuilds("shop", 100);
}
