//! Feeds in a bucket, on a server that checks signatures.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread;

use feedmill_testkit::{Reply, S3, Server};
use serde_json::json;

use crate::harness::{Ran, Site, feed_table, prices, text};

static STORE: LazyLock<S3> = LazyLock::new(S3::start);

const LOOPBACK: &str = "[fetch]\nallow_networks = ['127.0.0.1']\n";

fn login() -> String {
    format!("username = '{}'\npassword = '{}'", S3::KEY, S3::SECRET)
}

fn site_at(endpoint: &str, key: &str, settings: &str) -> Site {
    let site = Site::new();
    let settings = format!("s3 = {{ endpoint = '{endpoint}' }}\n{settings}");
    site.config(LOOPBACK.to_owned() + &feed_table("shop", &format!("s3://{}/{key}", S3::BUCKET), &settings));
    site
}

fn site(key: &str, settings: &str) -> Site {
    site_at(&STORE.endpoint(), key, &format!("{}\n{settings}", login()))
}

/// Scans, and returns the number of changes with the outcome.
fn scan(site: &Site) -> (usize, String) {
    (site.ok(&["scan", "shop"]).len(), text(&site.status("shop")["last"]["outcome"]))
}

/// A proxy to the store, which makes a `change` once, when a reply has reached the bytes of `mark`.
fn changing_at(mark: &'static str, change: impl FnOnce() + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let change = Arc::new(Mutex::new(Some(change)));
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut server = TcpStream::connect(("127.0.0.1", STORE.port())).unwrap();
            let (mut from, mut to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            thread::spawn(move || (std::io::copy(&mut from, &mut to), to.shutdown(std::net::Shutdown::Both)));
            let change = Arc::clone(&change);
            thread::spawn(move || {
                let mut buffer = vec![0; 64 << 10];
                while let Ok(length @ 1..) = server.read(&mut buffer) {
                    if memchr::memmem::find(&buffer[..length], mark.as_bytes()).is_some() {
                        change.lock().unwrap().take().into_iter().for_each(|change| change());
                    }
                    if client.write_all(&buffer[..length]).is_err() {
                        break;
                    }
                }
                client.shutdown(std::net::Shutdown::Both)
            });
        }
    });
    endpoint
}

#[test]
fn an_object_is_read_again_only_when_its_etag_changes() {
    let key = "one/Bestände 50%+ (a&b).csv";
    let site = site(key, "");
    STORE.put(key, prices(30, "5"));
    assert_eq!(scan(&site), (30, "changed".into()));
    assert_eq!(scan(&site), (0, "not_modified".into()));
    // Its last key is gone, and that needs no second look.
    STORE.put(key, prices(29, "5"));
    assert_eq!(scan(&site), (1, "changed".into()));
    STORE.delete(key);
    assert!(site.run(&["scan", "shop"]).fails("http_status").stderr.contains("check the bucket and the key"));
}

#[test]
fn a_listing_of_several_pages_is_read_to_its_end() {
    for key in 0..1100 {
        STORE.put(&format!("many/part {key:04}+.csv"), format!("id,price\n{key},5\n"));
    }
    for other in ["many/notes.txt", "many/z.csv.part", "many/old/part.csv", "many-more/part.csv"] {
        STORE.put(other, "id,price\nother,5\n");
    }
    let all = site("many", "files = '*.csv'");
    assert_eq!(scan(&all), (1100, "changed".into()));
    assert_eq!(scan(&all), (0, "not_modified".into()));
    crate::shop::moment();
    STORE.put("many/part 1050+.csv", "id,price\n1050,6\n");
    assert_eq!(scan(&all), (1, "changed".into()));

    let keys =
        |site: Site| Vec::from_iter(site.ok(&["scan", "shop"]).iter().map(|change| text(&change["key"])));
    assert_eq!(keys(site("many/", "files = '*.csv'\nnewest = true")), ["1050"]);
    assert_eq!(keys(site("many/", "files = 'old/*.csv'")), ["other"]);
    site("none/", "files = '*.csv'").run(&["scan", "shop"]).fails("file");
}

#[test]
fn an_object_that_is_replaced_during_its_download_is_read_as_one_version_or_not_at_all() {
    let version = |price: &str| {
        let row = |key| format!("{key},{price},{}\n", "x".repeat(4000));
        format!("id,price,note\n{}", String::from_iter((0..8000).map(row)))
    };
    STORE.put("replaced.csv", version("5"));
    let site = site_at(
        &changing_at("id,price,note", move || STORE.put("replaced.csv", version("6"))),
        "replaced.csv",
        &login(),
    );
    let prices = || {
        let records = site.export("shop");
        (
            records.len(),
            std::collections::BTreeSet::from_iter(records.values().map(|record| text(&record["price"]))),
        )
    };
    let first = site.run(&["scan", "shop"]);
    match first.code {
        Some(0) => assert_eq!(prices(), (8000, ["5".to_owned()].into())),
        _ => drop(first.fails("truncated")),
    }
    site.ok(&["scan", "shop"]);
    assert_eq!(prices(), (8000, ["6".to_owned()].into()));
}

#[test]
fn a_set_that_changes_during_its_download_fails_the_scan() {
    // The first is replaced once it has been read, and the last before it is.
    for (folder, replaced) in [("early", 0), ("late", 9)] {
        (0..10).for_each(|key| STORE.put(&format!("{folder}/{key}.csv"), format!("id,price\nkey-{key},5\n")));
        let change =
            move || STORE.put(&format!("{folder}/{replaced}.csv"), format!("id,price\nkey-{replaced},6\n"));
        let site = site_at(&changing_at("key-4,5", change), folder, &format!("{}\nfiles = '*'", login()));
        let stderr = site.run(&["scan", "shop"]).fails("truncated").stderr;
        assert!(stderr.contains(&format!("\"{replaced}.csv\" changed")), "{stderr}");
        assert_eq!(scan(&site), (10, "changed".into()));
    }
}

#[test]
fn a_wrong_secret_and_a_private_endpoint_are_refused_without_showing_the_signed_url() {
    STORE.put("guarded.csv", prices(3, "5"));
    let wrong = site_at(&STORE.endpoint(), "guarded.csv", &format!("{}x'", login().trim_end_matches('\'')));
    let stderr = wrong.run(&["scan", "shop"]).fails("http_status").stderr;
    assert!(stderr.contains("403") && stderr.contains("s3://shops/guarded.csv"), "{stderr}");
    assert!(!stderr.contains("X-Amz") && !stderr.contains(S3::KEY), "{stderr}");

    let site = site("guarded.csv", "");
    site.config(std::fs::read_to_string(site.path("feedmill.toml")).unwrap().replace(LOOPBACK, ""));
    site.run(&["scan", "shop"]).fails("address_refused");
}

#[test]
fn only_a_feed_of_the_config_file_uses_the_machines_credentials() {
    STORE.put("machine.csv", prices(3, "5"));
    let agent = Server::http();
    agent.handle("/role", |request| match request.header("authorization") {
        Some("agent-token") => Reply::ok(
            json!({"AccessKeyId": S3::KEY, "SecretAccessKey": S3::SECRET, "Token": "", "Expiration": "2099-01-01T00:00:00Z"}).to_string(),
        ),
        _ => Reply::status(401),
    });
    let role = agent.url("/role");
    for variables in [
        [("AWS_ACCESS_KEY_ID", S3::KEY), ("AWS_SECRET_ACCESS_KEY", S3::SECRET)],
        [("AWS_CONTAINER_CREDENTIALS_FULL_URI", &role), ("AWS_CONTAINER_AUTHORIZATION_TOKEN", "agent-token")],
    ] {
        let site = site_at(&STORE.endpoint(), "machine.csv", "");
        let run = |args: &[&str]| Ran::of(site.command(args).envs(variables));
        assert_eq!(run(&["scan", "shop"]).exits(0).lines().len(), 3);
        let s3 = json!({"endpoint": STORE.endpoint()}).to_string();
        run(&["feeds", "add", "s3://shops/machine.csv", "--id", "added", "--s3", &s3]).exits(0);
        assert!(
            run(&["scan", "added"]).fails("http_status").stderr.contains("only a feed of the config file")
        );
    }
    assert_eq!(agent.requests().len(), 1);
}

#[test]
fn credentials_do_not_follow_a_bucket_to_another_endpoint() {
    let (site, elsewhere) = (Site::new(), Server::http());
    site.config(format!("{LOOPBACK}[defaults]\n{}\ncredential_hosts = ['shops']", login()));
    let s3 = |endpoint: String| json!({"endpoint": endpoint}).to_string();
    site.ok(&["feeds", "add", "s3://shops/f.csv", "--id", "inheriting", "--s3", &s3(elsewhere.url(""))]);
    site.run(&["scan", "inheriting"]).fails("http_status");
    assert_eq!(elsewhere.requests()[0].target, "/shops/f.csv");

    let own = ["--id", "own", "--username", S3::KEY, "--password", S3::SECRET, "--s3", &s3(STORE.endpoint())];
    site.ok(&[&["feeds", "add", "s3://shops/f.csv"], &own[..]].concat());
    site.run(&["feeds", "set", "own", "--s3", &s3(elsewhere.url(""))]).fails("not_allowed");
}
