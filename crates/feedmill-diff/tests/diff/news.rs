use super::*;

/// Each item is a guid, a title and an enclosure.
fn rss(items: &[(&str, &str, &str)]) -> String {
    let item = |(guid, title, file): &(&str, &str, &str)| {
        format!(
            "<item><guid>{guid}</guid><title>{title}</title><enclosure url='{file}' type='audio/mpeg'/></item>"
        )
    };
    format!("<rss><channel><title>Show</title>{}</channel></rss>", items.iter().map(item).collect::<String>())
}

fn after(items: &[(&str, &str, &str)]) -> Feed {
    let mut feed = Feed::new(json!({}));
    feed.scan(rss(items));
    feed
}

const A: (&str, &str, &str) = ("a", "A", "a.mp3");
const B: (&str, &str, &str) = ("b", "B", "b.mp3");

#[test]
fn an_entry_that_ages_out_is_not_removed_and_its_return_is_no_addition() {
    let mut feed = after(&[A]);
    assert_eq!(feed.scan(rss(&[B])).brief(), ["+b"]);
    assert!(feed.scan(rss(&[])).changes.is_empty());
    assert!(feed.scan(rss(&[B, A])).changes.is_empty());
    assert_eq!(feed.diff(rss(&[A]), rss(&[B])).unwrap().brief(), ["+b", "-a"]);
}

#[test]
fn an_edit_under_the_same_guid_is_an_update() {
    let done = after(&[A]).scan(rss(&[("a", "New title", "new.mp3")]));
    assert_eq!(
        (done.brief(), &done.changes[0]["entry"]["title"]),
        (vec!["~a".to_owned()], &json!("New title"))
    );
}

#[test]
fn a_guid_that_swaps_its_scheme_or_is_regenerated_keeps_its_first_key() {
    let mut feed = after(&[("http://x/1", "A", "a.mp3"), B]);
    assert_eq!(
        feed.scan(rss(&[("https://x/1", "A2", "a2.mp3"), ("b2", "B", "b.mp3")])).brief(),
        ["~http://x/1", "~b"]
    );
    assert_eq!(feed.scan(rss(&[("b2", "B, edited", "b.mp3")])).brief(), ["~b"]);
}

#[test]
fn a_rerun_beside_the_original_is_a_new_entry() {
    assert_eq!(after(&[A]).scan(rss(&[("rerun", "A", "a.mp3"), A])).brief(), ["+rerun"]);
}

#[test]
fn items_that_repeat_a_guid_are_told_apart_and_keep_their_keys() {
    let (one, two, three) = (("g", "One", "1.mp3"), ("g", "Two", "2.mp3"), ("g", "Three", "3.mp3"));
    let mut feed = after(&[one]);
    let added = feed.scan(rss(&[two, ("g", "One, edited", "1.mp3")])).brief();
    assert!(added[0].starts_with("+g#") && added[1] == "~g", "{added:?}");
    let later = feed.scan(rss(&[three, two])).brief();
    assert!(later.len() == 1 && later[0].starts_with("+g#") && later[0] != added[0], "{later:?}");
    assert_eq!(feed.scan(rss(&[("g", "Two, edited", "2.mp3"), three])).brief(), [added[0].replace('+', "~")]);
    assert_eq!(feed.export(Only::All)["g"]["title"], "One, edited");
}

#[test]
fn a_title_that_all_entries_share_matches_none() {
    let mut feed = after(&[("g", "News", "2.mp3"), ("g", "News", "1.mp3")]);
    let done = feed.scan(rss(&[("g", "News", "3.mp3"), ("g", "News", "2.mp3")]));
    assert_eq!((done.report.stats.added, done.report.stats.updated), (1, 0));
}

#[test]
fn the_guid_of_an_entry_that_aged_out_is_not_given_to_another() {
    let mut feed = after(&[A]);
    feed.scan(rss(&[B]));
    assert!(feed.scan(rss(&[("a", "Other", "other.mp3"), B])).brief()[0].starts_with("+a#"));
}

#[test]
fn only_an_exact_copy_is_a_duplicate() {
    let mut feed = Feed::new(json!({}));
    for _ in 0..2 {
        let stats = feed.scan(rss(&[A, A, B])).report.stats;
        assert_eq!((stats.records, stats.duplicates), (2, 1));
    }
}

#[test]
fn backfill_marks_a_first_scan_a_resync_and_old_news() {
    let dated = |dates: &[&str]| {
        let items: String = dates
            .iter()
            .map(|date| format!("<item><guid>g{date}</guid><pubDate>{date}</pubDate></item>"))
            .collect();
        format!("<rss><channel>{items}</channel></rss>")
    };
    let backfill =
        |done: Done| done.changes.iter().map(|change| change["backfill"] == true).collect::<Vec<_>>();
    let mut feed = Feed::new(json!({}));
    assert_eq!(backfill(feed.scan(dated(&["2024-03-10"]))), [true]);
    feed.now = feed.now + 500 * HOUR;
    assert_eq!(
        backfill(feed.scan(dated(&["2024-03-08T01:00Z", "2024-03-07T23:00Z", ""]))),
        [false, true, false]
    );
    assert_eq!(backfill(feed.resync()), [true; 4]);
}

#[test]
fn info_and_a_new_url_are_reported_when_they_change() {
    let mut feed = Feed::new(json!({}));
    let mut scan = |fields: &str| {
        let report =
            feed.scan(format!("<rss><channel>{fields}<item><guid>1</guid></item></channel></rss>")).report;
        (report.info, report.new_feed_url)
    };
    assert_eq!(scan("<title>A</title><lastBuildDate>1</lastBuildDate>"), (Some(json!({"title": "A"})), None));
    assert_eq!(scan("<lastBuildDate>2</lastBuildDate><title>A</title>"), (None, None));
    let moved = "<title>B</title><itunes:new-feed-url>https://new.example/</itunes:new-feed-url>";
    let info = json!({"title": "B", "new_feed_url": "https://new.example/"});
    assert_eq!(scan(moved), (Some(info), Some("https://new.example/".to_owned())));
    assert_eq!(scan(moved), (None, None));
}

#[test]
fn the_ten_thousand_most_recently_seen_are_remembered() {
    let mut feed = Feed::new(json!({"mode": "rolling"}));
    for keys in [0..5, 5..10_005, 20_000..20_001] {
        feed.scan(prices(keys, 1));
    }
    assert_eq!(feed.scan(prices([4, 5, 10_004], 1)).brief(), ["+4"]);
}

#[test]
fn an_overlong_guid_gets_a_short_key_that_stays_the_same() {
    let (one, two, limit) = ("g".repeat(3000) + "1", "g".repeat(3000) + "2", "g".repeat(2048));
    let mut feed = Feed::new(json!({}));
    let added =
        feed.scan(rss(&[(&one, "A", "a"), (&two, "B", "b"), (&limit, "C", "c"), (&limit, "D", "d")])).brief();
    assert!(added.len() == 4 && added.iter().all(|key| key.len() <= 1 + 2048));
    assert_eq!(feed.scan(rss(&[(&two, "New", "new")])).brief(), [added[1].replace('+', "~")]);
}

#[test]
fn many_regenerated_entries_with_one_title_and_enclosure_keep_their_keys() {
    const COUNT: usize = 150_000;
    let podcast = |year: usize| {
        let item = |id| {
            format!("<item><guid>{year}-{id}</guid><pubDate>2020-01-01</pubDate><enclosure url='a'/></item>")
        };
        format!("<rss><channel>{}</channel></rss>", (0..COUNT).map(item).collect::<String>())
    };
    let mut feed = Feed::new(json!({"baseline": true}));
    feed.scan(podcast(2020));
    assert!(feed.scan(podcast(2021)).brief().into_iter().eq((0..COUNT).map(|id| format!("~2020-{id}"))));
}
