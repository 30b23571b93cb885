//! Opening, upgrading, losing and copying a database.

use feedmill_store::Task;

use crate::*;

const NEWER: &str = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
                     SELECT 9999, description, success, checksum, 0 FROM _sqlx_migrations LIMIT 1";

async fn check_copy(from: &Db, to: Db) {
    let ([feed, removed], node) = (from.add(["a", "removed"]).await, from.node().await);
    let block = change(&node, feed, "numbered", Sink::Redis, 2).await;
    number(&from.store).await;
    change(&node, removed, "waiting", Sink::Redis, 1).await;
    let (before, mut transaction) = (from.feed("a").await, from.store.transaction().await.unwrap());
    transaction.remove(removed, NOW).await.unwrap();
    transaction.request(&before, Task::Resync, None).await.unwrap().unwrap();
    transaction.commit().await.unwrap();
    node.node().leave().await.unwrap();
    assert_eq!(from.store.copy_to(&to.store).await.unwrap(), 1);
    assert_eq!(code(from.store.copy_to(&to.store).await), Err(Code::NotAllowed));

    let node = to.node().await;
    assert_eq!(
        (node.node().store().seed(), node.node().store().database_id()),
        (from.store.seed(), from.store.database_id())
    );
    assert_eq!(format!("{:?}", to.feed("a").await), format!("{before:?}"));
    assert_eq!(to.store.feeds().history(feed).await.unwrap().len(), 1);
    let lease = lease_on(&node, feed).await;
    assert_eq!(lease.requests[0].task, Task::Resync);
    assert_eq!(node.blocks(&lease.fence, &[block]).await.unwrap(), [b"numbered"]);
    assert_eq!(commit(&node, changed(lease, "after", Sink::Redis, 1).1).await, Ok(()));
    assert!(to.add(["new"]).await[0] > removed);
    number(&to.store).await;
    let rows = to.store.outbox().numbered_after(SINK_QUEUE, 0).await.unwrap();
    assert_eq!((payloads(&rows), rows[2].seq), (vec!["numbered", "waiting", "after"], 4));
}

on_both! {
    async fn a_newer_database_is_refused_untouched(db) {
        db.sql(NEWER).await;
        let error = Store::open(&db.location).await.err().unwrap();
        assert!(error.code == Code::DatabaseNewer && error.message.contains("9999"), "{error}");
        assert!(error.hint.is_some() && error.place.is_some());
        assert_eq!(db.rows("_sqlx_migrations WHERE version = 9999").await, 1);
    }

    async fn a_node_writes_nothing_once_the_schema_is_newer(db) {
        let ([leased, free], node) = (db.add(["a", "b"]).await, db.node().await);
        let mut lease = lease_on(&node, leased).await;
        db.sql(NEWER).await;
        let (_, staged) = blobs(&mut lease, "x");
        let codes = [
            code(node.stage(lease.fence, staged).await),
            code(node.commit(vec![changed(lease, "x", Sink::Redis, 1).1], NOW).await),
            code(node.claim(&[free], Wanted::Any).await),
            code(node.node().beat().await),
            code(node.node().store().transaction().await),
        ];
        assert_eq!(codes, [Err(Code::DatabaseNewer); 5]);
        assert_eq!(node.node().store().outdated().await.code, Code::DatabaseNewer);
        assert_eq!((db.rows("blocks").await, db.feed("a").await.reading.head, db.feed("b").await.activity.is_claimed), (0, None, false));
    }

    async fn a_copy_to_postgres_goes_on_where_the_original_stopped(db) {
        check_copy(&db, Db::postgres().await).await;
    }

    async fn a_copy_to_sqlite_goes_on_where_the_original_stopped(db) {
        check_copy(&db, Db::sqlite().await).await;
    }

    async fn a_database_in_use_is_not_copied(db) {
        let _daemon = db.node().await;
        assert_eq!(code(db.store.copy_to(&Db::sqlite().await.store).await), Err(Code::Busy));
    }
}

#[tokio::test]
async fn processes_that_start_together_make_one_database_in_sqlite_or_postgres() {
    let folder = tempfile::tempdir().unwrap();
    for location in [
        Location::Sqlite(folder.path().join("new/a.db")),
        Location::Postgres(POSTGRES.create_database().into()),
    ] {
        let open = async || Store::open(&location).await.unwrap().seed();
        let seeds = tokio::join!(open(), open(), open());
        assert!(seeds.0 == seeds.1 && seeds.1 == seeds.2);
    }
}

#[tokio::test]
async fn a_lease_outlasts_a_restart_of_postgres() {
    let server = Postgres::start();
    let db = Db::open(Location::Postgres(server.create_database().into()), None).await;
    let ([feed], node) = (db.add(["a"]).await, db.node().await);
    let lease = lease_on(&node, feed).await;
    server.restart();
    // The first broken connection fails one query, and then all are replaced.
    assert_eq!(
        [code(node.node().beat().await), code(node.node().beat().await)],
        [Err(Code::Database), Ok(())]
    );
    assert_eq!(commit(&node, changed(lease, "x", Sink::Redis, 1).1).await, Ok(()));
}

/// PostgreSQL keeps the plans that it made while the tables were small.
#[tokio::test]
async fn polls_read_few_rows_after_postgres_has_grown_to_100_000_feeds() {
    let db = Db::postgres().await;
    db.put((0..40).map(|no| put(&no.to_string(), Some(NOW))).collect()).await;
    db.sql("ALTER TABLE feeds SET (autovacuum_enabled = off); ANALYZE").await;
    let node = Scans::new(db.store.join(HOUR).await.unwrap());
    let poll = async || {
        node.node().timetable().take_rescheduled(&ShardSet::ALL).await.unwrap();
        let leases = open_all(&node, &Vec::from_iter(1..=32)).await;
        assert_eq!((leases.len(), node.node().beat().await.unwrap()), (32, false));
        let commits = leases.into_iter().map(|lease| changed(lease, "x", Sink::Redis, 1).1).collect();
        node.commit(commits, NOW).await.unwrap();
        let sent = db.store.outbox().last_seq(SINK_QUEUE).await.unwrap();
        number(&db.store).await;
        assert_eq!(db.store.outbox().numbered_after(SINK_QUEUE, sent).await.unwrap().len(), 32);
        db.store.outbox().mark_sent_through(SINK_QUEUE, sent + 32, NOW).await.unwrap();
        db.store.outbox().prune(NOW + HOUR).await.unwrap();
        assert_eq!(db.store.outbox().backlog(Sink::Redis).await.unwrap().messages, 0);
        assert!(node.node().timetable().requested(&ShardSet::ALL, 0, 32).await.unwrap().is_empty());
    };
    for _ in 0..20 {
        poll().await;
    }
    db.sql(
        "INSERT INTO feeds (id, origin, host, version, settings)
           SELECT 'more-' || n, 'command', '', 0, '{}' FROM generate_series(1, 100000) AS n;
         INSERT INTO checks (feed, due_at) SELECT n, 2e12 + n FROM generate_series(41, 100040) AS n;
         INSERT INTO payloads SELECT no, 0, '' FROM generate_series(1, 100000) AS no;
         INSERT INTO outbox (sink, feed, messages, bytes, seq, created_at, sent_at, message)
           SELECT 'redis', n, 1, 0, -n, 0, 2e12, '' FROM generate_series(1, 100000) AS n",
    )
    .await;
    for _ in 0..5 {
        poll().await;
    }

    db.close().await;
    for table in ["feeds", "checks", "outbox", "payloads"] {
        let read = db.rows_read(table).await;
        assert!((i64::from(table != "payloads")..100_000).contains(&read), "{read} rows of {table}");
    }
}
