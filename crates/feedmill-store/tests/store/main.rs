//! The store's whole suite, which runs once on SQLite and once on a real PostgreSQL.

/// Defines tests that each get an empty [`Db`](crate::Db) of either kind.
macro_rules! on_both {
    ($(async fn $name:ident($db:ident) $body:block)*) => {$(
        mod $name {
            #[allow(unused_imports, reason = "a test may need nothing but its database")]
            use super::*;

            async fn check($db: crate::Db) $body

            #[tokio::test]
            async fn sqlite() {
                check(crate::Db::sqlite().await).await;
            }

            #[tokio::test]
            async fn postgres() {
                check(crate::Db::postgres().await).await;
            }
        }
    )*};
}

mod checks;
mod cluster;
mod commits;
mod databases;
mod feeds;
mod files;
mod leases;
mod outbox;
mod postgres_connections;
mod windows;

use std::sync::LazyLock;
use std::time::Duration;

use feedmill_model::{Code, Error, Event, Message, Outcome, Settings, Stats, Time};
use feedmill_store::{
    Blob, Commit, FeedNo, Lease, Location, NewOutboxRow, Opened, Origin, Put, Reading, Replaces, SINK_QUEUE,
    Scan, Scans, ShardSet, Sink, Staged, Store, StoredFeed, Wanted,
};
use feedmill_testkit::Postgres;
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row, SqliteConnection};
use tempfile::TempDir;

static POSTGRES: LazyLock<Postgres> = LazyLock::new(Postgres::start);

const NOW: Time = Time(1_000_000_000_000);
const HOUR: Duration = Duration::from_secs(3600);

struct Db {
    store: Store,
    location: Location,
    _folder: Option<TempDir>,
}

impl Db {
    async fn sqlite() -> Db {
        let folder = tempfile::tempdir().unwrap();
        Db::open(Location::Sqlite(folder.path().join("state.db")), Some(folder)).await
    }

    async fn postgres() -> Db {
        Db::open(Location::Postgres(POSTGRES.create_database().into()), None).await
    }

    async fn open(location: Location, folder: Option<TempDir>) -> Db {
        Db { store: Store::open(&location).await.unwrap(), location, _folder: folder }
    }

    /// A node with connections of its own, as another process has.
    async fn node(&self) -> Scans {
        Scans::new(Store::open(&self.location).await.unwrap().join(HOUR).await.unwrap())
    }

    /// Adds feeds that are due now, and returns their numbers.
    async fn add<const COUNT: usize>(&self, ids: [&str; COUNT]) -> [FeedNo; COUNT] {
        self.put(ids.map(|id| put(id, Some(NOW))).into()).await;
        let mut numbers = [0; COUNT];
        for (number, id) in numbers.iter_mut().zip(ids) {
            *number = self.feed(id).await.no;
        }
        numbers
    }

    async fn put(&self, puts: Vec<Put>) {
        let mut transaction = self.store.transaction().await.unwrap();
        transaction.put(puts, NOW).await.unwrap();
        transaction.commit().await.unwrap();
    }

    async fn feed(&self, id: &str) -> StoredFeed {
        self.store.feeds().find(id).await.unwrap().unwrap()
    }

    /// Lets every node's lifetime run out, so that only the next node to send a heartbeat is alive.
    async fn let_lifetimes_pass(&self) {
        self.sql("UPDATE nodes SET expires_at = expires_at - 3600001").await;
    }

    /// How many payloads there are, in rows of their own or in those of the outbox.
    async fn payloads(&self) -> i64 {
        self.rows("payloads").await + self.rows("outbox WHERE data IS NOT NULL").await
    }

    async fn rows(&self, table: &str) -> i64 {
        self.sql(&format!("SELECT COUNT(*) FROM {table}")).await[0]
    }

    /// Waits for the store's connections to end, because only then does PostgreSQL update its statistics.
    async fn close(&self) {
        self.store.close().await;
        let sessions =
            "pg_stat_activity WHERE application_name = 'feedmill' AND datname = current_database()";
        while self.rows(sessions).await > 0 {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// How many rows of a table, and entries of its indexes, PostgreSQL has read.
    async fn rows_read(&self, table: &str) -> i64 {
        let select = format!(
            "SELECT seq_tup_read + (SELECT SUM(idx_tup_read) FROM pg_stat_user_indexes WHERE relname = '{table}')::bigint
             FROM pg_stat_user_tables WHERE relname = '{table}'"
        );
        self.sql(&select).await[0]
    }

    /// Runs SQL on a separate connection, and returns the first column.
    async fn sql(&self, text: &str) -> Vec<i64> {
        match &self.location {
            Location::Sqlite(path) => {
                let mut db = SqliteConnection::connect(path.to_str().unwrap()).await.unwrap();
                let rows = sqlx::raw_sql(AssertSqlSafe(text)).fetch_all(&mut db).await.unwrap();
                rows.iter().map(|row| row.get(0)).collect()
            }
            Location::Postgres(url) => {
                let text = format!("SET search_path = feedmill; {text}");
                let mut db = PgConnection::connect(url.expose()).await.unwrap();
                let rows = sqlx::raw_sql(AssertSqlSafe(text)).fetch_all(&mut db).await.unwrap();
                rows.iter().map(|row| row.get(0)).collect()
            }
        }
    }
}

fn put(id: &str, due_at: Option<Time>) -> Put {
    let url = Some(format!("https://shop.example/{id}").into());
    let settings = Settings { id: Some(id.into()), url, ..Settings::default() };
    Put { settings, origin: Origin::Command, host: "shop.example".into(), due_at, replaces: Replaces::Source }
}

async fn lease_on(node: &Scans, feed: FeedNo) -> Lease {
    open_all(node, &[feed]).await.pop().expect("the feed is free")
}

async fn open_all(node: &Scans, feeds: &[FeedNo]) -> Vec<Lease> {
    node.open(feeds, Wanted::Any).await.unwrap().into_iter().filter_map(Opened::lease).collect()
}

async fn stage(node: &Scans, lease: &mut Lease, staged: Staged) {
    let receipt = node.stage(lease.fence, staged).await.unwrap();
    lease.fence.advance(receipt);
}

async fn commit(node: &Scans, commit: Commit) -> Result<(), Code> {
    code(node.commit(vec![commit], NOW).await.unwrap().remove(0))
}

/// Numbers as many rows as one push can take, and returns whether any were waiting.
async fn number(store: &Store) -> bool {
    let has_rows = store.outbox().has_unnumbered("").await.unwrap();
    store.outbox().number("", SINK_QUEUE, u64::MAX, &mut String::new()).await.unwrap();
    has_rows
}

fn code<T>(result: Result<T, Error>) -> Result<(), Code> {
    result.map(drop).map_err(|error| error.code)
}

fn scan(outcome: Outcome, records: u64) -> Scan {
    Scan { at: NOW, outcome, stats: Stats { records, ..Stats::default() }, version: None, error: None }
}

fn message() -> Message {
    Message::new(Event::FeedGone {}, NOW, feedmill_model::random())
}

/// A block and a payload that both hold `data`, under one new id.
fn blobs(lease: &mut Lease, data: &str) -> (u64, Staged) {
    let id = lease.fence.new_id();
    let blob = || vec![Blob { id, data: data.into() }];
    (id, Staged { blocks: blob(), payloads: blob() })
}

/// A scan that stores `data` as the head, as a block, and as the payload of a row of `messages` messages.
fn changed(mut lease: Lease, data: &str, sink: Sink, messages: u64) -> (u64, Commit) {
    let (id, staged) = blobs(&mut lease, data);
    lease.feed.sink = Some(sink);
    lease.feed.schedule.scanned_at = NOW;
    lease.reading = Some(Box::new(Reading { head: Some(data.into()), ..Reading::default() }));
    let commit = Commit {
        blobs: Some(staged),
        outbox_rows: vec![NewOutboxRow {
            message: message(),
            payload: Some(id),
            messages,
            bytes: data.len() as u64,
        }],
        scan: Some(scan(Outcome::Changed, messages)),
        keep_in_history: true,
        ..Commit::new(lease)
    };
    (id, commit)
}

/// Commits a [`changed`] scan, and returns the id of its block.
async fn change(node: &Scans, feed: FeedNo, data: &str, sink: Sink, messages: u64) -> u64 {
    let (id, changed) = changed(lease_on(node, feed).await, data, sink, messages);
    assert_eq!(commit(node, changed).await, Ok(()));
    id
}

fn payloads(rows: &[feedmill_store::OutboxRow]) -> Vec<&str> {
    rows.iter().map(|row| str::from_utf8(row.payload.as_deref().unwrap_or_default()).unwrap()).collect()
}
