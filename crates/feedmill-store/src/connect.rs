//! Opening a database, and bringing its schema up to date.

use std::fmt;
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use feedmill_model::{Code, Error, mask_url, unique};
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions};
use sqlx::{ConnectOptions, Connection as _};

use crate::sql::{Begin, Pools, database_error, sql};
use crate::{Result, Shared, Store};

static SQLITE: Migrator = sqlx::migrate!("./migrations/sqlite");
static POSTGRES: Migrator = sqlx::migrate!("./migrations/postgres");

/// How long a SQLite writer waits for another process.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// Our tables have a schema of their own, so they can share a database with the app's. The idle
/// limit frees the row locks of a node that froze inside a transaction. Every statement is written for
/// an index, and a plan made while a table was small would otherwise go on reading all of it.
const POSTGRES_SESSION: &str = "SET search_path = feedmill; SET idle_in_transaction_session_timeout = '10s'; \
                                SET client_min_messages = warning; SET jit = off; \
                                SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off";

/// Where the database is.
#[derive(Clone, PartialEq, Eq)]
pub enum Location {
    Sqlite(PathBuf),
    Postgres(String),
}

impl Location {
    /// Reads a `postgres://` URL, or a SQLite path, which if relative starts at `folder`.
    pub fn parse(text: &str, folder: &Path) -> Result<Location> {
        let wrong = |cause: String| {
            Error::new(Code::BadConfig, cause)
                .hint("give a SQLite file path or postgres://USER@HOST/DATABASE")
        };
        match text.split_once("://") {
            Some(("postgres" | "postgresql", _)) => match text.parse::<PgConnectOptions>() {
                Ok(_) => Ok(Location::Postgres(text.to_owned())),
                Err(_) => Err(wrong(format!("{} is not a valid PostgreSQL URL", mask_url(text)))),
            },
            Some(("sqlite", path)) => Ok(Location::Sqlite(folder.join(path))),
            Some((scheme, _)) => Err(wrong(format!("`{scheme}` databases are not supported"))),
            None if text.is_empty() || text == ":memory:" => Err(wrong("the database needs a file".into())),
            None => Ok(Location::Sqlite(folder.join(text))),
        }
    }

    /// The folder of lock files through which processes on one SQLite file see each other.
    pub(crate) fn locks(&self) -> Option<PathBuf> {
        let Location::Sqlite(path) = self else { return None };
        let mut folder = path.canonicalize().unwrap_or_else(|_| path.clone()).into_os_string();
        folder.push("-locks");
        Some(folder.into())
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Location::Sqlite(path) => path.display().fmt(f),
            Location::Postgres(url) => f.write_str(&mask_url(url)),
        }
    }
}

impl Store {
    /// Opens the database, creating it if need be.
    pub async fn open(location: &Location) -> Result<Store> {
        open(location).await.map_err(|error| error.at(location.to_string()))
    }

    /// Opens the database unless it is a SQLite file that does not exist yet.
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
        Location::Postgres(url) => open_postgres(url).await?,
    };
    let select = || sql("SELECT database_id, seed FROM meta");
    let found = pools.read().await?.optional(select()).await?;
    let meta = match found {
        Some(meta) => meta,
        None => {
            let mut db = pools.begin(Begin::DurableWrite).await?;
            let insert = sql("INSERT INTO meta VALUES (1, ?, ?, '{}', NULL, 0, 0, 0) ON CONFLICT DO NOTHING");
            db.run(insert.bind(format!("{:016x}", unique() as u64)).bind(unique() as u64)).await?;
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
        // Feed settings hold passwords.
        File::options().append(true).create(true).mode(0o600).open(path).map_err(database_error)?;
    }
    // SQLite's migrations take no lock of their own.
    let _only_opener = lock_opening(&location.locks().unwrap_or_default()).await?;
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
        // A poll rewrites one short row, and so a whole page.
        .page_size(4096)
        .pragma("cache_size", "-6144")
        .journal_mode(SqliteJournalMode::Wal)
        // Fewer checkpoints write a page that changes often fewer times, and wait for the disk less.
        .pragma("wal_autocheckpoint", "4000")
        .pragma("journal_size_limit", "33554432");
    let writer = pool(1).idle_timeout(None).acquire_timeout(2 * BUSY_TIMEOUT).connect_lazy_with(writing);
    SQLITE.run(&writer).await.map_err(migration_error)?;
    let reading = options.pragma("query_only", "ON").pragma("cache_size", "-512");
    let readers = pool(4).idle_timeout(Duration::from_secs(30)).connect_lazy_with(reading);
    Ok(Pools::Sqlite { writer, readers })
}

async fn lock_opening(folder: &Path) -> Result<File> {
    fs::create_dir_all(folder).map_err(database_error)?;
    // The folder itself, so that no file is left that another user could not open.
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
    let options = url.parse::<PgConnectOptions>().map_err(database_error)?.disable_statement_logging();
    let options = match options.get_application_name() {
        Some(_) => options,
        None => options.application_name("feedmill"),
    };
    // A connection of its own reports why it failed; the pool would only time out.
    let connecting = tokio::time::timeout(Duration::from_secs(10), options.connect());
    let mut connection =
        connecting.await.map_err(|_| database_error("no answer in 10 seconds"))?.map_err(database_error)?;
    // CREATE SCHEMA IF NOT EXISTS needs a privilege even when the schema is there.
    let create = "DO $$ BEGIN PERFORM pg_advisory_xact_lock(hashtext('feedmill')); \
                  IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'feedmill') \
                  THEN CREATE SCHEMA feedmill; END IF; END $$";
    for text in [POSTGRES_SESSION, create] {
        sqlx::Executor::execute(&mut connection, text).await.map_err(database_error)?;
    }
    POSTGRES.run_direct(None, &mut connection, false).await.map_err(migration_error)?;
    connection.close().await.map_err(database_error)?;
    let pool = PgPoolOptions::new()
        .max_connections(8)
        .test_before_acquire(false)
        .acquire_timeout(Duration::from_secs(10))
        .after_connect(|connection, _| {
            Box::pin(async move { sqlx::Executor::execute(connection, POSTGRES_SESSION).await.map(drop) })
        });
    Ok(Pools::Postgres(pool.connect_lazy_with(options)))
}

fn migration_error(error: MigrateError) -> Error {
    match error {
        MigrateError::VersionMissing(version) => Error::new(
            Code::DatabaseNewer,
            format!("the database has schema version {version}, which this Feedmill does not know"),
        )
        .hint("run the newer Feedmill that wrote it, or restore a backup from before the upgrade"),
        MigrateError::VersionMismatch(_) => {
            database_error("the database was not made by a release of Feedmill")
                .hint("give Feedmill a database of its own")
        }
        MigrateError::Execute(error) => database_error(error),
        error => database_error(error),
    }
}
