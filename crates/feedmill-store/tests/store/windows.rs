//! Scan windows.

use feedmill_model::WindowTotals;
use feedmill_store::Window;

use crate::*;

async fn open(db: &Db, feeds: Option<&[String]>, deadline: Option<Time>) -> Vec<FeedNo> {
    let mut transaction = db.store.transaction().await.unwrap();
    transaction
        .open_window(Window { id: "10h", feeds, deadline, request: Some(&7.into()) }, NOW)
        .await
        .unwrap();
    transaction.commit().await.unwrap();
    let node = db.store.join(HOUR).await.unwrap();
    node.timetable().requested(&ShardSet::ALL, 0, 99).await.unwrap().iter().map(|due| due.feed).collect()
}

async fn close(db: &Db, now: Time) -> Option<WindowTotals> {
    let has_work = db.store.has_window_to_close(now).await.unwrap();
    let mut transaction = db.store.transaction().await.unwrap();
    let closed = transaction.close_windows(now).await.unwrap().pop();
    transaction.commit().await.unwrap();
    closed.map(|(totals, request)| {
        assert!(has_work && request == Some(7.into()));
        totals
    })
}

async fn answer(node: &Scans, lease: Lease, outcome: Outcome) {
    let answer =
        Commit { answered: lease.requests.clone(), scan: Some(scan(outcome, 5)), ..Commit::new(lease) };
    assert_eq!(commit(node, answer).await, Ok(()));
}

/// Between two windows the table of requests is empty, and that is what the planner remembers of it.
#[tokio::test]
async fn a_window_reads_few_rows_after_postgres_has_analysed_an_empty_table() {
    let db = Db::postgres().await;
    db.sql(
        "ALTER TABLE requests SET (autovacuum_enabled = off);
         INSERT INTO feeds (id, origin, host, version, settings)
           SELECT n, 'command', '', 0, '{}' FROM generate_series(1, 5000) AS n;
         INSERT INTO checks (feed) SELECT no FROM feeds;
         INSERT INTO requests (feed, feed_id, task) SELECT no, id, '' FROM feeds;
         DELETE FROM requests; ANALYZE",
    )
    .await;
    let (feeds, node) = (open(&db, None, None).await, Scans::new(db.store.join(HOUR).await.unwrap()));
    for batch in feeds.chunks(4) {
        let commit = |lease: Lease| Commit { answered: lease.requests.clone(), ..Commit::new(lease) };
        let commits = open_all(&node, batch).await.into_iter().map(commit).collect();
        node.commit(commits, NOW).await.unwrap();
        assert!(!db.store.has_window_to_close(NOW).await.unwrap());
    }
    db.close().await;
    let read = db.rows_read("requests").await;
    assert!((1..25_000).contains(&read), "{read} rows");
}

on_both! {
    async fn a_window_scans_the_longest_unscanned_first_and_ends_once(db) {
        let ([recent, never, paused], node) = (db.add(["recent", "never", "paused"]).await, db.node().await);
        change(&node, recent, "x", Sink::Stdout, 1).await;
        let pause = Commit { pause: true, ..Commit::new(lease_on(&node, paused).await) };
        assert_eq!(commit(&node, pause).await, Ok(()));
        for _repeat in 0..2 {
            assert_eq!(open(&db, None, None).await, [never, recent]);
        }
        answer(&node, lease_on(&node, never).await, Outcome::Failed).await;
        assert!(close(&db, NOW).await.is_none());
        answer(&node, lease_on(&node, recent).await, Outcome::Changed).await;
        let totals = close(&db, NOW).await.unwrap();
        assert_eq!((totals.stats.records, totals.failed), (10, vec!["never".to_owned()]));
        assert_eq!(open(&db, None, None).await, [0; 0]);
        assert!(close(&db, NOW).await.is_none());
        assert_eq!(db.rows("requests").await, 0);
    }

    async fn a_deadline_defers_what_has_not_started_and_waits_for_the_rest(db) {
        let ([started, waiting, _], node) = (db.add(["a", "b", "c"]).await, db.node().await);
        let ids = ["b", "unknown", "a", "b", "unknown"].map(String::from);
        assert_eq!(open(&db, Some(&ids), Some(NOW + HOUR)).await, [started, waiting]);
        let lease = lease_on(&node, started).await;
        assert!(!db.store.has_window_to_close(NOW).await.unwrap());
        assert!(close(&db, NOW + HOUR).await.is_none());
        answer(&node, lease, Outcome::Unchanged).await;
        let totals = close(&db, NOW + HOUR).await.unwrap();
        assert_eq!([totals.failed, totals.deferred], [["unknown"], ["b"]]);
    }

    async fn a_removed_feed_does_not_hold_a_window_open(db) {
        let [feed] = db.add(["a"]).await;
        open(&db, None, None).await;
        let mut transaction = db.store.transaction().await.unwrap();
        transaction.remove(feed, NOW).await.unwrap();
        transaction.commit().await.unwrap();
        assert!(close(&db, NOW).await.is_some());
    }
}
