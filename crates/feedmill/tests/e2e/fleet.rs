//! Many feeds, restarts, and several nodes.

use std::process::Command;
use std::time::Duration;

use feedmill_model::Time;
use feedmill_store::{Location, Store};
use feedmill_testkit::{Gate, Postgres, Redis, Reply, Server};
use serde_json::json;

use crate::app::{self, STREAM, of_type};
use crate::harness::{POSTGRES, Ran, Site, eventually, feed_table, fetch_table, prices, sink_table};

/// Feeds named by number, which are all the server's `/f`.
fn feeds(server: &Server, count: usize, settings: &str) -> String {
    (0..count).map(|no| feed_table(&no.to_string(), &server.url(&format!("/f?{no}")), settings)).collect()
}

#[tokio::test]
async fn a_hundred_thousand_feeds_are_imported_in_any_form() {
    for database in ["state.db".to_owned(), POSTGRES.create_database()] {
        let site = Site::new();
        site.config(format!("database = '{database}'"));
        let list = |numbers: std::ops::Range<u32>, line: &dyn Fn(String) -> String| {
            numbers.map(|no| line(format!("https://{}.feeds.test/{no}", no % 5000))).collect::<String>()
        };
        // The full number once, as a debug build is slow.
        let most = if database == "state.db" { 94_000 } else { 4000 };
        site.write(
            "a.opml",
            format!("<opml>{}</opml>", list(0..3000, &|url| format!("<outline xmlUrl='{url}'/>\n"))),
        );
        site.write("a.jsonl", list(3000..6000, &|url| format!("{}\n", json!({"url": url, "every": "10m"}))));
        site.write("a.csv", format!("url,every\n{}", list(6000..6000 + most, &|url| format!("{url},10m\n"))));
        for file in ["a.opml", "a.jsonl", "a.csv", "a.opml"] {
            site.ok(&["feeds", "import", file]);
        }
        let location = Location::parse(&database, &site.path("")).unwrap();
        let totals = Store::open(&location).await.unwrap().reports().totals(Time(0)).await.unwrap();
        assert_eq!(totals.feeds, 6000 + u64::from(most));
    }
}

#[tokio::test]
async fn an_import_beside_a_daemon_pauses_between_batches_and_schedules_each_from_its_own_start() {
    let site = Site::new();
    site.config("database = 'state.db'");
    let store = Store::open(&Location::parse("state.db", &site.path("")).unwrap()).await.unwrap();
    // This node scans nothing, so the due times stay as they were imported.
    let _daemon = store.join(Duration::from_secs(600)).await.unwrap();
    let rows: String = (0..=2048).map(|no| format!("{no},https://feeds.test/{no}\n")).collect();
    site.write("feeds.csv", format!("id,url\n{rows}"));
    site.ok(&["feeds", "import", "feeds.csv"]);

    let due = async |id| store.feeds().find(id).await.unwrap().unwrap().schedule.due_at.unwrap().0;
    assert_eq!(due("2047").await - due("2046").await, 6);
    assert!(due("2048").await - due("2047").await > 100);
}

#[test]
fn a_restart_causes_no_stampede_and_no_cold_scan() {
    let (site, server) = (Site::new(), Server::http());
    ["/f", "/often"].iter().for_each(|path| server.put(path, prices(3, "1")));
    let often = feed_table("often", &server.url("/often"), "every = '1s'");
    site.config(fetch_table(&server) + &feeds(&server, 100, "") + &often);
    let mut first = site.daemon();
    eventually("every feed is scanned", || of_type(&first.messages(), "changes").len() == 101);
    first.stop();

    let before = server.requests().len();
    let second = site.daemon();
    eventually("the frequent feed is polled", || server.requests().len() >= before + 3);
    for request in &server.requests()[before..] {
        assert!(request.path() == "/often" && request.header("if-none-match").is_some(), "{request:?}");
    }
    assert_eq!(second.messages().len(), 0);
}

#[test]
fn a_low_limit_on_open_files_slows_scans_and_fails_none() {
    let (site, server) = (Site::new(), Server::http());
    server.reply("/f", Reply::ok(prices(3, "1")).delay(Duration::from_millis(300)));
    site.config(format!(
        "database = 'state.db'\n{}per_host = 512\n{}",
        fetch_table(&server),
        feeds(&server, 200, "")
    ));
    let script =
        format!("ulimit -n 128; exec {} run --burst --config feedmill.toml", env!("CARGO_BIN_EXE_feedmill"));
    let ran = Ran::of(Command::new("sh").args(["-c", &script]).current_dir(site.path(""))).exits(0);
    assert!(ran.stderr.contains("allows only 21 downloads"), "{}", ran.stderr);
    assert_eq!(of_type(&ran.lines(), "changes").len(), 200);
}

#[test]
fn moving_to_postgres_causes_no_change_and_loses_none() {
    let (site, server, redis, target) =
        (Site::new(), Server::http(), Redis::start(), POSTGRES.create_database());
    let tables = fetch_table(&server) + &sink_table(&redis) + &feeds(&server, 3, "");
    site.config(format!("database = 'state.db'\n{tables}"));
    server.put("/f", prices(2000, "1"));
    site.ok(&["run", "--burst"]);
    let mut daemon = site.daemon();
    site.run(&["copy-db", &target]).fails("busy");
    daemon.stop();
    site.ok(&["copy-db", &target]);

    site.config(format!("database = '{target}'\n{tables}"));
    let sent = redis.stream(STREAM).len();
    site.ok(&["run", "--burst"]);
    assert_eq!(site.status("0")["last"]["outcome"], "not_modified");
    server.put("/f", prices(2000, "1") + "\n");
    site.ok(&["run", "--burst"]);
    assert_eq!(
        (&site.status("0")["last"]["outcome"], redis.stream(STREAM).len()),
        (&json!("unchanged"), sent)
    );
    server.put("/f", prices(2001, "1"));
    site.ok(&["run", "--burst"]);
    assert_eq!(app::changes(&redis.stream(STREAM)[sent..], "0").count(), 1);
    assert_eq!(app::rebuild(&redis.stream(STREAM), "0"), site.export("0"));
}

#[test]
fn another_node_takes_over_the_scan_and_the_duties_of_a_dead_or_frozen_one() {
    for signal in ["KILL", "STOP"] {
        let (site, server, redis) = (Site::new(), Server::http(), Redis::start());
        let tables = fetch_table(&server) + &sink_table(&redis) + &feeds(&server, 1, "");
        site.config(format!("database = '{}'\n[scan]\nlease = '3s'\n{tables}", POSTGRES.create_database()));
        let gate = Gate::default();
        server.reply("/f", Reply::ok(prices(3, "stale")).after(&gate));
        let mut first = site.daemon();
        eventually("the first node scans", || server.requests().len() == 1);
        first.signal(signal);
        server.put("/f", prices(3, "fresh"));
        let _second = site.daemon();
        app::expect(&redis, json!({"type": "scan.finished"}));
        app::send(&redis, json!({"op": "scan", "feed": "0", "request": 1}));
        app::expect(&redis, json!({"type": "scan.finished", "request": 1}));
        if signal == "STOP" {
            // It finishes its scan before it stops.
            gate.open();
            first.signal("CONT");
            first.stop();
        }
        assert_eq!(site.export("0")["0"]["price"], "fresh");
        assert_eq!(app::changes(&redis.stream(STREAM), "0").count(), 3);
    }
}

#[test]
fn a_database_outage_pauses_work_and_loses_none() {
    let (site, server, redis, postgres) = (Site::new(), Server::http(), Redis::start(), Postgres::start());
    let tables = fetch_table(&server) + &sink_table(&redis) + &feeds(&server, 5, "every = '1s'");
    site.config(format!("database = '{}'\n{tables}", postgres.create_database()));
    server.put("/f", prices(3, "1"));
    let mut daemon = site.daemon();
    let all_have = |price: &str| {
        let messages = redis.stream(STREAM);
        (0..5).all(|no| {
            app::rebuild(&messages, &no.to_string()).get("0").is_some_and(|row| row["price"] == price)
        })
    };
    eventually("every feed is scanned", || all_have("1"));
    postgres.stop();
    server.put("/f", prices(3, "2"));
    app::send(&redis, json!({"op": "scan", "feed": "0", "request": 1}));
    daemon.wait_for_log("scanning is waiting");
    postgres.restart();
    app::expect(&redis, json!({"type": "scan.finished", "request": 1}));
    eventually("every change arrives", || all_have("2"));
    assert_eq!(of_type(&redis.stream(STREAM), "scan.failed").len(), 0);
    daemon.stop();
}
