//! Changing and listing feeds.

use feedmill_model::Hold;
use feedmill_store::{Failing, Filter, Totals};

use crate::*;

async fn list(db: &Db, filter: Filter, search: &str, after: &str) -> Vec<String> {
    db.store.feeds(filter, search, after, 3).await.unwrap().iter().map(|feed| feed.id().to_owned()).collect()
}

on_both! {
    async fn a_transaction_that_is_dropped_changes_nothing(db) {
        let mut transaction = db.store.transaction().await.unwrap();
        transaction.put(vec![put("a", None)]).await.unwrap();
        transaction.add_message(Sink::Redis, None, message()).await.unwrap();
        drop(transaction);
        db.add(["b"]).await;
        assert_eq!([db.rows("feeds").await, db.rows("outbox").await], [1, 0]);
    }

    async fn new_settings_and_defaults_keep_the_snapshot(db) {
        let ([feed], node) = (db.add(["a"]).await, db.node().await);
        change(&node, feed, "kept", Sink::Stdout, 1).await;
        let mut transaction = db.store.transaction().await.unwrap();
        let settings = Settings { baseline: Some(true), ..Settings::default() };
        transaction.set_defaults(&feedmill_model::Defaults { settings, ..Default::default() }).await.unwrap();
        transaction.put(vec![Put { host: "new.example".into(), ..put("a", None) }]).await.unwrap();
        transaction.commit().await.unwrap();
        let stored = claim(&node, feed).await.feed;
        assert_eq!((stored.host.as_str(), stored.head.unwrap()), ("new.example", b"kept".into()));
        assert_eq!((stored.settings.baseline, stored.own_settings.baseline), (Some(true), None));
    }

    async fn a_removed_feed_leaves_only_its_messages_and_its_version(db) {
        let ([feed], node) = (db.add(["a"]).await, db.node().await);
        change(&node, feed, "owed", Sink::Stdout, 1).await;
        let mut lease = claim(&node, feed).await;
        let (_, staged) = blobs(&mut lease, "staged");
        node.stage(&lease, staged).await.unwrap().give_to(&mut lease);
        let mut transaction = db.store.transaction().await.unwrap();
        assert_eq!(transaction.take_version(feed, NOW).await.unwrap(), NOW.0);
        assert_eq!(transaction.remove(feed, NOW - HOUR).await.unwrap(), NOW.0 + 1);
        transaction.commit().await.unwrap();

        assert_ne!(db.add(["a"]).await, [feed]);
        assert_eq!(commit(&node, changed(lease, "late", Sink::Stdout, 1).1).await, Err(Code::Busy));
        assert_eq!(db.feed("a").await.next_version(NOW), NOW.0 + 2);
        assert_eq!([db.rows("blocks").await, db.rows("history").await, db.rows("bodies").await], [0, 0, 1]);
        assert_eq!(payloads(&db.store.unprinted(None).await.unwrap()), ["owed"]);
    }

    async fn a_resumed_feed_is_due_from_then_on(db) {
        db.put(vec![put("a", Some(NOW)), put("never", None), put("running", Some(NOW))]).await;
        let mut transaction = db.store.transaction().await.unwrap();
        for feed in [1, 2] {
            transaction.pause(feed).await.unwrap();
        }
        for feed in [1, 2, 3] {
            transaction.resume(feed, NOW + HOUR).await.unwrap();
        }
        let feeds = transaction.feeds_from(Origin::Command, 0).await.unwrap();
        assert_eq!(feeds.iter().map(|feed| feed.due_at).collect::<Vec<_>>(), [Some(NOW + HOUR), None, Some(NOW)]);
    }

    async fn lists_filter_search_and_page_alike(db) {
        let ([sick, _, _, _], node) = (db.add(["b_%", "Bcd", "é", "a'?"]).await, db.node().await);
        let mut lease = claim(&node, sick).await;
        let error = Error::new(Code::Timeout, "slow");
        lease.feed.state.failing = Some(Failing { error, since: NOW, scans: 1, repeats: 1 });
        lease.feed.state.hold = Some(Hold { keys: 12, since: NOW, release_at: None, sample: Vec::new() });
        assert_eq!(commit(&node, Commit { pause: true, ..Commit::new(lease) }).await, Ok(()));

        assert_eq!(list(&db, Filter::All, "SHOP.", "").await, ["Bcd", "a'?", "b_%"]);
        assert_eq!(list(&db, Filter::All, "", "b_%").await, ["é"]);
        for (filter, search) in [(Filter::All, "_%"), (Filter::Failing, ""), (Filter::Held, ""), (Filter::Paused, "\0")] {
            assert_eq!(list(&db, filter, search, "").await, ["b_%"]);
        }
        assert_eq!(list(&db, Filter::Late(NOW + HOUR), "", "").await, ["Bcd", "a'?", "é"]);
        let totals = Totals { feeds: 4, failing: 1, held: 1, stale: 0, paused: 1, late: 3, quarantined: 0 };
        assert_eq!(db.store.totals(NOW + HOUR).await.unwrap(), totals);
        assert_eq!(db.store.active().await.unwrap().len(), 3);
        assert!(db.store.feed("a\0").await.unwrap().is_none());
        assert!(db.store.transaction().await.unwrap().feed("a\0").await.unwrap().is_none());
    }
}
