//! Keeps this process registered as a live node of the database.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use feedmill_model::Error;
use feedmill_store::{Node, Store};
use tokio_util::task::AbortOnDropHandle;

const BEATS_PER_LEASE: u32 = 10;

/// A node, with the task that renews its registration so that its leases do not expire.
pub struct Heartbeat {
    /// This process, as the database knows it.
    pub node: Node,
    /// Whether the heartbeats are getting through.
    pub status: HeartbeatStatus,
    task: AbortOnDropHandle<()>,
}

/// The result of a node's last heartbeat. Since that is a write, it shows whether the database can be written.
#[derive(Clone, Default)]
pub struct HeartbeatStatus(Arc<Mutex<Option<Error>>>);

impl HeartbeatStatus {
    /// Why the last heartbeat failed, if it did.
    pub fn error(&self) -> Option<Error> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Heartbeat {
    /// Registers a node whose leases expire `lease` after its last heartbeat.
    pub async fn start(store: &Store, lease: Duration) -> Result<Heartbeat, Error> {
        let node = store.join(lease).await?;
        let (beating, status) = (node.clone(), HeartbeatStatus::default());
        let last_error = Arc::clone(&status.0);
        let task = tokio::spawn(async move {
            loop {
                tokio::time::sleep(lease / BEATS_PER_LEASE).await;
                let error = beating.beat().await.err();
                *last_error.lock().unwrap_or_else(PoisonError::into_inner) = error;
            }
        });
        Ok(Heartbeat { node, status, task: AbortOnDropHandle::new(task) })
    }

    /// Releases the node's leases and leader roles at once, and closes the database. If that fails, they
    /// expire.
    pub async fn stop(self) {
        drop(self.task);
        let leave = async {
            let _ = self.node.leave().await;
            self.node.store().close().await;
        };
        let _ = tokio::time::timeout(Duration::from_secs(3), leave).await;
    }
}
