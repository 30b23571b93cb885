//! Due times, quiet polls and checkpoints.

use std::sync::Mutex;

use feedmill_model::FeedStats;
use feedmill_store::{Cache, Due, QuietPoll};

use crate::*;

fn numbers(due: &[Due]) -> Vec<FeedNo> {
    let mut numbers = Vec::from_iter(due.iter().map(|due| due.feed));
    numbers.sort_unstable();
    numbers
}

/// Gives the feed five records and a cache.
async fn scan_once(node: &Scans, feed: FeedNo) {
    let mut lease = lease_on(node, feed).await;
    let cache = Cache {
        fingerprint: 1,
        reading: 1,
        etag: None,
        last_modified: None,
        issuer: None,
        body_hash: 1,
        downloaded_at: NOW,
    };
    lease.feed.state.cache = Some(cache);
    lease.feed.state.last = Some(scan(Outcome::Changed, 5));
    lease.feed.schedule.scanned_at = NOW;
    assert_eq!(commit(node, Commit::new(lease)).await, Ok(()));
}

/// A 304 an hour after `NOW`, after which the feed is due in another hour.
fn poll_quietly(node: &Scans, mut lease: Lease) {
    lease.feed.state.last = Some(Scan { at: NOW + HOUR, ..scan(Outcome::NotModified, 0) });
    lease.feed.schedule.scanned_at = NOW + HOUR;
    lease.feed.schedule.due_at = Some(NOW + 2 * HOUR);
    node.note_quiet(&lease, QuietPoll::of(&lease.feed.state).unwrap());
}

async fn checkpoint(node: &Scans) -> Vec<(String, Outcome, u64)> {
    let published = Mutex::new(Vec::new());
    let publish = |it: FeedStats| published.lock().unwrap().push((it.feed, it.outcome, it.stats.records));
    node.checkpoint(0, Some(&publish)).await.unwrap();
    published.into_inner().unwrap()
}

on_both! {
    async fn what_is_due_soon_is_listed_and_announced_once(db) {
        let times = [Some(NOW), Some(NOW - HOUR), Some(NOW + HOUR), None, Some(NOW)];
        db.put((1..).zip(times).map(|(no, at)| put(&no.to_string(), at)).collect()).await;
        let mut transaction = db.store.transaction().await.unwrap();
        transaction.pause(&[5]).await.unwrap();
        transaction.commit().await.unwrap();
        let node = db.node().await;
        let timetable = node.node().timetable();
        assert_eq!(numbers(&timetable.due(&ShardSet::ALL, NOW + HOUR).await.unwrap()), [1, 2]);
        assert_eq!(numbers(&timetable.due(&ShardSet::NONE, NOW + HOUR).await.unwrap()), [0; 0]);
        assert_eq!(numbers(&timetable.take_rescheduled(&ShardSet::NONE).await.unwrap()), [0; 0]);
        assert_eq!(numbers(&timetable.take_rescheduled(&ShardSet::ALL).await.unwrap()), [1, 2, 5]);

        // Only a commit by a process that does not schedule the feed has to be announced.
        let own = node.open(&[1], Wanted::Scheduled(NOW)).await.unwrap().remove(0).lease().unwrap();
        for lease in [own, lease_on(&node, 2).await] {
            assert_eq!(commit(&node, Commit::new(lease)).await, Ok(()));
        }
        assert_eq!(numbers(&timetable.take_rescheduled(&ShardSet::ALL).await.unwrap()), [2]);
    }

    async fn a_long_list_comes_whole(db) {
        db.put((0..9000).map(|no| put(&no.to_string(), Some(NOW))).collect()).await;
        let due = db.node().await.node().timetable().due(&ShardSet::ALL, NOW + HOUR).await.unwrap();
        assert_eq!(numbers(&due), Vec::from_iter(1..=9000));
    }

    async fn a_quiet_poll_is_seen_by_its_own_process_at_once_and_by_others_after_a_checkpoint(db) {
        let ([feed], node) = (db.add(["a"]).await, db.node().await);
        scan_once(&node, feed).await;
        poll_quietly(&node, lease_on(&node, feed).await);
        let seen = |feed: StoredFeed| {
            let last = feed.state.last.as_ref().unwrap();
            (last.outcome, last.stats.records, feed.state.good_at, feed.schedule.due_at)
        };
        let polled = (Outcome::NotModified, 5, Some(NOW + HOUR), Some(NOW + 2 * HOUR));
        assert_eq!(seen(node.node().store().feeds().find("a").await.unwrap().unwrap()), polled);
        assert!(matches!(node.open(&[feed], Wanted::Scheduled(NOW + HOUR)).await.unwrap()[..], [Opened::NotDue(_)]));
        assert_eq!(node.node().timetable().due(&ShardSet::ALL, NOW + HOUR).await.unwrap(), []);
        assert_eq!(seen(db.feed("a").await), (Outcome::Changed, 5, None, Some(NOW)));

        assert_eq!(checkpoint(&node).await, [("a".to_owned(), Outcome::NotModified, 5)]);
        assert_eq!(seen(db.feed("a").await), polled);
        let statements = node.node().store().statement_counts().statements;
        assert_eq!((checkpoint(&node).await, node.node().store().statement_counts().statements), (vec![], statements));
        // A commit takes the poll into the feed's own row.
        assert_eq!(commit(&node, Commit::new(lease_on(&node, feed).await)).await, Ok(()));
        assert_eq!((seen(db.feed("a").await), db.rows("checks WHERE quiet IS NULL").await), (polled, 1));
    }

    async fn a_checkpoint_undoes_no_later_commit_command_or_removal(db) {
        let (feeds, node, other) = (db.add(["committed", "put", "removed"]).await, db.node().await, db.node().await);
        for feed in feeds {
            scan_once(&node, feed).await;
            poll_quietly(&node, lease_on(&node, feed).await);
        }
        scan_once(&other, feeds[0]).await;
        db.put(vec![Put { replaces: Replaces::Schedule, ..put("put", Some(NOW)) }]).await;
        let mut transaction = db.store.transaction().await.unwrap();
        transaction.remove(feeds[2], NOW).await.unwrap();
        transaction.commit().await.unwrap();

        assert_eq!(open_all(&node, &feeds).await.iter().filter(|it| it.feed.schedule.due_at == Some(NOW)).count(), 2);
        assert_eq!(checkpoint(&node).await, []);
        assert_eq!(db.sql("SELECT due_at FROM checks WHERE quiet IS NULL").await, [NOW.0; 2]);
    }

    async fn a_commit_keeps_a_due_time_that_was_set_during_its_scan(db) {
        let ([feed], node) = (db.add(["a"]).await, db.node().await);
        let mut lease = lease_on(&node, feed).await;
        db.put(vec![Put { replaces: Replaces::Schedule, ..put("a", Some(NOW + HOUR)) }]).await;
        lease.feed.schedule.due_at = Some(NOW + 9 * HOUR);
        assert_eq!(commit(&node, Commit::new(lease)).await, Ok(()));
        assert_eq!(db.feed("a").await.schedule.due_at, Some(NOW + HOUR));
    }
}
