//! The controls for the key, the pages, the filter and the mapping, with which nobody types JSON.

use super::*;
use crate::harness::eventually;

fn options(label: &str) -> String {
    format!("[...document.querySelector('[aria-label=\"{label}\"]').options].map((it) => it.text)")
}

#[test]
fn what_is_sold_out_or_cheap_is_left_out_and_a_sale_price_counts() {
    let mut console = Console::new("");
    let row = |no: u32| {
        let (sale, stock) =
            (if no == 1 { "3" } else { "" }, if no.is_multiple_of(4) { "sold out" } else { "in stock" });
        format!(
            "P{no},Stool {no},{},{sale},{stock},{}\n",
            if no > 93 { "4.50" } else { "20" },
            ["Acme", "Birch"][no as usize % 2]
        )
    };
    let table =
        format!("id,title,price,sale_price,availability,brand\n{}", String::from_iter((0..100).map(row)));
    let browser = console.preview("shop", table);
    browser.activate("Use the product shape");
    browser.sees("Product mapping");
    browser.tick("Leave out what is sold out");
    browser.fill("Leave out what costs less than", "5");
    browser.press("Enter");
    browser.gives(STATE, "It keeps 69 of 100 records.");

    browser.activate("Add a condition");
    browser.activate("Preview");
    browser.sees("choose a field for each condition, or remove it");
    browser.fill("Condition 3: field", "brand");
    browser.fill("Condition 3: value", "acme");
    browser.activate("Add the feed");
    browser.sees("Last good scan");
    let filter = json!({"availability": {"not": "out_of_stock"}, "sale_price": {"not": {"lt": 5}}, "price": {"gte": 5}, "brand": "acme"});
    assert_eq!(console.own("shop")["where"], filter);

    // The stored filter comes back as the same controls.
    let browser = console.open_feed("shop", "?tab=settings");
    browser.gives("[...document.querySelectorAll('[aria-label=where] .tick input')].map((it) => it.checked || it.value)", json!([true, "5"]));
}

#[test]
fn a_filter_that_can_never_be_met_is_refused_in_every_interface() {
    let console = Console::new("");
    console.site.write("shop.csv", products(0..2, |_| "5".into()));
    for (filter, meant) in [
        (json!({"price": ">= 5"}), "gte = 5"),
        (json!({"availability": {"not": "sold out"}}), "out_of_stock"),
    ] {
        let settings = json!({"url": console.server.url("/shop"), "shape": "product", "where": filter});
        let refused = console.admin.call("PUT", "/feeds/shop", &settings.to_string());
        refused.fails(400, "bad_setting");
        assert!(refused.body.contains(meant), "{}", refused.body);
        let ran =
            console.site.run(&["inspect", "shop.csv", "--shape", "product", "--where", &filter.to_string()]);
        let stderr = ran.fails("bad_setting").stderr;
        assert!(stderr.contains(meant) && stderr.contains("flags: --where="), "{stderr}");
    }
}

#[test]
fn a_feeds_own_filter_is_said_to_replace_its_profiles() {
    let mut console = Console::new("[profiles.shops]\nshape = 'product'\nwhere = { price = { gte = 5 } }\n");
    console.add("shop", Reply::ok(products(0..8, |no| (no + 1).to_string())), json!({"profile": "shops"}));
    let browser = console.open_feed("shop", "?tab=settings");
    browser.tick("Leave out what is sold out");
    browser.sees("from profile shops. It does not apply, since this feed’s own replaces it.");
    browser.activate("Start from this filter");
    browser.tick("Leave out what is sold out");
    browser.activate("Preview");
    browser.until(&format!("{STATE}.startsWith('It keeps 3 of 8 records.')"));
}

#[test]
fn a_key_of_two_parts_is_chosen_from_the_shops_fields_and_rows() {
    let mut console = Console::new("");
    let row = |no: u32| format!("Ding {},{},{no}.50\n", no / 2, ["Berlin", "Bonn"][no as usize % 2]);
    let browser = console.preview("shop", format!("Ding,Ort,Preis\n{}", String::from_iter((0..6).map(row))));
    browser.until("/Ort\\s+Berlin\\s+Bonn\\s+Berlin/.test(document.body.innerText)");
    browser.fill("key", "Ding");
    browser.activate("Add a part to the key");
    browser.until(&format!("{}.includes('Ort — Berlin, Bonn')", options("key, field 2")));
    browser.fill("key, field 2", "Ort");
    browser.activate("Add the feed");
    console.admin.wait_for("shop", "/records", 6);
    assert!(console.site.export("shop").contains_key("Ding 2|Bonn"));
}

#[test]
fn a_nested_price_in_cents_is_chosen_by_its_values_and_a_former_price_is_named() {
    let mut console = Console::new("");
    let product = |no: u32| json!({"id": no, "name": "Lamp", "price": "15", "old_price": "20", "extra": {"x": 1290 + no}});
    let browser = console.preview("shop", Value::from_iter((0..3).map(product)).to_string());
    browser.activate("Use the product shape");
    browser
        .until(&format!("{}[0] == 'automatic: old_price if higher, else price'", options("Source of price")));
    browser.until(&format!(
        "{}[0] == 'automatic: price while below old_price'",
        options("Source of sale_price")
    ));
    browser.until(&format!("{}.includes('extra/x — 1290, 1291, 1292')", options("Source of price")));
    browser.fill("Source of price", "extra/x");
    browser.tick("The price is in cents");
    browser.activate("Add the feed");
    console.admin.wait_for("shop", "/records", 3);
    assert_eq!(console.site.export("shop")["1"]["price"], "12.91");
}

#[test]
fn pages_by_offset_or_by_cursor_headers_and_guards_have_controls() {
    let mut console = Console::new("");
    console.server.handle("/api", |request| {
        let from = request.target.split_once('=').map_or(0, |(_, from)| from.parse().unwrap());
        let items = Value::from_iter((from..5.min(from + 2)).map(|id| json!({"id": id, "cost": 5})));
        let page = json!({"items": items, "onward": (from < 4).then(|| (from + 2).to_string())});
        if request.header("x-key") == Some("sesame") {
            Reply::ok(page.to_string())
        } else {
            Reply::status(403)
        }
    });
    let url = console.server.url("/api");
    let browser = console.open("add");
    browser.fill("url", &url);
    for setting in ["headers", "guards"] {
        browser.fill("Another setting", setting);
        browser.activate("Show it");
    }
    browser.activate("Add a guard");
    browser.fill("Guard 1: field", "cost");
    browser.fill("Guard 1: scope", "hold only");
    browser.activate("Add a header");
    browser.fill("Name of header 1", "X-Key");
    browser.fill("Value of header 1", "sesame");
    browser.fill("pages", "count records");
    browser.fill("Records on a page", "2");
    browser.press("Enter");
    browser.gives(STATE, "It has 5 records.");
    browser.fill("pages", "pass on");
    browser.fill("Where the cursor is", "onward");
    browser.fill("id", "api");
    browser.activate("Add the feed");
    eventually("it is added", || console.admin.call("GET", "/feeds/api", "").json()["records"] == 5);
    let own = console.own("api");
    assert_eq!(own["pages"], json!({"cursor": "onward", "param": "cursor"}));
    assert_eq!(own["guards"], json!([{"on": "jump", "field": ["cost"], "hold": "record"}]));
}
