//! The audit log has every change of settings and every decision, whichever way it came.

use serde_json::{Value, json};

use crate::access::add_token;
use crate::harness::{POSTGRES, Ran, Site, feed_table, prices, text};
use crate::stack::Stack;
use crate::web::Admin;

/// Each entry's actor, way and op, oldest first.
fn deeds(entries: &[Value]) -> Vec<String> {
    let deed =
        |entry: &Value| ["actor", "via", "op"].map(|name| entry[name].as_str().unwrap_or("-")).join(" ");
    entries.iter().rev().map(deed).collect()
}

fn as_ann(site: &Site, args: &[&str]) {
    Ran::of(site.command(args).env("SUDO_USER", "ann")).exits(0);
}

#[test]
fn each_way_of_changing_a_feed_is_recorded_with_its_actor() {
    let stack = Stack::new();
    let site = &stack.site;
    stack.serve("a", prices(100, "1"));
    let admin = Admin::start(site);
    let token = add_token(site, "bob", &["--role", "admin"]);
    let call = |request: &str, body: Value| {
        admin.send_as(&token, &request.replace(' ', " /api/v1"), &body.to_string())
    };

    call("PUT /feeds/a", json!({"url": stack.url("a?key=hunter-one"), "password": "hunter-two"})).is(200);
    call("PUT /feeds/a", json!({"url": stack.url("a?key=hunter-one"), "password": "hunter-two"})).is(200);
    call("PATCH /feeds/a", json!({"hold_for": "2h", "password": "hunter-three"})).is(200);
    call("PATCH /feeds/a", json!({"hold_for": "soon"})).is(400);
    stack.scan("a");
    stack.serve("a", prices(60, "1"));
    stack.scan("a");
    stack.ask(json!({"op": "window", "id": "w"}), "window.finished");
    stack.ask(json!({"op": "reject", "feed": "a", "actor": "eve@app.example"}), "removals.held");
    stack.ask(json!({"op": "approve", "feed": "a"}), "removals.cleared");
    as_ann(site, &["feeds", "pause", "a"]);
    site.write("feeds.csv", format!("id,url\na,{}\n", stack.url("b")));
    as_ann(site, &["feeds", "import", "feeds.csv"]);
    call("DELETE /feeds/a", json!({})).is(200);

    let entries = site.ok(&["audit", "a"]);
    assert_eq!(
        deeds(&entries),
        [
            "bob api put",
            "bob api patch",
            "eve@app.example redis reject",
            "- redis approve",
            "ann cli pause",
            "ann import put",
            "bob api remove"
        ]
    );
    let patched = &entries[5];
    assert_eq!(patched["before"], json!({"password": "***"}));
    assert_eq!(patched["after"], json!({"hold_for": "2h", "password": "***"}));
    assert_eq!(entries[3]["before"]["held_removals"], 40);
    assert!(!json!(entries).to_string().contains("hunter"));

    let first = admin.get("/audit?feed=a&limit=4");
    let second = admin.get(&format!("/audit?feed=a&after={}", text(&first["next"])));
    assert_eq!((&first["entries"], &second["entries"]), (&json!(entries[..4]), &json!(entries[4..])));
    assert_eq!(second["next"], Value::Null);
    assert_eq!(admin.get("/audit")["entries"], json!(site.ok(&["audit"])));
}

#[test]
fn the_config_file_is_recorded_when_it_changes_something_and_a_copy_keeps_the_log() {
    let site = Site::new();
    let start = |toml: String| {
        site.config(format!("database = 'state.db'\n{toml}"));
        as_ann(&site, &["run", "--burst"]);
    };
    site.write("a.csv", prices(1, "1"));
    start(feed_table("a", "a.csv", ""));
    start(feed_table("a", "a.csv", ""));
    start("[defaults]\nevery = '2h'\n".to_owned() + &feed_table("a", "a.csv", "ignore = 'x'"));
    start("[defaults]\nevery = '2h'\n".to_owned());
    let entries = site.ok(&["audit"]);
    assert_eq!(
        deeds(&entries),
        ["ann reload put", "ann reload defaults", "ann reload put", "ann reload unlist"]
    );
    assert_eq!(entries[2]["after"]["defaults"], json!({"every": "2h"}));

    add_token(&site, "bob", &["--role", "view"]);
    let copy = POSTGRES.create_database();
    site.ok(&["copy-db", &copy]);
    assert_eq!(site.ok(&["audit", "--db", &copy]), site.ok(&["audit"]));
    site.ok(&["tokens", "add", "eve", "--role", "view", "--db", &copy]);
    assert_eq!(site.ok(&["tokens", "list", "--db", &copy]).len(), 2);
}

#[test]
fn entries_are_kept_for_a_year() {
    let site = Site::new();
    site.config("database = 'state.db'");
    for name in ["old", "recent"] {
        add_token(&site, name, &["--role", "view"]);
    }
    site.sql("UPDATE audit SET at = at - 86400000 * CASE no WHEN 1 THEN 367 ELSE 364 END");
    site.ok(&["run", "--burst"]);
    let entries = site.ok(&["audit"]);
    assert_eq!((entries.len(), &entries[0]["after"]["name"]), (1, &json!("recent")));
}
