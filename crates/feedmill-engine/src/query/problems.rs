//! The problems of a feed's last reading, for its publisher.

use std::collections::BTreeMap;

use feedmill_model::{Error, Problem};
use feedmill_store::{Store, StoredFeed};
use serde::Serialize;

use crate::task::run_blocking;

/// The problems of the last scan that read a feed.
#[derive(Serialize)]
pub struct ProblemReport {
    /// How often each code occurred, also beyond the list's limit.
    pub counts: BTreeMap<String, u64>,
    /// The problems in the order of the feed.
    pub problems: Vec<Problem>,
}

/// Reads the report.
pub async fn problems(store: &Store, feed: StoredFeed) -> Result<ProblemReport, Error> {
    let list = store.feeds().problems(feed.no).await?;
    Ok(ProblemReport {
        counts: feed.reading.problems.counts,
        problems: run_blocking(move || list.decode()).await?,
    })
}
