//! Delivery and commands, against real Redis servers.

#![expect(clippy::disallowed_methods, reason = "real servers go by the real time")]

mod backlog;
mod delivery;
mod deployments;
mod eviction;
mod inbox;
mod jobs;

use std::ops::RangeInclusive;
use std::time::Duration;

use feedmill_model::{Clock, Code, EncodedMessage, Error, FeedStats, Outcome, Stats, Time};
use feedmill_queue::{Inbox, Queue, SinkConfig};
use feedmill_testkit::Redis;
use serde_json::json;

const EVENTS: &str = "feedmill:events";

fn config(redis: &Redis) -> SinkConfig {
    SinkConfig { url: Some(redis.url().into()), ..SinkConfig::default() }
}

fn queue(config: SinkConfig) -> Queue {
    Queue::new(&config, "db1", Clock::system()).unwrap()
}

fn messages(numbers: RangeInclusive<u64>) -> Vec<EncodedMessage> {
    let json = |n| json!({"n": n, "text": "α\r\n\"'"}).to_string().into_bytes();
    numbers.map(|n| EncodedMessage { id: n.to_string(), json: json(n), ..Default::default() }).collect()
}

fn delivered(redis: &Redis, key: &str) -> Vec<u64> {
    redis.stream(key).iter().map(|message| message["n"].as_u64().unwrap()).collect()
}

fn scanned(feed: &str) -> FeedStats {
    let stats = Stats { records: 7, ..Stats::default() };
    FeedStats { feed: feed.into(), outcome: Outcome::Changed, at: Time(1_798_192_800_000), code: None, stats }
}

/// Asserts that `result` is a short Redis error that contains `words` and no secret.
#[track_caller]
fn failed<T: std::fmt::Debug>(result: Result<T, Error>, words: &str) {
    let error = result.unwrap_err();
    let text = format!("{error:?}");
    assert!(error.code == Code::Redis && error.place.is_some() && error.hint.is_some(), "{text}");
    assert!(text.contains(words) && !text.contains("SECRET") && text.len() < 600, "{text}");
}

/// Runs a command whose arguments have no spaces.
fn run(redis: &Redis, command: &str) {
    redis.query::<()>(&command.split(' ').collect::<Vec<_>>());
}

/// Takes all the commands that are waiting.
async fn drain(inbox: &mut Inbox) -> Vec<String> {
    let received = inbox.wait(Duration::ZERO).await.unwrap();
    inbox.ack(&received).await.unwrap();
    received.iter().map(|one| String::from_utf8_lossy(one.json()).into_owned()).collect()
}
