//! The status page in a real browser, worked by keyboard alone.

use feedmill_testkit::{Reply, Server};
use serde_json::json;

use crate::browser::Browser;
use crate::harness::{Site, eventually, feed_table};
use crate::web::Admin;

const MARKUP: &str = "<img src=x onerror=document.title='run'><b>Lamp</b>";

fn catalogue(keys: std::ops::Range<u32>, price: &str) -> String {
    let record = |key| format!(r#"{{"id":"P{key}","name":{},"price":{price}}}"#, json!(MARKUP));
    keys.map(|key| record(key) + "\n").collect()
}

#[test]
fn a_held_feed_is_found_and_approved_and_its_markup_stays_text() {
    let site = Site::new();
    site.write("shop.jsonl", catalogue(0..40, "9.90"));
    let idle: String = (0..60).map(|n| feed_table(&format!("idle-{n:02}"), "x", "every = 'never'")).collect();
    site.config(idle + &feed_table("shop/<i>", "shop.jsonl", "") + &feed_table("lost", "lost.csv", ""));
    let admin = Admin::start(&site);
    let (shop, page) = ("shop%2F%3Ci%3E", format!("http://{}/", admin.address));
    admin.wait_for(shop, "/records", 40);
    site.write("shop.jsonl", catalogue(0..5, "12345678901234567890.10"));
    admin.scan(shop);

    let mut browser = Browser::open(&page);
    browser.sees("35 removals held");
    browser.activate("Held");
    browser.until("[...document.querySelectorAll('.feeds a')].map((a) => a.innerText).join() == 'shop/<i>'");
    browser.activate("shop/<i>");
    browser.sees("price 9.90 → 12345678901234567890.10");
    assert_eq!(browser.eval("document.querySelector('.hold td:nth-child(2)').innerText"), MARKUP);
    assert_eq!(browser.eval("document.querySelectorAll('main img, main b, h1 i').length"), 0);
    browser.activate("Next");
    browser.until("document.querySelector('.hold').innerText.includes('P24')");

    browser.activate("Approve 35 removals");
    browser.sees("Approve 35 removals?");
    browser.press("Enter");
    browser.until("!document.querySelector('dialog[open]')");
    assert_eq!(site.export("shop/<i>").len(), 40, "Enter alone cancels");
    browser.press("Enter");
    browser.activate("Approve");
    browser.until("!document.querySelector('.hold') && !!document.querySelector('[data-state=removed]')");
    assert_eq!(site.export("shop/<i>").len(), 5);

    browser.activate("Pause");
    admin.wait_for(shop, "/paused", true);
    site.write("shop.jsonl", catalogue(0..6, "1") + "{\"name\":\"no key\"}\n");
    browser.activate("Scan now");
    browser.sees("Rejected and repaired records");

    browser.press("/");
    browser.until("document.activeElement.id == 'search'");
    browser.activate("Next");
    browser.sees("idle-59");
    browser.types("/los");
    browser.until("document.querySelectorAll('.feeds a').length == 1");
    browser.press("ArrowDown");
    browser.press("Enter");
    browser.sees("Started failing");
    browser.sees("Hint: ");

    assert_eq!(browser.faults(), [] as [&serde_json::Value; 0]);
    let outside: Vec<_> = browser.requests().into_iter().filter(|url| !url.starts_with(&page)).collect();
    assert_eq!(outside, [""; 0]);
    drop(admin);
    browser.sees("What you see is out of date");
}

#[test]
fn the_page_asks_for_the_token() {
    let site = Site::new();
    site.config("[admin]\ntoken = 'open-sesame'");
    let admin = Admin::start(&site);
    let mut browser = Browser::open(&format!("http://{}/", admin.address));
    browser.sees("Enter the admin token");
    browser.types("wrong");
    browser.press("Enter");
    browser.sees("That token was not accepted");
    browser.types("open-sesame");
    browser.press("Enter");
    browser.sees("There are no feeds yet");
}

#[test]
fn a_page_from_another_origin_gets_nothing_done() {
    let (site, other) = (Site::new(), Server::http());
    site.config(feed_table("shop", "shop.csv", "every = 'never'"));
    other.reply("/", Reply::ok("<title>Another site</title>").header("content-type", "text/html"));
    let admin = Admin::start(&site);
    let feed = format!("http://{}/api/v1/feeds/shop", admin.address);
    let pause = format!("fetch('{feed}/pause', {{method: 'POST', mode: 'no-cors'}}).catch(() => {{}})");

    let mut browser = Browser::open(&other.url("/"));
    assert_eq!(browser.eval(&format!("fetch('{feed}').then(() => 'read', () => 'refused')")), "refused");
    browser.eval(&pause);
    assert_eq!(site.status("shop")["paused"], false);

    browser.go(&format!("http://{}/", admin.address));
    browser.eval(&pause);
    eventually("the same request works from the page itself", || site.status("shop")["paused"] == true);
}
