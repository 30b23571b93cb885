//! Writing a large scan's blobs in small transactions, where they stay invisible until its commit.

use super::handle::Scans;
use super::lease::{Fence, Staged};
use super::writes::{Blobs, discard_from};
use crate::db::sql;
use crate::error::{Result, stale_lease};

/// Every writer waits for a checkpoint of SQLite, so a large scan makes many short ones.
const STAGES_PER_CHECKPOINT: i64 = 2;

/// Proof that [`Scans::stage`] stored its blobs.
#[must_use = "the lease cannot commit without it"]
#[derive(Clone, Debug, PartialEq)]
pub struct Receipt(());

impl Fence {
    /// Moves on to the revision that staging gave the feed, so that the lease can write again.
    pub fn advance(&mut self, _: Receipt) {
        self.revision += 1;
        self.has_staged = true;
        self.abandoned_from = None;
    }
}

impl Scans {
    /// Stores blobs that stay invisible until the commit.
    ///
    /// The future borrows nothing, so the scan can continue while it runs. The lease cannot stage or commit again
    /// until its fence has been [advanced](Fence::advance).
    pub fn stage(&self, fence: Fence, staged: Staged) -> impl Future<Output = Result<Receipt>> + use<> {
        let node = self.node.clone();
        async move {
            // Raising the revision makes the commit fail if the database loses this write in the meantime.
            let mark = sql!(
                "UPDATE feeds SET staged = ?, revision = revision + 1
                 WHERE no = ? AND revision = ? AND (SELECT term FROM nodes WHERE nodes.no = ?) = ? RETURNING no"
            );
            let mark = mark
                .bind(fence.first_id)
                .bind(fence.feed)
                .bind(fence.revision)
                .bind(node.no)
                .bind(fence.term);
            let mut db = node.store.write().await?;
            db.optional(mark).await?.ok_or_else(stale_lease)?;
            if let Some(first_id) = fence.abandoned_from {
                discard_from(&mut db, fence.feed, first_id).await?;
            }
            let mut blobs = Blobs::default();
            blobs.add(fence.feed, staged.blocks, staged.payloads);
            blobs.insert(&mut db).await?;
            db.commit().await?;
            // A checkpoint that fails is made later.
            if fence.has_staged && fence.revision % STAGES_PER_CHECKPOINT == 0 {
                let _ = node.store.0.pools.checkpoint().await;
            }
            Ok(Receipt(()))
        }
    }

    /// Deletes what a lease has staged so far, so that its scan can start again.
    pub async fn discard_staged(&self, fence: &mut Fence) -> Result<()> {
        if !fence.has_staged {
            return Ok(());
        }
        let mut db = self.node.store.write().await?;
        let unmark = sql!("UPDATE feeds SET staged = NULL WHERE no = ? AND revision = ? RETURNING no");
        db.optional(unmark.bind(fence.feed).bind(fence.revision)).await?.ok_or_else(stale_lease)?;
        discard_from(&mut db, fence.feed, fence.first_id).await?;
        db.commit().await.map(|()| fence.has_staged = false)
    }
}
