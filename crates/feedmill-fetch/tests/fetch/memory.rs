//! The budget that all downloads share.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use feedmill_fetch::DownloadProgress;
use feedmill_model::Size;
use feedmill_testkit::Reply;
use tokio::task::JoinSet;
use twox_hash::XxHash3_128;

use crate::*;

#[tokio::test]
async fn small_bodies_count_until_they_are_dropped_and_then_go_to_disk() {
    let server = Server::http();
    for (size, reply) in [(100_000, Reply::ok(pattern(100_000))), (5000, Reply::ok(pattern(5000)).chunked())]
    {
        server.reply("/f", reply);
        let fetcher = fetcher_within(512 << 10, config(&server));
        let mut bodies = Vec::new();
        for _ in 0..40 {
            bodies.push(get(&fetcher, server.url("/f")).await.unwrap().body.unwrap());
        }
        let in_memory = bodies.iter().filter(|body| !matches!(body.data, Data::File(_))).count();
        assert!((1..=(128 << 10) / size).contains(&in_memory), "{in_memory}");
        assert!(bodies.into_iter().all(|body| contents(body) == pattern(size)));
        assert!(!matches!(get(&fetcher, server.url("/f")).await.unwrap().body.unwrap().data, Data::File(_)));
    }
}

#[tokio::test]
async fn large_bodies_stay_in_memory_while_their_share_lasts_and_leave_that_of_small_ones() {
    // This budget has 4 MiB for large bodies, and at most 1 MiB for each.
    const BUDGET: u64 = 16 << 20;
    for (server, is_chunked) in [(Server::http(), false), (Server::http(), true), (Server::http2(), true)] {
        let fetcher = fetcher_within(BUDGET, config(&server));
        let download = async |size| {
            let reply = Reply::ok(pattern(size));
            server.reply("/f", if is_chunked { reply.chunked() } else { reply });
            let body = get(&fetcher, server.url("/f")).await.unwrap().body.unwrap();
            assert_eq!(body.hash, Some(XxHash3_128::oneshot_with_seed(SEED, &pattern(size))));
            assert!(contents(body.try_clone().unwrap()) == pattern(size));
            body
        };
        let is_on_disk = |body: &Part| matches!(body.data, Data::File(_));
        assert!(is_on_disk(&download((1 << 20) + 1).await));
        let mut bodies = Vec::new();
        for _ in 0..6 {
            bodies.push(download(780_000).await);
        }
        assert_eq!(Vec::from_iter(bodies.iter().map(is_on_disk)), [false, false, false, false, false, true]);
        for _ in 0..5 {
            bodies.push(download(128 << 10).await);
            assert!(!bodies.last().is_some_and(is_on_disk));
        }
        bodies.clear();
        assert!(!is_on_disk(&download(1 << 20).await));
    }
}

#[tokio::test]
async fn a_large_body_that_fits_in_memory_needs_no_disk() {
    let server = Server::http();
    let spool = Some(server.ca_file().join("under-a-file"));
    let fetcher = fetcher(FetchConfig { spool, spool_reserve: Some(Size(u64::MAX)), ..config(&server) });
    for reply in [Reply::ok(pattern(700_001)), Reply::ok(pattern(700_001)).chunked()] {
        server.reply("/f", reply);
        assert!(contents(get(&fetcher, server.url("/f")).await.unwrap().body.unwrap()) == pattern(700_001));
    }
}

#[tokio::test]
async fn a_small_body_needs_neither_the_budget_nor_the_disk() {
    let server = Server::http();
    let spool = Some(server.ca_file().join("under-a-file"));
    let fetcher = fetcher_within(0, FetchConfig { spool, ..config(&server) });
    for size in [0, 10, 100_000] {
        server.reply("/f", Reply::ok(pattern(size)).chunked());
        assert!(contents(get(&fetcher, server.url("/f")).await.unwrap().body.unwrap()) == pattern(size));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn stalled_downloads_report_their_bytes_and_hold_up_no_other() {
    for server in [Server::http(), Server::http2()] {
        server.reply("/stall", Reply::ok(pattern(400_000)).stall_after(300_001));
        server.reply("/f", Reply::ok(pattern(700_001)).chunked());
        let fetcher = Arc::new(fetcher_within(1 << 20, config(&server)));
        let mut stalled = JoinSet::new();
        for _ in 0..20 {
            let progress = Arc::new(DownloadProgress::default());
            let fetcher = fetcher.clone();
            let settings = feed(server.url("/stall"));
            let reported = progress.clone();
            stalled.spawn(async move {
                fetcher.fetch(Request { progress: Some(&reported), ..request(&settings) }).await
            });
            while progress.received.load(Relaxed) < 300_001 {
                assert!(stalled.try_join_next().is_none());
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        }
        let body = get(&fetcher, server.url("/f")).await.unwrap().body.unwrap();
        assert_eq!(body.hash, Some(XxHash3_128::oneshot_with_seed(SEED, &pattern(700_001))));
        assert!(contents(body) == pattern(700_001));
    }
}

#[tokio::test]
async fn waiting_for_a_turn_behind_crawling_servers_is_brief_and_is_not_idleness() {
    let server = Server::http();
    server.reply("/crawl", Reply::ok(pattern(400_000)).trickle(1, Duration::from_millis(10)));
    server.put("/f", pattern(400_000));
    // This budget has two turns, and each crawler has one for 100 ms, so the last body waits for two seconds.
    let config = FetchConfig { idle_timeout: "1s".parse().unwrap(), ..config(&server) };
    let fetcher = Arc::new(fetcher_within(1 << 20, config));
    let mut crawling = JoinSet::new();
    for (fetcher, url) in vec![(fetcher.clone(), server.url("/crawl")); 40] {
        crawling.spawn(async move { get(&fetcher, url).await });
    }
    while server.requests().len() < 40 {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    assert!(contents(get(&fetcher, server.url("/f")).await.unwrap().body.unwrap()) == pattern(400_000));
    assert!(crawling.try_join_next().is_none());
}

/// Runs itself again as the process that downloads, so that its memory holds no server and no other test.
#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn many_large_downloads_stay_within_the_budget() {
    const DOWNLOADS: u64 = 64;
    const BODY: usize = 2_000_000;
    const BUDGET: u64 = 4 << 20;
    const CONNECTION: u64 = 160 << 10;
    /// The connections that stay open keep their read buffers.
    const KEPT: u64 = DOWNLOADS / 8 * (512 << 10);
    let peak = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let kibibytes = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap();
        kibibytes.parse::<u64>().unwrap() << 10
    };
    if let Ok(url) = std::env::var("DOWNLOAD_URL") {
        let config = hosts::with_dns(&Server::http()).await.0;
        let ca_file = std::env::var_os("DOWNLOAD_CA_FILE").map(Into::into);
        let fetcher = Arc::new(fetcher_within(
            BUDGET,
            FetchConfig { ca_file, concurrency: DOWNLOADS as usize, ..config },
        ));
        get(&fetcher, &url).await.unwrap();
        let before = peak();
        let mut downloads = JoinSet::new();
        for host in 0..DOWNLOADS {
            let fetcher = fetcher.clone();
            let url = url.replace("first", &host.to_string());
            downloads.spawn(async move { get(&fetcher, url).await.unwrap().body.unwrap().bytes });
        }
        assert!(downloads.join_all().await.iter().all(|bytes| *bytes == BODY as u64));
        let grown = peak() - before;
        eprintln!("{url} took {} KiB", grown >> 10);
        let unread: u64 = std::env::var("DOWNLOAD_UNREAD").unwrap().parse().unwrap();
        return assert!(grown < BUDGET + DOWNLOADS * (CONNECTION + unread) + KEPT);
    }
    let whole = Reply::ok(pattern(BODY));
    // What a download may hold without a turn: nothing, one step, or its HTTP/2 window.
    for (server, reply, unread) in [
        (Server::http(), whole.clone(), 0),
        (Server::https(), whole.clone().chunked(), 96 << 10),
        (Server::http2(), whole, 256 << 10),
    ] {
        server.reply("/f", reply);
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        command.args(["many_large_downloads_stay_within_the_budget", "--nocapture"]);
        command
            .env("DOWNLOAD_URL", hosts::on_host(&server, "first"))
            .env("DOWNLOAD_UNREAD", unread.to_string())
            .env("DOWNLOAD_CA_FILE", server.ca_file());
        assert!(command.stdout(std::process::Stdio::null()).status().unwrap().success());
    }
}
