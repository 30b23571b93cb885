//! Exports a feed's snapshot.

use feedmill_diff::{ChangeWriter, Only};
use feedmill_model::Error;
use feedmill_spool::SpoolDir;
use feedmill_store::SnapshotReader;

use crate::scratch::OverlayBlocks;
use crate::task::run_blocking;

/// Writes up to `limit` of the snapshot's records to `records`, and returns that writer.
pub async fn export<W: ChangeWriter + 'static>(
    mut snapshot: SnapshotReader,
    only: Only,
    limit: Option<u64>,
    mut records: W,
) -> Result<W, Error> {
    let Some(head) = snapshot.feed.head.take() else { return Ok(records) };
    // An export writes no blocks, so it never uses this folder.
    let mut blocks = OverlayBlocks::new(Some(snapshot), &SpoolDir::default());
    run_blocking(move || {
        feedmill_diff::export(&head, only, limit, &mut blocks, &mut records).map(|()| records)
    })
    .await
}
