//! Every view in light and dark, and on a phone's screen.

use super::*;

/// The first element that reaches beyond the screen, unless an ancestor cuts it short on purpose.
const OVERFLOW: &str = "document.documentElement.scrollWidth > innerWidth ? 'the page' :
    [...document.querySelectorAll('main :is(table, button, input, select, textarea, a, td), dialog[open]')]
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
    console.server.put("/new", catalogue(0..5, "1") + &catalogue(0..1, "2"));
    let (url, feed) = (console.server.url("/new"), format!("feeds/{}", encoded(&id)));

    let check = |browser: &mut Browser, view: &str| {
        for (width, scheme) in [(1280, "light"), (390, "dark"), (390, "light"), (800, "dark")] {
            browser.emulate(width, scheme);
            assert_eq!(browser.eval(OVERFLOW), Value::Null, "{view} at {width}");
            assert_eq!(browser.accessibility_violations(), json!([]), "{view} at {width}, {scheme}");
        }
    };
    for (hash, words) in [
        (String::new(), "Needs attention"),
        ("feeds".into(), "0 selected"),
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
