//! This process as a node of the database, for as long as it works on feeds.

use std::time::Duration;

use feedmill_model::Error;
use feedmill_store::{Node, Store};
use tokio_util::task::AbortOnDropHandle;

const BEATS_PER_LEASE: u32 = 10;

pub struct Member {
    pub node: Node,
    heartbeat: AbortOnDropHandle<()>,
}

impl Member {
    pub async fn join(store: &Store, lease: Duration) -> Result<Member, Error> {
        let node = store.join(lease).await?;
        let beating = node.clone();
        let heartbeat = tokio::spawn(async move {
            loop {
                tokio::time::sleep(lease / BEATS_PER_LEASE).await;
                // Whoever needs the database next reports that it is failing.
                let _ = beating.beat().await;
            }
        });
        Ok(Member { node, heartbeat: AbortOnDropHandle::new(heartbeat) })
    }

    /// Frees its leases and duties at once, and closes the database. If that fails they lapse by themselves.
    pub async fn leave(self) {
        drop(self.heartbeat);
        let leave = async {
            let _ = self.node.leave().await;
            self.node.store().close().await;
        };
        let _ = tokio::time::timeout(Duration::from_secs(3), leave).await;
    }
}
