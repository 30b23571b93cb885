//! What a feed's state makes of a server's behaviour from one scan to the next.

use std::sync::mpsc;
use std::time::Duration;

use feedmill_model::Time;
use feedmill_store::{Commit, Feed, Scans, Wanted};
use feedmill_testkit::{Gate, Reply, Server};
use serde_json::{Value, json};

use crate::app::of_type;
use crate::harness::{Site, eventually, feed_table, fetch_table, prices, wait_for};

const HOUR: Duration = Duration::from_secs(3600);

/// A site whose feed `f` is the server's `/f`.
struct Polled {
    site: Site,
    server: Server,
}

impl Polled {
    fn new(settings: &str) -> Polled {
        let (site, server) = (Site::new(), Server::http());
        let feed = feed_table("f", &server.url("/f"), settings);
        site.config(format!("database = 'state.db'\n{}{feed}", fetch_table(&server)));
        Polled { site, server }
    }

    /// Scans once, in a new process. Returns the feed's messages.
    fn poll(&self) -> Vec<Value> {
        self.site.run(&["run", "--burst"]).lines()
    }

    /// Scans once with this reply. Returns the outcome, or the code of the failure.
    fn outcome_of(&self, reply: Reply) -> Value {
        self.server.reply("/f", reply);
        self.poll();
        let last = self.site.status("f")["last"].take();
        if last["outcome"] == "failed" { last["failure"]["code"].clone() } else { last["outcome"].clone() }
    }

    /// The validators of the last request.
    fn asked_with(&self) -> String {
        let request = self.server.requests().pop().unwrap();
        ["if-none-match", "if-modified-since"].map(|name| request.header(name).unwrap_or("-")).join(" ")
    }

    /// Reads the stored feed, and may change it, such as to stand in for time that has passed.
    fn stored<T>(&self, change: impl FnOnce(&mut Feed) -> T) -> T {
        self.site.with_store(async |store| {
            let scans = Scans::new(store.join(HOUR).await.unwrap());
            let mut lease = scans.claim(&[1], Wanted::Any).await.unwrap().remove(0).lease().unwrap();
            let result = change(&mut lease.feed);
            scans.commit(vec![Commit::new(lease)], Time::now()).await.unwrap();
            scans.node().leave().await.unwrap();
            result
        })
    }

    /// From the start of the last scan to the next.
    fn wait(&self) -> u64 {
        self.stored(|feed| {
            feed.schedule.due_at.unwrap().since(feed.state.last.as_ref().unwrap().at).as_secs()
        })
    }
}

fn tagged(price: &str, etag: &str) -> Reply {
    Reply::ok(prices(3, price)).header("ETag", etag)
}

#[test]
fn the_body_decides_and_validators_are_kept_only_from_good_scans() {
    let feed = Polled::new("");
    assert_eq!(feed.outcome_of(Reply::status(304)), "unexpected_304");
    assert_eq!(feed.outcome_of(tagged("1", "W/a").header("Last-Modified", "Monday")), "changed");
    assert_eq!(feed.outcome_of(Reply::status(304).header("Last-Modified", "Tuesday")), "not_modified");
    assert_eq!(feed.asked_with(), "W/a Monday");
    assert_eq!(feed.outcome_of(tagged("2", "W/a")), "changed");
    assert_eq!(feed.asked_with(), "W/a Tuesday");
    assert_eq!(feed.outcome_of(tagged("2", "b")), "unchanged");
    assert_eq!(feed.outcome_of(tagged("3", "cut").cut_after(14)), "truncated");
    assert_eq!(
        feed.outcome_of(Reply::ok("<!DOCTYPE html><html></html>").header("ETag", "page")),
        "not_a_feed"
    );
    assert_eq!(feed.outcome_of(Reply::status(304)), "not_modified");
    assert_eq!(feed.asked_with(), "b -");
}

#[test]
fn a_server_stuck_on_304_is_caught_within_about_a_day() {
    let feed = Polled::new("");
    feed.outcome_of(tagged("1", "a"));
    feed.server.handle("/f", |request| match request.header("if-none-match") {
        Some(_) => Reply::status(304),
        None => tagged("2", "a"),
    });
    for (hours, asked_with, changes) in [(21, "a -", 0), (6, "- -", 1), (0, "a -", 0)] {
        feed.stored(|feed| {
            feed.state.cache.as_mut().map(|cache| cache.downloaded_at = cache.downloaded_at - hours * HOUR)
        });
        assert_eq!(
            (of_type(&feed.poll(), "changes").len(), feed.asked_with().as_str()),
            (changes, asked_with)
        );
    }
}

#[test]
fn a_move_is_adopted_once_it_repeats_with_a_good_feed_and_dropped_when_it_fails() {
    let (feed, elsewhere) = (Polled::new("password = 'secret'"), Server::http());
    let target = elsewhere.url("/new").replace("127.0.0.1", "localhost");
    let moves = |polls| (0..polls).flat_map(|_| of_type(&feed.poll(), "feed.moved")).collect::<Vec<_>>();
    feed.server.reply("/f", Reply::redirect(301, &target));
    elsewhere.put("/new", "<!DOCTYPE html><html>Domain for sale</html>");
    assert_eq!(moves(3).len(), 0);
    elsewhere.put("/new", prices(3, "1"));
    assert_eq!(moves(2).len(), 0);
    let moved = moves(3);
    assert_eq!((moved.len(), &moved[0]["url"], &moved[0]["cause"]), (1, &json!(target), &json!("redirect")));
    assert_eq!(
        (feed.server.requests().len(), feed.stored(|feed| feed.host.clone())),
        (6, "localhost".into())
    );
    assert!(elsewhere.requests().iter().all(|request| request.header("authorization").is_none()));

    elsewhere.reply("/new", Reply::status(404));
    feed.server.put("/f", prices(3, "1"));
    let messages: Vec<_> = (0..4).flat_map(|_| feed.poll()).map(|message| message["type"].clone()).collect();
    assert_eq!(messages, ["scan.failed", "feed.recovered"]);
    assert_eq!(feed.stored(|feed| (feed.state.moved.take(), feed.host.clone())), (None, "127.0.0.1".into()));
}

#[test]
fn only_a_repeated_410_pauses_a_feed_and_it_keeps_its_records() {
    let feed = Polled::new("");
    let mut types = Vec::new();
    for status in [200, 410, 410, 200, 410, 410, 410, 410] {
        feed.server.reply("/f", Reply::status(status).body(prices(3, "1")));
        types.extend(feed.poll().into_iter().map(|message| message["type"].clone()));
    }
    assert_eq!(types[types.len() - 4..], ["scan.failed", "feed.recovered", "scan.failed", "feed.gone"]);
    assert_eq!((feed.server.requests().len(), feed.site.export("f").len()), (7, 3));
    feed.site.ok(&["feeds", "resume", "f"]);
    assert_eq!(feed.outcome_of(Reply::ok(prices(3, "1"))), "unchanged");
}

#[test]
fn failures_back_off_and_retry_after_is_heeded_up_to_a_cap() {
    let feed = Polled::new("every = '5m'");
    let busy = |seconds| Reply::status(503).header("Retry-After", seconds);
    for (reply, seconds) in [
        (Reply::raw(""), 45..90),
        (Reply::raw(""), 90..150),
        (busy("1800"), 1800..2010),
        (busy("999999999"), 3600..3990),
        (tagged("1", "a"), 150..301),
    ] {
        feed.outcome_of(reply);
        assert!(seconds.contains(&feed.wait()), "{} is not in {seconds:?}", feed.wait());
    }
}

#[test]
fn a_quiet_feed_relaxes_and_tightens_when_it_changes() {
    let feed = Polled::new("every = '10m'\nmax_every = '6h'");
    feed.outcome_of(tagged("1", "a"));
    feed.stored(|feed| feed.state.changed_at = Some(Time::now() - 1000 * HOUR));
    feed.outcome_of(Reply::status(304));
    assert!((3 * 3600..=6 * 3600).contains(&feed.wait()));
    feed.outcome_of(tagged("2", "b"));
    assert!(feed.wait() <= 600);
}

#[test]
fn a_429_pauses_its_host_and_a_503_only_its_feed() {
    for (status, neighbour_goes_on) in [(429, false), (503, true)] {
        let (site, server) = (Site::new(), Server::http());
        server.reply("/busy", Reply::status(status).header("Retry-After", "3000"));
        let (neighbour, other) =
            (server.url("/neighbour"), server.url("/other").replace("127.0.0.1", "localhost"));
        let feeds = [("busy", server.url("/busy")), ("neighbour", neighbour), ("other", other)];
        ["/neighbour", "/other"].iter().for_each(|path| server.put(path, prices(3, "1")));
        let feeds = feeds.map(|(id, url)| feed_table(id, &url, "every = '1s'")).concat();
        site.config(format!("{}per_host = 1\n{feeds}", fetch_table(&server)));
        let daemon = site.daemon();
        daemon.wait_for_log("scan failed");
        let requests = |path| server.requests_to(path).len();
        let (neighbour, other) = (requests("/neighbour"), requests("/other"));
        eventually("the other host is polled", || requests("/other") >= other + 4);
        if neighbour_goes_on {
            eventually("the neighbour is polled", || requests("/neighbour") > neighbour);
        }
        assert_eq!((requests("/busy"), requests("/neighbour") > neighbour), (1, neighbour_goes_on));
    }
}

#[test]
fn a_scan_that_outlasts_its_interval_is_not_started_again_and_delays_no_other() {
    let (site, server) = (Site::new(), Server::http());
    server.reply("/slow", Reply::ok(prices(50_000, "1")).stall_after(200_000));
    // Each download of the quick feed waits at a gate, so that its due time can be read during the scan. Each has a
    // new validator, so that the due time is stored at once.
    let (sender, downloads) = mpsc::channel();
    server.handle("/quick", move |_| {
        let gate = Gate::default();
        let _ = sender.send((Time::now(), gate.clone()));
        tagged("1", &fastrand::u64(..).to_string()).after(&gate)
    });
    let feeds = ["slow", "quick"].map(|id| feed_table(id, &server.url(&format!("/{id}")), "every = '1s'"));
    site.config(format!("database = 'state.db'\n{}{}", fetch_table(&server), feeds.concat()));
    let _daemons = [site.daemon(), site.daemon()];
    let mut last_due = Time(0);
    for _ in 0..5 {
        let (requested_at, gate) = wait_for("the quick feed is polled", || downloads.try_recv().ok());
        let due = site.with_store(async |store| {
            store.feeds().find("quick").await.unwrap().unwrap().schedule.due_at.unwrap()
        });
        assert!(requested_at >= due, "a scan started before it was due");
        assert!(
            due.since(last_due) >= Duration::from_millis(500),
            "{due:?} follows {last_due:?} too closely"
        );
        last_due = due;
        gate.open();
    }
    assert_eq!(server.requests_to("/slow").len(), 1);
}

#[test]
fn a_publisher_relaxes_the_interval_only_within_max_every() {
    let show =
        |tags: &str| Reply::ok(format!("<rss><channel>{tags}<item><guid>a</guid></item></channel></rss>"));
    let both = "every = '10m'\nmax_every = '6h'";
    for (settings, reply, minutes) in [
        (both, show(""), None),
        (both, show("<ttl>60</ttl>"), Some(60)),
        (both, show("<ttl>100000</ttl>"), Some(360)),
        (both, show("").header("Cache-Control", "public, max-age=7200"), Some(120)),
        (both, show("").header("Cache-Control", "no-cache, max-age=7200"), None),
        (both, show("<itunes:complete>Yes</itunes:complete>"), Some(360)),
        ("every = '10m'", show("<ttl>60</ttl>"), None),
    ] {
        let feed = Polled::new(settings);
        assert_eq!(feed.outcome_of(reply), "changed");
        assert_eq!(feed.stored(|feed| feed.state.relaxed).map(|span| span.0.as_secs() / 60), minutes);
    }
}
