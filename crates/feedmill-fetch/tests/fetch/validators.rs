//! Which requests get a feed's validators, and in what form.

use feedmill_testkit::Reply;

use crate::*;

const DATE: &str = "Wed, 21 Oct 2015 07:28:00 GMT";

/// Serves files that are never newer than a client's copy, as after a rollback.
fn serve_old_files(server: &Server, paths: &[&str]) {
    for path in paths {
        server.handle(path, |request| match request.header("if-modified-since") {
            Some(_) => Reply::status(304),
            None => Reply::ok(request.target.clone()).header("Last-Modified", DATE),
        });
    }
}

async fn poll(fetcher: &Fetcher, url: String, validators: &Validators) -> Download {
    fetcher.fetch(Request { validators, ..request(&feed(url)) }).await.unwrap()
}

#[tokio::test]
async fn validators_go_only_to_the_resource_that_issued_them() {
    let server = Server::http();
    let mirror = Server::http();
    serve_old_files(&server, &["/a", "/b"]);
    serve_old_files(&mirror, &["/a"]);
    let fetcher = fetcher(config(&server));
    for (before, after, is_same) in [
        ("/a", "/a", true),
        ("/a?file=old", "/a?file=old", true),
        ("/a?X-Amz-Date=1&X-Amz-Signature=1", "/a?X-Amz-Date=2&X-Amz-Signature=2", true),
        ("/a?file=x&Expires=1&Signature=1", "/a?file=x&Expires=2&Signature=2", true),
        ("/a?sv=1&se=1&sig=1&jwt=1", "/a?sv=1&se=2&sig=2&jwt=2", true),
        ("/a", "/b", false),
        ("/a", &mirror.url("/a"), false),
        ("/a?file=old", "/a?file=new", false),
        ("/a?file=old&sig=1", "/a?file=new&sig=2", false),
        ("/a?versionId=1&X-Amz-Signature=1", "/a?versionId=2&X-Amz-Signature=2", false),
        ("/a?st=ny&sig=1", "/a?st=ca&sig=2", false),
        ("/a?policy=1", "/a?policy=2", false),
        ("/a?token=1", "/a?token=2", false),
    ] {
        server.reply("/latest", Reply::redirect(302, before));
        let first = poll(&fetcher, server.url("/latest"), &Validators::default()).await;
        server.reply("/latest", Reply::redirect(302, after));
        let second = poll(&fetcher, server.url("/latest"), &first.validators).await;
        assert_eq!(second.body.is_none(), is_same, "{before} then {after}");
        assert!(poll(&fetcher, server.url("/latest"), &second.validators).await.body.is_none(), "{after}");
    }
    assert!(server.requests_to("/latest").iter().all(|seen| seen.header("if-modified-since").is_none()));
}

#[tokio::test]
async fn validators_without_an_issuer_follow_no_redirect() {
    let server = Server::http();
    serve_old_files(&server, &["/a"]);
    server.reply("/latest", Reply::redirect(302, "/a"));
    let fetcher = fetcher(config(&server));
    let stored = Validators { last_modified: Some(DATE.into()), ..Validators::default() };
    let direct = poll(&fetcher, server.url("/a"), &stored).await;
    let redirected = poll(&fetcher, server.url("/latest"), &stored).await;
    assert!(direct.body.is_none() && redirected.body.is_some());
    assert!(direct.validators.issuer.is_some() && direct.validators == redirected.validators);
}

#[tokio::test]
async fn a_304_from_a_resource_that_got_no_validators_is_refused() {
    let server = Server::http();
    server.put("/f", "a");
    let fetcher = fetcher(config(&server));
    let settings = feed(server.url("/f"));
    let validators = &fetcher.fetch(request(&settings)).await.unwrap().validators;
    server.reply("/f", Reply::redirect(302, "/other"));
    server.reply("/other", Reply::status(304));
    failed(fetcher.fetch(Request { validators, ..request(&settings) }).await, Code::Unexpected304, "304");
}

#[tokio::test]
async fn a_tag_that_names_its_compression_goes_back_in_both_forms() {
    let server = Server::http();
    let fetcher = fetcher(config(&server));
    for (issued, known) in [
        (r#""1-gzip""#, r#""1""#),
        (r#"W/"1-br""#, r#"W/"1""#),
        (r#""1-zstd""#, r#""1-zstd""#),
        (r#""1-gzipped""#, r#""1-gzipped""#),
    ] {
        server.handle("/f", move |request| match request.header("if-none-match") {
            Some(tags) if tags.split(", ").any(|tag| tag == known) => Reply::status(304),
            _ => Reply::ok("a").header("ETag", issued),
        });
        let first = poll(&fetcher, server.url("/f"), &Validators::default()).await;
        let second = poll(&fetcher, server.url("/f"), &first.validators).await;
        assert!(second.body.is_none() && second.validators == first.validators, "{issued}");
    }
}
