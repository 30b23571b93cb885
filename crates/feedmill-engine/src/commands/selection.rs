//! Applies commands to many feeds in one transaction.

use std::collections::HashMap;

use feedmill_model::{Error, Principal, Time, Verb};
use feedmill_store::{Filter, Sink, Transaction};
use serde::Serialize;

use super::apply::apply_to;
use super::audit::audited;

const FEEDS_PER_READ: usize = 512;

/// What became of a selection.
#[derive(Default, Serialize)]
pub struct Selected {
    /// How many feeds the command was applied to.
    pub applied: usize,
    /// How many are gone, or no longer pass the filter.
    pub skipped: usize,
    /// The id and the error of each that refused it.
    pub refused: HashMap<String, Error>,
}

/// Applies each verb to the feed with its id, if that still passes `filter`. The sender must be allowed all of them.
pub async fn apply_to_selection(
    transaction: &mut Transaction,
    (verbs, filter): (&[(String, Verb)], Filter<'_>),
    by: &Principal,
    sink: Sink,
    now: Time,
) -> Result<Selected, Error> {
    let mut selected = Selected::default();
    for batch in verbs.chunks(FEEDS_PER_READ) {
        let feeds = transaction.feeds(&Vec::from_iter(batch.iter().map(|(id, _)| id.as_str()))).await?;
        let feeds = HashMap::<_, _>::from_iter(feeds.iter().map(|feed| (feed.id(), feed)));
        let mut pausing = Vec::new();
        for (id, verb) in batch {
            let Some(feed) = feeds.get(id.as_str()).filter(|feed| filter.matches(feed)) else {
                selected.skipped += 1;
                continue;
            };
            if *verb == Verb::Pause {
                pausing.push(feed.no);
            } else if let Err(error) = apply_to(transaction, feed, verb, None, sink, now).await? {
                selected.refused.insert(id.clone(), error);
                continue;
            }
            if let Some(done) = audited(feed, verb) {
                transaction.audit(done, by, now).await?;
            }
            selected.applied += 1;
        }
        transaction.pause(&pausing).await?;
    }
    Ok(selected)
}
