//! The request for an access token.

use feedmill_testkit::Reply;
use serde_json::json;

use crate::*;

#[tokio::test]
async fn a_token_is_asked_for_uncompressed_and_then_sent_with_the_feed() {
    let server = Server::http();
    server.reply("/token", Reply::ok(r#"{"access_token":"t"}"#));
    server.reply("/feed", Reply::ok("id\n1\n"));
    let oauth2 = json!({"token_url": server.url("/token"), "client_id": "a", "client_secret": "b"});
    let settings = serde_json::from_value(json!({"url": server.url("/feed"), "oauth2": oauth2})).unwrap();

    fetcher(config(&server)).fetch(request(&settings)).await.unwrap();

    let asked = &server.requests_to("/token")[0];
    assert_eq!(asked.posted.as_deref(), Some("grant_type=client_credentials"));
    assert_eq!(
        ["accept-encoding", "authorization", "content-type"].map(|name| asked.header(name).unwrap()),
        ["identity", "Basic YTpi", "application/x-www-form-urlencoded"]
    );
    assert_eq!(server.requests_to("/feed")[0].header("authorization"), Some("Bearer t"));
}
