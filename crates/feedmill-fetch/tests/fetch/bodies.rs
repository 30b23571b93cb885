//! Fetches that succeed.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use feedmill_fetch::DownloadProgress;
use feedmill_testkit::Reply;
use twox_hash::XxHash3_128;

use super::*;

#[tokio::test]
async fn a_body_arrives_whole_and_hashed_at_any_size_and_framing() {
    for server in [Server::http(), Server::https(), Server::http2()] {
        let folder = tempfile::tempdir().unwrap();
        let spool = folder.path().join("made/on/demand");
        let fetcher = fetcher_within(TIGHT, FetchConfig { spool: Some(spool.clone()), ..config(&server) });
        for size in [0, 100, 131_072, 131_073, 262_144, 700_001] {
            let sent = pattern(size);
            let reply = Reply::ok(sent.clone());
            for reply in [reply.clone(), reply.clone().chunked(), reply.until_close()] {
                server.reply("/f", reply);
                let body = get(&fetcher, server.url("/f")).await.unwrap().body.unwrap();
                assert_eq!(body.hash, Some(XxHash3_128::oneshot_with_seed(SEED, &sent)));
                assert_eq!(matches!(body.data, Data::File(_)), size > 131_072);
                assert!(contents(body) == sent);
            }
        }
        assert_eq!(spool.read_dir().unwrap().count(), 0);
    }
}

#[tokio::test]
async fn a_body_stays_encoded_and_reports_its_progress() {
    let server = Server::https();
    let reply = Reply::ok("not really gzip").header("Content-Type", "text/csv; charset=latin1");
    server.reply("/f", reply.header("Content-Encoding", "br").header("Content-Encoding", "gzip"));
    let settings = feed(server.url("/f"));
    let progress = DownloadProgress::default();
    let fetched =
        fetcher(config(&server)).fetch(Request { progress: Some(&progress), ..request(&settings) }).await;
    let body = fetched.unwrap().body.unwrap();
    assert_eq!(body.content_type.as_deref(), Some("text/csv; charset=latin1"));
    assert_eq!(body.content_encoding.as_deref(), Some("br, gzip"));
    assert_eq!(contents(body), b"not really gzip");
    assert_eq!((progress.received.into_inner(), progress.total.into_inner()), (15, 15));
    let seen = &server.requests()[0];
    assert_eq!(seen.header("accept-encoding"), Some("gzip, deflate, br, zstd"));
    assert!(seen.header("user-agent").unwrap().starts_with("Feedmill/"));
}

#[tokio::test]
async fn an_unchanged_feed_is_polled_over_one_connection() {
    for (server, http2) in [(Server::https(), false), (Server::http2(), true)] {
        server.put("/f", "one");
        let fetcher = fetcher(config(&server));
        let settings = feed(server.url("/f"));
        let validators = &fetcher.fetch(request(&settings)).await.unwrap().validators;
        let again = fetcher.fetch(Request { validators, ..request(&settings) }).await.unwrap();
        assert!(again.body.is_none() && again.validators == *validators);
        server.put("/f", "two");
        let changed = fetcher.fetch(Request { validators, ..request(&settings) }).await.unwrap();
        assert_ne!(changed.validators, *validators);
        assert_eq!(contents(changed.body.unwrap()), b"two");
        assert!(server.requests().iter().all(|seen| seen.connection == 0 && seen.http2 == http2));
    }
}

#[tokio::test]
async fn validators_go_back_verbatim_and_change_one_by_one() {
    let server = Server::http();
    let fetcher = fetcher(config(&server));
    let settings = feed(server.url("/f"));
    server.reply("/f", Reply::ok("a").header("ETag", "W/é unquoted").header("Last-Modified", "yesterday"));
    let first = fetcher.fetch(request(&settings)).await.unwrap().validators;
    let conditional = Request { validators: &first, ..request(&settings) };

    server.reply("/f", Reply::status(304).header("Last-Modified", "today"));
    let refreshed = fetcher.fetch(conditional).await.unwrap().validators;
    assert_eq!(refreshed, Validators { last_modified: Some("today".into()), ..first.clone() });
    let seen = &server.requests()[1];
    assert_eq!(
        [seen.header("if-none-match"), seen.header("if-modified-since")],
        [Some("W/é unquoted"), Some("yesterday")]
    );

    server.reply("/f", Reply::ok("b"));
    assert!(fetcher.fetch(conditional).await.unwrap().validators.is_empty());
}

#[tokio::test]
async fn a_poll_is_unchanged_only_if_there_is_nothing_to_store() {
    let server = Server::http();
    let fetcher = fetcher(config(&server));
    server.reply("/f", Reply::ok("a").header("ETag", "é"));
    server.reply("/moved", Reply::redirect(301, "/f"));
    let stored = get(&fetcher, server.url("/f")).await.unwrap().validators;
    let without_issuer = Validators { issuer: None, ..stored.clone() };
    let not_modified = Reply::status(304);
    for (path, validators, reply, is_unchanged) in [
        ("/f", &stored, not_modified.clone(), true),
        ("/f", &stored, not_modified.clone().header("ETag", "é"), true),
        ("/f", &stored, not_modified.clone().header("ETag", "other"), false),
        ("/f", &stored, not_modified.clone().header("Last-Modified", "today"), false),
        ("/f", &without_issuer, not_modified.clone(), false),
        ("/moved", &stored, not_modified, false),
    ] {
        server.reply("/f", reply);
        let polled = fetcher.fetch(Request { validators, ..request(&feed(server.url(path))) }).await.unwrap();
        assert_eq!(polled.validators == *validators && polled.moved_to.is_none(), is_unchanged, "{polled:?}");
    }
}

#[tokio::test]
async fn a_dropped_connection_is_tried_once_more() {
    let server = Server::http();
    let dropped = AtomicBool::new(false);
    server.handle("/f", move |_| if dropped.swap(true, Relaxed) { Reply::ok("a") } else { Reply::raw("") });
    assert_eq!(contents(get(&fetcher(config(&server)), server.url("/f")).await.unwrap().body.unwrap()), b"a");
}

#[tokio::test]
async fn a_slow_start_is_not_idleness() {
    let server = Server::http();
    server.reply("/f", Reply::ok("").delay(Duration::from_millis(200)));
    let fetcher = fetcher(FetchConfig { idle_timeout: "50ms".parse().unwrap(), ..config(&server) });
    assert!(get(&fetcher, server.url("/f")).await.is_ok());
}

#[tokio::test]
async fn a_dropped_fetch_leaves_the_fetcher_usable_from_any_task() {
    let server = Server::https();
    server.reply("/stall", Reply::ok(pattern(400_000)).stall_after(300_000));
    server.put("/f", "a");
    let fetcher = fetcher(config(&server));
    let stalled = feed(server.url("/stall"));
    let progress = DownloadProgress::default();
    let spooled = async {
        while progress.received.load(Relaxed) < 300_000 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::select! {
        result = fetcher.fetch(Request { progress: Some(&progress), ..request(&stalled) }) => panic!("{result:?}"),
        () = spooled => {}
    }
    let url = server.url("/f");
    let fetched = tokio::spawn(async move { get(&fetcher, url).await }).await.unwrap();
    assert_eq!(contents(fetched.unwrap().body.unwrap()), b"a");
}

#[tokio::test]
async fn a_feed_goes_through_its_own_proxy_and_others_do_not() {
    let server = Server::http();
    let proxy = Server::http();
    server.put("/f", "direct");
    proxy.put(&server.url("/f"), "proxied");
    let fetcher = fetcher(config(&server));
    let direct = feed(server.url("/f"));
    let proxied = Settings { proxy: Some(proxy.url("").replace("//", "//u:p@").into()), ..direct.clone() };
    for (settings, want) in [(&proxied, "proxied"), (&direct, "direct")] {
        assert_eq!(contents(fetcher.fetch(request(settings)).await.unwrap().body.unwrap()), want.as_bytes());
    }
    assert_eq!(proxy.requests()[0].header("proxy-authorization"), Some("Basic dTpw"));
}
