//! Servers that misbehave.

use std::time::Duration;

use feedmill_testkit::{Certificate, Reply};
use tokio::net::TcpSocket;

use super::*;

async fn answer(server: &Server, reply: Reply) -> Result<Download, FetchError> {
    server.reply("/f", reply);
    get(&fetcher(config(server)), server.url("/f?token=SECRET").replace("//", "//ann:SECRET@")).await
}

#[tokio::test]
async fn a_status_without_a_feed_has_its_code() {
    let server = Server::http();
    for (status, code) in [
        (202, Code::HttpStatus),
        (204, Code::HttpStatus),
        (206, Code::Truncated),
        (300, Code::HttpStatus),
        (304, Code::Unexpected304),
        (401, Code::HttpStatus),
        (404, Code::HttpStatus),
        (410, Code::Gone),
        (429, Code::RateLimited),
        (503, Code::HttpStatus),
        (999, Code::HttpStatus),
    ] {
        let error = failed(answer(&server, Reply::status(status)).await, code, &status.to_string());
        assert_eq!(error.place, Some(server.url("/f?token=***")));
    }
}

#[tokio::test]
async fn retry_after_is_read_in_both_forms() {
    let server = Server::http();
    for (value, seconds) in [
        ("120", Some(120)),
        ("Wed, 21 Oct 2015 07:30:00 GMT", Some(120)),
        ("Wed, 21 Oct 2015 07:00:00 GMT", None),
        ("18446744073709551615", Some(604_800)),
        ("soon", None),
    ] {
        let reply =
            Reply::status(429).header("Date", "Wed, 21 Oct 2015 07:28:00 GMT").header("Retry-After", value);
        assert_eq!(
            answer(&server, reply).await.unwrap_err().retry_after,
            seconds.map(Duration::from_secs),
            "{value}"
        );
    }
}

#[tokio::test]
async fn a_body_cut_short_is_truncated() {
    for server in [Server::http(), Server::https(), Server::http2()] {
        for sent in [10, 200_000] {
            let cut = Reply::ok(pattern(300_000)).cut_after(sent);
            failed(answer(&server, cut.clone()).await, Code::Truncated, "of 300000 bytes");
            failed(answer(&server, cut.chunked()).await, Code::Truncated, "broke off");
        }
    }
    // Without a length, only the missing TLS goodbye shows the cut.
    failed(
        answer(&Server::https(), Reply::ok("abc").until_close().cut_after(2)).await,
        Code::Truncated,
        "after 2 bytes",
    );
}

#[tokio::test]
async fn a_part_is_never_a_feed_even_under_200() {
    let server = Server::http();
    let ranged = |range| Reply::ok("abc").header("Content-Range", range);
    for range in ["bytes 0-2/10", "bytes 7-9/10", "bytes 0-2/*"] {
        failed(answer(&server, ranged(range)).await, Code::Truncated, "only a part");
    }
    assert!(answer(&server, ranged("bytes 0-2/3")).await.is_ok());
}

#[tokio::test]
async fn a_body_over_max_size_is_refused_declared_or_not() {
    let server = Server::http();
    let fetcher = fetcher(config(&server));
    let settings = Settings { max_size: Some("1KiB".parse().unwrap()), ..feed(server.url("/f")) };
    for reply in
        [Reply::ok(pattern(1025)).stall_after(0), Reply::ok(pattern(9999)).chunked().stall_after(1025)]
    {
        server.reply("/f", reply);
        failed(fetcher.fetch(request(&settings)).await, Code::TooLarge, "1KiB");
    }
    server.put("/f", pattern(1024));
    assert!(fetcher.fetch(request(&settings)).await.is_ok());
}

#[tokio::test]
async fn each_deadline_names_its_setting() {
    let server = Server::http();
    let short = "100ms".parse().unwrap();
    let hour = Duration::from_secs(3600);
    let base = config(&server);
    let plain = feed(server.url("/f"));
    let hurried = Settings { timeout: Some(short), ..plain.clone() };
    // This socket takes connections and never answers the handshake.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let unanswered = feed(format!("https://{}/f", silent.local_addr().unwrap()));
    let body = Reply::ok(pattern(100_000));
    for (config, settings, reply, setting) in [
        (
            FetchConfig { connect_timeout: short, ..base.clone() },
            &unanswered,
            body.clone(),
            "`connect_timeout`",
        ),
        (
            FetchConfig { first_byte_timeout: short, ..base.clone() },
            &plain,
            body.clone().delay(hour),
            "`first_byte_timeout`",
        ),
        (
            FetchConfig { idle_timeout: short, ..base.clone() },
            &plain,
            body.clone().stall_after(5),
            "`idle_timeout`",
        ),
        (base.clone(), &hurried, body.clone().delay(hour), "`timeout`"),
        (base.clone(), &hurried, body.trickle(1, Duration::from_millis(10)), "`timeout`"),
    ] {
        server.reply("/f", reply);
        let error = failed(fetcher(config).fetch(request(settings)).await, Code::Timeout, "");
        assert!(error.hint.as_ref().unwrap().contains(setting), "{error:?}");
    }
}

#[tokio::test]
async fn a_tls_failure_names_its_cause() {
    for (certificate, cause) in
        [(Certificate::Expired, "expired"), (Certificate::WrongName, "another host name")]
    {
        failed(answer(&Server::https_with(certificate), Reply::ok("a")).await, Code::Tls, cause);
    }
    let server = Server::https();
    let untrusting = fetcher(FetchConfig { ca_file: None, ..config(&server) });
    failed(get(&untrusting, server.url("/f")).await, Code::Tls, "not trusted");
    let plain = Server::http();
    failed(get(&untrusting, plain.url("/f").replace("http", "https")).await, Code::Tls, "does not speak TLS");
}

#[tokio::test]
async fn only_https_needs_the_trust_store() {
    let plain = Server::http();
    let secure = Server::https();
    plain.put("/f", "a");
    let fetcher = fetcher(FetchConfig { ca_file: Some("missing.pem".into()), ..config(&plain) });
    assert!(get(&fetcher, plain.url("/f")).await.is_ok());
    failed(get(&fetcher, secure.url("/f")).await, Code::BadConfig, "missing.pem");
}

#[tokio::test]
async fn no_reply_is_a_connection_or_dns_failure() {
    let server = Server::http();
    for garbage in ["", "220 mail server ready\r\n"] {
        failed(answer(&server, Reply::raw(garbage)).await, Code::Connection, "no HTTP reply");
    }
    let fetcher = fetcher(config(&server));
    let deaf = TcpSocket::new_v4().unwrap();
    deaf.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    failed(
        get(&fetcher, format!("http://{}/?k=SECRET", deaf.local_addr().unwrap())).await,
        Code::Connection,
        "refused",
    );
    // No DNS query can hold a label this long, so none leaves the machine.
    failed(get(&fetcher, format!("http://{}.invalid/", "a".repeat(70))).await, Code::Dns, "did not resolve");
}

#[tokio::test]
async fn an_unwritable_spool_fails_only_large_bodies() {
    let server = Server::http();
    let fetcher = fetcher_within(
        TIGHT,
        FetchConfig { spool: Some(server.ca_file().join("under-a-file")), ..config(&server) },
    );
    server.put("/small", "a");
    server.put("/large", pattern(300_000));
    assert!(get(&fetcher, server.url("/small")).await.is_ok());
    failed(get(&fetcher, server.url("/large")).await, Code::Spool, "could not be spooled");
}
