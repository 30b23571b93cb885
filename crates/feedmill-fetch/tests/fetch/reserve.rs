//! A spool whose disk is nearly full.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use feedmill_fetch::DownloadProgress;
use feedmill_model::Size;
use feedmill_spool::Reservation;
use feedmill_testkit::Reply;

use crate::*;

#[tokio::test]
async fn only_a_large_body_waits_for_room_and_not_beyond_its_timeout() {
    let server = Server::http();
    let fetcher =
        fetcher_within(TIGHT, FetchConfig { spool_reserve: Some(Size(u64::MAX)), ..config(&server) });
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
    let fetcher = fetcher_within(TIGHT, FetchConfig { spool_reserve: Some(Size(0)), ..config(&server) });
    let settings = Settings { max_size: Some(Size(u64::MAX)), ..feed(server.url("/f")) };
    let until = async |condition: &dyn Fn() -> bool| {
        while !condition() {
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

/// A fetcher whose spool has 8 MiB of room, and what keeps it so. The rest of the disk is reserved and not
/// written, and only this spool knows of that.
fn with_little_room(server: &Server) -> (Fetcher, Reservation, tempfile::TempDir) {
    // Other tests write to the temporary folder's disk, which would move the limit.
    let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let config =
        FetchConfig { spool: Some(folder.path().into()), spool_reserve: Some(Size(0)), ..config(server) };
    let disk = rustix::fs::statvfs(folder.path()).unwrap();
    let dir = config.spool_dir();
    let rest = dir.reserve(disk.f_bavail * disk.f_frsize - (8 << 20)).unwrap();
    (Fetcher::new(&config, &dir, SEED, TIGHT, clock()).unwrap(), rest, folder)
}

#[tokio::test]
async fn a_body_of_unknown_length_asks_for_room_as_it_grows() {
    const BYTES: usize = 24 << 20;
    let server = Server::http();
    server.reply("/f", Reply::ok(vec![7; BYTES]).chunked());
    let pipes = tempfile::tempdir().unwrap();
    let pipe = |name| {
        let path = pipes.path().join(name).display().to_string();
        assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
        let written = path.clone();
        std::thread::spawn(move || std::fs::write(written, vec![7; BYTES]));
        path
    };
    for [refused, delayed] in [[server.url("/f"), server.url("/f")], [pipe("a"), pipe("b")]] {
        let (fetcher, rest, _folder) = with_little_room(&server);
        let hurried = Settings { timeout: Some("5s".parse().unwrap()), ..feed(refused) };
        failed(fetcher.fetch(request(&hurried)).await, Code::Spool, "too full");

        let settings = feed(delayed);
        let progress = DownloadProgress::default();
        let free_the_rest = async {
            while progress.received.load(Relaxed) < 7 << 20 {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            drop(rest);
        };
        let fetching = fetcher.fetch(Request { progress: Some(&progress), ..request(&settings) });
        assert!(contents(tokio::join!(fetching, free_the_rest).0.unwrap().body.unwrap()) == vec![7; BYTES]);
    }
}
