//! Leader roles.

use super::node::Node;
use crate::db::{Connection, sql};
use crate::error::Result;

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
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            LeaderRole::Relay => "relay",
            LeaderRole::Print => "print",
            LeaderRole::Commands => "commands",
        }
    }
}

/// The leader roles, as one node sees them.
#[derive(Clone, Copy)]
pub struct Roles<'a>(&'a Node);

impl Node {
    /// The leader roles.
    pub fn roles(&self) -> Roles<'_> {
        Roles(self)
    }
}

impl Roles<'_> {
    /// Takes the role if it is free, and returns whether this node now holds it.
    pub async fn take(self, role: LeaderRole) -> Result<bool> {
        let Roles(node) = self;
        let mut found = holder(&mut node.store.read().await?, role).await?;
        if found.is_none() {
            let mut db = node.store.write().await?;
            if node.stays_registered(&mut db).await? {
                let insert = sql!("INSERT INTO roles VALUES (?, ?) ON CONFLICT DO NOTHING");
                db.run(insert.bind(role.as_str()).bind(node.no)).await?;
                found = holder(&mut db, role).await?;
                db.commit().await?;
            }
        }
        Ok(found == Some(node.no))
    }

    /// Whether any node holds the role.
    pub async fn is_taken(self, role: LeaderRole) -> Result<bool> {
        Ok(holder(&mut self.0.store.read().await?, role).await?.is_some())
    }

    /// Returns whether this node holds the role. If so, it cannot lose the role until `db`'s transaction ends.
    pub(crate) async fn holds(self, db: &mut Connection, role: LeaderRole) -> Result<bool> {
        let held = sql!("SELECT node FROM roles WHERE name = ? AND node = ? {lock}");
        Ok(db.optional(held.bind(role.as_str()).bind(self.0.no)).await?.is_some())
    }
}

async fn holder(db: &mut Connection, role: LeaderRole) -> Result<Option<i64>> {
    Ok(db.integers(sql!("SELECT node FROM roles WHERE name = ?").bind(role.as_str()), "node").await?.pop())
}
