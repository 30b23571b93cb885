//! Runs the same statements on SQLite and PostgreSQL, and hides the differences between their dialects.
//!
//! In a statement's text, `?` is a parameter and `{rows}` is a list of tuples. The other placeholders in
//! braces are listed in [`DIALECT_FRAGMENTS`]. Values are always bound, and never written into the text.

use std::fmt::Write;
use std::time::Duration;

use feedmill_model::Time;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::migrate::Migrator;
use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::sqlite::{SqliteArguments, SqliteRow};
use sqlx::{Arguments, AssertSqlSafe, Decode, Postgres, Row as _, Sqlite, SqlitePool, Type};

use crate::error::{Result, corrupt_state, database_error, read_only};
use crate::postgres::{Checkout, Pool};

/// Each placeholder, with its SQL for SQLite and for PostgreSQL. SQLite has one writer, so it locks no rows.
const DIALECT_FRAGMENTS: [(&str, &str, &str); 5] = [
    (
        "{clock}",
        "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
        "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)",
    ),
    // A table that was empty when PostgreSQL last analysed it would be read whole for a join, but not for an array.
    ("{is_key_of_v}", "IN (SELECT column1 FROM v)", "= ANY (ARRAY(SELECT column1 FROM v))"),
    ("{lock}", "", "FOR UPDATE"),
    ("{position}", "instr", "strpos"),
    ("{skip_locked}", "", "FOR UPDATE SKIP LOCKED"),
];

/// The most tuples in one statement.
const MAX_TUPLES: usize = 128;

/// How long closing SQLite waits for the connections that are in use.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub enum Pools {
    /// `queries` takes the place of `readers` in a handle for queries. Sharing the readers would not be enough,
    /// because SQLite finishes a statement even when its caller has gone.
    Sqlite {
        writer: SqlitePool,
        readers: SqlitePool,
        queries: SqlitePool,
    },
    Postgres(Pool),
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
    /// A connection for reads that need no transaction.
    pub async fn read(&self) -> Result<Connection> {
        match self {
            Pools::Sqlite { readers, .. } => {
                readers.acquire().await.map(Connection::Sqlite).map_err(database_error)
            }
            Pools::Postgres(pool) => pool.for_reading().await.map(Connection::Postgres),
        }
    }

    pub async fn begin(&self, mode: TransactionMode) -> Result<Connection> {
        match self {
            Pools::Sqlite { writer, readers, .. } => {
                let (pool, text) = match mode {
                    TransactionMode::Read => (readers, "BEGIN"),
                    TransactionMode::Write => (writer, "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE"),
                    TransactionMode::DurableWrite => (writer, "PRAGMA synchronous = FULL; BEGIN IMMEDIATE"),
                };
                pool.begin_with(text).await.map(Connection::SqliteTransaction).map_err(database_error)
            }
            Pools::Postgres(pool) => {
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
                session.begin(text).await.map(Connection::Postgres)
            }
        }
    }

    /// Checks that the database answers, and that PostgreSQL has not become read-only.
    pub async fn ping(&self) -> Result<()> {
        let mut db = self.read().await?;
        let Connection::Postgres(session) = &mut db else {
            return db.one(sql("SELECT one FROM meta")).await.map(drop);
        };
        let select = "SELECT one FROM meta WHERE current_setting('transaction_read_only') = 'off'";
        if session.fetch(select.into(), None).await?.is_empty() {
            session.retire();
            return Err(read_only());
        }
        Ok(())
    }

    /// The same database, through connections that leave enough for all other work.
    pub fn for_queries(&self) -> Pools {
        match self {
            Pools::Sqlite { writer, queries, .. } => {
                Pools::Sqlite { writer: writer.clone(), readers: queries.clone(), queries: queries.clone() }
            }
            Pools::Postgres(pool) => Pools::Postgres(pool.for_queries()),
        }
    }

    /// Sets the deadlines so that a dead connection is given up within about `lease`.
    pub fn follow_lease(&self, lease: Duration) {
        if let Pools::Postgres(pool) = self {
            pool.server().follow_lease(lease);
        }
    }

    pub async fn close(&self) {
        match self {
            Pools::Sqlite { writer, readers, queries } => {
                for pool in [queries, readers, writer] {
                    let _ = tokio::time::timeout(CLOSE_TIMEOUT, pool.close()).await;
                }
            }
            Pools::Postgres(pool) => pool.close().await,
        }
    }
}

/// A connection from the pool. A transaction that is dropped uncommitted rolls back.
pub enum Connection {
    Sqlite(PoolConnection<Sqlite>),
    SqliteTransaction(sqlx::Transaction<'static, Sqlite>),
    Postgres(Checkout),
}

/// Binds the values. It is a macro because the two drivers' arguments share no trait object.
macro_rules! arguments {
    ($type:ty, $values:expr) => {{
        let mut arguments = <$type>::default();
        for value in $values {
            match value {
                Value::Integer(value) => arguments.add(value),
                Value::Text(value) => arguments.add(value),
                Value::Bytes(value) => arguments.add(value),
            }
            .map_err(database_error)?;
        }
        arguments
    }};
}

impl Connection {
    pub async fn all(&mut self, statement: Statement) -> Result<Vec<Row>> {
        self.fetch(statement.text, "", statement.values).await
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

    /// Runs a statement with `rows` in place of `{rows}`, in as many batches as needed, and returns all
    /// results. Batch sizes are powers of two, so that few distinct statements are ever prepared.
    pub async fn run_batched<const WIDTH: usize>(
        &mut self,
        statement: Statement,
        rows: Vec<[Value; WIDTH]>,
    ) -> Result<Vec<Row>> {
        let before = statement.text.split("{rows}").next().unwrap_or_default().matches('?').count();
        let tuple = format!("({})", ["?"; WIDTH].join(","));
        let mut rows = rows.into_iter();
        let mut found = Vec::new();
        while rows.len() > 0 {
            let count = 1 << rows.len().min(MAX_TUPLES).ilog2();
            let mut values = statement.values.clone();
            values.splice(before..before, rows.by_ref().take(count).flatten());
            found.extend(self.fetch(statement.text, &vec![tuple.as_str(); count].join(","), values).await?);
        }
        Ok(found)
    }

    /// Like [`run_batched`](Self::run_batched), for a statement with `IN ({rows})`. Repeating a key does not
    /// change such a statement's result, so the last batch is padded to a power of two, which saves round
    /// trips.
    pub async fn run_for_keys<const WIDTH: usize>(
        &mut self,
        statement: Statement,
        mut keys: Vec<[Value; WIDTH]>,
    ) -> Result<Vec<Row>> {
        if let (Some(last), rest @ 1..) = (keys.last(), keys.len() % MAX_TUPLES) {
            keys.resize(keys.len() - rest + rest.next_power_of_two(), last.clone());
        }
        self.run_batched(statement, keys).await
    }

    async fn fetch(&mut self, text: &'static str, rows: &str, values: Vec<Value>) -> Result<Vec<Row>> {
        let text = text.replace("{rows}", rows);
        let connection = match self {
            Self::Sqlite(connection) => &mut **connection,
            Self::SqliteTransaction(transaction) => &mut **transaction,
            Self::Postgres(session) => {
                let arguments = arguments!(PgArguments, values);
                let rows = session.fetch(for_postgres(text), Some(arguments)).await?;
                return Ok(rows.into_iter().map(Row::Postgres).collect());
            }
        };
        // SQLite runs in this process, so it cannot go silent. Its busy timeout limits each wait for a lock.
        let query = sqlx::query_with(AssertSqlSafe(for_sqlite(text)), arguments!(SqliteArguments, values));
        Ok(query.fetch_all(connection).await.map_err(database_error)?.into_iter().map(Row::Sqlite).collect())
    }

    /// Runs those of the migrator's scripts that the database has not had.
    pub async fn migrate(&mut self, migrator: &Migrator) -> Result<()> {
        let connection = match self {
            Self::Sqlite(connection) => &mut **connection,
            Self::SqliteTransaction(transaction) => &mut **transaction,
            Self::Postgres(session) => return session.migrate(migrator).await,
        };
        migrator.run_direct(None, connection, false).await.map_err(database_error)
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self, Self::Postgres(_))
    }

    pub async fn commit(self) -> Result<()> {
        match self {
            Self::Sqlite(_) => Ok(()),
            Self::SqliteTransaction(transaction) => transaction.commit().await.map_err(database_error),
            Self::Postgres(session) => session.commit().await,
        }
    }
}

fn for_sqlite(text: String) -> String {
    DIALECT_FRAGMENTS.iter().fold(text, |text, (placeholder, sqlite, _)| text.replace(placeholder, sqlite))
}

fn for_postgres(text: String) -> String {
    let text = DIALECT_FRAGMENTS
        .iter()
        .fold(text, |text, (placeholder, _, postgres)| text.replace(placeholder, postgres));
    let mut numbered = String::with_capacity(text.len() * 2);
    for (number, piece) in text.split('?').enumerate() {
        if number > 0 {
            let _ = write!(numbered, "${number}");
        }
        numbered.push_str(piece);
    }
    numbered
}

pub struct Statement {
    text: &'static str,
    values: Vec<Value>,
}

pub fn sql(text: &'static str) -> Statement {
    Statement { text, values: Vec::new() }
}

impl Statement {
    pub fn bind(mut self, value: impl Into<Value>) -> Self {
        self.values.push(value.into());
        self
    }
}

/// A statement's parameter. Each variant has its own NULL, because PostgreSQL needs to know the type of one.
#[derive(Clone)]
pub enum Value {
    Integer(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

macro_rules! values {
    ($($type:ty => $variant:ident($convert:expr),)*) => {$(
        impl From<Option<$type>> for Value {
            fn from(value: Option<$type>) -> Value {
                Value::$variant(value.map($convert))
            }
        }

        impl From<$type> for Value {
            fn from(value: $type) -> Value {
                Some(value).into()
            }
        }
    )*};
}

values! {
    i64 => Integer(i64::from),
    u64 => Integer(u64::cast_signed),
    bool => Integer(i64::from),
    Time => Integer(|time| time.0),
    &str => Text(String::from),
    String => Text(String::from),
    Vec<u8> => Bytes(Vec::from),
}

/// One tuple for [`Connection::run_batched`].
macro_rules! tuple {
    ($($value:expr),* $(,)?) => { [$($crate::sql::Value::from($value)),*] };
}
pub(crate) use tuple;

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our own types have only text keys")
}

pub enum Row {
    Sqlite(SqliteRow),
    Postgres(PgRow),
}

impl Row {
    pub fn get<'row, T>(&'row self, column: &str) -> Result<T>
    where
        T: Decode<'row, Sqlite> + Type<Sqlite> + Decode<'row, Postgres> + Type<Postgres>,
    {
        match self {
            Row::Sqlite(row) => row.try_get(column),
            Row::Postgres(row) => row.try_get(column),
        }
        .map_err(corrupt_state)
    }

    /// An integer column as unsigned. NULL reads as 0.
    pub fn count(&self, column: &str) -> Result<u64> {
        Ok(self.get::<Option<i64>>(column)?.unwrap_or(0).cast_unsigned())
    }

    pub fn time(&self, column: &str) -> Result<Option<Time>> {
        Ok(self.get::<Option<i64>>(column)?.map(Time))
    }

    /// A JSON column. NULL reads as JSON's `null`.
    pub fn json<T: DeserializeOwned>(&self, column: &str) -> Result<T> {
        serde_json::from_str(self.get::<Option<&str>>(column)?.unwrap_or("null"))
            .map_err(|error| corrupt_state(format!("{column}: {error}")))
    }
}
