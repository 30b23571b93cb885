//! The limits of HTTP/1 and HTTP/2, and falling back from one to the other.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use feedmill_testkit::Reply;

use crate::*;

const REFUSED_STREAM: u32 = 0x7;
const HTTP_1_1_REQUIRED: u32 = 0xd;

#[tokio::test]
async fn a_server_that_requires_http1_is_asked_over_it_from_then_on() {
    for refusal in [
        Reply::raw("").http2_error(HTTP_1_1_REQUIRED),
        Reply::raw("").http2_error(HTTP_1_1_REQUIRED).go_away(),
        Reply::ok("abc").cut_after(1).http2_error(HTTP_1_1_REQUIRED),
    ] {
        let server = Server::both_versions();
        let other = Server::both_versions();
        server.handle("/f", move |request| if request.http2 { refusal.clone() } else { Reply::ok("whole") });
        let fetcher = fetcher(config(&server));
        for _ in 0..2 {
            assert_eq!(contents(get(&fetcher, server.url("/f")).await.unwrap().body.unwrap()), b"whole");
        }
        let versions: Vec<_> = server.requests().iter().map(|seen| seen.http2).collect();
        assert!(versions.ends_with(&[true, false, false]), "{versions:?}");
        other.put("/f", "a");
        get(&fetcher, other.url("/f")).await.unwrap();
        assert!(other.requests()[0].http2);
    }
}

#[tokio::test]
async fn a_refused_stream_is_repeated_a_few_times() {
    let server = Server::http2();
    let asked = AtomicUsize::new(0);
    let refusal = Reply::raw("").http2_error(REFUSED_STREAM);
    server.reply("/never", refusal.clone());
    server.handle(
        "/f",
        move |_| if asked.fetch_add(1, Relaxed) < 2 { refusal.clone() } else { Reply::ok("a") },
    );
    let fetcher = fetcher(config(&server));
    assert_eq!(contents(get(&fetcher, server.url("/f")).await.unwrap().body.unwrap()), b"a");
    failed(get(&fetcher, server.url("/never")).await, Code::Connection, "refused stream");
}

fn with_cookies(count: usize) -> Reply {
    (0..count)
        .fold(Reply::ok("a"), |reply, number| reply.header("Set-Cookie", &format!("c{number}={number:060}")))
}

#[tokio::test]
async fn a_reply_may_have_hundreds_of_headers() {
    for server in [Server::http(), Server::http2()] {
        server.reply("/f", with_cookies(500));
        assert_eq!(
            contents(get(&fetcher(config(&server)), server.url("/f")).await.unwrap().body.unwrap()),
            b"a"
        );
    }
    let server = Server::http();
    server.reply("/f", with_cookies(2000));
    failed(get(&fetcher(config(&server)), server.url("/f")).await, Code::Connection, "too many headers");
}

#[tokio::test]
async fn a_feeds_headers_replace_the_default_ones_and_a_redirect_may_bring_a_login() {
    let server = Server::http();
    let other = Server::http();
    server.reply("/f", Reply::redirect(302, &other.url("/f").replace("//", "//u:p@")));
    other.put("/f", "a");
    let settings = Settings { headers: Some([("User-Agent", "Mine")].into()), ..feed(server.url("/f")) };
    fetcher(config(&server)).fetch(request(&settings)).await.unwrap();
    let own = &server.requests()[0];
    let redirected = &other.requests()[0];
    assert_eq!([own.header("user-agent"), own.header("accept")], [Some("Mine"), Some("*/*")]);
    assert_eq!(redirected.header("authorization"), Some("Basic dTpw"));
    assert_eq!(redirected.header("host"), other.url("").strip_prefix("http://"));
}
