//! What the scans of one node share.

use std::sync::{Arc, Mutex, PoisonError};

use crate::cluster::Node;
use crate::db::Connection;
use crate::error::Result;
use crate::feeds::GlobalSettings;
use crate::outbox::Handover;

/// The database, as one node's scans use it. Clones share their state.
#[derive(Clone)]
pub struct Scans {
    pub(super) node: Node,
    pub(super) handover: Arc<Handover>,
    /// Kept, so that a poll need not parse the defaults.
    global: Arc<Mutex<Option<Arc<GlobalSettings>>>>,
}

impl Scans {
    /// The scans of `node`.
    pub fn new(node: Node) -> Scans {
        Scans { node, handover: Arc::default(), global: Arc::default() }
    }

    /// The node that makes the scans.
    pub fn node(&self) -> &Node {
        &self.node
    }

    /// Where the commits leave their rows for a relay that asks for them.
    pub fn handover(&self) -> &Arc<Handover> {
        &self.handover
    }

    /// The global settings of this `generation`, or of a later one.
    pub(super) async fn global(&self, db: &mut Connection, generation: i64) -> Result<Arc<GlobalSettings>> {
        let kept = self.global.lock().unwrap_or_else(PoisonError::into_inner).clone();
        if let Some(global) = kept.filter(|global| global.generation == generation) {
            return Ok(global);
        }
        let global = Arc::new(GlobalSettings::read(db).await?);
        *self.global.lock().unwrap_or_else(PoisonError::into_inner) = Some(Arc::clone(&global));
        Ok(global)
    }
}
