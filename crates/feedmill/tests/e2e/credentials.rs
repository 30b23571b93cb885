//! OAuth 2 tokens and cookies, and where they may go.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use feedmill_testkit::{Reply, Server};
use serde_json::json;

use crate::harness::{Site, feed_table, fetch_table, prices};
use crate::stack::Stack;

const SECRET: &str = "s3cret+/=";

#[test]
fn one_token_serves_all_feeds_and_is_renewed_once_after_a_401() {
    let (stack, other) = (Stack::new(), Server::http());
    let (issued, oldest_valid) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(1)));
    let counter = Arc::clone(&issued);
    // This endpoint takes the credentials only in the form.
    stack.server.handle("/token", move |request| {
        let form = "grant_type=client_credentials&scope=read+all&client_id=app&client_secret=s3cret%2B%2F%3D&audience=catalog";
        if request.posted.as_deref() != Some(form) || request.header("authorization").is_some() {
            return Reply::status(401).body(format!("no such client: {SECRET}"));
        }
        let token = format!("token-{}", counter.fetch_add(1, Relaxed) + 1);
        Reply::ok(json!({"access_token": token, "token_type": "bearer", "expires_in": "3600"}).to_string())
    });
    other.put("/file", prices(3, "1"));
    for feed in ["/a", "/b"] {
        let (oldest_valid, target) = (Arc::clone(&oldest_valid), other.url("/file"));
        stack.server.handle(feed, move |request| {
            let token =
                request.header("authorization").and_then(|it| it.strip_prefix("Bearer token-")?.parse().ok());
            if token >= Some(oldest_valid.load(Relaxed)) {
                Reply::redirect(302, &target)
            } else {
                Reply::status(401)
            }
        });
    }
    let daemon = stack.site.daemon();
    let put = |id: &str, secret: &str| {
        let oauth2 = json!({"token_url": stack.url("token"), "client_id": "app", "client_secret": secret, "scope": "read all",
            "params": {"audience": "catalog"}});
        stack.send(json!({"op": "put", "feed": {"id": id, "url": stack.url(id), "oauth2": oauth2}}));
    };
    put("a", SECRET);
    put("b", SECRET);
    for (valid, expected) in [(1, 1), (1, 1), (2, 2)] {
        oldest_valid.store(valid, Relaxed);
        let window = stack.ask(json!({"op": "window", "id": stack.messages().len()}), "window.finished");
        assert_eq!((&window["failed"], issued.load(Relaxed)), (&json!([]), expected));
    }
    assert_eq!(stack.downloads("token"), 3);
    oldest_valid.store(99, Relaxed);
    assert_eq!(stack.ask(json!({"op": "scan", "feed": "a"}), "scan.failed")["http_status"], 401);
    assert_eq!(issued.load(Relaxed), 3);
    put("b", "wrong-s3cret");
    assert_eq!(stack.ask(json!({"op": "scan", "feed": "b"}), "scan.failed")["code"], "login");

    assert!(other.requests().iter().all(|request| request.header("authorization").is_none()));
    let shown =
        [daemon.log(), json!(stack.messages()).to_string(), stack.site.run(&["feeds", "show", "a"]).stdout]
            .concat();
    assert!(!shown.contains("s3cret") && !shown.contains("token-"), "{shown}");
}

#[test]
fn cookies_last_for_one_scan_and_stay_with_their_host() {
    let (server, site) = (Server::http(), Site::new());
    let elsewhere = server.url("/elsewhere").replace("127.0.0.1", "localhost");
    server.handle("/p", move |request| match (request.header("cookie"), request.param("n")) {
        (None, None) => Reply::redirect(302, "/p").header("Set-Cookie", "visit=1; Path=/; HttpOnly"),
        (Some("visit=1"), None) => {
            Reply::ok("id,price\na,1\n").header("Link", "<?n=2>; rel=next").header("Set-Cookie", "visit=2")
        }
        (Some("visit=2"), Some("2")) => Reply::redirect(302, &elsewhere),
        _ => Reply::status(403),
    });
    server.put("/elsewhere", "price;id\n1;b\n");
    for (id, settings, records) in [("plain", "pages = 'none'", 1), ("paged", "pages = 'auto'", 2)] {
        site.config(fetch_table(&server) + &feed_table(id, &server.url("/p"), settings));
        assert_eq!(site.ok(&["scan", id]).len(), records);
        assert_eq!(site.ok(&["scan", id]).len(), 0);
    }
    let cookies: Vec<_> =
        server.requests_to("/elsewhere").iter().map(|it| it.header("cookie").is_some()).collect();
    assert_eq!(cookies, [false, false]);
}
