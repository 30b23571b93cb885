//! What a release stored opens whole, and causes no spurious change.
//!
//! `released/` has a SQLite database and a PostgreSQL dump from each release that changed a stored format.
//! They are never edited. To add a pair, run these tests with `KEEP_DATABASES=<number>`.

use std::fs;
use std::path::{Path, PathBuf};

use feedmill_testkit::{Redis, Server};
use serde_json::{Value, json};

use crate::app::{STREAM, rebuild};
use crate::harness::{POSTGRES, Site, feed_table, fetch_table, prices, sink_table};

/// The number of the first pair that was filled with a shaped feed.
const SHAPED_SINCE: u32 = 2;

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/released")
}

/// Each file, with its number.
pub fn released(extension: &str) -> Vec<(Vec<u8>, u32)> {
    let paths = fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|own| own == extension));
    let number = |path: &Path| path.file_stem().unwrap().to_str().unwrap().parse().unwrap();
    let files: Vec<_> = paths.map(|path| (fs::read(&path).unwrap(), number(&path))).collect();
    assert!(!files.is_empty());
    files
}

fn keep(extension: &str, data: &[u8]) {
    if let Ok(name) = std::env::var("KEEP_DATABASES") {
        fs::write(folder().join(format!("{name}.{extension}")), data).unwrap();
    }
}

/// Each item is a guid and a title.
fn podcast(items: &[(&str, &str)]) -> String {
    let item = |(guid, title): &(&str, &str)| {
        format!(
            "<item><guid>{guid}</guid><title>{title}</title><enclosure url='https://show.example/{title}.mp3'/></item>"
        )
    };
    format!("<rss><channel><title>Show</title>{}</channel></rss>", items.iter().map(item).collect::<String>())
}

fn catalogue(last_price: &str) -> String {
    prices(70, "1") + &format!("Καφές,{last_price}\n")
}

/// A shop's export, from which the product shape drops the last product.
fn products(price: &str) -> String {
    let row = |key| format!("A{key};Stuhl {key};{price};auf Lager\n");
    format!("Artikelnummer;Titel;Preis;Verfügbarkeit\n{}B;;1;\n", (0..20).map(row).collect::<String>())
}

const SHAPED: &str =
    "[profiles.market]\nshape = 'product'\n[[routes]]\nprofiles = ['market']\nqueue = 'products'\n";

struct Setup {
    site: Site,
    server: Server,
    redis: Redis,
}

impl Setup {
    fn new(database: &str) -> Setup {
        let (site, server, redis) = (Site::new(), Server::http(), Redis::start());
        let feeds =
            ["shop", "show"].map(|id| feed_table(id, &server.url(&format!("/{id}")), "hold_for = '36500d'"));
        let shaped = SHAPED.to_owned() + &feed_table("shaped", &server.url("/shaped"), "profile = 'market'");
        server.put("/shaped", products("1990"));
        site.config(format!(
            "database = '{database}'\n{}{}{}{shaped}",
            fetch_table(&server),
            sink_table(&redis),
            feeds.concat()
        ));
        Setup { site, server, redis }
    }

    /// Returns the new messages.
    #[track_caller]
    fn burst(&self, shop: String, show: String) -> Vec<Value> {
        self.server.put("/shop", shop);
        self.server.put("/show", show);
        let before = self.redis.stream(STREAM).len();
        self.site.run(&["run", "--burst"]).exits(0);
        self.redis.stream(STREAM).split_off(before)
    }

    /// Leaves held removals, a held scan of a shaped feed, a rolling feed with an absent entry and a repeated guid,
    /// and undelivered messages for two queues.
    fn fill(self) -> Site {
        self.redis.stop();
        let versions = [
            (
                catalogue("2") + &prices(100, "1")[prices(70, "1").len()..],
                podcast(&[("g", "Two"), ("a", "One")]),
            ),
            (catalogue("3"), podcast(&[("g", "Three"), ("g", "Two")])),
        ];
        for ((shop, show), price) in versions.into_iter().zip(["19,90", "1990"]) {
            self.server.put("/shaped", products(price));
            self.server.put("/shop", shop);
            self.server.put("/show", show);
            self.site.run(&["run", "--burst"]).exits(2);
        }
        self.site
    }

    fn check(&self, number: u32) {
        let show = podcast(&[("g", "Three"), ("g", "Two")]);
        // Other line ends and spacing miss every raw hash, so the stored records themselves are compared.
        for (shop, show) in [
            (catalogue("3"), show.clone()),
            (catalogue("3").replace(',', " ; "), show.replace("<guid>", " <guid>")),
        ] {
            self.burst(shop, show);
            let messages = self.redis.stream(STREAM);
            assert_eq!(messages.iter().filter(|message| message["type"] == "changes").count(), 4);
            assert_eq!(messages.iter().filter(|message| message["type"] == "feed.updated").count(), 2);
        }
        assert_eq!(self.site.ok(&["export", "shop", "--held"]).len(), 30);

        let later =
            self.burst(catalogue("4"), podcast(&[("g", "Three"), ("regenerated", "Two"), ("a", "One")]));
        let changes = |feed| {
            crate::app::changes(&later, feed)
                .map(|change| json!([change["key"], change["previous"]]))
                .collect::<Vec<_>>()
        };
        assert_eq!(changes("shop"), [json!(["Καφές", {"price": "3"}])]);
        assert_eq!(changes("show"), [json!(["g", {"guid": "g"}])]);

        let regenerated = crate::app::changes(&later, "show").next().unwrap();
        assert_eq!(regenerated["entry_changed"], json!(["guid"]));

        self.site.ok(&["approve", "shop"]);
        for (feed, records) in [("shop", 71), ("show", 3)] {
            let rebuilt = rebuild(&self.redis.stream(STREAM), feed);
            assert_eq!((rebuilt.len(), rebuilt), (records, self.site.export(feed)));
        }
        if number >= SHAPED_SINCE {
            self.check_products();
        }
    }

    fn check_products(&self) {
        let told = || {
            let messages = self.redis.stream("products");
            let count = |kind| crate::app::of_type(&messages, kind).len();
            (count("changes"), count("scan.held"), rebuild(&messages, "shaped")["A7"]["price"].clone())
        };
        assert_eq!(told(), (1, 1, json!("19.9")));
        self.site.ok(&["approve", "shaped"]);
        self.site.run(&["run", "--burst"]).exits(0);
        assert_eq!(told(), (2, 1, json!("1990")));
        assert_eq!(rebuild(&self.redis.stream("products"), "shaped"), self.site.export("shaped"));
    }
}

#[test]
fn sqlite_databases_of_this_version_and_of_each_release_open() {
    let site = Setup::new("state.db").fill();
    assert!(fs::metadata(site.path("state.db-wal")).map_or(true, |log| log.len() == 0));
    let own = fs::read(site.path("state.db")).unwrap();
    keep("sqlite", &own);
    for (database, number) in released("sqlite").into_iter().chain([(own, u32::MAX)]) {
        let setup = Setup::new("state.db");
        setup.site.write("state.db", database);
        setup.check(number);
    }
}

#[test]
fn postgres_dumps_of_this_version_and_of_each_release_open() {
    let url = POSTGRES.create_database();
    Setup::new(&url).fill();
    let own = POSTGRES.dump(&url).into_bytes();
    keep("sql", &own);
    for (dump, number) in released("sql").into_iter().chain([(own, u32::MAX)]) {
        let url = POSTGRES.create_database();
        POSTGRES.sql(&url, str::from_utf8(&dump).unwrap());
        Setup::new(&url).check(number);
    }
}
