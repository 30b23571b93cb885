//! Where the values of one record come from.

use feedmill_diff::Origins;
use feedmill_model::Error;
use feedmill_store::SnapshotReader;

use super::past::PastReader;
use crate::task::run_blocking;

/// Looks up the record with this key.
pub async fn origins(snapshot: SnapshotReader, key: String) -> Result<Origins, Error> {
    let reading = &snapshot.feed.reading;
    let Some(head) = reading.head.clone() else { return Ok(Origins::default()) };
    let merge_head = reading.merge_head.clone();
    run_blocking(move || Origins::of(&key, &head, merge_head.as_deref(), &mut PastReader::new(snapshot)))
        .await
}
