//! `scan --dry-run`, `inspect` and `diff` share the pipeline of `scan`, so they must agree with it.

use std::fs::File;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use feedmill_testkit::{Reply, Server};
use serde_json::json;

use crate::harness::{Site, feed_table, fetch_table, prices};

#[test]
fn a_preview_downloads_from_an_adopted_move() {
    let (site, server) = (Site::new(), Server::http());
    server.reply("/old", Reply::redirect(301, "/new"));
    server.put("/new", prices(2, "1"));
    site.config(fetch_table(&server) + &feed_table("shop", &server.url("/old"), ""));
    (0..3).for_each(|_| drop(site.ok(&["scan", "shop"])));
    server.reply("/old", Reply::status(404));
    server.put("/new", prices(3, "1"));
    assert_eq!(site.ok(&["scan", "shop", "--dry-run"]).len(), 1);
    assert_eq!(site.ok(&["inspect", "shop"])[0]["stats"]["records"], 3);
}

#[test]
fn inspect_reads_a_known_feed_with_its_stored_key() {
    let site = Site::new();
    site.write("shop.csv", "sku,price\na,1\nb,2\n");
    site.ok(&["scan", "shop.csv", "--id", "shop"]);
    site.write("shop.csv", "id,sku,price\n1,a,1\n2,b,2\n");
    let inspection = site.ok(&["inspect", "shop"]).remove(0);
    assert_eq!(
        (&inspection["settings"]["key"], &inspection["samples"][0]["key"]),
        (&json!(["sku"]), &json!("a"))
    );
    let key = json!({"name": "key", "value": "sku", "why": "it is stored"});
    assert!(inspection["detected"].as_array().unwrap().contains(&key), "{inspection}");
    let refused = site.run(&["inspect", "shop", "--key", "id"]).exits(2);
    assert!(refused.stderr.contains("rekey_required"), "{}", refused.stderr);
}

#[test]
fn no_command_reads_a_file_that_is_being_written() {
    let (site, is_done) = (Site::new(), AtomicBool::new(false));
    site.write("old.csv", prices(2, "1"));
    site.write("shop.csv", prices(300_000, "1"));
    let commands: [&[&str]; 4] = [
        &["scan", "shop.csv"],
        &["scan", "shop.csv", "--dry-run"],
        &["inspect", "shop.csv"],
        &["diff", "old.csv", "shop.csv"],
    ];
    let results = std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut file = File::options().append(true).open(site.path("shop.csv")).unwrap();
            for key in (300_000..).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                file.write_all(format!("{key},1\n").as_bytes()).unwrap();
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
        });
        let results = commands.map(|args| site.run(args));
        is_done.store(true, Ordering::Relaxed);
        results
    });
    for ran in results {
        ran.fails("truncated");
    }
}

#[test]
fn inspect_shows_no_secret_of_a_stored_feed() {
    let (site, server) = (Site::new(), Server::http());
    server.put("/9f86d081884c7d65.csv", prices(2, "1"));
    let url = server.url("/9f86d081884c7d65.csv?key=SECRET").replace("//", "//SECRET@");
    let more = "username = 'SECRET'\npassword = 'SECRET'\nheaders = { X-Key = 'SECRET' }";
    site.config(fetch_table(&server) + &feed_table("shop", &url, more));
    for output in ["text", "jsonl"] {
        let shown = site.run(&["inspect", "shop", "--output", output]).exits(0).stdout;
        assert!(shown.contains("/***.csv?key=***") && shown.contains("${FEED_X_KEY}"), "{shown}");
        assert!(!shown.contains("SECRET") && !shown.contains("9f86d081884c7d65"), "{shown}");
    }
}

#[test]
fn the_block_that_inspect_prints_gives_the_same_settings_when_pasted() {
    let site = Site::new();
    site.write("shop.csv", prices(2, "1"));
    let meta =
        json!({"tags": ["a"], "deep": [[1.5]], "text": "${HOME} \" \\ \u{202e}\n", "a b": {"c": true}});
    let mut with_null = meta.clone();
    with_null["none"] = json!(null);
    let args = ["inspect", "shop.csv", "--id", "shop", "--meta", &with_null.to_string(), "--output", "text"];
    let shown = site.run(&args).exits(0).stdout;
    assert!(!shown.contains('\u{202e}'), "{shown}");
    site.config(&shown[shown.find("[[feeds]]").unwrap()..]);
    assert_eq!(site.ok(&["inspect", "shop"])[0]["settings"]["meta"], meta);
}
