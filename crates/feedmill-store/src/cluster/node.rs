//! Nodes, their heartbeats, and freeing what a dead node held.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use feedmill_model::{millis, random};

use super::liveness::remove_if_dead;
use crate::db::{Connection, Row, sql};
use crate::error::{Result, database_error};
use crate::state::FeedNo;
use crate::store::Store;

/// This process's registration in the database. It keeps its shards, claims and leader roles for as long as it sends
/// heartbeats with [`beat`](Self::beat).
#[derive(Clone)]
pub struct Node {
    pub(crate) store: Store,
    pub(crate) no: i64,
    pub(super) registration: Arc<Registration>,
}

pub(super) struct Registration {
    lifetime: Duration,
    /// How often the node has registered. Whatever it began in an earlier term can no longer commit.
    term: AtomicI64,
    pub takes_shards: AtomicBool,
    reported: Mutex<Reported>,
    /// A locked file, on SQLite only. The kernel unlocks it when the process dies, so other nodes need not
    /// wait for the heartbeat to expire.
    _liveness_lock: Option<File>,
}

/// The node's rows in `claims` and `waiting`, as far as it knows.
#[derive(Default)]
pub(super) struct Reported {
    pub claims: BTreeSet<FeedNo>,
    /// Whether each feed is declined.
    pub waiting: BTreeMap<FeedNo, bool>,
    /// Whether a write has failed, so that the tables may differ from this.
    pub is_in_doubt: bool,
}

impl Store {
    /// Registers this process as a node, which counts as dead once it has sent no heartbeat for `lifetime`.
    pub async fn join(&self, lifetime: Duration) -> Result<Node> {
        self.0.pools.follow_lease(lifetime);
        let no = (random() as u64 >> 1).cast_signed();
        let lock = |folder: std::path::PathBuf| {
            let file = File::create(folder.join(no.to_string()))?;
            file.lock().map(|()| file)
        };
        let registration = Registration {
            lifetime,
            term: AtomicI64::new(0),
            takes_shards: AtomicBool::new(false),
            reported: Mutex::default(),
            _liveness_lock: self.0.location.lock_folder().map(lock).transpose().map_err(database_error)?,
        };
        let node = Node { store: self.clone(), no, registration: Arc::new(registration) };
        node.beat().await?;
        Ok(node)
    }

    /// Leaves SQLite's one writer to any running daemon for a moment. A process that waits for it looks only every 100 ms,
    /// so it would never get in between the transactions of a long job.
    pub async fn yield_writer(&self) -> Result<()> {
        let mut db = self.read().await?;
        let is_shared = !db.is_postgres()
            && db.optional(sql!("SELECT no FROM nodes WHERE expires_at > {clock} LIMIT 1")).await?.is_some();
        drop(db);
        if is_shared {
            tokio::time::sleep(Duration::from_millis(120)).await;
        }
        Ok(())
    }
}

impl Node {
    /// The database that this node has joined.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Records a heartbeat, and frees what dead nodes held. Returns whether there were any.
    pub async fn beat(&self) -> Result<bool> {
        let mut db = self.store.write().await?;
        let renew = sql!(
            "INSERT INTO nodes (no, expires_at, beat_at, term, takes_shards) VALUES (?, {clock} + ?, {clock}, ?, ?)
             ON CONFLICT (no) DO UPDATE SET expires_at = excluded.expires_at, beat_at = excluded.beat_at
             RETURNING term"
        );
        let renew = renew.bind(self.no).bind(millis(self.registration.lifetime)).bind(self.term() + 1);
        let takes_shards = self.registration.takes_shards.load(Ordering::Relaxed);
        let term = db.one(renew.bind(takes_shards)).await?.get("term")?;
        let mut dead = Vec::new();
        if let Some(folder) = self.store.0.location.lock_folder() {
            dead = db.integers(sql!("SELECT no FROM nodes WHERE no <> ?").bind(self.no), "no").await?;
            dead.retain(|no| remove_if_dead(&folder.join(no.to_string())));
        }
        let expire = sql!(
            "DELETE FROM nodes WHERE no IN (SELECT no FROM nodes WHERE expires_at < {clock} OR no {in ints} {skip_locked})
             RETURNING no, beat_at"
        );
        let dead = db.all(expire.bind(dead)).await?;
        free(&mut db, &dead).await?;
        // Somebody may have deleted a node's row by hand.
        let unknown = sql!(
            "SELECT node AS no, CAST(NULL AS BIGINT) AS beat_at
             FROM (SELECT node FROM roles UNION SELECT node FROM shards UNION SELECT node FROM claims) AS holders
             WHERE node NOT IN (SELECT no FROM nodes) AND node IS NOT NULL"
        );
        let unknown = db.all(unknown).await?;
        free(&mut db, &unknown).await?;
        db.commit().await?;
        if self.registration.term.fetch_max(term, Ordering::Relaxed) < term {
            *self.reported() = Reported::default();
        }
        Ok(!dead.is_empty())
    }

    /// Unregisters this node, and frees what it holds.
    pub async fn leave(&self) -> Result<()> {
        let mut db = self.store.write().await?;
        let leave = sql!("DELETE FROM nodes WHERE no = ? RETURNING no, CAST(NULL AS BIGINT) AS beat_at");
        let left = db.all(leave.bind(self.no)).await?;
        free(&mut db, &left).await?;
        db.commit().await?;
        if let Some(folder) = self.store.0.location.lock_folder() {
            let _ = fs::remove_file(folder.join(self.no.to_string()));
        }
        Ok(())
    }

    pub(crate) fn term(&self) -> i64 {
        self.registration.term.load(Ordering::Relaxed)
    }

    /// Returns whether the node is registered. If so, it stays so until `db`'s transaction ends, so that nothing that
    /// it takes in that transaction can outlive it.
    pub(super) async fn stays_registered(&self, db: &mut Connection) -> Result<bool> {
        Ok(db.optional(sql!("SELECT no FROM nodes WHERE no = ? {lock}").bind(self.no)).await?.is_some())
    }

    pub(super) fn reported(&self) -> MutexGuard<'_, Reported> {
        self.registration.reported.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Unregisters every node, so that none can commit what it had started.
pub async fn remove_all(db: &mut Connection) -> Result<()> {
    let removed = db.all(sql!("DELETE FROM nodes RETURNING no, beat_at")).await?;
    free(db, &removed).await
}

/// Frees what these nodes held, which have just been deleted.
async fn free(db: &mut Connection, nodes: &[Row]) -> Result<()> {
    for row in nodes {
        let node: i64 = row.get("no")?;
        let abandon = sql!("UPDATE shards SET node = NULL, abandoned_at = ? WHERE node = ?");
        db.run(abandon.bind(row.time("beat_at")?).bind(node)).await?;
        db.run(sql!("DELETE FROM roles WHERE node = ?").bind(node)).await?;
        db.run(sql!("DELETE FROM claims WHERE node = ?").bind(node)).await?;
        db.run(sql!("/* whole */ DELETE FROM waiting WHERE node = ?").bind(node)).await?;
    }
    Ok(())
}
