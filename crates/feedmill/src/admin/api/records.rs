//! The routes that read a feed's records.

use std::io::Read;

use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use feedmill_diff::{Change, ChangeWriter, JsonLines, Only, Origins, most_records};
use feedmill_engine::query::{self, RecordFilter};
use feedmill_engine::task::run_blocking;
use feedmill_model::{Code, Error, Problem, Time};
use feedmill_store::StoredOverride;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::extract::{DaemonState, IdResult, QueryResult};
use super::paging::{bad_cursor, cut, limit};
use super::read::open;
use crate::admin::reply::{ApiError, Reply, json};

/// How many records a partial search looks at first. Each further stretch is three times all before it.
const FIRST_STRETCH: usize = 30_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecordsQuery {
    #[serde(default)]
    held: bool,
    key: Option<String>,
    search: Option<String>,
    at: Option<Time>,
    #[serde(default)]
    partial: bool,
    after: Option<String>,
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
    let is_partial = query.partial && query.search.is_some() && query.key.is_none() && query.at.is_none();
    let (stretch, start) = cursor(query.after.as_deref().unwrap_or("0")).ok_or_else(bad_cursor)?;
    let within = is_partial.then(|| stretch..(4 * stretch).max(FIRST_STRETCH));
    let filter = filter(query.held, query.key, query.search, query.at)?;
    let filter = RecordFilter { within: within.clone(), page: Some(start..start + limit + 1), ..filter };

    let snapshot = open(&daemon, id).await?;
    let head = snapshot.feed.reading.head.as_deref().filter(|_| is_partial);
    let records = head.map(most_records).transpose()?.unwrap_or(0);
    let page = RecordsPage { version: snapshot.feed.version, records: Vec::new(), next: None };
    let mut page = query::export(snapshot, filter, daemon.now(), page).await?;
    page.next = match (cut(&mut page.records, limit), within) {
        (Some(_), None) => Some((start + limit).to_string()),
        (Some(_), Some(_)) => Some(format!("{stretch}-{}", start + limit)),
        (None, within) => within.filter(|it| (it.end as u64) < records).map(|it| format!("{}-0", it.end)),
    };
    Ok(json(&page))
}

/// Where the stretch of a partial search starts, and how many results have been given.
fn cursor(after: &str) -> Option<(usize, usize)> {
    let (stretch, given) = after.split_once('-').unwrap_or(("0", after));
    Some((stretch.parse::<u32>().ok()? as usize, given.parse::<u32>().ok()? as usize))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OriginsQuery {
    key: String,
}

pub async fn origins(State(daemon): DaemonState, id: IdResult, query: QueryResult<OriginsQuery>) -> Reply {
    #[derive(Serialize)]
    struct Answer {
        own: Option<Box<RawValue>>,
        #[serde(flatten)]
        origins: Origins,
        r#override: Option<StoredOverride>,
        problems: Vec<Problem>,
    }

    let (Query(OriginsQuery { key }), snapshot) = (query?, open(&daemon, id).await?);
    let feed = snapshot.feed.no;
    let origins = query::origins(snapshot, key.clone()).await?;
    let own = origins.own.as_deref().map(|own| serde_json::from_slice(own).expect("a record is JSON"));
    let r#override = daemon.queries.override_of(feed, &key).await?;
    let list = daemon.queries.feeds().problems(feed).await?;
    let mut problems = run_blocking(move || list.decode()).await?;
    problems.retain(|problem| problem.key.as_ref() == Some(&key));
    Ok(json(&Answer { own, origins, r#override, problems }))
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
    let filter = filter(query.held, query.key, query.search, query.at)?;
    let lines = JsonLines::new(daemon.worker.pipeline().spool());
    let lines = query::export(open(&daemon, id).await?, filter, daemon.now(), lines).await?;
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

fn filter(
    held: bool,
    key: Option<String>,
    search: Option<String>,
    at: Option<Time>,
) -> Result<RecordFilter, ApiError> {
    if held && (key.is_some() || search.is_some() || at.is_some()) {
        return Err(ApiError::bad_request("`held` cannot be used together with `key`, `search` or `at`"));
    }
    let only = key.map_or(if held { Only::Held } else { Only::All }, Only::Key);
    Ok(RecordFilter { search, at, ..only.into() })
}
