//! Adding, changing and removing feeds.

use super::*;
use crate::harness::feed_table;

const STATE: &str = "document.querySelector('.decision > p').innerText";

fn own(console: &Console, id: &str) -> Value {
    console.admin.get(&format!("/feeds/{}/settings", encoded(id)))["own"].clone()
}

#[test]
fn a_feed_is_previewed_corrected_and_added() {
    let mut console = Console::new("");
    console.add("taken", Reply::ok(catalogue(1..3, "1")), json!({}));
    let row = |n| format!("{n},A{n},{HOSTILE} {n},{n}.50\n");
    console.server.put("/new.csv", format!("id,code,title,x7\n{}", (1..4).map(row).collect::<String>()));
    let url = console.server.url("/new.csv");
    let browser = console.open("feeds");
    browser.activate("Add a feed");
    browser.fill("url", &url.replace("new", "wrong"));
    browser.press("Enter");
    browser.sees("404");
    browser.paste(&url);
    browser.press("Enter");
    browser.gives(STATE, "It has 3 records.");
    browser.sees(&format!("{HOSTILE} 2"));
    browser.activate("Set key");
    browser.types("code");
    browser.gives(STATE, "The settings have changed since the preview.");
    browser.activate("Use the product shape");
    browser.sees("no product has a price");
    browser.fill("Source of price", "x7");
    browser.fill("Text of currency", "EUR");
    browser.fill("Text of link", "https://shop.example/{code}");
    browser.activate("Preview");
    browser.gives(STATE, "It has 3 records.");

    browser.fill("id", "taken");
    browser.activate("Add the feed");
    browser.sees("a feed already has the id `taken`");
    browser.tab_to("id");
    browser.paste(&odd_id());
    browser.activate("Add the feed");
    browser.gives("document.querySelector('h1')?.innerText", odd_id());
    console.admin.wait_for(&encoded(&odd_id()), "/records", 3);
    let stored = &console.site.export(&odd_id())["A2"];
    assert_eq!(
        [&stored["price"], &stored["currency"], &stored["link"]],
        ["2.5", "EUR", "https://shop.example/A2"]
    );
    assert_eq!(console.feed("taken")["records"], 2);
}

#[test]
fn an_edit_is_previewed_and_keeps_the_secrets_that_it_never_shows() {
    let mut console = Console::new("[profiles.shops]\ntimeout = '7m'\n");
    let secrets =
        json!({"profile": "shops", "username": "ann", "password": "hunter2", "headers": {"X-Key": "sesame"}});
    console.add("shop", Reply::ok(catalogue(0..10, "5")), secrets);
    console.server.reply("/moved", Reply::ok(catalogue(1..13, "6")));
    let moved = console.server.url("/moved");
    let browser = console.open_feed("shop", "?tab=settings");
    browser.until("/7m\\s+from profile shops/.test(document.body.innerText) && /1d\\s+from defaults/.test(document.body.innerText)");
    let everything =
        "document.body.innerText + [...document.querySelectorAll('input, textarea')].map((it) => it.value)";
    assert_eq!(browser.eval(&format!("/hunter2|sesame|\\bann\\b/.test({everything})")), false);

    browser.fill("every", "soon");
    browser.activate("Save");
    browser.sees("\"soon\" is not a duration");
    browser.fill("every", "15m");
    browser.refreshes("/feeds/shop/settings");
    browser.activate("Save");
    browser.gives(TOAST, "Saved the settings of shop.");
    assert_eq!(
        (&own(&console, "shop")["every"], console.server.requests_to("/shop").len()),
        (&json!("15m"), 1)
    );

    let browser = &mut console.browser;
    browser.fill("url", &moved);
    browser.fill("password", "changed");
    browser.activate("Save");
    let question = "document.querySelector('dialog[open] p')?.innerText";
    browser.gives(question, "The next scan would add 3, update 9 and remove 1 record.");
    assert_eq!(console.site.export("shop").len(), 10);
    console.browser.activate("Save");
    console.admin.wait_for("shop", "/records", 12);
    for request in console.server.requests_to("/moved") {
        let sent = ["authorization", "x-key"].map(|name| request.header(name).map(str::to_owned));
        assert_eq!(sent, [Some("Basic YW5uOmNoYW5nZWQ=".into()), Some("sesame".into())]);
    }
}

#[test]
fn removing_a_feed_asks_first() {
    let mut console = Console::new("");
    console.add(&odd_id(), Reply::ok(catalogue(0..3, "5")), json!({}));
    let browser = console.open_feed(&odd_id(), "?tab=settings");
    browser.activate("Remove this feed");
    browser.sees(&format!("Remove {}?", odd_id()));
    browser.activate("Cancel");
    browser.refreshes("/settings");
    assert_eq!(console.feed(&odd_id())["records"], 3);
    console.browser.activate("Remove this feed");
    console.browser.activate("Remove");
    console.browser.sees("No feed matches.");
    console.open_feed(&odd_id(), "").sees("No such feed");
}

#[test]
fn a_feed_of_the_config_file_says_where_to_edit_it() {
    let mut console = Console::new(&feed_table("listed", "shop.csv", "key = 'sku'"));
    let file = console.site.path("feedmill.toml").canonicalize().unwrap();
    let browser = console.open_feed("listed", "?tab=settings");
    browser.sees(&format!("edit its [[feeds]] table in {}.", file.display()));
    browser.sees("sku");
    assert_eq!(browser.eval("document.querySelectorAll('main :is(input, textarea, .danger)').length"), 0);
}
