//! The example workers hide a feed that has ended, whatever the order of their jobs.

use std::collections::BTreeSet;
use std::process::Command;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::harness::{POSTGRES, Ran, Site};
use crate::workers::{glue, python, root};

const END_TYPES: [&str; 3] = ["feed.removed", "feed.gone", "feed.unlisted"];
/// How many feeds have each history, so that its messages meet in many orders.
const COPIES: usize = 6;

/// Shuffled and repeated messages of many feeds, and the `feed/key` of each record that must be shown after them.
pub fn jobs() -> (String, BTreeSet<String>) {
    let changes = |version: u32, reason: &str, part: u32, parts: u32, key: &str| {
        let change = json!({"op": "added", "key": key, "record": {"title": key}, "entry": {"title": key}});
        json!({"type": "changes", "version": version, "reason": reason, "part": part, "parts": parts, "changes": [change]})
    };
    let mut messages = Vec::new();
    let mut shown = BTreeSet::new();
    for (copy, kind) in END_TYPES.iter().cycle().take(COPIES).enumerate() {
        let end = |version: u32| json!({"type": kind, "version": version});
        let first = changes(1, "first", 1, 1, "a");
        let resync = [changes(3, "resync", 1, 2, "a"), changes(3, "resync", 2, 2, "b")];
        let [half, rest] = &resync;
        let histories: [(&str, Vec<Value>, &[&str]); 8] = [
            ("live", vec![first.clone(), json!({"type": "feed.stale", "version": 2})], &["a"]),
            ("ended", vec![first.clone(), end(2)], &[]),
            ("baseline", vec![changes(1, "scan", 1, 1, "a"), end(2)], &[]),
            ("changed", vec![first.clone(), end(2), changes(3, "scan", 1, 1, "b")], &[]),
            ("half", vec![first.clone(), end(2), half.clone()], &[]),
            ("back", vec![first.clone(), end(2), half.clone(), rest.clone()], &["a", "b"]),
            ("added", vec![first.clone(), end(2), changes(3, "first", 1, 1, "a")], &["a"]),
            ("again", vec![first, end(2), half.clone(), rest.clone(), end(4)], &[]),
        ];
        for (name, history, keys) in histories {
            let feed = format!("{name}-{copy}");
            shown.extend(keys.iter().map(|key| format!("{feed}/{key}")));
            for mut message in history {
                message["feed"] = json!(feed);
                messages.push(message.to_string() + "\n");
            }
        }
    }
    messages.extend(messages.clone().into_iter().step_by(2));
    Rng::with_seed(1).shuffle(&mut messages);
    (messages.concat(), shown)
}

/// Lets `worker` apply the file `JOBS` to SQLite, and checks what each of the `queries` then shows.
fn check_on_sqlite(mut worker: Command, queries: &[&str]) -> Site {
    let site = Site::new();
    let (jobs, shown) = jobs();
    site.write("jobs.jsonl", jobs);
    let create = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(open(sys.argv[2]).read())";
    Ran::of(python(&["-Sc", create]).arg(site.path("app.db")).arg(root("docs/examples/schema.sql"))).exits(0);
    worker.env("APP_DATABASE", site.path("app.db")).env("EXAMPLES", root("docs/examples"));
    Ran::of(worker.env("JOBS", site.path("jobs.jsonl"))).exits(0);
    for query in queries {
        assert_eq!(select(&site, query), shown, "{query}");
    }
    site
}

fn select(site: &Site, query: &str) -> BTreeSet<String> {
    let read = "import sqlite3, sys
for row in sqlite3.connect(sys.argv[1]).execute(sys.argv[2]): print(*row, sep='/')";
    let rows = Ran::of(python(&["-Sc", read]).arg(site.path("app.db")).arg(query)).exits(0).stdout;
    rows.lines().map(str::to_owned).collect()
}

/// Lets `worker` apply the file `JOBS` to PostgreSQL, and checks what the view then shows.
fn check_on_postgres(worker: &mut Command) {
    let site = Site::new();
    let (jobs, shown) = jobs();
    site.write("jobs.jsonl", jobs);
    let database = POSTGRES.create_database();
    POSTGRES.sql(&database, &std::fs::read_to_string(root("docs/examples/schema.sql")).unwrap());
    worker.env("DATABASE_URL", &database).env("EXAMPLES", root("docs/examples"));
    Ran::of(worker.env("JOBS", site.path("jobs.jsonl"))).exits(0);
    let rows = POSTGRES.sql(&database, "SELECT json_agg(feed || '/' || key) FROM current_records");
    assert_eq!(serde_json::from_str::<BTreeSet<String>>(&rows).unwrap(), shown);
}

fn python_worker(module: &str) -> Command {
    let apply = format!(
        "import json, os, {module}\nfor job in open(os.environ['JOBS']): {module}.apply(json.loads(job))"
    );
    python(&["-Sc", &apply])
}

const RECORD_VIEWS: [&str; 2] =
    ["SELECT feed, key FROM current_records", "SELECT feed, key FROM known_records"];

#[test]
fn in_python() {
    check_on_sqlite(python_worker("feed_records"), &RECORD_VIEWS);
}

#[test]
fn for_podcasts_whose_return_notifies_nobody() {
    let site = check_on_sqlite(python_worker("podcasts"), &["SELECT feed, key FROM listed_episodes"]);
    assert!(select(&site, "SELECT feed, key FROM notifications WHERE feed LIKE 'back-%'").is_empty());
}

#[test]
fn in_ruby() {
    let mut ruby = Command::new("ruby");
    ruby.arg("-r").arg(glue("boot.rb")).env("EXAMPLE", "resque_job");
    ruby.args(["-e", "File.foreach(ENV['JOBS']) { |job| FeedChangesJob.perform(JSON.parse(job)) }"]);
    check_on_sqlite(ruby, &RECORD_VIEWS);
}

#[test]
fn in_node() {
    let redis = feedmill_testkit::Redis::start();
    let mut node = Command::new("node");
    node.arg(glue("bullmq_jobs.cjs")).env("NODE_PATH", root(".tools/node/node_modules"));
    check_on_postgres(node.env("REDIS_URL", redis.url()));
}

#[test]
fn in_php() {
    check_on_postgres(Command::new("php").arg(glue("laravel_jobs.php")));
}
