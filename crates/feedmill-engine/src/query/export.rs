//! Exports a feed's records, as they are or as they were.

use std::ops::Range;

use feedmill_diff::{ChangeWriter, Only, View};
use feedmill_model::{Error, Time};
use feedmill_store::SnapshotReader;

use super::past::PastReader;
use crate::task::run_blocking;

/// Which records to export.
pub struct RecordFilter {
    /// All of them, one, or those that are held.
    pub only: Only,
    /// Only those whose key, title, barcode or part number has this text.
    pub search: Option<String>,
    /// The time at which the app had them. Without a fraction, it means the end of that second.
    pub at: Option<Time>,
    /// The positions among all records that a search looks at.
    pub within: Option<Range<usize>>,
    /// Only those at these positions among the rest.
    pub page: Option<Range<usize>>,
}

impl From<Only> for RecordFilter {
    fn from(only: Only) -> RecordFilter {
        RecordFilter { only, search: None, at: None, within: None, page: None }
    }
}

/// Writes the records to `records`, and returns that writer.
pub async fn export<W: ChangeWriter + 'static>(
    snapshot: SnapshotReader,
    RecordFilter { only, search, at, within, page }: RecordFilter,
    now: Time,
    mut records: W,
) -> Result<W, Error> {
    run_blocking(move || {
        let mut reader = PastReader::new(snapshot);
        let key = if let Only::Key(key) = &only { Some(key.as_str()) } else { None };
        let undo = at.map(|at| reader.undo_after(at, key, now)).transpose()?;
        reader.write(View { only, search, undo, within, page }, &mut records).map(|()| records)
    })
    .await
}
