//! Connections that go silent, become read-only, or are all wanted at once.

use feedmill_testkit::Proxy;
use tokio::time::{sleep, timeout};

use feedmill_store::Node;

use crate::*;

const LEASE: Duration = Duration::from_secs(1);
/// Far more than the deadlines that follow from [`LEASE`]. It only ever delays a failure.
const PATIENCE: Duration = Duration::from_secs(45);

/// A database with the feed `a`, and a node that reaches it through a proxy.
async fn behind_proxy() -> (Db, Proxy, Node) {
    let (url, proxy) = (POSTGRES.create_database(), Proxy::to(POSTGRES.port()));
    let store = Store::open(&Location::Postgres(proxy.url_for(&url).into())).await.unwrap();
    let db = Db::open(Location::Postgres(url.into()), None).await;
    db.add(["a"]).await;
    (db, proxy, store.join(LEASE).await.unwrap())
}

async fn in_time<T>(work: impl Future<Output = T>) -> T {
    timeout(PATIENCE, work).await.expect("the call has a deadline")
}

/// Waits until this many sessions of the database meet the condition.
async fn wait_for_sessions(db: &Db, condition: &str, count: i64) {
    let sessions = format!("pg_stat_activity WHERE datname = current_database() AND {condition}");
    in_time(async {
        while db.rows(&sessions).await != count {
            sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
}

#[tokio::test]
async fn one_silent_connection_is_enough_to_replace_them_all() {
    let (db, proxy, node) = behind_proxy().await;
    let mut snapshots = Vec::new();
    for _ in 0..8 {
        snapshots.push(node.store().feeds().snapshot("a").await.unwrap());
    }
    drop(snapshots);
    wait_for_sessions(&db, "query = 'ROLLBACK' AND state = 'idle'", 8).await;
    proxy.freeze_open();
    assert_eq!(code(in_time(node.beat()).await), Err(Code::Database));
    assert_eq!(code(in_time(node.beat()).await), Ok(()));
}

#[tokio::test]
async fn silent_rollbacks_free_their_places_and_their_sessions_are_ended() {
    let (db, proxy, node) = behind_proxy().await;
    let mut snapshots = Vec::new();
    for _ in 0..8 {
        snapshots.push(node.store().feeds().snapshot("a").await.unwrap());
    }
    proxy.freeze_open();
    drop(snapshots);
    // The server has no timeout of its own for these transactions.
    in_time(async {
        while db
            .rows("pg_stat_activity WHERE datname = current_database() AND state = 'idle in transaction'")
            .await
            > 0
        {
            node.beat().await.unwrap();
            sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
}

#[tokio::test]
async fn every_call_ends_while_nothing_answers() {
    let (db, proxy, node) = behind_proxy().await;
    let store = node.store();
    let (mut transaction, snapshot) =
        (store.transaction().await.unwrap(), store.feeds().snapshot("a").await.unwrap());
    transaction.put(vec![put("b", None)], NOW).await.unwrap();
    proxy.freeze_all();
    let (committed, read) = in_time(async { tokio::join!(transaction.commit(), store.ping()) }).await;
    assert_eq!([code(committed), code(read)], [Err(Code::Database); 2]);

    proxy.serve_new();
    drop(in_time(store.transaction()).await.unwrap());
    assert_eq!(db.rows("feeds").await, 1);
    proxy.freeze_all();
    in_time(store.close()).await;
    drop(snapshot);
}

#[tokio::test]
async fn a_migration_that_is_cut_off_fails_and_lets_the_next_one_run() {
    let (url, proxy) = (POSTGRES.create_database(), Proxy::to(POSTGRES.port()));
    let db = Db::open(Location::Postgres(url.clone().into()), None).await;
    let mut blocker = PgConnection::connect(&url).await.unwrap();
    sqlx::raw_sql("BEGIN; LOCK feedmill._sqlx_migrations").execute(&mut blocker).await.unwrap();
    let cut_off = async {
        wait_for_sessions(&db, "wait_event_type = 'Lock'", 1).await;
        proxy.freeze_open();
        blocker.close().await.unwrap();
    };
    let location = Location::Postgres(proxy.url_for(&url).into());
    let (opened, ()) = in_time(async { tokio::join!(Store::open(&location), cut_off) }).await;
    assert_eq!(code(opened), Err(Code::Database));
    assert_eq!(code(in_time(Store::open(&location)).await), Ok(()));
}

#[tokio::test]
async fn a_statement_may_take_many_leases_on_a_healthy_server() {
    let (db, _proxy, node) = behind_proxy().await;
    db.sql(
        "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(4); RETURN NULL; END';
         CREATE TRIGGER slow AFTER INSERT ON nodes EXECUTE FUNCTION slow()",
    )
    .await;
    assert_eq!(code(node.beat().await), Ok(()));
}

#[tokio::test]
async fn a_read_only_server_fails_the_ping_and_is_left_for_the_primary() {
    let primary = Postgres::start();
    let url = primary.create_database();
    let proxy = Proxy::to(primary.port());
    let store = Store::open(&Location::Postgres(proxy.url_for(&url).into())).await.unwrap();
    let (node, replica) = (store.join(HOUR).await.unwrap(), primary.start_replica());
    let is_read_only =
        |result: Result<(), Error>| result.is_err_and(|error| error.message.contains("read-only"));

    // An open session becomes read-only. The first one finds out by a ping, and the second by a write.
    for pings in [true, false] {
        primary.set("default_transaction_read_only", "on");
        assert!(is_read_only(if pings { store.ping().await } else { node.beat().await.map(drop) }));
        primary.set("default_transaction_read_only", "off");
        proxy.point_at(replica.port());
        assert!(is_read_only(store.ping().await));
        proxy.point_at(primary.port());
        node.beat().await.unwrap();
    }
}

#[tokio::test]
async fn a_durable_write_survives_a_crash_with_synchronous_commit_off() {
    let server = Postgres::start();
    let db = Db::open(Location::Postgres(server.create_database().into()), None).await;
    server.set("wal_writer_delay", "10s");
    server.set("synchronous_commit", "off");
    db.add(["a"]).await;
    server.restart();
    assert_eq!(db.rows("feeds").await, 1);
}

on_both! {
    async fn queries_leave_connections_for_the_other_work(db) {
        let ([feed], node) = (db.add(["a"]).await, db.store.join(HOUR).await.unwrap());
        let (opened, mut snapshots) = tokio::sync::mpsc::channel(40);
        for _ in 0..40 {
            let (queries, opened) = (db.store.for_queries(), opened.clone());
            tokio::spawn(async move { opened.send(queries.feeds().snapshot("a").await).await.is_ok() });
        }
        let mut held = Vec::new();
        in_time(async {
            while held.len() < 4 {
                held.push(snapshots.recv().await.unwrap().unwrap());
            }
        })
        .await;
        db.store.ping().await.unwrap();
        change(&Scans::new(node.clone()), feed, "x", Sink::Redis, 1).await;
        assert!(snapshots.is_empty());

        held.clear();
        for _ in 4..40 {
            assert!(snapshots.recv().await.unwrap().unwrap().is_some());
        }
    }
}

#[test]
fn a_url_that_libpq_refuses_or_reads_differently_is_refused() {
    let parse = |rest: &str| Location::parse(&format!("postgres://ann:secret@{rest}"), "".as_ref());
    for (rest, named) in [
        ("db/feeds?sslmod=require", "sslmod"),
        ("db/feeds?sslmode=requir", "sslmode"),
        ("db/feeds?sslmode=require&sslrootcert=system", "system's roots"),
        ("db/feeds?channel_binding=require", "channel_binding"),
        ("db/feeds?gssencmode=require", "gssencmode"),
        ("db/feeds?require_auth=scram-sha-256", "require_auth"),
        ("db/feeds?sslcrl=revoked.pem", "sslcrl"),
        ("db/feeds?ssl_min_protocol_version=TLSv1.3", "ssl_min_protocol_version"),
        ("db/feeds?target_session_attrs=standby", "target_session_attrs"),
        ("db/feeds#?sslmode=require", "not a valid"),
        ("a:1,b:2/feeds", "several hosts"),
        ("db/feeds?host=a,b", "several hosts"),
    ] {
        let error = parse(rest).err().expect(rest);
        assert!(error.code == Code::BadConfig && error.hint.is_some(), "{error}");
        assert!(error.message.contains(named) && !error.message.contains("secret"), "{error}");
    }
    for rest in [
        "db/feeds?target_session_attrs=read-write&connect_timeout=5&keepalives=1&channel_binding=prefer",
        "db/feeds?sslrootcert=system",
        "db/feeds?ssl-mode=require&statement-cache-capacity=10&options[work_mem]=8MB",
        "db/feeds?host=/run/postgresql&options=-c%20work_mem%3D8MB&",
    ] {
        assert!(parse(rest).is_ok(), "{rest}");
    }
}
