//! The promises that other crates' tests lean on.

use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{env, thread};

use feedmill_testkit::{Catalogue, Layout, Postgres, Redis};

#[test]
fn the_truth_turns_one_version_into_the_next() {
    for (layout, churn) in [(Layout::Xml, 0.05), (Layout::Csv, 1.0)] {
        let mut shop = Catalogue::new(400, 3);
        let mut records = shop.records(layout);
        let changes = shop.evolve(churn).changes(layout);
        shop.shuffle();
        assert_eq!(changes.len(), (400.0 * churn) as usize);
        for (key, change) in changes {
            let old = match change["op"].as_str() {
                Some("removed") => records.remove(&key),
                _ => records.insert(key, change["record"].clone()),
            };
            assert_eq!(old.is_none(), change["op"] == "added");
            if let (Some(previous), Some(old)) = (change["previous"].as_object(), old) {
                assert!(!previous.is_empty());
                assert!(
                    previous.iter().all(|(name, was)| old[name] == *was && change["record"][name] != *was)
                );
            }
        }
        assert_eq!(records, shop.records(layout));
    }
}

#[test]
fn a_seed_fixes_the_bytes_and_products_have_their_documented_size() {
    for (layout, size) in [(Layout::Xml, 770..810), (Layout::Csv, 445..485)] {
        let bytes = Catalogue::new(2000, 1).bytes(layout);
        assert!(
            bytes == Catalogue::new(2000, 1).bytes(layout) && bytes != Catalogue::new(2000, 2).bytes(layout)
        );
        assert!(size.contains(&(bytes.len() / 2000)), "{}", bytes.len() / 2000);
    }
}

#[test]
fn postgres_keeps_its_data_over_an_outage() {
    let postgres = Postgres::start();
    let (url, port) = (postgres.create_database(), postgres.port());
    assert_ne!(url, postgres.create_database());
    postgres.sql(&url, "CREATE TABLE t AS SELECT 7 AS n");
    postgres.stop();
    assert!(!is_listening(port));
    postgres.restart();
    assert_eq!(postgres.sql(&url, "SELECT n FROM t"), "7");
    let data = postgres.sql(&url, "SHOW data_directory");
    drop(postgres);
    assert!(!is_listening(port) && !Path::new(&data).exists());
}

#[test]
fn redis_restarts_empty_on_the_same_port() {
    let redis = Redis::start_with(&["--requirepass", "secret"]);
    redis.query::<()>(&["SET", "a", "1"]);
    let (url, pid) = (redis.url(), redis.pid());
    redis.restart();
    assert!(redis.url() == url && redis.pid() != pid);
    assert_eq!(redis.query::<u64>(&["DBSIZE"]), 0);
}

/// Runs itself again as the process that exits.
#[test]
fn postgres_and_redis_in_a_static_end_with_their_process() {
    static SERVERS: LazyLock<(Postgres, Redis)> = LazyLock::new(|| (Postgres::start(), Redis::start()));
    if env::var_os("HOLD_SERVERS").is_some() {
        return eprintln!("{} {}", SERVERS.0.port(), SERVERS.1.port());
    }
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["redis_in_a_static", "--nocapture"]).env("HOLD_SERVERS", "1");
    let printed = String::from_utf8(child.output().unwrap().stderr).unwrap();
    let ports: Vec<u16> = printed.split_whitespace().map(|port| port.parse().expect(&printed)).collect();
    assert_eq!(ports.len(), 2);
    let started = Instant::now();
    while ports.iter().any(|&port| is_listening(port)) {
        assert!(started.elapsed() < Duration::from_secs(60), "a server outlived its tests");
        thread::sleep(Duration::from_millis(20));
    }
}

fn is_listening(port: u16) -> bool {
    TcpStream::connect(("127.0.0.1", port)).is_ok()
}
