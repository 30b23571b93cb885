//! Who may use the console.

use feedmill_testkit::{Reply, Server};
use serde_json::json;

use super::{Console, catalogue};
use crate::access::add_token;
use crate::browser::Browser;
use crate::harness::{Site, eventually, feed_table};
use crate::web::Admin;

const OFFERED: &str =
    "[...document.querySelectorAll('main :is(button, a.button, input)')].map((it) => it.innerText)";

#[test]
fn the_page_asks_for_the_token() {
    let site = Site::new();
    let admin = Admin::start(&site);
    let mut browser = Browser::open(&format!("http://{}/", admin.address));
    browser.sees("Enter your token");
    browser.types("wrong");
    browser.press("Enter");
    browser.sees("That token was not accepted");
    browser.types(&admin.token);
    browser.press("Escape");
    browser.sees("You need a token to see this.");
    browser.activate("Sign in");
    browser.sees("Enter your token");
    browser.paste(&format!("{} ", admin.token));
    browser.press("Enter");
    browser.sees("There are no feeds yet");
    browser.activate("Sign out config");
    browser.sees("Enter your token");
}

#[test]
fn a_link_signs_in_and_the_page_offers_only_what_its_role_may_do() {
    let mut console = Console::new("");
    console.add("shop", Reply::ok(catalogue(1..101, "1")), json!({}));
    console.scan("shop", Reply::ok(catalogue(1..61, "1")));
    let operating = json!([
        "Pause",
        "Scan now",
        "Reject",
        "Approve 40 removals",
        "Select this page",
        "Clear",
        "Reject the selected",
        "Approve the selected"
    ]);
    for (role, on_status, adds) in
        [("view", json!([]), false), ("operate", operating.clone(), false), ("admin", operating, true)]
    {
        let token = add_token(&console.site, role, &["--role", role]);
        let link = format!("http://{}/#token={token}", console.admin.address);
        console.browser.sign_in(&link, role);
        assert_eq!(console.browser.eval("location.hash"), "#/");

        let browser = console.open_feed("shop", "");
        browser.sees("40 removals held");
        browser.gives(
            &format!("{OFFERED}.filter((it) => !['', 'Search', 'Previous', 'Next'].includes(it))"),
            on_status,
        );
        browser.gives("document.querySelectorAll('.hold [type=checkbox]').length > 0", role != "view");
        browser.gives("document.body.innerText.includes('Add a supplement')", adds);
        let browser = console.open_feed("shop", "?key=P1");
        browser.sees("as the app has it");
        browser.gives(&format!("{OFFERED}.includes('Hide it')"), role != "view");
        let browser = console.open_feed("shop", "?tab=settings");
        browser.until("document.querySelector('main').innerText.includes('every')");
        browser.gives(&format!("{OFFERED}.includes('Remove this feed')"), adds);
        let browser = console.open("feeds");
        browser.gives(super::LISTED, json!(["shop"]));
        browser.gives(&format!("{OFFERED}.includes('Add a feed')"), adds);
        browser.gives(&format!("{OFFERED}.includes('Pause')"), role != "view");
    }
}

#[test]
fn a_feed_shows_who_changed_what() {
    let mut console = Console::new("");
    console.add("shop", Reply::ok(catalogue(1..3, "1")), json!({"every": "2h"}));
    let token = add_token(&console.site, super::HOSTILE, &["--role", "admin"]);
    console.admin.send_as(&token, "PATCH /api/v1/feeds/shop", r#"{"every":"3h"}"#).is(200);
    let browser = console.open_feed("shop", "");
    browser.activate("Audit log");
    browser.sees("every 2h → 3h");
    browser.sees("<img src=x");
    browser.sees("Added the feed");
    assert_eq!(browser.accessibility_violations(), json!([]));
}

#[test]
fn a_page_from_another_origin_gets_nothing_done() {
    let (site, other) = (Site::new(), Server::http());
    site.config(feed_table("shop", "shop.csv", "every = 'never'"));
    other.reply("/", Reply::ok("<title>Another site</title>").header("content-type", "text/html"));
    let admin = Admin::start(&site);
    let feed = format!("http://{}/api/v1/feeds/shop", admin.address);
    let headers = format!("{{Authorization: 'Bearer {}'}}", admin.token);
    let pause = format!("fetch('{feed}/pause', {{method: 'POST', headers: {headers}}}).catch(() => {{}})");

    let mut browser = Browser::open(&other.url("/"));
    assert_eq!(
        browser.eval(&format!("fetch('{feed}', {{headers: {headers}}}).then(() => 'read', () => 'refused')")),
        "refused"
    );
    browser.eval(&pause);
    assert_eq!(site.status("shop")["paused"], false);

    browser.go(&format!("http://{}/", admin.address));
    browser.eval(&pause);
    eventually("the same request works from the page itself", || site.status("shop")["paused"] == true);
}
