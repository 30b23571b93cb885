//! Every view in light and dark, and on a phone's screen. With `SCREENSHOTS=FOLDER`, each is saved there.

use super::*;

/// The first element that reaches beyond the screen, unless an ancestor cuts it short on purpose.
const OVERFLOW: &str = "document.documentElement.scrollWidth > innerWidth ? 'the page' :
    [...document.querySelectorAll('main :is(table, button, input, select, textarea, a, td, .badge), dialog[open]')]
        .find((it) => it.getBoundingClientRect().right > innerWidth)?.outerHTML.slice(0, 200) ?? null";

#[test]
fn every_view_is_accessible_and_fits_a_phone() {
    let mut console = Console::new(&crate::harness::feed_table("listed", "lost.csv", ""));
    let (id, guards) = (odd_id(), json!([{"on": "jump", "field": "price"}]));
    console.add(
        &id,
        Reply::ok(catalogue(0..60, "19.9")),
        json!({"guards": guards, "password": "p", "username": "u"}),
    );
    console.scan(&id, Reply::ok(catalogue(0..30, "18") + &catalogue(0..1, "1")));
    console.scan(&id, Reply::ok(catalogue(0..30, "1990") + &catalogue(0..1, "1")));
    console.scan(&id, Reply::status(404));
    console.admin.call("POST", &format!("/feeds/{}/pause", encoded(&id)), "").is(200);
    let title = "Handgefertigter Esstisch aus massiver Wildeiche mit Baumkante und schwarzem Stahlgestell 220 × 100 cm Nr.";
    let shop = |price: &dyn Fn(u32) -> String| Reply::ok(products(1..60, price).replace("Oak stool", title));
    let filter = json!({"availability": {"not": "out_of_stock"}, "title": {"contains": ["tisch", "stuhl"]}});
    console.add(
        "shop",
        shop(&|_| "1299.90".into()),
        json!({"shape": "product", "where": filter, "pages": "none"}),
    );
    console.add("stock", Reply::ok("id,quantity\nP1,7\n"), json!({"shape": "product", "primary": "shop"}));
    console.scan(
        "shop",
        shop(&|no| ["0", "1199", "129990", "0"].get(no as usize).unwrap_or(&"1299.90").to_string()),
    );
    console
        .admin
        .call("POST", "/feeds/shop/override", r#"{"key":"P1","set":{"price":"999"},"note":"by phone"}"#)
        .is(202);
    console.server.put("/new", catalogue(0..5, "1") + &catalogue(0..1, "2"));
    let (url, feed) = (console.server.url("/new"), format!("feeds/{}", encoded(&id)));

    let check = |browser: &mut Browser, view: &str| {
        for (width, scheme) in [(1280, "light"), (390, "dark"), (390, "light"), (800, "dark")] {
            browser.emulate(width, scheme);
            if let Some(folder) = std::env::var_os("SCREENSHOTS") {
                browser
                    .screenshot(&std::path::Path::new(&folder).join(format!("{view} {width} {scheme}.png")));
            }
            assert_eq!(browser.eval(OVERFLOW), Value::Null, "{view} at {width}");
            assert_eq!(browser.accessibility_violations(), json!([]), "{view} at {width}, {scheme}");
        }
    };
    for (hash, words) in [
        (String::new(), "Needs attention"),
        ("feeds".into(), "0 selected"),
        ("held".into(), "1 record in all feeds"),
        ("feeds/shop".into(), "Add a supplement"),
        ("feeds/shop?key=P1".into(), "Correct it"),
        ("feeds/shop?tab=records".into(), "by phone"),
        ("feeds/shop?tab=settings".into(), "Add an alternative"),
        ("failures".into(), "For example"),
        (format!("{feed}?tab=records"), "Page 1"),
        (format!("{feed}?tab=changes"), "newest first"),
        (format!("{feed}?key={}", encoded(&odd_key())), "19.9 → 18"),
        (format!("{feed}?tab=settings"), "Remove password"),
        ("feeds/listed?tab=settings".into(), "in the config file"),
        (feed.clone(), "Scan and 30 removals held"),
    ] {
        console.browser.emulate(1280, "light");
        console.open(&hash).sees(words);
        check(&mut console.browser, words);
    }
    console.browser.activate("Approve");
    check(&mut console.browser, "the question");

    console.browser.activate("Cancel");
    console.browser.emulate(390, "light");
    console.browser.activate("Resume");
    let bounds = |selector| format!("document.querySelector('{selector}').getBoundingClientRect()");
    console.browser.until(&format!("{TOAST} != '' && {}.top > {}.bottom", bounds("#toast"), bounds(".top")));
    console.open("").until("[...document.querySelectorAll('.dense th')].some((it) => it.checkVisibility() && it.innerText == 'Result')");

    console.browser.emulate(1280, "light");
    let browser = console.open("add");
    browser.fill("url", &url);
    browser.press("Enter");
    browser.sees("Example");
    check(browser, "a preview");
    browser.activate("Use the product shape");
    browser.sees("Product mapping");
    check(browser, "a mapping");
    console.admin.daemon.stop();
    console.browser.sees("out of date");
    check(&mut console.browser, "offline");
}
