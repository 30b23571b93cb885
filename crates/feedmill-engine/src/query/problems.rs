//! The problems of a feed's last reading, for its publisher.

use std::collections::BTreeMap;

use feedmill_diff::merge_problems;
use feedmill_model::{Error, MAX_LISTED_PROBLEMS, Problem, Problems};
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
    /// The publisher's fields that make up a key.
    #[serde(skip)]
    pub key_fields: Vec<String>,
}

impl ProblemReport {
    /// Each code of which the list lacks some, with how many.
    pub fn unlisted(&self) -> Vec<(&str, u64)> {
        if self.problems.len() < MAX_LISTED_PROBLEMS {
            return Vec::new();
        }
        let listed = |code: &str| self.problems.iter().filter(|problem| problem.code == code).count() as u64;
        let lacking =
            self.counts.iter().map(|(code, count)| (code.as_str(), count.saturating_sub(listed(code))));
        lacking.filter(|(_, count)| *count > 0).collect()
    }
}

/// Reads the report.
pub async fn problems(store: &Store, feed: StoredFeed) -> Result<ProblemReport, Error> {
    let list = store.feeds().problems(feed.no).await?;
    let mut all = Problems { counts: feed.reading.problems.counts.clone(), samples: Vec::new() };
    add_merge_problems(&feed, &mut all);
    let mut problems = run_blocking(move || list.decode()).await?;
    problems.extend(all.samples);
    let key_fields = feed.reading.identity.map(|it| [it.key, it.expand_key].concat()).unwrap_or_default();
    Ok(ProblemReport { counts: all.counts, problems, key_fields })
}

/// Adds the keys that match no record or several: a supplement's own, or those of all of a primary's supplements.
pub(super) fn add_merge_problems(feed: &StoredFeed, problems: &mut Problems) {
    merge_problems(feed.reading.merge_head.as_deref(), None, problems);
    merge_problems(feed.primary_head.as_deref(), Some(feed.id()), problems);
}
