//! Keeps this process registered as a live node of the database.

use std::time::Duration;

use feedmill_model::Error;
use feedmill_store::{Node, Store};
use tokio_util::task::AbortOnDropHandle;

const BEATS_PER_LEASE: u32 = 10;

/// A node, with the task that renews its registration so that its leases do not expire.
pub struct Heartbeat {
    /// This process, as the database knows it.
    pub node: Node,
    task: AbortOnDropHandle<()>,
}

impl Heartbeat {
    /// Registers a node whose leases expire `lease` after its last heartbeat.
    pub async fn start(store: &Store, lease: Duration) -> Result<Heartbeat, Error> {
        let node = store.join(lease).await?;
        let beating = node.clone();
        let task = tokio::spawn(async move {
            loop {
                tokio::time::sleep(lease / BEATS_PER_LEASE).await;
                // An error is not reported here, because the next task that uses the database reports its own.
                let _ = beating.beat().await;
            }
        });
        Ok(Heartbeat { node, task: AbortOnDropHandle::new(task) })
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
