//! A podcast app's way from an OPML import to notifications, and its notices about feeds.

use feedmill_testkit::Reply;
use serde_json::json;

use crate::app::of_type;
use crate::harness::{POSTGRES, Ran, eventually, fetch_table, sink_table};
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
