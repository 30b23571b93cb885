//! Who may work on a feed, and what becomes of a silent node's work.

use feedmill_store::{LeaderRole, Task};

use crate::*;

async fn due(db: &Db, after: (i64, FeedNo), limit: u64) -> Vec<FeedNo> {
    db.store.due(after, NOW, limit).await.unwrap().iter().map(|due| due.feed).collect()
}

on_both! {
    async fn due_feeds_come_earliest_first_in_pages(db) {
        let times = [Some(NOW), Some(NOW - HOUR), Some(NOW), Some(NOW + HOUR), None, Some(NOW), Some(NOW)];
        db.put((1..).zip(times).map(|(no, at)| put(&no.to_string(), at)).collect()).await;
        let mut transaction = db.store.transaction().await.unwrap();
        transaction.pause(6).await.unwrap();
        transaction.commit().await.unwrap();
        let node = db.node().await;
        claim(&node, 7).await;
        assert_eq!(due(&db, (i64::MIN, 0), 2).await, [2, 1]);
        assert_eq!(due(&db, (NOW.0, 1), 2).await, [3]);

        let leases = node.claim(&[1, 4, 5, 6, 7, 99], Claim::WithWork(NOW)).await.unwrap();
        assert_eq!(leases.iter().map(|lease| lease.feed.no).collect::<Vec<_>>(), [1]);
    }

    async fn racing_nodes_never_share_a_feed(db) {
        db.put((0..300).map(|no| put(&no.to_string(), Some(NOW))).collect()).await;
        let mut racers = tokio::task::JoinSet::new();
        for node in [db.node().await, db.node().await, db.node().await] {
            racers.spawn(async move {
                let mut taken = Vec::new();
                for feeds in (1..=300).collect::<Vec<_>>().chunks(7) {
                    taken.extend(node.claim(feeds, Claim::WithWork(NOW)).await.unwrap());
                }
                (node, taken)
            });
        }
        let raced = racers.join_all().await;
        let mut taken: Vec<_> = raced.iter().flat_map(|(_, taken)| taken).map(|lease| lease.feed.no).collect();
        taken.sort_unstable();
        assert_eq!(taken, (1..=300).collect::<Vec<_>>());
    }

    async fn only_its_holder_releases_a_lease(db) {
        let ([feed], first, second) = (db.add(["a"]).await, db.node().await, db.node().await);
        let lease = claim(&first, feed).await;
        second.release(&[feed]).await.unwrap();
        assert!(!second.beat().await.unwrap());
        assert_eq!(first.leased().await.unwrap(), [feed]);
        first.release(&[feed]).await.unwrap();
        assert_eq!(commit(&first, Commit::new(lease)).await, Err(Code::Busy));
        claim(&second, feed).await;
    }

    async fn a_frozen_node_that_wakes_can_neither_stage_nor_commit(db) {
        let ([feed], frozen, other) = (db.add(["a"]).await, db.node().await, db.node().await);
        let mut lease = claim(&frozen, feed).await;
        let (_, early) = blobs(&mut lease, "early");
        frozen.stage(&lease, early).await.unwrap().give_to(&mut lease);
        db.let_lifetimes_pass().await;
        assert!(other.beat().await.unwrap());
        let taken_over = claim(&other, feed).await;

        frozen.beat().await.unwrap();
        let (_, late) = blobs(&mut lease, "late");
        assert_eq!(code(frozen.stage(&lease, late).await), Err(Code::Busy));
        assert_eq!(commit(&frozen, changed(lease, "old", Sink::Stdout, 1).1).await, Err(Code::Busy));
        assert_eq!(commit(&other, changed(taken_over, "new", Sink::Stdout, 1).1).await, Ok(()));
        assert_eq!(db.feed("a").await.head.unwrap(), b"new");
        assert_eq!(payloads(&db.store.unprinted(None).await.unwrap()), ["new"]);
        assert_eq!([db.rows("blocks").await, db.rows("bodies").await], [1, 1]);
    }

    async fn an_old_lease_stays_void_when_its_node_takes_the_feed_again(db) {
        let ([feed], frozen, other) = (db.add(["a"]).await, db.node().await, db.node().await);
        let old = claim(&frozen, feed).await;
        db.let_lifetimes_pass().await;
        other.beat().await.unwrap();
        frozen.beat().await.unwrap();
        claim(&frozen, feed).await;
        assert_eq!(commit(&frozen, changed(old, "old", Sink::Stdout, 1).1).await, Err(Code::Busy));
        assert_eq!(db.feed("a").await.head, None);
    }

    async fn a_leader_role_has_one_holder_until_it_leaves_or_misses_its_heartbeat(db) {
        let (first, second) = (db.node().await, db.node().await);
        assert!(!first.is_taken(LeaderRole::Commands).await.unwrap());
        assert!(first.take(LeaderRole::Commands).await.unwrap() && second.take(LeaderRole::Relay).await.unwrap());
        assert!(!second.take(LeaderRole::Commands).await.unwrap());
        assert_eq!(code(second.transaction_as_leader(LeaderRole::Commands).await), Err(Code::Busy));

        db.let_lifetimes_pass().await;
        second.beat().await.unwrap();
        assert!(second.take(LeaderRole::Commands).await.unwrap());
        first.beat().await.unwrap();
        assert_eq!(code(first.transaction_as_leader(LeaderRole::Commands).await), Err(Code::Busy));
        assert!(!first.take(LeaderRole::Relay).await.unwrap());
        second.leave().await.unwrap();
        assert!(first.take(LeaderRole::Relay).await.unwrap());
    }

    async fn a_request_stays_until_the_lease_that_saw_it_answers(db) {
        db.put(vec![put("a", None)]).await;
        let node = db.node().await;
        let ask = async |task| {
            let (feed, mut transaction) = (db.feed("a").await, db.store.transaction().await.unwrap());
            transaction.request(&feed, task, Some(&"mine".into())).await.unwrap().unwrap();
            transaction.commit().await.unwrap();
        };
        ask(Task::Scan).await;
        let lease = node.claim(&[1], Claim::WithWork(NOW)).await.unwrap().remove(0);
        assert_eq!(lease.requests[0].request, Some("mine".into()));
        ask(Task::Approve(7)).await;
        assert_eq!(db.store.requested(0, 9).await.unwrap().len(), 2);
        assert_eq!(commit(&node, Commit { answered: lease.requests.clone(), ..Commit::new(lease) }).await, Ok(()));
        let tasks: Vec<_> = claim(&node, 1).await.requests.iter().map(|request| request.task).collect();
        assert_eq!(tasks, [Task::Approve(7)]);
    }
}

#[tokio::test]
async fn on_sqlite_a_dead_process_is_noticed_at_once() {
    let db = Db::sqlite().await;
    let ([feed], dead) = (db.add(["a"]).await, db.node().await);
    claim(&dead, feed).await;
    drop(dead);
    // A process forked by another test shares the file lock until it calls exec, so this may need retries.
    let node = db.node().await;
    for _ in 0..1000 {
        if !db.feed("a").await.is_leased {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
        node.beat().await.unwrap();
    }
    panic!("the lease outlived its process");
}
