//! Exports a feed's snapshot.

use std::ops::Range;

use feedmill_diff::{ChangeWriter, Only};
use feedmill_model::Error;
use feedmill_spool::SpoolDir;
use feedmill_store::SnapshotReader;

use crate::scan::OverlayBlocks;
use crate::task::run_blocking;

/// Writes the snapshot's records to `records`, or only those of one `page`, and returns that writer.
pub async fn export<W: ChangeWriter + 'static>(
    mut snapshot: SnapshotReader,
    only: Only,
    page: Option<Range<usize>>,
    mut records: W,
) -> Result<W, Error> {
    let Some(head) = snapshot.feed.reading.head.take() else { return Ok(records) };
    // An export writes no blocks, so it never uses this folder.
    let mut blocks = OverlayBlocks::new(Some(snapshot), &SpoolDir::default());
    run_blocking(move || {
        match page {
            Some(page) => feedmill_diff::export_page(&head, only, page, &mut blocks, &mut records)?,
            None => feedmill_diff::export(&head, only, &mut blocks, &mut records)?,
        }
        Ok(records)
    })
    .await
}
