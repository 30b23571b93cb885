//! The database handle. Each folder adds a handle of its own to it, such as [`Store::outbox`].

use std::sync::Arc;

use feedmill_model::Error;
use tokio::sync::SetOnce;

use crate::db::{Connection, Location, Pools, StatementCounts, TransactionMode, migrations, sql};
use crate::error::Result;
use crate::state::PendingChecks;

/// A handle on the database. Clones share its connections.
#[derive(Clone)]
pub struct Store(pub(crate) Arc<Shared>);

#[derive(Clone)]
pub(crate) struct Shared {
    pub pools: Pools,
    pub location: Location,
    pub database_id: String,
    pub seed: u64,
    /// Set once a newer Feedmill is seen to have migrated the database.
    pub outdated: Arc<SetOnce<Error>>,
    /// What this process knows of its feeds and the database does not yet.
    pub checks: Arc<PendingChecks>,
}

impl Store {
    /// The database's random id, which is chosen when the database is created and never changes.
    pub fn database_id(&self) -> &str {
        &self.0.database_id
    }

    /// The secret seed for every hash that is stored in this database.
    pub fn seed(&self) -> u64 {
        self.0.seed
    }

    /// A handle for requests from outside, such as the admin API's. However many calls run on such handles,
    /// snapshots included, they wait for each other and leave connections for the original handle.
    pub fn for_queries(&self) -> Store {
        Store(Arc::new(Shared { pools: self.0.pools.for_queries(), ..Shared::clone(&self.0) }))
    }

    /// Checks that the database answers, and that its server is not read-only.
    pub async fn ping(&self) -> Result<()> {
        self.0.pools.ping().await
    }

    /// Fails if a newer Feedmill has migrated the database. Every write checks that by itself, so this is for
    /// what happens outside the database, such as a delivery.
    pub async fn check_schema(&self) -> Result<()> {
        self.check_schema_in(&mut self.read().await?).await
    }

    /// Waits until some call has found a newer schema, and returns its error.
    pub async fn outdated(&self) -> Error {
        self.0.outdated.wait().await.clone()
    }

    /// How much this handle and its clones have asked of the database.
    pub fn statement_counts(&self) -> StatementCounts {
        self.0.pools.counts()
    }

    /// Closes the connections of this handle and its clones, waiting a limited time for those that are in use.
    pub async fn close(&self) {
        self.0.pools.close().await;
    }

    pub(crate) async fn read(&self) -> Result<Connection> {
        self.0.pools.read().await
    }

    pub(crate) async fn write(&self) -> Result<Connection> {
        self.begin_checked(TransactionMode::Write).await
    }

    /// Begins a transaction that survives a power cut, for writes that something outside the database will
    /// rely on.
    pub(crate) async fn write_durably(&self) -> Result<Connection> {
        self.begin_checked(TransactionMode::DurableWrite).await
    }

    async fn begin_checked(&self, mode: TransactionMode) -> Result<Connection> {
        let mut db = self.0.pools.begin(mode).await?;
        self.check_schema_in(&mut db).await?;
        Ok(db)
    }

    pub(crate) async fn check_schema_in(&self, db: &mut Connection) -> Result<()> {
        let latest = db.one(sql!("SELECT MAX(version) AS version FROM _sqlx_migrations")).await?;
        migrations::refuse_newer(latest.get("version")?).map_err(|error| {
            let error = error.at(self.0.location.to_string());
            let _ = self.0.outdated.set(error.clone());
            error
        })
    }
}
