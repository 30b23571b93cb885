//! The BullMQ and Laravel workers of docs/examples, whose first jobs fail and are run again by default.

use std::collections::BTreeMap;
use std::process::Command;

use feedmill_testkit::{Catalogue, Program};
use serde_json::{Value, json};

use crate::harness::{POSTGRES, Ran, eventually, prices};
use crate::stack::Stack;
use crate::workers::{glue, records, root};

const BULLMQ: &str = "kind = 'bullmq'\nqueue = 'feeds'\njob = 'changes'\n";
/// A sequence counts even in a transaction that fails.
const FAIL_AT_FIRST: &str = "CREATE SEQUENCE tries;
    ALTER TABLE feed_records ADD CONSTRAINT not_yet CHECK (key NOT LIKE '%odd%' OR nextval('tries') > 2)";

fn node(stack: &Stack) -> Command {
    let mut command = Command::new("node");
    command.env("NODE_PATH", root(".tools/node/node_modules")).env("REDIS_URL", stack.redis.url());
    command
}

#[test]
fn bullmq() {
    let stack = Stack::new();
    let mut worker = node(&stack);
    worker.arg(root("docs/examples/node/bullmq_worker.cjs"));
    check(&stack, BULLMQ, worker, |records| records);
}

#[test]
fn laravel() {
    let mut worker = Command::new("php");
    worker.arg(glue("laravel.php"));
    let sink = "kind = 'laravel'\nqueue = 'feeds'\njob = 'App\\Jobs\\FeedChanges@handle'\nnamespace = 'shop_database_'\n";
    let big = (1_u64 << 52).to_string();
    check(&Stack::new(), sink, worker, |records| records.replace(&big, &format!("\"{big}\"")));
}

/// `as_received` makes the JSON of the feed's records what the job system delivers.
fn check(stack: &Stack, sink: &str, mut command: Command, as_received: impl Fn(String) -> String) {
    let database = POSTGRES.create_database();
    POSTGRES.sql(
        &database,
        &(std::fs::read_to_string(root("docs/examples/schema.sql")).unwrap() + FAIL_AT_FIRST),
    );
    stack.config(&format!("{sink}batch = 10\nmax_queued = 4"));
    command
        .env("REDIS_URL", stack.redis.url())
        .env("DATABASE_URL", &database)
        .env("EXAMPLES", root("docs/examples"));
    let (_daemon, mut worker, mut catalogue) =
        (stack.site.daemon(), Program::start(command), Catalogue::new(40, 1));
    let add = || stack.site.ok(&["feeds", "add", "shop", &stack.url("shop")]);
    add();
    for round in 0..4 {
        if round == 3 {
            stack.site.ok(&["feeds", "remove", "shop"]);
            eventually("the removed feed is hidden", || {
                POSTGRES.sql(&database, "SELECT COUNT(*) FROM current_records").trim() == "0"
            });
            add();
        }
        catalogue.change(3, 8, 3);
        stack.serve("shop", Value::from_iter(records(&catalogue).into_values()).to_string());
        stack.site.ok(&["scan", "shop"]);
        let expected: BTreeMap<String, Value> =
            serde_json::from_str(&as_received(json!(records(&catalogue)).to_string())).unwrap();
        eventually("the table equals the feed", || {
            assert!(
                worker.is_running()
                    && worker.log().lines().all(|line| line.contains("not_yet") || !line.contains("failed")),
                "{}",
                worker.log()
            );
            let rows = POSTGRES
                .sql(&database, "SELECT COALESCE(json_object_agg(key, record), '{}') FROM current_records");
            let rows: BTreeMap<String, String> = serde_json::from_str(&rows).unwrap();
            let parse =
                |record: String| serde_json::from_str::<Value>(&record.replace(r#""\\_"#, r#""_"#)).unwrap();
            rows.into_iter().map(|(key, record)| (key, parse(record))).eq(expected.clone())
        });
    }
    assert_eq!(worker.log().matches("not_yet").count(), 2, "{}", worker.log());
}

#[test]
fn a_paused_bullmq_queue_fills_to_its_limit_and_keeps_its_jobs() {
    // Without a version in its `meta`, the queue may be resumed by BullMQ 5.
    for (version, list) in [("", "bull:feeds:paused"), ("bullmq:6.9.0", "bull:feeds:wait")] {
        let stack = Stack::new();
        stack.config(&format!("{BULLMQ}batch = 1\nmax_queued = 4"));
        stack.redis.query::<()>(&["HSET", "bull:feeds:meta", "paused", "1", "version", version]);
        let _daemon = stack.site.daemon();
        stack.serve("shop", prices(9, "1"));
        stack.put("shop");
        stack.send(json!({"op": "scan", "feed": "shop"}));
        eventually("the queue is full", || stack.redis.query::<u64>(&["LLEN", list]) == 4);
        let script = "const { Queue, Worker } = require('bullmq'), Redis = require('ioredis');
            const connection = new Redis(process.env.REDIS_URL, { maxRetriesPerRequest: null });
            const queue = new Queue('feeds', { connection });
            queue.resume().then(() => new Worker('feeds', async ({ data }) => {
              console.log(data.part ?? 0);
              if (data.type === 'scan.finished') process.exit(0);
            }, { connection }));";
        let parts = Ran::of(node(&stack).args(["-e", script])).exits(0).lines();
        assert_eq!(json!(parts), json!([0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0]));
    }
}
