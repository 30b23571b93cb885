//! What the app had at an earlier time, and what has changed it since.

use std::collections::BTreeMap;
use std::time::Duration;

use feedmill_engine::commands::prune_pasts;
use feedmill_model::Time;
use serde_json::{Value, json};

use crate::app::by_key;
use crate::harness::{Ran, Site, eventually, prices, text};
use crate::shop::{CATALOGUE, Shop, moment, rows, values};
use crate::stack::Stack;
use crate::workers::python;

type Records = BTreeMap<String, Value>;

/// Changes `A1` by a scan, a supplement and two overrides. It returns what the app had before each, with the time.
fn live(shop: &Shop) -> Vec<(String, Records)> {
    let steps: [&dyn Fn(); 4] = [
        &|| shop.publish("shop", &CATALOGUE.replace("stool,49", "stool,55").replace("A4,Blue", "A5,Green")),
        &|| shop.add("stock", "sku,stock\nA1,0\nA2,2\n", json!({"primary": "shop"})),
        &|| drop(shop.cli("override shop A1 --set price=52").exits(0)),
        &|| drop(shop.cli("override shop A1 --hide").exits(0)),
    ];
    let step = |step: &dyn Fn()| {
        let (records, at) = (shop.records("shop"), moment());
        step();
        (at, records)
    };
    let past = steps.map(step).into();
    shop.merged("shop");
    past
}

/// The records of an export, which the command line and both routes must agree on.
#[track_caller]
fn exported(shop: &Shop, options: &[(&str, &str)]) -> Records {
    let flags = options.iter().map(|(name, value)| format!("--{name}={value}"));
    let lines = Ran::of(shop.site.command(&["export", "shop"]).args(flags)).exits(0).lines();
    let encoded = |value: &str| value.bytes().fold(String::new(), |all, byte| all + &format!("%{byte:02X}"));
    let query =
        Vec::from_iter(options.iter().map(|(name, value)| format!("{name}={}", encoded(value)))).join("&");
    let page = shop.admin.get(&format!("/feeds/shop/records?{query}"));
    assert_eq!(by_key(page["records"].as_array().unwrap()), by_key(&lines));
    let body = shop.admin.call("GET", &format!("/feeds/shop/export?{query}"), "").body;
    assert_eq!(Vec::from_iter(body.lines().map(|line| line.parse::<Value>().unwrap())), lines);
    let records = Records::from_iter(lines.iter().map(|line| (text(&line["key"]), line["record"].clone())));
    assert_eq!(records.len(), lines.len());
    records
}

#[test]
fn an_export_gives_what_the_app_had_at_a_time() {
    let shop = Shop::open();
    for (at, records) in live(&shop) {
        assert_eq!(exported(&shop, &[("at", &at)]), records);
        for key in ["A1", "A4", "A5"] {
            let one = exported(&shop, &[("at", &at), ("key", key)]);
            assert_eq!(Vec::from_iter(one.values()), Vec::from_iter(records.get(key)));
        }
        let mut paged = Records::new();
        let mut next = json!("0");
        while let Some(after) = next.as_str() {
            let page = shop.admin.get(&format!("/feeds/shop/records?at={at}&limit=3&after={after}"));
            for line in page["records"].as_array().unwrap() {
                assert_eq!(paged.insert(text(&line["key"]), line["record"].clone()), None);
            }
            next = page["next"].clone();
        }
        assert_eq!(paged, records);
    }
}

#[test]
fn a_search_matches_keys_titles_and_codes_now_or_at_a_time() {
    let shop = Shop::open();
    let then = moment();
    shop.publish("shop", &CATALOGUE.replace("Blue lamp", "Blue light"));
    let keys = |options: &[(&str, &str)]| Vec::from_iter(exported(&shop, options).into_keys()).join(" ");
    for (search, found) in [
        ("a1", "A1"),
        ("CAFE", "A2"),
        ("stöol", "A1"),
        ("330039", "A3 A4"),
        ("ct-2", "A2"),
        ("lamp", "A3"),
        ("120", ""),
    ] {
        assert_eq!(keys(&[("search", search)]), found, "{search}");
    }
    assert_eq!(keys(&[("search", "lamp"), ("at", &then)]), "A3 A4");
}

#[test]
fn a_records_history_names_its_causes_and_outlives_the_outbox() {
    let stack = Stack::new();
    stack.config("retain = '1s'\n");
    let shop = Shop::on(stack);
    shop.add("shop", CATALOGUE, json!({"keep_history": "30d"}));
    let past = live(&shop);
    eventually("the outbox is pruned", || shop.admin.get("/feeds/shop/changes")["changes"] == json!([]));

    let history = shop.site.ok(&["history", "shop", "--key", "A1"]);
    let row =
        |it: &Value| values(it, &["op", "cause"]) + " " + &values(&it["record"], &["price", "quantity"]);
    assert_eq!(
        Vec::from_iter(history.iter().map(row)),
        [
            "removed override 52 0",
            "updated override 52 0",
            "updated supplement 55 0",
            "updated - 55 5",
            "added - 49 5"
        ]
    );
    assert_eq!(shop.admin.get("/feeds/shop/changes?key=A1")["changes"], json!(history));
    assert_eq!(exported(&shop, &[("at", &past[0].0)]), past[0].1);
}

#[test]
fn the_past_reaches_across_a_rekey() {
    let shop = Shop::open();
    let (before, then) = (shop.records("shop"), moment());
    shop.serve("shop", CATALOGUE.replace("id,", "sku,").replace("\nA", "\nN"));
    shop.cli("feeds set shop --key sku --rekey").exits(0);
    shop.scan("shop");
    assert_eq!(shop.table_of(&["price"])[0], "N1 49");
    assert_eq!(exported(&shop, &[("at", &then)]), before);
    assert_eq!(rows(&shop.site.ok(&["history", "shop", "--key", "A1"]), &["op"]), ["removed", "added"]);
}

#[test]
fn a_time_that_is_not_kept_is_an_error() {
    let shop = Shop::empty();
    shop.add("shop", CATALOGUE, json!({"keep_history": "never"}));
    let early = moment();
    let refused = |cause: &str| {
        for command in [format!("export shop --at {early}"), format!("changes --since {early} shop")] {
            let said = shop.cli(&command).fails("not_kept").stderr;
            assert!(said.contains(cause), "{said}");
        }
        for route in ["records", "export"] {
            shop.admin.call("GET", &format!("/feeds/shop/{route}?at={early}"), "").fails(400, "not_kept");
        }
    };
    shop.publish("shop", &CATALOGUE.replace("stool,49", "stool,55"));
    refused("shop keeps no history");

    shop.cli("feeds set shop --keep-history 30d").exits(0);
    let (records, later) = (shop.records("shop"), moment());
    shop.publish("shop", CATALOGUE);
    refused("the history of shop starts at");
    assert_eq!(exported(&shop, &[("at", &later)]), records);
    // Asked for every feed, it gives what there is.
    let all = shop.cli(&format!("changes --since {early}")).exits(0);
    assert_eq!(rows(&all.lines(), &["key", "old", "new"]), ["A1 55 49"]);
    assert!(all.stderr.contains("the history of shop starts at"), "{all:?}");

    shop.admin.call("GET", "/feeds/shop/records?at=yesterday", "").fails(400, "bad_command");
    shop.cli(&format!("changes --since {later} --until {early}")).fails("bad_command");
}

#[test]
fn pruning_deletes_only_what_is_older_than_keep_history() {
    const DAY: Duration = Duration::from_secs(24 * 3600);
    let site = Site::new();
    site.config("database = 'state.db'\n[[feeds]]\nid = 'shop'\nurl = 'shop.csv'\nkeep_history = '30d'");
    let times = ["10", "11", "12", "13"].map(|price| {
        site.write("shop.csv", prices(3, price));
        site.ok(&["scan", "shop"]);
        moment()
    });
    let versions_at = |now: Time| {
        site.with_store(async |store| {
            prune_pasts(store, now).await.unwrap();
            store.feeds().snapshot("shop").await.unwrap().unwrap().past().await.unwrap().versions.len()
        })
    };
    let export = |at: &str| site.run(&["export", "shop", "--key", "0", "--at", at]);
    let after_second = times[1].parse::<Time>().unwrap() + Duration::from_millis(999);
    assert_eq!(versions_at(after_second + 29 * DAY), 4);
    assert_eq!(versions_at(after_second + 30 * DAY), 2);
    export(&times[0]).fails("not_kept");
    for (at, price) in times[1..].iter().zip(["11", "12", "13"]) {
        assert_eq!(export(at).exits(0).lines()[0]["record"]["price"], price);
    }
    assert_eq!(versions_at(after_second + 32 * DAY), 0);
    assert_eq!(site.export("shop")["0"]["price"], "13");
}

#[test]
fn changes_has_a_line_for_each_field_within_its_times() {
    let shop = Shop::open();
    let times = Vec::from_iter(live(&shop).into_iter().map(|(at, _)| at));
    let after = |step: usize| times[step].parse::<Time>().unwrap() + Duration::from_secs(1);
    let changes = shop.cli(&format!("changes --since {} --until {}", after(1), after(3))).exits(0).lines();
    let mut changes = rows(&changes, &["feed", "key", "op", "field", "old", "new"]);
    changes.sort();
    assert_eq!(
        changes,
        [
            "shop A1 updated availability in_stock out_of_stock",
            "shop A1 updated price 55 52",
            "shop A1 updated quantity 5 0"
        ]
    );
    shop.cli("changes --since 2020-01-01 shpo").fails("unknown_feed");
}

#[test]
fn duckdb_reads_the_changes_as_they_are() {
    let site = Site::new();
    site.config("[defaults]\nkeep_history = '30d'");
    site.write("shop.csv", CATALOGUE);
    site.ok(&["scan", "shop.csv", "--id", "shop", "--shape", "product"]);
    site.ok(&["override", "shop", "A2", "--set", "price=99.50"]);
    // Values of every JSON type must fit one column.
    for (tags, stock) in [(json!(["a"]), json!(1)), (json!({"b": "\"\nc"}), json!(false))] {
        site.write("other.json", json!([{"id": 1, "tags": tags, "stock": stock}, {"id": 2}]).to_string());
        site.ok(&["scan", "other.json", "--id", "other", "--key", "id"]);
    }
    let changes = site.run(&["changes", "--since", "2020-01-01"]).exits(0);
    site.write("changes.jsonl", &changes.stdout);
    let select = |query: &str| {
        let script = "import duckdb, json, sys; print(json.dumps(duckdb.sql(sys.argv[1]).fetchall()))";
        Ran::of(python(&["-c", script, query]).current_dir(site.path(""))).exits(0).lines().remove(0)
    };
    assert_eq!(
        select(r#"SELECT count(*), any_value(typeof("at")) LIKE 'TIMESTAMP%' FROM 'changes.jsonl'"#),
        json!([[changes.lines().len(), true]])
    );
    assert_eq!(
        select("SELECT feed, key, field, old, new FROM 'changes.jsonl' WHERE op = 'updated' ORDER BY ALL"),
        json!([
            ["other", "1", "stock", "1", "false"],
            ["other", "1", "tags", r#"["a"]"#, r#"{"b":"\"\nc"}"#],
            ["shop", "A2", "price", "120", "99.5"]
        ])
    );
}
