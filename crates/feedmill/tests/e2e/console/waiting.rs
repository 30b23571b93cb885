//! A paused host, a waiting scan and waiting messages are named where they explain something.

use feedmill_testkit::{Gate, Redis};

use super::*;
use crate::harness::sink_table;

#[test]
fn a_paused_host_is_named_and_an_approval_does_not_wait_for_it() {
    let mut console = Console::new("");
    for id in ["busy", "shop"] {
        console.add(id, Reply::ok(catalogue(0..80, "9.90")), json!({}));
    }
    console.scan("shop", Reply::ok(catalogue(35..80, "9.90")));
    console.scan("busy", Reply::status(429).header("Retry-After", "1800"));
    console.open("feeds").until("document.body.innerText.match(/its host is paused until/g).length == 2");
    console.open("failures").sees("This host is paused until");

    let browser = console.open_feed("shop", "");
    browser.activate("Scan now");
    browser.until(
        "/Waiting….*This host is paused until.*A scan is waiting for that./s.test(document.body.innerText)",
    );
    browser.activate("Approve 35 removals");
    browser.agree("Approve");
    browser.gives(TOAST, "Sent 35 changes. shop is no longer held.");
    assert_eq!((&console.feed("shop")["pending"], console.server.requests_to("/shop").len()), (&json!(1), 2));
}

#[test]
fn messages_that_wait_for_redis_are_named_beside_the_values_that_the_app_lacks() {
    let redis = Redis::start();
    let mut console = Console::new(&sink_table(&redis));
    console.add("shop", Reply::ok(catalogue(1..3, "10")), json!({}));
    console.admin.wait_for("shop", "/unsent", Value::Null);
    redis.stop();
    console.scan("shop", Reply::ok(catalogue(1..3, "11")));
    let browser = console.open_feed("shop", "?key=P1");
    browser.until("/waiting to reach the app.*as the app will have it/s.test(document.body.innerText)");
    redis.restart();
    browser.until("!/waiting to reach/.test(document.body.innerText) && document.body.innerText.includes('as the app has it')");
}

#[test]
fn a_host_that_hangs_is_one_row() {
    let mut console = Console::new("");
    let gate = Gate::default();
    console.server.reply("/hang", Reply::ok("id\n1\n").after(&gate));
    let rows = String::from_iter((0..50).map(|no| format!("slow-{no:02},{}\n", console.server.url("/hang"))));
    console.site.write("feeds.csv", format!("id,url\n{rows}"));
    console.site.run(&["feeds", "import", "feeds.csv", "--every", "1s"]).exits(0);
    let browser = console.open("failures");
    browser.until("/Hosts with late feeds.*127.0.0.1\\s+\\d\\d feeds.*its server may hang/s.test(document.body.innerText)");
    browser.activate("slow-");
    browser.sees("A scan is waiting");
    gate.open();
}
