//! Migrating a database, which must not happen under a node that knows only the older schema.

use std::collections::HashMap;
use std::time::Duration;

use feedmill_model::{Code, Error};

use super::rewrite;
use crate::cluster::{self, LiveNode, Liveness};
use crate::db::migrations::{self, CURRENT_VERSION, Schema};
use crate::db::{Connection, Location};
use crate::error::Result;

/// The longest wait for the registration of a node that may have been killed.
const MAX_WAIT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// A migration that could not start.
pub struct Blocked {
    version: i64,
    nodes: Vec<LiveNode>,
}

/// Applies every pending migration in the transaction `db`, unless live nodes block that.
pub async fn migrate(db: &mut Connection, location: &Location) -> Result<Option<Blocked>> {
    // Another node's migration may take any time. On SQLite, the transaction is already the only writer.
    on_postgres(db, "SET LOCAL lock_timeout = 0").await?;
    on_postgres(db, "SELECT pg_advisory_xact_lock(hashtext('feedmill'))").await?;
    match Schema::read(db).await? {
        Schema::Current => {}
        Schema::Missing => {
            // `CREATE SCHEMA IF NOT EXISTS` would need a privilege even when the schema is there.
            let create = "DO $$ BEGIN IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'feedmill')
                          THEN CREATE SCHEMA feedmill; END IF; END $$";
            on_postgres(db, create).await?;
            migrations::apply(db).await?;
        }
        Schema::Older(version) => {
            // No node can join between this check and the commit.
            on_postgres(db, "LOCK nodes IN EXCLUSIVE MODE").await?;
            let nodes = cluster::live_nodes(db, location).await?;
            if !nodes.is_empty() {
                return Ok(Some(Blocked { version, nodes }));
            }
            tracing::info!("migrating the database from schema {version} to {CURRENT_VERSION}");
            // Every write reads this table, so that of a node that was only frozen waits, and then sees the new version.
            on_postgres(db, "LOCK _sqlx_migrations").await?;
            migrations::apply(db).await?;
            rewrite::after_migrations(db, version).await?;
            cluster::remove_all(db).await?;
        }
    }
    Ok(None)
}

async fn on_postgres(db: &mut Connection, text: &'static str) -> Result<()> {
    if db.is_postgres() { db.native(text).await.map(drop) } else { Ok(()) }
}

/// Watches the nodes that block a migration, to tell those that run from those that were killed.
#[derive(Default)]
pub struct OlderNodes {
    /// When each node's registration was to expire, at the first look.
    first_seen: Option<HashMap<i64, i64>>,
}

impl OlderNodes {
    /// Waits until the next attempt, or fails if a node shows that it runs or would take too long to expire.
    pub async fn wait(&mut self, Blocked { version, nodes }: Blocked) -> Result<()> {
        let is_first_look = self.first_seen.is_none();
        let first_seen =
            self.first_seen.get_or_insert_with(|| nodes.iter().map(|it| (it.no, it.expires_at)).collect());
        let will_expire = |node: &LiveNode| match node.liveness {
            Liveness::Running => false,
            Liveness::RegisteredFor(time) => {
                time <= MAX_WAIT && first_seen.get(&node.no) == Some(&node.expires_at)
            }
        };
        if !nodes.iter().all(will_expire) {
            let cause = format!(
                "the database cannot be migrated from schema {version} to {CURRENT_VERSION} while an older \
                 Feedmill is using it"
            );
            return Err(Error::new(Code::DatabaseOlder, cause).hint(
                "stop every older node, and try again; one that was killed counts until its `scan.lease` has passed",
            ));
        }
        if is_first_look {
            tracing::warn!("migrating waits to see whether an older node is still alive");
        }
        tokio::time::sleep(POLL_INTERVAL).await;
        Ok(())
    }
}
