//! Reading commands, and removing exactly those that were applied.

use feedmill_queue::Received;
use tokio::time::{self, sleep, timeout};

use super::*;

const LONG: Duration = Duration::from_secs(600);

fn inbox(redis: &Redis) -> Inbox {
    Inbox::new(&config(redis)).unwrap()
}

fn stat(redis: &Redis, name: &str) -> u64 {
    let info: String = redis.query(&["INFO"]);
    info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap().parse().unwrap()
}

/// How many commands Redis has refused because of an ACL.
fn denied_commands(redis: &Redis) -> u64 {
    let info: String = redis.query(&["INFO", "errorstats"]);
    let count = info.lines().find_map(|line| line.strip_prefix("errorstat_NOPERM:count="));
    count.map_or(0, |count| count.parse().unwrap())
}

/// Waits for commands, and runs `action` during the wait, as soon as `condition` is true.
async fn wait_while_acting(
    inbox: &mut Inbox,
    condition: impl Fn() -> bool,
    action: impl FnOnce(),
) -> Result<Vec<Received>, Error> {
    let acting = async {
        while !condition() {
            sleep(Duration::from_millis(10)).await;
        }
        action();
    };
    let both = async { tokio::join!(inbox.wait(LONG), acting).0 };
    timeout(Duration::from_secs(60), both).await.expect("the condition comes true and the wait ends")
}

/// Whether an inbox is blocked on all three of its lists.
fn is_blocked(redis: &Redis) -> bool {
    stat(redis, "blocked_clients") == 3
}

/// A paused clock that advances by one `step` for each round trip to Redis. Left to itself, tokio's paused
/// clock would jump to a request's timeout before the real server could answer.
struct SteppedClock {
    connection: redis::Connection,
    step: Duration,
    pings: u64,
}

impl SteppedClock {
    fn new(redis: &Redis) -> Self {
        Self { connection: redis.connection(), step: Duration::from_millis(1), pings: 0 }
    }

    async fn run<T>(&mut self, future: impl Future<Output = T>) -> T {
        let mut future = std::pin::pin!(future);
        time::pause();
        loop {
            tokio::select! {
                output = &mut future => {
                    time::resume();
                    return output;
                }
                () = time::advance(self.step) => {
                    redis::cmd("PING").exec(&mut self.connection).unwrap();
                    self.pings += 1;
                }
            }
        }
    }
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
    assert!(SteppedClock::new(&redis).run(inbox.wait(Duration::from_millis(20))).await.unwrap().is_empty());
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
    let mut stalled = inbox(&redis);
    let mut inbox = inbox(&redis);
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
        let received = wait_while_acting(&mut inbox, || is_blocked(&redis), || run(&redis, push)).await;
        assert_eq!(received.unwrap().len(), 2);
        assert_eq!(drain(&mut inbox).await, ["a", "b"]);
    }
    let mut clock = SteppedClock::new(&redis);
    assert!(clock.run(inbox.wait(Duration::from_millis(300))).await.unwrap().is_empty());
    run(&redis, "CONFIG RESETSTAT");
    clock.pings = 0;
    for _ in 0..2 {
        assert!(
            clock.run(async { timeout(Duration::from_millis(500), inbox.wait(LONG)).await }).await.is_err()
        );
    }
    // Each wait reads the three lists once, with a script that runs one command. Polling would have taken
    // over a hundred commands.
    assert!(stat(&redis, "total_commands_processed") - clock.pings < 40);
    assert!(stat(&redis, "total_connections_received") < 6);
}

#[tokio::test]
async fn commands_flow_when_redis_is_full_or_will_not_block() {
    let redis = Redis::start();
    let mut inbox = inbox(&redis);
    run(&redis, "RPUSH feedmill:commands a b");
    run(&redis, "CONFIG SET maxmemory 1");
    assert_eq!(drain(&mut inbox).await, ["a", "b"]);
    assert!(SteppedClock::new(&redis).run(inbox.wait(Duration::from_millis(120))).await.unwrap().is_empty());

    run(&redis, "CONFIG SET maxmemory 0");
    run(&redis, "ACL SETUSER default -blmove");
    // Six refusals are two rounds of polling the three lists.
    let is_polling = || denied_commands(&redis) >= 6;
    let received =
        wait_while_acting(&mut inbox, is_polling, || run(&redis, "RPUSH feedmill:commands c")).await;
    assert_eq!(received.unwrap()[0].json(), b"c");
}

#[tokio::test]
async fn an_outage_ends_a_wait_and_the_next_one_reconnects() {
    let redis = Redis::start();
    let mut inbox = inbox(&redis);
    failed(wait_while_acting(&mut inbox, || is_blocked(&redis), || redis.stop()).await, "is running");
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

/// The ids of the connections that are blocked.
fn blocked_ids(redis: &Redis) -> Vec<String> {
    let clients: String = redis.query(&["CLIENT", "LIST"]);
    let blocked = clients.lines().filter(|client| client.contains(" flags=b "));
    blocked.map(|client| client.split(' ').next().unwrap().to_owned()).collect()
}

/// Keeps the inbox waiting until `condition` is true.
async fn idle_until(inbox: &mut Inbox, condition: impl Fn() -> bool) {
    let watching = async {
        while !condition() {
            sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::select! {
        received = inbox.wait(Duration::from_secs(20)) => panic!("the wait ended first: {received:?}"),
        () = watching => {}
    }
}

#[tokio::test]
async fn an_idle_minute_takes_few_commands_and_replaces_connections_that_stay_silent() {
    let redis = Redis::start();
    let mut inbox = inbox(&redis);
    idle_until(&mut inbox, || is_blocked(&redis)).await;
    let silent = blocked_ids(&redis);
    let mut clock = SteppedClock { step: Duration::from_millis(20), ..SteppedClock::new(&redis) };
    run(&redis, "CONFIG RESETSTAT");
    // Redis's own clock lags far behind, so its answers to the blocking requests never come in time.
    assert!(clock.run(inbox.wait(Duration::from_secs(54))).await.unwrap().is_empty());
    let commands = stat(&redis, "total_commands_processed") - clock.pings;
    assert!(commands <= 16, "{commands}");

    let is_replaced = || is_blocked(&redis) && blocked_ids(&redis).iter().all(|id| !silent.contains(id));
    idle_until(&mut inbox, is_replaced).await;
}

#[tokio::test]
async fn a_wait_outlasts_the_loss_of_every_connection() {
    let redis = Redis::start();
    let mut inbox = inbox(&redis);
    let close_and_send = || {
        run(&redis, "CLIENT KILL TYPE normal");
        run(&redis, "RPUSH feedmill:commands a");
    };
    let received = wait_while_acting(&mut inbox, || is_blocked(&redis), close_and_send).await.unwrap();
    run(&redis, "CLIENT KILL TYPE normal");
    inbox.ack(&received).await.unwrap();
    assert_eq!((received.len(), drain(&mut inbox).await.len()), (1, 0));
}
