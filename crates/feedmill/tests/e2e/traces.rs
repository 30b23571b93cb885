//! A scan's spans, and the way of its trace from a command to a worker.

use std::net::TcpListener;
use std::process::Command;

use feedmill_testkit::Program;
use serde_json::{Value, json};

use crate::harness::{eventually, prices, text, wait_for};
use crate::stack::Stack;
use crate::workers::{glue, python};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const PARENT: &str = "b7ad6b7169203331";

pub struct Collector(Program);

impl Collector {
    pub fn start() -> Collector {
        let mut command: Command = python(&[]);
        command.arg(glue("collector.py"));
        Collector(Program::start(command))
    }

    pub fn lines(&self) -> Vec<Value> {
        self.0.log().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    pub fn url(&self) -> String {
        format!(
            "http://127.0.0.1:{}",
            wait_for("the collector listens", || self.lines().into_iter().next())["port"]
        )
    }

    pub fn scan(&self) -> Value {
        wait_for("a scan's span comes", || self.lines().into_iter().find(|span| span["name"] == "scan"))
    }
}

#[test]
fn a_trace_leads_from_a_command_through_the_stages_to_a_worker() {
    let stack = Stack::new();
    let collector = Collector::start();
    stack.config(&format!("kind = 'celery'\njob = 'feeds.apply'\n[trace]\nendpoint = '{}'", collector.url()));
    let mut run = stack.site.command(&["run"]);
    run.env("OTEL_BSP_SCHEDULE_DELAY", "50");
    let _daemon = stack.site.spawn(run);
    let mut celery = python(&["-m", "celery", "-A", "traced_celery", "worker", "--pool", "solo"]);
    celery.env("PYTHONPATH", glue("")).env("REDIS_URL", stack.redis.url());
    let worker = Program::start(celery);
    stack.serve("shop", prices(3, "1"));
    stack.put("shop");
    stack.send(json!({"op": "scan", "feed": "shop", "traceparent": format!("00-{TRACE}-{PARENT}-01")}));

    let scan = collector.scan();
    let fields =
        ["trace", "parent", "path", "service.name", "feedmill.feed", "feedmill.outcome", "feedmill.added"];
    assert_eq!(
        json!(fields.map(|name| &scan[name])),
        json!([TRACE, PARENT, "/v1/traces", "feedmill", "shop", "changed", 3])
    );
    let stages = collector.lines().into_iter().filter(|span| span["parent"] == scan["id"]);
    assert!(stages.map(|span| text(&span["name"])).eq(["download", "wait", "process", "commit"]));
    eventually("the job joins the trace", || {
        worker.log().contains(&format!("changes is under {TRACE}-{}", text(&scan["id"])))
    });
}

#[test]
fn the_standard_variables_turn_traces_on_and_off() {
    let stack = Stack::new();
    let collector = Collector::start();
    let scan = |variables: &[(&str, &str)]| {
        let mut scan = stack.site.command(&["scan", &stack.url("missing"), "--id", "shop"]);
        scan.env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url()).envs(variables.iter().copied());
        crate::harness::Ran::of(&mut scan).fails("http_status")
    };
    scan(&[("OTEL_SDK_DISABLED", "true")]);
    scan(&[("OTEL_TRACES_EXPORTER", "none")]);
    scan(&[("OTEL_TRACES_SAMPLER", "always_off")]);
    assert!(scan(&[("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")]).stderr.contains("traces are off"));
    assert_eq!(collector.lines().len(), 1);
    scan(&[("OTEL_SERVICE_NAME", "ours"), ("OTEL_EXPORTER_OTLP_HEADERS", "x-key=a%20b")]);
    let span = collector.scan();
    let fields = ["service.name", "key", "status", "error.type"].map(|name| &span[name]);
    assert_eq!(json!(fields), json!(["ours", "a b", 2, "http_status"]));
}

#[test]
fn a_collector_that_never_answers_holds_up_no_scan() {
    let stack = Stack::new();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    stack.config(&format!("[trace]\nendpoint = 'http://{}'", silent.local_addr().unwrap()));
    let mut run = stack.site.command(&["run"]);
    run.envs([
        ("OTEL_BSP_SCHEDULE_DELAY", "1"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "4"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000"),
    ]);
    let mut daemon = stack.site.spawn(run);
    stack.serve("shop", prices(3, "1"));
    stack.put("shop");
    for _ in 0..10 {
        assert_eq!(text(&stack.scan("shop")["traceparent"]).len(), 55);
    }
    daemon.stop();
}
