//! A podcast app's way from an OPML import to notifications, and its notices about feeds.

use feedmill_testkit::Reply;
use serde_json::json;

use crate::app::of_type;
use crate::harness::{POSTGRES, Ran, eventually, fetch_table, sink_table};
use crate::shop::values;
use crate::stack::Stack;
use crate::workers::{APP_DATABASE, Example, assert_healthy, python};

/// Each number is an episode. Their dates are in the future, so that none is too old to be news.
fn show(host: &str, episodes: &[u8]) -> String {
    let item = |no: &u8| {
        let file = format!("<enclosure url='https://{host}.example/{no}.mp3' type='audio/mpeg'/>");
        format!(
            "<item><guid>{host}-{no}</guid><title>Part {no}</title><pubDate>2099-01-0{no}</pubDate>{file}</item>"
        )
    };
    format!(
        "<rss><channel><title>Show</title>{}</channel></rss>",
        episodes.iter().map(item).collect::<String>()
    )
}

#[test]
fn the_example_worker_notifies_of_new_episodes_only() {
    let (stack, example) = (Stack::new(), Example::podcasts());
    stack.config(&format!("{}\n[profiles.podcast]\nwithdraw = true", example.sink));
    let (_daemon, mut worker) = (stack.site.daemon(), example.start(&stack));
    stack
        .site
        .write("shows.opml", format!("<opml><body><outline xmlUrl='{}'/></body></opml>", stack.url("a")));
    stack.site.ok(&["feeds", "import", "shows.opml", "--profile", "podcast"]);
    let read = "import json, sqlite3, sys
db = sqlite3.connect(sys.argv[1], 30)
print(json.dumps([[key for key, in db.execute(f'SELECT key FROM {rows} ORDER BY key')]
    for rows in ('listed_episodes', 'notifications')]))";
    for (body, rows) in [
        (show("a", &[2, 1]), json!([["a-1", "a-2"], []])),
        (show("b", &[3, 2, 1]), json!([["a-1", "a-2", "b-3"], ["b-3"]])),
        (show("b", &[3, 1]), json!([["a-1", "b-3"], ["b-3"]])),
        (show("b", &[3, 2, 1]), json!([["a-1", "b-2", "b-3"], ["b-3"]])),
    ] {
        stack.serve("a", body);
        stack.send(json!({"op": "scan", "url": stack.url("a")}));
        eventually("the tables have the episodes", || {
            assert_healthy(&mut worker);
            Ran::of(python(&["-Sc", read]).arg(stack.site.path(APP_DATABASE))).exits(0).lines()
                == [rows.clone()]
        });
    }
}

#[test]
fn a_notice_scans_every_feed_with_its_url_or_adopted_move() {
    for database in ["state.db".to_owned(), POSTGRES.create_database()] {
        let stack = Stack::new();
        let (fetch, sink) = (fetch_table(&stack.server), sink_table(&stack.redis));
        stack.site.config(format!("database = '{database}'\n[defaults]\nevery = 'never'\n{fetch}{sink}"));
        let _daemon = stack.site.daemon();
        let scanned = |url: String, feeds: &[&str]| {
            let request = json!([url, stack.messages().len()]);
            stack.send(json!({"op": "scan", "url": url, "request": request}));
            for feed in feeds {
                stack.expect(json!({"type": "scan.finished", "feed": feed, "request": request}));
            }
            stack.settle();
            let answers = stack.messages().into_iter().filter(|message| message["request"] == request);
            let rejected = answers.inspect(|it| {
                assert!(it["code"] == "unknown_feed" || feeds.contains(&it["feed"].as_str().unwrap()))
            });
            assert_eq!(
                rejected.filter(|it| it["type"] == "command.rejected").count(),
                usize::from(feeds.is_empty())
            );
        };
        for feed in ["a", "b", "new"] {
            stack.serve(feed, show("a", &[1]));
        }
        stack.put("a");
        stack.put("b");
        stack.send(json!({"op": "put", "feed": {"id": "twin", "url": stack.url("a")}}));
        scanned(stack.url("a").replace("http:", "HTTPS:") + "#top", &["a", "twin"]);
        scanned(stack.url("new"), &[]);

        stack.server.reply("/b", Reply::redirect(301, &stack.url("new")));
        (0..3).for_each(|_| drop(stack.scan("b")));
        scanned(stack.url("new"), &["b"]);
        scanned(stack.url("b"), &["b"]);
        stack.send(json!({"op": "patch", "feed": "twin", "set": {"url": stack.url("b")}}));
        scanned(stack.url("a"), &["a"]);

        let rejected = || of_type(&stack.messages(), "command.rejected").len();
        let before = rejected();
        stack.send(json!({"op": "scan", "url": stack.url("unknown")}));
        stack.settle();
        assert_eq!((rejected(), stack.downloads("unknown")), (before + 1, 0));
    }
}

/// A show that says `more` about itself.
fn show_with(more: &str, episodes: &[u8]) -> String {
    let namespaces = "xmlns:atom='http://www.w3.org/2005/Atom' xmlns:podcast='https://podcastindex.org/namespace/1.0' \
                      xmlns:itunes='http://www.itunes.com/dtds/podcast-1.0.dtd'";
    show("a", episodes).replacen("<rss><channel>", &format!("<rss {namespaces}><channel>{more}"), 1)
}

const GUID: &str = "<podcast:guid>917393e3-1b1e-5cef-ace4-edaa54e1f810</podcast:guid>";

#[test]
fn one_show_under_two_addresses_is_named_and_found_by_its_self_link() {
    for database in ["state.db".to_owned(), POSTGRES.create_database()] {
        let stack = Stack::new();
        stack.config_on(&database, "");
        let _daemon = stack.site.daemon();
        let named = |kind: &str| {
            stack.settle();
            let duplicates =
                of_type(&stack.messages(), kind).into_iter().filter(|it| !it["duplicate_of"].is_null());
            Vec::from_iter(duplicates.map(|message| values(&message, &["feed", "duplicate_of"])))
        };
        for feed in ["a", "b"] {
            stack.serve(feed, show_with(GUID, &[1]));
            stack.send(json!({"op": "put", "feed": {"id": feed, "url": stack.url(feed), "baseline": true}}));
        }
        stack.ask(json!({"op": "window", "id": "both"}), "window.finished");
        let [pair] = &named("feed.updated")[..] else { panic!("{:?}", named("feed.updated")) };
        let (second, first) = pair.split_once(' ').unwrap();
        for (feed, more) in [(first, "<language>en</language>"), (second, "<language>de</language>")] {
            stack.serve(feed, show_with(&format!("{GUID}{more}"), &[1]));
            stack.scan(feed);
        }
        assert_eq!(named("feed.updated"), [pair.as_str(); 2]);

        let moved = format!("<itunes:new-feed-url>{}</itunes:new-feed-url>", stack.url("a"));
        let own = "<podcast:guid>TODO</podcast:guid><atom:link rel='self' href='https://c.example/feed'/>";
        stack.serve("c", show_with(&format!("{own}{moved}"), &[1]));
        stack.server.reply("/d", Reply::redirect(301, &stack.url("c")));
        for feed in ["c", "d", "d", "d"] {
            stack.put(feed);
            stack.scan(feed);
        }
        assert_eq!(named("feed.moved"), ["c a", "d a", "d c"]);
        assert_eq!(named("feed.updated").len(), 2);
        stack.send(json!({"op": "scan", "url": "http://C.example/feed", "request": "self"}));
        stack.expect(json!({"type": "scan.finished", "feed": "c", "request": "self"}));
    }
}

#[test]
fn the_example_worker_notifies_once_of_a_show_under_two_addresses() {
    let (stack, example) = (Stack::new(), Example::podcasts());
    stack.config(&example.sink);
    let (_daemon, mut worker) = (stack.site.daemon(), example.start(&stack));
    let read = "import json, sqlite3, sys
db = sqlite3.connect(sys.argv[1], 30)
print(json.dumps([db.execute('SELECT COUNT(*) FROM episodes').fetchone()[0],
    db.execute('SELECT show, key FROM notifications ORDER BY key').fetchall()]))";
    for (feed, episodes, rows) in [
        ("old", &[1][..], json!([1, []])),
        ("new", &[1], json!([2, []])),
        ("new", &[2, 1], json!([3, [["old", "a-2"]]])),
        ("old", &[3, 2, 1], json!([5, [["old", "a-2"], ["old", "a-3"]]])),
        ("new", &[3, 2, 1], json!([6, [["old", "a-2"], ["old", "a-3"]]])),
    ] {
        stack.serve(feed, show_with(GUID, episodes));
        stack.put(feed);
        stack.send(json!({"op": "scan", "feed": feed}));
        eventually("the tables have the episodes", || {
            assert_healthy(&mut worker);
            Ran::of(python(&["-Sc", read]).arg(stack.site.path(APP_DATABASE))).exits(0).lines()
                == [rows.clone()]
        });
    }
}
