//! Which processes are alive, and the taking back of what a dead one held.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use feedmill_model::unique;

use crate::sql::{Connection, database_error, sql, tuple};
use crate::{Result, Store};

/// This process, as the database knows it. Its leases and duties last while it keeps beating.
#[derive(Clone)]
pub struct Node {
    pub(crate) store: Store,
    pub(crate) no: i64,
    lifetime: Duration,
    /// On SQLite, the kernel frees this lock when the process dies, which tells the others at once.
    _alive: Option<Arc<File>>,
}

/// Work that one node does for all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeaderRole {
    Relay,
    Print,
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
    /// Joins as a node that counts as dead once it has not beaten for `lifetime`.
    pub async fn join(&self, lifetime: Duration) -> Result<Node> {
        let no = (unique() as u64 >> 1).cast_signed();
        let alive = match self.0.location.locks() {
            Some(folder) => {
                let file = File::create(folder.join(no.to_string())).map_err(database_error)?;
                file.lock().map_err(database_error)?;
                Some(Arc::new(file))
            }
            None => None,
        };
        let node = Node { store: self.clone(), no, lifetime, _alive: alive };
        node.beat().await?;
        Ok(node)
    }
}

impl Node {
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Stays alive for another lifetime, and frees what dead nodes held. Says whether it freed anything.
    pub async fn beat(&self) -> Result<bool> {
        let mut db = self.store.write().await?;
        let renew = sql("INSERT INTO nodes VALUES (?, {clock} + ?)
                         ON CONFLICT (no) DO UPDATE SET expires_at = excluded.expires_at");
        db.run(renew.bind(self.no).bind(self.lifetime.as_millis() as u64)).await?;
        let expire =
            "DELETE FROM nodes WHERE no IN (SELECT no FROM nodes WHERE expires_at < {clock} {skip_locked})";
        if let Some(folder) = self.store.0.location.locks() {
            let mut dead = Vec::new();
            for row in db.all(sql("SELECT no FROM nodes WHERE no <> ?").bind(self.no)).await? {
                let no: i64 = row.get("no")?;
                if remove_if_dead(&folder.join(no.to_string())) {
                    dead.push(tuple![no]);
                }
            }
            db.over(sql("DELETE FROM nodes WHERE no IN ({rows})"), dead).await?;
        }
        db.run(sql(expire)).await?;
        let freed = free_abandoned(&mut db).await?;
        db.commit().await?;
        Ok(freed)
    }

    /// Gives up every lease and duty.
    pub async fn leave(&self) -> Result<()> {
        let mut db = self.store.write().await?;
        db.run(sql("DELETE FROM nodes WHERE no = ?").bind(self.no)).await?;
        free_abandoned(&mut db).await?;
        db.commit().await?;
        if let Some(folder) = self.store.0.location.locks() {
            let _ = fs::remove_file(folder.join(self.no.to_string()));
        }
        Ok(())
    }

    /// Takes a duty if it is free, and says whether this node has it.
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

    /// Whether any node has the duty.
    pub async fn is_taken(&self, role: LeaderRole) -> Result<bool> {
        let holder = sql("SELECT node FROM duties WHERE name = ?").bind(role.as_str());
        Ok(self.store.read().await?.optional(holder).await?.is_some())
    }

    /// Says whether this node has the duty, and keeps it so until the transaction ends.
    pub(crate) async fn holds(&self, db: &mut Connection, role: LeaderRole) -> Result<bool> {
        let held = sql("SELECT node FROM duties WHERE name = ? AND node = ? {lock}");
        Ok(db.optional(held.bind(role.as_str()).bind(self.no)).await?.is_some())
    }
}

/// The new revision is what stops a node that was only frozen from committing when it wakes.
async fn free_abandoned(db: &mut Connection) -> Result<bool> {
    let duties = "DELETE FROM duties WHERE name IN
                    (SELECT name FROM duties WHERE node NOT IN (SELECT no FROM nodes) {skip_locked})
                  RETURNING name";
    let leases = "UPDATE feeds SET lease = NULL, revision = revision + 1 WHERE no IN
                    (SELECT no FROM feeds WHERE lease IS NOT NULL AND lease NOT IN (SELECT no FROM nodes)
                     {skip_locked})
                  RETURNING no";
    Ok(db.all(sql(duties)).await?.len() + db.all(sql(leases)).await?.len() > 0)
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
