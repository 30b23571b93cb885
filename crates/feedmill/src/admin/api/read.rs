//! The routes that read one feed.

use std::io::Read;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use feedmill_diff::{Change, ChangeWriter, JsonLines, Only};
use feedmill_engine::commands::unknown_feed;
use feedmill_engine::query::{
    self, Cursor, FeedView, RetainedChange, Selection, SettingsView, SubscriptionView,
};
use feedmill_engine::task::run_blocking;
use feedmill_model::{Code, Error, Time};
use feedmill_store::{SnapshotReader, StoredFeed};
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use super::extract::{DaemonState, IdResult, QueryResult};
use super::paging::{cut, limit};
use crate::admin::reply::{ApiError, Reply, json};
use crate::daemon::Daemon;
use crate::terminal::problems_csv;

/// How long a request with `partial` searches before it answers with what it has.
const PARTIAL_TIME: Duration = Duration::from_millis(60);

pub async fn feed(State(daemon): DaemonState, id: IdResult) -> Reply {
    #[derive(Serialize)]
    struct Answer {
        #[serde(flatten)]
        feed: FeedView,
        pending: u64,
        websub: Option<SubscriptionView>,
    }

    let Path(id) = id?;
    // The commands are counted first, so that the feed has the result of each one that is not counted.
    let pending = daemon.queries.feeds().pending_requests(&id).await?;
    let feed = daemon.queries.feeds().find(&id).await?.ok_or_else(|| unknown(&id))?;
    let websub = daemon.queries.subscriptions().of_feed(feed.no).await?.map(SubscriptionView::from);
    Ok(json(&Answer { feed: FeedView::new(feed, daemon.now()), pending, websub }))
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
}

pub async fn problems(State(daemon): DaemonState, id: IdResult, query: QueryResult<ProblemsQuery>) -> Reply {
    let (Query(query), feed) = (query?, find(&daemon, id).await?);
    let report = query::problems(&daemon.queries, feed).await?;
    Ok(match query.format {
        None | Some(ProblemsFormat::Json) => json(&report),
        Some(ProblemsFormat::Csv) => {
            let headers = [
                (CONTENT_TYPE, "text/csv; charset=utf-8"),
                (CONTENT_DISPOSITION, "attachment; filename=problems.csv"),
            ];
            (headers, problems_csv(&report.problems)).into_response()
        }
    })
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
    let after =
        after.ok_or_else(|| ApiError::bad_request("`after` must be the `next` of an earlier page"))?;
    let key = query.key.as_deref();
    let limit = limit(query.limit)?;
    let deadline = query.partial.then(|| Instant::now() + PARTIAL_TIME);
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
pub struct RecordsQuery {
    #[serde(default)]
    held: bool,
    key: Option<String>,
    search: Option<String>,
    at: Option<Time>,
    #[serde(default)]
    after: u32,
    limit: Option<usize>,
}

#[derive(Serialize)]
struct RecordsPage {
    /// Approving this version releases no record that the snapshot did not hold back when it was read.
    version: i64,
    records: Vec<Box<RawValue>>,
    next: Option<String>,
}

impl ChangeWriter for RecordsPage {
    fn write(&mut self, record: Change<'_>) -> Result<(), Error> {
        let mut json = Vec::new();
        record.write_json(&mut json);
        self.records.push(serde_json::from_slice(&json).expect("an exported record is JSON"));
        Ok(())
    }
}

pub async fn records(State(daemon): DaemonState, id: IdResult, query: QueryResult<RecordsQuery>) -> Reply {
    let Query(query) = query?;
    let limit = limit(query.limit)?;
    let selection = selection(query.held, query.key, query.search, query.at)?;
    Ok(json(&page(&daemon, open(&daemon, id).await?, selection, query.after, limit).await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HeldQuery {
    #[serde(default)]
    after: u32,
    limit: Option<usize>,
}

pub async fn held(State(daemon): DaemonState, id: IdResult, query: QueryResult<HeldQuery>) -> Reply {
    #[derive(Serialize)]
    struct Page {
        version: i64,
        changes: Vec<Box<RawValue>>,
        next: Option<String>,
    }

    let (Query(query), snapshot) = (query?, open(&daemon, id).await?);
    let only = Only::HeldChanges(snapshot.feed.settings.hold_for());
    let RecordsPage { version, records, next } =
        page(&daemon, snapshot, only.into(), query.after, limit(query.limit)?).await?;
    Ok(json(&Page { version, changes: records, next }))
}

async fn page(
    daemon: &Daemon,
    snapshot: SnapshotReader,
    selection: Selection,
    after: u32,
    limit: usize,
) -> Result<RecordsPage, Error> {
    let start = after as usize;
    let end = after as usize + limit;
    let page = RecordsPage { version: snapshot.feed.version, records: Vec::new(), next: None };
    let mut page =
        query::export(snapshot, Selection { page: Some(start..end + 1), ..selection }, daemon.now(), page)
            .await?;
    page.next = cut(&mut page.records, limit).map(|_| end.to_string());
    Ok(page)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExportQuery {
    #[serde(default)]
    held: bool,
    key: Option<String>,
    search: Option<String>,
    at: Option<Time>,
}

/// The export is spooled first, so that a slow client holds no database connection and an error cannot cut it short.
pub async fn export(State(daemon): DaemonState, id: IdResult, query: QueryResult<ExportQuery>) -> Reply {
    let Query(query) = query?;
    let selection = selection(query.held, query.key, query.search, query.at)?;
    let lines = JsonLines::new(daemon.worker.pipeline().spool());
    let lines = query::export(open(&daemon, id).await?, selection, daemon.now(), lines).await?;
    let file = run_blocking(|| lines.into_reader()).await?;
    let pieces = futures_util::stream::try_unfold(file, |mut file| {
        run_blocking(move || {
            let mut piece = Vec::new();
            (&mut file)
                .take(256 << 10)
                .read_to_end(&mut piece)
                .map_err(|error| Error::new(Code::Spool, error.to_string()))?;
            Ok((!piece.is_empty()).then_some((piece, file)))
        })
    });
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(pieces)).into_response())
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

async fn open(daemon: &Daemon, id: IdResult) -> Result<SnapshotReader, ApiError> {
    let Path(id) = id?;
    daemon.queries.feeds().snapshot(&id).await?.ok_or_else(|| unknown(&id))
}

fn unknown(id: &str) -> ApiError {
    unknown_feed(id).hint("it may have been removed; look for it in the list of feeds").into()
}

fn selection(
    held: bool,
    key: Option<String>,
    search: Option<String>,
    at: Option<Time>,
) -> Result<Selection, ApiError> {
    if held && (key.is_some() || search.is_some() || at.is_some()) {
        return Err(ApiError::bad_request("`held` cannot be used together with `key`, `search` or `at`"));
    }
    let only = key.map_or(if held { Only::Held } else { Only::All }, Only::Key);
    Ok(Selection { search, at, ..only.into() })
}
