//! Which episodes are news, as shows move, edit and take them down.

use super::*;

/// A guid, which may be empty, a title, a day of March and an enclosure.
type Episode<'a> = (&'a str, &'a str, u8, &'a str);

fn rss(episodes: &[Episode]) -> String {
    let item = |(guid, title, day, url): &Episode| {
        let date = format!("<pubDate>2099-03-{day:02}T06:00:00Z</pubDate>");
        format!(
            "<item><guid>{guid}</guid><title>{title}</title>{date}<enclosure url='{url}' type='audio/mpeg'/></item>"
        )
    };
    format!(
        "<rss><channel><title>Show</title>{}</channel></rss>",
        episodes.iter().map(item).collect::<String>()
    )
}

fn after(episodes: &[Episode]) -> Feed {
    let mut feed = Feed::new(json!({"withdraw": true}));
    feed.scan(rss(episodes));
    feed
}

const A: Episode = ("a", "A", 1, "https://old.example/a.mp3");
const B: Episode = ("b", "B", 2, "https://old.example/b.mp3");
const C: Episode = ("c", "C", 3, "https://old.example/c.mp3");

#[test]
fn a_host_move_keeps_every_key_and_announces_only_what_is_new() {
    let mut feed = after(&[B, A]);
    let moved = [C, ("2", "B", 2, "https://new.example/2.mp3"), ("1", "A", 1, "https://new.example/1.mp3")];
    let done = feed.scan(rss(&moved));
    assert_eq!(done.brief(), ["+c", "~b", "~a"]);
    assert_eq!(done.changes[1]["entry_changed"], json!(["enclosure", "guid"]));
    assert_eq!(feed.scan(rss(&[C, ("2", "B, edited", 2, moved[1].3), moved[2]])).brief(), ["~b"]);
}

#[test]
fn a_new_signature_or_tracker_is_an_update_of_nothing() {
    for guid in ["a", ""] {
        let mut feed = after(&[(guid, "A", 1, "http://cdn.example/a.mp3?Expires=1")]);
        for url in [
            "https://cdn.example/a.mp3?Expires=2",
            "https://cdn.example/a.mp3?sig=3",
            "https://pdst.fm/e/cdn.example/a.mp3",
        ] {
            let done = feed.scan(rss(&[(guid, "A", 1, url)]));
            let [change] = &done.changes[..] else { panic!("{:?}", done.changes) };
            assert_eq!((&change["op"], &change["entry_changed"]), (&json!("updated"), &json!([])));
            assert_eq!(change["entry"]["enclosure"]["url"], url);
        }
    }
}

#[test]
fn a_shared_title_date_or_placeholder_alone_merges_nothing() {
    let soon = "https://old.example/soon.mp3";
    for (old, new) in [
        (vec![A], ("x", "A", 2, "https://old.example/x.mp3")),
        (vec![A], ("x", "X", 1, "https://old.example/x.mp3")),
        (vec![("a", "A", 1, soon)], ("x", "X", 2, soon)),
        (vec![("a", "News", 1, soon), ("b", "News", 2, soon)], ("x", "News", 3, soon)),
    ] {
        assert_eq!(after(&old).scan(rss(&[new])).brief(), ["+x"], "{new:?}");
    }
}

#[test]
fn a_takedown_is_withdrawn_and_its_return_is_backfill() {
    let mut feed = after(&[C, B, A]);
    let done = feed.scan(rss(&[C, A]));
    assert_eq!((done.brief(), &done.changes[0]["why"]), (vec!["-b".to_owned()], &json!("withdrawn")));
    assert!(feed.scan(rss(&[A, C])).changes.is_empty());
    assert_eq!(feed.export(Only::All).len(), 2);
    let done = feed.scan(rss(&[("d", "D", 4, "d.mp3"), C, B, A]));
    assert_eq!(done.brief(), ["+d", "+b"]);
    assert_eq!((&done.changes[0]["backfill"], &done.changes[1]["backfill"]), (&Value::Null, &json!(true)));
}

#[test]
fn nothing_is_withdrawn_as_it_ages_out_or_without_the_setting() {
    let mut feed = after(&[C, B, A]);
    assert!(feed.scan(rss(&[C, B])).changes.is_empty());
    assert!(feed.scan(rss(&[])).changes.is_empty());
    let mut feed = after(&[C, B, A]);
    feed.set(json!({}));
    assert!(feed.scan(rss(&[C, A])).changes.is_empty());
}

#[test]
fn the_removal_guard_holds_a_mass_takedown() {
    let names: Vec<_> = (1..=30).map(|day| (day, format!("e{day}"))).collect();
    let all: Vec<Episode> = names.iter().map(|(day, name)| (&**name, &**name, *day, &**name)).collect();
    let mut feed = after(&all);
    let done = feed.scan(rss(&all[..1]));
    assert_eq!((done.changes.len(), done.report.stats.held), (0, 29));
    let approved = feed.approve(None).changes;
    assert_eq!(approved.iter().filter(|change| change["why"] == "withdrawn").count(), 29);
    let returned = feed.scan(rss(&all)).changes;
    assert_eq!(returned.iter().filter(|change| change["backfill"] == true).count(), 29);
}

#[test]
fn entries_without_a_date_or_a_title_move_by_their_text() {
    let rss = |host: &str, tag: &str, count: u8| {
        let item = |no| {
            format!(
                "<item><guid>{host}{no}</guid><{tag}>2099-01-0{no}</{tag}><description>{no}</description></item>"
            )
        };
        format!("<rss><channel>{}</channel></rss>", (1..=count).map(item).collect::<String>())
    };
    for (tag, count, expected) in
        [("title", 3, &["~a1", "~a2", "~a3"][..]), ("title", 1, &["+b1"]), ("pubDate", 1, &["~a1"])]
    {
        let mut feed = Feed::new(json!({}));
        feed.scan(rss("a", tag, count));
        assert_eq!(feed.scan(rss("b", tag, count)).brief(), expected);
    }
}

#[test]
fn an_approved_removal_of_a_filtered_episode_is_no_withdrawal() {
    let names: Vec<_> = (1..=30).map(|day| (day, format!("e{day}"))).collect();
    let all: Vec<Episode> = names.iter().map(|(day, name)| (&**name, &**name, *day, &**name)).collect();
    let mut feed = after(&all);
    feed.set(json!({"withdraw": true, "where": {"title": "e1"}}));
    assert_eq!(feed.scan(rss(&all)).report.stats.held, 29);
    let approved = feed.approve(None).changes;
    assert_eq!(
        approved.iter().filter(|change| change["op"] == "removed" && change["why"].is_null()).count(),
        29
    );
}
