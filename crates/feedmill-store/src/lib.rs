//! Stores Feedmill's feeds, snapshots, outbox and history in SQLite or PostgreSQL.
//!
//! A process opens a [`Store`] and joins it as a [`Node`]. To scan a feed, the node opens a [`Lease`] on it, which
//! only reads. A poll that finds nothing ends there, and is written later with many others. Any other scan stages
//! what is too large for one transaction, and makes its result visible with one [`Commit`]. Each of those writes
//! needs the revision that the lease has read, so a slow scan cannot overwrite newer state. Commands add, change and
//! remove feeds through a [`Transaction`].
//!
//! Messages wait in the [`Outbox`] until they are delivered. An [`OutboxRow`] may have a *payload*, which holds its
//! compressed changes. Snapshot blocks are opaque here.
//!
//! # Example
//!
//! ```
//! use std::time::Duration;
//!
//! use feedmill_model::{Settings, Time};
//! use feedmill_store::{Commit, Location, Origin, Put, Reading, Replaces, Scans, Store, Wanted};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), feedmill_model::Error> {
//! let folder = tempfile::tempdir().unwrap();
//! let store = Store::open(&Location::Sqlite(folder.path().join("state.db"))).await?;
//!
//! // Add a feed.
//! let settings = Settings { id: Some("shop".into()), ..Settings::default() };
//! let host = "shop.example".into();
//! let put = Put { settings, origin: Origin::Command, host, due_at: None, replaces: Replaces::Source };
//! let mut transaction = store.transaction().await?;
//! transaction.put(vec![put], Time::now()).await?;
//! transaction.commit().await?;
//!
//! // Open a lease on the feed, and commit a snapshot for it.
//! let feed = store.feeds().find("shop").await?.unwrap();
//! let scans = Scans::new(store.join(Duration::from_secs(30)).await?);
//! let mut lease = scans.open(&[feed.no], Wanted::Any).await?.remove(0).lease().unwrap();
//! lease.reading = Some(Box::new(Reading { head: Some(b"snapshot".to_vec()), ..Reading::default() }));
//! scans.commit(vec![Commit::new(lease)], Time::now()).await?.remove(0)?;
//!
//! assert_eq!(store.feeds().find("shop").await?.unwrap().reading.head.unwrap(), b"snapshot");
//! # Ok(())
//! # }
//! ```

mod access;
mod blobs;
mod cluster;
mod db;
mod edits;
mod error;
mod feeds;
mod merge_inputs;
mod outbox;
mod past;
#[cfg(test)]
mod plans;
mod quarantine;
mod reports;
mod requests;
mod scans;
mod schedule;
mod setup;
mod state;
mod store;
mod subscriptions;
mod uploads;

pub use access::{Access, AuditEntry, Audited, Token, TokenHash};
pub use cluster::{Busy, Claims, Delay, LeaderRole, Node, Roles, ShardSet, Shards, Share};
pub use db::{Location, StatementCounts};
pub use edits::{Put, Removed, Replaces, StoredOverride, Transaction, Window};
pub use feeds::{
    Activity, Faults, Feed, Feeds, Hidden, Links, Origin, ProblemList, Sink, SnapshotReader, StoredFeed,
    Subscribed,
};
pub use merge_inputs::{MergeWrites, PendingInput};
pub use outbox::{
    Backlog, Courier, DecodedRow, Destination, Handover, NewOutboxRow, Outbox, OutboxRow, Payload,
    PayloadEncoder, PlainPayload, SINK_QUEUE,
};
pub use past::{Past, PastVersion};
pub use quarantine::Quarantined;
pub use reports::{FailureCause, FailureGroup, Filter, Freshness, LateHost, Reports, Totals};
pub use requests::{Request, RequestKind, Task};
pub use scans::{Blob, Commit, Committed, Fence, Lease, Opened, Receipt, Scans, Staged, Wanted};
pub use schedule::{Due, LIST_INTERVAL, Timetable};
pub use state::{
    Cache, DownloadClass, Expiry, Failing, FeedNo, Move, Pace, QuietPoll, Reading, Scan, Schedule, State,
};
pub use store::Store;
pub use subscriptions::{Subscription, Subscriptions};
pub use uploads::{Upload, UploadChunk, Uploads};
