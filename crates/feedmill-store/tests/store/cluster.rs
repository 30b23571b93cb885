//! What nodes hold, and what becomes of that when one goes silent.

use std::collections::BTreeMap;

use feedmill_store::{Busy, Delay, Filter, LeaderRole, Node, Share};

use crate::*;

/// How many of the first 256 feeds are in each set.
fn sizes(share: &Share) -> [usize; 2] {
    [&share.kept, &share.surplus].map(|set| (0..256).filter(|feed| set.has(*feed)).count())
}

async fn balance(node: &Node) -> Share {
    node.shards()
        .balance(&ShardSet::ALL)
        .await
        .unwrap()
        .unwrap_or(Share { kept: ShardSet::ALL, surplus: ShardSet::NONE })
}

on_both! {
    async fn shards_are_shared_evenly_and_pass_on_when_their_owner_dies(db) {
        let (first, second) = (db.node().await, db.node().await);
        let (first, second) = (first.node(), second.node());
        assert_eq!(sizes(&balance(first).await), [256, 0]);
        assert!(first.shards().balance(&ShardSet::ALL).await.unwrap().is_none());
        assert_eq!(sizes(&balance(second).await), [0, 0]);
        let halved = balance(first).await;
        assert_eq!(sizes(&halved), [128, 128]);
        first.shards().give_up(&halved.surplus).await.unwrap();
        assert_eq!(balance(second).await.kept, halved.surplus);

        db.let_lifetimes_pass().await;
        assert!(second.beat().await.unwrap());
        let all = balance(second).await;
        assert_eq!(sizes(&all), [256, 0]);
        assert!((0..256).all(|feed| all.kept.abandoned_at(feed).is_some() == halved.kept.has(feed)));
        assert_eq!(sizes(&balance(first).await), [0, 0]);
        first.beat().await.unwrap();
        second.shards().retire().await.unwrap();
        assert_eq!(sizes(&balance(first).await), [256, 0]);
    }

    async fn a_leader_role_has_one_holder_until_it_leaves_or_misses_its_heartbeat(db) {
        let (first, second) = (db.node().await, db.node().await);
        let (first, second) = (first.node(), second.node());
        assert!(!first.roles().is_taken(LeaderRole::Commands).await.unwrap());
        assert!(first.roles().take(LeaderRole::Commands).await.unwrap());
        assert!(second.roles().take(LeaderRole::Relay).await.unwrap());
        assert!(!second.roles().take(LeaderRole::Commands).await.unwrap());
        assert_eq!(code(second.transaction_as_leader(LeaderRole::Commands).await), Err(Code::Busy));

        db.let_lifetimes_pass().await;
        second.beat().await.unwrap();
        assert!(!first.roles().take(LeaderRole::Print).await.unwrap(), "nobody would free it");
        assert!(second.roles().take(LeaderRole::Commands).await.unwrap());
        first.beat().await.unwrap();
        assert_eq!(code(first.transaction_as_leader(LeaderRole::Commands).await), Err(Code::Busy));
        assert!(!first.roles().take(LeaderRole::Relay).await.unwrap());
        second.leave().await.unwrap();
        assert!(first.roles().take(LeaderRole::Relay).await.unwrap());
    }

    async fn an_overdue_feed_is_late_only_if_it_has_no_owner_or_its_owner_says_so(db) {
        let ([a, b, c], scans, other) = (db.add(["a", "b", "c"]).await, db.node().await, db.node().await);
        let node = scans.node();
        let late = async || {
            let listed = db.store.reports().feeds(Filter::Late(NOW + HOUR), "", "", 9).await.unwrap();
            assert!(listed.iter().all(|feed| feed.is_late(NOW + HOUR)));
            assert_eq!(db.store.reports().totals(NOW + HOUR).await.unwrap().late, listed.len() as u64);
            assert_eq!(db.store.reports().freshness(NOW + HOUR).await.unwrap().fresh, 3 - listed.len() as u64);
            Vec::from_iter(listed.iter().map(|feed| feed.no))
        };
        node.claims().report_busy(&BTreeMap::from([(a, Busy::Long), (b, Busy::Briefly)])).await.unwrap();
        assert_eq!(late().await, [b, c]);
        balance(node).await;
        assert_eq!(late().await, [0; 0]);

        let delays = BTreeMap::from([(a, Delay::Late), (c, Delay::Declined)]);
        node.claims().report_delays(delays.clone()).await.unwrap();
        assert_eq!(late().await, [a, c]);
        let declined = other.node().timetable().declined(NOW).await.unwrap();
        assert_eq!(Vec::from_iter(declined.iter().map(|due| due.feed)), [c]);
        let writes = node.store().statement_counts().writes;
        node.claims().report_delays(delays).await.unwrap();
        node.claims().report_busy(&BTreeMap::from([(a, Busy::Briefly)])).await.unwrap();
        assert_eq!(node.store().statement_counts().writes, writes);

        node.claims().report_delays(BTreeMap::from([(b, Delay::Late)])).await.unwrap();
        assert_eq!(late().await, [b]);
        node.leave().await.unwrap();
        assert_eq!((late().await, db.rows("claims").await, db.rows("waiting").await), (vec![a, b, c], 0, 0));
    }
}

#[tokio::test]
async fn on_sqlite_a_dead_process_is_noticed_at_once() {
    let db = Db::sqlite().await;
    let ([feed], dead) = (db.add(["a"]).await, db.node().await);
    dead.node().claims().take(&[feed]).await.unwrap();
    assert!(db.feed("a").await.activity.is_claimed);
    drop(dead);
    // A process forked by another test shares the file lock until it calls exec, so this may need retries.
    let node = db.node().await;
    for _ in 0..1000 {
        if !db.feed("a").await.activity.is_claimed {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
        node.node().beat().await.unwrap();
    }
    panic!("the claim outlived its process");
}
