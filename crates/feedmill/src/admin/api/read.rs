//! The routes that read, a page at a time.

use std::io::Read;

use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use feedmill_diff::{ChangeWriter, Only};
use feedmill_model::{Error, Time};
use feedmill_store::{Feed, Filter, SnapshotReader};
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use super::{Id, Shared};
use crate::admin::reply::{Refusal, Reply, json};
use crate::commands::unknown_feed;
use crate::daemon::Daemon;
use crate::lines::{SpooledLines, spool_failure};
use crate::retained::{self, Cursor, Retained};
use crate::snapshot;
use crate::threads::off_thread;
use crate::view::{FeedView, LATE_AFTER};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;

type Asked<T> = Result<Query<T>, QueryRejection>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FeedsQuery {
    status: Option<Condition>,
    #[serde(default)]
    search: String,
    #[serde(default)]
    after: String,
    limit: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Condition {
    Failing,
    Late,
    Held,
    Paused,
}

pub async fn feeds(State(daemon): Shared, query: Asked<FeedsQuery>) -> Reply {
    let (Query(query), now) = (query?, Time::now());
    let filter = match query.status {
        None => Filter::All,
        Some(Condition::Failing) => Filter::Failing,
        Some(Condition::Late) => Filter::Late(now - LATE_AFTER),
        Some(Condition::Held) => Filter::Held,
        Some(Condition::Paused) => Filter::Paused,
    };
    let limit = limit(query.limit)?;
    let mut feeds = daemon.store().feeds(filter, &query.search, &query.after, limit as u64 + 1).await?;
    let next = cut(&mut feeds, limit).map(|last| last.id().to_owned());
    let feeds: Vec<_> = feeds.into_iter().map(|feed| FeedView::new(feed, now)).collect();
    Ok(json(&json!({ "feeds": feeds, "next": next })))
}

pub async fn feed(State(daemon): Shared, id: Id) -> Reply {
    Ok(json(&FeedView::new(find(&daemon, id).await?, Time::now())))
}

pub async fn history(State(daemon): Shared, id: Id) -> Reply {
    let scans = daemon.store().history(find(&daemon, id).await?.no).await?;
    Ok(json(&json!({ "scans": scans })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChangesQuery {
    key: Option<String>,
    after: Option<String>,
    limit: Option<usize>,
}

pub async fn changes(State(daemon): Shared, id: Id, query: Asked<ChangesQuery>) -> Reply {
    /// Not a `Value`, which would round a feed's long numbers.
    #[derive(Serialize)]
    struct Page {
        changes: Vec<Retained>,
        next: Option<String>,
    }

    let (Query(query), feed) = (query?, find(&daemon, id).await?);
    let after = query.after.map_or(Some(Cursor::START), |after| Cursor::parse(&after));
    let after = after.ok_or_else(|| Refusal::bad_request("`after` must be the `next` of an earlier page"))?;
    let (key, limit) = (query.key.as_deref(), limit(query.limit)?);
    let mut changes = retained::changes(daemon.store(), feed.no, key, after, limit + 1).await?;
    let next = cut(&mut changes, limit).map(|last| last.cursor.to_string());
    Ok(json(&Page { changes, next }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecordsQuery {
    #[serde(default)]
    held: bool,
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
    #[serde(skip)]
    to_skip: u32,
}

impl ChangeWriter for RecordsPage {
    fn write(&mut self, change: feedmill_diff::Change<'_>) -> Result<(), Error> {
        let mut json = Vec::new();
        change.write_json(&mut json);
        let line = &json[..];
        match self.to_skip.checked_sub(1) {
            Some(fewer) => self.to_skip = fewer,
            None => self.records.push(serde_json::from_slice(line).expect("an exported line is JSON")),
        }
        Ok(())
    }
}

pub async fn records(State(daemon): Shared, id: Id, query: Asked<RecordsQuery>) -> Reply {
    let Query(query) = query?;
    let limit = limit(query.limit)?;
    let (snapshot, end) = (open(&daemon, id).await?, u64::from(query.after) + limit as u64);
    let page =
        RecordsPage { version: snapshot.feed.version, records: Vec::new(), next: None, to_skip: query.after };
    let mut page = snapshot::export(snapshot, only(query.held), Some(end + 1), page).await?;
    page.next = cut(&mut page.records, limit).map(|_| end.to_string());
    Ok(json(&page))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExportQuery {
    #[serde(default)]
    held: bool,
}

/// Spooled first, so that a slow reader holds no database connection and a failure is no short export.
pub async fn export(State(daemon): Shared, id: Id, query: Asked<ExportQuery>) -> Reply {
    let only = only(query?.held);
    let file =
        snapshot::export(open(&daemon, id).await?, only, None, SpooledLines::default()).await?.into_file()?;
    let pieces = futures_util::stream::try_unfold(file, |mut file| {
        off_thread(move || {
            let mut piece = Vec::new();
            (&mut file).take(256 << 10).read_to_end(&mut piece).map_err(spool_failure)?;
            Ok((!piece.is_empty()).then_some((piece, file)))
        })
    });
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(pieces)).into_response())
}

async fn find(daemon: &Daemon, id: Id) -> Result<Feed, Refusal> {
    let Path(id) = id?;
    daemon.store().feed(&id).await?.ok_or_else(|| unknown(&id))
}

async fn open(daemon: &Daemon, id: Id) -> Result<SnapshotReader, Refusal> {
    let Path(id) = id?;
    daemon.store().snapshot(&id).await?.ok_or_else(|| unknown(&id))
}

fn unknown(id: &str) -> Refusal {
    unknown_feed(id).hint("it may have been removed; look for it in the list of feeds").into()
}

fn only(held: bool) -> Only {
    if held { Only::Held } else { Only::All }
}

fn limit(asked: Option<usize>) -> Result<usize, Refusal> {
    let limit = Some(asked.unwrap_or(DEFAULT_LIMIT)).filter(|limit| (1..=MAX_LIMIT).contains(limit));
    limit.ok_or_else(|| Refusal::bad_request(format!("`limit` must be 1 to {MAX_LIMIT}")))
}

/// Cuts a list to a page. If more follows, it returns the page's last item.
fn cut<T>(items: &mut Vec<T>, limit: usize) -> Option<&T> {
    let has_more = items.len() > limit;
    items.truncate(limit);
    items.last().filter(|_| has_more)
}
