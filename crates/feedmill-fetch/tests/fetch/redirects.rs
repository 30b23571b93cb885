//! Where a fetch may go, and what it takes along.

use feedmill_testkit::Reply;

use super::*;

#[tokio::test]
async fn only_an_unbroken_chain_of_permanent_redirects_is_a_move() {
    let server = Server::http();
    let fetcher = fetcher(config(&server));
    server.put("/c", "feed");
    for (first, second, moved_to) in
        [(301, 308, Some("/c")), (308, 302, Some("/b")), (307, 301, None), (303, 302, None)]
    {
        server.reply("/a", Reply::redirect(first, "b"));
        server.reply("/b", Reply::redirect(second, &server.url("/c#top")));
        let fetched = get(&fetcher, server.url("/a").replace("//", "//ann:SECRET@")).await.unwrap();
        assert_eq!(fetched.moved_to, moved_to.map(|path| server.url(path).into()));
        assert_eq!(contents(fetched.body.unwrap()), b"feed");
    }
}

#[tokio::test]
async fn a_location_in_any_encoding_is_asked_for_as_sent() {
    let server = Server::http();
    server.reply(
        "/a",
        Reply::raw(*b"HTTP/1.1 302 x\r\nConnection: close\r\nLocation: /caf\xe9 \xce\xb1\r\n\r\n"),
    );
    server.put("/caf%E9%20%CE%B1", "feed");
    assert!(get(&fetcher(config(&server)), server.url("/a")).await.is_ok());
}

#[tokio::test]
async fn a_redirect_that_leads_nowhere_fails() {
    let server = Server::http();
    let fetcher = fetcher(config(&server));
    for (reply, cause) in [
        (Reply::redirect(302, "/a?k=SECRET"), "10 hops"),
        (Reply::status(301), "without saying where"),
        (Reply::redirect(302, "http://[SECRET"), "bad URL"),
        (Reply::redirect(302, &format!("file://{}", server.ca_file().display())), "file: URL"),
    ] {
        server.reply("/a", reply);
        failed(get(&fetcher, server.url("/a")).await, Code::Redirect, cause);
    }
}

#[tokio::test]
async fn credentials_and_headers_reach_only_the_feeds_own_origin() {
    let own = Server::https();
    let other = Server::https();
    own.reply("/a", Reply::redirect(302, "/b"));
    own.reply("/b", Reply::redirect(302, &other.url("/c")));
    other.reply("/c", Reply::redirect(302, "/d"));
    other.reply("/d", Reply::status(401));
    let fetcher = fetcher(config(&own));
    let settings = Settings {
        password: Some("pw".into()),
        headers: Some([("X-Key".to_owned(), "SECRET".to_owned())].into()),
        ..feed(own.url("/a?k=SECRET").replace("//", "//a%40b@"))
    };
    let error = failed(fetcher.fetch(request(&settings)).await, Code::HttpStatus, "401");
    assert!(error.hint.unwrap().contains("another origin"));
    let moved_to = other.url("/d").into();
    failed(
        fetcher.fetch(Request { moved_to: Some(&moved_to), ..request(&settings) }).await,
        Code::HttpStatus,
        "401",
    );

    assert_eq!((own.requests().len(), other.requests().len()), (2, 3));
    for seen in own.requests() {
        assert_eq!(
            [seen.header("authorization"), seen.header("x-key")],
            [Some("Basic YUBiOnB3"), Some("SECRET")]
        );
    }
    for seen in other.requests() {
        assert!(
            seen.header("authorization").is_none() && !format!("{seen:?}").contains("SECRET"),
            "{seen:?}"
        );
    }
}

#[tokio::test]
async fn a_private_address_is_refused_unless_listed() {
    let server = Server::https();
    server.put("/f", "a");
    let strict = fetcher(FetchConfig { allow_networks: Vec::new(), ..config(&server) });
    let by_name = server.url("/f").replace("127.0.0.1", "localhost");
    for url in [&server.url("/f"), &by_name] {
        failed(get(&strict, url).await, Code::AddressRefused, "not a public address");
    }
    assert!(server.requests().is_empty());
    assert!(get(&fetcher(config(&server)), by_name).await.is_ok());
}

#[tokio::test]
async fn a_typed_url_may_be_private_but_not_its_redirects_to_other_hosts() {
    let server = Server::http();
    let by_name = server.url("/f").replace("127.0.0.1", "localhost");
    server.put("/f", "a");
    server.reply("/same", Reply::redirect(302, "/f"));
    server.reply("/other", Reply::redirect(302, &by_name));
    let strict = fetcher(FetchConfig::default());
    let same = feed(server.url("/same"));
    let other = feed(server.url("/other"));
    assert!(strict.fetch(Request { typed: true, ..request(&same) }).await.is_ok());
    failed(strict.fetch(Request { typed: true, ..request(&other) }).await, Code::AddressRefused, "");
    let by_name = by_name.into();
    let moved = Request { typed: true, moved_to: Some(&by_name), ..request(&same) };
    failed(strict.fetch(moved).await, Code::AddressRefused, "");
    // The connection that the typed URL left open is not for other feeds.
    failed(strict.fetch(request(&same)).await, Code::AddressRefused, "");
    assert_eq!(server.requests_to("/f").len(), 1);
}
