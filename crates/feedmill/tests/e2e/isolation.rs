//! A row that cannot be read or written costs only itself, on either database.

use feedmill_testkit::Redis;
use serde_json::json;

use crate::app::{self, STREAM};
use crate::harness::{POSTGRES, Site, eventually, feed_table, prices, sink_table};
use crate::web::Admin;

/// Runs SQL in a site's `database`, which is `state.db` or a PostgreSQL URL.
pub fn edit_database(site: &Site, database: &str, text: &str) {
    if database.contains("://") {
        POSTGRES.sql(database, &format!("SET search_path = feedmill; {text}"));
    } else {
        site.sql(text);
    }
}

/// A site with the files `a.csv` and `b.csv`, whose database can be edited behind Feedmill's back.
struct Shop {
    site: Site,
    redis: Redis,
    database: String,
}

impl Shop {
    fn on_both() -> impl Iterator<Item = Shop> {
        ["state.db".to_owned(), POSTGRES.create_database()].into_iter().map(|database| {
            let shop = Shop { site: Site::new(), redis: Redis::start(), database };
            ["a.csv", "b.csv"].into_iter().for_each(|file| shop.site.write(file, prices(3, "1")));
            shop.configure("");
            shop
        })
    }

    fn configure(&self, more: &str) {
        self.site.config(format!("database = '{}'\n{}{more}", self.database, sink_table(&self.redis)));
    }

    fn add(&self, feed: &str) {
        self.site.ok(&["feeds", "add", feed, &format!("{feed}.csv")]);
    }

    fn sql(&self, text: &str) {
        edit_database(&self.site, &self.database, text);
    }

    fn wait_for_records(&self, feed: &str) {
        eventually("the feed is delivered", || app::rebuild(&self.redis.stream(STREAM), feed).len() == 3);
    }
}

#[test]
fn a_feed_with_damaged_settings_fails_alone_and_can_be_replaced_or_removed() {
    for shop in Shop::on_both() {
        shop.site.write("c.csv", prices(3, "1"));
        ["a", "b", "c"].into_iter().for_each(|feed| shop.add(feed));
        shop.sql("UPDATE feeds SET settings = SUBSTR(settings, 1, 12) WHERE id <> 'b'");
        let admin = Admin::start(&shop.site);
        shop.wait_for_records("b");
        admin.wait_for("a", "/status", "failing");
        eventually("both are counted", || admin.metric("feedmill_quarantined_rows") == Some(2.0));
        let entries = shop.site.ok(&["quarantine"]);
        assert!(
            entries.iter().any(|it| it["feed"] == "a" && it["failure"]["code"] == "corrupt_state"),
            "{entries:?}"
        );
        assert_eq!(shop.site.ok(&["status"]).len(), 3);

        app::send(&shop.redis, json!({"op": "scan", "feed": "a", "request": "about-a"}));
        app::send(&shop.redis, json!({"op": "scan", "feed": "b", "request": "about-b"}));
        assert!(
            app::expect(&shop.redis, json!({"request": "about-a"})).to_string().contains("corrupt_state")
        );
        app::expect(&shop.redis, json!({"request": "about-b"}));

        shop.add("a");
        shop.site.ok(&["feeds", "remove", "c"]);
        shop.wait_for_records("a");
        assert_eq!(admin.metric("feedmill_quarantined_rows"), Some(0.0));
    }
}

#[test]
fn a_configured_feed_with_a_damaged_state_keeps_its_snapshot() {
    for shop in Shop::on_both() {
        shop.configure(&["a", "b"].map(|id| feed_table(id, &format!("{id}.csv"), "")).concat());
        shop.site.ok(&["run", "--burst"]);
        for (column, records) in ["state", "summary", "reading"].into_iter().zip(4..) {
            shop.sql(&format!("UPDATE feeds SET {column} = SUBSTR({column}, 1, 1) WHERE id = 'a'"));
            shop.site.write("a.csv", prices(records, "1"));
            shop.site.ok(&["run", "--burst"]);
            let messages = shop.redis.stream(STREAM);
            assert_eq!(
                [app::changes(&messages, "a").count(), app::changes(&messages, "b").count()],
                [records, 3]
            );
        }
    }
}

#[test]
fn a_damaged_message_is_set_aside_and_a_resync_repairs_its_feed() {
    for damage in [
        "UPDATE outbox SET message = SUBSTR(message, 1, 12) WHERE feed_id = 'a'",
        "UPDATE outbox SET data = SUBSTR(data, 1, 5) WHERE feed_id = 'a'",
        "UPDATE outbox SET data = NULL WHERE feed_id = 'a'",
    ] {
        for shop in Shop::on_both() {
            shop.configure("batch = 1\ntimeout = '1s'\n");
            shop.redis.stop();
            for feed in ["a", "b"] {
                shop.add(feed);
                shop.site.run(&["scan", feed]).fails("redis");
            }
            shop.sql(damage);
            shop.redis.restart();
            let admin = Admin::start(&shop.site);
            shop.wait_for_records("b");
            assert!(
                app::expect(&shop.redis, json!({"type": "message.lost", "feed": "a"}))
                    .to_string()
                    .contains("resync")
            );
            assert!(admin.metric("feedmill_quarantined_rows") >= Some(1.0));
            assert!(!admin.daemon.log().contains("too old to replay"), "{}", admin.daemon.log());

            app::send(&shop.redis, json!({"op": "resync", "feed": "a"}));
            shop.wait_for_records("a");
            assert_eq!(admin.metric("feedmill_quarantined_rows"), Some(0.0));
        }
    }
}

#[test]
fn a_damaged_command_is_set_aside_and_later_ones_run() {
    for shop in Shop::on_both() {
        shop.add("a");
        shop.sql("INSERT INTO requests (feed, feed_id, task) SELECT no, id, 'nonsense' FROM feeds");
        let admin = Admin::start(&shop.site);
        app::send(&shop.redis, json!({"op": "scan", "feed": "a", "request": "later"}));
        app::expect(&shop.redis, json!({"request": "later"}));
        assert_eq!(shop.site.ok(&["quarantine"])[0]["kind"], "command");
        shop.site.ok(&["quarantine", "--dismiss"]);
        assert_eq!(admin.metric("feedmill_quarantined_rows"), Some(0.0));
    }
}

#[test]
fn a_host_longer_than_any_name_is_refused_and_a_stored_one_fails_alone() {
    let host: String = std::iter::repeat_with(fastrand::lowercase).take(6000).collect();
    for shop in Shop::on_both() {
        for scheme in ["http", "ftp"] {
            let url = format!("{scheme}://{}.test/f", &host[..249]);
            let refused = shop.site.run(&["feeds", "add", "long", &url]).fails("bad_setting");
            assert!(refused.stderr.contains("254 bytes"), "{}", refused.stderr);
        }
        shop.site.ok(&["feeds", "add", "longest", &format!("http://{}.test./f", &host[..248])]);
        shop.site.ok(&["feeds", "remove", "longest"]);

        ["a", "b"].into_iter().for_each(|feed| shop.add(feed));
        let settings = json!({"id": "a", "url": format!("http://{host}/f")});
        // Migrating has cut the stored host, but not the URL.
        let cut = &host[..253];
        shop.sql(&format!("UPDATE feeds SET host = '{cut}', settings = '{settings}' WHERE id = 'a'"));
        // New defaults store every feed again, now that this one is failing.
        for more in ["", "[defaults]\ntimeout = '7m'"] {
            shop.configure(more);
            let burst = shop.site.run(&["run", "--burst"]).exits(2);
            assert!(
                burst.stderr.contains("2 scans") && !burst.stderr.contains("not stored"),
                "{}",
                burst.stderr
            );
            assert_eq!(shop.site.status("a")["failure"]["code"], "bad_setting");
        }
        shop.wait_for_records("b");
        shop.site.ok(&["feeds", "remove", "a"]);
    }
}
