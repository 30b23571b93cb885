//! Stores Feedmill's feeds, snapshots, outbox and history in SQLite or PostgreSQL.
//!
//! A process opens a [`Store`] and joins it as a [`Node`]. To scan a feed, the node takes a [`Lease`] on
//! it, stages any data that is too large for one transaction, and makes the result visible with one
//! [`Commit`]. Each of those writes checks the lease's revision, so a stalled process cannot overwrite
//! newer state. Commands add, change and remove feeds through a [`Transaction`].
//!
//! Messages wait in the outbox until they are delivered. An [`OutboxRow`] may have a *payload*, which holds
//! its compressed changes and is kept in the `bodies` table. Payloads and snapshot blocks are opaque here.
//!
//! # Example
//!
//! ```
//! use std::time::Duration;
//!
//! use feedmill_model::{Settings, Time};
//! use feedmill_store::{Claim, Commit, Location, Origin, Put, Replaces, Store};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), feedmill_model::Error> {
//! let folder = tempfile::tempdir().unwrap();
//! let store = Store::open(&Location::Sqlite(folder.path().join("state.db"))).await?;
//!
//! // Add a feed.
//! let settings = Settings { id: Some("shop".into()), ..Settings::default() };
//! let (origin, host) = (Origin::Command, "shop.example".into());
//! let put = Put { settings, origin, host, due_at: None, replaces: Replaces::Reading };
//! let mut transaction = store.transaction().await?;
//! transaction.put(vec![put]).await?;
//! transaction.commit().await?;
//!
//! // Lease the feed and commit a snapshot for it.
//! let feed = store.feed("shop").await?.unwrap();
//! let node = store.join(Duration::from_secs(30)).await?;
//! let lease = node.claim(&[feed.no], Claim::Any).await?.remove(0);
//! let commit = Commit { head: Some(b"snapshot".to_vec()), ..Commit::new(lease) };
//! node.commit(vec![commit], Time::now()).await?.remove(0)?;
//!
//! assert_eq!(store.feed("shop").await?.unwrap().head.unwrap(), b"snapshot");
//! # Ok(())
//! # }
//! ```

mod access;
mod addresses;
mod by_address;
mod commit;
mod connect;
mod copy;
mod error;
mod feed;
mod hidden;
mod hosts;
mod lease;
mod list;
mod location;
mod migrations;
mod node;
mod numbering;
mod outbox;
mod payload;
mod postgres;
mod problems;
mod quarantine;
mod query;
mod recover;
mod requests;
mod routing;
mod search;
mod sequence;
mod sql;
mod sqlite;
mod state;
mod store;
mod totals;
mod transaction;
mod upgrade;
mod window;

pub use access::{AuditEntry, Audited, Token, TokenHash};
pub use commit::{Blob, Commit, Receipt, Staged};
pub use feed::{DownloadClass, Feed, FeedNo, Hidden, Origin, Sink};
pub use lease::{Claim, Due, Lease, Request, RequestKind, Task};
pub use list::Filter;
pub use location::Location;
pub use node::{LeaderRole, Node};
pub use outbox::{Backlog, NewOutboxRow, OutboxRow};
pub use payload::{DecodedRow, Payload, PayloadEncoder};
pub use problems::ProblemList;
pub use quarantine::Quarantined;
pub use query::SnapshotReader;
pub use routing::Destination;
pub use sequence::SINK_QUEUE;
pub use state::{Cache, Expiry, Failing, Move, Pace, Scan, State};
pub use store::Store;
pub use totals::{FailureCause, FailureGroup, Freshness, Totals};
pub use transaction::{Put, Removed, Replaces, Transaction};
pub use window::Window;
