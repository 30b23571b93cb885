//! A Redis that would drop waiting messages gets none.

use feedmill_queue::Pushed;
use feedmill_testkit::{Cluster, Sentinels};

use super::*;

fn make_cache(redis: &Redis) {
    run(redis, "CONFIG SET maxmemory 100mb");
    run(redis, "CONFIG SET maxmemory-policy allkeys-lru");
}

#[tokio::test]
async fn a_policy_that_evicts_is_refused_once_there_is_a_limit_whichever_command_tells() {
    for denied in ["-config", "-info"] {
        let redis = Redis::start_with(&["--maxmemory-policy", "volatile-lru", "--maxmemory", "100mb"]);
        run(&redis, &format!("ACL SETUSER app on >SECRET ~* +@all {denied}"));
        let url = format!("redis://app:SECRET@127.0.0.1:{}", redis.port());
        let sink = SinkConfig { url: Some(url.into()), ..SinkConfig::default() };
        let mut accepting = queue(SinkConfig { allow_eviction: true, ..sink.clone() });
        let mut queue = queue(sink);
        assert_eq!(queue.warnings().await, Ok(vec![]));
        assert_eq!(queue.push(0, &messages(1..=1)).await, Ok(Pushed::Done));

        make_cache(&redis);
        failed(queue.push(1, &messages(2..=2)).await, "allkeys-lru");
        assert_eq!((queue.marker().await, delivered(&redis, EVENTS)), (Ok(1), vec![1]));
        assert_eq!(accepting.push(1, &messages(2..=2)).await, Ok(Pushed::Done));
        assert_eq!(accepting.warnings().await, Ok(vec![]));

        run(&redis, "CONFIG SET maxmemory 0");
        assert_eq!(queue.push(2, &messages(3..=3)).await, Ok(Pushed::Done));
        assert!(queue.warnings().await.unwrap()[0].contains("allkeys-lru"), "{denied}");
        redis.stop();
        failed(queue.warnings().await, "is running");
    }
}

#[tokio::test]
async fn a_server_that_hides_its_policy_is_used_with_a_warning() {
    let without_commands = Redis::start_with(&["--rename-command", "CONFIG", ""]);
    run(&without_commands, "ACL SETUSER default -info");
    let denying = Redis::start();
    run(&denying, "ACL SETUSER default -info -config");
    for redis in [without_commands, denying] {
        let mut queue = queue(config(&redis));
        assert_eq!(queue.push(0, &messages(1..=1)).await, Ok(Pushed::Done));
        assert!(queue.warnings().await.unwrap()[0].contains("does not tell"));
    }
}

#[tokio::test]
async fn in_a_cluster_the_node_that_holds_the_queue_counts() {
    let cluster = Cluster::start();
    let mut queue = queue(SinkConfig { url: Some(cluster.url().into()), ..SinkConfig::default() });
    let holder = cluster.node(EVENTS);
    cluster.nodes.iter().filter(|node| node.port() != holder.port()).for_each(make_cache);
    assert_eq!(queue.push(0, &messages(1..=1)).await, Ok(Pushed::Done));
    make_cache(holder);
    failed(queue.push(1, &messages(2..=2)).await, "allkeys-lru");
}

#[tokio::test]
async fn a_promoted_replica_is_judged_by_its_own_policy() {
    let group = Sentinels::start();
    let mut queue = queue(SinkConfig { url: Some(group.url().into()), ..SinkConfig::default() });
    make_cache(&group.servers[1]);
    assert_eq!(queue.push(0, &messages(1..=1)).await, Ok(Pushed::Done));
    group.sync();
    let promoted = group.fail_over();
    let mut tries = 0..600;
    while !queue.push(1, &messages(2..=2)).await.unwrap_err().message.contains("allkeys-lru") {
        tries.next().expect("the new master is found");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    assert_eq!(delivered(promoted, EVENTS), [1]);
}
