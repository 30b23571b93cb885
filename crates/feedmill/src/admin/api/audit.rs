//! The routes that read who may use the API, and who did what.

use axum::extract::{Query, State};
use serde::Deserialize;
use serde_json::json;

use super::extract::{DaemonState, QueryResult};
use super::paging::{cut, limit};
use crate::admin::reply::{Reply, json};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AuditQuery {
    feed: Option<String>,
    after: Option<i64>,
    limit: Option<usize>,
}

pub async fn entries(State(daemon): DaemonState, query: QueryResult<AuditQuery>) -> Reply {
    let Query(query) = query?;
    let limit = limit(query.limit)?;
    let feed = query.feed.as_deref().filter(|feed| !feed.is_empty());
    let mut entries =
        daemon.queries.access().audit(feed, query.after.unwrap_or(i64::MAX), limit as u64 + 1).await?;
    let next = cut(&mut entries, limit).map(|last| last.no.to_string());
    Ok(json(&json!({ "entries": entries, "next": next })))
}

pub async fn tokens(State(daemon): DaemonState) -> Reply {
    Ok(json(&json!({ "tokens": daemon.queries.access().tokens().await? })))
}
