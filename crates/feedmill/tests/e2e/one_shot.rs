//! `scan`, `diff`, `inspect`, `export` and `approve`, as typed at a shell.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use feedmill_testkit::{Reply, Server};
use serde_json::{Value, json};

use crate::harness::{Ran, Site, prices};

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../config/samples");

fn ops(changes: &[Value]) -> Vec<String> {
    changes
        .iter()
        .map(|change| format!("{} {}", change["op"].as_str().unwrap(), change["key"].as_str().unwrap()))
        .collect()
}

#[test]
fn the_readme_shows_what_the_sample_feeds_print() {
    let site = Site::new();
    assert_eq!(site.ok(&["scan", &format!("{SAMPLES}/shop.xml"), "--id", "shop"]).len(), 4);
    let later = site
        .run(&["scan", &format!("{SAMPLES}/shop-later.xml"), "--id", "shop", "--output", "text"])
        .exits(0);
    assert!(
        later.stdout.contains("price 9.90 → 8.50") && later.stderr.contains("1 added, 1 updated, 1 removed")
    );
    assert!(include_str!("../../../../README.md").contains(&later.stdout), "{}", later.stdout);
    assert_eq!(site.ok(&["scan", "shop"]), [] as [Value; 0]);
    assert_eq!(site.export("shop")["A101"]["price"], "8.50");
}

#[test]
fn diff_exits_with_1_for_changes_and_prints_none_when_it_fails() {
    let site = Site::new();
    site.write("old.csv", prices(30_000, "1"));
    site.write("new.csv", prices(30_000, "2"));
    site.write("cut.csv", prices(30_000, "2") + "cut");
    assert_eq!(site.run(&["diff", "old.csv", "old.csv"]).exits(0).stdout, "");
    assert_eq!(site.run(&["diff", "old.csv", "new.csv"]).exits(1).lines().len(), 30_000);
    assert!(site.run(&["diff", "old.csv", "cut.csv"]).fails("truncated").stderr.contains("line 30002"));
    site.run(&["diff", "old.csv", "none.csv"]).fails("file");
}

#[test]
fn a_failed_scan_changes_nothing() {
    let (site, server) = (Site::new(), Server::http());
    let good = "<products><product><id>1</id></product><product><id>2</id></product></products>";
    server.put("/feed", good);
    assert_eq!(site.ok(&["scan", &server.url("/feed"), "--id", "shop"]).len(), 2);
    let failures = [
        (Reply::ok(&good[..40]), "truncated"),
        (Reply::ok("id\n1\n2\n").cut_after(5), "truncated"),
        (Reply::ok("<!DOCTYPE html><html><body>Sign in</body></html>"), "not_a_feed"),
        (Reply::ok(""), "not_a_feed"),
        (Reply::ok(good.replace("id>", "code>")), "key_missing"),
        (Reply::ok(good.replace("product>", "offer>")), "record_missing"),
    ];
    for (reply, code) in failures {
        server.reply("/feed", reply);
        site.run(&["scan", &server.url("/feed"), "--id", "shop"]).fails(code);
        assert_eq!(site.export("shop").len(), 2);
    }
    server.put("/feed", good);
    assert_eq!(site.ok(&["scan", &server.url("/feed"), "--id", "shop"]).len(), 0);
}

#[test]
fn a_collapse_is_held_until_it_ends_or_is_approved() {
    let site = Site::new();
    let scan = |count| {
        site.write("feed.csv", prices(count, "1"));
        site.run(&["scan", "feed.csv", "--id", "shop"])
    };
    scan(100).exits(0);
    assert!(scan(2).exits(3).stderr.contains("98 removals held"));
    assert_eq!(scan(100).exits(0).stdout, "");
    assert_eq!(scan(2).exits(3).stdout, "");
    assert_eq!(scan(2).exits(3).stdout, "");
    assert_eq!(site.ok(&["export", "shop", "--held"]).len(), 98);
    assert_eq!(site.ok(&["approve", "shop"]).len(), 98);
    assert_eq!((scan(2).exits(0).stdout, site.export("shop").len()), (String::new(), 2));
}

#[test]
fn a_hold_ends_by_itself_even_when_the_body_stays_the_same() {
    let site = Site::new();
    let scan = || site.run(&["scan", "feed.csv", "--hold-for", "1ms"]);
    site.write("feed.csv", prices(100, "1"));
    scan().exits(0);
    site.write("feed.csv", prices(50, "1"));
    scan().exits(3);
    assert_eq!(scan().exits(0).lines().len(), 50);
}

#[test]
fn a_dry_run_stores_nothing() {
    let site = Site::new();
    site.write("feed.csv", prices(2, "1"));
    for flags in [&["--dry-run"][..], &["--dry-run"], &[]] {
        assert_eq!(site.ok(&[&["scan", "feed.csv"], flags].concat()).len(), 2);
    }
    site.write("feed.csv", prices(1, "2"));
    for flags in [&["--dry-run"][..], &[]] {
        assert_eq!(ops(&site.ok(&[&["scan", "feed.csv"], flags].concat())), ["updated 0", "removed 1"]);
    }
}

#[test]
fn changed_settings_reread_an_unchanged_body() {
    let site = Site::new();
    site.write("feed.csv", "id,sku,price\n1,A,\"1,50\"\n");
    let scan = |flags: &[&str]| site.run(&[&["scan", "feed.csv"], flags].concat());
    assert_eq!(scan(&["--baseline"]).exits(0).stdout, "");
    let changes = scan(&["--numbers", "price", "--fields", "cost=price"]).exits(0).lines();
    assert_eq!(changes[0]["record"], json!({"cost": "1.5"}));
    scan(&["--key", "sku"]).fails("rekey_required");
    assert_eq!(ops(&scan(&["--key", "sku", "--rekey"]).exits(0).lines()), ["added A"]);
}

#[test]
fn standard_input_is_a_source() {
    let site = Site::new();
    let mut scan = site.command(&["scan", "-", "--id", "piped"]);
    let mut child = scan.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(prices(3, "1").as_bytes()).unwrap();
    assert!(child.wait().unwrap().success());
    assert_eq!(site.export("piped").len(), 3);
}

#[test]
fn a_closed_pipe_is_no_crash_and_what_was_not_printed_comes_next_time() {
    let site = Site::new();
    site.write("feed.csv", prices(20_000, "1"));
    let mut child =
        site.command(&["scan", "feed.csv"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let ended = child.wait_with_output().unwrap();
    assert!(ended.status.code().is_some() && !String::from_utf8_lossy(&ended.stderr).contains("panicked"));
    let rest = site.ok(&["scan", "feed.csv"]);
    assert!(rest.len() > 15_000 && rest[rest.len() - 1]["key"] == "19999");
}

#[test]
fn a_terminal_gets_colours_but_never_the_feeds_own_escapes() {
    let site = Site::new();
    site.write("old.csv", "id,name\n1,a\n");
    site.write("new.csv", "id,name\n1,\x1b]0;title\x07\u{202e}b\n\x1b[2J,c\n\x1b[2J,d\n");
    for arguments in ["diff old.csv new.csv", "inspect new.csv"] {
        let line = format!("{} {arguments}", env!("CARGO_BIN_EXE_feedmill"));
        let mut script = Command::new("script");
        script.args(["-qc", &line, "/dev/null"]).current_dir(site.path("")).env("HOME", site.path(""));
        let shown = Ran::of(script.env("TERM", "xterm").env_remove("NO_COLOR").stdin(Stdio::null())).stdout;
        assert!(shown.contains("\x1b[0m") && shown.contains("title"), "{shown}");
        assert!(
            !shown.contains("\x1b]") && !shown.contains("\x1b[2J") && !shown.contains(['\x07', '\u{202e}']),
            "{shown:?}"
        );
    }
}

#[test]
fn inspect_explains_a_feed_and_its_block_can_be_pasted() {
    let site = Site::new();
    site.write("feed.csv", "Prices\nsku;name;note\nA;Cup;\nB;Pot;new\nB;Lid;\n");
    let report = site.ok(&["inspect", "feed.csv"]).remove(0);
    let detected: Vec<_> =
        report["detected"].as_array().unwrap().iter().map(|found| found["value"].clone()).collect();
    assert_eq!(detected, ["csv", "utf-8", ";", "1", "sku", "full"]);
    assert_eq!(report["fields"][2], json!({"name": "note", "filled": 1, "example": "new"}));
    assert_eq!(report["problems"]["samples"][0]["line"], 5);
    let text = site.run(&["inspect", "feed.csv", "--id", "shop", "--output", "text"]).exits(0).stdout;
    site.config(&text[text.find("[[feeds]]").unwrap()..]);
    assert_eq!(ops(&site.ok(&["scan", "shop"])), ["added A", "added B"]);

    site.write("keyless.csv", "name;colour\nCup;red\n");
    let refused = site.run(&["inspect", "keyless.csv", "--output", "text"]).exits(2);
    assert!(refused.stdout.contains("delimiter") && refused.stderr.contains("key_missing"));
}

#[test]
fn a_mistyped_id_is_not_stored_as_a_feed() {
    let site = Site::new();
    site.write("shop.csv", prices(1, "1"));
    site.ok(&["scan", "shop.csv", "--id", "shop"]);
    site.run(&["scan", "shpo"]).fails("file");
    assert_eq!(site.ok(&["status"]).len(), 1);
}

#[test]
fn check_finds_a_key_that_would_stop_the_daemon_and_stores_nothing() {
    let site = Site::new();
    site.write("shop.csv", prices(1, "1"));
    let config = |more: &str| {
        site.config(format!("database = 'state.db'\n[[feeds]]\nid = 42\nurl = 'shop.csv'\n{more}"))
    };
    config("");
    site.ok(&["run", "--burst"]);
    config("key = 'price'");
    assert!(
        site.run(&["check", "--connect"]).fails("rekey_required").stderr.contains("of 42, which is `id`")
    );
    config("[[feeds]]\nid = 'new'\nurl = 'shop.csv'");
    site.ok(&["check", "--connect"]);
    assert_eq!(site.ok(&["status"]).len(), 1);
}

#[test]
fn inspect_and_status_show_a_repeated_problem_once_with_its_count() {
    let site = Site::new();
    let rows: String = (0..30).map(|no| format!("{no},Cup,5\n{},Pot,\n", no + 100)).collect();
    site.write("shop.csv", format!("id,title,price\n{rows}"));
    site.ok(&["scan", "shop.csv", "--id", "shop", "--shape", "product"]);
    for command in [&["inspect", "shop.csv", "--shape", "product"][..], &["status", "shop"]] {
        let shown = site.run(&[command, &["--output", "text"]].concat()).exits(0).stdout;
        let lines: Vec<_> = shown.lines().filter(|line| line.contains(" line ")).collect();
        assert!(matches!(lines[..], [line] if line.contains("  30 times, such as line 3: ")), "{shown}");
    }
}
