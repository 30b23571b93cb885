//! Who may use the console.

use feedmill_testkit::{Reply, Server};

use crate::browser::Browser;
use crate::harness::{Site, eventually, feed_table};
use crate::web::Admin;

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
