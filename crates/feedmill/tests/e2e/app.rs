//! The app's side: sending commands, and applying messages.

use std::collections::BTreeMap;

use feedmill_testkit::Redis;
use serde_json::Value;

use crate::harness::{text, wait_for};

pub const STREAM: &str = "feedmill:events";

pub fn send(redis: &Redis, command: Value) {
    redis.query::<()>(&["RPUSH", "feedmill:commands", &command.to_string()]);
}

pub fn of_type(messages: &[Value], kind: &str) -> Vec<Value> {
    messages.iter().filter(|message| message["type"] == kind).cloned().collect()
}

/// Waits for the first message on the stream that has these fields.
#[track_caller]
pub fn expect(redis: &Redis, fields: Value) -> Value {
    let matches =
        |message: &Value| fields.as_object().unwrap().iter().all(|(name, value)| message[name] == *value);
    wait_for(&format!("a message has {fields}"), || redis.stream(STREAM).into_iter().find(matches))
}

pub fn by_key<'a>(changes: impl IntoIterator<Item = &'a Value>) -> BTreeMap<String, Value> {
    changes.into_iter().map(|change| (text(&change["key"]), change.clone())).collect()
}

pub fn changes<'a>(messages: &'a [Value], feed: &'a str) -> impl Iterator<Item = &'a Value> {
    let of_feed =
        messages.iter().filter(move |message| message["type"] == "changes" && message["feed"] == feed);
    of_feed.flat_map(|message| message["changes"].as_array().unwrap())
}

/// Applies a feed's messages in order. Each change must fit what came before, so one that is lost,
/// repeated or invented fails here.
pub fn rebuild(messages: &[Value], feed: &str) -> BTreeMap<String, Value> {
    let mut records = BTreeMap::new();
    let mut last = (0, 0, 0);
    for message in messages.iter().filter(|message| message["type"] == "changes" && message["feed"] == feed) {
        let [version, part, parts] = ["version", "part", "parts"].map(|name| message[name].as_i64().unwrap());
        let follows =
            if part == 1 { version > last.0 && last.1 == last.2 } else { (version, part - 1, parts) == last };
        assert!(follows, "{feed}: {:?} after {last:?}", (version, part, parts));
        last = (version, part, parts);
        if message["reason"] != "scan" && part == 1 {
            records.clear();
        }
        for change in message["changes"].as_array().unwrap() {
            let (key, record) = (text(&change["key"]), &change["record"]);
            match change["op"].as_str().unwrap() {
                "added" => assert_eq!(records.insert(key, record.clone()), None, "{change}"),
                "removed" => assert_eq!(records.remove(&key).as_ref(), Some(record), "{change}"),
                _ => {
                    let mut old = record.as_object().unwrap().clone();
                    old.extend(change["previous"].as_object().unwrap().clone());
                    old.retain(|_, value| !value.is_null());
                    assert!(*record != Value::Object(old.clone()), "{change}");
                    assert_eq!(records.insert(key, record.clone()), Some(old.into()), "{change}");
                }
            }
        }
    }
    records
}
