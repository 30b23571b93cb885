//! Of two tasks on one feed only one can write, and a node that has counted as dead cannot.

use feedmill_store::Task;

use crate::*;

on_both! {
    async fn a_lease_is_opened_only_on_a_feed_that_has_work(db) {
        let times = [Some(NOW), Some(NOW + HOUR), None, Some(NOW), Some(NOW)];
        db.put((1..).zip(times).map(|(no, at)| put(&no.to_string(), at)).collect()).await;
        let mut transaction = db.store.transaction().await.unwrap();
        transaction.pause(&[4]).await.unwrap();
        transaction.commit().await.unwrap();
        let (node, other) = (db.node().await, db.node().await);
        other.node().claims().take(&[5]).await.unwrap();
        node.open(&[1], Wanted::Scheduled(NOW)).await.unwrap();
        assert!(db.feed("1").await.activity.is_claimed, "a first scan is made known at once");
        change(&node, 1, "x", Sink::Stdout, 1).await;

        let before = node.node().store().statement_counts().writes;
        let mut opened = node.open(&[1, 2, 3, 4, 5, 99], Wanted::Scheduled(NOW)).await.unwrap();
        assert_eq!(node.node().store().statement_counts().writes, before);
        opened.sort_by_key(Opened::feed);
        let [Opened::Lease(lease), Opened::NotDue(later), Opened::NotDue(never), Opened::Taken(5)] = &opened[..] else {
            panic!("{opened:?}");
        };
        assert_eq!((lease.feed.no, later.schedule.due_at, never.schedule.due_at), (1, Some(NOW + HOUR), None));
    }

    async fn of_two_leases_only_the_first_to_write_can(db) {
        let ([feed], first, second) = (db.add(["a"]).await, db.node().await, db.node().await);
        let (mut slow, mut quick) = (lease_on(&first, feed).await, lease_on(&second, feed).await);
        let (_, staged) = blobs(&mut quick, "staged");
        stage(&second, &mut quick, staged).await;
        let (_, staged) = blobs(&mut slow, "late");
        assert_eq!(code(first.stage(slow.fence, staged).await), Err(Code::Busy));
        assert_eq!(code(first.load(&mut slow).await), Err(Code::Busy));
        assert_eq!(commit(&first, changed(slow, "old", Sink::Stdout, 1).1).await, Err(Code::Busy));
        assert_eq!(commit(&second, changed(quick, "new", Sink::Stdout, 1).1).await, Ok(()));
        assert_eq!((db.feed("a").await.reading.head.unwrap(), db.rows("blocks").await), (b"new".into(), 2));
    }

    async fn racing_nodes_commit_each_feed_once(db) {
        db.put((0..300).map(|no| put(&no.to_string(), Some(NOW))).collect()).await;
        let mut racers = tokio::task::JoinSet::new();
        for node in [db.node().await, db.node().await, db.node().await] {
            racers.spawn(async move {
                for feeds in Vec::from_iter(1..=300).chunks(7) {
                    let leases = node.open(feeds, Wanted::WithWork(NOW)).await.unwrap().into_iter().filter_map(Opened::lease);
                    let commits = leases.map(|mut lease| {
                        lease.feed.schedule.due_at = Some(NOW + HOUR);
                        changed(lease, "x", Sink::Stdout, 1).1
                    });
                    node.commit(commits.collect(), NOW).await.unwrap();
                }
            });
        }
        racers.join_all().await;
        assert_eq!(db.sql("SELECT feed FROM outbox ORDER BY feed").await, Vec::from_iter(1..=300));
    }

    async fn a_claim_voids_earlier_leases_and_only_its_holder_ends_it(db) {
        let ([feed], first, second) = (db.add(["a"]).await, db.node().await, db.node().await);
        let earlier = lease_on(&second, feed).await;
        let claimed = first.claim(&[feed], Wanted::Any).await.unwrap().remove(0).lease().unwrap();
        assert_eq!(commit(&second, Commit::new(earlier)).await, Err(Code::Busy));
        second.node().claims().release(&[feed]).await.unwrap();
        assert!(matches!(second.claim(&[feed], Wanted::Any).await.unwrap()[..], [Opened::Taken(_)]));
        assert_eq!(commit(&first, Commit::new(claimed)).await, Ok(()));
        lease_on(&second, feed).await;
    }

    async fn a_frozen_node_that_wakes_can_neither_stage_nor_commit(db) {
        let ([feed], frozen, other) = (db.add(["a"]).await, db.node().await, db.node().await);
        let mut lease = lease_on(&frozen, feed).await;
        let (_, early) = blobs(&mut lease, "early");
        stage(&frozen, &mut lease, early).await;
        db.let_lifetimes_pass().await;
        assert!(other.node().beat().await.unwrap());
        let taken_over = lease_on(&other, feed).await;

        frozen.node().beat().await.unwrap();
        let (_, late) = blobs(&mut lease, "late");
        assert_eq!(code(frozen.stage(lease.fence, late).await), Err(Code::Busy));
        assert_eq!(commit(&frozen, changed(lease, "old", Sink::Stdout, 1).1).await, Err(Code::Busy));
        assert_eq!(commit(&other, changed(taken_over, "new", Sink::Stdout, 1).1).await, Ok(()));
        assert_eq!(db.feed("a").await.reading.head.unwrap(), b"new");
        assert_eq!(payloads(&db.store.outbox().unprinted(None).await.unwrap()), ["new"]);
        assert_eq!([db.rows("blocks").await, db.payloads().await], [1, 1]);
    }

    async fn a_lease_stays_void_when_its_node_has_registered_again(db) {
        let ([feed], frozen, other) = (db.add(["a"]).await, db.node().await, db.node().await);
        let old = lease_on(&frozen, feed).await;
        db.let_lifetimes_pass().await;
        other.node().beat().await.unwrap();
        frozen.node().beat().await.unwrap();
        assert_eq!(commit(&frozen, changed(old, "old", Sink::Stdout, 1).1).await, Err(Code::Busy));
        assert_eq!(db.feed("a").await.reading.head, None);
        change(&frozen, feed, "new", Sink::Stdout, 1).await;
    }

    async fn a_request_stays_until_a_lease_that_saw_it_answers(db) {
        db.put(vec![put("a", None)]).await;
        let node = db.node().await;
        let ask = async |task| {
            let (feed, mut transaction) = (db.feed("a").await, db.store.transaction().await.unwrap());
            transaction.request(&feed, task, Some(&"mine".into())).await.unwrap().unwrap();
            transaction.commit().await.unwrap();
        };
        ask(Task::Scan).await;
        ask(Task::Scan).await;
        let lease = node.open(&[1], Wanted::Scheduled(NOW)).await.unwrap().remove(0).lease().unwrap();
        assert_eq!(Vec::from_iter(lease.requests.iter().map(|it| it.request.clone())), [Some("mine".into())]);
        // The download may have started, so it cannot answer this one.
        ask(Task::Scan).await;
        ask(Task::Approve(7)).await;
        assert_eq!(node.node().timetable().requested(&ShardSet::ALL, 0, 9).await.unwrap().len(), 2);
        assert_eq!(commit(&node, Commit { answered: lease.requests.clone(), ..Commit::new(lease) }).await, Ok(()));
        let tasks: Vec<_> = lease_on(&node, 1).await.requests.iter().map(|request| request.task).collect();
        assert_eq!(tasks, [Task::Scan, Task::Approve(7)]);
    }
}
