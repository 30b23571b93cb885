//! Deciding about held scans and held removals.

use super::*;

const HOLD: &str = "document.querySelector('.hold').innerText";
const DIALOG: &str = "document.querySelector('dialog[open] h2')?.innerText ?? null";
const RECORDS: &str = "document.querySelector('.facts dd').innerText";

/// A feed with the odd id that has lost 35 of its 80 records.
fn collapsed() -> Console {
    let console = Console::new("");
    console.add(&odd_id(), Reply::ok(catalogue(0..80, "9.90")), json!({}));
    console.scan(&odd_id(), Reply::ok(catalogue(35..80, "9.90")));
    console
}

/// A feed whose prices have turned to cents.
fn in_cents() -> Console {
    let console = Console::new("");
    let guards = json!([{"on": "jump", "field": "price", "hold_for": "2d"}]);
    console.add("shop", Reply::ok(catalogue(0..20, "19.9")), json!({"guards": guards}));
    console.scan("shop", Reply::ok(catalogue(0..20, "1990")));
    console
}

#[test]
fn held_removals_are_named_by_title_paged_and_approved() {
    let mut console = collapsed();
    let browser = console.open_feed(&odd_id(), "");
    browser.sees("35 removals held");
    let row = "[...document.querySelectorAll('.hold tbody tr')[1].cells].map((cell) => cell.innerText)";
    assert_eq!(
        browser.eval(row),
        json!(["", "removed", "P1", format!("{HOSTILE} 1"), "price 9.90", "too many removals"])
    );
    browser.activate("Next");
    browser.until(&format!("{HOLD}.includes('P29') && !{HOLD}.includes('P9')"));

    browser.activate("Approve 35 removals");
    browser.gives(DIALOG, format!("Approve 35 removals of {}?", odd_id()));
    browser.press("Enter");
    browser.gives(DIALOG, Value::Null);
    assert_eq!(console.site.export(&odd_id()).len(), 80, "Enter alone cancels");
    let browser = &mut console.browser;
    browser.press("Enter");
    browser.activate("Approve");
    browser.until(&format!("{TOAST}.startsWith('Sent 35 changes.')"));
    assert_eq!(browser.eval(&format!("[!document.querySelector('.hold'), {RECORDS}]")), json!([true, "45"]));
    assert_eq!(browser.eval("document.querySelector('.facts').innerText.includes('35 held')"), false);
    assert_eq!(console.site.export(&odd_id()).len(), 45);
}

#[test]
fn going_back_closes_the_question_and_decides_nothing() {
    let mut console = collapsed();
    let browser = console.open("feeds");
    browser.activate("shop/");
    browser.activate("Approve");
    browser.until("!!document.querySelector('dialog[open]')");
    browser.eval("history.back()");
    browser.gives(&format!("[{DIALOG}, {LISTED}.length]"), json!([null, 1]));
    browser.refreshes("/api/v1/feeds?");
    assert_eq!(console.feed(&odd_id())["hold"]["keys"], 35);
}

#[test]
fn a_hold_shows_although_its_feed_is_failing_too() {
    for (mut console, id, held) in
        [(collapsed(), odd_id(), "35 removals held"), (in_cents(), "shop".into(), "Scan held")]
    {
        console.scan(&id, Reply::status(404));
        let browser = console.open("feeds?status=held");
        browser.gives(
            "[...document.querySelectorAll('.badge')].map((it) => it.innerText)",
            json!(["failing", "held"]),
        );
        browser.until("/held.* · .*404/.test(document.querySelector('.feeds small').innerText)");
        browser.activate("shop");
        for words in ["Started failing", held, "Time releases nothing while the feed is failing."] {
            browser.sees(words);
        }
    }
}

#[test]
fn a_double_click_pauses_once_and_a_paused_hold_names_no_time() {
    let mut console = collapsed();
    let browser = console.open_feed(&odd_id(), "");
    browser.sees("its release starts");
    browser.click(".heading button", 1);
    browser.until(
        "(it => it.innerText == 'Resume' && !it.ariaDisabled)(document.querySelector('.heading button'))",
    );
    browser.click(".heading button", 2);
    browser.refreshes("/history");
    browser.sees("Time releases nothing while the feed is paused.");
    assert_eq!(console.feed(&odd_id())["paused"], true);
}

#[test]
fn a_held_scan_shows_examples_and_success_is_said_only_when_it_is_true() {
    let mut console = in_cents();
    let browser = console.open_feed("shop", "");
    browser.sees("20 of 20 records (100%) moved their price by a factor of 3 or more");
    browser.until(&format!("/P1.*19.9 → 1990/s.test({HOLD}) && {HOLD}.includes('its release starts in 2')"));
    let decide = |browser: &mut Browser, label| {
        browser.activate(label);
        browser.gives(DIALOG, format!("{label} the scan of shop?"));
        browser.activate(label);
    };
    decide(browser, "Reject");
    browser.gives(TOAST, "Rejected 20 changes. shop still holds 20.");
    browser.sees("It was rejected. Unless the feed recovers, only approving ends the hold.");

    // The next export is wrong in one more record, which the open question does not cover.
    browser.activate("Approve");
    browser.gives(DIALOG, "Approve the scan of shop?");
    console.scan("shop", Reply::ok(catalogue(0..21, "1990")));
    console.server.reply("/shop", Reply::status(404));
    let browser = &mut console.browser;
    browser.activate("Approve");
    browser.gives(TOAST, "Sent 20 changes. shop still holds 1.");
    assert_eq!(console.site.export("shop").len(), 20);
}

#[test]
fn a_held_record_is_listed_and_approved_without_a_download() {
    let mut console = Console::new("");
    let guards = json!([{"on": "jump", "field": "price", "hold": "record"}]);
    console.add("shop", Reply::ok(catalogue(1..3, "19.9")), json!({"guards": guards}));
    console.scan("shop", Reply::ok(catalogue(1..2, "1990") + &catalogue(2..3, "18.9")));
    console.server.reply("/shop", Reply::status(404));
    let browser = console.open_feed("shop", "");
    browser.sees("1 record held");
    browser.until(&format!("/P1.*19.9 → 1990\\s+price jumped/s.test({HOLD}) && !{HOLD}.includes('P2')"));
    browser.activate("Approve 1 record");
    browser.activate("Approve");
    browser.gives(TOAST, "Sent 1 change. shop is no longer held.");
    assert_eq!(console.site.export("shop")["P1"]["price"], 1990);
}

#[test]
fn an_approval_sends_only_the_values_that_were_shown() {
    let mut console = Console::new("");
    console.add("shop", Reply::ok(products(0..50, |_| "19.90".into())), json!({"shape": "product"}));
    console.scan("shop", Reply::ok(products(0..50, |no| if no < 12 { "1990" } else { "19.90" }.into())));
    let browser = console.open_feed("shop", "");
    browser.activate("Approve");
    browser.until(&format!("{QUESTION}?.includes('That is 12 updates (price in 12).')"));
    console.scan("shop", Reply::ok(products(0..50, |_| "0.01".into())));
    console.browser.activate("Approve");
    console.browser.gives(
        TOAST,
        "Nothing was sent, since those changes are no longer held as you saw them. shop still holds 50.",
    );
    assert!(console.site.export("shop").values().all(|record| record["price"] == "19.9"));

    console.browser.activate("Approve");
    console.browser.until("!!document.querySelector('dialog[open]')");
    console.scan("shop", Reply::ok(products(0..50, |_| "19.90".into())));
    console.browser.activate("Approve");
    console.browser.gives(TOAST, "Nothing was sent: shop was no longer held.");
}

#[test]
fn every_held_change_is_counted_listed_and_found_and_a_selection_is_decided() {
    let mut console = Console::new("");
    console.add("shop", Reply::ok(products(0..60, |_| "19.90".into())), json!({"shape": "product"}));
    let next = products(9..61, |_| "1990".into()).replace("Oak stool 2", "Café table 2");
    console.scan("shop", Reply::ok(next));
    let browser = console.open_feed("shop", "");
    browser.sees("Held: 1 addition, 51 updates (price in 51, title in 10) and 9 removals.");
    for page in ["Page 2", "Page 3", "Page 4"] {
        browser.activate("Next");
        browser.sees(page);
    }
    browser.until(&format!("{HOLD}.includes('removed')"));
    browser.tick("Select P8");
    browser.activate("Reject the selected");
    browser.agree("Reject");
    browser.gives(TOAST, "Rejected 1 change. shop still holds 61.");
    browser.reload();
    browser.until(&format!("/P8.*rejected/s.test({HOLD}) && {HOLD}.includes('1 rejected.')"));

    // The last page is gone after this, so the list starts again.
    browser.tick("Select P8");
    browser.activate("Approve the selected");
    browser.agree("Approve");
    browser.gives(TOAST, "Sent 1 change. shop still holds 60.");
    browser.until(&format!("{HOLD}.includes('Page 1') && {HOLD}.includes('Oak stool 10')"));

    browser.fill("Find a held change", "CAFE TABLE");
    browser.press("Enter");
    browser.gives("document.querySelectorAll('.hold tbody tr').length", 10);
    browser.activate("Select this page");
    browser.activate("Approve the selected");
    browser.agree("Approve");
    browser.gives(TOAST, "Sent 10 changes. shop still holds 50.");
    let sent = console.site.export("shop");
    assert_eq!([&sent["P25"]["price"], &sent["P35"]["price"]], ["1990", "19.9"]);
}

/// Gives each of two shops `count` held records, and approves one of each in the list of all.
pub(super) fn decide_across_shops(console: &mut Console, count: u32) {
    for id in ["north", "south"] {
        console.add(id, Reply::ok(products(0..200, |_| "19.90".into())), json!({"shape": "product", "guards": [{"on": "jump", "field": ["price", "sale_price"], "share": "90%"}]}));
        console.scan(id, Reply::ok(products(0..200, |no| if no < count { "1990" } else { "19.90" }.into())));
    }
    let browser = console.open("");
    browser.activate("Held");
    browser.sees(&format!("{} records in all feeds", 2 * count));
    browser.fill("Find a held record", "stool 7");
    browser.press("Enter");
    browser.gives(KEYS, json!(["P7", "P7"]));
    browser.activate("Select this page");
    browser.activate("Approve the selected");
    browser.agree("Approve");
    browser.sees("No held record matches.");
    for id in ["north", "south"] {
        let sent = console.site.export(id);
        assert_eq!([&sent["P7"]["price"], &sent["P6"]["price"]], ["1990", "19.9"]);
    }
}

#[test]
fn one_list_has_the_held_records_of_all_shops() {
    let mut console = Console::new("");
    decide_across_shops(&mut console, 16);
    let browser = console.open("held");
    browser.gives(&format!("{KEYS}.length"), 25);
    browser.activate("Next");
    browser.gives(KEYS, json!(["P11", "P12", "P13", "P14", "P15"]));
}

#[test]
fn a_list_that_arrives_in_pieces_stays_whole_while_it_is_refreshed() {
    let mut console = Console::new("");
    decide_across_shops(&mut console, 16);
    let browser = console.open("held");
    browser.gives(&format!("{KEYS}.length"), 25);
    // A busy daemon answers with a part of a page, as it does here because less is asked for.
    browser.eval(&format!(
        "const whole = fetch;
        window.fetch = (url, options) => whole(url.replace('limit=25', 'limit=20'), options);
        window.fewest = 25;
        new MutationObserver(() => (fewest = Math.min(fewest, {KEYS}.length)))
            .observe(document.body, {{ childList: true, subtree: true }});"
    ));
    browser.refreshes("limit=20");
    assert_eq!(browser.eval("fewest"), 25);
}
