//! Delivery through outages, limits, losses and restores, and to Redis as it is deployed.

use std::fs;
use std::time::Duration;

use feedmill_testkit::{Cluster, Redis, Reply, Sentinels};
use serde_json::{Value, json};

use crate::app::{self, STREAM, rebuild};
use crate::harness::{Site, eventually, feed_table, prices, text};
use crate::stack::Stack;
use crate::web::Admin;

#[test]
fn scanning_goes_on_while_redis_is_down_and_nothing_is_lost() {
    let stack = Stack::new();
    stack.config(&feed_table("shop", &stack.url("shop"), "every = '1s'"));
    stack.redis.stop();
    stack.serve("shop", prices(3, "1"));
    let daemon = stack.site.daemon();
    for count in [3, 4] {
        stack.serve("shop", prices(count, "1"));
        eventually("the scan is stored", || stack.site.status("shop")["records"] == count);
    }
    daemon.wait_for_log("delivery is waiting");
    stack.redis.restart();
    stack.settle();
    stack.assert_rebuilds("shop", 4);
    eventually("the stats hash is there", || stack.redis.query(&["EXISTS", "feedmill:feed:shop"]));
}

#[test]
fn one_scan_or_burst_fails_without_redis_and_the_next_delivers() {
    let stack = Stack::new();
    stack.config(&stack.table("shop"));
    for (command, count) in [(&["scan", "shop"], 3), (&["run", "--burst"], 4)] {
        stack.serve("shop", prices(count, "1"));
        stack.redis.stop();
        stack.site.run(command).fails("redis");
        stack.redis.restart();
        stack.site.ok(command);
        stack.assert_rebuilds("shop", count);
    }
}

/// How often Redis has run `command` since its statistics were reset.
fn calls(redis: &Redis, command: &str) -> u64 {
    let info: String = redis.query(&["INFO", "commandstats"]);
    let stats = info.split_once(&format!("cmdstat_{command}:calls="));
    stats.map_or(0, |(_, stats)| stats.split(',').next().unwrap().parse().unwrap())
}

#[test]
fn delivery_pauses_at_max_queued_and_scanning_above_max_outbox() {
    let stack = Stack::new();
    stack.config("kind = 'resque'\njob = 'Job'\nbatch = 1\nmax_queued = 5\nmax_outbox = 10");
    let admin = Admin::start(&stack.site);
    let queued = || stack.redis.query::<usize>(&["LLEN", "resque:queue:default"]);
    stack.serve("shop", prices(30, "1"));
    stack.put("shop");
    stack.send(json!({"op": "scan", "feed": "shop"}));
    admin.daemon.wait_for_log("scanning is paused");
    stack.serve("shop", prices(30, "2"));
    stack.send(json!({"op": "scan", "feed": "shop"}));
    eventually("the queue is full", || queued() == 5);
    eventually("the second scan is held back", || admin.get("/status")["scans"]["waiting"] == 1);
    // The relay measures the queue with LLEN before each push, so each call is a chance to overfill it.
    stack.redis.query::<()>(&["CONFIG", "RESETSTAT"]);
    eventually("the relay has found the queue full again and again", || calls(&stack.redis, "llen") >= 20);
    assert_eq!((queued(), stack.downloads("shop")), (5, 1));

    let mut messages: Vec<Value> = Vec::new();
    eventually("both scans have arrived", || {
        assert!(queued() <= 5);
        let jobs: Option<Vec<String>> = stack.redis.query(&["LPOP", "resque:queue:default", "5"]);
        let message = |job: String| serde_json::from_str::<Value>(&job).unwrap()["args"][0].take();
        messages.extend(jobs.into_iter().flatten().map(message));
        messages.iter().filter(|message| message["type"] == "scan.finished").count() == 2
    });
    assert_eq!(messages.iter().filter(|message| message["type"] == "changes").count(), 60);
    assert_eq!(rebuild(&messages, "shop"), stack.site.export("shop"));
}

#[test]
fn a_scan_of_many_megabytes_arrives_whole_and_one_that_fails_late_leaves_nothing() {
    let stack = Stack::new();
    let _daemon = stack.site.daemon();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut text = || (0..1000).map(|_| format!("{:016x}", rng.u64(..))).collect::<String>();
    let mut csv = || (0..600).fold("id,text\n".to_owned(), |csv, key| csv + &format!("{key},{}\n", text()));
    stack.put("shop");
    stack.serve("shop", csv());
    stack.scan("shop");
    let changed = csv();
    stack.serve("shop", format!("{changed}600,\"cut off"));
    assert_eq!(stack.ask(json!({"op": "scan", "feed": "shop"}), "scan.failed")["code"], "truncated");
    stack.serve("shop", changed);
    assert_eq!(stack.scan("shop")["stats"]["updated"], 600);
    stack.assert_rebuilds("shop", 600);
}

#[test]
fn a_stream_is_trimmed_only_of_what_was_acknowledged() {
    let stack = Stack::new();
    stack.config("batch = 1");
    stack.redis.query::<()>(&["XGROUP", "CREATE", STREAM, "app", "0", "MKSTREAM"]);
    let _daemon = stack.site.daemon();
    stack.serve("shop", prices(400, "1"));
    stack.put("shop");
    stack.scan("shop");
    let all = stack.messages();
    type Entries = Vec<(String, Vec<String>)>;
    let read: Vec<(String, Entries)> =
        stack.redis.query(&["XREADGROUP", "GROUP", "app", "one", "COUNT", "300", "STREAMS", STREAM, ">"]);
    let done = read[0].1[..250].iter().map(|(id, _)| id.as_str());
    stack.redis.query::<()>(&["XACK", STREAM, "app"].into_iter().chain(done).collect::<Vec<_>>());
    eventually("the stream is trimmed", || stack.messages().len() < all.len());
    assert!(stack.messages().ends_with(&all[250..]));
}

#[test]
fn what_redis_loses_is_replayed_unchanged() {
    let stack = Stack::new();
    stack.config("batch = 2");
    let mut daemon = stack.site.daemon();
    stack.put("shop");
    for price in ["1", "2"] {
        stack.serve("shop", prices(5, price));
        stack.scan("shop");
    }
    let sent = stack.messages();
    stack.redis.restart();
    eventually("a running daemon has replayed", || stack.messages() == sent);
    daemon.wait_for_log("Redis has lost messages");
    daemon.stop();
    stack.redis.query::<()>(&["FLUSHALL"]);
    let _daemon = stack.site.daemon();
    eventually("a new daemon has replayed", || stack.messages() == sent);
}

#[test]
fn a_loss_beyond_retain_is_reported_and_delivery_goes_on() {
    let stack = Stack::new();
    stack.config("retain = '1s'");
    let daemon = stack.site.daemon();
    stack.serve("shop", prices(5, "1"));
    stack.put("shop");
    stack.scan("shop");
    eventually("the changes are pruned", || stack.site.ok(&["history", "shop", "--key", "0"]).is_empty());
    stack.redis.query::<()>(&["FLUSHALL"]);
    stack.ask(json!({"op": "resync", "feed": "shop"}), "changes");
    daemon.wait_for_log("too old to replay");
    stack.assert_rebuilds("shop", 5);
}

#[test]
fn a_restored_database_stops_delivery_until_recover() {
    let stack = Stack::new();
    let site = &stack.site;
    stack.config(&stack.table("shop"));
    let copy = |from: &str, to: &str| {
        for ending in ["", "-wal", "-shm"] {
            let [from, to] = [from, to].map(|name| site.path(&format!("{name}{ending}")));
            let _ = fs::remove_file(&to);
            assert!(!from.exists() || fs::copy(from, to).is_ok());
        }
    };
    stack.serve("shop", prices(5, "1"));
    site.ok(&["scan", "shop"]);
    copy("state.db", "backup.db");
    let backed_up = stack.messages().len();
    stack.serve("shop", prices(8, "2"));
    site.ok(&["scan", "shop"]);
    let sent = stack.messages();
    copy("backup.db", "state.db");

    // However many messages the restored database goes on to make, they never pass for the lost ones.
    for price in ["3", "4", "1"] {
        stack.serve("shop", prices(5, price));
        assert!(site.run(&["scan", "shop"]).fails("database_restored").stderr.contains("feedmill recover"));
    }
    let daemon = site.daemon();
    daemon.wait_for_log("database_restored");
    assert_eq!(stack.messages(), sent);

    site.ok(&["recover"]);
    let whole = stack.expect(json!({"type": "changes", "reason": "resync"}));
    assert!(whole["version"].as_i64() > sent.last().unwrap()["version"].as_i64());
    assert_eq!(rebuild(&[whole], "shop"), site.export("shop"));

    let mut known = stack.messages();
    known.drain(backed_up..sent.len());
    stack.redis.query::<()>(&["FLUSHALL"]);
    eventually("a replay has stepped over the gap", || stack.messages() == known);
}

#[test]
fn a_policy_that_evicts_jobs_is_warned_of() {
    let stack = Stack::new();
    let mut daemon = stack.site.daemon();
    stack.settle();
    daemon.stop();
    assert!(!daemon.log().contains("WARN Redis"), "{}", daemon.log());
    let daemon = stack.site.daemon();
    stack.settle();
    stack.redis.query::<()>(&["CONFIG", "SET", "maxmemory-policy", "allkeys-lru"]);
    daemon.wait_for_log("maxmemory-policy allkeys-lru");
}

#[test]
fn a_redis_that_evicts_gets_nothing_until_it_is_mended_or_the_risk_is_accepted() {
    let stack = Stack::new();
    let set_policy = |policy| stack.redis.query::<()>(&["CONFIG", "SET", "maxmemory-policy", policy]);
    let price = || rebuild(&stack.messages(), "shop")["0"]["price"].clone();
    stack.redis.query::<()>(&["CONFIG", "SET", "maxmemory", "100mb"]);
    stack.serve("shop", prices(3, "1"));
    let mut daemon = stack.site.daemon();
    stack.put("shop");
    stack.scan("shop");

    set_policy("allkeys-lru");
    let refused = stack.site.run(&["check", "--connect"]).fails("redis").stderr;
    assert!(refused.contains("allkeys-lru") && refused.contains("allow_eviction"), "{refused}");
    stack.serve("shop", prices(3, "2"));
    stack.send(json!({"op": "scan", "feed": "shop"}));
    daemon.wait_for_log("delivery is waiting: Redis has `maxmemory-policy allkeys-lru`");
    assert_eq!(price(), "1");
    set_policy("noeviction");
    eventually("the change is delivered", || price() == "2");
    daemon.stop();

    set_policy("allkeys-lfu");
    stack.serve("shop", prices(3, "3"));
    stack.site.run(&["scan", "shop"]).fails("redis");
    stack.config("allow_eviction = true");
    assert!(!stack.site.run(&["check", "--connect"]).exits(0).stderr.contains("maxmemory"));
    stack.site.ok(&["scan", "shop"]);
    assert_eq!(price(), "3");
}

#[test]
fn on_sqlite_a_restart_does_not_wait_for_the_leases_of_a_killed_daemon() {
    let stack = Stack::new();
    stack.config("[scan]\nlease = '1h'");
    let daemon = stack.site.daemon();
    stack.server.reply("/shop", Reply::ok("").delay(Duration::from_secs(600)));
    stack.put("shop");
    stack.send(json!({"op": "scan", "feed": "shop", "request": "before the kill"}));
    stack.settle();
    eventually("the download has begun", || stack.downloads("shop") == 1);
    drop(daemon);
    stack.serve("shop", prices(3, "1"));
    let _daemon = stack.site.daemon();
    stack.expect(json!({"type": "scan.finished", "request": "before the kill"}));
    stack.settle();
    stack.assert_rebuilds("shop", 3);
}

fn site_with_local_feed(redis: &str) -> Site {
    let site = Site::new();
    site.config(format!(
        "[sink]\nurl = '{redis}'\nbatch = 4\n{}",
        feed_table("shop", "shop.csv", "every = 'never'")
    ));
    site
}

fn scan_at(site: &Site, price: &str, commands: &Redis) {
    site.write("shop.csv", prices(10, price));
    app::send(commands, json!({"op": "scan", "feed": "shop", "request": price}));
}

fn has_finished(redis: &Redis, price: &str) {
    app::expect(redis, json!({"type": "scan.finished", "request": price}));
}

#[test]
fn delivery_follows_a_sentinel_failover_to_a_replica_that_is_behind() {
    let sentinels = Sentinels::start();
    let [master, replica] = &sentinels.servers;
    let site = site_with_local_feed(&sentinels.url());
    let daemon = site.daemon();
    scan_at(&site, "1", master);
    has_finished(master, "1");
    sentinels.sync();
    replica.query::<()>(&["CONFIG", "SET", "masterauth", "no longer right"]);
    master.query::<()>(&["CLIENT", "KILL", "TYPE", "replica"]);
    scan_at(&site, "2", master);
    has_finished(master, "2");
    let sent = master.stream(STREAM);
    assert!(replica.stream(STREAM).len() < sent.len());

    let promoted = sentinels.fail_over();
    scan_at(&site, "3", promoted);
    has_finished(promoted, "3");
    let messages = promoted.stream(STREAM);
    assert!(messages.starts_with(&sent));
    assert_eq!(rebuild(&messages, "shop"), site.export("shop"));
    assert!(!daemon.log().contains("SECRET"));
}

#[test]
fn delivery_and_commands_follow_their_slots_in_a_cluster() {
    let cluster = Cluster::start();
    let site = site_with_local_feed(&cluster.url());
    let _daemon = site.daemon();
    for (price, moved) in [("1", None), ("2", Some(STREAM)), ("3", Some("feedmill:commands"))] {
        moved.inspect(|key| cluster.move_slot(key, || {}));
        scan_at(&site, price, cluster.node("feedmill:commands"));
        has_finished(cluster.node(STREAM), price);
    }
    let records = rebuild(&cluster.node(STREAM).stream(STREAM), "shop");
    assert_eq!((text(&records["9"]["price"]), &records), ("3".to_owned(), &site.export("shop")));
    eventually("the stats hash is on its own node", || {
        cluster.query::<Option<u64>>(&["HGET", "feedmill:feed:shop", "updated"]) == Some(10)
    });
}
