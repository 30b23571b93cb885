//! Opening, upgrading, losing and copying a database.

use feedmill_store::Task;

use crate::*;

async fn check_copy(from: &Db, to: Db) {
    let ([feed, removed], node) = (from.add(["a", "removed"]).await, from.node().await);
    let block = change(&node, feed, "numbered", Sink::Redis, 2).await;
    from.store.number().await.unwrap();
    change(&node, removed, "waiting", Sink::Redis, 1).await;
    let (before, mut edit) = (from.feed("a").await, from.store.edit().await.unwrap());
    edit.remove(removed, NOW).await.unwrap();
    edit.request(&before, Task::Resync, None).await.unwrap();
    edit.commit().await.unwrap();
    assert_eq!(node.copy_to(&to.store).await.unwrap(), 1);
    assert_eq!(code(node.copy_to(&to.store).await), Err(Code::NotAllowed));
    node.leave().await.unwrap();

    let node = to.node().await;
    assert_eq!(
        (node.store().seed(), node.store().database_id()),
        (from.store.seed(), from.store.database_id())
    );
    assert_eq!(format!("{:?}", to.feed("a").await), format!("{before:?}"));
    assert_eq!(to.store.history(feed).await.unwrap().len(), 1);
    let lease = claim(&node, feed).await;
    assert_eq!(lease.requests[0].task, Task::Resync);
    assert_eq!(to.store.blocks(&lease, &[block]).await.unwrap(), [b"numbered"]);
    assert_eq!(commit(&node, changed(lease, "after", Sink::Redis, 1).1).await, Ok(()));
    assert!(to.add(["new"]).await[0] > removed);
    to.store.number().await.unwrap();
    let rows = to.store.numbered_after(0).await.unwrap();
    assert_eq!((bodies(&rows), rows[2].seq), (vec!["numbered", "waiting", "after"], 4));
}

on_both! {
    async fn a_newer_database_is_refused_untouched(db) {
        db.sql("INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
                SELECT 9999, description, success, checksum, 0 FROM _sqlx_migrations LIMIT 1").await;
        let failure = Store::open(&db.location).await.err().unwrap();
        assert!(failure.code == Code::DatabaseNewer && failure.message.contains("9999"), "{failure}");
        assert!(failure.hint.is_some() && failure.place.is_some());
        assert_eq!(db.rows("_sqlx_migrations WHERE version = 9999").await, 1);
    }

    async fn a_copy_to_postgres_goes_on_where_the_original_stopped(db) {
        check_copy(&db, Db::postgres().await).await;
    }

    async fn a_copy_to_sqlite_goes_on_where_the_original_stopped(db) {
        check_copy(&db, Db::sqlite().await).await;
    }

    async fn a_database_in_use_is_not_copied(db) {
        let (copier, _daemon) = (db.node().await, db.node().await);
        assert_eq!(code(copier.copy_to(&Db::sqlite().await.store).await), Err(Code::Busy));
    }
}

#[tokio::test]
async fn processes_that_start_together_make_one_database() {
    let folder = tempfile::tempdir().unwrap();
    for location in
        [Location::Sqlite(folder.path().join("new/a.db")), Location::Postgres(POSTGRES.create_database())]
    {
        let open = async || Store::open(&location).await.unwrap().seed();
        let seeds = tokio::join!(open(), open(), open());
        assert!(seeds.0 == seeds.1 && seeds.1 == seeds.2);
    }
}

#[tokio::test]
async fn a_lease_outlasts_a_restart_of_postgres() {
    let server = Postgres::start();
    let db = Db::open(Location::Postgres(server.create_database()), None).await;
    let ([feed], node) = (db.add(["a"]).await, db.node().await);
    let lease = claim(&node, feed).await;
    server.restart();
    // Each pooled connection fails once.
    let mut failures = 0;
    while let Err(failure) = node.beat().await {
        failures += 1;
        assert!(failure.code == Code::Database && failures <= 8, "{failure}");
    }
    assert_eq!(commit(&node, changed(lease, "x", Sink::Redis, 1).1).await, Ok(()));
}
