//! Replies that are only a part of their feed, and totals and cursors that mislead.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use feedmill_testkit::{Reply, Server};
use serde_json::{Value, json};

use crate::clocked::Clocked;
use crate::harness::Site;
use crate::paging::{number, ok, page, products, scan, site};

const BY_NUMBER: &str = "pages = { param = 'page' }";
const BY_CURSOR: &str = "pages = { cursor = 'nextPageToken', param = 'page' }";

/// A server that answers by the parameter `page`, which is 1 if it is not given.
fn serving(reply: impl Fn(usize) -> Reply + Send + Sync + 'static) -> Server {
    let server = Server::http();
    server.handle("/p", move |request| reply(number(request, "page").unwrap_or(1)));
    server
}

fn count(server: &Server, settings: &str) -> usize {
    scan(&site(server, settings)).exits(0).lines().len()
}

#[test]
fn a_next_page_is_followed_by_default_and_the_first_does_not_stand_for_the_feed() {
    let server = Server::http();
    let serve = |count: usize| {
        server.handle("/p", move |request| match number(request, "page") {
            _ if count > 10 && request.header("if-none-match") == Some("\"paged\"") => Reply::status(304),
            None if count > 10 => {
                ok(json!(page(0))).header("Link", "<?page=2>; rel=next").header("ETag", "\"paged\"")
            }
            None => ok(json!(page(0))),
            Some(_) => ok(json!(products(10..count))),
        });
    };
    let site = site(&server, "");
    for (count, changes, requests) in [(10, 10, 1), (12, 2, 3), (13, 1, 2), (10, 3, 2), (10, 0, 1)] {
        serve(count);
        let before = server.requests().len();
        let changed = scan(&site).exits(0).lines().len();
        assert_eq!((changed, server.requests().len() - before), (changes, requests), "{count}");
    }
    serve(12);
    assert_eq!(self::count(&server, "pages = 'none'"), 10);
}

#[test]
fn a_page_that_cannot_be_followed_fails_with_a_hint_that_works() {
    type Envelope = fn(usize) -> Value;
    let envelopes: [Envelope; 5] = [
        |_| json!({"total": 25}),
        |start| json!({"offset": start, "limit": 10, "total": 25}),
        |start| json!({"nextPageToken": (start < 20).then(|| (start + 10).to_string())}),
        |start| json!({"meta": {"next_cursor": (start < 20).then(|| (start + 10).to_string())}}),
        |start| json!({"has_more": start < 20}),
    ];
    for envelope in envelopes {
        let server = Server::http();
        server.handle("/p", move |request| {
            let start = ["offset", "pageToken", "cursor"].iter().find_map(|name| number(request, name));
            let start = start.unwrap_or(number(request, "page").unwrap_or(1) * 10 - 10);
            let mut body = envelope(start);
            body["items"] = page(start).into();
            ok(body)
        });
        let failed = scan(&site(&server, "")).fails("more_pages");
        let setting = failed.stderr.split('`').nth(1).unwrap();
        assert_eq!(count(&server, setting), 25, "{setting}");
    }
}

#[test]
fn a_link_to_another_origin_is_followed_only_if_pages_is_set() {
    let other = serving(|_| ok(json!({"items": page(10)})));
    let next = other.url("/p");
    let server = serving(move |_| ok(json!({"items": page(0), "next": next})));
    scan(&site(&server, "")).fails("more_pages");
    assert_eq!(other.requests().len(), 0);
    assert_eq!(count(&server, "pages = 'auto'"), 20);
}

#[test]
fn a_local_file_that_is_one_page_removes_nothing() {
    let site = Site::new();
    site.write("shop.json", json!({"items": products(0..20)}).to_string());
    site.ok(&["scan", "shop.json"]);
    site.write("shop.json", json!({"items": products(2..21), "total": 21}).to_string());
    let ran = site.run(&["scan", "shop.json"]).exits(0);
    assert!(ran.lines().len() == 1 && ran.stderr.contains("19 of 21"), "{ran:?}");
}

#[test]
fn a_walk_that_misses_pages_fails_although_no_total_is_named() {
    let replies: [fn(usize) -> Reply; 4] = [
        |number| ok(json!({"items": page(number * 10), "total": 25})),
        |_| ok(json!({"items": page(0), "total": 25})),
        |number| ok(json!(products(number * 10 - 10..20.min(number * 10)))).header("X-Total-Count", "25"),
        |number| ok(json!({"items": products(number * 10 - 10..20.min(number * 10)), "total_pages": 3})),
    ];
    for reply in replies {
        scan(&site(&serving(reply), BY_NUMBER)).fails("truncated");
    }
}

#[test]
fn totals_that_mislead_neither_end_nor_fail_a_walk() {
    for envelope in [
        json!({"count": 10}),
        json!({"total": 20}),
        json!({"total": 3}),
        json!({"total": 28}),
        json!({"page_count": 10}),
        json!({"estimated_total": 900, "reviews": {"count": 400}}),
    ] {
        let shown = envelope.to_string();
        let server = serving(move |number| {
            let mut body = envelope.clone();
            body["items"] = page(number * 10 - 10).into();
            if body["page_count"].is_number() {
                body["page_count"] = page(number * 10 - 10).len().into();
            }
            ok(body)
        });
        assert_eq!(count(&server, BY_NUMBER), 25, "{shown}");
    }
    let of_page = serving(|number| ok(json!({"items": page(number * 10 - 10), "count": 10})));
    assert_eq!(count(&of_page, "pages = { param = 'page', total = 'count' }"), 25);
}

#[test]
fn a_total_that_counts_drafts_delays_a_removal_and_repeats_prevent_one() {
    let (site, server) = (Site::new(), Server::http());
    let serve = |ids: Vec<usize>, total: usize| {
        server.handle("/p", move |request| {
            let start = number(request, "page").unwrap() * 10 - 10;
            ok(json!({"items": products(ids.iter().copied().skip(start).take(10)), "total": total}))
        });
    };
    serve((0..25).collect(), 28);
    let app = Clocked::start(&site, &server.url("/p"), BY_NUMBER);
    serve((1..25).collect(), 27);
    assert_eq!(app.scan_after(1).scan.stats.removed, 1);
    serve((2..25).collect(), 27);
    assert_eq!([1, 60].map(|seconds| app.scan_after(seconds).scan.stats.removed), [0, 1]);
    serve((2..25).map(|id| if id == 12 { 11 } else { id }).collect(), 27);
    assert_eq!([1, 60, 200_000].map(|seconds| app.scan_after(seconds).scan.stats.removed), [0; 3]);
}

#[test]
fn an_error_beside_an_empty_list_is_not_the_end() {
    for body in [json!({"error": {"code": 500}, "items": []}), json!({"success": false, "items": []})] {
        let server =
            serving(move |number| ok(if number == 1 { json!({"items": page(0)}) } else { body.clone() }));
        scan(&site(&server, BY_NUMBER)).fails("not_a_feed");
    }
}

#[test]
fn a_walk_by_cursor_passes_empty_pages_and_ends_in_any_of_the_usual_ways() {
    let ends: [fn(usize) -> Reply; 4] = [
        |_| ok(json!({})),
        |_| Reply::status(204),
        |number| ok(json!({"items": [], "nextPageToken": number})),
        |number| ok(json!({"items": [], "nextPageToken": number + 1})),
    ];
    for end in ends {
        let server = serving(move |number| match number {
            1 => ok(json!({"items": page(0), "nextPageToken": 2})),
            2 => ok(json!({"items": [], "nextPageToken": 3})),
            3 => ok(json!({"nextPageToken": 4})),
            4 => ok(json!({"items": page(10), "nextPageToken": 5})),
            _ => end(number),
        });
        assert_eq!(count(&server, BY_CURSOR), 20);
    }
    let asked = AtomicUsize::new(0);
    let scroll =
        serving(move |_| ok(json!({"items": page(asked.fetch_add(10, Relaxed)), "nextPageToken": 7})));
    assert_eq!(count(&scroll, BY_CURSOR), 25);
    let stuck = serving(|_| ok(json!({"items": page(0), "nextPageToken": 7})));
    scan(&site(&stuck, BY_CURSOR)).fails("redirect");
}

#[test]
fn an_offset_follows_the_records_that_came() {
    let settings = "pages = { param = 'page', start = 0, step = 15 }";
    assert_eq!(count(&serving(|offset| ok(json!(page(offset)))), settings), 25);
    let size = |offset| if offset == 15 { 5 } else { 15 };
    let uneven = serving(move |offset| ok(json!(products(offset..50.min(offset + size(offset))))));
    assert_eq!(count(&uneven, settings), 50);
}

#[test]
fn a_refusal_ends_a_walk_only_after_its_stated_end() {
    for (envelope, last, is_whole) in [
        (json!({"paging": {"pageCount": 3}}), 3, true),
        (json!({"paging": {"pageCount": 3}}), 2, false),
        (json!({"total": 4}), 1, true),
        (json!({"count": 4}), 2, false),
    ] {
        let server = serving(move |number| match number <= last {
            true => ok(json!({"items": products(number * 4 - 4..number * 4), "meta": envelope})),
            false => Reply::status(404),
        });
        match is_whole {
            true => assert_eq!(count(&server, BY_NUMBER), last * 4),
            false => drop(scan(&site(&server, BY_NUMBER)).fails("http_status")),
        }
    }
}

#[test]
fn a_range_of_rows_is_a_total_and_not_a_cut() {
    let ranged = |range: &'static str| serving(move |_| ok(json!(page(0))).header("Content-Range", range));
    assert_eq!(count(&ranged("0-9/*"), ""), 10);
    scan(&site(&ranged("items 0-9/25"), "")).fails("more_pages");
}

#[test]
fn only_a_walk_that_reached_an_entry_withdraws_it_and_one_reaches_all_daily() {
    let (site, server) = (Site::new(), Server::http());
    let serve = |pinned: Option<usize>, withdrawn: Option<usize>, title: &'static str| {
        server.handle("/p", move |request| {
            let start = number(request, "skip").unwrap_or(0);
            let others = (1..=20).rev().filter(|day| ![pinned, withdrawn].contains(&Some(*day)));
            let item = |day| format!("<item><guid>{day}</guid><title>{day}</title><pubDate>{day} Jan 2024 10:00:00 GMT</pubDate></item>");
            let items: String = pinned.into_iter().chain(others).skip(start).take(5).map(item).collect();
            let link = if start < 15 { format!("<link rel='next' href='?skip={}'/>", start + 5) } else { String::new() };
            Reply::ok(format!("<rss><channel><title>{title}</title>{link}{items}</channel></rss>"))
        });
    };
    serve(Some(10), None, "A");
    let app = Clocked::start(&site, &server.url("/p"), "pages = 'auto'\nwithdraw = true");
    let early = app.scan_after(1);
    assert_eq!((early.scan.stats.removed, early.problems.counts.len()), (0, 0));
    serve(None, Some(3), "B");
    assert_eq!([1, 27 * 3600].map(|seconds| app.scan_after(seconds).scan.stats.removed), [0, 1]);
}
