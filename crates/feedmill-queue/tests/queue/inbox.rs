//! Reading commands, and removing exactly those that were applied.

use tokio::time::{sleep, timeout};

use super::*;

const LONG: Duration = Duration::from_secs(600);

fn inbox(redis: &Redis) -> Inbox {
    Inbox::new(&config(redis)).unwrap()
}

fn stat(redis: &Redis, name: &str) -> u64 {
    let info: String = redis.query(&["INFO"]);
    info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap().parse().unwrap()
}

#[tokio::test]
async fn each_list_is_read_oldest_first_and_stays_until_acknowledged() {
    let redis = Redis::start();
    let mut inbox = inbox(&redis);
    run(&redis, "RPUSH feedmill:commands 1 2");
    run(&redis, r#"RPUSH resque:queue:feedmill {"args":[3]} {"args":[4]}"#);
    run(&redis, r#"LPUSH queue:feedmill {"args":[5]} broken {"args":[{"job_class":"A","arguments":[7]}]}"#);
    let received = inbox.wait(LONG).await.unwrap();
    assert_eq!(inbox.wait(LONG).await.unwrap().len(), 7);
    inbox.ack(&received[..1]).await.unwrap();
    assert_eq!(drain(&mut inbox).await, ["2", "3", "4", "5", "broken", "7"]);
    assert!(inbox.wait(Duration::from_millis(20)).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_long_list_comes_in_bounded_parts() {
    let redis = Redis::start();
    let mut inbox = inbox(&redis);
    let jobs: Vec<_> = (0..600).map(|n| format!(r#"{{"args":[{n}]}}"#)).collect();
    run(&redis, &format!("LPUSH queue:feedmill {}", jobs.join(" ")));
    let parts = [drain(&mut inbox).await, drain(&mut inbox).await, drain(&mut inbox).await];
    assert_eq!(parts[0].len(), 256);
    assert!(parts.concat().into_iter().eq((0..600).map(|n| n.to_string())));

    let large = "x".repeat(5 << 20);
    redis.query::<()>(&["RPUSH", "feedmill:commands", &large, "small"]);
    assert!(drain(&mut inbox).await == [large]);
    assert_eq!(drain(&mut inbox).await, ["small"]);
}

#[tokio::test]
async fn a_late_or_repeated_acknowledgement_spares_a_later_command_with_the_same_text() {
    let redis = Redis::start();
    let (mut stalled, mut inbox) = (inbox(&redis), inbox(&redis));
    run(&redis, "RPUSH feedmill:commands scan");
    let first = stalled.wait(LONG).await.unwrap();
    run(&redis, "RPUSH feedmill:commands scan");
    for _ in 0..2 {
        stalled.ack(&first).await.unwrap();
    }
    let second = stalled.wait(LONG).await.unwrap();
    assert_eq!(drain(&mut inbox).await, ["scan"]);
    run(&redis, "RPUSH feedmill:commands scan");
    stalled.ack(&second).await.unwrap();
    let third = stalled.wait(Duration::ZERO).await.unwrap();
    assert_eq!(third.len(), 1);

    run(&redis, "FLUSHALL");
    run(&redis, "RPUSH feedmill:commands scan");
    inbox.wait(LONG).await.unwrap();
    for old in [first, third] {
        stalled.ack(&old).await.unwrap();
    }
    assert_eq!(drain(&mut inbox).await, ["scan"]);
}

#[tokio::test]
async fn a_command_pushed_at_the_wrong_end_is_not_taken_for_another() {
    let redis = Redis::start();
    let mut inbox = inbox(&redis);
    run(&redis, "LPUSH feedmill:commands first");
    let received = inbox.wait(LONG).await.unwrap();
    run(&redis, "LPUSH feedmill:commands second");
    inbox.ack(&received).await.unwrap();
    assert_eq!(drain(&mut inbox).await, ["second"]);
}

#[tokio::test]
async fn a_wait_is_woken_by_a_push_and_costs_nothing_when_idle_or_cancelled() {
    let redis = Redis::start();
    let mut inbox = inbox(&redis);
    for push in ["RPUSH feedmill:commands a b", "LPUSH queue:feedmill a b", "RPUSH resque:queue:feedmill a b"]
    {
        let pushing = async {
            while stat(&redis, "blocked_clients") < 3 {
                sleep(Duration::from_millis(10)).await;
            }
            run(&redis, push);
        };
        let (received, ()) = tokio::join!(timeout(Duration::from_secs(60), inbox.wait(LONG)), pushing);
        assert_eq!(received.unwrap().unwrap().len(), 2);
        assert_eq!(drain(&mut inbox).await, ["a", "b"]);
    }
    assert!(inbox.wait(Duration::from_millis(300)).await.unwrap().is_empty());
    run(&redis, "CONFIG RESETSTAT");
    for _ in 0..2 {
        assert!(timeout(Duration::from_millis(500), inbox.wait(LONG)).await.is_err());
    }
    // Each wait reads three lists, by a script of one command. Polling would have made over a hundred.
    assert!(stat(&redis, "total_commands_processed") < 40);
    assert!(stat(&redis, "total_connections_received") < 6);
}

#[tokio::test]
async fn commands_flow_when_redis_is_full_or_will_not_block() {
    let redis = Redis::start();
    let mut inbox = inbox(&redis);
    run(&redis, "RPUSH feedmill:commands a b");
    run(&redis, "CONFIG SET maxmemory 1");
    assert_eq!(drain(&mut inbox).await, ["a", "b"]);
    assert!(inbox.wait(Duration::from_millis(120)).await.unwrap().is_empty());

    run(&redis, "CONFIG SET maxmemory 0");
    run(&redis, "ACL SETUSER default -blmove");
    let pushing = async {
        sleep(Duration::from_millis(200)).await;
        run(&redis, "RPUSH feedmill:commands c");
    };
    let (received, ()) = tokio::join!(timeout(Duration::from_secs(60), inbox.wait(LONG)), pushing);
    assert_eq!(received.unwrap().unwrap()[0].json(), b"c");
}

#[tokio::test]
async fn an_outage_ends_a_wait_and_the_next_one_reconnects() {
    let redis = Redis::start();
    let mut inbox = inbox(&redis);
    let stopping = async {
        sleep(Duration::from_millis(100)).await;
        redis.stop();
    };
    failed(tokio::join!(inbox.wait(LONG), stopping).0, "is running");
    redis.restart();
    run(&redis, "RPUSH feedmill:commands a");
    assert_eq!(drain(&mut inbox).await, ["a"]);
}

#[tokio::test]
async fn only_the_namespaces_lists_are_read() {
    let redis = Redis::start();
    for (kind, expected) in
        [("sidekiq", &["plain", "resque", "right", "left"][..]), ("resque", &["plain", "left", "right"])]
    {
        run(&redis, "RPUSH feedmill:commands foreign");
        run(&redis, "RPUSH app:feedmill:commands plain");
        run(&redis, "RPUSH app:resque:queue:feedmill resque");
        run(&redis, "RPUSH app:queue:feedmill left right");
        let sink = json!({"url": redis.url(), "kind": kind, "job": "A", "namespace": "app"});
        let mut inbox = Inbox::new(&serde_json::from_value(sink).unwrap()).unwrap();
        assert_eq!(drain(&mut inbox).await, expected);
    }
}
