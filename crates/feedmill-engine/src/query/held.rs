//! A page of a feed's held changes.

use feedmill_diff::{HeldPage, HeldQuery};
use feedmill_model::Error;
use feedmill_store::SnapshotReader;

use super::past::PastReader;
use crate::task::run_blocking;

/// Reads the page.
pub async fn held(snapshot: SnapshotReader, query: HeldQuery) -> Result<HeldPage, Error> {
    let Some(head) = snapshot.feed.reading.head.clone() else { return Ok(HeldPage::default()) };
    let hold_for = snapshot.feed.settings.hold_for();
    run_blocking(move || query.run(&head, hold_for, &mut PastReader::new(snapshot))).await
}
