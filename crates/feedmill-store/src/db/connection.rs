//! The pools of either database, and the connections and transactions that come from them.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use sqlx::migrate::Migrator;
use sqlx::pool::PoolConnection;
use sqlx::postgres::PgArguments;
use sqlx::sqlite::SqliteArguments;
use sqlx::{Arguments, Sqlite, SqliteConnection, SqlitePool};

use super::postgres::{Checkout, Pool};
use super::row::Row;
use super::statement::{SQLITE_BATCHES, Statement, sql};
use super::value::{Array, Value, bind_for_postgres, bind_for_sqlite};
use crate::error::{Result, corrupt_state, database_error, read_only};

/// The most rows of a batch that PostgreSQL gets at once.
const POSTGRES_BATCH: usize = 4096;

/// How long closing SQLite waits for the connections that are in use.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Pools {
    pub engine: Engine,
    counters: Arc<Counters>,
}

#[derive(Clone)]
pub enum Engine {
    /// `queries` takes the place of `readers` in a handle for queries. Sharing the readers would not be enough,
    /// because SQLite finishes a statement even when its caller has gone.
    Sqlite {
        writer: SqlitePool,
        readers: SqlitePool,
        queries: SqlitePool,
    },
    Postgres(Pool),
}

#[derive(Default)]
struct Counters {
    statements: AtomicU64,
    writes: AtomicU64,
}

/// How much a process has asked of its database.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StatementCounts {
    /// Every statement, including each `BEGIN` and `COMMIT`.
    pub statements: u64,
    /// The transactions that could write.
    pub writes: u64,
}

#[derive(Clone, Copy)]
pub enum TransactionMode {
    /// A read-only transaction that sees one consistent state of the database.
    Read,
    /// A write that survives a crash of the process. A power cut may undo it until a durable write follows, on
    /// SQLite and on a PostgreSQL whose `synchronous_commit` is off.
    Write,
    /// A write that also survives a power cut.
    DurableWrite,
}

impl Pools {
    pub fn new(engine: Engine) -> Pools {
        Pools { engine, counters: Arc::default() }
    }

    /// A connection for reads that need no transaction.
    pub async fn read(&self) -> Result<Connection> {
        let link = match &self.engine {
            Engine::Sqlite { readers, .. } => Link::Sqlite(readers.acquire().await.map_err(database_error)?),
            Engine::Postgres(pool) => Link::Postgres(pool.for_reading().await?),
        };
        Ok(self.connection(link))
    }

    /// A connection on which each statement is a write of its own.
    pub async fn write_once(&self) -> Result<Connection> {
        self.counters.writes.fetch_add(1, Relaxed);
        let link = match &self.engine {
            Engine::Sqlite { writer, .. } => Link::Sqlite(writer.acquire().await.map_err(database_error)?),
            Engine::Postgres(pool) => Link::Postgres(pool.for_writing().await?),
        };
        Ok(self.connection(link))
    }

    pub async fn begin(&self, mode: TransactionMode) -> Result<Connection> {
        self.counters.statements.fetch_add(1, Relaxed);
        self.counters.writes.fetch_add(u64::from(!matches!(mode, TransactionMode::Read)), Relaxed);
        let link = match &self.engine {
            Engine::Sqlite { writer, readers, .. } => {
                let (pool, text) = match mode {
                    TransactionMode::Read => (readers, "BEGIN"),
                    TransactionMode::Write => (writer, "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE"),
                    TransactionMode::DurableWrite => (writer, "PRAGMA synchronous = FULL; BEGIN IMMEDIATE"),
                };
                Link::SqliteTransaction(pool.begin_with(text).await.map_err(database_error)?)
            }
            Engine::Postgres(pool) => {
                let (session, text) = match mode {
                    // The idle timeout is off because an export may wait for a slow reader, and blocks no
                    // writer.
                    TransactionMode::Read => (
                        pool.for_reading().await?,
                        "BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL idle_in_transaction_session_timeout = 0",
                    ),
                    TransactionMode::Write => (pool.for_writing().await?, "BEGIN"),
                    TransactionMode::DurableWrite => (
                        pool.for_writing().await?,
                        "BEGIN; SELECT set_config('synchronous_commit', 'on', true)
                         WHERE current_setting('synchronous_commit') = 'off'",
                    ),
                };
                Link::Postgres(session.begin(text).await?)
            }
        };
        Ok(self.connection(link))
    }

    /// Moves SQLite's log into its file, as far as no reader is in the way. PostgreSQL does that by itself.
    pub async fn checkpoint(&self) -> Result<()> {
        let Engine::Sqlite { writer, .. } = &self.engine else { return Ok(()) };
        let mut db = self.connection(Link::Sqlite(writer.acquire().await.map_err(database_error)?));
        db.native("PRAGMA wal_checkpoint(PASSIVE)").await.map(drop)
    }

    /// Checks that the database answers, and that PostgreSQL has not become read-only.
    pub async fn ping(&self) -> Result<()> {
        let mut db = self.read().await?;
        let Link::Postgres(session) = &mut db.link else {
            return db.one(sql!("SELECT one FROM meta")).await.map(drop);
        };
        let select = "SELECT one FROM meta WHERE current_setting('transaction_read_only') = 'off'";
        if session.fetch(select, None).await?.is_empty() {
            session.retire();
            return Err(read_only());
        }
        Ok(())
    }

    /// The same database, through connections that leave enough for all other work.
    pub fn for_queries(&self) -> Pools {
        let engine = match &self.engine {
            Engine::Sqlite { writer, queries, .. } => {
                Engine::Sqlite { writer: writer.clone(), readers: queries.clone(), queries: queries.clone() }
            }
            Engine::Postgres(pool) => Engine::Postgres(pool.for_queries()),
        };
        Pools { engine, counters: Arc::clone(&self.counters) }
    }

    /// Sets the deadlines so that a dead connection is given up within about `lease`.
    pub fn follow_lease(&self, lease: Duration) {
        if let Engine::Postgres(pool) = &self.engine {
            pool.server().follow_lease(lease);
        }
    }

    pub fn counts(&self) -> StatementCounts {
        let Counters { statements, writes } = &*self.counters;
        StatementCounts { statements: statements.load(Relaxed), writes: writes.load(Relaxed) }
    }

    pub async fn close(&self) {
        match &self.engine {
            Engine::Sqlite { writer, readers, queries } => {
                for pool in [queries, readers, writer] {
                    let _ = tokio::time::timeout(CLOSE_TIMEOUT, pool.close()).await;
                }
            }
            Engine::Postgres(pool) => pool.close().await,
        }
    }

    fn connection(&self, link: Link) -> Connection {
        Connection { link, counters: Arc::clone(&self.counters) }
    }
}

/// A connection from the pool. A transaction that is dropped uncommitted rolls back.
pub struct Connection {
    link: Link,
    counters: Arc<Counters>,
}

enum Link {
    Sqlite(PoolConnection<Sqlite>),
    SqliteTransaction(sqlx::Transaction<'static, Sqlite>),
    Postgres(Checkout),
}

impl Connection {
    pub async fn all(&mut self, statement: Statement) -> Result<Vec<Row>> {
        if self.is_postgres() {
            let mut arguments = PgArguments::default();
            bind_for_postgres(&mut arguments, statement.values)?;
            return self.on_postgres(statement.sql.postgres(), Some(arguments)).await;
        }
        let mut arguments = SqliteArguments::default();
        bind_for_sqlite(&mut arguments, statement.values)?;
        self.on_sqlite(statement.sql.sqlite(0), arguments).await
    }

    pub async fn run(&mut self, statement: Statement) -> Result<()> {
        self.all(statement).await.map(drop)
    }

    pub async fn optional(&mut self, statement: Statement) -> Result<Option<Row>> {
        Ok(self.all(statement).await?.pop())
    }

    pub async fn one(&mut self, statement: Statement) -> Result<Row> {
        self.optional(statement).await?.ok_or_else(|| corrupt_state("a row that must exist is missing"))
    }

    /// One integer column of each row.
    pub async fn integers(&mut self, statement: Statement, column: &str) -> Result<Vec<i64>> {
        self.all(statement).await?.iter().map(|row| row.get(column)).collect()
    }

    /// Runs a statement with `rows` as its `{rows}`, in as many batches as needed, and returns all results.
    pub async fn run_batched(
        &mut self,
        statement: Statement,
        rows: Vec<impl IntoIterator<Item = Value> + AsRef<[Value]> + Send>,
    ) -> Result<Vec<Row>> {
        let Some(width) = rows.first().map(|row| row.as_ref().len()) else { return Ok(Vec::new()) };
        let (before, after) = statement.values.split_at(statement.sql.parameters_before_rows());
        let mut rows = rows.into_iter();
        let mut found = Vec::new();
        while rows.len() > 0 {
            if self.is_postgres() {
                let mut arrays = Vec::from_iter((0..width).map(|_| Array::default()));
                for row in rows.by_ref().take(POSTGRES_BATCH) {
                    arrays.iter_mut().zip(row).for_each(|(array, value)| array.push(value));
                }
                let mut arguments = PgArguments::default();
                bind_for_postgres(&mut arguments, before.to_vec())?;
                arrays.into_iter().try_for_each(|array| array.bind(&mut arguments))?;
                bind_for_postgres(&mut arguments, after.to_vec())?;
                found.extend(self.on_postgres(statement.sql.postgres(), Some(arguments)).await?);
            } else {
                let size =
                    SQLITE_BATCHES[..SQLITE_BATCHES.len() - 1].partition_point(|size| *size < rows.len());
                let count = rows.len().min(SQLITE_BATCHES[size]);
                let padding =
                    std::iter::repeat_n(Value::Integer(None), (SQLITE_BATCHES[size] - count) * width);
                let mut arguments = SqliteArguments::default();
                arguments.reserve(statement.values.len() + SQLITE_BATCHES[size] * width + 1, 0);
                bind_for_sqlite(&mut arguments, before.to_vec())?;
                rows.by_ref().take(count).try_for_each(|row| bind_for_sqlite(&mut arguments, row))?;
                bind_for_sqlite(&mut arguments, padding.chain([Value::from(count as u64)]))?;
                bind_for_sqlite(&mut arguments, after.to_vec())?;
                found.extend(self.on_sqlite(statement.sql.sqlite(size), arguments).await?);
            }
        }
        Ok(found)
    }

    /// Runs a text that has no parameters and is in this database's own dialect, such as a look at its catalogue.
    pub async fn native(&mut self, text: &'static str) -> Result<Vec<Row>> {
        match self.is_postgres() {
            true => self.on_postgres(text, Some(PgArguments::default())).await,
            false => self.on_sqlite(text, SqliteArguments::default()).await,
        }
    }

    async fn on_postgres(&mut self, text: &'static str, arguments: Option<PgArguments>) -> Result<Vec<Row>> {
        self.counters.statements.fetch_add(1, Relaxed);
        let Link::Postgres(session) = &mut self.link else {
            unreachable!("the caller has checked the dialect")
        };
        Ok(session.fetch(text, arguments).await?.into_iter().map(Row::Postgres).collect())
    }

    /// SQLite runs in this process, so it cannot go silent. Its busy timeout limits each wait for a lock.
    async fn on_sqlite(&mut self, text: &'static str, arguments: SqliteArguments) -> Result<Vec<Row>> {
        self.counters.statements.fetch_add(1, Relaxed);
        let rows =
            sqlx::query_with(text, arguments).fetch_all(self.sqlite()).await.map_err(database_error)?;
        Ok(rows.into_iter().map(Row::Sqlite).collect())
    }

    fn sqlite(&mut self) -> &mut SqliteConnection {
        match &mut self.link {
            Link::Sqlite(connection) => connection,
            Link::SqliteTransaction(transaction) => transaction,
            Link::Postgres(_) => unreachable!("the caller has checked the dialect"),
        }
    }

    /// Runs those of the migrator's scripts that the database has not had.
    pub async fn migrate(&mut self, migrator: &Migrator) -> Result<()> {
        match &mut self.link {
            Link::Postgres(session) => session.migrate(migrator).await,
            _ => migrator.run_direct(None, self.sqlite(), false).await.map_err(database_error),
        }
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.link, Link::Postgres(_))
    }

    pub async fn commit(self) -> Result<()> {
        self.counters.statements.fetch_add(1, Relaxed);
        match self.link {
            Link::Sqlite(_) => Ok(()),
            Link::SqliteTransaction(transaction) => transaction.commit().await.map_err(database_error),
            Link::Postgres(session) => session.commit().await,
        }
    }
}
