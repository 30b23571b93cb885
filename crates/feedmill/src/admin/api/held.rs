//! The routes that list held changes.

use axum::extract::{Query, State};
use feedmill_diff::{HeldQuery, HeldTotals};
use feedmill_engine::query;
use feedmill_model::HoldScope;
use feedmill_store::Filter;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::extract::{DaemonState, IdResult, QueryResult};
use super::paging::{bad_cursor, deadline, limit};
use super::read::open;
use crate::admin::reply::{ApiError, Reply, json};

/// How many feeds the list of all held records looks up at once.
const FEEDS_PER_READ: u64 = 100;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Asked {
    key: Option<String>,
    search: Option<String>,
    version: Option<i64>,
    #[serde(default)]
    partial: bool,
    after: Option<String>,
    limit: Option<usize>,
}

impl Asked {
    fn query(&self, start: &str) -> Result<HeldQuery, ApiError> {
        Ok(HeldQuery {
            key: self.key.clone(),
            search: self.search.clone(),
            scope: None,
            version: self.version,
            start: start.parse::<u32>().map_err(|_| bad_cursor())? as usize,
            limit: limit(self.limit)?,
            deadline: deadline(self.partial),
        })
    }
}

/// Keeps a change as text, since a `Value` would round a feed's long numbers.
fn raw(json: &[u8]) -> Box<RawValue> {
    serde_json::from_slice(json).expect("a held change is JSON")
}

pub async fn of_feed(State(daemon): DaemonState, id: IdResult, asked: QueryResult<Asked>) -> Reply {
    #[derive(Serialize)]
    struct Page {
        version: i64,
        totals: HeldTotals,
        covered: u64,
        changes: Vec<Box<RawValue>>,
        next: Option<String>,
    }

    let Query(asked) = asked?;
    let query = asked.query(asked.after.as_deref().unwrap_or("0"))?;
    let snapshot = open(&daemon, id).await?;
    let version = snapshot.feed.version;
    let page = query::held(snapshot, query).await?;
    let changes = page.changes.iter().map(|change| raw(change)).collect();
    Ok(json(&Page {
        version,
        totals: page.totals,
        covered: page.covered,
        changes,
        next: page.next.map(|next| next.to_string()),
    }))
}

/// The cursor is a position in one feed's list, and that feed's id.
pub async fn of_all_feeds(State(daemon): DaemonState, asked: QueryResult<Asked>) -> Reply {
    #[derive(Serialize)]
    struct Item {
        feed: String,
        version: i64,
        change: Box<RawValue>,
    }

    #[derive(Serialize)]
    struct Page {
        held: Vec<Item>,
        next: Option<String>,
    }

    let Query(asked) = asked?;
    let (start, first) = asked.after.as_deref().unwrap_or("0:").split_once(':').ok_or_else(bad_cursor)?;
    let query = HeldQuery { scope: Some(HoldScope::Record), ..asked.query(start)? };
    let mut page = Page { held: Vec::new(), next: None };
    let mut ids = vec![first.to_owned()];
    while let Some(last) = ids.last().cloned() {
        for id in ids {
            let is_overdue = id != first && query.deadline.is_some_and(|at| std::time::Instant::now() >= at);
            if is_overdue || page.held.len() == query.limit {
                return Ok(json(&Page { next: Some(format!("0:{id}")), ..page }));
            }
            let Some(snapshot) = daemon.queries.feeds().snapshot(&id).await? else { continue };
            let (version, start) = (snapshot.feed.version, if id == first { query.start } else { 0 });
            let rest = HeldQuery { start, limit: query.limit - page.held.len(), ..query.clone() };
            let found = query::held(snapshot, rest).await?;
            page.held.extend(found.changes.iter().map(|it| Item {
                feed: id.clone(),
                version,
                change: raw(it),
            }));
            if let Some(next) = found.next {
                return Ok(json(&Page { next: Some(format!("{next}:{id}")), ..page }));
            }
        }
        ids = daemon.queries.reports().ids(Filter::HoldingRecords, "", &last, FEEDS_PER_READ).await?;
    }
    Ok(json(&page))
}
