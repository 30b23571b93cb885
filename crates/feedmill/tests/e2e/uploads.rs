//! Feeds whose publisher uploads them.

use std::io::Write;
use std::net::{Shutdown, TcpStream};

use feedmill_model::Time;
use feedmill_testkit::{Catalogue, Gate, Layout, Reply};
use serde_json::{Value, json};

use crate::access::add_token;
use crate::app::{changes, of_type};
use crate::harness::{POSTGRES, eventually, feed_table, prices};
use crate::shop::{Shop, values};
use crate::stack::Stack;
use crate::web::{Admin, Answer, send};

const ROUTE: &str = "PUT /api/v1/feeds/shop/content";

fn open(mut settings: Value) -> Shop {
    let shop = Shop::empty();
    settings["url"] = "upload:".into();
    shop.admin.call("PUT", "/feeds/shop", &settings.to_string()).is(200);
    shop
}

fn upload(admin: &Admin, headers: &[&str], body: impl AsRef<[u8]>) -> Answer {
    let token = format!("Authorization: Bearer {}", admin.token);
    send(&admin.address, ROUTE, &[&[token.as_str()], headers].concat(), body.as_ref())
}

/// Sends these bytes after the headers, and nothing more.
fn upload_and_hang_up(admin: &Admin, header: &str, bytes: &str) {
    let mut stream = TcpStream::connect(&admin.address).unwrap();
    write!(
        stream,
        "{ROUTE} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {}\r\n{header}\r\n\r\n{bytes}",
        admin.token
    )
    .unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    std::io::copy(&mut stream, &mut std::io::sink()).unwrap();
}

#[test]
fn a_shop_uploads_with_its_own_token_and_the_last_file_serves_a_change_of_settings() {
    let shop = open(json!({"every": "1h"}));
    let view = shop.admin.get("/feeds/shop");
    assert_eq!((&view["status"], &view["due_at"]), (&json!("new"), &json!(null)));
    shop.ask(json!({"op": "scan", "feed": "shop"}), "scan.failed");

    let token = add_token(&shop.site, "publisher", &["--role", "upload", "--feed", "shop"]);
    let mut catalogue = Catalogue::new(3000, 7);
    for _ in 0..2 {
        let body = String::from_utf8(catalogue.bytes(Layout::Csv)).unwrap();
        assert!(body.len() > 1 << 20);
        assert_eq!(shop.admin.send_as(&token, ROUTE, &body).is(202)["bytes"], body.len());
        assert_eq!(shop.records("shop"), catalogue.records(Layout::Csv));
        catalogue.change(5, 5, 5);
    }
    assert_eq!(
        values(&shop.admin.get("/audit?feed=shop")["entries"][0], &["op", "actor"]),
        "upload publisher"
    );
    assert_eq!(shop.scan("shop")["outcome"], "not_modified");

    assert_eq!(shop.admin.call("POST", "/feeds/shop/inspect", "{}").is(200)["stats"]["records"], 3000);
    shop.ask(json!({"op": "patch", "feed": "shop", "set": {"ignore": "description"}}), "scan.finished");
    assert!(shop.records("shop").values().all(|record| record["description"].is_null()));
    assert!(shop.site.ok(&["scan", "shop", "--dry-run"]).is_empty());
}

#[test]
fn a_body_that_is_cut_too_large_or_for_the_wrong_feed_changes_nothing() {
    let shop = open(json!({"max_size": "1KiB"}));
    upload(&shop.admin, &[], prices(20, "5")).is(202);
    let before = (shop.records("shop"), of_type(&shop.messages(), "scan.finished"));

    let short = prices(18, "6");
    upload_and_hang_up(&shop.admin, "Content-Length: 900", &short);
    upload_and_hang_up(
        &shop.admin,
        "Transfer-Encoding: chunked",
        &format!("{:x}\r\n{short}\r\n", short.len()),
    );
    let long = prices(400, "6");
    upload_and_hang_up(
        &shop.admin,
        "Transfer-Encoding: chunked",
        &format!("{:x}\r\n{long}\r\n0\r\n\r\n", long.len()),
    );
    upload(&shop.admin, &["Content-Length: 2000"], "").fails(413, "too_large");
    upload(&shop.admin, &[], "").fails(400, "bad_command");
    upload(&shop.admin, &["Content-Type: multipart/form-data; boundary=x"], &short).fails(400, "bad_command");
    upload(&shop.admin, &["Content-Range: bytes 0-99/200"], &short).fails(400, "bad_command");
    let other = add_token(&shop.site, "other", &["--role", "upload", "--feed", "other"]);
    shop.admin.send_as(&other, ROUTE, &short).fails(403, "not_allowed");
    shop.admin.call("PUT", "/feeds/other/content", &short).fails(404, "unknown_feed");
    shop.admin.call("PUT", "/feeds/other", &json!({"url": shop.url("other")}).to_string()).is(200);
    shop.admin.call("PUT", "/feeds/other/content", &short).fails(400, "bad_command");

    assert_eq!((shop.records("shop"), of_type(&shop.messages(), "scan.finished")), before);
    assert_eq!(shop.scan("shop")["outcome"], "not_modified");
}

#[test]
fn uploads_that_were_accepted_survive_a_kill_and_are_applied_in_order() {
    for database in ["state.db".to_owned(), POSTGRES.create_database()] {
        let stack = Stack::new();
        stack.config_on(
            &database,
            &format!("[scan]\nlease = '2s'\n{}", feed_table("shop", "upload:", "mode = 'partial'")),
        );
        // A download that never ends has the only slot, so that no upload is scanned before the kill.
        let mut command = stack.site.command(&["run"]);
        command.env("FEEDMILL_FETCH_CONCURRENCY", "1");
        let admin = Admin::start_as(&stack.site, command);
        stack.server.reply("/slow", Reply::ok(prices(1, "1")).after(&Gate::default()));
        stack.put("slow");
        stack.send(json!({"op": "scan", "feed": "slow"}));
        eventually("the slot is taken", || stack.downloads("slow") == 1);

        let deltas = ["id,price\n1,5\n2,5\n", "not a feed", "id,price\n2,6\n3,6\n", "id,price\n2,7\n"];
        deltas.iter().for_each(|delta| drop(upload(&admin, &[], delta).is(202)));
        assert_eq!(admin.get("/feeds/shop")["pending"], 4);
        drop(admin);

        let shop = Shop::on(stack);
        assert_eq!(shop.table_of(&["price"]), ["1 5", "2 7", "3 6"]);
        let messages = shop.messages();
        let of_two = changes(&messages, "shop").filter(|change| change["key"] == "2");
        assert_eq!(
            Vec::from_iter(of_two.map(|change| values(&change["record"], &["price"]))),
            ["5", "6", "7"]
        );
    }
}

#[test]
fn a_paused_feed_scans_its_latest_upload_once_it_is_resumed_and_older_ones_are_deleted() {
    let shop = open(json!({}));
    upload(&shop.admin, &[], prices(2, "5")).is(202);
    assert_eq!(shop.table_of(&["price"]), ["0 5", "1 5"]);
    shop.admin.call("POST", "/feeds/shop/pause", "").is(200);
    upload(&shop.admin, &[], prices(2, "6")).is(202);
    upload(&shop.admin, &[], prices(2, "7")).is(202);
    assert_eq!(shop.table_of(&["price"]), ["0 5", "1 5"]);
    shop.admin.call("POST", "/feeds/shop/resume", "").is(200);
    assert_eq!(shop.table_of(&["price"]), ["0 7", "1 7"]);

    let stored = || {
        shop.site.with_store(async |store| {
            store.uploads().prune(Time::now()).await.unwrap();
            let mut stored = Vec::new();
            for upload in 1..=3 {
                stored.push(!store.uploads().read(upload, 0).await.unwrap().is_empty());
            }
            stored
        })
    };
    assert_eq!(stored(), [false, false, true]);
    shop.admin.call("DELETE", "/feeds/shop", "").is(200);
    assert_eq!(stored(), [false; 3]);
}
