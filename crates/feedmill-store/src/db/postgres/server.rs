//! Opens sessions on the server, and tells a slow statement from a dead connection.
//!
//! No fixed time limit can do that, so when an answer is overdue a second connection asks the server what the
//! session is doing. Each session holds an advisory lock on a random key, by which it is found. A process id
//! would not do, because a pooler gives the same process to its next client.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use feedmill_model::{Error, random};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor, PgConnection, Row};
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsConnector;

use super::tls::{self, Tunnel};
use super::url::Target;
use crate::error::{Result, connect_error, database_error, no_answer, read_only};

/// The settings of every session.
///
/// Feedmill's tables have their own schema, so they can share a database with the app's. The idle timeout
/// frees the row locks of a node that froze inside a transaction. The `enable_` settings make the planner use
/// indexes, because a plan cached while a table was small would keep scanning the whole table as it grew. A
/// bitmap scan is as bad, since it reads all of an index before a `LIMIT` can stop it.
pub const SETTINGS: &str = "SET search_path = feedmill; SET idle_in_transaction_session_timeout = '10s'; \
                        SET lock_timeout = '120s'; SET client_min_messages = warning; SET jit = off; \
                        SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off; \
                        SET enable_bitmapscan = off";

/// The sessions whose keys are in `$1`.
const SESSIONS: &str = "pg_stat_activity WHERE pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' \
                        AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = ANY($1))";

/// How long an answer may take before the server is asked about it, until a lease is known.
const DEFAULT_ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a statement may run while the server refuses the connection that would ask about it.
const UNCHECKED_LIMIT: Duration = Duration::from_secs(120);
/// The most abandoned sessions that are remembered.
const MAX_ABANDONED: usize = 64;

/// The server behind a URL.
pub struct Server {
    target: Target,
    tls: Option<TlsConnector>,
    answer_timeout_ms: AtomicU64,
    /// The keys of sessions that were dropped in mid-work. The server may not have noticed, and kept their locks.
    abandoned: Mutex<VecDeque<i64>>,
    /// Held while asking about a session, so that this takes only one connection.
    asking: tokio::sync::Mutex<()>,
}

/// A connection that is set up for Feedmill, and could write when it was opened.
pub struct Session {
    pub connection: PgConnection,
    /// The key of the advisory lock that identifies the session.
    pub key: i64,
    _tunnel: Option<Tunnel>,
}

impl Server {
    /// Reads the URL and the files that it names, without connecting.
    pub fn new(url: &str) -> Result<Server> {
        let target = Target::parse(url)?;
        Ok(Server {
            tls: target.trust.as_ref().map(|trust| trust.connector()).transpose()?,
            target,
            answer_timeout_ms: AtomicU64::new(DEFAULT_ANSWER_TIMEOUT.as_millis() as u64),
            abandoned: Mutex::default(),
            asking: tokio::sync::Mutex::default(),
        })
    }

    /// Sets the deadlines so that a dead connection is given up within about `lease`.
    pub fn follow_lease(&self, lease: Duration) {
        let answer_timeout = (lease / 2).clamp(Duration::from_secs(1), UNCHECKED_LIMIT / 2);
        self.answer_timeout_ms.store(answer_timeout.as_millis() as u64, Relaxed);
    }

    /// How long it may take to open a session.
    pub fn connect_timeout(&self) -> Duration {
        self.target
            .connect_timeout
            .unwrap_or(self.answer_timeout().clamp(Duration::from_secs(2), DEFAULT_ANSWER_TIMEOUT))
    }

    /// Opens a session. Fails if the server is read-only, because such a session would outlast a failover.
    pub async fn open(&self) -> Result<Session> {
        let opening = async {
            let (mut connection, tunnel) = self.connect().await.map_err(connect_error)?;
            let key = (random() as u64 >> 1).cast_signed();
            let setup = format!(
                "{SETTINGS}; SELECT current_setting('transaction_read_only'), pg_try_advisory_lock_shared({key})"
            );
            let rows = connection.fetch_all(AssertSqlSafe(setup)).await.map_err(database_error)?;
            if rows.iter().any(|row| row.try_get(0).is_ok_and(|setting: &str| setting == "on")) {
                return Err(read_only());
            }
            self.end_abandoned(&mut connection).await.map_err(database_error)?;
            Ok(Session { connection, key, _tunnel: tunnel })
        };
        timeout(self.connect_timeout(), opening).await.map_err(|_| no_answer())?
    }

    /// Notes a session that is being dropped in mid-work, so that it is ended on the server before the next call.
    pub fn abandon(&self, key: i64) {
        let mut abandoned = self.abandoned();
        abandoned.truncate(MAX_ABANDONED - 1);
        abandoned.push_front(key);
    }

    /// Runs `work` on the session `key` for as long as the server is busy with it, or `work` keeps setting
    /// `has_progressed`. After an error, the session must be dropped.
    pub async fn watch<T>(
        &self,
        key: i64,
        has_progressed: &AtomicBool,
        work: impl Future<Output = T>,
    ) -> Result<T> {
        tokio::select! {
            biased;
            output = work => Ok(output),
            error = self.until_dead(key, has_progressed) => Err(error),
        }
    }

    async fn until_dead(&self, key: i64, has_progressed: &AtomicBool) -> Error {
        let mut seen_working = Instant::now();
        loop {
            sleep(self.answer_timeout()).await;
            if has_progressed.swap(false, Relaxed) {
                seen_working = Instant::now();
                continue;
            }
            // The future is boxed because it is large and rarely needed.
            match timeout(self.connect_timeout(), Box::pin(self.is_working(key))).await {
                Ok(Ok(true)) => seen_working = Instant::now(),
                // A server that refuses a connection, perhaps because it has too many, is still alive.
                Ok(Err(sqlx::Error::Database(_))) if seen_working.elapsed() < UNCHECKED_LIMIT => {}
                _ if has_progressed.load(Relaxed) => {}
                _ => return no_answer(),
            }
        }
    }

    /// Whether the session is busy, or was so recently that its answer may still be on the way.
    async fn is_working(&self, key: i64) -> sqlx::Result<bool> {
        let _turn = self.asking.lock().await;
        let (mut connection, _tunnel) = self.connect().await?;
        // Only the role that logged in may see what its sessions are doing.
        connection.execute("SET ROLE NONE").await?;
        self.end_abandoned(&mut connection).await?;
        // An active session that waits for its client is sending a large result, and gets longer.
        let select = format!(
            "SELECT FROM {SESSIONS} AND (wait_event_type IS DISTINCT FROM 'Client' OR state_change >
               clock_timestamp() - $2 * CASE state WHEN 'active' THEN 2 ELSE 0.5 END * interval '1 millisecond')"
        );
        let select =
            sqlx::query(AssertSqlSafe(select)).bind(vec![key]).bind(self.answer_timeout().as_millis() as i64);
        let is_working = !connection.fetch_all(select).await?.is_empty();
        let _ = connection.close().await;
        Ok(is_working)
    }

    /// Ends the abandoned sessions, if there are any. Fails only if `connection` does.
    pub async fn end_abandoned(&self, connection: &mut PgConnection) -> sqlx::Result<()> {
        let keys: Vec<i64> = self.abandoned().iter().copied().collect();
        if keys.is_empty() {
            return Ok(());
        }
        // Ending a session that waits for a synchronous standby would reveal a commit that the standby lacks.
        let end = format!(
            "SELECT pg_terminate_backend(pid) FROM {SESSIONS}
               AND pid <> pg_backend_pid() AND wait_event IS DISTINCT FROM 'SyncRep'"
        );
        match connection.execute(sqlx::query(AssertSqlSafe(end)).bind(keys.clone())).await {
            // If the server does not allow it, its own timeouts end the sessions later.
            Ok(_) | Err(sqlx::Error::Database(_)) => self.abandoned().retain(|key| !keys.contains(key)),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    async fn connect(&self) -> sqlx::Result<(PgConnection, Option<Tunnel>)> {
        let Target { options, address, .. } = &self.target;
        let Some(connector) = &self.tls else { return Ok((options.connect().await?, None)) };
        let (connection, tunnel) = tls::connect(connector, options, *address).await?;
        Ok((connection, Some(tunnel)))
    }

    fn answer_timeout(&self) -> Duration {
        Duration::from_millis(self.answer_timeout_ms.load(Relaxed))
    }

    fn abandoned(&self) -> MutexGuard<'_, VecDeque<i64>> {
        self.abandoned.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
