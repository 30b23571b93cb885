//! The daemon recovers from a frozen, restarted or replaced server without a restart of its own.

use std::collections::HashSet;
use std::process::Command;

use feedmill_testkit::{PgBouncer, Postgres, Proxy, Redis, Server};
use serde_json::json;

use crate::app::{self, STREAM};
use crate::harness::{POSTGRES, Ran, Site, eventually, feed_table, fetch_table, prices, text};
use crate::web::Admin;

const FEEDS: [&str; 3] = ["a", "b", "c"];
const RECORDS: usize = 3;

/// One daemon that polls three feeds, and reaches Redis through a proxy.
struct Shop {
    admin: Admin,
    site: Site,
    to_redis: Proxy,
    redis: Redis,
    server: Server,
    /// The price of every record, which is also the number of versions that the feeds have had.
    price: usize,
}

impl Shop {
    /// Returns once the first version of every feed is delivered.
    fn open(database: &str) -> Shop {
        let (site, redis, server) = (Site::new(), Redis::start(), Server::http());
        let to_redis = Proxy::to(redis.port());
        server.put("/f", prices(RECORDS, "1"));
        let feeds = FEEDS.map(|id| feed_table(id, &server.url(&format!("/f?{id}")), "every = '200ms'"));
        site.config(format!(
            "database = '{database}'\n{}[scan]\nmemory = '32MiB'\nlease = '2s'\n[sink]\nurl = '{}'\ntimeout = '1s'\n{}",
            fetch_table(&server),
            to_redis.url_for(&redis.url()),
            feeds.concat(),
        ));
        // With SIGXFSZ ignored, a write past the file size limit fails as it does on a full disk.
        let mut command = Command::new("/bin/sh");
        command.args([
            "-c",
            r#"trap '' XFSZ; exec "$0" run -c feedmill.toml"#,
            env!("CARGO_BIN_EXE_feedmill"),
        ]);
        command.current_dir(site.path("")).env_clear().env("TMPDIR", site.path(""));
        let shop = Shop { admin: Admin::start_as(&site, command), site, to_redis, redis, server, price: 1 };
        shop.wait_for_price();
        shop
    }

    /// Changes every record and sends a command, with `padding` blank lines in the body.
    fn change(&mut self, padding: usize) {
        self.price += 1;
        self.server.put("/f", prices(RECORDS, &self.price.to_string()) + &"\n".repeat(padding));
        app::send(&self.redis, json!({"op": "scan", "feed": "a", "request": self.price}));
    }

    /// Waits until the last change is delivered, its command is answered, and the daemon is ready.
    fn recovers(&self) {
        self.wait_for_price();
        app::expect(&self.redis, json!({"request": self.price}));
        self.wait_for_readiness(200);
    }

    fn wait_for_price(&self) {
        eventually("every feed has the new price", || {
            let (messages, price) = (self.redis.stream(STREAM), json!(self.price.to_string()));
            FEEDS
                .iter()
                .all(|feed| app::rebuild(&messages, feed).get("0").is_some_and(|it| it["price"] == price))
        });
    }

    fn wait_for_readiness(&self, status: u16) {
        eventually("the probe agrees", || self.admin.send("GET /readyz", &[], "").status == status);
    }

    fn limit_files(&self, bytes: &str) {
        let (pid, limit) = (self.admin.daemon.pid().to_string(), format!("--fsize={bytes}:"));
        Ran::of(Command::new("prlimit").args(["--pid", &pid, &limit])).exits(0);
    }

    /// Stops the daemon, and checks that each change came exactly once.
    fn close(mut self) {
        self.admin.daemon.stop();
        let messages = self.redis.stream(STREAM);
        let ids: HashSet<_> = messages.iter().map(|message| text(&message["id"])).collect();
        assert_eq!(ids.len(), messages.len());
        for feed in FEEDS {
            assert_eq!(app::changes(&messages, feed).count(), self.price * RECORDS);
            assert_eq!(app::rebuild(&messages, feed), self.site.export(feed));
        }
    }
}

#[test]
fn postgres_freezes() {
    let proxy = Proxy::to(POSTGRES.port());
    let mut shop = Shop::open(&proxy.url_for(&POSTGRES.create_database()));
    proxy.freeze_open();
    shop.change(0);
    shop.recovers();
    assert!(proxy.swallowed() > 0);

    proxy.freeze_all();
    shop.change(0);
    shop.wait_for_readiness(503);
    proxy.serve_new();
    shop.recovers();
    shop.close();
}

#[test]
fn postgres_restarts() {
    let postgres = Postgres::start();
    let mut shop = Shop::open(&postgres.create_database());
    // With these settings a crash loses the latest commits, apart from the durable ones.
    postgres.set("wal_writer_delay", "10s");
    postgres.set("synchronous_commit", "off");
    shop.change(0);
    shop.recovers();
    postgres.stop();
    shop.change(0);
    shop.wait_for_readiness(503);
    postgres.restart();
    shop.recovers();
    shop.close();
}

#[test]
fn postgres_fails_over_to_a_synchronous_replica() {
    let primary = Postgres::start();
    let (url, proxy) = (primary.create_database(), Proxy::to(primary.port()));
    let replica = primary.start_replica();
    let mut shop = Shop::open(&proxy.url_for(&url));

    // The address leads to the standby by mistake, and then back.
    proxy.point_at(replica.port());
    proxy.freeze_open();
    proxy.close_frozen();
    shop.change(0);
    shop.admin.daemon.wait_for_log("read-only");
    assert_eq!(shop.admin.send("GET /readyz", &[], "").status, 503);
    proxy.point_at(primary.port());
    shop.recovers();

    // The primary vanishes without closing its connections, and the address moves before the promotion.
    shop.change(0);
    proxy.point_at(replica.port());
    proxy.freeze_open();
    primary.stop();
    shop.wait_for_readiness(503);
    replica.promote();
    shop.recovers();
    shop.close();
}

#[test]
fn postgres_restarts_behind_a_default_pgbouncer() {
    let postgres = Postgres::start();
    let (url, pgbouncer) = (postgres.create_database(), PgBouncer::start(&postgres));
    let mut shop = Shop::open(&pgbouncer.url_for(&url));
    // The pause keeps PgBouncer from dialling a stopped server, after which it would wait for 15 seconds.
    shop.admin.daemon.signal("STOP");
    postgres.restart();
    shop.admin.daemon.signal("CONT");
    shop.change(0);
    shop.recovers();
    shop.close();
}

#[test]
fn redis_freezes() {
    let mut shop = Shop::open("state.db");
    shop.to_redis.freeze_all();
    shop.change(0);
    shop.admin.daemon.wait_for_log("delivery is waiting");
    shop.to_redis.serve_new();
    shop.recovers();

    shop.to_redis.freeze_open();
    shop.change(0);
    shop.recovers();
    shop.close();
}

#[test]
fn the_disk_under_the_spool_fills() {
    let mut shop = Shop::open(&POSTGRES.create_database());
    shop.limit_files("200000");
    // This is more than the budget keeps in memory.
    shop.change(600_000);
    shop.admin.daemon.wait_for_log("code=spool");
    shop.limit_files("unlimited");
    shop.recovers();
    shop.close();
}

#[test]
fn the_disk_under_sqlite_fills() {
    let mut shop = Shop::open("state.db");
    // The limit is below the size of the write-ahead log, and leaves room for the daemon's own log.
    shop.limit_files("32000");
    shop.change(0);
    shop.admin.daemon.wait_for_log("code=database");
    shop.limit_files("unlimited");
    shop.recovers();
    shop.close();
}
