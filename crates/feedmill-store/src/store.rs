//! The database handle. Other modules add the methods for their own tables.

use std::sync::Arc;

use crate::Location;
use crate::error::Result;
use crate::sql::{Connection, Pools, TransactionMode};

/// A handle on the database. Clones share its connections.
#[derive(Clone)]
pub struct Store(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub pools: Pools,
    pub location: Location,
    pub database_id: String,
    pub seed: u64,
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
        let Shared { pools, location, database_id, seed } = &*self.0;
        let (location, database_id) = (location.clone(), database_id.clone());
        Store(Arc::new(Shared { pools: pools.for_queries(), location, database_id, seed: *seed }))
    }

    /// Checks that the database answers, and that its server is not read-only.
    pub async fn ping(&self) -> Result<()> {
        self.0.pools.ping().await
    }

    /// Closes the connections of this handle and its clones, waiting a limited time for those that are in use.
    pub async fn close(&self) {
        self.0.pools.close().await;
    }

    pub(crate) async fn read(&self) -> Result<Connection> {
        self.0.pools.read().await
    }

    pub(crate) async fn write(&self) -> Result<Connection> {
        self.0.pools.begin(TransactionMode::Write).await
    }

    /// Begins a transaction that survives a power cut, for writes that something outside the database will
    /// rely on.
    pub(crate) async fn write_durably(&self) -> Result<Connection> {
        self.0.pools.begin(TransactionMode::DurableWrite).await
    }
}
