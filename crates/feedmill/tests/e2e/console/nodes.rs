//! The main ways through the console, on PostgreSQL with two nodes.

use super::*;
use crate::harness::POSTGRES;

#[test]
fn the_console_of_one_node_serves_the_feeds_of_both() {
    let mut console = Console::on(&POSTGRES.create_database(), "");
    let _other = Admin::start(&console.site);
    holds::decide_across_shops(&mut console, 9);
    products::supplement_and_correct(&mut console);
    products::upload(&mut console);

    console.add_idle(300);
    let browser = console.open("feeds?search=idle");
    browser.activate("Select all that match");
    browser.sees("300 selected");
    browser.tab_to("Clear");
    browser.activate("Pause");
    browser.agree("Pause");
    browser.gives(TOAST, "Paused 300 feeds.");
    assert_eq!(console.admin.get("/status")["totals"]["paused"], 300);
    console.open("failures").sees("No feed is failing.");
}
