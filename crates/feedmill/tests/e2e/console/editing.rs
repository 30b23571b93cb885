//! Adding, changing and removing feeds.

use feedmill_testkit::Gate;

use super::*;
use crate::harness::{eventually, feed_table};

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
    browser.sees("a feed already has the id taken");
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
        (&console.own("shop")["every"], console.server.requests_to("/shop").len()),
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

#[test]
fn a_password_is_removed_by_a_tick_and_may_have_any_characters() {
    let mut console = Console::new("");
    console.add("shop", Reply::ok(catalogue(1..3, "5")), json!({"username": "ann", "password": "old"}));
    let browser = console.open_feed("shop", "?tab=settings");
    browser.fill("password", "a${b}c");
    browser.activate("Save");
    browser.agree("Save");
    browser.gives(TOAST, "Saved the settings of shop.");
    assert_eq!(
        console.server.requests_to("/shop")[1].header("authorization"),
        Some("Basic YW5uOmEke2J9Yw==")
    );
    console.browser.tick("Remove password");
    console.browser.gives("document.activeElement.checked", true);
    console.browser.activate("Save");
    console.browser.agree("Save");
    eventually("the password is gone", || console.own("shop")["password"].is_null());
}

#[test]
fn addresses_and_intervals_are_taken_as_people_type_them() {
    let mut console = Console::new("");
    console.server.put("/shop", catalogue(1..3, "5"));
    let url = console.server.url("/shop?limit=250&token=sesame");
    let browser = console.open("add");
    browser.fill("url", url.trim_start_matches("http://"));
    browser.fill("id", "shop");
    browser.fill("every", "15 min");
    browser.activate("Add the feed");
    browser.sees("every 15m");
    for (typed, stored) in [("1H", "1h"), ("\"30m\"", "30m")] {
        let browser = console.open_feed("shop", "?tab=settings");
        browser.fill("every", typed);
        browser.activate("Save");
        eventually("it is saved", || console.own("shop")["every"] == stored);
        console.browser.gives("document.querySelector('#set-every').value", stored);
    }
    let browser = &mut console.browser;
    browser.fill("every", "1ms");
    browser.activate("Save");
    browser.sees("Ask the shop every 1ms?");
    browser.activate("Cancel");
    browser.activate("Discard changes");
    browser.gives("document.querySelector('#set-every').value", "30m");

    let shown = url.replace("sesame", "***");
    browser.gives("document.querySelector('#set-url').value", shown.as_str());
    browser.fill("url", &shown.replace("limit=250", "limit=50"));
    browser.activate("Save");
    browser.agree("Save");
    eventually("the address is saved", || {
        console.own("shop")["url"] == shown.replace("limit=250", "limit=50")
    });
    assert_eq!(console.server.requests().last().unwrap().target, "/shop?limit=50&token=sesame");
}

#[test]
fn a_preview_can_be_stopped_and_what_is_typed_is_never_lost() {
    let mut console = Console::new("");
    console.add("shop", Reply::ok(catalogue(1..5, "5")), json!({}));
    let gate = Gate::default();
    console.server.reply("/shop", Reply::ok(catalogue(1..5, "5")).after(&gate));
    let browser = console.open_feed("shop", "?tab=settings");
    browser.fill("shape", "product");
    browser.activate("Preview");
    browser.gives(STATE, "Reading the feed…");
    browser.activate("Stop");
    browser.gives(STATE, "");

    browser.activate("Save");
    browser.gives(STATE, "Checking and saving…");
    browser.fill("every", "2h");
    gate.open();
    browser.sees("Nothing is saved, since the settings were changed while they were checked.");
    browser.activate("Records");
    browser.sees("P4");
    browser.press("/");
    browser.gives(LISTED, json!(["shop"]));
    let browser = console.open_feed("shop", "?tab=settings");
    browser.gives(
        "['every', 'shape'].map((name) => document.querySelector(`#set-${name}`)?.value)",
        json!(["2h", "product"]),
    );
    assert_eq!(console.own("shop")["shape"], Value::Null);
}

#[test]
fn saving_asks_with_fresh_counts_and_a_new_key_replaces_every_record() {
    let table = |count| {
        format!("id,code,name\n{}", String::from_iter((0..count).map(|no| format!("{no},C{no},Lamp {no}\n"))))
    };
    let mut console = Console::new("");
    console.add("shop", Reply::ok(table(80)), json!({}));
    let browser = console.open_feed("shop", "?tab=settings");
    browser.fill("key", "code");
    browser.press("Enter");
    browser.activate("Start the feed afresh");
    browser.gives(STATE, "The next scan would add 80, update 0 and remove 80 records.");
    console.server.put("/shop", table(85));
    console.browser.activate("Save");
    console.browser.until(&format!("{QUESTION}.includes('would add 85, update 0 and remove 80')"));
}

#[test]
fn adding_a_feed_that_is_read_in_part_or_not_at_all_asks_first() {
    let mut console = Console::new("");
    let one_page = json!({"total": 110, "items": [{"id": 1}, {"id": 2}]}).to_string();
    for (id, body, question) in [
        ("paged", one_page, "only a part is read?"),
        ("empty", "id,title\n".to_owned(), "without any record?"),
    ] {
        let browser = console.preview(id, body);
        browser.until(&format!("/^It has/.test({STATE})"));
        browser.activate("Add the feed");
        browser.until(&format!("{QUESTION}?.includes('{question}')"));
        browser.activate("Cancel");
    }
    console.server.reply("/total", Reply::ok(r#"[{"id":1},{"id":2}]"#).header("X-WP-Total", "110"));
    let url = console.server.url("/total");
    let browser = &mut console.browser;
    browser.fill("url", &url);
    browser.fill("pages", "follow the");
    browser.activate("Add the feed");
    browser.until(&format!("{QUESTION}?.includes('110')"));
}

#[test]
fn a_confirmed_preview_is_the_approval_unless_the_shop_changes_meanwhile() {
    let mut console = Console::new("");
    for id in ["calm", "moving"] {
        console.add(id, Reply::ok(products(0..40, |_| "1990".into())), json!({"shape": "product"}));
        let browser = console.open_feed(id, "?tab=settings");
        browser.activate("Preview");
        browser.tick("The price is in cents");
        browser.activate("Save");
        browser.until(&format!(
            "/Guards would hold 40 updates .price in 40.. Saving approves/.test({QUESTION})"
        ));
        if id == "moving" {
            console.server.put("/moving", products(0..40, |no| if no == 39 { "1" } else { "1990" }.into()));
        }
        console.browser.activate("Save");
        console
            .browser
            .until(&format!("/{id} (that the preview showed|has changed since the preview)/.test({TOAST})"));
    }
    assert_eq!(["calm", "moving"].map(|id| console.site.export(id)["P1"]["price"].clone()), ["19.9", "1990"]);
    console.open_feed("moving", "").sees("A change of settings made the scan look wrong");
}
