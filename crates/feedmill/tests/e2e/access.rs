//! Who may use the admin server: tokens, their roles, and other websites.

use std::collections::BTreeSet;

use feedmill_testkit::Postgres;
use serde_json::json;

use crate::harness::{POSTGRES, Site, eventually, feed_table, prices, text};
use crate::web::Admin;

const ROLES: [&str; 4] = ["view", "operate", "admin", "upload"];

/// Every route, with the first letters of the roles that may use it. An upload token's feed is the route's.
const ROUTES: [(&str, &str); 34] = [
    ("GET /me", "voau"),
    ("GET /feeds/{id}", "voau"),
    ("GET /feeds/{id}/problems", "voau"),
    ("GET /status", "voa"),
    ("GET /settings", "voa"),
    ("GET /failures", "voa"),
    ("GET /held", "voa"),
    ("GET /selection", "voa"),
    ("POST /selection", "oa"),
    ("GET /feeds/{id}/origins", "voa"),
    ("GET /audit", "voa"),
    ("GET /feeds", "voa"),
    ("GET /feeds/{id}/settings", "voa"),
    ("GET /feeds/{id}/history", "voa"),
    ("GET /feeds/{id}/changes", "voa"),
    ("GET /feeds/{id}/records", "voa"),
    ("GET /feeds/{id}/held", "voa"),
    ("GET /feeds/{id}/export", "voa"),
    ("GET /feeds/{id}/overrides", "voa"),
    ("POST /commands", "oa"),
    ("POST /feeds/{id}/scan", "oa"),
    ("POST /feeds/{id}/pause", "oa"),
    ("POST /feeds/{id}/resume", "oa"),
    ("POST /feeds/{id}/approve", "oa"),
    ("POST /feeds/{id}/reject", "oa"),
    ("POST /feeds/{id}/override", "oa"),
    ("PUT /feeds/{id}/content", "au"),
    ("GET /tokens", "a"),
    ("POST /feeds/{id}/resync", "a"),
    ("POST /feeds/{id}/inspect", "a"),
    ("POST /inspect", "a"),
    ("PUT /feeds/{id}", "a"),
    ("PATCH /feeds/{id}", "a"),
    ("DELETE /feeds/{id}", "a"),
];

pub fn add_token(site: &Site, name: &str, flags: &[&str]) -> String {
    let added = site.ok(&[&["tokens", "add", name], flags].concat()).remove(0);
    assert_eq!(added["name"], name);
    text(&added["token"])
}

fn token_of(site: &Site, role: &str) -> String {
    let feed: &[&str] = if role == "upload" { &["--feed", "shop"] } else { &[] };
    add_token(site, role, &[&["--role", role], feed].concat())
}

#[test]
fn every_route_is_open_to_its_roles_and_no_others() {
    let site = Site::new();
    let admin = Admin::start(&site);
    let served: BTreeSet<_> = admin.get("/me")["routes"].as_array().unwrap().iter().map(text).collect();
    assert_eq!(served, ROUTES.iter().map(|(route, _)| (*route).to_owned()).collect(), "list each route here");

    let request = |route: &str, feed: &str| route.replacen(' ', " /api/v1", 1).replace("{id}", feed);
    for role in ROLES {
        let token = token_of(&site, role);
        for (route, roles) in ROUTES {
            admin.call("PUT", "/feeds/shop", r#"{"url":"http://127.0.0.1:1/f","every":"never"}"#).is(200);
            let answer = admin.send_as(&token, &request(route, "shop"), "");
            if roles.contains(&role[..1]) {
                assert!(matches!(answer.status, 200 | 202 | 400), "{role}, {route}: {answer:?}");
            } else {
                answer.fails(403, "not_allowed");
            }
            if role == "upload" && route.contains("{id}") {
                admin.send_as(&token, &request(route, "other"), "").fails(403, "not_allowed");
            }
        }
        let scraped = admin.send_as(&token, "GET /metrics", "");
        assert_eq!(scraped.status, if role == "upload" { 403 } else { 200 });
    }
    for (route, _) in ROUTES {
        admin.send(&request(route, "shop"), &[], "").fails(401, "not_allowed");
        admin.send_as("fm_wrong", &request(route, "shop"), "").fails(401, "not_allowed");
    }
}

#[test]
fn a_command_needs_the_same_role_as_its_route() {
    let site = Site::new();
    let admin = Admin::start(&site);
    let feed = json!({"id": "shop", "url": "http://127.0.0.1:1/f", "every": "never"});
    admin.call("PUT", "/feeds/shop", &feed.to_string()).is(200);
    let token = token_of(&site, "operate");
    for (command, status) in [
        (json!({"op": "put", "feed": feed}), 403),
        (json!({"op": "patch", "feed": "shop", "set": {}}), 403),
        (json!({"op": "inspect", "feed": feed}), 403),
        (json!({"op": "remove", "feed": "shop"}), 403),
        (json!({"op": "resync", "feed": "shop"}), 403),
        (json!({"op": "window", "id": "w"}), 403),
        (json!({"op": "scan", "url": "http://127.0.0.1:1/f"}), 202),
        (json!({"op": "pause", "feed": "shop", "actor": "somebody else"}), 200),
    ] {
        admin.send_as(&token, "POST /api/v1/commands", &command.to_string()).is(status);
    }
    assert_eq!(admin.get("/audit?feed=shop")["entries"][0]["actor"], "operate");
}

#[test]
fn without_any_token_only_the_probes_and_local_metrics_are_open() {
    let site = Site::new();
    site.config(feed_table("shop", "shop.csv", "every = 'never'"));
    let admin = Admin::start_without_token(&site, site.command(&["run"]));
    admin.daemon.wait_for_log("feedmill tokens add");
    for request in ["GET /api/v1/status", "POST /api/v1/feeds/shop/pause", "GET /api/v1/nothing"] {
        admin.send(request, &[], "").fails(401, "not_allowed");
    }
    for request in ["GET /healthz", "GET /readyz", "GET /", "GET /metrics"] {
        assert_eq!(admin.send(request, &[], "").status, 200, "{request}");
    }
    admin.send("GET /metrics", &["Host: rebound.example"], "").fails(401, "not_allowed");
    assert_eq!(site.status("shop")["paused"], false);
}

#[test]
fn the_token_of_the_config_guards_the_metrics_too() {
    let site = Site::new();
    site.config("[admin]\ntoken = 'open-sesame'");
    let admin = Admin::start_without_token(&site, site.command(&["run"]));
    for request in ["GET /api/v1/status", "GET /metrics", "POST /api/v1/commands", "GET /api/v1/nothing"] {
        admin.send(request, &[], "").fails(401, "not_allowed");
        admin.send_as("open-barley", request, "").fails(401, "not_allowed");
    }
    let headers = ["Authorization: Bearer open-sesame", "Host: pod.example"];
    assert!(!admin.send("GET /api/v1/status", &headers, "").is(200).to_string().contains("open-sesame"));
    let me = admin.send("GET /api/v1/me", &headers, "").is(200);
    assert_eq!((&me["name"], &me["role"]), (&json!("config"), &json!("admin")));
    for request in ["GET /healthz", "GET /readyz", "GET /"] {
        assert_eq!(admin.send(request, &["Host: pod.example"], "").status, 200);
    }
}

#[test]
fn another_website_can_neither_read_nor_trigger() {
    let site = Site::new();
    site.write("shop.csv", prices(1, "1"));
    site.config(feed_table("shop", "shop.csv", ""));
    let admin = Admin::start(&site);
    for header in ["Origin: https://other.example", "Sec-Fetch-Site: cross-site"] {
        for request in ["GET /api/v1/feeds", "GET /metrics", "POST /api/v1/feeds/shop/pause"] {
            let answer =
                admin.send(request, &[header, &format!("Authorization: Bearer {}", admin.token)], "");
            answer.fails(403, "not_allowed");
            assert!(!answer.head.contains("access-control-"));
        }
    }
    assert_eq!(site.status("shop")["paused"], false);
    let page = admin.send("GET /", &["Sec-Fetch-Site: cross-site"], "");
    assert_eq!(page.status, 200, "a link in an alert must open the page");
    assert!(page.head.contains("default-src 'none'") && page.head.contains("frame-ancestors 'none'"));
}

#[test]
fn a_token_works_on_every_node_until_it_is_removed_and_is_never_stored() {
    let (site, database) = (Site::new(), POSTGRES.create_database());
    site.config(format!("database = '{database}'\n[admin]\nlisten = '0.0.0.0:9464'"));
    let nodes = [Admin::start(&site), Admin::start(&site)];
    let added = site.run(&["tokens", "add", "ann", "--role", "view", "-o", "text"]).exits(0);
    let token = text(&added.lines()[0]["token"]);
    assert!(added.stderr.contains(&format!("http://127.0.0.1:9464/#token={token}")), "{added:?}");
    let statuses = || nodes.each_ref().map(|node| node.send_as(&token, "GET /api/v1/status", "").status);
    assert_eq!(statuses(), [200, 200]);
    assert!(!POSTGRES.dump(&database).contains(&token[3..]));
    assert_eq!(nodes[0].get("/tokens")["tokens"], json!(site.ok(&["tokens", "list"])));

    site.run(&["tokens", "add", "ann", "--role", "admin"]).fails("not_allowed");
    for wrong in
        [&["config", "--role", "admin"][..], &["a", "--role", "upload"], &["a", "--role=view", "--feed=f"]]
    {
        site.run(&[&["tokens", "add"], wrong].concat()).fails("bad_command");
    }
    site.ok(&["tokens", "remove", "ann"]);
    eventually("no node takes the token", || statuses() == [401, 401]);
    site.run(&["tokens", "remove", "ann"]).fails("bad_command");
}

#[test]
fn a_monitor_still_gets_the_metrics_while_the_database_is_down() {
    let (site, postgres) = (Site::new(), Postgres::start());
    site.config(format!("database = '{}'", postgres.create_database()));
    let mut admin = Admin::start(&site);
    admin.token = token_of(&site, "view");
    assert_eq!(admin.metric("feedmill_database_up"), Some(1.0));
    postgres.stop();
    eventually("the token cannot be checked", || admin.call("GET", "/me", "").status == 503);
    assert_eq!(admin.metric("feedmill_database_up"), Some(0.0));
}
