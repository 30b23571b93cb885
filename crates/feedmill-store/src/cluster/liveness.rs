//! Which registered nodes are alive.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use crate::db::{Connection, Location, sql};
use crate::error::Result;

/// A registered node that is not known to be dead.
pub struct LiveNode {
    pub no: i64,
    /// It moves with each heartbeat.
    pub expires_at: i64,
    pub liveness: Liveness,
}

pub enum Liveness {
    /// Its process holds its lock file.
    Running,
    /// Nothing is known but that its registration lasts this much longer.
    RegisteredFor(Duration),
}

/// Lists the nodes that may be alive, and changes nothing.
pub async fn live_nodes(db: &mut Connection, location: &Location) -> Result<Vec<LiveNode>> {
    let folder = location.lock_folder();
    let mut nodes = Vec::new();
    for row in db.all(sql!("SELECT no, expires_at, expires_at - {clock} AS time_left FROM nodes")).await? {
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

/// Whether the process that held this lock file has died, in which case the file is removed.
pub fn remove_if_dead(lock: &Path) -> bool {
    let is_dead = match File::open(lock) {
        Ok(file) => file.try_lock().is_ok(),
        Err(error) => error.kind() == ErrorKind::NotFound,
    };
    if is_dead {
        let _ = fs::remove_file(lock);
    }
    is_dead
}
