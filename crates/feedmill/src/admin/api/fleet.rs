//! The routes that read about all feeds.

use axum::extract::{Query, State};
use feedmill_engine::query::{FeedView, LATE_AFTER};
use feedmill_model::{Code, Error, Setting, Time};
use feedmill_shape::{PRODUCT_FIELDS, Range};
use feedmill_store::{FailureGroup, Filter, LateHost, Store, StoredFeed};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::extract::{DaemonState, QueryResult};
use super::paging::{cut, limit};
use crate::admin::reply::{ApiError, Reply, json};

const LATE_HOSTS: u64 = 10;
const SAMPLED_FAILURES: u64 = 9;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FeedsQuery {
    status: Option<Condition>,
    code: Option<Code>,
    host: Option<String>,
    #[serde(default)]
    pub search: String,
    #[serde(default)]
    pub after: String,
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

impl FeedsQuery {
    pub fn filter(&self, now: Time) -> Result<Filter<'_>, ApiError> {
        Ok(match (&self.status, self.code) {
            (_, None) if self.host.is_some() => return Err(ApiError::bad_request("`host` needs `code`")),
            (None | Some(Condition::Failing), Some(code)) => Filter::FailingWith(code, self.host.as_deref()),
            (_, Some(_)) => return Err(ApiError::bad_request("`code` selects among the failing feeds only")),
            (None, _) => Filter::All,
            (Some(Condition::Attention), _) => Filter::Attention(now - LATE_AFTER),
            (Some(Condition::Failing), _) => Filter::Failing,
            (Some(Condition::Late), _) => Filter::Late(now - LATE_AFTER),
            (Some(Condition::Held), _) => Filter::Held,
            (Some(Condition::Stale), _) => Filter::Stale,
            (Some(Condition::Paused), _) => Filter::Paused,
        })
    }
}

pub async fn feeds(State(daemon): DaemonState, query: QueryResult<FeedsQuery>) -> Reply {
    #[derive(Serialize)]
    struct Listed {
        #[serde(flatten)]
        feed: FeedView,
        host_paused_until: Option<Time>,
    }

    let (Query(query), now) = (query?, daemon.now());
    let filter = query.filter(now)?;
    let limit = limit(query.limit)?;
    let mut feeds =
        daemon.queries.reports().feeds(filter, &query.search, &query.after, limit as u64 + 1).await?;
    let next = cut(&mut feeds, limit).map(|last| last.id().to_owned());
    let status = daemon.health.status();
    let listed = |feed: StoredFeed| Listed {
        host_paused_until: daemon.pause_of(&feed.host, &status),
        feed: FeedView::new(feed, now),
    };
    let feeds = Vec::from_iter(feeds.into_iter().map(listed));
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
    let status = daemon.health.status();
    let mut explained = Vec::new();
    for mut group in groups {
        let usual = usual_failure(store, &group).await?;
        let (example, failure) = usual.unzip();
        group.example = example.unwrap_or(group.example);
        let paused_until = daemon.pause_of(&group.host, &status);
        let mut group = json!(group);
        (group["failure"], group["host_paused_until"]) = (json!(failure), json!(paused_until));
        explained.push(group);
    }
    let with_pause = |late: LateHost| {
        let mut host = json!(late);
        host["host_paused_until"] = json!(daemon.pause_of(&late.host, &status));
        host
    };
    let late = store.reports().late_hosts(daemon.now() - LATE_AFTER, LATE_HOSTS).await?;
    let late = Vec::from_iter(late.into_iter().map(with_pause));
    Ok(json(&json!({ "codes": codes, "groups": explained, "late_hosts": late, "next": next })))
}

/// The error that most of a group's first feeds have, with the id of one of them.
async fn usual_failure(store: &Store, group: &FailureGroup) -> Result<Option<(String, Error)>, Error> {
    let Some(code) = Code::ALL.iter().find(|code| code.as_str() == group.code) else { return Ok(None) };
    let feeds = store
        .reports()
        .feeds(Filter::FailingWith(*code, Some(&group.host)), "", "", SAMPLED_FAILURES)
        .await?;
    let failures = Vec::from_iter(feeds.iter().filter_map(|feed| Some((feed.id(), feed.failure()?))));
    let times = |error: &Error| failures.iter().filter(|(_, other)| other.message == error.message).count();
    let usual = failures.iter().rev().max_by_key(|(_, error)| times(error));
    Ok(usual.map(|(id, error)| ((*id).to_owned(), (*error).clone())))
}

/// What a form for a feed's settings needs to know.
pub async fn settings(State(daemon): DaemonState) -> Reply {
    let defaults = daemon.queries.feeds().defaults().await?;
    let profiles: serde_json::Map<_, _> =
        defaults.profiles.into_iter().map(|(name, settings)| (name, json!(settings.masked()))).collect();
    let file =
        daemon.config.sources.file.as_ref().map(|file| std::path::absolute(file).unwrap_or(file.clone()));
    let words = |field: &str| {
        if let Some(Range::Words(words)) = Range::of(field) { Some(json!(words)) } else { None }
    };
    let words = serde_json::Map::from_iter(
        PRODUCT_FIELDS.iter().filter_map(|it| Some(((*it).to_owned(), words(it)?))),
    );
    Ok(json(&json!({
        "settings": Vec::from_iter(Setting::of_feeds()),
        "product_fields": PRODUCT_FIELDS,
        "product_words": words,
        "defaults": defaults.settings.masked(),
        "profiles": profiles,
        "config_file": file.map(|file| file.display().to_string()),
    })))
}
