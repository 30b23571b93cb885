//! Buckets whose server compresses what a client lets it.

use feedmill_testkit::Reply;
use serde_json::json;

use crate::*;

const LISTING: &str = "<ListBucketResult><IsTruncated>false</IsTruncated><Contents><Key>feeds/a.csv</Key>\
    <Size>5</Size><LastModified>2024-03-10T00:00:00Z</LastModified></Contents></ListBucketResult>";

/// A zstd frame that holds a short `text` in one raw block.
fn zstd_frame(text: &str) -> Vec<u8> {
    let length = u8::try_from(text.len()).unwrap();
    let block_header = (u32::from(length) << 3 | 1).to_le_bytes();
    [&[0x28, 0xb5, 0x2f, 0xfd, 0x20, length], &block_header[..3], text.as_bytes()].concat()
}

#[tokio::test]
async fn a_listing_is_asked_for_uncompressed_and_an_object_is_not() {
    let server = Server::http();
    server.handle("/shop/", |request| match request.header("accept-encoding") {
        Some("identity") => Reply::ok(LISTING),
        _ => Reply::ok(zstd_frame(LISTING)).header("Content-Encoding", "zstd"),
    });
    server.reply("/shop/feeds/a.csv", Reply::ok("id\n1\n"));
    let settings = json!({"url": "s3://shop/feeds/", "files": "*.csv", "s3": {"endpoint": server.url("/")}});
    let settings = serde_json::from_value(settings).unwrap();

    let download = fetcher(config(&server)).fetch(request(&settings)).await.unwrap();

    assert!(download.body.is_some());
    let codings = server.requests().into_iter().map(|it| it.header("accept-encoding").unwrap().to_owned());
    assert_eq!(Vec::from_iter(codings), ["identity", "gzip, deflate, br, zstd"]);
}
