//! The marker, and what it promises through errors and outages.

use feedmill_queue::Pushed;

use super::*;

#[tokio::test]
async fn messages_arrive_in_order_and_only_at_the_marker() {
    let redis = Redis::start();
    let mut queue = queue(config(&redis));
    assert_eq!(queue.marker().await, Ok(0));
    assert_eq!(queue.push(0, &messages(1..=2)).await, Ok(Pushed::Done));
    assert_eq!(queue.push(0, &messages(1..=2)).await, Ok(Pushed::Marker(2)));
    assert_eq!(queue.push(5, &messages(6..=6)).await, Ok(Pushed::Marker(2)));
    assert_eq!(queue.push(2, &[]).await, Ok(Pushed::Done));
    // This batch has more arguments than Lua can unpack at once. Spawning it checks that the future is
    // `Send`.
    let mut queue = tokio::spawn(async move {
        assert_eq!(queue.push(2, &messages(3..=10_000)).await, Ok(Pushed::Done));
        queue
    })
    .await
    .unwrap();
    assert_eq!(queue.marker().await, Ok(10_000));
    assert!(delivered(&redis, EVENTS).into_iter().eq(1..=10_000));
    assert_eq!(redis.stream(EVENTS)[0], json!({"n": 1, "text": "α\r\n\"'"}));
}

#[tokio::test]
async fn each_database_has_its_own_marker_which_is_exact_at_any_size() {
    let redis = Redis::start();
    let mut first = queue(config(&redis));
    let large = (1 << 60) + 1;
    assert_eq!(first.skip(0, large).await, Ok(true));
    assert_eq!(first.skip(0, 5).await, Ok(false), "a relay that was frozen cannot set it back");
    assert_eq!(first.push(large - 1, &messages(1..=1)).await, Ok(Pushed::Marker(large)));
    assert_eq!(first.push(large, &messages(1..=1)).await, Ok(Pushed::Done));
    assert_eq!(first.marker().await, Ok(large + 1));
    assert_eq!(Queue::new(&config(&redis), "db2", Clock::system()).unwrap().marker().await, Ok(0));
}

#[tokio::test]
async fn an_error_part_way_leaves_the_marker_at_the_last_message_taken() {
    let redis = Redis::start();
    let mut queue = queue(config(&redis));
    // The stream has ids left for two entries.
    redis.query::<()>(&["XADD", EVENTS, &format!("{}-{}", u64::MAX, u64::MAX - 2), "data", r#"{"n":0}"#]);
    failed(queue.push(0, &messages(1..=4)).await, "exhausted");
    assert_eq!(delivered(&redis, EVENTS), [0, 1, 2]);
    redis.query::<()>(&["DEL", EVENTS]);
    assert_eq!(queue.push(0, &messages(1..=4)).await, Ok(Pushed::Marker(2)));
    assert_eq!(queue.push(2, &messages(3..=4)).await, Ok(Pushed::Done));
    assert_eq!(delivered(&redis, EVENTS), [3, 4]);
}

#[tokio::test]
async fn a_refusal_pushes_nothing_and_says_why() {
    let redis = Redis::start();
    let mut queue = queue(config(&redis));
    let silent_master = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let replica = format!("REPLICAOF 127.0.0.1 {}", silent_master.local_addr().unwrap().port());
    for (fault, repair, words) in [
        ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0", "`maxmemory`"),
        ("SET feedmill:events text", "DEL feedmill:events", "nothing else uses"),
        ("ACL SETUSER default -incrby", "ACL SETUSER default +incrby", "user"),
        (&replica, "REPLICAOF NO ONE", "at the master"),
    ] {
        run(&redis, fault);
        failed(queue.push(0, &messages(1..=2)).await, words);
        assert_ne!(redis.query::<String>(&["TYPE", EVENTS]), "stream", "{fault}");
        run(&redis, repair);
        assert_eq!(queue.marker().await, Ok(0));
    }
    assert_eq!(queue.push(0, &messages(1..=2)).await, Ok(Pushed::Done));
}

#[tokio::test]
async fn a_push_that_crosses_maxmemory_is_taken_whole() {
    let redis = Redis::start_with(&["--maxmemory", "3mb"]);
    let mut queue = queue(config(&redis));
    let json = json!({"n": 1, "text": "x".repeat(20_000)}).to_string().into_bytes();
    let batch = vec![EncodedMessage { json, ..Default::default() }; 20];
    let mut after = 0;
    while queue.push(after, &batch).await.is_ok() {
        after += 20;
    }
    assert!(after > 0);
    assert_eq!((queue.marker().await, redis.query(&["XLEN", EVENTS])), (Ok(after), after));
}

#[tokio::test]
async fn a_push_whose_reply_never_came_is_not_repeated() {
    let redis = Redis::start();
    let mut queue = queue(SinkConfig { timeout: "1s".parse().unwrap(), ..config(&redis) });
    queue.marker().await.unwrap();
    redis.pause();
    failed(queue.push(0, &messages(1..=2)).await, "did not answer within 1s");
    redis.resume();
    queue.push(0, &messages(1..=2)).await.unwrap();

    redis.pause();
    assert!(tokio::time::timeout(Duration::from_millis(50), queue.push(2, &messages(3..=3))).await.is_err());
    redis.resume();
    queue.push(2, &messages(3..=3)).await.unwrap();
    assert_eq!((queue.marker().await, delivered(&redis, EVENTS)), (Ok(3), vec![1, 2, 3]));
}

#[tokio::test]
async fn an_outage_ends_by_itself_and_lost_data_shows_in_the_marker() {
    let redis = Redis::start();
    redis.stop();
    // Without the check of the policy, the push itself is what finds the connection closed.
    let mut queue = queue(SinkConfig { allow_eviction: true, ..config(&redis) });
    failed(queue.marker().await, "is running");
    redis.restart();
    assert_eq!(queue.push(0, &messages(1..=2)).await, Ok(Pushed::Done));
    redis.restart();
    failed(queue.push(2, &messages(3..=3)).await, "is running");
    assert_eq!(queue.push(2, &messages(3..=3)).await, Ok(Pushed::Marker(0)));
}

#[tokio::test]
async fn a_password_is_used_and_never_shown() {
    let redis = Redis::start_with(&["--requirepass", "SECRET"]);
    assert_eq!(queue(config(&redis)).marker().await, Ok(0));
    for url in [redis.url().replace("SECRET", "SECRET2"), redis.url().replace(":SECRET@", "")] {
        failed(
            queue(SinkConfig { url: Some(url.into()), ..config(&redis) }).marker().await,
            "user and password",
        );
    }
}

#[tokio::test]
async fn every_key_is_in_the_namespace() {
    let redis = Redis::start();
    let mut queue =
        queue(SinkConfig { namespace: Some("app".into()), queue: Some("feeds".into()), ..config(&redis) });
    queue.push(0, &messages(1..=1)).await.unwrap();
    queue.write_stats(&[scanned("shop")]).await.unwrap();
    let mut keys: Vec<String> = redis.query(&["KEYS", "*"]);
    keys.sort();
    assert_eq!(keys, ["app:feedmill:feed:shop", "app:feedmill:marker:{app:feeds}:db1", "app:feeds"]);
}

#[tokio::test]
async fn a_feeds_hash_shows_its_last_scan() {
    let redis = Redis::start();
    let mut queue = queue(config(&redis));
    let fields = || {
        redis.query::<Vec<String>>(&["HMGET", "feedmill:feed:0", "outcome", "code", "at", "records", "added"])
    };
    let many: Vec<_> = (0..2500).map(|n| scanned(&n.to_string())).collect();
    queue.write_stats(&[]).await.unwrap();
    queue
        .write_stats(&[FeedStats { outcome: Outcome::Failed, code: Some(Code::Tls), ..scanned("0") }])
        .await
        .unwrap();
    assert_eq!(fields(), ["failed", "tls", "2026-12-25T10:00:00Z", "7", "0"]);
    queue.write_stats(&many).await.unwrap();
    assert_eq!(fields(), ["changed", "", "2026-12-25T10:00:00Z", "7", "0"]);
    queue.forget_stats("0").await.unwrap();
    assert_eq!(redis.query::<u64>(&["DBSIZE"]), 2499);

    redis.query::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    failed(queue.write_stats(&many).await, "`maxmemory`");
}
