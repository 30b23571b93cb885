//! The page of one product, supplements and uploads.

use super::*;
use crate::shop::{CATALOGUE, moment};

const RECORD: &str = "document.querySelector('.record').innerText";

fn shows(browser: &mut Browser, pattern: &str) {
    browser.until(&format!("/{pattern}/s.test({RECORD})"));
}

/// Adds a stock file, corrects a price, hides the product, and ends that.
pub(super) fn supplement_and_correct(console: &mut Console) {
    console.add("shop", Reply::ok(CATALOGUE), json!({"shape": "product"}));
    console.server.put("/stock", "gtin,quantity\n4006381330022,0\n");
    let url = console.server.url("/stock");
    let browser = console.open_feed("shop", "");
    browser.activate("Add a supplement");
    browser.fill("url", &url);
    browser.fill("join", "gtin");
    browser.activate("Add the supplement");
    browser.sees("A supplement of shop");

    let browser = console.open_feed("shop", "?key=A2");
    shows(browser, r"availability\s+out_of_stock\s+shop-stock; the main file has in_stock");
    shows(browser, r"title\s+Café table\s+the main file");
    browser.fill("New value", "free");
    browser.press("Enter");
    browser.sees("give a number above 0");
    browser.fill("New value", "99,50");
    browser.fill("Note", "agreed by phone");
    browser.press("Enter");
    shows(browser, r"price\s+99.5\s+a correction; the main file has 120");
    browser.sees("from 99.5 to 120");
    browser.until(
        "/updated by a correction\\s+price 120 → 99.5.*by a supplement/s.test(document.body.innerText)",
    );

    browser.activate("Hide it");
    browser.agree("Hide");
    shows(browser, "It is hidden by a correction.");
    assert!(!console.site.export("shop").contains_key("A2"));
    let browser = console.open_feed("shop", "?tab=records");
    browser.sees("agreed by phone");
    browser.activate("A2");
    browser.activate("End the correction");
    shows(browser, r"as the app has it.*price\s+120\s");
}

#[test]
fn a_product_says_where_each_value_comes_from_and_is_corrected_there() {
    supplement_and_correct(&mut Console::new(""));
}

#[test]
fn a_product_that_the_app_lacks_says_why_and_keeps_its_last_values() {
    let mut console = Console::new("");
    let settings = json!({"shape": "product", "where": {"availability": {"not": "out_of_stock"}}});
    console.add("shop", Reply::ok(products(1..40, |_| "20".into())), settings);
    let before = moment();
    let prices = |no| ["20", "20", "0", "2000"].get(no as usize).copied().unwrap_or("20").to_owned();
    console.scan(
        "shop",
        Reply::ok(products(2..41, prices).replace("stool 5,20,in stock", "stool 5,20,sold out")),
    );
    for (key, pattern) in [
        ("P1", r"its last values.*since the feed no longer listed it.*price\s+20"),
        ("P2", r"lacks a value that it needs.*\(price: 0\).*price\s+20"),
        ("P5", r"the filter leaves it out.*price\s+20"),
        ("P8", "the filter leaves it out"),
        ("P99", "The feed does not list this key."),
    ] {
        shows(console.open_feed("shop", &format!("?key={key}")), pattern);
    }
    let browser = console.open_feed("shop", "?key=P3");
    browser.until("/A change is held.*price 20 → 2000\\s+price jumped/s.test(document.body.innerText)");
    browser.until("/added by the first scan\\s+price 20/.test(document.body.innerText)");

    let then = "document.querySelector('[data-key=\"At an earlier time\"]').innerText";
    console
        .open_feed("shop", &format!("?key=P1&at={before}"))
        .until(&format!("/title\\s+Oak stool 1/.test({then})"));
    let browser = &mut console.browser;
    browser.eval("at.value = '2020-01-01T10:00'; at.dispatchEvent(new Event('input'))");
    browser.activate("Show");
    browser.until(&format!("{then}.includes('the history of shop starts at')"));
}

/// Adds a feed that is uploaded, and uploads its file.
pub(super) fn upload(console: &mut Console) {
    console.site.write("week 1.csv", CATALOGUE);
    let file = console.site.path("week 1.csv");
    let browser = console.open("add");
    browser.tick("The shop uploads a file");
    browser.fill("id", "small");
    browser.activate("Add the feed");
    browser.choose_file(&file);
    browser.gives(TOAST, "Uploaded week 1.csv: 4 added.");
}

#[test]
fn a_file_is_uploaded_by_an_admin_or_by_the_shop_which_sees_nothing_else() {
    let mut console = Console::new("");
    upload(&mut console);
    let token = crate::access::add_token(&console.site, "owner", &["--role", "upload", "--feed", "small"]);
    console.site.write("week 2.csv", format!("{CATALOGUE}A5,Rug,9,,1,,\nA5,Mat,9,,1,,\n"));
    let browser = &mut console.browser;
    browser.sign_in(&format!("http://{}/#token={token}", console.admin.address), "owner");
    browser.gives("location.hash", "#/upload");
    browser.choose_file(&console.site.path("week 2.csv"));
    browser.gives(TOAST, "Uploaded week 2.csv: 1 added.");
    browser.sees("1 duplicate_key");
    let offered = "[...document.querySelectorAll('nav a, main :is(a, button)')].map((it) => it.checkVisibility() && it.innerText).filter(Boolean)";
    browser.gives(offered, json!(["Download the report", "As CSV"]));
    assert_eq!(browser.accessibility_violations(), json!([]));
}
