//! Redis as it is deployed: behind ACLs, TLS or a socket, with Sentinels, or as a cluster.

use std::path::Path;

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

#[tokio::test]
async fn a_user_needs_only_the_documented_rights() {
    let redis = Redis::start();
    let docs = include_str!("../../../../docs/redis.md");
    let rule = docs.lines().find(|line| line.starts_with("ACL SETUSER")).unwrap();
    run(&redis, &rule.replace("PASSWORD", "SECRET/@"));
    let user = at(format!("redis://feedmill:SECRET%2F%40@127.0.0.1:{}/3", redis.port()));
    works(&user, 0).await;
    for kind in [SinkKind::Sidekiq, SinkKind::Resque, SinkKind::Rq, SinkKind::Celery] {
        run(&redis, "ACL SETUSER feedmill ~queue* ~resque:* ~rq:* ~celery");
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
    let (files, port) = (TlsFiles::create(), free_port().to_string());
    let (root, cert, key) = (text(&files.root), text(&files.cert), text(&files.key));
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
    let (mut queue, mut inbox) = (queue(sink.clone()), Inbox::new(&sink).unwrap());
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
    let (cluster, runtime) = (Cluster::start(), tokio::runtime::Runtime::new().unwrap());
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
    assert!(runtime.block_on(queue.marker()).is_err());
    assert_eq!(runtime.block_on(queue.marker()), Ok(5));
}

#[tokio::test]
async fn several_hosts_must_be_a_cluster() {
    let servers = [Redis::start(), Redis::start()];
    let url = format!("{},127.0.0.1:{}", servers[0].url(), servers[1].port());
    failed(queue(at(url)).marker().await, "not a node of a Redis cluster");
}
