//! Many hosts: names, TLS sessions, and connections that stay open or are dropped.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use feedmill_testkit::{Reply, wait_until};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::task::JoinSet;

use crate::*;

/// Starts a DNS server, and returns a config that asks only it, with its count of IPv4 queries.
/// Every name is 127.0.0.1 for an hour, but `missing` does not exist and `brief` may not be remembered.
/// IPv6 queries for a name that ends in `deaf` get no answer.
pub async fn with_dns(server: &Server) -> (FetchConfig, Arc<AtomicUsize>) {
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let config =
        FetchConfig { nameservers: vec![socket.local_addr().unwrap().to_string()], ..config(server) };
    let queries = Arc::new(AtomicUsize::new(0));
    let counted = queries.clone();
    tokio::spawn(async move {
        let mut query = [0; 512];
        while let Ok((_, client)) = socket.recv_from(&mut query).await {
            let name_end = 12 + query[12..].iter().position(|byte| *byte == 0).unwrap();
            let name = &query[13..name_end];
            let is_ipv4 = query[name_end + 2] == 1;
            counted.fetch_add(usize::from(is_ipv4), Relaxed);
            if !is_ipv4 && name.ends_with(b"deaf\x05feeds\x04test") {
                continue;
            }
            let exists = !name.starts_with(b"missing");
            let head =
                [0x81, if exists { 0x80 } else { 0x83 }, 0, 1, 0, u8::from(exists && is_ipv4), 0, 0, 0, 0];
            let mut reply = [&query[..2], &head, &query[12..name_end + 5]].concat();
            if exists && is_ipv4 {
                let ttl: u32 = if name.starts_with(b"brief") { 0 } else { 3600 };
                reply.extend(
                    [&[0xc0, 12, 0, 1, 0, 1][..], &ttl.to_be_bytes(), &[0, 4, 127, 0, 0, 1]].concat(),
                );
            }
            socket.send_to(&reply, client).await.unwrap();
        }
    });
    (config, queries)
}

pub fn on_host(server: &Server, name: impl std::fmt::Display) -> String {
    server.url("/f").replace("127.0.0.1", &format!("{name}.feeds.test"))
}

#[tokio::test]
async fn an_address_is_remembered_for_as_long_as_its_answer_says() {
    let server = Server::http();
    server.reply("/f", Reply::ok("a").until_close());
    let (config, queries) = with_dns(&server).await;
    let fetcher = fetcher(config);
    for (name, asked) in [("lasting", 1), ("brief", 3)] {
        for _ in 0..3 {
            get(&fetcher, on_host(&server, name)).await.unwrap();
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        assert_eq!(queries.swap(0, Relaxed), asked, "{name}");
    }
    failed(get(&fetcher, on_host(&server, "missing")).await, Code::Dns, "no such name");
}

#[tokio::test]
async fn a_name_that_leads_to_a_private_address_is_refused_also_from_the_cache() {
    let server = Server::http();
    let fetcher = fetcher(FetchConfig { allow_networks: Vec::new(), ..with_dns(&server).await.0 });
    for _ in 0..2 {
        failed(get(&fetcher, on_host(&server, "a")).await, Code::AddressRefused, "127.0.0.1");
    }
    assert!(server.requests().is_empty());
}

#[tokio::test]
async fn tls_sessions_are_resumed_across_many_hosts() {
    let server = Server::https();
    server.reply("/f", Reply::ok("a").until_close());
    let fetcher = fetcher(with_dns(&server).await.0);
    for host in (0..50).chain(0..50) {
        get(&fetcher, on_host(&server, host)).await.unwrap();
    }
    assert_eq!(server.resumed_sessions(), 50);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn no_more_connections_are_kept_than_downloads_may_run() {
    for server in [Server::http(), Server::http2()] {
        server.put("/f", "a");
        let fetcher = fetcher(FetchConfig { concurrency: 8, ..with_dns(&server).await.0 });
        for host in 0..40 {
            for _ in 0..2 {
                get(&fetcher, on_host(&server, host)).await.unwrap();
            }
        }
        // An unbounded pool would also empty in the end, but not while its hosts are being asked.
        wait_until("the other connections close", || {
            tokio::task::block_in_place(|| {
                let again = async {
                    for host in 0..40 {
                        get(&fetcher, on_host(&server, host)).await.unwrap();
                    }
                };
                tokio::runtime::Handle::current().block_on(again);
            });
            std::thread::sleep(Duration::from_millis(100));
            (1..=8).contains(&server.open_connections())
        });
    }
}

#[tokio::test]
async fn only_a_few_connections_that_carried_large_bodies_stay_in_use() {
    let server = Server::http();
    server.put("/f", pattern(300_000));
    // This budget allows eight of them.
    let fetcher = fetcher_within(TIGHT, with_dns(&server).await.0);
    for host in (0..12).chain(0..12) {
        get(&fetcher, on_host(&server, host)).await.unwrap();
    }
    let again = &server.requests()[12..];
    assert!(again.iter().all(|seen| seen.connection < 12));
    assert_eq!(again.iter().filter(|seen| seen.header("connection") == Some("close")).count(), 4);
}

#[tokio::test]
async fn the_retry_avoids_the_other_kept_connections_and_is_the_only_one() {
    let server = Server::http();
    server.reply("/f", Reply::ok("a").delay(Duration::from_millis(100)));
    let fetcher = Arc::new(fetcher(config(&server)));
    let mut together = JoinSet::new();
    for (fetcher, url) in vec![(fetcher.clone(), server.url("/f")); 4] {
        together.spawn(async move { get(&fetcher, url).await.unwrap() });
    }
    together.join_all().await;
    let newest = server.requests().iter().map(|request| request.connection).max().unwrap();
    server.handle(
        "/f",
        move |request| if request.connection > newest { Reply::ok("b") } else { Reply::raw("") },
    );
    assert_eq!(contents(get(&fetcher, server.url("/f")).await.unwrap().body.unwrap()), b"b");

    server.reply("/dead", Reply::raw(""));
    failed(get(&fetcher, server.url("/dead")).await, Code::Connection, "no HTTP reply");
    assert_eq!(server.requests_to("/dead").len(), 2);
}

#[tokio::test]
async fn a_connection_dropped_in_the_handshake_is_tried_once_more() {
    let server = Server::https();
    let front = TcpListener::bind("127.0.0.1:0").await.unwrap();
    server.put("/f", "a");
    let url = format!("https://{}/f", front.local_addr().unwrap());
    let port = server.port();
    tokio::spawn(async move {
        drop(front.accept().await?);
        let mut behind = TcpStream::connect(("127.0.0.1", port)).await?;
        tokio::io::copy_bidirectional(&mut front.accept().await?.0, &mut behind).await
    });
    assert_eq!(contents(get(&fetcher(config(&server)), url).await.unwrap().body.unwrap()), b"a");
}

#[tokio::test]
async fn a_name_server_that_ignores_ipv6_queries_does_not_use_up_the_connect_timeout() {
    let server = Server::http();
    server.put("/f", "a");
    let fetcher =
        fetcher(FetchConfig { connect_timeout: "10s".parse().unwrap(), ..with_dns(&server).await.0 });
    assert_eq!(contents(get(&fetcher, on_host(&server, "deaf")).await.unwrap().body.unwrap()), b"a");
    failed(get(&fetcher, on_host(&server, "missing-deaf")).await, Code::Dns, "no such name");
}
