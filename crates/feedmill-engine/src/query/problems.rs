//! The problems of a feed's last reading, for its publisher.

use std::collections::BTreeMap;

use feedmill_model::{Error, Problem};
use feedmill_store::{Feed, Store};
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

/// Reads the report. A feed that has not been read since an upgrade has only its examples.
pub async fn problems(store: &Store, feed: Feed) -> Result<ProblemReport, Error> {
    let problems = match store.problems(feed.no).await? {
        Some(list) => run_blocking(move || list.decode()).await?,
        None => feed.state.problems.samples,
    };
    Ok(ProblemReport { counts: feed.state.problems.counts, problems })
}
