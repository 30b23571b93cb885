//! What counts as waiting, what may be trimmed, and what earns a warning.

use super::*;

/// Reads entries as a member of `group`, and returns their ids.
fn read(redis: &Redis, group: &str, count: usize) -> Vec<String> {
    type Entries = Vec<(String, (String, String))>;
    let count = count.to_string();
    let command = ["XREADGROUP", "GROUP", group, "one", "COUNT", &count, "STREAMS", EVENTS, ">"];
    let ((_, entries),): ((String, Entries),) = redis.query(&command);
    entries.into_iter().map(|(id, _)| id).collect()
}

fn ack(redis: &Redis, group: &str, ids: &[String]) {
    run(redis, &format!("XACK {EVENTS} {group} {}", ids.join(" ")));
}

/// Trims the stream, and returns the number of waiting messages and the first message that is left.
async fn trimmed(queue: &mut Queue, redis: &Redis) -> (u64, Option<u64>) {
    queue.trim().await.unwrap();
    (queue.queued().await.unwrap(), delivered(redis, EVENTS).first().copied())
}

#[tokio::test]
async fn a_stream_keeps_what_any_group_has_not_acknowledged() {
    let redis = Redis::start();
    let mut queue = queue(config(&redis));
    assert_eq!(trimmed(&mut queue, &redis).await, (0, None));
    // The entries share a millisecond, so trimming works only if their ids are compared as numbers.
    queue.push(0, &messages(1..=30)).await.unwrap();
    run(&redis, "XGROUP CREATE feedmill:events fast 0");
    run(&redis, "XGROUP CREATE feedmill:events slow 0");
    ack(&redis, "fast", &read(&redis, "fast", 30));
    assert_eq!(trimmed(&mut queue, &redis).await, (30, Some(1)));

    let ids = read(&redis, "slow", 12);
    assert_eq!(trimmed(&mut queue, &redis).await, (30, Some(1)));
    ack(&redis, "slow", &[&ids[..3], &ids[4..]].concat());
    assert_eq!(trimmed(&mut queue, &redis).await, (19, Some(4)));
    ack(&redis, "slow", &ids[3..4]);
    run(&redis, "CONFIG SET maxmemory 1");
    assert_eq!(trimmed(&mut queue, &redis).await, (18, Some(13)));
    ack(&redis, "slow", &read(&redis, "slow", 30));
    assert_eq!(trimmed(&mut queue, &redis).await, (0, None));
}

#[tokio::test]
async fn a_group_whose_lag_redis_cannot_tell_still_counts() {
    let redis = Redis::start();
    let mut queue = queue(config(&redis));
    for n in 1..=5 {
        run(&redis, &format!(r#"XADD feedmill:events {n}-0 data {{"n":{n}}}"#));
    }
    run(&redis, "XGROUP CREATE feedmill:events app 2-0");
    run(&redis, "XDEL feedmill:events 4-0");
    assert_eq!(trimmed(&mut queue, &redis).await, (2, Some(3)));
}

#[tokio::test]
async fn a_stream_without_a_group_is_neither_paused_nor_trimmed_and_says_so() {
    let redis = Redis::start();
    let mut queue = queue(SinkConfig { max_queued: 3, ..config(&redis) });
    queue.push(0, &messages(1..=3)).await.unwrap();
    assert_eq!(queue.warnings().await, Ok(vec![]));
    queue.push(3, &messages(4..=4)).await.unwrap();
    assert_eq!(trimmed(&mut queue, &redis).await, (0, Some(1)));
    assert!(queue.warnings().await.unwrap()[0].contains("no consumer group"));
    run(&redis, "XGROUP CREATE feedmill:events app 0");
    assert_eq!((queue.warnings().await, queue.queued().await), (Ok(vec![]), Ok(4)));
}

#[tokio::test]
async fn an_entry_that_keeps_the_stream_from_being_trimmed_is_named_and_stops_nothing() {
    let redis = Redis::start();
    let mut queue = queue(SinkConfig { max_queued: 5, ..config(&redis) });
    queue.push(0, &messages(1..=4)).await.unwrap();
    run(&redis, "XGROUP CREATE feedmill:events healthy 0");
    run(&redis, "XGROUP CREATE feedmill:events stuck 0");
    let ids = read(&redis, "stuck", 4);
    ack(&redis, "stuck", &[&ids[..1], &ids[2..]].concat());
    assert_eq!(queue.warnings().await, Ok(vec![]));

    let mut warnings = Vec::new();
    for after in [4, 8] {
        queue.push(after, &messages(after + 1..=after + 4)).await.unwrap();
        for group in ["healthy", "stuck"] {
            ack(&redis, group, &read(&redis, group, 10));
        }
        assert_eq!(trimmed(&mut queue, &redis).await, (1, Some(2)));
        warnings.extend(queue.warnings().await.unwrap());
    }
    assert!(warnings[0].contains(&format!("XACK {EVENTS} stuck {}", ids[1])), "{warnings:?}");
    assert_eq!(warnings[0], warnings[1]);

    ack(&redis, "stuck", &ids[1..2]);
    assert_eq!(trimmed(&mut queue, &redis).await, (0, None));
    // A group that is only behind pauses delivery, which needs no warning.
    queue.push(12, &messages(13..=30)).await.unwrap();
    read(&redis, "stuck", 2);
    assert_eq!(queue.warnings().await, Ok(vec![]));
}
