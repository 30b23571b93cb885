//! Files that may be cut, still being written or missing, and the second look at them.

use std::fs;
use std::time::Duration;

use feedmill_model::Code;
use feedmill_testkit::{Reply, Server};

use crate::clocked::Clocked;
use crate::harness::{Site, prices};

#[test]
fn the_last_rows_of_a_fresh_file_wait_for_a_scan_a_minute_later() {
    let site = Site::new();
    let file = site.path("shop.csv");
    site.write("shop.csv", prices(100, "1"));
    let app = Clocked::start(&site, file.to_str().unwrap(), "");

    fs::write(&file, prices(100, "1").replace("\n50,1\n", "\n")).unwrap();
    assert_eq!(app.scan_after(1).scan.stats.removed, 1);
    fs::write(&file, prices(97, "1")).unwrap();
    // The file is written just before the next scan, when the test's clock is two seconds ahead.
    let written_at = std::time::SystemTime::now() + Duration::from_secs(2);
    fs::File::options().write(true).open(&file).unwrap().set_modified(written_at).unwrap();
    let first = app.scan_after(1);
    assert_eq!((first.scan.stats.removed, first.problems.counts["removals_wait"]), (0, 1));
    assert!(app.feed().schedule.due_at.unwrap() <= first.scan.at + Duration::from_secs(60));
    assert_eq!(app.scan_after(59).scan.stats.removed, 0);
    assert_eq!(app.scan_after(1).scan.stats.removed, 3);

    site.write("shop.csv", prices(95, "1"));
    assert_eq!(app.scan_after(1).scan.stats.removed, 2);
}

#[test]
fn a_slow_writer_is_not_agreed_with_and_a_feed_that_always_sheds_its_end_is() {
    let (site, server) = (Site::new(), Server::http());
    let serve = |count| server.reply("/p", Reply::ok(prices(count, "1")).chunked());
    serve(100);
    let app = Clocked::start(&site, &server.url("/p"), "");
    for (count, removed) in [(94, 0), (97, 0), (100, 0), (99, 0), (97, 1), (96, 2), (96, 1)] {
        serve(count);
        assert_eq!(app.scan_after(3600).scan.stats.removed, removed, "{count}");
    }
}

#[test]
fn a_body_without_its_line_end_and_last_keys_is_cut_unless_it_stays_so_with_a_known_last_row() {
    let (site, server) = (Site::new(), Server::http());
    server.put("/p", prices(100, "129.90"));
    let app = Clocked::start(&site, &server.url("/p"), "");
    server.put("/p", prices(95, "129.90") + "95,12");
    for seconds in [1, 61, 200_000] {
        assert_eq!(app.scan_after(seconds).scan.error.unwrap().code, Code::Truncated);
    }
    server.put("/p", prices(96, "129.90").trim_end());
    assert_eq!(app.scan_after(1).scan.stats.removed, 4);
}

#[test]
fn a_file_that_stays_away_from_its_set_is_removed_at_the_second_look() {
    let site = Site::new();
    site.write("a.csv", prices(100, "1"));
    site.write("b.csv", "id,price\nB,1\n");
    let app = Clocked::start(&site, site.path("").to_str().unwrap(), "files = '*.csv'");
    fs::remove_file(site.path("b.csv")).unwrap();
    assert_eq!([1, 30, 30].map(|seconds| app.scan_after(seconds).scan.stats.removed), [0, 0, 1]);
}

#[cfg(feature = "ftp")]
#[test]
fn a_fresh_file_on_a_server_is_neither_believed_nor_remembered_by_its_stamp() {
    let (site, server) = (Site::new(), feedmill_testkit::Ftp::start("ftp", ""));
    let file = server.folder().join("a.csv");
    // A stamp that is not past yet stays so however slow the test is.
    let stamp = std::time::SystemTime::now() + Duration::from_secs(600);
    let write = |text: String| {
        fs::write(&file, text).unwrap();
        fs::File::options().write(true).open(&file).unwrap().set_modified(stamp).unwrap();
    };
    write(prices(100, "1"));
    let app = Clocked::start(&site, &server.url("a.csv"), "");
    write(prices(100, "1").replace("\n7,1\n", "\n7,2\n"));
    assert_eq!(app.scan_after(1).scan.stats.updated, 1);
    write(prices(95, "1"));
    assert_eq!([1, 60].map(|seconds| app.scan_after(seconds).scan.stats.removed), [0, 5]);
}
