//! Opening a database, and bringing its schema up to date.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use feedmill_model::random;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions};
use sqlx::{ConnectOptions, Connection as _, Executor};

use crate::error::{Result, database_error};
use crate::postgres::{Pool, Server};
use crate::sql::{Pools, TransactionMode, sql};
use crate::store::Shared;
use crate::{Location, Store, migrations};

/// How long a SQLite writer waits for another process to release the database.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// Prepares a PostgreSQL session for migrating.
///
/// The session may wait for another node's migration for as long as that takes. If it is cut off, the server ends
/// it, so that its lock does not keep other nodes from starting; servers before version 14 lack that setting.
/// `CREATE SCHEMA IF NOT EXISTS` would need a privilege even when the schema is there.
const BEFORE_MIGRATING: &str = "SET lock_timeout = 0; \
    SELECT set_config(name, '10s', false) FROM pg_settings WHERE name = 'idle_session_timeout'; \
    DO $$ BEGIN PERFORM pg_advisory_xact_lock(hashtext('feedmill')); \
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'feedmill') THEN CREATE SCHEMA feedmill; END IF; END $$";

impl Store {
    /// Opens the database and applies any pending migrations. A missing SQLite file is created.
    pub async fn open(location: &Location) -> Result<Store> {
        open(location).await.map_err(|error| error.at(location.to_string()))
    }

    /// Like [`open`](Self::open), but returns `None` instead of creating a missing SQLite file.
    pub async fn open_existing(location: &Location) -> Result<Option<Store>> {
        match location {
            Location::Sqlite(path) if !path.exists() => Ok(None),
            _ => Store::open(location).await.map(Some),
        }
    }
}

async fn open(location: &Location) -> Result<Store> {
    let pools = match location {
        Location::Sqlite(path) => open_sqlite(location, path).await?,
        Location::Postgres(url) => open_postgres(url.expose()).await?,
    };
    let select = || sql("SELECT database_id, seed FROM meta");
    let found = pools.read().await?.optional(select()).await?;
    let meta = match found {
        Some(meta) => meta,
        None => {
            let mut db = pools.begin(TransactionMode::DurableWrite).await?;
            let insert =
                sql("INSERT INTO meta (one, database_id, seed, defaults, sink, last_seq, syncs, version_floor, profiles)
                 VALUES (1, ?, ?, '{}', NULL, 0, 0, 0, '{}') ON CONFLICT DO NOTHING");
            db.run(insert.bind(format!("{:016x}", random() as u64)).bind(random() as u64)).await?;
            let meta = db.one(select()).await?;
            db.commit().await?;
            meta
        }
    };
    let (database_id, seed) = (meta.get("database_id")?, meta.count("seed")?);
    Ok(Store(Arc::new(Shared { pools, location: location.clone(), database_id, seed })))
}

async fn open_sqlite(location: &Location, path: &Path) -> Result<Pools> {
    if !path.exists() {
        fs::create_dir_all(path.parent().unwrap_or(path)).map_err(database_error)?;
        // Only the owner may read the file, because feed settings contain passwords.
        File::options().append(true).create(true).mode(0o600).open(path).map_err(database_error)?;
    }
    // sqlx takes no lock while it migrates SQLite, so processes must open the file one at a time.
    let _open_lock = lock_for_opening(&location.lock_folder().unwrap_or_default()).await?;
    let options = SqliteConnectOptions::new()
        .filename(path)
        .busy_timeout(BUSY_TIMEOUT)
        .pragma("temp_store", "MEMORY")
        .row_buffer_size(256)
        .disable_statement_logging();
    let pool =
        |size| SqlitePoolOptions::new().max_connections(size).test_before_acquire(false).max_lifetime(None);
    let writing = options
        .clone()
        // Pages are small because each poll updates one short row, and SQLite rewrites its whole page.
        .page_size(4096)
        .pragma("cache_size", "-6144")
        .journal_mode(SqliteJournalMode::Wal)
        // With rarer checkpoints, a page that changes often is written and synced fewer times.
        .pragma("wal_autocheckpoint", "4000")
        .pragma("journal_size_limit", "33554432");
    let writer = pool(1).idle_timeout(None).acquire_timeout(2 * BUSY_TIMEOUT).connect_lazy_with(writing);
    migrations::sqlite().run(&writer).await.map_err(migrations::error)?;
    let reading = options.pragma("query_only", "ON").pragma("cache_size", "-512");
    let readers = || pool(4).idle_timeout(Duration::from_secs(30)).connect_lazy_with(reading.clone());
    Ok(Pools::Sqlite { writer, readers: readers(), queries: readers() })
}

async fn lock_for_opening(folder: &Path) -> Result<File> {
    fs::create_dir_all(folder).map_err(database_error)?;
    // Locking the folder itself avoids leaving a lock file that another user could not open.
    let lock = File::open(folder).map_err(database_error)?;
    let deadline = tokio::time::Instant::now() + BUSY_TIMEOUT;
    loop {
        match lock.try_lock() {
            Ok(()) => return Ok(lock),
            Err(TryLockError::WouldBlock) if tokio::time::Instant::now() < deadline => {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            Err(error) => return Err(database_error(error)),
        }
    }
}

async fn open_postgres(url: &str) -> Result<Pools> {
    let server = Server::new(url)?;
    let mut session = server.open().await?;
    let migrating = async {
        session.connection.execute(BEFORE_MIGRATING).await.map_err(database_error)?;
        migrations::postgres()
            .run_direct(None, &mut session.connection, false)
            .await
            .map_err(migrations::error)
    };
    server.watch(session.key, &AtomicBool::new(false), migrating).await??;
    let _ = tokio::time::timeout(server.connect_timeout(), session.connection.close()).await;
    Pool::new(server).map(Pools::Postgres)
}
