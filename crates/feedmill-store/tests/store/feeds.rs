//! Changing and listing feeds.

use feedmill_model::Hold;
use feedmill_store::{Failing, Filter, Totals};

use crate::*;

async fn list(db: &Db, filter: Filter<'_>, search: &str, after: &str) -> Vec<String> {
    db.store
        .reports()
        .feeds(filter, search, after, 3)
        .await
        .unwrap()
        .iter()
        .map(|feed| feed.id().to_owned())
        .collect()
}

on_both! {
    async fn a_transaction_that_is_dropped_changes_nothing(db) {
        let mut transaction = db.store.transaction().await.unwrap();
        transaction.put(vec![put("a", None)], NOW).await.unwrap();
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
        transaction.put(vec![Put { host: "new.example".into(), ..put("a", None) }], NOW).await.unwrap();
        transaction.commit().await.unwrap();
        let stored = db.feed("a").await;
        assert_eq!(lease_on(&node, feed).await.feed.settings.baseline, Some(true));
        assert_eq!((stored.host.as_str(), stored.reading.head.clone().unwrap()), ("new.example", b"kept".into()));
        assert_eq!((stored.settings.baseline, stored.own_settings.baseline), (Some(true), None));
    }

    async fn a_removed_feed_leaves_only_its_messages_and_its_version(db) {
        let ([feed], node) = (db.add(["a"]).await, db.node().await);
        change(&node, feed, "owed", Sink::Stdout, 1).await;
        let mut lease = lease_on(&node, feed).await;
        let (_, staged) = blobs(&mut lease, "staged");
        stage(&node, &mut lease, staged).await;
        let mut transaction = db.store.transaction().await.unwrap();
        assert_eq!(transaction.take_version(feed, NOW).await.unwrap(), NOW.0);
        assert_eq!(transaction.remove(feed, NOW - HOUR).await.unwrap().version, NOW.0 + 1);
        transaction.commit().await.unwrap();

        assert_ne!(db.add(["a"]).await, [feed]);
        assert_eq!(commit(&node, changed(lease, "late", Sink::Stdout, 1).1).await, Err(Code::Busy));
        assert_eq!(db.feed("a").await.next_version(NOW), NOW.0 + 2);
        assert_eq!([db.rows("blocks").await, db.rows("history").await, db.payloads().await], [0, 0, 1]);
        assert_eq!(payloads(&db.store.outbox().unprinted(None).await.unwrap()), ["owed"]);
    }

    async fn a_resumed_feed_is_due_from_then_on(db) {
        db.put(vec![put("a", Some(NOW)), put("never", None), put("running", Some(NOW))]).await;
        let mut transaction = db.store.transaction().await.unwrap();
        for feed in [1, 2] {
            transaction.pause(&[feed]).await.unwrap();
        }
        for feed in [1, 2, 3] {
            transaction.resume(feed, NOW + HOUR).await.unwrap();
        }
        let feeds = transaction.feeds_from(Origin::Command, 0).await.unwrap();
        assert_eq!(feeds.iter().map(|feed| feed.schedule.due_at).collect::<Vec<_>>(), [Some(NOW + HOUR), None, Some(NOW)]);
    }

    async fn a_search_ignores_the_case_of_any_script_and_takes_urls(db) {
        let feed = |id: &str, host: &str, path: &str| {
            let settings = Settings { id: Some(id.into()), url: Some(format!("https://{host}/{path}").into()), ..Settings::default() };
            Put { settings, host: host.into(), ..put(id, None) }
        };
        let shop = "xn--bcher-kva.example";
        db.put(vec![feed("Große-Ärmel", shop, "a.xml?key=1"), feed("ΟΔΟΣ", shop, "b.xml"), feed("eu/7", "c.example", "")]).await;
        for (search, found) in [
            ("ärmel", &["Große-Ärmel"][..]),
            ("GROSSE", &["Große-Ärmel"]),
            ("οδος", &["ΟΔΟΣ"]),
            ("BÜCHER", &["Große-Ärmel", "ΟΔΟΣ"]),
            ("http://bücher.example/a.xml?key=1#top", &["Große-Ärmel"]),
            ("bücher.example/b.xml", &["ΟΔΟΣ"]),
            ("https://bücher.example/a.xml?key=***", &["Große-Ärmel", "ΟΔΟΣ"]),
            ("EU/7", &["eu/7"]),
            ("https://d.example/", &[]),
        ] {
            assert_eq!(list(&db, Filter::All, search, "").await, found, "{search}");
        }
        assert_eq!(list(&db, Filter::Paused, "bücher.example/b.xml", "").await, [""; 0]);
    }

    async fn failures_are_grouped_by_code_and_host(db) {
        let failures = [("a", "one", Code::Dns), ("b", "two", Code::Timeout), ("c", "two", Code::Timeout), ("d", "one", Code::Timeout)];
        db.put(failures.iter().map(|(id, host, _)| Put { host: host.to_string(), ..put(id, Some(NOW)) }).collect()).await;
        db.add(["well"]).await;
        let node = db.node().await;
        for (id, _, code) in failures {
            let mut lease = lease_on(&node, db.feed(id).await.no).await;
            lease.feed.state.failing = Some(Failing { error: Error::new(code, ""), since: NOW, scans: 1, repeats: 1, expiry: None });
            assert_eq!(commit(&node, Commit::new(lease)).await, Ok(()));
        }
        let causes = db.store.reports().failure_causes().await.unwrap();
        let causes: Vec<_> = causes.iter().map(|it| (it.code.as_str(), it.feeds, it.hosts)).collect();
        assert_eq!(causes, [("timeout", 3, 2), ("dns", 1, 1)]);
        let groups = db.store.reports().failure_groups("", 0, 2).await.unwrap();
        let groups: Vec<_> = groups.iter().map(|it| (it.host.as_str(), it.feeds, it.example.as_str())).collect();
        assert_eq!(groups, [("two", 2, "b"), ("one", 1, "a")]);
        assert_eq!(db.store.reports().failure_groups("timeout", 1, 9).await.unwrap()[0].example, "d");
        assert_eq!(list(&db, Filter::FailingWith(Code::Timeout, None), "", "b").await, ["c", "d"]);
        assert_eq!(list(&db, Filter::FailingWith(Code::Timeout, Some("two")), "", "").await, ["b", "c"]);
        assert_eq!(list(&db, Filter::Attention(NOW + HOUR), "", "b").await, ["c", "d", "well"]);
        assert_eq!(list(&db, Filter::Attention(NOW), "", "b").await, ["c", "d"]);
        let freshness = db.store.reports().freshness(NOW).await.unwrap();
        assert_eq!((freshness.scheduled, freshness.fresh, freshness.late_since), (5, 1, None));
    }

    async fn an_override_is_found_only_by_its_own_key(db) {
        let [feed] = db.add(["a"]).await;
        let correction = feedmill_model::Override { key: "k".into(), hide: true, ..Default::default() };
        let mut transaction = db.store.transaction().await.unwrap();
        transaction.set_override(feed, &correction, (None, None), NOW).await.unwrap();
        transaction.commit().await.unwrap();
        assert!(db.store.override_of(feed, "k").await.unwrap().unwrap().correction.hide);
        assert!(db.store.override_of(feed, "k\0").await.unwrap().is_none());
    }

    async fn lists_filter_search_and_page_alike(db) {
        let ([sick, _, _, _], node) = (db.add(["b_%", "Bcd", "é", "a'?"]).await, db.node().await);
        let mut lease = lease_on(&node, sick).await;
        let error = Error::new(Code::Timeout, "slow");
        lease.feed.state.failing = Some(Failing { error, since: NOW, scans: 1, repeats: 1, expiry: None });
        lease.feed.state.hold = Some(Hold { keys: 12, since: NOW, ..Hold::default() });
        assert_eq!(commit(&node, Commit { pause: true, ..Commit::new(lease) }).await, Ok(()));

        assert_eq!(list(&db, Filter::All, "SHOP.", "").await, ["Bcd", "a'?", "b_%"]);
        assert_eq!(list(&db, Filter::All, "", "b_%").await, ["é"]);
        for (filter, search) in [(Filter::All, "_%"), (Filter::Failing, ""), (Filter::Held, ""), (Filter::Paused, "\0")] {
            assert_eq!(list(&db, filter, search, "").await, ["b_%"]);
        }
        assert_eq!(list(&db, Filter::Late(NOW + HOUR), "", "").await, ["Bcd", "a'?", "é"]);
        let totals = Totals { feeds: 4, failing: 1, held: 1, held_records: 0, stale: 0, paused: 1, late: 3, quarantined: 0 };
        assert_eq!(db.store.reports().totals(NOW + HOUR).await.unwrap(), totals);
        assert_eq!(node.node().timetable().active().await.unwrap().len(), 3);
        assert!(db.store.feeds().find("a\0").await.unwrap().is_none());
        assert!(db.store.transaction().await.unwrap().feed("a\0").await.unwrap().is_none());
    }
}
