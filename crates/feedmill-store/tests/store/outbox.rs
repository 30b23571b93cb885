//! Numbering, replaying and pruning messages.

use feedmill_store::Backlog;

use crate::*;

async fn numbers_after(db: &Db, seq: u64) -> Vec<u64> {
    db.store.outbox().numbered_after(SINK_QUEUE, seq).await.unwrap().iter().map(|row| row.seq).collect()
}

on_both! {
    async fn rows_are_numbered_once_and_can_be_replayed(db) {
        let ([a, b], node) = (db.add(["a", "b"]).await, db.node().await);
        change(&node, a, "one", Sink::Redis, 3).await;
        change(&node, b, "printed", Sink::Stdout, 9).await;
        change(&node, a, "two", Sink::Redis, 2).await;
        assert_eq!(numbers_after(&db, 0).await, [0; 0]);
        let raced = tokio::join!(number(&db.store), number(node.node().store()));
        assert!(raced.0 | raced.1);
        assert!(!number(&db.store).await);
        assert_eq!((numbers_after(&db, 0).await, db.store.outbox().last_seq(SINK_QUEUE).await.unwrap()), (vec![3, 5], 5));

        db.store.outbox().mark_sent_through(SINK_QUEUE, 4, NOW).await.unwrap();
        assert_eq!(db.store.outbox().backlog(Sink::Redis).await.unwrap(), Backlog { messages: 2, oldest: Some(NOW) });
        db.store.outbox().mark_sent_through(SINK_QUEUE, 5, NOW).await.unwrap();
        assert_eq!(db.store.outbox().backlog(Sink::Redis).await.unwrap(), Backlog::default());
        assert_eq!(payloads(&db.store.outbox().numbered_after(SINK_QUEUE, 2).await.unwrap()), ["one", "two"]);
        assert_eq!(payloads(&db.store.outbox().numbered_after(SINK_QUEUE, 3).await.unwrap()), ["two"]);
    }

    async fn an_earlier_row_that_commits_later_is_not_skipped(db) {
        let insert = |no| format!("INSERT INTO outbox (no, sink, messages, bytes, created_at, message)
                                   VALUES ({no}, 'redis', 1, 0, 0, 'row {no}')");
        for (seq, no) in [(1, 11), (2, 10)] {
            db.sql(&insert(no)).await;
            db.store.outbox().mark_sent_through(SINK_QUEUE, seq - 1, NOW).await.unwrap();
            assert!(number(&db.store).await);
            let rows = db.store.outbox().numbered_after(SINK_QUEUE, seq - 1).await.unwrap();
            assert_eq!(rows.iter().map(|row| (row.seq, row.no)).collect::<Vec<_>>(), [(seq, no)]);
        }
        assert_eq!(db.store.outbox().backlog(Sink::Redis).await.unwrap().messages, 1);
    }

    async fn a_long_backlog_drains_in_order_and_is_pruned(db) {
        let ([feed], node) = (db.add(["a"]).await, db.node().await);
        let (_, mut long) = changed(lease_on(&node, feed).await, "x", Sink::Redis, 1);
        long.outbox_rows.extend((1..3000).map(|_| NewOutboxRow::from(message())));
        assert_eq!(commit(&node, long).await, Ok(()));
        let mut sent = 0;
        while number(&db.store).await {
            for row in db.store.outbox().numbered_after(SINK_QUEUE, sent).await.unwrap() {
                sent += 1;
                assert_eq!((row.seq, row.no.cast_unsigned()), (sent, sent));
            }
            db.store.outbox().mark_sent_through(SINK_QUEUE, sent, NOW).await.unwrap();
        }
        db.store.outbox().prune(NOW + HOUR).await.unwrap();
        assert_eq!((sent, db.rows("outbox").await), (3000, 0));
    }

    async fn feeds_take_turns_and_a_row_about_no_feed_waits_for_all(db) {
        let rows = ["'big'", "'big'", "'big'", "'big'", "'small'", "NULL", "'small'"];
        for feed in rows {
            db.sql(&format!("INSERT INTO outbox (sink, feed_id, messages, bytes, created_at, message)
                             VALUES ('redis', {feed}, 1, 0, 0, '')")).await;
        }
        let mut last_served = String::new();
        while db.store.outbox().has_unnumbered("").await.unwrap() {
            db.store.outbox().number("", SINK_QUEUE, 1, &mut last_served).await.unwrap();
        }
        assert_eq!(db.sql("SELECT no FROM outbox ORDER BY seq").await, [1, 5, 2, 7, 3, 4, 6]);
    }

    async fn a_read_is_bounded_in_bytes_but_never_empty(db) {
        let ([feed], node) = (db.add(["a"]).await, db.node().await);
        for _ in 0..2 {
            let (_, mut huge) = changed(lease_on(&node, feed).await, "x", Sink::Redis, 1);
            huge.outbox_rows[0].bytes = 1 << 30;
            assert_eq!(commit(&node, huge).await, Ok(()));
        }
        while number(&db.store).await {}
        assert_eq!([numbers_after(&db, 0).await, numbers_after(&db, 1).await], [[1], [2]]);
    }

    async fn pruning_takes_only_what_was_sent_long_enough_ago(db) {
        let ([feed], node) = (db.add(["a"]).await, db.node().await);
        for data in ["old", "recent", "unsent"] {
            change(&node, feed, data, Sink::Redis, 1).await;
        }
        number(&db.store).await;
        db.store.outbox().mark_sent_through(SINK_QUEUE, 1, NOW).await.unwrap();
        db.store.outbox().mark_sent_through(SINK_QUEUE, 2, NOW + HOUR).await.unwrap();
        db.store.outbox().prune(NOW + HOUR).await.unwrap();
        assert_eq!(payloads(&db.store.outbox().retained_changes(feed, i64::MAX).await.unwrap()), ["unsent", "recent"]);
        assert_eq!([db.payloads().await, db.rows("blocks").await], [2, 3]);
    }

    async fn printed_rows_expire_by_the_number_of_commits(db) {
        let ([feed], node) = (db.add(["a"]).await, db.node().await);
        for (hours, data) in (0..).zip(["one", "two", "three"]) {
            let (_, changed) = changed(lease_on(&node, feed).await, data, Sink::Stdout, 1);
            node.commit(vec![changed], NOW + HOUR * hours).await.unwrap();
        }
        db.store.outbox().mark_printed(&[1, 2, 3], NOW).await.unwrap();
        db.store.outbox().expire_printed(feed, 2).await.unwrap();
        db.store.outbox().prune(NOW).await.unwrap();
        assert_eq!(payloads(&db.store.outbox().retained_changes(feed, i64::MAX).await.unwrap()), ["three", "two"]);
    }

    async fn only_listed_feeds_follow_the_daemon_to_redis(db) {
        db.put(vec![put("listed", None), Put { origin: Origin::Unlisted, ..put("own", None) }]).await;
        let node = db.node().await;
        change(&node, 1, "listed", Sink::Stdout, 1).await;
        change(&node, 2, "own", Sink::Stdout, 1).await;
        assert_eq!(payloads(&db.store.outbox().unprinted(None).await.unwrap()), ["listed"]);
        let mut transaction = db.store.transaction().await.unwrap();
        transaction.deliver_to_redis().await.unwrap();
        transaction.commit().await.unwrap();
        assert_eq!([db.feed("listed").await.sink, db.feed("own").await.sink], [Sink::Redis, Sink::Stdout].map(Some));
        assert_eq!(payloads(&db.store.outbox().unprinted(Some(2)).await.unwrap()), ["own"]);
        db.store.outbox().redirect_to_redis(2).await.unwrap();
        number(&db.store).await;
        assert_eq!(payloads(&db.store.outbox().numbered_after(SINK_QUEUE, 0).await.unwrap()), ["listed", "own"]);
    }

    async fn unprinted_rows_reach_redis_once_their_feed_is_listed_and_never_after_its_removal(db) {
        db.put(["kept", "removed"].map(|id| Put { origin: Origin::Unlisted, ..put(id, None) }).into()).await;
        let node = db.node().await;
        change(&node, 1, "kept", Sink::Stdout, 1).await;
        change(&node, 2, "removed", Sink::Stdout, 1).await;
        let mut transaction = db.store.transaction().await.unwrap();
        transaction.remove(2, NOW).await.unwrap();
        transaction.deliver_to_redis().await.unwrap();
        transaction.commit().await.unwrap();
        db.put(vec![put("kept", None)]).await;
        number(&db.store).await;
        assert_eq!(payloads(&db.store.outbox().numbered_after(SINK_QUEUE, 0).await.unwrap()), ["kept"]);
    }

    async fn recovery_numbers_on_from_the_marker_and_asks_for_each_snapshot(db) {
        let ([scanned, _], node) = (db.add(["a", "never scanned"]).await, db.node().await);
        change(&node, scanned, "x", Sink::Redis, 1).await;
        let mut transaction = db.store.transaction().await.unwrap();
        assert_eq!(transaction.recover(&[(SINK_QUEUE.into(), 70)]).await.unwrap(), 1);
        transaction.commit().await.unwrap();
        number(&db.store).await;
        assert_eq!((numbers_after(&db, 0).await, lease_on(&node, scanned).await.requests.len()), (vec![71], 2));
    }
}
