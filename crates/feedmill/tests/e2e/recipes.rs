//! Runs the commands of docs/marketplace.md beside a daemon, and checks what the app gets.

use std::ops::Deref;
use std::path::Path;
use std::process::Command;

use feedmill_testkit::Reply;
use serde_json::{Value, json};

use crate::app::{changes, of_type, rebuild};
use crate::harness::{Ran, eventually};
use crate::shop::{Shop, moment, rows, soon, values};
use crate::stack::Stack;

const PAGE: &str = include_str!("../../../../docs/marketplace.md");
const FEED: &str = "shop-42";
/// Enough to trip a guard.
const PRODUCTS: usize = 12;

/// Follows one section of the page, block by block.
struct Reader {
    shop: Shop,
    blocks: Vec<&'static str>,
}

impl Deref for Reader {
    type Target = Shop;

    fn deref(&self) -> &Shop {
        &self.shop
    }
}

impl Reader {
    /// Follows the page's first section.
    fn arrive() -> Reader {
        let stack = Stack::new();
        // The recipes count on the daemon's own schedule.
        let config = std::fs::read_to_string(stack.site.path("feedmill.toml")).unwrap();
        stack.site.config(config.replace("every = 'never'", ""));
        let mut reader = Reader { shop: Shop::on(stack), blocks: Vec::new() };
        reader.serve("feed.csv", catalogue("49"));
        reader.turn_to("Take on a shop");
        reader.run();
        reader.expect(json!({"type": "changes", "feed": FEED}));
        reader
    }

    /// Also adds the stock file.
    fn with_stock() -> Reader {
        let mut reader = Reader::arrive();
        reader.turn_to("Add a stock file");
        let stock = reader.block("csv").to_owned() + &barcode(99) + ",1\n";
        reader.serve("stock.csv", stock);
        reader.run();
        reader.wait_for("A1", &["quantity", "availability"], "0 out_of_stock");
        assert_eq!(rows(&reader.run().lines(), &["code", "key"]), [format!("unmatched_key {}", barcode(99))]);
        reader
    }

    fn turn_to(&mut self, heading: &str) {
        self.assert_followed();
        let section = PAGE.split_once(&format!("# {heading}\n")).unwrap().1.split("\n## ").next().unwrap();
        self.blocks = section.split("```").skip(1).step_by(2).collect();
    }

    fn assert_followed(&self) {
        assert!(self.blocks.is_empty(), "no test runs {:?}", self.blocks);
    }

    fn block(&mut self, language: &str) -> &'static str {
        self.blocks.remove(0).strip_prefix(language).unwrap().trim_start()
    }

    #[track_caller]
    fn run(&mut self) -> Ran {
        self.run_with(&[])
    }

    /// Runs the next block in a shell, with some of its example values replaced.
    #[track_caller]
    fn run_with(&mut self, examples: &[(&str, &str)]) -> Ran {
        let mut script = self.block("sh").to_owned();
        for (example, value) in examples {
            assert!(script.contains(example), "{script}");
            script = script.replace(example, value);
        }
        for host in ["https://shop.example/", "https://new.example/"] {
            script = script.replace(host, &self.url(""));
        }
        assert!(!script.contains("https://"), "{script}");
        let feedmill = self.site.command(&[]);
        let mut shell = Command::new("/bin/sh");
        shell.args(["-ec", &script]).current_dir(self.site.path("")).env_clear();
        shell.envs(feedmill.get_envs().filter_map(|(name, value)| Some((name, value?))));
        Ran::of(shell.env("PATH", Path::new(feedmill.get_program()).parent().unwrap())).exits(0)
    }

    /// Waits until the app has these values for a product.
    #[track_caller]
    fn wait_for(&self, key: &str, fields: &[&str], wanted: &str) {
        eventually(&format!("{key} has {wanted}"), || {
            let last = changes(&self.messages(), FEED).filter(|it| it["key"] == key).last().cloned();
            last.is_some_and(|it| it["op"] != "removed" && values(&it["record"], fields) == wanted)
        });
    }

    fn last_changes(&self) -> Value {
        self.merged(FEED);
        of_type(&self.messages(), "changes").pop().unwrap()
    }

    fn fail(&self, feed: &str) -> Value {
        self.ask(json!({"op": "scan", "feed": feed}), "scan.failed")
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.assert_followed();
        }
    }
}

fn barcode(number: usize) -> String {
    let digits = format!("400638133{number:03}");
    let sum: u32 =
        digits.bytes().zip([1, 3].iter().cycle()).map(|(it, weight)| u32::from(it - b'0') * weight).sum();
    format!("{digits}{}", (10 - sum % 10) % 10)
}

fn title(number: usize) -> String {
    if number == 2 { "Café table".to_owned() } else { format!("Stool {number}") }
}

fn catalogue(price: &str) -> String {
    let row = |it: usize| format!("A{it},{},{price},5,{}\n", title(it), barcode(it));
    (1..=PRODUCTS).map(row).fold("id,title,price,quantity,gtin\n".to_owned(), |csv, row| csv + &row)
}

/// The same products on another platform, with their keys in the field `key`.
fn moved(key: &str, prefix: &str) -> String {
    let product = |it: usize| json!({key: format!("{prefix}{it}"), "title": title(it), "price": "49", "quantity": 5, "gtin": barcode(it)});
    json!({"products": Vec::from_iter((1..=PRODUCTS).map(product))}).to_string()
}

#[test]
fn a_mapping() {
    let mut reader = Reader::arrive();
    reader.turn_to("Map its products");
    assert_eq!(reader.run().lines()[0]["effect"]["updated"], PRODUCTS);
    reader.wait_for("A1", &["currency"], "EUR");
    assert_eq!(reader.last_changes()["cause"], "settings");
}

#[test]
fn a_held_scan() {
    let mut reader = Reader::arrive();
    reader.serve("feed.csv", catalogue("4900"));
    reader.scan(FEED);
    let held = reader.expect(json!({"type": "scan.held"}));
    reader.turn_to("Decide about a held scan");
    let shown: Value = serde_json::from_str(reader.block("json")).unwrap();
    let finding = |message: &Value| values(&message["findings"][0], &["on", "field"]);
    assert_eq!(finding(&shown), finding(&held));
    assert_eq!(reader.records(FEED)["A1"]["price"], "49");

    reader.run_with(&[("1798192800000", &held["version"].to_string())]);
    assert_eq!(reader.expect(json!({"type": "scan.cleared"}))["cause"], "approved");
    assert!(reader.records(FEED).values().all(|record| record["price"] == "4900"));
}

#[test]
fn a_stock_file() {
    let reader = Reader::with_stock();
    let sent = reader.last_changes();
    assert_eq!(values(&sent, &["feed", "cause"]), "shop-42 supplement");
    assert_eq!(rows(sent["changes"].as_array().unwrap(), &["op", "key"]), ["updated A1", "updated A2"]);
    assert_eq!(values(&reader.records(FEED)["A2"], &["title", "quantity"]), "Café table 7");
}

#[test]
fn a_sale() {
    let mut reader = Reader::arrive();
    let regular = reader.records(FEED);
    reader.turn_to("Run a sale");
    let sale = reader.block("csv");
    reader.serve("sale.csv", sale);
    reader.run();
    reader.wait_for("A1", &["price", "sale_price"], "49 39.9");
    reader.wait_for("A2", &["price", "sale_price"], "49 29.9");

    reader.run_with(&[("2027-02-01T00:00:00Z", &soon())]);
    let of_deal = || {
        let sale_price = |change: &Value| values(&change["record"], &["sale_price"]);
        Vec::from_iter(changes(&reader.messages(), FEED).filter(|it| it["key"] == "A3").map(sale_price))
    };
    eventually("the deal has come and gone", || of_deal() == ["-", "19.9", "-"]);

    reader.run();
    assert_eq!(reader.records(FEED), regular);
}

#[test]
fn a_move_to_another_platform() {
    let mut reader = Reader::with_stock();
    reader.cli("override shop-42 A5 --hide").exits(0);
    let before = reader.records(FEED);
    reader.turn_to("When a shop changes platform");
    reader.serve("products.json", moved("id", "90"));
    assert_eq!(reader.run().lines()[0]["effect"]["findings"][0]["on"], "replaced");
    assert_eq!(reader.expect(json!({"type": "scan.held"}))["findings"][0]["on"], "replaced");
    assert_eq!(reader.records(FEED), before);

    assert_eq!(reader.run().lines()[0]["finding"]["on"], "replaced");
    let sent = reader.last_changes();
    let sent = rows(sent["changes"].as_array().unwrap(), &["op", "key", "previous_key"]);
    for number in (1..=PRODUCTS).filter(|number| *number != 5) {
        for change in [format!("added 90{number} A{number}"), format!("removed A{number} -")] {
            assert!(sent.contains(&change), "{change} is not in {sent:?}");
        }
    }
    let records = reader.records(FEED);
    assert_eq!((records.len(), &records["902"]["quantity"]), (PRODUCTS, &json!("7")));

    reader.serve("products.json", moved("sku", "N"));
    assert_eq!(reader.fail(FEED)["code"], "key_missing");
    reader.run();
    reader.wait_for("N2", &["quantity"], "7");
    let sent = reader.last_changes();
    assert_eq!(sent["reason"], "first");
    assert_eq!(rows(sent["changes"].as_array().unwrap(), &["op", "previous_key"]), ["added -"; PRODUCTS]);
    assert_eq!(reader.records(FEED).len(), PRODUCTS);
    assert_eq!(rows(&reader.run().lines(), &["key"]), ["A5"]);
}

#[test]
fn a_dispute() {
    let mut reader = Reader::arrive();
    let then = moment();
    reader.serve("feed.csv", catalogue("55"));
    reader.scan(FEED);
    reader.turn_to("Look up, correct or hide a product");
    let printed = reader.run_with(&[("2027-01-15T14:30:00Z", &then)]).lines();
    let row = |line: &Value| values(line, &["key", "op"]) + " " + &values(&line["record"], &["price"]);
    assert_eq!(
        Vec::from_iter(printed.iter().map(row)),
        ["A2 - 55", "A2 - 49", "A2 updated 55", "A2 added 49"]
    );

    reader.run();
    assert_eq!(row(&reader.last_changes()["changes"][0]), "A2 removed 55");
    reader.serve("feed.csv", catalogue("52"));
    reader.scan(FEED);
    assert!(!reader.records(FEED).contains_key("A2"));
    reader.run();
    assert_eq!(row(&reader.last_changes()["changes"][0]), "A2 added 52");
}

#[test]
fn an_outage() {
    let mut reader = Reader::with_stock();
    let before = reader.records(FEED);
    reader.turn_to("When a shop is down or pauses");
    reader.run_with(&[("6h", "1ms")]);
    reader.run();
    for (feed, path) in [(FEED, "/feed.csv"), ("shop-42-stock", "/stock.csv")] {
        reader.server.reply(path, Reply::status(503));
        (0..3).for_each(|_| assert_eq!(reader.fail(feed)["http_status"], 503));
    }
    assert_eq!(reader.records(FEED), before);

    // The catalogue is back, but the stock file is not.
    reader.serve("feed.csv", catalogue("49"));
    reader.run();
    (0..3).for_each(|_| drop(reader.fail("shop-42-stock")));
    reader.wait_for("A1", &["quantity", "availability"], "5 in_stock");
    assert_eq!(reader.records(FEED).len(), PRODUCTS);

    reader.serve("stock.csv", format!("ean,stock\n{},0\n{},7\n", barcode(1), barcode(2)));
    reader.scan("shop-42-stock");
    assert_eq!(reader.records(FEED), before);
}

#[test]
fn leaving() {
    let mut reader = Reader::with_stock();
    reader.turn_to("When a shop leaves");
    reader.run_with(&[("2027-01-01", "2020-01-01")]);
    reader.expect(json!({"type": "feed.removed", "feed": FEED}));
    let messages = reader.messages();
    assert!(rebuild(&messages, FEED).is_empty());
    assert_eq!(messages.iter().rfind(|it| it["feed"] == FEED).unwrap()["type"], "feed.removed");
    assert!(reader.site.ok(&["status"]).is_empty());
    let saved = std::fs::read_to_string(reader.site.path("shop-42.jsonl")).unwrap();
    assert!(saved.contains(r#""key":"A2","op":"updated","field":"quantity","old":"5","new":"7""#), "{saved}");
}
