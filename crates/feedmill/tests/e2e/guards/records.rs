//! Holds of single records, and rows that say nothing sure about their record.

use super::*;

/// The good export, with these rows in place of the first ones.
fn with_rows(site: &Site, rows: &[&str]) -> Ran {
    let rest = Export { keys: rows.len() as u32..100, ..GOOD }.csv();
    let (header, rest) = rest.split_once('\n').unwrap();
    site.write("shop.csv", format!("{header}\n{}\n{rest}", rows.join("\n")));
    site.run(&["scan", "shop"])
}

fn ops(changes: &[Value]) -> Vec<String> {
    changes.iter().map(|it| format!("{} {}", text(&it["op"]), text(&it["key"]))).collect()
}

#[test]
fn one_wild_price_is_held_and_the_rest_is_sent() {
    let site = shop(&GOOD, &[]);
    let rows = ["A0,Item 0,1990,,EUR,5", "A1,Item 1,0.19,,EUR,5", "A2,Item 2,18,,EUR,5"];
    assert_eq!(ops(&with_rows(&site, &rows).exits(0).lines()), ["updated A2"]);
    let status = site.status("shop");
    assert_eq!((&status["status"], &status["record_hold"]["sample"]), (&json!("ok"), &json!(["A0", "A1"])));
    assert!(site.run(&["held", "shop", "-o", "text"]).stdout.contains("[jump price]"));

    site.ok(&["reject", "shop", "--key", "A1"]);
    assert_eq!(ops(&site.ok(&["approve", "shop", "--key", "A0"])), ["updated A0"]);
    assert_eq!(with_rows(&site, &rows).exits(0).stdout, "");
    assert_eq!(site.status("shop")["record_hold"]["release_at"], Value::Null);
    // The correction of an approved price needs no approval, and that of a held one is no change.
    assert_eq!(ops(&scan(&site, &GOOD).exits(0).lines()), ["updated A0", "updated A2"]);
    assert_eq!(site.ok(&["held", "shop"]), [] as [Value; 0]);
}

#[test]
fn a_row_that_cannot_be_read_leaves_its_record_until_hold_for_has_passed() {
    for row in ["A0,Item 0,ask us,,EUR,5", "A0,,,,,"] {
        let site = shop(&GOOD, &["--hold-for", "1ms"]);
        assert_eq!(with_rows(&site, &[row]).exits(0).stdout, "");
        assert_eq!(site.ok(&["held", "shop"])[0]["finding"]["on"], "unreadable");
        assert_eq!(scan(&site, &GOOD).exits(0).stdout, "");
        with_rows(&site, &[row]).exits(0);
        assert_eq!(ops(&with_rows(&site, &[row]).exits(0).lines()), ["removed A0"]);
    }
}

#[test]
fn headings_and_duplicates_that_swap_places_are_no_change() {
    let site = Site::new();
    site.write("old.csv", "sku,name,price\nPumps,,\nA,Small,1\nB,Large,2\nB,Larger,3\n");
    site.write("shop.csv", "sku,name,price\nPumps,,\nA,Small,1\nB,Large,2\nB,Larger,3\n");
    assert_eq!(ops(&site.ok(&["scan", "shop.csv", "--id", "shop", "--key", "sku"])), ["added A", "added B"]);
    site.write("shop.csv", "sku,name,price\nValves,,\nB,Larger,3\nB,Large,2\nA,Small,1\n");
    assert_eq!(site.run(&["scan", "shop"]).exits(0).stdout, "");
    assert_eq!(site.run(&["diff", "old.csv", "shop.csv", "--key", "sku"]).exits(0).stdout, "");
}

#[test]
fn a_held_delta_stays_until_it_is_decided_or_superseded() {
    let site = shop(&GOOD, &["--mode", "partial"]);
    scan(&site, &Export { keys: 0..8, price: "99", ..GOOD }).exits(3);
    let later = scan(&site, &Export { keys: 6..12, price: "18", ..GOOD }).exits(3).lines();
    assert_eq!((later.len(), site.ok(&["held", "shop"]).len()), (6, 6));
    site.ok(&["reject", "shop", "--key", "A0"]);
    assert_eq!(
        ops(&site.ok(&["approve", "shop"])),
        (1..6).map(|key| format!("updated A{key}")).collect::<Vec<_>>()
    );
    let prices = ["A0", "A1", "A6"].map(|key| site.export("shop")[key]["price"].clone());
    assert_eq!(
        (prices, &site.status("shop")["status"]),
        (["19.9", "99", "18"].map(Value::from), &json!("ok"))
    );
}
