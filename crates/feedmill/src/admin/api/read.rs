//! The routes that read one feed.

use axum::Extension;
use axum::extract::{Path, Query, State};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use feedmill_engine::commands::unknown_feed;
use feedmill_engine::query::{self, Cursor, FeedView, RetainedChange, SettingsView, SubscriptionView};
use feedmill_engine::task::run_blocking;
use feedmill_model::{Error, Time};
use feedmill_store::{SnapshotReader, StoredFeed};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::extract::{DaemonState, IdResult, QueryResult, Sender};
use super::paging::{bad_cursor, cut, deadline, limit};
use crate::admin::reply::{ApiError, Reply, json};
use crate::daemon::Daemon;
use crate::report::ReportFormat;

/// A feed's messages that have not reached the sink.
#[derive(Serialize)]
struct Unsent {
    messages: u64,
    oldest: Option<Time>,
    /// Why this node cannot deliver.
    failure: Option<Error>,
}

pub async fn feed(State(daemon): DaemonState, Extension(sender): Sender, id: IdResult) -> Reply {
    #[derive(Serialize)]
    struct Answer {
        #[serde(flatten)]
        feed: FeedView,
        pending: u64,
        websub: Option<SubscriptionView>,
        supplements: Vec<String>,
        unsent: Option<Unsent>,
        host_paused_until: Option<Time>,
    }

    let Path(id) = id?;
    // The commands are counted first, so that the feed has the result of each one that is not counted.
    let pending = daemon.queries.feeds().pending_requests(&id).await?;
    let feed = daemon.queries.feeds().find(&id).await?.ok_or_else(|| unknown(&id))?;
    let websub = daemon.queries.subscriptions().of_feed(feed.no).await?.map(SubscriptionView::from);
    let supplements = daemon.queries.feeds().supplements(feed.no).await?;
    let backlog = daemon.queries.outbox().backlog_of(feed.no).await?;
    let status = daemon.health.status();
    let host_paused_until = daemon.pause_of(&feed.host, &status);
    // A shop's own token is told that messages wait, and nothing about the servers.
    let failure = status.delivery_error.filter(|_| sender.feed.is_none());
    let unsent = (backlog.messages > 0).then_some(Unsent {
        messages: backlog.messages,
        oldest: backlog.oldest,
        failure,
    });
    let feed = FeedView::new(feed, daemon.now());
    Ok(json(&Answer { feed, pending, websub, supplements, unsent, host_paused_until }))
}

pub async fn settings(State(daemon): DaemonState, id: IdResult) -> Reply {
    Ok(json(&SettingsView::from(find(&daemon, id).await?)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProblemsQuery {
    format: Option<ProblemsFormat>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum ProblemsFormat {
    Json,
    Csv,
    Xlsx,
}

pub async fn problems(State(daemon): DaemonState, id: IdResult, query: QueryResult<ProblemsQuery>) -> Reply {
    let (Query(query), feed) = (query?, find(&daemon, id).await?);
    let report = query::problems(&daemon.queries, feed).await?;
    let (format, media_type, name) = match query.format {
        None | Some(ProblemsFormat::Json) => return Ok(json(&report)),
        Some(ProblemsFormat::Csv) => {
            (ReportFormat::Csv, "text/csv; charset=utf-8", "attachment; filename=problems.csv")
        }
        Some(ProblemsFormat::Xlsx) => (
            ReportFormat::Xlsx,
            "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
            "attachment; filename=problems.xlsx",
        ),
    };
    let file = run_blocking(move || format.write(&report)).await?;
    Ok(([(CONTENT_TYPE, media_type), (CONTENT_DISPOSITION, name)], file).into_response())
}

pub async fn history(State(daemon): DaemonState, id: IdResult) -> Reply {
    let scans = daemon.queries.feeds().history(find(&daemon, id).await?.no).await?;
    Ok(json(&json!({ "scans": scans })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChangesQuery {
    key: Option<String>,
    #[serde(default)]
    partial: bool,
    after: Option<String>,
    limit: Option<usize>,
}

pub async fn changes(State(daemon): DaemonState, id: IdResult, query: QueryResult<ChangesQuery>) -> Reply {
    /// Not a `Value`, which would round a feed's long numbers.
    #[derive(Serialize)]
    struct Page {
        changes: Vec<RetainedChange>,
        next: Option<String>,
    }

    let (Query(query), feed) = (query?, find(&daemon, id).await?);
    let after = query.after.map_or(Some(Cursor::START), |after| Cursor::parse(&after));
    let after = after.ok_or_else(bad_cursor)?;
    let key = query.key.as_deref();
    let limit = limit(query.limit)?;
    let deadline = deadline(query.partial);
    let page = match key.filter(|_| feed.settings.keep_history().is_some()) {
        Some(key) => {
            query::record_history(&daemon.queries, feed.id(), key, (after, limit), daemon.now()).await
        }
        None => query::retained_changes(&daemon.queries, feed.no, key, (after, limit), deadline).await,
    }?;
    Ok(json(&Page { changes: page.changes, next: page.next.map(|next| next.to_string()) }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OverridesQuery {
    #[serde(default)]
    after: String,
    limit: Option<usize>,
}

pub async fn overrides(
    State(daemon): DaemonState,
    id: IdResult,
    query: QueryResult<OverridesQuery>,
) -> Reply {
    let (Query(query), feed) = (query?, find(&daemon, id).await?);
    let limit = limit(query.limit)?;
    let mut overrides = daemon.queries.overrides(feed.no, &query.after, limit as u64 + 1).await?;
    let next = cut(&mut overrides, limit).map(|last| last.correction.key.clone());
    Ok(json(&json!({ "overrides": overrides, "next": next })))
}

pub(super) async fn find(daemon: &Daemon, id: IdResult) -> Result<StoredFeed, ApiError> {
    let Path(id) = id?;
    daemon.queries.feeds().find(&id).await?.ok_or_else(|| unknown(&id))
}

pub(super) async fn open(daemon: &Daemon, id: IdResult) -> Result<SnapshotReader, ApiError> {
    let Path(id) = id?;
    daemon.queries.feeds().snapshot(&id).await?.ok_or_else(|| unknown(&id))
}

fn unknown(id: &str) -> ApiError {
    unknown_feed(id).hint("it may have been removed; look for it in the list of feeds").into()
}
