//! A spool whose disk is nearly full.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use feedmill_fetch::DownloadProgress;
use feedmill_model::Size;
use feedmill_testkit::Reply;

use crate::*;

#[tokio::test]
async fn only_a_large_body_waits_for_room_and_not_beyond_its_timeout() {
    let server = Server::http();
    let fetcher = fetcher(FetchConfig { spool_reserve: Some(Size(u64::MAX)), ..config(&server) });
    server.put("/small", "a");
    assert!(get(&fetcher, server.url("/small")).await.is_ok());
    server.reply("/declared", Reply::ok(pattern(300_000)));
    server.reply("/chunked", Reply::ok(pattern(300_000)).chunked());
    let [declared, chunked] = ["/declared", "/chunked"]
        .map(|path| Settings { timeout: Some("5s".parse().unwrap()), ..feed(server.url(path)) });
    let results = tokio::join!(fetcher.fetch(request(&declared)), fetcher.fetch(request(&chunked)));
    for result in [results.0, results.1] {
        failed(result, Code::Spool, "too full");
    }
    assert_eq!(server.requests().len(), 3);
}

#[tokio::test]
async fn a_download_waits_for_the_space_that_another_was_promised() {
    let server = Server::http();
    let disk = rustix::fs::statvfs(std::env::temp_dir()).unwrap();
    let most = (disk.f_bavail * disk.f_frsize / 3 * 2).to_string();
    server.reply("/f", Reply::ok("ab").until_close().header("Content-Length", &most).stall_after(1));
    let fetcher = fetcher(FetchConfig { spool_reserve: Some(Size(0)), ..config(&server) });
    let settings = Settings { max_size: Some(Size(u64::MAX)), ..feed(server.url("/f")) };
    let until = async |is_so: &dyn Fn() -> bool| {
        while !is_so() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };

    let progress = DownloadProgress::default();
    let mut first = Box::pin(fetcher.fetch(Request { progress: Some(&progress), ..request(&settings) }));
    let mut second = Box::pin(fetcher.fetch(request(&settings)));
    let has_begun = || progress.received.load(Relaxed) > 0;
    tokio::select! {
        result = &mut first => panic!("{result:?}"),
        () = until(&has_begun) => {}
    }
    let has_hung_up = || server.requests().len() == 2 && server.open_connections() == 1;
    tokio::select! {
        result = &mut second => panic!("{result:?}"),
        () = until(&has_hung_up) => {}
    }
    server.put("/f", pattern(300_000));
    drop(first);
    assert_eq!(contents(second.await.unwrap().body.unwrap()), pattern(300_000));
}
