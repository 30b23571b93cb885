//! No feed content kills a worker or loses a batch.

use std::env;

use feedmill_testkit::Program;
use serde_json::json;

use crate::app::STREAM;
use crate::harness::{eventually, prices};
use crate::stack::Stack;
use crate::workers::{Example, assert_healthy, glue, python, root, rows};

#[test]
fn sidekiq_survives_odd_records() {
    survives_odd_records(Example::sidekiq());
}

#[test]
fn active_job_survives_odd_records() {
    survives_odd_records(Example::active_job());
}

#[test]
fn node_resque_survives_odd_records() {
    survives_odd_records(Example::node_resque());
}

#[test]
fn rq_with_pickle_survives_odd_records() {
    survives_odd_records(Example::rq_with_pickle());
}

#[test]
fn rq_with_json_survives_odd_records() {
    survives_odd_records(Example::rq_with_json());
}

#[test]
fn celery_survives_odd_records() {
    survives_odd_records(Example::celery());
}

#[test]
fn the_stream_worker_survives_odd_records() {
    survives_odd_records(Example::stream());
}

/// Sends good records in one batch with odd ones. The good ones must be applied, and no job may fail.
fn survives_odd_records(example: Example) {
    let stack = Stack::new();
    stack.config(&example.sink);
    let _daemon = stack.site.daemon();
    let mut worker = example.start(&stack);
    stack.site.ok(&["feeds", "add", "shop", &stack.url("shop")]);
    let mut apply = |round: &str, odd: &[String]| {
        let good = (0..50).map(|n| json!({"id": format!("good-{n}"), "round": round}).to_string());
        stack.serve("shop", format!("[{}]", good.chain(odd.iter().cloned()).collect::<Vec<_>>().join(",")));
        stack.site.ok(&["scan", "shop"]);
        eventually(&format!("the good records beside the {round} are applied"), || {
            assert_healthy(&mut worker);
            rows(&stack).values().filter(|record| record.contains(round)).count() == 50
        });
        assert!(rows(&stack).into_keys().eq(stack.site.export("shop").into_keys()), "{round}");
        eprintln!("the worker took the {round}");
    };
    let with_values = |values: &[&str]| -> Vec<String> {
        values.iter().enumerate().map(|(n, value)| format!(r#"{{"id":"odd-{n}","value":{value}}}"#)).collect()
    };
    let nested = |depth: usize| format!("{}1{}", "[".repeat(depth), "]".repeat(depth));

    let mut odd = with_values(&[
        r#""a\u0000b""#,
        r#"["\ud800","\udc00\ud800","\uffff\u2028\u007f"]"#,
        r#"{"a":1,"a":2,"\u0061":3,"\ud800":4,"\ud801":5,"":6,"\u0000":7}"#,
        r#"{"_aj_globalid":"gid://app/User/1"}"#,
        r#"{"\u005f_type__":"unknown","__value__":1}"#,
        r#"{"json_class":"String","__proto__":{"a":1}}"#,
        "[NaN,Infinity,-Infinity,-0,-0.0,1e-999,1e308]",
        &"9".repeat(300),
        &format!("0.{}", "1".repeat(5000)),
        &nested(60),
    ]);
    odd.extend(
        ["'); -- \\ %s $1 ?", "\u{1}\n😀", &"k".repeat(2048)].map(|key| json!({"id": key}).to_string()),
    );
    apply("odd values", &odd);
    // The odd values now travel in `previous`.
    apply("replaced values", &with_values(&["1"; 10]));
    apply("huge numbers", &with_values(&["12E3456", "-1e309", &"9".repeat(5000)]));
    let long_key: String = std::iter::repeat_with(fastrand::alphanumeric).take(3000).collect();
    apply("bad keys", &["a\0b", &long_key].map(|key| json!({"id": key}).to_string()));
    // The workers write to SQLite, which takes these keys. PostgreSQL would not.
    assert!(rows(&stack).keys().all(|key| key.starts_with("good-")));

    stack.serve("shop", format!("[{}]", with_values(&[&nested(100)])[0]));
    let scan = stack.site.run(&["scan", "shop"]);
    assert!(format!("{}{}", scan.stdout, scan.stderr).contains("max_depth"), "{scan:?}");
    assert_healthy(&mut worker);
}

/// Starts the worker, scans a feed of three records, and waits until they are applied.
fn apply_prices(stack: &Stack, example: Example, price: &str) -> Program {
    stack.config(&example.sink);
    stack.serve("shop", prices(3, price));
    stack.site.ok(&["feeds", "add", "shop", &stack.url("shop")]);
    stack.site.ok(&["scan", "shop"]);
    let mut worker = example.start(stack);
    eventually("the records are applied", || {
        assert!(worker.is_running(), "{}", worker.log());
        rows(stack).len() == 3
    });
    worker
}

#[test]
fn celery_runs_the_task_of_a_killed_process_again() {
    let stack = Stack::new();
    let mut command = python(&["-m", "celery", "-A", "dying_celery", "worker", "-Q", "feeds", "-c", "1"]);
    let modules = env::join_paths([root("docs/examples/python"), glue("")]).unwrap();
    command.env("PYTHONPATH", modules).env("KILLED_FILE", stack.site.path("killed"));
    apply_prices(&stack, Example { command, ..Example::celery() }, "1");
    assert!(stack.site.path("killed").exists());
}

#[test]
fn rq_runs_a_job_that_fails_again_by_default() {
    let stack = Stack::new();
    let rq = Example::rq_with_pickle();
    let sink = rq.sink.replace("feed_records", "failing_once");
    let mut command = rq.command;
    let modules = env::join_paths([root("docs/examples/python"), glue("")]).unwrap();
    command.env("PYTHONPATH", modules).env("FAILED_FILE", stack.site.path("failed"));
    apply_prices(&stack, Example { sink, command, ..rq }, "1");
    assert!(stack.site.path("failed").exists());
}

#[test]
fn active_job_keeps_records_out_of_the_log() {
    let worker = apply_prices(&Stack::new(), Example::active_job(), "price-of-a-record");
    eventually("the job is logged", || worker.log().contains("Performed FeedChangesJob"));
    assert!(!worker.log().contains("price-of-a-record"), "{}", worker.log());
}

#[test]
fn the_stream_worker_leaves_a_message_that_fails_pending_and_goes_on() {
    let stack = Stack::new();
    let broken: String = stack.redis.query(&["XADD", STREAM, "*", "data", r#"{"type":"changes"}"#]);
    let worker = apply_prices(&stack, Example::stream(), "1");
    assert!(worker.log().contains(&broken), "{}", worker.log());
    let pending: Vec<(String, String, u64, u64)> =
        stack.redis.query(&["XPENDING", STREAM, "app", "-", "+", "1"]);
    assert_eq!(pending[0].0, broken);
}

/// A figure from Redis's `INFO`, which leaves out the commands that were never run.
fn info(stack: &Stack, name: &str) -> u64 {
    let info: String = stack.redis.query(&["INFO", "all"]);
    let value = info.lines().find_map(|line| line.strip_prefix(name));
    value.map_or(0, |value| value.split(',').next().unwrap().parse().unwrap())
}

/// Only the inbox uses these two commands, and each of its reads runs one LRANGE.
fn inbox_commands(stack: &Stack) -> u64 {
    info(stack, "cmdstat_lrange:calls=") + info(stack, "cmdstat_blmove:calls=")
}

fn wait_until_the_inbox_waits(stack: &Stack) {
    eventually("each list is watched", || info(stack, "blocked_clients:") == 3);
}

/// The queue's tests step through an idle minute. This one shows that the daemon does not cut such a wait short,
/// which takes real time because nothing outside the process can move its timers.
#[test]
fn an_idle_daemon_leaves_the_command_lists_alone() {
    let stack = Stack::new();
    let _daemon = stack.site.daemon();
    wait_until_the_inbox_waits(&stack);
    let uptime = || info(&stack, "uptime_in_seconds:");
    let before = inbox_commands(&stack);
    let since = uptime();
    eventually("there is enough time to tell a rate", || uptime() > since + 6);
    let sent = inbox_commands(&stack) - before;
    let seconds = uptime() - since;
    assert!(sent * 10 <= seconds * 3, "{sent} commands in {seconds} seconds");
}

#[test]
fn an_idle_daemon_answers_after_losing_its_connections_and_stops_without_another_read() {
    let stack = Stack::new();
    let mut daemon = stack.site.daemon();
    wait_until_the_inbox_waits(&stack);
    stack.redis.query::<()>(&["CLIENT", "KILL", "TYPE", "normal"]);
    wait_until_the_inbox_waits(&stack);

    let watches = || info(&stack, "cmdstat_blmove:calls=");
    let before = watches();
    stack.settle();
    wait_until_the_inbox_waits(&stack);
    // Had the command waited for the inbox's next periodic read, no watch would have ended and begun again.
    assert!(watches() > before);

    let before = inbox_commands(&stack);
    daemon.stop();
    assert_eq!(inbox_commands(&stack), before);
}
