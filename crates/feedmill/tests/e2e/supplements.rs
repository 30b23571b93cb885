//! Feeds that add to the records of another.

use feedmill_testkit::Reply;
use serde_json::{Value, json};

use crate::app::{changes, of_type, rebuild};
use crate::harness::{Site, eventually};
use crate::shop::{CATALOGUE, Shop, rows};

const STOCK: [&str; 2] = ["quantity", "availability"];
const OWN_STOCK: [&str; 4] = ["A1 5 in_stock", "A2 2 in_stock", "A3 9 in_stock", "A4 0 out_of_stock"];

fn with_stock(body: &str, mut settings: Value) -> Shop {
    let shop = Shop::open();
    settings["primary"] = "shop".into();
    shop.add("stock", body, settings);
    shop
}

#[test]
fn stock_is_sent_as_the_primarys_and_sets_the_availability() {
    let shop = with_stock("sku,stock\nA1,0\nA4,3\n", json!({}));
    assert_eq!(
        shop.table_of(&STOCK),
        ["A1 0 out_of_stock", "A2 2 in_stock", "A3 9 in_stock", "A4 3 in_stock"]
    );
    assert_eq!(shop.causes(), ["-", "supplement"]);
    assert_eq!((changes(&shop.messages(), "stock").count(), shop.downloads("shop")), (0, 1));

    // The supplement covers this change, so the app hears of it only when the row is dropped.
    shop.publish("shop", &CATALOGUE.replace("39.90,5", "39.90,4"));
    assert_eq!(shop.causes().len(), 2);
    shop.publish("stock", "sku,stock\nA4,3\n");
    assert_eq!(shop.table_of(&STOCK)[0], "A1 4 in_stock");
}

#[test]
fn a_count_alone_leaves_a_preorder_and_ends_a_wait_for_stock() {
    let shop = Shop::empty();
    let products =
        "A1,Stool,9,4,preorder\nA2,Table,9,4,backorder\nA3,Lamp,9,0,backorder\nA4,Rug,9,4,preorder\n";
    shop.add("shop", &format!("id,title,price,quantity,availability\n{products}"), json!({}));
    shop.add("stock", "id,quantity\nA1,7\nA2,7\nA3,7\n", json!({"primary": "shop"}));
    shop.add("stated", "id,quantity,availability\nA4,7,in stock\n", json!({"primary": "shop"}));
    assert_eq!(
        shop.table_of(&["availability"]),
        ["A1 preorder", "A2 backorder", "A3 in_stock", "A4 in_stock"]
    );
}

#[test]
fn a_price_ends_a_sale_that_is_not_lower() {
    let shop = Shop::open();
    shop.add("prices", "id,price\nA1,39.90\nA3,18\n", json!({"primary": "shop"}));
    assert_eq!(shop.table_of(&["price", "sale_price"]), ["A1 39.9 -", "A2 120 -", "A3 18 15", "A4 20 -"]);
    shop.publish("prices", "id,price\nA1,45\nA3,12\n");
    assert_eq!(shop.table_of(&["price", "sale_price"]), ["A1 45 39.9", "A2 120 -", "A3 12 -", "A4 20 -"]);
}

#[test]
fn a_join_by_barcode_reports_rows_without_exactly_one_product_and_keeps_them() {
    let stock = "ean,stock\n4006381330015,1\n4006381330039,6\n4006381330053,8\n";
    let shop = with_stock(stock, json!({"join": "gtin"}));
    assert_eq!(shop.table_of(&["quantity"]), ["A1 1", "A2 2", "A3 9", "A4 0"]);
    for feed in ["shop", "stock"] {
        let mut problems = rows(&shop.site.ok(&["problems", feed]), &["code", "key", "field"]);
        problems.sort();
        assert_eq!(problems, ["ambiguous_key 4006381330039 gtin", "unmatched_key 4006381330053 gtin"]);
        let counts = &shop.admin.get(&format!("/feeds/{feed}/problems"))["counts"];
        assert_eq!(*counts, json!({"ambiguous_key": 1, "unmatched_key": 1}));
    }

    shop.publish("shop", &CATALOGUE.replace("0,4006381330039", "0,4006381330053"));
    assert_eq!(shop.table_of(&["quantity"]), ["A1 1", "A2 2", "A3 6", "A4 8"]);
    assert_eq!(shop.admin.get("/feeds/stock/problems")["problems"], json!([]));
    assert_eq!(shop.downloads("stock"), 1);
}

#[test]
fn a_partial_supplement_keeps_the_rows_that_it_does_not_repeat() {
    let shop = with_stock("sku,stock\nA1,1\nA2,7\n", json!({"mode": "partial"}));
    shop.publish("stock", "sku,stock\nA2,6\nA3,0\n");
    assert_eq!(shop.table_of(&["quantity"]), ["A1 1", "A2 6", "A3 0", "A4 0"]);
}

#[test]
fn the_primarys_filter_sees_the_merged_record() {
    let shop = Shop::empty();
    shop.add("shop", CATALOGUE, json!({"where": {"availability": {"not": "out_of_stock"}}}));
    assert_eq!(shop.table_of(&["quantity"]), ["A1 5", "A2 2", "A3 9"]);
    shop.add("stock", "sku,stock\nA1,0\nA4,3\n", json!({"primary": "shop"}));
    assert_eq!(shop.table_of(&["quantity"]), ["A2 2", "A3 9", "A4 3"]);
}

#[test]
fn a_failing_supplement_keeps_its_values_but_yields_to_later_ones() {
    let shop = with_stock("sku,stock\nA1,1\nA2,7\n", json!({}));
    shop.server.reply("/stock", Reply::status(500));
    shop.ask(json!({"op": "scan", "feed": "stock"}), "scan.failed");
    shop.publish("shop", &CATALOGUE.replace("39.90,5", "39.90,4"));
    assert_eq!(shop.table_of(&["quantity"])[..2], ["A1 4", "A2 7"]);
    shop.publish("stock", "sku,stock\nA1,1\nA2,7\n");
    assert_eq!(shop.table_of(&["quantity"])[..2], ["A1 1", "A2 7"]);
}

#[test]
fn a_wrong_supplement_is_refused_everywhere_and_changes_nothing() {
    let shop = with_stock("sku,stock\nA1,0\nA4,3\n", json!({}));
    shop.add("other", CATALOGUE, json!({}));
    let state = || (shop.records("shop"), shop.admin.get("/audit"), shop.site.ok(&["status"]).len());
    let before = state();
    for (id, settings, cause) in [
        ("new", json!({"primary": "shpo", "shape": "product"}), "no feed has the id `shpo`"),
        ("new", json!({"primary": "stock", "shape": "product"}), "stock is a supplement itself"),
        ("shop", json!({"primary": "other", "shape": "product"}), "shop is the primary of stock"),
        ("other", json!({"primary": "other", "shape": "product"}), "cannot supplement itself"),
        ("new", json!({"primary": "shop"}), "shop has the product shape"),
        ("stock", json!({"primary": "shop", "shape": "product", "join": "gtn"}), "no field `gtn`"),
        ("new", json!({"join": "gtin"}), "only a supplement has it"),
    ] {
        let flag = |(name, value): (&String, &Value)| format!("--{name}={}", value.as_str().unwrap());
        let flags = Vec::from_iter(settings.as_object().unwrap().iter().map(flag)).join(" ");
        let said = shop.cli(&format!("feeds add {id} {} {flags}", shop.url(id))).fails("bad_setting").stderr;
        assert!(said.contains(cause), "{said}");
        let mut feed = settings;
        (feed["id"], feed["url"]) = (id.into(), shop.url(id).into());
        shop.admin.call("PUT", &format!("/feeds/{id}"), &feed.to_string()).fails(400, "bad_setting");
        assert_eq!(shop.ask(json!({"op": "put", "feed": feed}), "command.rejected")["code"], "bad_setting");
    }
    assert_eq!(state(), before);
}

#[test]
fn removing_a_supplement_restores_the_primarys_values() {
    let shop = Shop::open();
    let removals: [&dyn Fn(); 4] = [
        &|| drop(shop.cli("feeds remove stock").exits(0)),
        &|| drop(shop.cli("feeds remove stock --send-removals").exits(0)),
        &|| drop(shop.ask(json!({"op": "remove", "feed": "stock"}), "feed.removed")),
        &|| drop(shop.admin.call("DELETE", "/feeds/stock", "").is(200)),
    ];
    for remove in removals {
        shop.add("stock", "sku,stock\nA1,0\nA4,3\n", json!({"primary": "shop"}));
        assert_ne!(shop.table_of(&STOCK), OWN_STOCK);
        remove();
        eventually("it is gone", || shop.admin.call("GET", "/feeds/stock", "").status == 404);
        assert_eq!(shop.table_of(&STOCK), OWN_STOCK);
    }
    assert_eq!(shop.causes()[1..], ["supplement"; 8]);
    assert_eq!((changes(&shop.messages(), "stock").count(), shop.downloads("shop")), (0, 1));
}

#[test]
fn a_primary_takes_its_supplements_and_their_stats_with_it() {
    let shop = Shop::empty();
    let hashes = || shop.redis.query::<Vec<String>>(&["KEYS", "feedmill:feed:*"]).len();
    let removals: [&dyn Fn(); 5] = [
        &|| assert_eq!(shop.cli("feeds remove shop").exits(0).stderr, "removed shop, stock\n"),
        &|| drop(shop.cli("feeds remove shop --send-removals").exits(0)),
        &|| shop.send(json!({"op": "remove", "feed": "shop"})),
        &|| shop.send(json!({"op": "remove", "feed": "shop", "send_removals": true})),
        &|| drop(shop.admin.call("DELETE", "/feeds/shop", "").is(200)),
    ];
    for (round, remove) in removals.into_iter().enumerate() {
        shop.add("shop", CATALOGUE, json!({}));
        assert_eq!(shop.table_of(&STOCK), OWN_STOCK);
        shop.add("stock", "sku,stock\nA1,0\nA4,3\n", json!({"primary": "shop"}));
        eventually("both have stats", || hashes() == 2);
        remove();
        eventually("both are removed", || of_type(&shop.messages(), "feed.removed").len() == 2 * round + 2);
        assert_eq!(shop.admin.get("/feeds")["feeds"], json!([]));
        eventually("their stats are gone", || hashes() == 0);
    }
}

#[test]
fn several_feeds_are_removed_with_their_records_in_any_order() {
    for feeds in ["shop stock other", "stock other shop", "other shop"] {
        let shop = with_stock("sku,stock\nA1,0\nA4,3\n", json!({}));
        shop.add("other", CATALOGUE, json!({}));
        shop.cli(&format!("feeds remove {feeds} typo --send-removals")).fails("unknown_feed");
        assert_eq!(shop.records("shop").len(), 4);
        shop.cli(&format!("feeds remove {feeds} --send-removals")).exits(0);
        eventually("all are removed", || of_type(&shop.messages(), "feed.removed").len() == 3);
        let messages = shop.messages();
        assert!(rebuild(&messages, "shop").is_empty() && rebuild(&messages, "other").is_empty(), "{feeds}");
        assert_eq!(changes(&messages, "stock").count(), 0);
    }
}

#[test]
fn without_a_daemon_the_commands_merge_and_say_where_changes_went() {
    let site = Site::new();
    let cli = |line: &str| site.run(&Vec::from_iter(line.split(' '))).exits(0);
    site.write("shop.csv", CATALOGUE);
    site.write("stock.csv", "sku,stock\nA1,0\nA4,3\n");
    let add = || {
        cli("feeds add shop shop.csv --shape product");
        cli("feeds add stock stock.csv --shape product --primary shop");
    };
    // A primary that was never scanned is deleted at once, before the turn of its supplement.
    add();
    assert!(cli("scan stock").lines().is_empty());
    cli("feeds remove shop stock --send-removals");
    assert!(cli("status").lines().is_empty());

    add();
    cli("scan shop");
    assert_eq!(rows(&cli("scan stock").lines(), &["op", "key"]), ["updated A1", "updated A4"]);
    let removed = cli("feeds remove stock --send-removals");
    assert_eq!(rows(&removed.lines(), &["op", "key"]), ["updated A1", "updated A4"]);
    assert!(removed.stderr.contains("stock: 2 removed, passed to shop"), "{removed:?}");
}

#[test]
fn after_a_rekey_the_supplements_match_the_new_keys() {
    let shop = with_stock("ean,stock\n4006381330015,1\n4006381330022,7\n", json!({"join": "gtin"}));
    shop.add("prices", "id,price\nA1,45\nN2,99\n", json!({"primary": "shop"}));
    shop.cli("feeds set shop --key sku").fails("rekey_required");
    shop.serve("shop", CATALOGUE.replace("id,", "sku,").replace("\nA", "\nN"));
    shop.cli("feeds set shop --key sku --rekey").exits(0);
    shop.scan("shop");
    assert_eq!(shop.table_of(&["price", "quantity"]), ["N1 49 1", "N2 99 7", "N3 20 9", "N4 20 0"]);
    assert_eq!(of_type(&shop.messages(), "changes").pop().unwrap()["reason"], "first");
    assert_eq!(rows(&shop.site.ok(&["problems", "prices"]), &["code", "key"]), ["unmatched_key A1"]);
}
