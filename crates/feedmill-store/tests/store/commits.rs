//! A scan becomes visible whole, or not at all.

use feedmill_store::Cache;

use crate::*;

on_both! {
    async fn a_commit_stores_everything_and_ends_the_lease(db) {
        let ([feed], node) = (db.add(["a"]).await, db.node().await);
        let mut lease = lease_on(&node, feed).await;
        let etag = Some("\"\0é\"".into());
        let cache = Cache { issuer: None, reading: u32::MAX, fingerprint: u64::MAX, etag, last_modified: None, body_hash: u128::MAX, downloaded_at: NOW };
        (lease.feed.state.cache, lease.feed.version, lease.feed.schedule.due_at) = (Some(cache.clone()), 5, Some(NOW + HOUR));
        let (block, changed) = changed(lease, "\0one", Sink::Stdout, 1);
        assert_eq!(commit(&node, Commit { pause: true, ..changed }).await, Ok(()));

        // A commit that changes nothing keeps what the first one stored.
        assert_eq!(commit(&node, Commit::new(lease_on(&node, feed).await)).await, Ok(()));
        let stored = db.feed("a").await;
        assert_eq!((stored.state.cache.clone(), stored.version, stored.schedule.due_at), (Some(cache), 5, Some(NOW + HOUR)));
        assert_eq!((stored.paused, stored.reading.head.unwrap()), (true, b"\0one".into()));
        assert_eq!(node.blocks(&lease_on(&node, feed).await.fence, &[block, block]).await.unwrap(), [b"\0one"; 2]);
    }

    async fn what_is_staged_is_invisible_until_the_commit(db) {
        let ([feed], node) = (db.add(["a"]).await, db.node().await);
        let mut lease = lease_on(&node, feed).await;
        let (id, staged) = blobs(&mut lease, "staged");
        stage(&node, &mut lease, staged).await;
        assert_eq!(db.feed("a").await.reading.head, None);
        assert!(db.store.outbox().unprinted(None).await.unwrap().is_empty());

        let (_, mut last) = changed(lease, "last", Sink::Stdout, 1);
        last.outbox_rows.insert(0, NewOutboxRow { payload: Some(id), ..message().into() });
        assert_eq!(commit(&node, last).await, Ok(()));
        // The next lease must not discard the committed blobs as the leftovers of a dead scan.
        assert_eq!(node.blocks(&lease_on(&node, feed).await.fence, &[id]).await.unwrap(), [b"staged"]);
        assert_eq!(payloads(&db.store.outbox().unprinted(None).await.unwrap()), ["staged", "last"]);
    }

    async fn a_scan_that_fails_or_dies_leaves_only_the_earlier_snapshot(db) {
        let ([feed], node) = (db.add(["a"]).await, db.node().await);
        let kept = change(&node, feed, "kept", Sink::Stdout, 1).await;
        for dies in [false, true] {
            let mut lease = lease_on(&node, feed).await;
            for _ in 0..2 {
                let (_, staged) = blobs(&mut lease, "lost");
                stage(&node, &mut lease, staged).await;
            }
            if dies {
                let next = lease_on(&node, feed).await;
                assert!(next.must_commit());
                assert_eq!(commit(&node, Commit::new(next)).await, Ok(()));
            } else {
                assert_eq!(commit(&node, Commit::new(lease)).await, Ok(()));
            }
            let ids = db.sql("SELECT id FROM blocks UNION ALL SELECT id FROM payloads UNION ALL SELECT payload FROM outbox").await;
            assert_eq!(ids, [kept.cast_signed(); 2]);
        }
    }

    async fn new_settings_refuse_one_commit_of_a_group(db) {
        db.put((1..=200).map(|no| put(&no.to_string(), Some(NOW))).collect()).await;
        let node = db.node().await;
        let leases = open_all(&node, &(1..=200).collect::<Vec<_>>()).await;
        db.put(vec![put("150", None)]).await;
        let expected: Vec<_> = leases.iter().map(|lease| lease.feed.id() != "150").collect();
        let commits = leases.into_iter().map(|lease| changed(lease, "x", Sink::Redis, 1).1).collect();
        let results = node.commit(commits, NOW).await.unwrap();
        assert_eq!(results.iter().map(Result::is_ok).collect::<Vec<_>>(), expected);
        assert_eq!([db.rows("outbox").await, db.rows("blocks").await, db.rows("history").await], [199; 3]);
        assert_eq!(db.feed("150").await.schedule.due_at, None);
    }

    async fn commits_that_the_database_refuses_fail_alone(db) {
        db.put((1..=50).map(|no| put(&no.to_string(), Some(NOW))).collect()).await;
        let node = db.node().await;
        let leases = open_all(&node, &(1..=50).collect::<Vec<_>>()).await;
        let mut commits: Vec<_> = leases.into_iter().map(|lease| changed(lease, "x", Sink::Redis, 1).1).collect();
        let mut expected = vec![Ok(()); 50];
        for bad in [0, 17, 18] {
            // A second block with the same id breaks the primary key.
            let blocks = &mut commits[bad].blobs.as_mut().unwrap().blocks;
            blocks.push(Blob { id: blocks[0].id, data: Vec::new() });
            expected[bad] = Err(Code::Database);
        }
        let results = node.commit(commits, NOW).await.unwrap();
        assert_eq!(results.into_iter().map(code).collect::<Vec<_>>(), expected);
        assert_eq!([db.rows("outbox").await, db.rows("blocks").await, db.rows("history WHERE number = 1").await], [47; 3]);
    }

    async fn a_commit_that_breaks_part_way_changes_nothing(db) {
        let ([feed], node) = (db.add(["a"]).await, db.node().await);
        db.sql("DROP TABLE history").await;
        let (_, changed) = changed(lease_on(&node, feed).await, "x", Sink::Redis, 1);
        assert_eq!(code(node.commit(vec![changed], NOW).await), Err(Code::Database));
        assert_eq!((db.feed("a").await.reading.head, db.rows("outbox").await, db.rows("blocks").await), (None, 0, 0));
    }

    async fn a_reader_keeps_its_moment_while_blocks_are_replaced(db) {
        let ([feed], node) = (db.add(["a"]).await, db.node().await);
        let old = change(&node, feed, "old", Sink::Stdout, 1).await;
        let overtaken = lease_on(&node, feed).await;
        let mut reader = db.store.feeds().snapshot("a").await.unwrap().unwrap();
        let (_, changed) = changed(lease_on(&node, feed).await, "new", Sink::Stdout, 1);
        assert_eq!(commit(&node, Commit { dropped_blocks: vec![old], ..changed }).await, Ok(()));

        assert_eq!(reader.blocks(&[old]).await.unwrap(), [b"old"]);
        assert_eq!(code(node.blocks(&overtaken.fence, &[old]).await), Err(Code::Busy));
        assert_eq!(code(node.blocks(&lease_on(&node, feed).await.fence, &[old]).await), Err(Code::CorruptState));
    }

    async fn a_large_payload_has_a_row_of_its_own_and_a_small_snapshot_is_loaded_whole(db) {
        let ([feed], node) = (db.add(["a"]).await, db.node().await);
        let large = "x".repeat(40_000);
        let mut ids = Vec::new();
        for data in ["small", &large, "last"] {
            ids.push(change(&node, feed, data, Sink::Stdout, 1).await);
        }
        assert_eq!(db.rows("payloads").await, 1);
        assert_eq!(payloads(&db.store.outbox().unprinted(None).await.unwrap()), ["small", &large, "last"]);
        let mut lease = lease_on(&node, feed).await;
        let loaded = node.load_with_blocks(&mut lease).await.unwrap();
        assert_eq!(Vec::from_iter(loaded.iter().map(|block| block.id)), [ids[0], ids[2]]);
        assert_eq!(lease.reading.unwrap().head.unwrap(), b"last");
        db.store.outbox().mark_printed(&[1, 2, 3], NOW).await.unwrap();
        db.store.outbox().prune(NOW + HOUR).await.unwrap();
        assert_eq!(db.payloads().await, 0);
    }

    async fn history_keeps_the_last_hundred_scans(db) {
        let ([feed], node) = (db.add(["a"]).await, db.node().await);
        for records in 1..=105 {
            let (lease, scan) = (lease_on(&node, feed).await, Some(scan(Outcome::Unchanged, records)));
            let kept = Commit { scan, keep_in_history: records < 105, ..Commit::new(lease) };
            assert_eq!(commit(&node, kept).await, Ok(()));
        }
        let history = db.store.feeds().history(feed).await.unwrap();
        assert!(history.iter().map(|scan| scan.stats.records).eq((5..=104).rev()));
    }
}

#[tokio::test]
async fn a_group_is_not_split_while_postgres_takes_no_writes() {
    let db = Db::postgres().await;
    let (feeds, node) = (db.add(["a", "b", "c", "d"]).await, db.node().await);
    let commits = open_all(&node, &feeds).await.into_iter().map(Commit::new).collect();
    // A sequence counts even in a transaction that fails.
    db.sql(
        "CREATE SEQUENCE tries;
         CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql
           AS $$ BEGIN PERFORM nextval('tries'); RAISE disk_full; END $$;
         CREATE TRIGGER fail BEFORE UPDATE ON feeds EXECUTE FUNCTION fail();
         CREATE TRIGGER fail BEFORE INSERT ON nodes EXECUTE FUNCTION fail()",
    )
    .await;
    assert_eq!(code(node.commit(commits, NOW).await), Err(Code::Database));
    assert_eq!(db.sql("SELECT last_value FROM tries").await, [2], "the group and one heartbeat");
}
