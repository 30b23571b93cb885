//! The products workers of docs/examples, on PostgreSQL.

use std::collections::BTreeSet;
use std::process::Command;

use feedmill_testkit::Program;
use serde_json::{Value, json};

use crate::feed_ends;
use crate::harness::{POSTGRES, Ran, Site, eventually};
use crate::stack::Stack;
use crate::workers::{Example, assert_healthy, glue, python, root, shuffle_and_repeat};

#[test]
fn sidekiq_follows_a_shop() {
    follows_a_shop(Example::products_on_sidekiq());
}

#[test]
fn rq_follows_a_shop() {
    follows_a_shop(Example::products_on_rq());
}

#[test]
fn every_field_is_stored_and_only_a_higher_version_replaces_it() {
    let full = json!({"item_group_id": "G", "title": "it's \\u0000 %s $1 é 😀", "link": "/a", "image_link": "/a.jpg",
        "brand": "Nord", "gtin": "04006381333931", "mpn": "N-1", "price": "12.9", "sale_price": "9",
        "sale_starts": "2026-12-24T00:00:00Z", "sale_ends": "2027-01-31T22:59:59Z", "currency": "EUR",
        "availability": "in_stock", "shipping": [{"country": "DE", "price": "4.9"}], "attributes": {"Wood": "oak"}});
    let bare = json!({"title": "Cup", "price": "5"});
    let odd = json!({"title": "C\0up", "shop": "b", "shipping": [{"service": "\0Post"}], "attributes": {"a\0": "b\0"}});
    let jobs = [
        (2, "added", "full", &full),
        (1, "added", "full", &bare),
        (1, "added", "bare", &full),
        (2, "updated", "bare", &bare),
        (2, "removed", "gone", &full),
        (1, "added", "gone", &full),
        (1, "added", "odd", &odd),
    ];
    let jobs = jobs.map(|(version, op, key, record)| {
        let changes = json!([{"op": op, "key": key, "record": record}]);
        json!({"type": "changes", "feed": "a", "version": version, "reason": "scan", "changes": changes})
            .to_string()
    });
    let mut stored = full.clone();
    stored["price"] = json!(12.9);
    stored["sale_price"] = json!(9);
    stored["sale_starts"] = json!("2026-12-24T00:00:00+00:00");
    stored["sale_ends"] = json!("2027-01-31T22:59:59+00:00");
    let expected = json!({"a/full": stored, "a/bare": {"title": "Cup", "price": 5},
        "a/odd": {"title": "Cup", "shipping": [{"service": "Post"}], "attributes": {"a": "b"}}});
    let read = "SET TIME ZONE 'UTC';
        SELECT json_object_agg(shop || '/' || id, jsonb_strip_nulls(to_jsonb(it) - '{shop,id,version,is_removed}'::text[]))
        FROM listed_products AS it";
    for worker in file_workers() {
        assert_eq!(select(&apply(worker, &jobs.join("\n")), read), expected);
    }
}

#[test]
fn a_shop_that_has_ended_is_hidden() {
    let (jobs, shown) = feed_ends::jobs();
    for worker in file_workers() {
        let rows = select(&apply(worker, &jobs), "SELECT json_agg(shop || '/' || id) FROM listed_products");
        assert_eq!(serde_json::from_value::<BTreeSet<String>>(rows).unwrap(), shown);
    }
}

#[test]
fn the_view_runs_no_query_for_each_product() {
    let plan = POSTGRES.sql(&create_tables(), "EXPLAIN SELECT COUNT(*) FROM listed_products");
    assert!(plan.contains("Join") && !plan.contains("SubPlan"), "{plan}");
}

/// The worker first gets a shop's history shuffled and repeated, and then follows it live.
fn follows_a_shop(mut example: Example) {
    let (stack, database) = (Stack::new(), create_tables());
    stack.config(&format!("batch = 2\n{}\n[profiles.shop]\nshape = 'product'", example.sink));
    let _daemon = stack.site.daemon();
    let add = || stack.site.ok(&["feeds", "add", "a", &stack.url("a"), "--profile", "shop"]);
    // Each day one product leaves, one comes, and every price changes.
    let scan = |day: u32| {
        let row = |no| format!("P{no:02},Cup {no},{}.5,Nord,N-{no}\n", 20 + day);
        let rows: String = (day..day + 12).map(row).collect();
        stack.serve("a", format!("id,title,price,brand,mpn\n{rows}"));
        stack.site.ok(&["scan", "a"]);
    };
    add();
    (0..2).for_each(scan);
    // What leaves the feed now is never sent as removed: the next `first` only lacks it.
    stack.site.ok(&["feeds", "remove", "a"]);
    add();
    (2..4).for_each(scan);
    shuffle_and_repeat(&stack, example.queue);

    let url = stack.redis.url();
    example.command.env("REDIS_URL", &url).env("RQ_REDIS_URL", &url).env("DATABASE_URL", &database);
    example.command.env("EXAMPLES", root("docs/examples")).env("LANG", "C.UTF-8");
    let mut worker = Program::start(example.command);
    let mut wait_for_day = |day: u32| {
        let row = |no| format!("P{no:02}|Cup {no}|{}.5|Nord|N-{no}", 20 + day);
        let expected: Vec<_> = (day..day + 12).map(row).collect();
        let read = "SELECT id, title, price, brand, mpn FROM listed_products ORDER BY id";
        eventually("the view equals the shop", || {
            assert_healthy(&mut worker);
            stack.redis.query::<u64>(&["LLEN", example.queue]) == 0
                && POSTGRES.sql(&database, read) == expected.join("\n")
        });
    };
    wait_for_day(3);
    scan(4);
    wait_for_day(4);
}

/// Each example, as a program that applies the messages in the file `JOBS`.
fn file_workers() -> [Command; 2] {
    let mut ruby = Command::new("ruby");
    ruby.arg("-r").arg(glue("products_boot.rb"));
    ruby.args(["-e", "File.foreach(ENV['JOBS']) { |job| ProductChangesJob.new.perform(JSON.parse(job)) }"]);
    let apply =
        "import json, os, products\nfor job in open(os.environ['JOBS']): products.apply(json.loads(job))";
    [ruby, python(&["-c", apply])]
}

/// Returns the URL of a new database to which `worker` has applied the `jobs`.
fn apply(mut worker: Command, jobs: &str) -> String {
    let (site, database) = (Site::new(), create_tables());
    site.write("jobs.jsonl", jobs);
    worker.env("DATABASE_URL", &database).env("EXAMPLES", root("docs/examples")).env("LANG", "C.UTF-8");
    Ran::of(worker.env("JOBS", site.path("jobs.jsonl"))).exits(0);
    database
}

fn create_tables() -> String {
    let database = POSTGRES.create_database();
    POSTGRES.sql(&database, &std::fs::read_to_string(root("docs/examples/schema.sql")).unwrap());
    database
}

fn select(database: &str, query: &str) -> Value {
    serde_json::from_str(&POSTGRES.sql(database, query)).unwrap()
}
