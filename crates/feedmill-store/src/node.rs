//! Nodes, their heartbeats and leader roles, and freeing what a dead node held.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use feedmill_model::random;

use crate::error::{Result, database_error};
use crate::sql::{Connection, sql, tuple};
use crate::{Location, Store};

/// This process's registration in the database. It keeps its leases and leader roles for as long as it sends
/// heartbeats with [`beat`](Self::beat).
#[derive(Clone)]
pub struct Node {
    pub(crate) store: Store,
    pub(crate) no: i64,
    lifetime: Duration,
    /// A locked file, on SQLite only. The kernel unlocks it when the process dies, so other nodes need not
    /// wait for the heartbeat to expire.
    _liveness_lock: Option<Arc<File>>,
}

/// Work that only one node at a time does, on behalf of all nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeaderRole {
    /// Pushing the outbox to Redis.
    Relay,
    /// Printing the outbox on standard output.
    Print,
    /// Reading the app's commands from Redis.
    Commands,
}

impl LeaderRole {
    fn as_str(self) -> &'static str {
        match self {
            LeaderRole::Relay => "relay",
            LeaderRole::Print => "print",
            LeaderRole::Commands => "commands",
        }
    }
}

impl Store {
    /// Registers this process as a node, which counts as dead once it has sent no heartbeat for `lifetime`.
    pub async fn join(&self, lifetime: Duration) -> Result<Node> {
        self.0.pools.follow_lease(lifetime);
        let no = (random() as u64 >> 1).cast_signed();
        let lock = match self.0.location.lock_folder() {
            Some(folder) => {
                let file = File::create(folder.join(no.to_string())).map_err(database_error)?;
                file.lock().map_err(database_error)?;
                Some(Arc::new(file))
            }
            None => None,
        };
        let node = Node { store: self.clone(), no, lifetime, _liveness_lock: lock };
        node.beat().await?;
        Ok(node)
    }

    /// Leaves SQLite's one writer to any running daemon for a moment. A process that waits for it looks only every 100 ms,
    /// so it would never get in between the transactions of a long job.
    pub async fn give_way(&self) -> Result<()> {
        let mut db = self.read().await?;
        let is_shared = !db.is_postgres()
            && db.optional(sql("SELECT no FROM nodes WHERE expires_at > {clock} LIMIT 1")).await?.is_some();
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

    /// Records a heartbeat, and frees the leases and leader roles of dead nodes. Returns whether any were
    /// freed.
    pub async fn beat(&self) -> Result<bool> {
        let mut db = self.store.write().await?;
        let renew = sql("INSERT INTO nodes VALUES (?, {clock} + ?)
                         ON CONFLICT (no) DO UPDATE SET expires_at = excluded.expires_at");
        db.run(renew.bind(self.no).bind(self.lifetime.as_millis() as u64)).await?;
        let expire =
            "DELETE FROM nodes WHERE no IN (SELECT no FROM nodes WHERE expires_at < {clock} {skip_locked})";
        if let Some(folder) = self.store.0.location.lock_folder() {
            let mut dead = Vec::new();
            for row in db.all(sql("SELECT no FROM nodes WHERE no <> ?").bind(self.no)).await? {
                let no: i64 = row.get("no")?;
                if remove_if_dead(&folder.join(no.to_string())) {
                    dead.push(tuple![no]);
                }
            }
            db.run_batched(sql("DELETE FROM nodes WHERE no IN ({rows})"), dead).await?;
        }
        db.run(sql(expire)).await?;
        let freed = free_abandoned(&mut db).await?;
        db.commit().await?;
        Ok(freed)
    }

    /// Unregisters this node, and frees its leases and leader roles.
    pub async fn leave(&self) -> Result<()> {
        let mut db = self.store.write().await?;
        db.run(sql("DELETE FROM nodes WHERE no = ?").bind(self.no)).await?;
        free_abandoned(&mut db).await?;
        db.commit().await?;
        if let Some(folder) = self.store.0.location.lock_folder() {
            let _ = fs::remove_file(folder.join(self.no.to_string()));
        }
        Ok(())
    }

    /// Takes the leader role if it is free, and returns whether this node now holds it.
    pub async fn take(&self, role: LeaderRole) -> Result<bool> {
        let holder = || sql("SELECT node FROM duties WHERE name = ?").bind(role.as_str());
        let found = self.store.read().await?.optional(holder()).await?;
        let row = match found {
            Some(row) => row,
            None => {
                let mut db = self.store.write().await?;
                let insert = sql("INSERT INTO duties VALUES (?, ?) ON CONFLICT DO NOTHING");
                db.run(insert.bind(role.as_str()).bind(self.no)).await?;
                let row = db.one(holder()).await?;
                db.commit().await?;
                row
            }
        };
        Ok(row.get::<i64>("node")? == self.no)
    }

    /// Whether any node holds the leader role.
    pub async fn is_taken(&self, role: LeaderRole) -> Result<bool> {
        let holder = sql("SELECT node FROM duties WHERE name = ?").bind(role.as_str());
        Ok(self.store.read().await?.optional(holder).await?.is_some())
    }

    /// Returns whether this node holds the leader role. If so, it cannot lose the role until `db`'s
    /// transaction ends.
    pub(crate) async fn holds(&self, db: &mut Connection, role: LeaderRole) -> Result<bool> {
        let held = sql("SELECT node FROM duties WHERE name = ? AND node = ? {lock}");
        Ok(db.optional(held.bind(role.as_str()).bind(self.no)).await?.is_some())
    }
}

/// A registered node that is not known to be dead.
pub(crate) struct LiveNode {
    pub no: i64,
    /// It moves with each heartbeat.
    pub expires_at: i64,
    pub liveness: Liveness,
}

pub(crate) enum Liveness {
    /// Its process holds its lock file.
    Running,
    /// Nothing is known but that its registration lasts this much longer.
    RegisteredFor(Duration),
}

/// Lists the nodes that may be alive, and changes nothing.
pub(crate) async fn live_nodes(db: &mut Connection, location: &Location) -> Result<Vec<LiveNode>> {
    let folder = location.lock_folder();
    let mut nodes = Vec::new();
    for row in db.all(sql("SELECT no, expires_at, expires_at - {clock} AS time_left FROM nodes")).await? {
        let no: i64 = row.get("no")?;
        let lock = folder.as_ref().and_then(|folder| File::open(folder.join(no.to_string())).ok());
        let liveness = match (lock.map(|file| file.try_lock()), u64::try_from(row.get::<i64>("time_left")?)) {
            (Some(Err(TryLockError::WouldBlock)), _) => Liveness::Running,
            (Some(Ok(())), _) | (_, Err(_)) => continue,
            (_, Ok(millis)) => Liveness::RegisteredFor(Duration::from_millis(millis)),
        };
        nodes.push(LiveNode { no, expires_at: row.get("expires_at")?, liveness });
    }
    Ok(nodes)
}

/// Unregisters every node, so that none can commit what it had started.
pub(crate) async fn remove_all(db: &mut Connection) -> Result<()> {
    db.run(sql("DELETE FROM nodes")).await?;
    free_abandoned(db).await.map(drop)
}

/// Frees the leader roles and leases of nodes that are no longer registered, and returns whether there were
/// any. Each feed's revision is raised, so that a node that was only frozen cannot commit when it resumes.
async fn free_abandoned(db: &mut Connection) -> Result<bool> {
    let roles = "DELETE FROM duties WHERE name IN
                    (SELECT name FROM duties WHERE node NOT IN (SELECT no FROM nodes) {skip_locked})
                  RETURNING name";
    let leases = "UPDATE feeds SET lease = NULL, revision = revision + 1 WHERE no IN
                    (SELECT no FROM feeds WHERE lease IS NOT NULL AND lease NOT IN (SELECT no FROM nodes)
                     {skip_locked})
                  RETURNING no";
    Ok(db.all(sql(roles)).await?.len() + db.all(sql(leases)).await?.len() > 0)
}

fn remove_if_dead(lock: &Path) -> bool {
    let is_dead = match File::open(lock) {
        Ok(file) => file.try_lock().is_ok(),
        Err(error) => error.kind() == ErrorKind::NotFound,
    };
    if is_dead {
        let _ = fs::remove_file(lock);
    }
    is_dead
}
