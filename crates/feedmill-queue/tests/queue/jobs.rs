//! What each job system finds in Redis. The binary's tests have the real workers run it.

use std::collections::{HashMap, HashSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::*;

const ID: &str = "01234567-89ab-4cde-8f01-23456789abcd";

/// Pushes the messages 1 and 2 to a new server.
async fn pushed(mut sink: Value) -> Redis {
    let redis = Redis::start();
    sink["url"] = redis.url().into();
    let mut queue = queue(serde_json::from_value(sink).unwrap());
    let mut messages = messages(1..=2);
    (messages[0].id, messages[0].at) = (ID.into(), Time(1_798_192_800_000));
    queue.push(0, &messages).await.unwrap();
    queue.trim().await.unwrap();
    assert_eq!(queue.queued().await, Ok(2));
    redis
}

fn first_message() -> Value {
    serde_json::from_slice(&messages(1..=1)[0].json).unwrap()
}

fn pop(redis: &Redis, command: &str, key: &str) -> Value {
    serde_json::from_str(&redis.query::<String>(&[command, key])).unwrap()
}

fn members(redis: &Redis, key: &str) -> Vec<String> {
    redis.query(&["SMEMBERS", key])
}

#[tokio::test]
async fn resque_gets_a_class_and_its_arguments() {
    let redis = pushed(json!({"kind": "resque", "job": "Feeds::\"Job"})).await;
    let expected = json!({"class": "Feeds::\"Job", "args": [first_message()]});
    assert_eq!(pop(&redis, "LPOP", "resque:queue:default"), expected);
    assert_eq!(members(&redis, "resque:queues"), ["default"]);

    let sink = json!({"kind": "resque", "job": "A", "queue": "q", "namespace": "app", "active_job": true});
    let redis = pushed(sink).await;
    let job = pop(&redis, "LPOP", "app:queue:q");
    assert_eq!(job["class"], "ActiveJob::QueueAdapters::ResqueAdapter::JobWrapper");
    let expected = json!([{
        "job_class": "A", "job_id": ID, "queue_name": "q", "provider_job_id": null, "priority": null,
        "executions": 0, "exception_executions": {}, "enqueued_at": "2026-12-25T10:00:00Z",
        "arguments": [first_message()],
    }]);
    assert_eq!(job["args"], expected);
    assert_eq!(members(&redis, "app:queues"), ["q"]);
}

#[tokio::test]
async fn sidekiq_gets_times_that_every_version_reads_as_seconds() {
    let redis = pushed(json!({"kind": "sidekiq", "job": "A", "queue": "feeds"})).await;
    let mut job = pop(&redis, "RPOP", "queue:feeds");
    assert!(job["enqueued_at"].take().is_f64());
    let expected = json!({
        "class": "A", "queue": "feeds", "retry": true, "jid": "0123456789ab23456789abcd",
        "created_at": 1_798_192_800.0, "enqueued_at": null, "args": [first_message()],
    });
    assert_eq!(job, expected);
    assert_eq!(members(&redis, "queues"), ["feeds"]);

    let sink =
        json!({"kind": "sidekiq", "job": "A", "retries": 3, "active_job": true, "active_job_wrapper": "B"});
    let job = pop(&pushed(sink).await, "RPOP", "queue:default");
    assert_eq!(json!([job["class"], job["wrapped"], job["retry"]]), json!(["B", "A", 3]));
}

#[tokio::test]
async fn rq_gets_a_hash_and_its_id() {
    let sink = json!({"kind": "rq", "job": "a.b", "serializer": "json", "job_timeout": "10m", "retries": 2});
    let redis = pushed(sink).await;
    assert_eq!(redis.query::<String>(&["LPOP", "rq:queue:default"]), ID);
    let job: HashMap<String, String> = redis.query(&["HGETALL", &format!("rq:job:{ID}")]);
    let data: Value = serde_json::from_str(&job["data"]).unwrap();
    assert_eq!(data, json!(["a.b", null, [first_message()], {}]));
    let fields = ["origin", "created_at", "timeout", "retries_left"].map(|name| &job[name]);
    assert_eq!(fields, ["default", "2026-12-25T10:00:00.000000Z", "600", "2"]);
    assert_eq!(members(&redis, "rq:queues"), ["rq:queue:default"]);
}

#[tokio::test]
async fn celery_gets_an_envelope() {
    let redis = pushed(json!({"kind": "celery", "job": "a.b", "namespace": "app"})).await;
    let [job, next] = [(); 2].map(|()| pop(&redis, "RPOP", "app:celery"));
    let body: Value =
        serde_json::from_slice(&STANDARD.decode(job["body"].as_str().unwrap()).unwrap()).unwrap();
    assert_eq!(json!([body[0], body[1]]), json!([[first_message()], {}]));
    assert_eq!(json!([job["headers"]["task"], job["headers"]["id"]]), json!(["a.b", ID]));
    assert_eq!(job["properties"]["delivery_info"]["routing_key"], "celery");
    assert_ne!(job["properties"]["delivery_tag"], next["properties"]["delivery_tag"]);
}

#[tokio::test]
async fn each_job_has_an_id_of_its_own_that_a_replay_repeats() {
    let redis = Redis::start();
    // The messages of one outbox row have ids that differ only at the end.
    let mut messages = messages(1..=20);
    for (index, message) in messages.iter_mut().enumerate() {
        message.id = format!("{}{index:02x}", &ID[..34]);
    }
    for (kind, active_job, key, pointer) in [
        ("sidekiq", false, "queue:default", Some("/jid")),
        ("sidekiq", true, "queue:default", Some("/args/0/job_id")),
        ("resque", true, "resque:queue:default", Some("/args/0/job_id")),
        ("celery", false, "celery", Some("/headers/id")),
        ("rq", false, "rq:queue:default", None),
    ] {
        let sink = json!({"url": redis.url(), "kind": kind, "job": "a.b", "active_job": active_job});
        let mut queue = queue(serde_json::from_value(sink).unwrap());
        let id = |job: String| match pointer {
            Some(pointer) => {
                serde_json::from_str::<Value>(&job).unwrap().pointer(pointer).unwrap().to_string()
            }
            None => job,
        };
        let mut rounds: Vec<Vec<String>> = Vec::new();
        for _ in 0..2 {
            run(&redis, "FLUSHALL");
            queue.push(0, &messages).await.unwrap();
            rounds
                .push(redis.query::<Vec<String>>(&["LRANGE", key, "0", "-1"]).into_iter().map(id).collect());
        }
        assert_eq!(rounds[0], rounds[1], "{kind}");
        assert_eq!(rounds[0].iter().collect::<HashSet<_>>().len(), 20, "{kind}");
    }
}

#[tokio::test]
async fn a_trace_is_where_each_job_system_looks_for_it() {
    let redis = Redis::start();
    let message = EncodedMessage {
        id: ID.into(),
        json: b"{}".into(),
        traceparent: Some("T".into()),
        ..Default::default()
    };
    let rq = format!("HGET rq:job:{ID} meta");
    let bullmq = format!("HGET bull:default:{ID} opts");
    for (mut sink, read, pointer, expected) in [
        (json!({"kind": "sidekiq"}), "LPOP queue:default", "/traceparent", json!("T")),
        (json!({"kind": "resque"}), "LPOP resque:queue:default", "/traceparent", json!("T")),
        (
            json!({"kind": "sidekiq", "active_job": true}),
            "LPOP queue:default",
            "/args/0/__otel_headers",
            json!([["traceparent", "T"]]),
        ),
        (json!({"kind": "celery"}), "LPOP celery", "/headers/traceparent", json!("T")),
        (json!({"kind": "rq", "serializer": "json"}), &rq, "/traceparent", json!("T")),
        (json!({"kind": "bullmq"}), &bullmq, "/tm", json!(r#"{"traceparent":"T"}"#)),
    ] {
        (sink["url"], sink["job"]) = (redis.url().into(), "a.b".into());
        queue(serde_json::from_value(sink).unwrap()).push(0, std::slice::from_ref(&message)).await.unwrap();
        let job: Value =
            serde_json::from_str(&redis.query::<String>(&Vec::from_iter(read.split(' ')))).unwrap();
        assert_eq!(job.pointer(pointer), Some(&expected), "{job}");
        redis.query::<()>(&["FLUSHALL"]);
    }
}
