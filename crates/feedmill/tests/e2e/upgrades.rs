//! Which commands migrate a database, and what a node does when another version has.

use std::fs::{self, File};

use feedmill_testkit::Redis;
use serde_json::json;

use crate::app::{self, STREAM};
use crate::harness::{POSTGRES, Site, eventually, feed_table, prices, sink_table};
use crate::isolation::edit_database;
use crate::released::released;

const NEWER: &str = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
                     SELECT 9999, description, success, checksum, 0 FROM _sqlx_migrations LIMIT 1";

struct Installation {
    site: Site,
    database: String,
}

impl Installation {
    fn new(database: String) -> Installation {
        let site = Site::new();
        site.write("a.csv", prices(3, "1"));
        // A feed of the released databases has this profile.
        site.config(format!("database = '{database}'\n[profiles.market]\nshape = 'product'"));
        Installation { site, database }
    }

    fn empty() -> [Installation; 2] {
        ["state.db".to_owned(), POSTGRES.create_database()].map(Installation::new)
    }

    /// The databases of each release whose schema is not the present one, on SQLite and on PostgreSQL.
    fn older() -> impl Iterator<Item = Installation> {
        let files = released("sqlite").into_iter().map(|(file, _)| {
            let installation = Installation::new("state.db".to_owned());
            installation.site.write("state.db", file);
            installation
        });
        let dumps = released("sql").into_iter().map(|(dump, _)| {
            let installation = Installation::new(POSTGRES.create_database());
            POSTGRES.sql(&installation.database, str::from_utf8(&dump).unwrap());
            installation
        });
        files.chain(dumps).filter(|installation| installation.site.run(&["status"]).code != Some(0))
    }

    fn is_sqlite(&self) -> bool {
        self.database == "state.db"
    }

    fn sql(&self, text: &str) {
        edit_database(&self.site, &self.database, text);
    }

    fn contents(&self) -> Vec<u8> {
        if !self.is_sqlite() {
            return POSTGRES.dump(&self.database).into_bytes();
        }
        ["state.db", "state.db-wal"].map(|name| fs::read(self.site.path(name)).unwrap_or_default()).concat()
    }

    /// Each row that there is would break the key of `meta`.
    fn assert_no_rows(&self, select: &str) {
        self.sql(&format!(
            "INSERT INTO meta (one, database_id, seed, defaults, syncs, version_floor)
             SELECT 1, '', 0, '', 0, 0 FROM ({select}) AS found"
        ));
    }

    /// Writes a node's heartbeat as every release does.
    fn beat(&self, lifetime_ms: i64) {
        let now = match self.is_sqlite() {
            true => "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
            false => "extract(epoch FROM now()) * 1000",
        };
        self.sql(&format!(
            "INSERT INTO nodes (no, expires_at) VALUES (7, {now} + {lifetime_ms})
             ON CONFLICT (no) DO UPDATE SET expires_at = excluded.expires_at"
        ));
    }
}

#[test]
fn a_look_at_an_older_database_leaves_it_unchanged_and_says_what_would_migrate() {
    let mut seen = 0;
    for older in Installation::older() {
        let (site, before) = (&older.site, older.contents());
        for look in [
            "status",
            "status shop",
            "history shop",
            "export shop",
            "problems shop",
            "feeds show shop",
            "quarantine",
            "inspect a.csv",
            "scan a.csv --dry-run",
            "copy-db copy.db",
        ] {
            let ran = site.run(&Vec::from_iter(look.split(' '))).fails("database_older");
            assert!(ran.stderr.contains("feedmill migrate"), "{look}: {}", ran.stderr);
        }
        assert!(site.run(&["check", "--connect"]).exits(0).stderr.contains("would migrate"));
        assert!(older.contents() == before && !site.path("copy.db").exists());

        site.ok(&["migrate"]);
        assert_eq!(site.export("shop").len(), 101);
        seen += 1;
    }
    assert!(seen >= 4, "only {seen} released databases count as older");
}

#[test]
fn a_look_creates_no_database_and_writes_to_no_current_one() {
    for new in Installation::empty() {
        let (site, empty) = (&new.site, new.contents());
        site.ok(&["status"]);
        site.ok(&["check", "--connect"]);
        site.ok(&["scan", "a.csv", "--dry-run"]);
        assert!(new.contents() == empty && !site.path("state.db").exists());

        site.ok(&["scan", "a.csv", "--id", "a"]);
        let before = new.contents();
        for look in ["status", "export a", "check --connect", "scan a --dry-run", "copy-db copy.db"] {
            site.ok(&Vec::from_iter(look.split(' ')));
            assert!(new.contents() == before, "{look}");
        }
    }
}

#[test]
fn check_tells_a_postgres_user_that_may_not_create_the_tables() {
    let url = POSTGRES.create_database();
    POSTGRES.sql(&url, "CREATE ROLE may_not_create");
    let limited =
        format!("{url}{}options=-crole%3Dmay_not_create", if url.contains('?') { '&' } else { '?' });
    let site = Installation::new(limited).site;
    assert!(site.run(&["check", "--connect"]).fails("database").stderr.contains("may not create"));
    POSTGRES.sql(&url, "CREATE SCHEMA feedmill AUTHORIZATION may_not_create");
    site.ok(&["check", "--connect"]);
    site.ok(&["migrate"]);
}

#[test]
fn each_command_that_writes_migrates() {
    let writes = ["feeds pause shop", "feeds add a a.csv", "scan a.csv", "quarantine --dismiss"];
    for (older, write) in Installation::older().zip(writes) {
        older.site.ok(&Vec::from_iter(write.split(' ')));
        older.site.ok(&["status"]);
    }
}

#[test]
fn a_live_older_node_refuses_a_migration_and_a_killed_one_is_waited_for() {
    for older in Installation::older() {
        let site = &older.site;
        older.beat(3_600_000);
        let before = older.contents();
        for write in ["migrate", "run", "scan a.csv", "feeds add a a.csv", "feeds pause shop"] {
            let ran = site.run(&Vec::from_iter(write.split(' '))).fails("database_older");
            assert!(ran.stderr.contains("stop every older node"), "{write}: {}", ran.stderr);
        }
        site.ok(&["check", "--connect"]);
        assert!(older.contents() == before);

        // Only its next heartbeat shows that this node was not killed.
        older.beat(59_000);
        let mut migrating = site.spawn(site.command(&["migrate"]));
        migrating.wait_for_log("waits");
        older.beat(59_000);
        assert_eq!(migrating.exit_code(), Some(2));
        site.run(&["status"]).fails("database_older");

        older.sql("UPDATE feeds SET lease = 7; INSERT INTO duties VALUES ('relay', 7)");
        older.beat(1000);
        site.ok(&["migrate"]);
        // A node that was only frozen must hold nothing.
        older.assert_no_rows("SELECT no FROM nodes UNION ALL SELECT node FROM roles");
    }
}

#[test]
fn migrating_cuts_a_host_that_is_too_long_for_an_index_and_names_the_feed_of_each_message() {
    let host: String = std::iter::repeat_with(fastrand::lowercase).take(6000).collect();
    for older in Installation::older() {
        older.sql(&format!("UPDATE feeds SET host = '{host}' WHERE failing = 0"));
        older.site.ok(&["migrate"]);
        older.sql("UPDATE feeds SET failing = 1");
        older.assert_no_rows(
            "SELECT no FROM feeds WHERE length(host) > 253 OR url_hash IS NULL OR summary IS NULL",
        );
        older.assert_no_rows(
            "SELECT no FROM outbox WHERE feed_id = '' OR feed_id IS NULL AND feed IS NOT NULL",
        );
    }
}

#[test]
fn on_sqlite_a_lock_file_tells_a_frozen_node_from_a_killed_one() {
    let older = Installation::older().next().unwrap();
    fs::create_dir(older.site.path("state.db-locks")).unwrap();
    let lock = File::create(older.site.path("state.db-locks/7")).unwrap();
    lock.lock().unwrap();
    older.beat(-1000);
    older.site.run(&["migrate"]).fails("database_older");
    lock.unlock().unwrap();
    older.beat(3_600_000);
    older.site.ok(&["migrate"]);
}

#[test]
fn a_newer_schema_stops_a_running_node_with_nothing_lost() {
    for installation in Installation::empty() {
        let (site, redis) = (&installation.site, Redis::start());
        // The first lease is so long that no heartbeat is what notices the schema.
        let configure = |lease: &str| {
            let (database, sink) = (&installation.database, sink_table(&redis));
            let feed = feed_table("a", "a.csv", "every = '200ms'");
            site.config(format!("database = '{database}'\n[scan]\nlease = '{lease}'\n{sink}{feed}"));
        };
        let price =
            || app::rebuild(&redis.stream(STREAM), "a").get("0").map(|record| record["price"].clone());
        configure("10h");
        let mut daemon = site.daemon();
        eventually("the feed is delivered", || price().is_some());

        // One change waits in the outbox, one has yet to be scanned, and a command waits in Redis.
        redis.query::<()>(&["ACL", "SETUSER", "default", "-xadd"]);
        site.write("a.csv", prices(3, "2"));
        daemon.wait_for_log("delivery is waiting");
        let delivered = redis.stream(STREAM);
        installation.sql(NEWER);
        redis.query::<()>(&["ACL", "SETUSER", "default", "+xadd"]);
        site.write("a.csv", prices(3, "3"));
        app::send(&redis, json!({"op": "scan", "feed": "a", "request": "kept"}));
        assert_eq!(daemon.exit_code(), Some(2));
        assert!(daemon.log().contains("error: database_newer: "), "{}", daemon.log());
        assert_eq!(redis.stream(STREAM), delivered);

        // This stands in for the newer Feedmill, whose migration also removes the dead nodes.
        installation.sql("DELETE FROM _sqlx_migrations WHERE version = 9999; DELETE FROM nodes");
        assert_eq!(site.export("a")["0"]["price"], "2");
        configure("2s");
        let mut daemon = site.daemon();
        app::expect(&redis, json!({"request": "kept"}));
        eventually("the last change is delivered", || price() == Some("3".into()));
        assert_eq!(app::changes(&redis.stream(STREAM), "a").count(), 9);

        // An idle node has only its heartbeat to notice it by.
        site.ok(&["feeds", "pause", "a"]);
        installation.sql(NEWER);
        assert_eq!(daemon.exit_code(), Some(2));
    }
}

#[test]
fn a_migration_that_fails_leaves_the_database_as_it_was() {
    for older in Installation::older() {
        // The third migration makes this table, so an upgrade from the first fails after the second has run.
        older.sql("CREATE TABLE audit (no BIGINT)");
        let before = older.contents();
        older.site.run(&["migrate"]).fails("database");
        assert!(older.contents() == before);
    }
}
