use super::*;

fn stocked(settings: Value) -> Feed {
    let mut feed = Feed::new(settings);
    feed.scan(prices(0..100, 1));
    feed
}

/// How many keys were removed, and how many are held.
fn counts(done: &Done) -> (u64, u64) {
    assert_eq!(done.report.stats.held, done.report.hold.as_ref().map_or(0, |hold| hold.keys));
    (done.report.stats.removed, done.report.stats.held)
}

#[test]
fn removals_are_held_above_the_share_and_from_ten_on() {
    assert_eq!(counts(&stocked(json!({})).scan(prices(20..100, 1))), (20, 0));
    assert_eq!(counts(&stocked(json!({})).scan(prices(21..100, 1))), (0, 21));
    assert_eq!(counts(&stocked(json!({"max_removed": "0%"})).scan(prices(9..100, 1))), (9, 0));
    assert_eq!(counts(&stocked(json!({"max_removed": "0%"})).scan(prices(10..100, 1))), (0, 10));
    assert_eq!(counts(&stocked(json!({"max_removed": "100%"})).scan(prices(0..0, 1))), (100, 0));
}

#[test]
fn other_changes_go_out_and_a_return_is_no_change() {
    let mut feed = stocked(json!({}));
    assert_eq!(feed.scan(prices([0, 100], 2)).brief(), ["~0", "+100"]);
    assert_eq!((feed.export(Only::All).len(), feed.export(Only::Held).len()), (101, 99));
    let done = feed.scan(prices([0, 1, 100], 2) + &prices(2..100, 1)["id,price\n".len()..]);
    assert_eq!((done.brief(), done.report.hold), (vec!["~1".to_owned()], None));
}

#[test]
fn new_removals_join_a_hold_each_with_its_own_clock() {
    let mut feed = stocked(json!({}));
    feed.scan(prices(40..100, 1));
    feed.now = feed.now + 12 * HOUR;
    let joined = feed.scan(prices(41..100, 1));
    assert_eq!((counts(&joined), joined.report.newly_held), ((0, 41), 1));
    feed.now = feed.now + 12 * HOUR;
    feed.unconditional = false;
    assert_eq!(counts(&feed.scan(prices(41..100, 1))), (0, 41));
    feed.unconditional = true;
    let done = feed.scan(prices(41..100, 1));
    assert_eq!((counts(&done), done.report.released), ((40, 1), 40));
    feed.now = done.report.hold.unwrap().release_at.unwrap();
    assert_eq!(feed.scan(prices(41..100, 1)).brief(), ["-40"]);
}

#[test]
fn approve_with_a_version_releases_only_what_was_held_by_then() {
    let mut feed = stocked(json!({}));
    feed.scan(prices(50..100, 1));
    let version = feed.now.0;
    feed.scan(prices(55..100, 1));
    assert_eq!(counts(&feed.approve(Some(version))), (50, 5));
    assert_eq!(counts(&feed.approve(Some(version))), (0, 5));
    assert_eq!(feed.resync().changes.len(), 50);
    assert_eq!(counts(&feed.approve(None)), (5, 0));
}

#[test]
fn removing_every_key_is_held_however_few_and_only_new_keys_let_time_release_that() {
    for (emptied, later) in [(prices(0..0, 1), (0, 2)), (prices(7..9, 1), (2, 0))] {
        let mut feed = Feed::new(json!({}));
        feed.scan(prices(0..2, 1));
        assert_eq!(counts(&feed.scan(&emptied)), (0, 2));
        assert_eq!(feed.clone().approve(None).brief(), ["-0", "-1"]);
        feed.now = feed.now + 1000 * HOUR;
        assert_eq!(counts(&feed.scan(&emptied)), later);
    }
}

#[test]
fn the_return_of_approved_removals_does_not_excuse_others() {
    let mut feed = stocked(json!({}));
    feed.scan(prices(30..100, 1));
    feed.approve(None);
    assert_eq!(counts(&feed.scan(prices((0..30).chain(60..100), 1))), (0, 30));
}

#[test]
fn once_most_keys_return_the_rest_is_judged_afresh() {
    let mut feed = stocked(json!({}));
    feed.scan(prices(0..0, 1));
    feed.now = feed.now + 24 * HOUR;
    assert_eq!(counts(&feed.scan(prices(51..100, 1))), (0, 51));
    assert_eq!(feed.scan(prices(1..100, 1)).brief(), ["-0"]);
}

#[test]
fn the_scan_that_ends_a_hold_has_its_own_removals_judged_afresh() {
    let mut feed = stocked(json!({}));
    feed.scan(prices(50..100, 1));
    assert_eq!(counts(&feed.scan(prices(0..99, 1))), (1, 0));
}
