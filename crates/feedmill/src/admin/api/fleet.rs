//! The routes that read about all feeds.

use axum::extract::{Query, State};
use feedmill_engine::query::{FeedView, LATE_AFTER};
use feedmill_model::{Code, Setting};
use feedmill_shape::PRODUCT_FIELDS;
use feedmill_store::Filter;
use serde::Deserialize;
use serde_json::json;

use super::extract::{DaemonState, QueryResult};
use super::paging::{cut, limit};
use crate::admin::reply::{ApiError, Reply, json};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FeedsQuery {
    status: Option<Condition>,
    code: Option<Code>,
    host: Option<String>,
    #[serde(default)]
    search: String,
    #[serde(default)]
    after: String,
    limit: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Condition {
    Attention,
    Failing,
    Late,
    Held,
    Stale,
    Paused,
}

pub async fn feeds(State(daemon): DaemonState, query: QueryResult<FeedsQuery>) -> Reply {
    let (Query(query), now) = (query?, daemon.now());
    let filter = match (query.status, query.code) {
        (_, None) if query.host.is_some() => return Err(ApiError::bad_request("`host` needs `code`")),
        (None | Some(Condition::Failing), Some(code)) => Filter::FailingWith(code, query.host.as_deref()),
        (_, Some(_)) => return Err(ApiError::bad_request("`code` selects among the failing feeds only")),
        (None, _) => Filter::All,
        (Some(Condition::Attention), _) => Filter::Attention(now - LATE_AFTER),
        (Some(Condition::Failing), _) => Filter::Failing,
        (Some(Condition::Late), _) => Filter::Late(now - LATE_AFTER),
        (Some(Condition::Held), _) => Filter::Held,
        (Some(Condition::Stale), _) => Filter::Stale,
        (Some(Condition::Paused), _) => Filter::Paused,
    };
    let limit = limit(query.limit)?;
    let mut feeds =
        daemon.queries.reports().feeds(filter, &query.search, &query.after, limit as u64 + 1).await?;
    let next = cut(&mut feeds, limit).map(|last| last.id().to_owned());
    let feeds: Vec<_> = feeds.into_iter().map(|feed| FeedView::new(feed, now)).collect();
    Ok(json(&json!({ "feeds": feeds, "next": next })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FailuresQuery {
    code: Option<Code>,
    #[serde(default)]
    after: u32,
    limit: Option<usize>,
}

pub async fn failures(State(daemon): DaemonState, query: QueryResult<FailuresQuery>) -> Reply {
    let (Query(query), store) = (query?, &daemon.queries);
    let code = query.code.map_or("", Code::as_str);
    let skip = u64::from(query.after);
    let limit = limit(query.limit)?;
    let (codes, mut groups) = tokio::try_join!(
        store.reports().failure_causes(),
        store.reports().failure_groups(code, skip, limit as u64 + 1)
    )?;
    let next = cut(&mut groups, limit).map(|_| (skip + limit as u64).to_string());
    let mut explained = Vec::new();
    for group in groups {
        let example = store.feeds().find(&group.example).await?;
        let mut group = json!(group);
        group["failure"] = json!(example.as_ref().and_then(|feed| feed.failure()));
        explained.push(group);
    }
    Ok(json(&json!({ "codes": codes, "groups": explained, "next": next })))
}

/// What a form for a feed's settings needs to know.
pub async fn settings(State(daemon): DaemonState) -> Reply {
    let defaults = daemon.queries.feeds().defaults().await?;
    let profiles: serde_json::Map<_, _> =
        defaults.profiles.into_iter().map(|(name, settings)| (name, json!(settings.masked()))).collect();
    let file =
        daemon.config.sources.file.as_ref().map(|file| std::path::absolute(file).unwrap_or(file.clone()));
    Ok(json(&json!({
        "settings": Vec::from_iter(Setting::of_feeds()),
        "product_fields": PRODUCT_FIELDS,
        "defaults": defaults.settings.masked(),
        "profiles": profiles,
        "config_file": file.map(|file| file.display().to_string()),
    })))
}
