//! Keeps this process registered as a live node of the database.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use feedmill_model::{Code, Error};
use feedmill_store::{Node, Store};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::task::catch_panic;

const STOP_TIMEOUT: Duration = Duration::from_secs(3);

const BEATS_PER_LEASE: u32 = 10;

/// A node, with the task that renews its registration so that its leases do not expire.
pub struct Heartbeat {
    /// This process, as the database knows it.
    pub node: Node,
    /// Whether the heartbeats are getting through.
    pub status: HeartbeatStatus,
    task: AbortOnDropHandle<()>,
}

/// How a node's heartbeats fare. Since they are writes, that shows whether the database can be written.
#[derive(Clone)]
pub struct HeartbeatStatus(Arc<Mutex<Beats>>);

struct Beats {
    lease: Duration,
    last_error: Option<Error>,
    succeeded_at: Instant,
    /// When the present run of heartbeats that got through began.
    steady_since: Instant,
}

impl HeartbeatStatus {
    /// Why the heartbeats are not getting through, if they are not.
    pub fn error(&self) -> Option<Error> {
        self.lock().error()
    }

    /// For how long the database has taken every heartbeat, which is zero during an outage.
    pub fn steady_for(&self) -> Duration {
        let beats = self.lock();
        if beats.error().is_some() { Duration::ZERO } else { beats.steady_since.elapsed() }
    }

    fn record(&self, error: Option<Error>) {
        let mut beats = self.lock();
        if beats.error().is_some() {
            beats.steady_since = Instant::now();
        }
        if error.is_none() {
            beats.succeeded_at = Instant::now();
        }
        beats.last_error = error;
    }

    fn lock(&self) -> MutexGuard<'_, Beats> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Beats {
    fn error(&self) -> Option<Error> {
        // A heartbeat that waits for a lock fails only after minutes.
        let overdue = || {
            Error::new(Code::Database, "the database has taken no heartbeat for the length of `scan.lease`")
                .hint("check whether it is overloaded, or locked by another program")
        };
        self.last_error.clone().or_else(|| (self.succeeded_at.elapsed() > self.lease).then(overdue))
    }
}

impl Heartbeat {
    /// Registers a node whose leases expire `lease` after its last heartbeat.
    pub async fn start(store: &Store, lease: Duration) -> Result<Heartbeat, Error> {
        let node = store.join(lease).await?;
        let now = Instant::now();
        let beats = Beats { lease, last_error: None, succeeded_at: now, steady_since: now };
        let status = HeartbeatStatus(Arc::new(Mutex::new(beats)));
        let task = tokio::spawn(keep_beating(node.clone(), lease / BEATS_PER_LEASE, status.clone()));
        Ok(Heartbeat { node, status, task: AbortOnDropHandle::new(task) })
    }

    /// Releases the node's leases and leader roles at once. If that fails, they expire.
    pub async fn leave(self) {
        drop(self.task);
        let _ = tokio::time::timeout(STOP_TIMEOUT, self.node.leave()).await;
    }

    /// The same, and then it closes the database.
    pub async fn stop(self) {
        let store = self.node.store().clone();
        let stop = async {
            self.leave().await;
            store.close().await;
        };
        let _ = tokio::time::timeout(STOP_TIMEOUT, stop).await;
    }
}

async fn keep_beating(node: Node, interval: Duration, status: HeartbeatStatus) {
    loop {
        tokio::time::sleep(interval).await;
        status.record(catch_panic(node.beat()).await.err());
    }
}
