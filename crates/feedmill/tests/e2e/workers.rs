//! The workers of docs/examples, under unmodified job systems.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use fastrand::Rng;
use feedmill_testkit::{Catalogue, Layout, Program};
use serde_json::{Value, json};

use crate::app::STREAM;
use crate::harness::{Ran, eventually, prices};
use crate::stack::Stack;

pub const APP_DATABASE: &str = "app.db";
const RUBY_JOB: &str = "queue = 'feeds'\njob = 'FeedChangesJob'";
const RQ: &str = "kind = 'rq'\nqueue = 'feeds'\njob = 'feed_records.apply'";

/// An example worker, with the sink that feeds it.
pub struct Example {
    /// The settings that continue the `[sink]` table.
    pub sink: String,
    /// The key that the worker takes jobs from.
    pub queue: &'static str,
    pub command: Command,
}

impl Example {
    pub fn sidekiq() -> Example {
        let sink = format!("kind = 'sidekiq'\n{RUBY_JOB}");
        Example { sink, queue: "queue:feeds", command: sidekiq_running("sidekiq_job") }
    }

    pub fn active_job() -> Example {
        let sink = format!("kind = 'sidekiq'\nactive_job = true\n{RUBY_JOB}");
        Example { sink, queue: "queue:feeds", command: sidekiq_running("active_job") }
    }

    pub fn node_resque() -> Example {
        let mut command = Command::new("node");
        command
            .arg(glue("resque.cjs"))
            .env("NODE_PATH", root(".tools/node/node_modules"))
            .env("EXAMPLE", "resque_job");
        Example { sink: format!("kind = 'resque'\n{RUBY_JOB}"), queue: "resque:queue:feeds", command }
    }

    pub fn rq_with_pickle() -> Example {
        Example {
            sink: RQ.to_owned(),
            queue: "rq:queue:feeds",
            command: python(&["-m", "rq.cli", "worker", "feeds"]),
        }
    }

    pub fn rq_with_json() -> Example {
        let command = python(&["-m", "rq.cli", "worker", "feeds", "--serializer", "json"]);
        Example { sink: format!("{RQ}\nserializer = 'json'"), queue: "rq:queue:feeds", command }
    }

    pub fn celery() -> Example {
        let command =
            python(&["-m", "celery", "-A", "celery_worker", "worker", "-Q", "feeds", "--pool", "threads"]);
        Example {
            sink: "kind = 'celery'\nqueue = 'feeds'\njob = 'feeds.apply'".to_owned(),
            queue: "feeds",
            command,
        }
    }

    pub fn products_on_rq() -> Example {
        Example { sink: RQ.replace("feed_records", "products"), ..Example::rq_with_pickle() }
    }

    pub fn products_on_sidekiq() -> Example {
        let sink = "kind = 'sidekiq'\nqueue = 'feeds'\njob = 'ProductChangesJob'".to_owned();
        Example { sink, queue: "queue:feeds", command: sidekiq_booting("products_boot.rb") }
    }

    pub fn podcasts() -> Example {
        Example { sink: RQ.replace("feed_records", "podcasts"), ..Example::rq_with_pickle() }
    }

    pub fn stream() -> Example {
        Example { sink: String::new(), queue: STREAM, command: python(&["-m", "stream_worker", "one"]) }
    }

    /// Creates the app's tables, and starts the worker.
    pub fn start(mut self, stack: &Stack) -> Program {
        let (database, url) = (stack.site.path(APP_DATABASE), stack.redis.url());
        let create =
            "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(open(sys.argv[2]).read())";
        Ran::of(python(&["-c", create]).arg(&database).arg(root("docs/examples/schema.sql"))).exits(0);
        self.command.env("REDIS_URL", &url).env("RQ_REDIS_URL", &url).env("APP_DATABASE", &database);
        self.command.env("EXAMPLES", root("docs/examples")).env("LANG", "C.UTF-8");
        Program::start(self.command)
    }
}

#[test]
fn sidekiq() {
    check(Example::sidekiq());
}

#[test]
fn active_job_on_sidekiq() {
    check(Example::active_job());
}

#[test]
fn node_resque() {
    check(Example::node_resque());
}

#[test]
fn rq_with_pickle() {
    check(Example::rq_with_pickle());
}

#[test]
fn rq_with_json() {
    check(Example::rq_with_json());
}

#[test]
fn celery() {
    check(Example::celery());
}

#[test]
fn stream() {
    check(Example::stream());
}

#[test]
fn sidekiq_and_active_job_send_commands() {
    let stack = Stack::new();
    let _daemon = stack.site.daemon();
    stack.serve("shop", prices(3, "1"));
    Ran::of(
        Command::new("ruby")
            .arg(glue("send.rb"))
            .arg(stack.url("shop"))
            .arg(root("docs/messages.md"))
            .env("REDIS_URL", stack.redis.url()),
    )
    .exits(0);
    assert_eq!(stack.redis.query::<Vec<String>>(&["SMEMBERS", "queues"]), ["feedmill"]);
    assert_eq!(
        stack.expect(json!({"type": "window.finished", "request": {"by": "rails"}}))["stats"]["added"],
        3
    );
}

/// Queues a history of jobs and lets the worker run them shuffled and repeated. Then the worker follows
/// the feed live. Each time, the table must end equal to the feed.
fn check(example: Example) {
    let (stack, queue) = (Stack::new(), example.queue);
    stack.config(&format!("batch = 10\n{}", example.sink));
    let _daemon = stack.site.daemon();

    let mut catalogue = Catalogue::new(40, 1);
    let scan_next = |catalogue: &mut Catalogue| {
        catalogue.change(3, 8, 3);
        stack.serve("shop", Value::from_iter(records(catalogue).into_values()).to_string());
        stack.site.ok(&["scan", "shop"]);
    };
    let add = || stack.site.ok(&["feeds", "add", "shop", &stack.url("shop")]);
    add();
    (0..3).for_each(|_| scan_next(&mut catalogue));
    // What leaves the feed now is never sent as removed: the next `first` only lacks it.
    stack.site.ok(&["feeds", "remove", "shop"]);
    add();
    (0..3).for_each(|_| scan_next(&mut catalogue));
    shuffle_and_repeat(&stack, queue);

    let mut worker = example.start(&stack);
    let mut wait_for_table = |catalogue: &Catalogue| {
        eventually("the table equals the feed", || {
            assert_healthy(&mut worker);
            let is_taken = queue == STREAM || stack.redis.query::<u64>(&["LLEN", queue]) == 0;
            is_taken && table(&stack) == records(catalogue)
        });
    };
    wait_for_table(&catalogue);
    (0..2).for_each(|_| scan_next(&mut catalogue));
    wait_for_table(&catalogue);
    stack.site.ok(&["feeds", "remove", "shop"]);
    eventually("the removed feed is hidden", || rows(&stack).is_empty());
    add();
    scan_next(&mut catalogue);
    wait_for_table(&catalogue);
}

/// Asserts that the worker runs, and that none of its jobs has failed.
#[track_caller]
pub fn assert_healthy(worker: &mut Program) {
    let log = worker.log();
    assert!(worker.is_running() && !log.contains("Error") && !log.contains("Traceback"), "{log:.4000}");
}

/// The catalogue, and one record of all that a job system or SQL might take for more than text.
pub fn records(catalogue: &Catalogue) -> BTreeMap<String, Value> {
    let mut records = catalogue.records(Layout::Xml);
    let key = "it's \"odd\"; -- \\ é 😀";
    let odd = json!({"id": key, "name": "a\u{0}b\u{2028}#{c} %s ?", "typed": [1, -2.5, true, {"big": 1_u64 << 52}],
        "ruby": {"_aj_serialized": "Kernel"}, "python": {"__type__": "datetime", "__value__": "x"}});
    records.insert(key.to_owned(), odd);
    records
}

/// The app's current records, as the JSON text that the worker stored.
pub fn rows(stack: &Stack) -> BTreeMap<String, String> {
    let read = "import json, sqlite3, sys
print(json.dumps(dict(sqlite3.connect(sys.argv[1], 30).execute('SELECT key, record FROM current_records'))))";
    let rows = Ran::of(python(&["-Sc", read]).arg(stack.site.path(APP_DATABASE))).exits(0).stdout;
    serde_json::from_str(&rows).unwrap()
}

/// Without the `\` that Feedmill puts before a field name that looks like a type marker.
fn table(stack: &Stack) -> BTreeMap<String, Value> {
    let parse = |record: String| serde_json::from_str(&record.replace(r#""\\_"#, r#""_"#)).unwrap();
    rows(stack).into_iter().map(|(key, record)| (key, parse(record))).collect()
}

pub fn shuffle_and_repeat(stack: &Stack, queue: &str) {
    let redis = &stack.redis;
    let mut jobs: Vec<String> = match queue {
        STREAM => stack.messages().iter().map(Value::to_string).collect(),
        _ => redis.query(&["LRANGE", queue, "0", "-1"]),
    };
    assert!(jobs.len() > 20);
    for mut job in jobs.clone().into_iter().step_by(2) {
        // RQ deletes a job once it has run, and a replay writes it again.
        if queue.starts_with("rq:") {
            redis.query::<()>(&["COPY", &format!("rq:job:{job}"), &format!("rq:job:{job}-again")]);
            job += "-again";
        }
        jobs.push(job);
    }
    Rng::with_seed(1).shuffle(&mut jobs);
    redis.query::<()>(&["DEL", queue]);
    for job in &jobs {
        match queue {
            STREAM => redis.query::<()>(&["XADD", queue, "*", "data", job]),
            _ => redis.query(&["RPUSH", queue, job]),
        }
    }
}

fn sidekiq_running(example: &str) -> Command {
    let mut command = sidekiq_booting("boot.rb");
    command.env("EXAMPLE", example);
    command
}

fn sidekiq_booting(file: &str) -> Command {
    let mut command = Command::new("sidekiq");
    command.args(["-q", "feeds", "-c", "3", "-r"]).arg(glue(file));
    command
}

pub fn python(args: &[&str]) -> Command {
    let python = root(".tools/python/bin/python");
    assert!(python.exists(), "the tests need their Python packages: run scripts/test");
    let mut command = Command::new(python);
    command.args(args).env("PYTHONPATH", root("docs/examples/python")).env("PYTHONDONTWRITEBYTECODE", "1");
    command
}

pub fn root(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

pub fn glue(file: &str) -> PathBuf {
    root("crates/feedmill/tests/e2e/workers").join(file)
}
