//! Records, their changes, and their problems.

use super::*;
use crate::harness::wait_for;

#[test]
fn a_record_is_looked_up_and_its_address_can_be_shared() {
    let mut console = Console::new("");
    console.add(&odd_id(), Reply::ok(catalogue(0..60, "9.90")), json!({"guards": []}));
    console.scan(&odd_id(), Reply::ok(catalogue(0..59, "12345678901234567890.10")));
    let browser = console.open_feed(&odd_id(), "");
    browser.activate("Records");
    browser.sees("P24");
    browser.activate("Next");
    browser.activate("P30");
    browser.gives("document.querySelector('.record h2')?.innerText", format!("{HOSTILE} 30"));

    browser.fill("Find a record", "P59");
    browser.press("Enter");
    browser.activate("P59");
    browser.sees("The app does not have this record. It was removed at");
    browser.tab_to("Find a record");
    browser.paste(&odd_key());
    browser.press("Enter");
    browser.sees("as the app has it");
    let address = browser.eval("location.href");
    let mut other = Browser::open("about:blank");
    other.sign_in(&console.admin.link(), "config");
    other.go("about:blank");
    other.go(address.as_str().unwrap());
    other.gives("document.querySelector('.fields dd')?.innerText", odd_key());
    other.until("/updated\\s+price 9.90 → 12345678901234567890.10\\s.*added/s.test(document.body.innerText)");
}

#[test]
fn a_change_inside_a_field_shows_that_value() {
    let product = |variants: Value, tags: Value, stock: Value| {
        let box_size = json!({"text": "x".repeat(500), "stock": stock});
        Reply::ok(json!([{"id": "A", "variants": variants, "tags": tags, "box": box_size}]).to_string())
    };
    let variant = |id, size| json!({"id": id, "note": "y".repeat(300), "size": size});
    let mut console = Console::new("");
    let first = product(json!([variant(1, "S"), variant(2, "M")]), json!(["a", "b", "c"]), json!(1));
    console.add("shop", first, json!({"key": "id"}));
    console.scan("shop", product(json!([variant(2, "XL"), variant(1, "S")]), json!(["a", "c"]), json!("1")));
    for query in ["", "?key=A"] {
        for line in ["variants[id=2]/size M → XL", "tags[1] b → none", "box/stock 1 → \"1\""] {
            console.open_feed("shop", query).sees(line);
        }
    }
}

#[test]
fn see_all_leads_to_every_change_in_pages() {
    let mut console = Console::new("");
    console.add("shop", Reply::ok(catalogue(1..61, "1")), json!({}));
    let browser = console.open_feed("shop", "");
    browser.activate("See all");
    for page in [1..26, 26..51, 51..61] {
        if page.start > 1 {
            browser.activate("Next");
        }
        browser.gives(KEYS, page.map(|key| format!("P{key}")).collect::<Vec<_>>());
    }
}

#[test]
fn the_problems_are_shown_and_downloaded() {
    let mut console = Console::new("");
    console.add("shop", Reply::ok(catalogue(0..30, "1")), json!({}));
    console.server.reply("/shop", Reply::ok(catalogue(0..31, "1") + &catalogue(1..2, "2")));
    console.browser.download_to(&console.site.path(""));
    let browser = console.open_feed("shop", "");
    browser.activate("Scan now");
    browser.gives(TOAST, "Scanned shop: 1 added.");
    browser.sees("1 duplicate_key");
    browser.activate("As CSV");
    let report = wait_for("the download", || {
        std::fs::read_to_string(console.site.path("shop-problems.csv")).ok().filter(|it| !it.is_empty())
    });
    assert_eq!(report, console.admin.call("GET", "/feeds/shop/problems?format=csv", "").body);
}

#[test]
fn a_record_is_found_by_its_title_its_barcode_or_a_part_of_its_key() {
    let mut console = Console::new("");
    let table =
        "sku,store,title,ean\nA1,berlin,Café lamp,4006381330015\nP1777,bonn,Oak stool,4006381330022\n";
    console.add("shop", Reply::ok(table), json!({"key": ["sku", "store"]}));
    for (typed, key) in
        [("cafe LAMP", "A1|berlin"), ("p1777", "P1777|bonn"), ("A1", "A1|berlin"), ("330022", "P1777|bonn")]
    {
        let browser = console.open_feed("shop", "?tab=records");
        browser.fill("Find a record", typed);
        browser.press("Enter");
        browser.gives(KEYS, json!([key]));
    }
}

#[test]
fn a_search_of_a_long_feed_goes_on_until_it_has_seen_every_record() {
    let mut console = Console::new("");
    let row = |no: u32| format!("{no},{}\n", if no % 1100 == 7 { "Lamp" } else { "Rug" });
    console.add(
        "shop",
        Reply::ok(format!("id,title\n{}", String::from_iter((0..33_000).map(row)))),
        json!({"baseline": true}),
    );
    let keys = |range: Range<u32>| Vec::from_iter(range.map(|no| (1100 * no + 7).to_string()));
    let browser = console.open_feed("shop", "?tab=records&search=lamp");
    browser.gives(KEYS, keys(0..25));
    browser.activate("Next");
    browser.gives(KEYS, keys(25..30));
    assert!(browser.requests().iter().any(|url| url.contains("after=30000-0")));
}

#[test]
fn a_short_value_stays_whole_beside_long_ones() {
    let mut console = Console::new("");
    let long = "Handwoven in small batches ".repeat(7);
    let row = |no| format!("P{no},{long},1299.90,{long},{long}\n");
    console.add(
        "shop",
        Reply::ok(format!("id,title,price,text,note\n{}", String::from_iter((0..3).map(row)))),
        json!({}),
    );
    let lines = "[...document.querySelectorAll('td bdi')].filter((it) => it.innerText == '1299.90').map((it) => it.getClientRects().length)";
    console.open_feed("shop", "?tab=records").gives(lines, json!([1, 1, 1]));
}
