//! The pool of sessions, which never waits for a dead one.
//!
//! sqlx's own pool pings each connection that comes back, with no deadline, so a silent server would hold all
//! of its places forever.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use deadpool::managed::{self, Metrics, Object, PoolError, RecycleError, RecycleResult};
use feedmill_model::Error;
use futures_util::TryStreamExt;
use sqlx::migrate::Migrator;
use sqlx::postgres::{PgArguments, PgDatabaseError, PgRow, PgSeverity};
use sqlx::{Connection, Executor};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};

use super::server::{Server, Session};
use crate::error::{Result, all_in_use, database_error, no_answer, read_only};

const SESSIONS: usize = 8;
/// How many sessions the handles for queries may read on at once.
const QUERY_READS: usize = 4;
/// How many sessions they may write on. Commands run one at a time, so more would only wait for a lock.
const QUERY_WRITES: usize = 1;

const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a query waits for its turn.
const QUERY_TIMEOUT: Duration = Duration::from_secs(30);
/// Sessions are replaced at this age, which frees the memory of their server processes.
const MAX_AGE: Duration = Duration::from_secs(30 * 60);
/// A session that was idle for this long is replaced, because a firewall may have forgotten it.
const MAX_IDLE: Duration = Duration::from_secs(10 * 60);

/// The SQLSTATE of a write on a read-only server.
const READ_ONLY_TRANSACTION: &str = "25006";

/// A handle on the sessions of one process.
#[derive(Clone)]
pub struct Pool {
    sessions: managed::Pool<Manager>,
    query_reads: Arc<Semaphore>,
    query_writes: Arc<Semaphore>,
    is_for_queries: bool,
}

struct Manager {
    server: Server,
    /// Rises when a session fails. The others then probably have the same fault, and finding that out one by one
    /// would take a deadline each, so sessions of an earlier generation are not used again.
    generation: AtomicU64,
}

struct Pooled {
    session: Session,
    generation: u64,
}

impl managed::Manager for Manager {
    type Type = Pooled;
    type Error = Error;

    async fn create(&self) -> Result<Pooled> {
        let generation = self.generation.load(Relaxed);
        // The future is boxed because it is large and rarely needed.
        Ok(Pooled { session: Box::pin(self.server.open()).await?, generation })
    }

    async fn recycle(&self, pooled: &mut Pooled, metrics: &Metrics) -> RecycleResult<Error> {
        let is_current = pooled.generation == self.generation.load(Relaxed);
        if is_current && metrics.age() < MAX_AGE && metrics.last_used() < MAX_IDLE {
            let ending = self.server.end_abandoned(&mut pooled.session.connection);
            if let Ok(Ok(())) = timeout(self.server.connect_timeout(), ending).await {
                return Ok(());
            }
            self.generation.fetch_max(pooled.generation + 1, Relaxed);
        }
        Err(RecycleError::message("the session is out of date"))
    }
}

impl Pool {
    /// A pool that opens its sessions when they are needed.
    pub fn new(server: Server) -> Result<Pool> {
        let manager = Manager { server, generation: AtomicU64::new(0) };
        Ok(Pool {
            sessions: managed::Pool::builder(manager).max_size(SESSIONS).build().map_err(database_error)?,
            query_reads: Arc::new(Semaphore::new(QUERY_READS)),
            query_writes: Arc::new(Semaphore::new(QUERY_WRITES)),
            is_for_queries: false,
        })
    }

    /// The server that the sessions are on.
    pub fn server(&self) -> &Server {
        &self.sessions.manager().server
    }

    /// A handle that, together with all others of its kind, uses only a part of the sessions.
    pub fn for_queries(&self) -> Pool {
        Pool { is_for_queries: true, ..self.clone() }
    }

    /// Waits for a session to read on.
    pub async fn for_reading(&self) -> Result<Checkout> {
        self.acquire(&self.query_reads).await
    }

    /// Waits for a session to write on.
    pub async fn for_writing(&self) -> Result<Checkout> {
        self.acquire(&self.query_writes).await
    }

    /// Closes each session once it is no longer in use. This needs no answer from the server.
    pub async fn close(&self) {
        let closing = async {
            while self.sessions.status().size > 0 {
                for pooled in self.sessions.retain(|_, _| false).removed {
                    let _ = pooled.session.connection.close().await;
                }
                sleep(Duration::from_millis(2)).await;
            }
        };
        let _ = timeout(self.server().connect_timeout(), closing).await;
        self.sessions.close();
    }

    async fn acquire(&self, share: &Arc<Semaphore>) -> Result<Checkout> {
        let mut turn = None;
        if self.is_for_queries {
            turn = timeout(QUERY_TIMEOUT, Arc::clone(share).acquire_owned())
                .await
                .map_err(|_| all_in_use())?
                .ok();
        }
        let pooled =
            match timeout(ACQUIRE_TIMEOUT + self.server().connect_timeout(), self.sessions.get()).await {
                Ok(Ok(pooled)) => pooled,
                Ok(Err(PoolError::Backend(error))) => return Err(error),
                Ok(Err(error)) => return Err(database_error(error)),
                Err(_) => return Err(all_in_use()),
            };
        Ok(Checkout {
            pooled: Some(pooled),
            sessions: self.sessions.clone(),
            turn,
            runtime: Handle::current(),
            is_in_transaction: false,
            is_awaiting_answer: false,
        })
    }
}

/// A session that is in use. When it is dropped, its transaction rolls back and it returns to the pool.
pub struct Checkout {
    /// `None` once the session has been closed.
    pooled: Option<Object<Manager>>,
    sessions: managed::Pool<Manager>,
    turn: Option<OwnedSemaphorePermit>,
    /// Runs the rollback, since a checkout may be dropped on any thread.
    runtime: Handle,
    is_in_transaction: bool,
    is_awaiting_answer: bool,
}

impl Checkout {
    /// Runs `text`, which starts a transaction.
    pub async fn begin(mut self, text: &'static str) -> Result<Checkout> {
        self.is_in_transaction = true;
        self.fetch(text, None).await?;
        Ok(self)
    }

    /// Commits the transaction, if there is one.
    pub async fn commit(mut self) -> Result<()> {
        if std::mem::take(&mut self.is_in_transaction) {
            self.fetch("COMMIT", None).await?;
        }
        Ok(())
    }

    /// Runs a prepared statement, or without `arguments` any number of plain ones.
    pub async fn fetch(&mut self, text: &'static str, arguments: Option<PgArguments>) -> Result<Vec<PgRow>> {
        // An earlier call was dropped before its answer came, so the session's state is unknown.
        if std::mem::replace(&mut self.is_awaiting_answer, true) {
            self.close();
        }
        let Session { connection, key, .. } = &mut self.pooled.as_mut().ok_or_else(no_answer)?.session;
        let mut rows = Vec::new();
        let has_progressed = AtomicBool::new(false);
        let reading = async {
            let mut stream = connection.fetch((text, arguments));
            while let Some(row) = stream.try_next().await? {
                has_progressed.store(true, Relaxed);
                rows.push(row);
            }
            Ok(())
        };
        let answer = self.sessions.manager().server.watch(*key, &has_progressed, reading).await;
        self.is_awaiting_answer = false;
        let error = match answer {
            Ok(Ok(())) => return Ok(rows),
            Ok(Err(sqlx::Error::Database(error)))
                if error.code().as_deref() == Some(READ_ONLY_TRANSACTION) =>
            {
                read_only()
            }
            Ok(Err(error)) if leaves_session_usable(&error) => return Err(database_error(error)),
            Ok(Err(error)) => database_error(error),
            Err(error) => error,
        };
        self.retire();
        Err(error)
    }

    /// Runs the migrator for as long as the server is working on it.
    pub async fn migrate(&mut self, migrator: &Migrator) -> Result<()> {
        let Session { connection, key, .. } = &mut self.pooled.as_mut().ok_or_else(no_answer)?.session;
        let migrating = migrator.run_direct(None, connection, false);
        self.is_awaiting_answer = true;
        let answer = self.sessions.manager().server.watch(*key, &AtomicBool::new(false), migrating).await?;
        self.is_awaiting_answer = false;
        answer.map_err(database_error)
    }

    /// Closes this session, and keeps the others of its generation from being used again.
    pub fn retire(&mut self) {
        if let Some(pooled) = &self.pooled {
            self.sessions.manager().generation.fetch_max(pooled.generation + 1, Relaxed);
        }
        self.close();
    }

    /// Drops the socket without a word to the server.
    fn close(&mut self) {
        if let Some(pooled) = self.pooled.take() {
            self.sessions.manager().server.abandon(pooled.session.key);
            drop(Object::take(pooled));
        }
    }
}

impl Drop for Checkout {
    fn drop(&mut self) {
        if self.is_awaiting_answer {
            self.close();
        } else if self.is_in_transaction && self.pooled.is_some() {
            let mut rest = Checkout {
                pooled: self.pooled.take(),
                sessions: self.sessions.clone(),
                turn: self.turn.take(),
                runtime: self.runtime.clone(),
                is_in_transaction: false,
                // This closes the session if the runtime has stopped, and drops the task without running it.
                is_awaiting_answer: true,
            };
            self.runtime.spawn(async move {
                rest.is_awaiting_answer = false;
                if rest.fetch("ROLLBACK", None).await.is_err() {
                    rest.close();
                }
            });
        }
    }
}

/// Whether the server refused only the statement.
fn leaves_session_usable(error: &sqlx::Error) -> bool {
    let refusal = error.as_database_error().and_then(|error| error.try_downcast_ref::<PgDatabaseError>());
    refusal.is_some_and(|refusal| refusal.severity() == PgSeverity::Error)
}
