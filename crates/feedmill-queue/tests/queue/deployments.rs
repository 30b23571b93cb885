//! Redis as it is deployed: behind ACLs, TLS or a socket, with Sentinels, or as a cluster.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use feedmill_model::Span;
use feedmill_queue::{Pushed, SinkKind};
use feedmill_testkit::{Cluster, Sentinels, TlsFiles, free_port};

use super::*;

fn at(url: String) -> SinkConfig {
    SinkConfig { url: Some(url.into()), ..SinkConfig::default() }
}

/// Calls every method that the daemon uses, and pushes the message numbered `after + 1`.
async fn works(sink: &SinkConfig, after: u64) {
    let mut queue = queue(sink.clone());
    assert_eq!(queue.push(after, &messages(after + 1..=after + 1)).await, Ok(Pushed::Done));
    assert_eq!(queue.marker().await, Ok(after + 1));
    assert_eq!(queue.skip(after + 1, after + 1).await, Ok(true));
    queue.queued().await.unwrap();
    queue.trim().await.unwrap();
    queue.write_stats(&[scanned("a")]).await.unwrap();
    queue.forget_stats("a").await.unwrap();
    assert_eq!(queue.warnings().await, Ok(vec![]));
    assert!(Inbox::new(sink).unwrap().wait(Duration::from_millis(20)).await.unwrap().is_empty());
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

fn add_documented_user(redis: &Redis, password: &str) {
    let docs = include_str!("../../../../docs/redis.md");
    let rule = docs.lines().find(|line| line.starts_with("ACL SETUSER")).unwrap();
    run(redis, &rule.replace("PASSWORD", password));
}

#[tokio::test]
async fn the_documented_user_delivers_and_takes_commands_but_cannot_reach_other_keys() {
    let redis = Redis::start();
    add_documented_user(&redis, "SECRET");
    let url = format!("redis://feedmill:SECRET@127.0.0.1:{}", redis.port());
    works(&at(url.clone()), 0).await;
    run(&redis, "XGROUP CREATE feedmill:events app 0");
    run(&redis, "XREADGROUP GROUP app one STREAMS feedmill:events >");
    works(&at(url.clone()), 1).await;
    assert_eq!(delivered(&redis, EVENTS), [1, 2]);

    let mut inbox = Inbox::new(&at(url.clone())).unwrap();
    let send = async {
        while !redis.query::<String>(&["CLIENT", "LIST"]).contains("cmd=blmove") {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        run(&redis, "RPUSH feedmill:commands a");
    };
    assert_eq!(tokio::join!(inbox.wait(Duration::from_secs(60)), send).0.unwrap().len(), 1);
    assert_eq!(drain(&mut inbox).await, ["a"]);
    assert!(drain(&mut inbox).await.is_empty());
    // Feedmill works around some refusals, so only Redis's log shows that the rule lacks no command.
    for entry in redis.query::<Vec<HashMap<String, redis::Value>>>(&["ACL", "LOG", "100"]) {
        let [reason, object] = ["reason", "object"].map(|name| format!("{:?}", entry[name]));
        assert!(reason.contains("key") || object.contains("client"), "{entry:?}");
    }

    let mut user = redis::Client::open(url).unwrap().get_connection().unwrap();
    for command in
        ["FLUSHDB", "FLUSHALL", "SWAPDB 0 1", "FUNCTION FLUSH", "KEYS *", "SCAN 0", "RANDOMKEY", "DEL a"]
    {
        let words: Vec<_> = command.split(' ').collect();
        let refusal = redis::cmd(words[0]).arg(&words[1..]).exec(&mut user).unwrap_err();
        assert_eq!(refusal.code(), Some("NOPERM"), "{command}");
    }
    assert!(redis::cmd("EVAL").arg("return redis.call('FLUSHDB')").arg(0).exec(&mut user).is_err());
    assert_eq!(delivered(&redis, EVENTS), [1, 2]);
}

#[tokio::test]
async fn a_user_needs_only_the_documented_rights() {
    let redis = Redis::start();
    add_documented_user(&redis, "SECRET/@");
    let user = at(format!("redis://feedmill:SECRET%2F%40@127.0.0.1:{}/3", redis.port()));
    works(&user, 0).await;
    for kind in [
        SinkKind::Sidekiq,
        SinkKind::Resque,
        SinkKind::Rq,
        SinkKind::Celery,
        SinkKind::Bullmq,
        SinkKind::Laravel,
    ] {
        run(&redis, "ACL SETUSER feedmill ~queue* ~resque:* ~rq:* ~celery ~bull:*");
        works(&SinkConfig { kind: Some(kind), job: Some("a.b".into()), ..user.clone() }, 0).await;
    }
    assert_eq!(redis.query::<u64>(&["DBSIZE"]), 0);

    run(&redis, "ACL SETUSER feedmill resetkeys ~feedmill:*");
    run(&redis, "RPUSH feedmill:commands a");
    let mut inbox = Inbox::new(&at(user.url.clone().unwrap().expose().replace("/3", ""))).unwrap();
    assert_eq!(drain(&mut inbox).await, ["a"]);
    let other = SinkConfig { queue: Some("other".into()), ..user.clone() };
    failed(queue(other).push(0, &messages(1..=1)).await, "let this Redis user");
    failed(queue(at(user.url.unwrap().expose().replace("/3", "/99"))).marker().await, "database number");
}

#[tokio::test]
async fn a_unix_socket_takes_a_password_and_a_database() {
    let dir = tempfile::tempdir().unwrap();
    let socket = dir.path().join("redis.sock");
    let redis = Redis::start_with(&["--unixsocket", text(&socket), "--requirepass", "SECRET"]);
    works(&at(format!("unix://{}?db=2&pass=SECRET", text(&socket))), 0).await;
    assert!(redis.query::<String>(&["INFO", "keyspace"]).contains("db2:keys=2"));
    failed(queue(at(format!("unix://{}?pass=SECRET2", text(&socket)))).marker().await, "user and password");
}

#[tokio::test]
async fn tls_takes_a_private_root_and_a_client_certificate() {
    let files = TlsFiles::create();
    let port = free_port().to_string();
    let root = text(&files.root);
    let cert = text(&files.cert);
    let key = text(&files.key);
    let redis = Redis::start_with(
        &[
            ["--tls-port", &port],
            ["--tls-ca-cert-file", root],
            ["--tls-cert-file", cert],
            ["--tls-key-file", key],
        ]
        .concat(),
    );
    let url = format!("rediss://localhost:{port}");
    let trusting = SinkConfig { ca_file: Some(root.into()), ..at(url.clone()) };
    works(&SinkConfig { cert_file: Some(cert.into()), key_file: Some(key.into()), ..trusting.clone() }, 0)
        .await;
    assert!(queue(trusting.clone()).marker().await.is_err());

    run(&redis, "CONFIG SET tls-auth-clients no");
    works(&trusting, 1).await;
    works(&at(format!("{url}/#insecure")), 2).await;
    failed(queue(at(url.clone())).marker().await, "`ca_file`");
    failed(queue(at(url.replace("rediss", "redis"))).marker().await, "rediss://");
    for (file, words) in [(key, "no CERTIFICATE"), ("no-such-file.pem", "cannot be read")] {
        let config_error =
            Queue::new(&SinkConfig { ca_file: Some(file.into()), ..at(url.clone()) }, "db1", Clock::system())
                .err();
        assert!(config_error.unwrap().message.contains(words));
    }
}

#[tokio::test]
async fn a_failover_is_followed_and_what_the_replica_lacked_shows_in_the_marker() {
    let group = Sentinels::start();
    let sink = at(group.url());
    works(&sink, 0).await;
    for (wrong, words) in
        [(("/main", "/other"), "no master `other`"), (("-sentinel", ""), "sentinel_password")]
    {
        failed(queue(at(group.url().replace(wrong.0, wrong.1))).marker().await, words);
    }
    let mut queue = queue(sink.clone());
    let mut inbox = Inbox::new(&sink).unwrap();
    let [master, replica] = &group.servers;
    run(master, "RPUSH feedmill:commands scan");
    let received = inbox.wait(Duration::ZERO).await.unwrap();
    run(master, "RPUSH feedmill:commands scan");
    group.sync();

    // The replica cannot log in again, so it misses the next message.
    run(replica, "CONFIG SET masterauth wrong");
    run(master, "CLIENT KILL TYPE replica");
    assert_eq!(queue.push(1, &messages(2..=2)).await, Ok(Pushed::Done));
    group.fail_over();
    group.sentinels[0].pause();

    let mut tries = 0..600;
    while queue.marker().await.is_err() | inbox.ack(&received).await.is_err() {
        tries.next().expect("the new master is found");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    assert_eq!(queue.push(2, &messages(3..=3)).await, Ok(Pushed::Marker(1)));
    assert_eq!(queue.push(1, &messages(2..=3)).await, Ok(Pushed::Done));
    assert_eq!(delivered(replica, EVENTS), [1, 2, 3]);
    inbox.ack(&received).await.unwrap();
    assert_eq!(drain(&mut inbox).await, ["scan"]);
}

#[tokio::test]
async fn a_cluster_takes_every_kind_from_any_one_node() {
    let cluster = Cluster::start();
    let sink = |node: &Redis, mut table: serde_json::Value| -> SinkConfig {
        table["url"] = node.url().into();
        serde_json::from_value(table).unwrap()
    };
    let tables = [
        json!({}),
        json!({"queue": "{b}:c"}),
        json!({"namespace": "d"}),
        json!({"kind": "sidekiq", "job": "A"}),
        json!({"kind": "resque", "job": "A"}),
        json!({"kind": "celery", "job": "a.b"}),
        json!({"kind": "rq", "job": "a.b", "namespace": "{rq}"}),
    ];
    for table in tables {
        for (after, node) in (0..).zip(&cluster.nodes) {
            works(&sink(node, table.clone()), after).await;
        }
    }
    let untagged = sink(&cluster.nodes[0], json!({"kind": "rq", "job": "a.b"}));
    failed(queue(untagged).push(0, &messages(1..=1)).await, "hash tag");

    let feeds: Vec<_> = (0..100).map(|n| scanned(&n.to_string())).collect();
    queue(at(cluster.url())).write_stats(&feeds).await.unwrap();
    let counts =
        cluster.nodes.each_ref().map(|node| node.query::<Vec<String>>(&["KEYS", "feedmill:feed:*"]).len());
    assert!(counts.iter().sum::<usize>() == 100 && !counts.contains(&0));
    for key in ["feedmill:commands", "resque:queue:feedmill", "queue:feedmill"] {
        cluster.query::<()>(&["RPUSH", key, key]);
    }
    assert_eq!(drain(&mut Inbox::new(&at(cluster.url())).unwrap()).await.len(), 3);
}

#[test]
fn delivery_goes_on_while_a_slot_moves_and_after_the_urls_node_is_gone() {
    let cluster = Cluster::start();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let mut queue = queue(config(cluster.node(EVENTS)));
    let mut deliver = |n| {
        assert_eq!(runtime.block_on(queue.push(n - 1, &messages(n..=n))), Ok(Pushed::Done));
        runtime.block_on(queue.write_stats(&[scanned("a")])).unwrap();
    };
    deliver(1);
    let first = cluster.node(EVENTS);
    cluster.move_slot(EVENTS, || deliver(2));
    deliver(3);
    cluster.move_slot("feedmill:feed:a", || deliver(4));
    deliver(5);
    assert_eq!(delivered(cluster.node(EVENTS), EVENTS), [1, 2, 3, 4, 5]);

    assert_eq!(runtime.block_on(queue.marker()), Ok(5));
    run(cluster.node(EVENTS), "CLIENT KILL TYPE normal");
    first.stop();
    assert_eq!(runtime.block_on(queue.marker()), Ok(5));
}

#[tokio::test]
async fn several_hosts_must_be_a_cluster() {
    let servers = [Redis::start(), Redis::start()];
    let url = format!("{},127.0.0.1:{}", servers[0].url(), servers[1].port());
    failed(queue(at(url)).marker().await, "not a node of a Redis cluster");
}

#[tokio::test]
async fn a_tls_cluster_that_announces_addresses_is_verified_against_the_urls_host() {
    let cluster = Cluster::start_tls("localhost");
    cluster.nodes.iter().for_each(|node| add_documented_user(node, "SECRET"));
    let sink = |host: &str| SinkConfig {
        ca_file: Some(cluster.nodes[0].ca_file()),
        ..at(format!("rediss://feedmill:SECRET@{host}:{}", cluster.nodes[0].tls_port().unwrap()))
    };
    works(&sink("localhost"), 0).await;
    let feeds: Vec<_> = (0..100).map(|n| scanned(&n.to_string())).collect();
    queue(sink("localhost")).write_stats(&feeds).await.unwrap();
    assert!(cluster.nodes.iter().all(|node| node.query::<u64>(&["DBSIZE"]) > 10));
    failed(queue(sink("127.0.0.1")).marker().await, "check the host in `url`");
}

#[tokio::test]
async fn a_sentinels_master_is_verified_against_the_urls_host_and_no_other() {
    let sentinel = Redis::start_tls("localhost", &["--sentinel"]);
    let masters = ["localhost", "other.example"].map(|host| Redis::start_tls(host, &[]));
    for (name, master) in ["main", "other"].into_iter().zip(&masters) {
        run(&sentinel, &format!("SENTINEL MONITOR {name} 127.0.0.1 {} 1", master.tls_port().unwrap()));
    }
    let roots = tempfile::NamedTempFile::new().unwrap();
    fs::write(&roots, masters.each_ref().map(|master| fs::read(master.ca_file()).unwrap()).concat()).unwrap();
    let sink = |name: &str| SinkConfig {
        ca_file: Some(roots.path().into()),
        ..at(format!("rediss+sentinel://localhost:{}/{name}", sentinel.tls_port().unwrap()))
    };
    works(&sink("main"), 0).await;
    assert_eq!(delivered(&masters[0], EVENTS), [1]);
    failed(queue(sink("other")).marker().await, "announce host names");
}

#[tokio::test]
async fn a_connection_that_was_closed_while_idle_is_replaced_without_an_error() {
    let redis = Redis::start();
    let mut queue = queue(config(&redis));
    queue.push(0, &messages(1..=1)).await.unwrap();
    let close = || assert_eq!(redis.query::<u64>(&["CLIENT", "KILL", "TYPE", "normal"]), 1);
    close();
    assert_eq!(queue.marker().await, Ok(1));
    close();
    assert_eq!(queue.queued().await, Ok(0));
    close();
    assert_eq!(queue.trim().await, Ok(()));
    close();
    assert_eq!(queue.warnings().await, Ok(vec![]));
    close();
    assert_eq!(queue.write_stats(&[scanned("a")]).await, Ok(()));
}

#[tokio::test]
async fn every_call_gives_up_on_a_frozen_server() {
    let redis = Redis::start();
    let sink = SinkConfig { timeout: Span(Duration::from_millis(300)), ..config(&redis) };
    let mut queue = queue(sink.clone());
    let mut inbox = Inbox::new(&sink).unwrap();
    run(&redis, "RPUSH feedmill:commands a");
    let mut tries = 0..100;
    let received = loop {
        if let (Ok(_), Ok(received)) = (queue.marker().await, inbox.wait(Duration::ZERO).await) {
            break received;
        }
        tries.next().expect("Redis answers within the short timeout");
    };
    redis.pause();
    let silent = "did not answer";
    failed(queue.push(0, &messages(1..=1)).await, silent);
    failed(queue.marker().await, silent);
    failed(queue.skip(0, 1).await, silent);
    failed(queue.queued().await, silent);
    failed(queue.trim().await, silent);
    failed(queue.warnings().await, silent);
    failed(queue.write_stats(&[scanned("a")]).await, silent);
    failed(queue.forget_stats("a").await, silent);
    failed(inbox.ack(&received).await, silent);
    failed(inbox.wait(Duration::MAX).await, silent);
}
