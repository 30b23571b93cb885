//! Feeds with pages, against servers that behave as each API's own documentation says.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use feedmill_testkit::{Received, Reply, Server};
use serde_json::{Value, json};

use crate::harness::{Ran, Site, feed_table, fetch_table};
use crate::workers::root;

pub fn products(ids: impl IntoIterator<Item = usize>) -> Vec<Value> {
    ids.into_iter()
        .map(|id| json!({"id": id, "sku": format!("S{id}"), "title": format!("Item {id}"), "price": "9.90"}))
        .collect()
}

/// The products from `start` on, of 25 in all and 10 on a page.
pub fn page(start: usize) -> Vec<Value> {
    products(start..25.min(start + 10))
}

pub fn number(request: &Received, name: &str) -> Option<usize> {
    request.param(name)?.parse().ok()
}

pub fn ok(body: Value) -> Reply {
    Reply::ok(body.to_string())
}

/// A site whose feed `shop` has these settings, and is at `/p` of the server.
pub fn site(server: &Server, settings: &str) -> Site {
    let site = Site::new();
    site.config(fetch_table(server) + &feed_table("shop", &server.url("/p"), settings));
    site
}

pub fn scan(site: &Site) -> Ran {
    site.run(&["scan", "shop"])
}

/// Scans the `[[feeds]]` block with this id from the docs, with its shop moved to `server`.
pub fn scan_documented(id: &str, origin: &str, config: &str, variables: &[(&str, &str)]) -> Ran {
    let docs = std::fs::read_to_string(root("docs/sources.md")).unwrap();
    let block = docs.split("```").find(|block| block.contains(&format!("id = \"{id}\""))).unwrap();
    let block = block.trim_start_matches("toml").replace("https://shop.example", origin);
    let site = Site::new();
    site.config(format!("{config}{}", block.replace("sftp://drop.example/", origin)));
    Ran::of(site.command(&["scan", id]).envs(variables.iter().copied()))
}

#[track_caller]
fn assert_reads_documented(id: &str, server: &Server, requests: usize) {
    let ran = scan_documented(
        id,
        &server.url(""),
        &fetch_table(server),
        &[("SHOP_TOKEN", "t0ken"), ("SHOP_KEY", "k")],
    )
    .exits(0);
    assert_eq!((ran.lines().len(), server.requests().len()), (25, requests), "{}", ran.stderr);
    assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
}

/// An endpoint that takes client credentials only in the form, as the docs of Shopify and Shopware have it.
fn issue_tokens(server: &Server, path: &str) {
    server.handle(path, |request| match request.posted.as_deref() {
        Some("grant_type=client_credentials&client_id=k&client_secret=t0ken") => {
            ok(json!({"access_token": "gr4nted", "scope": "read_products", "expires_in": 86399}))
        }
        _ => Reply::status(400),
    });
}

#[test]
fn shopify_rest_is_followed_by_its_link_header() {
    let server = Server::http();
    issue_tokens(&server, "/admin/oauth/access_token");
    let path = "/admin/api/2026-10/products.json";
    server.handle(path, move |request| {
        let start = number(request, "page_info").unwrap_or(0);
        if request.header("x-shopify-access-token") != Some("gr4nted")
            || request.header("authorization").is_some()
            || start > 0 && request.param("status").is_some()
        {
            return Reply::status(400);
        }
        let link = |start: usize, rel: &str| {
            format!("<{path}?limit=250&fields=id,title&page_info={start}>; rel=\"{rel}\"")
        };
        let links = [
            (start > 0).then(|| link(start - 10, "previous")),
            (start < 20).then(|| link(start + 10, "next")),
        ];
        ok(json!({"products": page(start)}))
            .header("Link", &links.into_iter().flatten().collect::<Vec<_>>().join(", "))
    });
    assert_reads_documented("shopify", &server, 2 + 3);
}

fn graphql(server: &Server, path: &str, fault: impl Fn(usize) -> Option<Value> + Send + Sync + 'static) {
    server.handle(path, move |request| {
        let body: Value = serde_json::from_str(request.posted.as_ref().unwrap()).unwrap();
        assert_eq!(request.header("content-type"), Some("application/json"));
        let after = &body["variables"]["after"];
        let start = after.as_str().map_or(0, |cursor| cursor[1..].parse().unwrap());
        let info = json!({"hasNextPage": start < 20, "endCursor": format!("/{}", start + 10)});
        ok(fault(start)
            .unwrap_or(json!({"data": {"productVariants": {"nodes": page(start), "pageInfo": info}}})))
    });
}

#[test]
fn shopify_graphql_is_followed_by_its_cursor_and_waits_when_throttled() {
    let message = json!({"message": "Throttled"});
    for error in [json!({"message": "Slow down", "extensions": {"code": "THROTTLED"}}), message] {
        let (server, asked) = (Server::http(), AtomicUsize::new(0));
        issue_tokens(&server, "/admin/oauth/access_token");
        graphql(&server, "/admin/api/2026-10/graphql.json", move |_| {
            (asked.fetch_add(1, Relaxed) == 1).then(|| json!({"errors": [error]}))
        });
        assert_reads_documented("shopify-graphql", &server, 2 + 4);
        assert_eq!(server.requests()[5].header("x-shopify-access-token"), Some("gr4nted"));
    }
}

#[test]
fn shopware_is_searched_page_by_page() {
    let server = Server::http();
    issue_tokens(&server, "/api/oauth/token");
    server.handle("/api/search/product", |request| {
        let body: Value = serde_json::from_str(request.posted.as_ref().unwrap()).unwrap();
        // Without that `Accept`, the reply would be in the form of JSON:API.
        if [request.header("authorization"), request.header("accept")]
            != [Some("Bearer gr4nted"), Some("application/json")]
        {
            return Reply::status(401);
        }
        let data = page(body["page"].as_u64().unwrap() as usize * 10 - 10);
        let total = if body["total-count-mode"] == 1 { 25 } else { data.len() };
        ok(json!({"total": total, "data": data, "aggregations": []}))
    });
    assert_reads_documented("shopware", &server, 2 + 3);
}

#[test]
fn an_odata_catalogue_in_atom_is_a_full_feed() {
    let server = Server::http();
    let serve = |count: usize, last_price: u32| {
        server.handle("/p", move |request| {
            let start = number(request, "skip").unwrap_or(0);
            let entry = |id| {
                let price = if id == 12 { last_price } else { 5 };
                format!(
                    "<entry><id>https://shop.example/Products({id})</id><title/><content type='application/xml'><m:properties>\
                     <d:ProductID>{id}</d:ProductID><d:UnitPrice>{price}</d:UnitPrice></m:properties></content></entry>"
                )
            };
            let entries: String = (start..count.min(start + 5)).map(entry).collect();
            let next = if start < 10 { format!("<link rel='next' href='?skip={}'/>", start + 5) } else { String::new() };
            let odata = "http://schemas.microsoft.com/ado/2007/08/dataservices";
            Reply::ok(format!(
                "<feed xmlns='http://www.w3.org/2005/Atom' xmlns:d='{odata}' xmlns:m='{odata}/metadata'>{entries}{next}</feed>"
            ))
        });
    };
    let site = site(&server, "");
    serve(15, 5);
    assert_eq!(scan(&site).exits(0).lines().len(), 15);
    serve(14, 6);
    let changes = scan(&site).exits(0).lines();
    assert_eq!(Vec::from_iter(changes.iter().map(|change| &change["op"])), ["updated", "removed"]);
}

#[test]
fn graphql_errors_are_never_the_last_page() {
    let settings = "body = { variables = { after = '{cursor}' } }\npages = { cursor = 'data/productVariants/pageInfo/endCursor' }";
    let errors = json!([{"message": "Internal error"}]);
    let long: Vec<_> = products(100..600);
    for reply in
        [json!({"errors": errors}), json!({"data": {"productVariants": {"nodes": long}}, "errors": errors})]
    {
        let server = Server::http();
        graphql(&server, "/p", move |start| (start == 10).then(|| reply.clone()));
        assert!(scan(&site(&server, settings)).fails("not_a_feed").stderr.contains("at: page 2"));
    }
}

#[test]
fn woocommerce_is_counted_up_to_its_total() {
    let server = Server::http();
    server.handle("/wp-json/wc/v3/products", |request| match number(request, "page").unwrap_or(1) {
        _ if request.header("authorization").is_none() => Reply::status(401),
        number @ 1..=3 => ok(page(number * 10 - 10).into()).header("X-WP-Total", "25"),
        _ => Reply::status(400),
    });
    assert_reads_documented("woocommerce", &server, 3);
}

fn magento(server: &Server, path: &str) {
    server.handle(path, |request| {
        let number = number(request, "searchCriteria%5BcurrentPage%5D").unwrap_or(1);
        ok(json!({"items": page(number.clamp(1, 3) * 10 - 10), "search_criteria": {"current_page": number}, "total_count": 25}))
    });
}

#[test]
fn magento_ends_at_its_total_or_where_it_repeats_its_last_page() {
    let server = Server::http();
    magento(&server, "/rest/V1/products");
    assert_reads_documented("magento", &server, 3);
    magento(&server, "/p");
    let ran = scan(&site(&server, "pages = { param = 'searchCriteria[currentPage]' }")).exits(0);
    assert!(ran.lines().len() == 25 && !ran.stderr.contains("warning"), "{ran:?}");
}

#[test]
fn the_suggested_setting_reads_every_page() {
    type Body = fn(usize, Option<String>) -> String;
    let bodies: [Body; 5] = [
        |start, next| json!({"value": page(start), "@odata.nextLink": next}).to_string(),
        |start, next| {
            json!({"data": page(start), "meta": {"pagination": {"links": {"next": next}}}}).to_string()
        },
        |start, next| {
            json!({"links": {"next": next.map(|href| json!({"href": href}))}, "data": page(start)})
                .to_string()
        },
        |start, next| {
            let items: String = (start..25.min(start + 10))
                .map(|id| format!("<entry><id>{id}</id><title>T</title></entry>"))
                .collect();
            let link =
                next.map(|next| format!("<link rel='prev-archive' href='{next}'/>")).unwrap_or_default();
            format!(
                "<feed xmlns='http://www.w3.org/2005/Atom'><title>F</title><link rel='self' href='/p'/>{link}{items}</feed>"
            )
        },
        |start, next| {
            json!({"version": "https://jsonfeed.org/version/1.1", "next_url": next, "items": page(start)})
                .to_string()
        },
    ];
    let server = Server::http();
    let check = || {
        let problems = site(&server, "").ok(&["inspect", "shop"])[0]["problems"]["samples"].clone();
        let setting = problems[0]["hint"].as_str().unwrap().split('`').nth(1).unwrap().to_owned();
        assert_eq!(scan(&site(&server, &setting)).exits(0).lines().len(), 25, "{setting}");
    };
    for body in bodies {
        server.handle("/p", move |request| {
            let start = number(request, "skip").unwrap_or(0);
            Reply::ok(body(start, (start < 20).then(|| format!("?skip={}", start + 10))))
        });
        check();
    }
    magento(&server, "/p");
    check();
}

#[test]
fn a_walk_that_is_not_whole_fails_and_changes_nothing() {
    let server = Server::http();
    let serve = |second: Reply| {
        server.handle("/p", move |request| match number(request, "n") {
            Some(2) => second.clone(),
            _ => ok(json!({"items": page(0), "paging": {"next": "?n=2"}, "total": 20})),
        });
    };
    let last = |ids| ok(json!({"items": products(ids), "total": 20}));
    let site =
        site(&server, "pages = { next = 'paging/next', total = 'total' }\nmax_pages = 3\nmax_size = 5000");
    serve(last(10..20));
    assert_eq!(scan(&site).exits(0).lines().len(), 20);
    let linking = |next: &str| ok(json!({"items": page(10), "paging": {"next": next}, "total": 20}));
    for (second, code) in [
        (Reply::status(404), "http_status"),
        (Reply::status(429).header("Retry-After", "86400"), "rate_limited"),
        (last(10..20).cut_after(100), "truncated"),
        (last(10..15), "truncated"),
        (last(10..100), "too_large"),
        (Reply::ok("<html><body>Log in</body></html>"), "not_a_feed"),
        (linking("?n=2"), "redirect"),
        (linking("file:///etc/hostname"), "redirect"),
    ] {
        serve(second);
        scan(&site).fails(code);
    }
    server.handle("/p", |request| {
        let next = number(request, "n").unwrap_or(0) + 1;
        ok(json!({"items": products(next..next + 1), "paging": {"next": format!("?n={next}")}, "total": 20}))
    });
    assert!(scan(&site).fails("too_large").stderr.contains("max_pages"));
    serve(last(10..20));
    assert_eq!(scan(&site).exits(0).stdout, "");
}

#[test]
fn a_walk_resumes_at_the_page_that_said_to_wait() {
    let (server, asked) = (Server::http(), AtomicUsize::new(0));
    server.handle("/p", move |request| match asked.fetch_add(1, Relaxed) {
        1 => Reply::status(429).header("Retry-After", "0"),
        3 => Reply::status(503).header("Retry-After", "0"),
        _ => ok(page(number(request, "offset").unwrap()).into()),
    });
    assert_eq!(
        scan(&site(&server, "pages = { param = 'offset', start = 0, step = 10 }")).exits(0).lines().len(),
        25
    );
    let offsets: Vec<_> =
        server.requests().iter().map(|request| number(request, "offset").unwrap()).collect();
    assert_eq!(offsets, [0, 10, 10, 20, 20, 30]);
}

#[test]
fn a_rolling_feed_is_walked_only_until_a_page_has_nothing_new() {
    let server = Server::http();
    let serve = |count: usize| {
        server.handle("/p", move |request| {
            let (start, tag) = (number(request, "skip").unwrap_or(0), format!("\"{count}\""));
            if request.header("if-none-match") == Some(&tag) {
                return Reply::status(304);
            }
            let items: String = (0..count).rev().skip(start).take(10).map(|id| format!("<item><guid>{id}</guid><title>{id}</title></item>")).collect();
            let link = if start + 10 < count { format!("<atom:link rel='next' href='?skip={}'/>", start + 10) } else { String::new() };
            let rss = format!("<rss xmlns:atom='http://www.w3.org/2005/Atom'><channel><title>Show</title>{link}{items}</channel></rss>");
            Reply::ok(rss).header("ETag", &tag)
        });
    };
    let site = site(&server, "pages = 'auto'");
    for (count, added, requests) in [(60, 60, 6), (60, 0, 1), (60, 0, 1), (61, 1, 2), (76, 15, 3)] {
        serve(count);
        let before = server.requests().len();
        assert_eq!(
            (scan(&site).exits(0).lines().len(), server.requests().len() - before),
            (added, requests),
            "{count}"
        );
    }
}

#[test]
fn a_sitemap_index_is_read_as_its_sitemaps() {
    let (server, other) = (Server::http(), Server::http());
    let entries = |tag: &str, urls: &[String]| {
        urls.iter().map(|url| format!("<{tag}><loc>{url}</loc></{tag}>")).collect::<String>()
    };
    let sitemap = |names: [&str; 2]| {
        format!(
            "<urlset>{}</urlset>",
            entries("url", &names.map(|name| format!("https://shop.example/{name}")))
        )
    };
    server.put("/a.xml", sitemap(["a", "b"]));
    other.put("/b.xml", sitemap(["c", "d"]));
    let index = entries("sitemap", &[server.url("/a.xml"), other.url("/b.xml")]);
    server.put("/p", format!("<?xml version='1.0'?>\n<sitemapindex xmlns='http://www.sitemaps.org/schemas/sitemap/0.9'>{index}</sitemapindex>"));
    let site = site(&server, "pages = 'auto'\nheaders = { X-Key = 'hush' }");
    assert_eq!(scan(&site).exits(0).lines().len(), 4);
    assert_eq!(scan(&site).exits(0).stdout, "");
    assert_eq!(
        (server.requests()[1].header("x-key"), other.requests()[0].header("x-key")),
        (Some("hush"), None)
    );
}

#[test]
fn a_mistake_in_pages_is_caught_by_check() {
    let server = Server::http();
    for settings in [
        "pages = 'all'",
        "pages = { cursor = 'next' }",
        "pages = { next = 'a', param = 'page' }",
        "pages = { param = 'page', step = 0 }",
        "pages = { parm = 'page' }",
        "body = { after = '{cursor}' }",
    ] {
        site(&server, settings).run(&["check"]).fails("bad_setting");
    }
}

/// A shop that inserts and deletes products between any two requests, and fails now and then.
struct BusyShop {
    rng: Rng,
    ids: BTreeSet<usize>,
    /// The products that have existed all the time since the scan began.
    throughout: BTreeSet<usize>,
    is_busy: bool,
}

impl BusyShop {
    fn reply(&mut self, number: usize) -> Reply {
        if self.is_busy && self.rng.u8(..40) == 0 {
            return Reply::status(500);
        }
        match self.rng.u8(..8).max(if self.is_busy { 0 } else { 8 }) {
            0 => drop(self.ids.insert(self.rng.usize(..100_000))),
            1 => {
                let id = *self.ids.iter().nth(self.rng.usize(..self.ids.len())).unwrap();
                self.ids.remove(&id);
                self.throughout.remove(&id);
            }
            _ => {}
        }
        ok(json!({"products": products(self.ids.iter().copied().skip(number * 10 - 10).take(10))}))
    }
}

#[test]
fn no_product_that_exists_throughout_is_removed_however_the_pages_shift() {
    let (server, mut rng) = (Server::http(), Rng::with_seed(16));
    let ids = (0..60).map(|_| rng.usize(..100_000)).collect();
    let shop = Arc::new(Mutex::new(BusyShop { rng, ids, throughout: BTreeSet::new(), is_busy: true }));
    let served = Arc::clone(&shop);
    server.handle("/p", move |request| served.lock().unwrap().reply(number(request, "page").unwrap()));
    let site = site(&server, "pages = { param = 'page' }\nkey = 'id'\nmax_removed = '100%'");
    let (mut app, mut failures, mut removals) = (BTreeSet::new(), 0, 0);
    for round in 0..=60 {
        {
            let shop = &mut *shop.lock().unwrap();
            (shop.throughout, shop.is_busy) = (shop.ids.clone(), round < 60);
        }
        let ran = scan(&site);
        failures += usize::from(ran.code == Some(2));
        assert!(
            ran.code == Some(0) || ran.stdout.is_empty() && ran.stderr.contains("answered 500"),
            "{ran:?}"
        );
        for change in ran.lines() {
            let id: usize = change["key"].as_str().unwrap().parse().unwrap();
            match change["op"].as_str().unwrap() {
                "added" => assert!(app.insert(id)),
                "removed" => assert!(
                    app.remove(&id) && !shop.lock().unwrap().throughout.contains(&id),
                    "round {round}"
                ),
                _ => panic!("{change}"),
            }
            removals += usize::from(change["op"] == "removed");
        }
    }
    assert_eq!(app, shop.lock().unwrap().ids);
    assert!(failures > 5 && removals > 20, "{failures} failures and {removals} removals");
}
