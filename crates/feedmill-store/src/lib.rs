//! Feedmill's state, on SQLite or PostgreSQL, behind one set of statements.
//!
//! A process joins the database as a [`Node`], takes a [`Lease`] on a feed, stages whatever is too
//! big for one transaction, and makes it all visible with one [`Commit`]. Every one of those writes
//! requires the lease's revision, so a stalled process can never overwrite newer state. Commands
//! change feeds through an [`Transaction`]. Snapshot blocks and message bodies are opaque here.

mod commit;
mod connect;
mod copy;
mod feed;
mod lease;
mod node;
mod outbox;
mod report;
mod sql;
mod state;
mod transaction;
mod window;

use std::sync::Arc;

use feedmill_model::{Code, Error};

pub use commit::{Blob, Commit, NewOutboxRow, Receipt, Staged};
pub use connect::Location;
pub use feed::{Feed, FeedNo, Origin, Sink};
pub use lease::{Claim, Due, Lease, Request, Task};
pub use node::{LeaderRole, Node};
pub use outbox::{Backlog, OutboxRow};
pub use report::{Filter, Freshness, SnapshotReader, Totals};
pub use state::{Cache, Failing, Move, Scan, State};
pub use transaction::{Put, Transaction};
pub use window::Window;

type Result<T> = std::result::Result<T, Error>;

/// A handle on the database. Clones share its connections.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    pools: sql::Pools,
    location: Location,
    database_id: String,
    seed: u64,
}

impl Store {
    /// Random, and fixed when the database is created.
    pub fn database_id(&self) -> &str {
        &self.0.database_id
    }

    /// Seeds every hash that is stored here.
    pub fn seed(&self) -> u64 {
        self.0.seed
    }

    /// Checks that the database answers.
    pub async fn ping(&self) -> Result<()> {
        self.read().await?.one(sql::sql("SELECT one FROM meta")).await.map(drop)
    }

    pub async fn close(&self) {
        self.0.pools.close().await;
    }

    async fn read(&self) -> Result<sql::Connection> {
        self.0.pools.read().await
    }

    async fn write(&self) -> Result<sql::Connection> {
        self.0.pools.begin(sql::Begin::Write).await
    }

    /// For writes that something outside the database is about to rely on.
    async fn write_durably(&self) -> Result<sql::Connection> {
        self.0.pools.begin(sql::Begin::DurableWrite).await
    }
}

fn stale() -> Error {
    Error::new(Code::Busy, "the feed was changed or taken over during the scan, so the result was dropped")
        .hint("nothing is lost; scan it again")
}
