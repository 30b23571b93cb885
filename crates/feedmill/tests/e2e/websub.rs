//! The WebSub subscriber, against each case that the specification has for one.

mod hub;

use std::time::Duration;

use feedmill_model::Time;
use feedmill_testkit::{Reply, free_port};
use serde_json::{Value, json};

use self::hub::{Asked, Hub};
use crate::app::changes;
use crate::harness::{POSTGRES, eventually, text, wait_for};
use crate::shop::Shop;
use crate::stack::Stack;
use crate::web::{Admin, send};

const TOPIC: &str = "https://show.example/feed?id=7";

fn rss(hub: &str, episodes: usize) -> String {
    let links = format!("<atom:link rel='hub' href='{hub}'/><atom:link rel='self' href='{TOPIC}'/>");
    let items = String::from_iter(
        (0..episodes).map(|no| format!("<item><guid>{no}</guid><title>Part {no}</title></item>")),
    );
    format!(
        "<rss xmlns:atom='http://www.w3.org/2005/Atom'><channel><title>Show</title>{links}{items}</channel></rss>"
    )
}

fn start_on(database: &str) -> Shop {
    let (stack, port) = (Stack::new(), free_port());
    stack.config_on(
        database,
        &format!("[websub]\nlisten = '127.0.0.1:{port}'\nurl = 'http://127.0.0.1:{port}/hooks/'"),
    );
    Shop::on(stack)
}

fn add(app: &Shop, id: &str, mut feed: Value) {
    feed["url"] = feed["url"].as_str().map_or_else(|| app.url(id), str::to_owned).into();
    (feed["id"], feed["every"], feed["max_every"]) = (id.into(), "10m".into(), "6h".into());
    app.ask(json!({"op": "put", "feed": feed}), "scan.finished");
}

/// A daemon with the feed `show`, whose hub has been asked.
fn asking_on(database: &str) -> (Shop, Hub, Asked) {
    let (app, hub) = (start_on(database), Hub::start());
    app.serve("show", rss(&hub.url(), 1));
    add(&app, "show", json!({}));
    let asked = hub.request(0);
    (app, hub, asked)
}

fn episodes(app: &Stack) -> usize {
    changes(&app.messages(), "show").count()
}

fn is_subscribed(app: &Shop) -> bool {
    !app.admin.get("/feeds/show")["subscribed_until"].is_null()
}

#[test]
fn a_verified_subscription_turns_a_notice_of_any_method_into_a_scan_and_relaxes_the_polls() {
    let (app, hub, asked) = asking_on("state.db");
    assert_eq!((asked.mode.as_str(), asked.topic.as_str(), asked.secret.len()), ("subscribe", TOPIC, 32));
    assert!(!Asked { topic: "https://other.example/".into(), ..asked.clone() }.verify("600"));
    assert!(!Asked { mode: "unsubscribe".into(), ..asked.clone() }.verify("600"));
    assert!(
        !Asked { callback: asked.callback.join(&"0".repeat(32)).unwrap(), ..asked.clone() }.verify("600")
    );
    assert!(!is_subscribed(&app));
    assert!(asked.verify("864000") && is_subscribed(&app));

    for (method, count) in ["sha1", "sha256", "sha384", "sha512"].into_iter().zip(2..) {
        app.serve("show", rss(&hub.url(), count));
        assert_eq!(asked.notify(method), 202);
        eventually("the episode arrives", || episodes(&app) == count);
    }
    app.assert_rebuilds("show", 5);
    let view = app.admin.get("/feeds/show");
    let wait = text(&view["due_at"]).parse::<Time>().unwrap().since(Time::now());
    assert!(
        view["relaxed"] == "6h" && wait > Duration::from_secs(7200) && wait <= Duration::from_secs(6 * 3600),
        "{view}"
    );

    // A cache may be behind, so a notice that brings nothing is followed up after `every`.
    assert_eq!(asked.notify("sha1"), 202);
    app.admin.wait_for("show", "/relaxed", Value::Null);
    assert_eq!(
        crate::app::of_type(&app.messages(), "scan.finished")
            .iter()
            .filter(|it| it["outcome"] != "changed")
            .count(),
        0
    );
}

#[test]
fn a_notice_that_is_forged_oversized_or_one_of_a_flood_causes_no_scan() {
    let (app, hub, asked) = asking_on("state.db");
    assert!(asked.verify("600"));
    app.serve("show", rss(&hub.url(), 2));
    let due_at = app.admin.get("/feeds/show")["due_at"].clone();
    let other_secret = Asked { secret: "a guess".into(), ..asked.clone() }.signature("sha256", "body");
    for header in
        [&other_secret, &asked.signature("sha256", "other body"), "X-Hub-Signature: sha256=", "X-Other: 1"]
    {
        assert_eq!(asked.post(&[header], "body"), 202);
    }
    assert_eq!(asked.post(&[&asked.signature("sha1", ""), "Content-Length: 40000000"], ""), 413);
    for path in ["/", "/metrics", "/healthz", "/api/v1/feeds"] {
        assert_eq!(send(asked.callback.authority(), &format!("GET {path}"), &[], b"").status, 404);
    }
    app.settle();
    assert_eq!((app.downloads("show"), &app.admin.get("/feeds/show")["due_at"]), (1, &due_at));

    let started = Time::now();
    (0..300).for_each(|_| assert_eq!(asked.notify("sha256"), 202));
    let allowed = 1 + 5 + 1 + Time::now().since(started).as_secs() as usize / 20;
    assert!(app.downloads("show") <= allowed, "{}", app.downloads("show"));
    // The last of them still has its scan coming.
    app.serve("show", rss(&hub.url(), 3));
    assert_eq!(asked.notify("sha256"), 202);
    eventually("the episode arrives", || episodes(&app) == 3);
}

#[test]
fn a_lease_is_renewed_before_it_ends_and_a_denial_ends_it() {
    let (app, hub, asked) = asking_on("state.db");
    assert!(asked.verify("6"));
    assert_eq!(hub.request(1), asked);
    assert!(asked.verify("600") && is_subscribed(&app));

    assert_eq!(asked.get(&[("hub.mode", "denied"), ("hub.reason", "not for you")]).status, 200);
    assert!(!is_subscribed(&app));
    assert!(text(&app.admin.get("/feeds/show")["websub"]["failure"]["message"]).ends_with("not for you"));
    app.scan("show");
    assert_eq!((&app.admin.get("/feeds/show")["relaxed"], hub.asked().len()), (&Value::Null, 2));
}

#[test]
fn a_hub_is_found_in_the_headers_first_and_in_each_format_and_may_redirect() {
    let (app, hub) = (start_on("state.db"), Hub::start());
    hub.0.reply("/temporary", Reply::redirect(307, "/permanent"));
    hub.0.reply("/permanent", Reply::redirect(308, "/hub"));
    let links = format!("<{}>; rel=\"hub\", </topic>; rel=\"self\"", hub.url());
    let atom = format!(
        "<feed xmlns='http://www.w3.org/2005/Atom'><link rel='hub' href='{}'/><link rel='self' href='{TOPIC}'/><entry><id>1</id></entry></feed>",
        hub.0.url("/temporary")
    );
    let json_feed = json!({"version": "https://jsonfeed.org/version/1.1", "hubs": [{"type": "WebSub", "url": hub.url()}], "items": [{"id": "1"}]});
    for (number, (id, reply, topic)) in [
        ("header", Reply::ok(rss(&hub.0.url("/unused"), 1)).header("Link", &links), app.url("topic")),
        ("table", Reply::ok("id,price\n1,5\n").header("Link", &links), app.url("topic")),
        ("atom", Reply::ok(atom), TOPIC.to_owned()),
        ("json", Reply::ok(json_feed.to_string()), app.url("json")),
    ]
    .into_iter()
    .enumerate()
    {
        app.server.reply(&format!("/{id}"), reply);
        add(&app, id, json!({}));
        assert!(hub.request(number).topic == topic && hub.request(number).verify("600"), "{id}");
    }
    assert!(hub.0.requests_to("/unused").is_empty());
}

#[test]
fn a_feed_is_unsubscribed_when_its_hub_changes_and_when_it_is_removed() {
    let (app, old, first) = asking_on("state.db");
    assert!(first.verify("600"));
    let new = Hub::start();
    app.serve("show", rss(&new.url(), 1));
    app.scan("show");
    let (ending, second) = (old.request(1), new.request(0));
    assert_eq!((ending.mode.as_str(), &ending.callback), ("unsubscribe", &first.callback));
    assert!(second.callback != first.callback && second.secret != first.secret);
    assert!(!is_subscribed(&app) && !first.verify("600") && first.notify("sha1") == 410);
    assert!(second.verify("600") && ending.verify("") && is_subscribed(&app));

    app.admin.call("DELETE", "/feeds/show", "").is(200);
    assert!(new.request(1).mode == "unsubscribe" && new.request(1).verify(""));
    assert!(!new.request(1).verify("") && second.notify("sha1") == 410);
}

#[test]
fn a_feed_with_credentials_is_not_subscribed_and_a_private_hub_is_not_asked() {
    let (app, hub) = (start_on("state.db"), Hub::start());
    app.serve("show", rss(&hub.url(), 1));
    add(&app, "login", json!({"url": app.url("show"), "username": "ann", "password": "hunter2"}));
    add(&app, "token", json!({"url": app.url("show?token=9f86d081884c7d65")}));
    assert!(["login", "token"].iter().all(|id| app.admin.get(&format!("/feeds/{id}"))["websub"].is_null()));

    // Only the feeds' own address is allowed, and the hub is at another one on loopback.
    let stack = Stack::new();
    let port = free_port();
    stack.config(&format!("[websub]\nlisten = '127.0.0.1:{port}'\nurl = 'http://127.0.0.1:{port}'"));
    let mut command = stack.site.command(&["run"]);
    command.env("FEEDMILL_FETCH_ALLOW_NETWORKS", "127.0.0.1/32");
    let admin = Admin::start_as(&stack.site, command);
    let private = std::net::TcpListener::bind("127.0.0.2:0").unwrap();
    let private_url = format!("http://{}/hub", private.local_addr().unwrap());
    hub.0.reply("/inward", Reply::redirect(307, &private_url));
    for (id, url) in [("direct", private_url.clone()), ("redirected", hub.0.url("/inward"))] {
        stack.serve(id, rss(&url, 1));
        stack.put(id);
        stack.scan(id);
        admin.wait_for(id, "/websub/failure/code", "address_refused");
    }
    private.set_nonblocking(true).unwrap();
    assert!(private.accept().is_err() && hub.asked().is_empty());
}

#[test]
fn a_subscription_survives_a_restart_and_works_through_any_node() {
    for database in ["state.db".to_owned(), POSTGRES.create_database()] {
        let (mut app, hub, asked) = asking_on(&database);
        assert!(asked.verify("600"));
        app.admin.daemon.stop();
        let port = free_port();
        let mut command = app.site.command(&["run"]);
        command.env("FEEDMILL_WEBSUB_LISTEN", format!("127.0.0.1:{port}"));
        let _nodes = [Admin::start(&app.site), Admin::start_as(&app.site, command)];
        let mut through_other = asked.clone();
        through_other.callback.set_port(Some(port)).unwrap();
        for (asked, count) in [(&asked, 2), (&through_other, 3)] {
            app.serve("show", rss(&hub.url(), count));
            assert_eq!(asked.notify("sha256"), 202);
            wait_for("the episode arrives", || (episodes(&app) == count).then_some(()));
        }
        // One of the two renews it.
        assert!(through_other.verify("2"));
        assert!(hub.request(1) == asked && asked.verify("600"));
        assert_eq!(hub.asked().len(), 2);
    }
}
