//! `/api/v1`. It reads what the command line reads, and every write is a command.

use std::io::{BufWriter, Read, Seek, Write};
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::rejection::{BytesRejection, PathRejection, QueryRejection};
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use feedmill_diff::{Changes, Only};
use feedmill_model::{Action, Command, Failure, Time, Verb, printable};
use feedmill_store::{Feed, Filter, Snapshot};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tempfile::SpooledTempFile;

use super::reply::{Refusal, Reply, json};
use crate::commands::{self, Sender, unknown_feed};
use crate::daemon::Daemon;
use crate::relay::off_thread;
use crate::snapshot::{self, Cursor, Retained, spool_failure};
use crate::view::{FeedView, LATE_AFTER};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;
/// Room for a window that lists every feed of a large fleet.
const MAX_BODY_BYTES: usize = 16 << 20;

// Each rejection is taken by hand, so that it becomes an error of the usual shape.
type Shared = State<Arc<Daemon>>;
type Id = Result<Path<String>, PathRejection>;
type Asked<T> = Result<Query<T>, QueryRejection>;
type Sent = Result<Bytes, BytesRejection>;

pub fn routes() -> Router<Arc<Daemon>> {
    let on_feed = |op| post(move |daemon: Shared, id: Id, body: Sent| act(op, daemon, id, body));
    let mut router = Router::new()
        .route("/status", get(super::overview::status))
        .route("/commands", post(command))
        .route("/feeds", get(feeds))
        .route("/feeds/{id}", get(feed).put(put).delete(|daemon, id, body| act("remove", daemon, id, body)))
        .route("/feeds/{id}/history", get(history))
        .route("/feeds/{id}/changes", get(changes))
        .route("/feeds/{id}/records", get(records))
        .route("/feeds/{id}/export", get(export));
    for op in ["scan", "pause", "resume", "approve", "resync"] {
        router = router.route(&format!("/feeds/{{id}}/{op}"), on_feed(op));
    }
    router.layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FeedsQuery {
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

async fn feeds(State(daemon): Shared, query: Asked<FeedsQuery>) -> Reply {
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

async fn feed(State(daemon): Shared, id: Id) -> Reply {
    Ok(json(&FeedView::new(find(&daemon, id).await?, Time::now())))
}

async fn history(State(daemon): Shared, id: Id) -> Reply {
    let scans = daemon.store().history(find(&daemon, id).await?.no).await?;
    Ok(json(&json!({ "scans": scans })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ChangesQuery {
    key: Option<String>,
    after: Option<String>,
    limit: Option<usize>,
}

async fn changes(State(daemon): Shared, id: Id, query: Asked<ChangesQuery>) -> Reply {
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
    let mut changes = snapshot::retained_after(daemon.store(), feed.no, key, after, limit + 1).await?;
    let next = cut(&mut changes, limit).map(|last| last.cursor.to_string());
    Ok(json(&Page { changes, next }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RecordsQuery {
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

impl Changes for RecordsPage {
    fn push(&mut self, line: &[u8]) -> Result<(), Failure> {
        match self.to_skip.checked_sub(1) {
            Some(fewer) => self.to_skip = fewer,
            None => self.records.push(serde_json::from_slice(line).expect("an exported line is JSON")),
        }
        Ok(())
    }
}

async fn records(State(daemon): Shared, id: Id, query: Asked<RecordsQuery>) -> Reply {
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
struct ExportQuery {
    #[serde(default)]
    held: bool,
}

struct Spooled(BufWriter<SpooledTempFile>);

impl Changes for Spooled {
    fn push(&mut self, line: &[u8]) -> Result<(), Failure> {
        self.0.write_all(line).and_then(|()| self.0.write_all(b"\n")).map_err(spool_failure)
    }
}

/// Spooled first, so that a slow reader holds no database connection and a failure is no short export.
async fn export(State(daemon): Shared, id: Id, query: Asked<ExportQuery>) -> Reply {
    let (only, lines) = (only(query?.held), Spooled(BufWriter::with_capacity(64 << 10, snapshot::spool())));
    let Spooled(lines) = snapshot::export(open(&daemon, id).await?, only, None, lines).await?;
    let mut file = lines.into_inner().map_err(|error| spool_failure(error.into_error()))?;
    file.rewind().map_err(spool_failure)?;
    let pieces = futures_util::stream::try_unfold(file, |mut file| {
        off_thread(move || {
            let mut piece = Vec::new();
            (&mut file).take(256 << 10).read_to_end(&mut piece).map_err(spool_failure)?;
            Ok((!piece.is_empty()).then_some((piece, file)))
        })
    });
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(pieces)).into_response())
}

async fn command(State(daemon): Shared, body: Sent) -> Reply {
    apply(&daemon, &body?).await
}

async fn put(State(daemon): Shared, id: Id, body: Sent) -> Reply {
    let settings = with_fields(&body?, [("id", id?.0)])?;
    apply(&daemon, json!({ "op": "put", "feed": settings }).to_string().as_bytes()).await
}

async fn act(op: &str, State(daemon): Shared, id: Id, body: Sent) -> Reply {
    let command = with_fields(&body?, [("op", op.to_owned()), ("feed", id?.0)])?;
    apply(&daemon, command.to_string().as_bytes()).await
}

/// The body's object, with the fields that the path gives.
fn with_fields<const N: usize>(body: &[u8], fields: [(&str, String); N]) -> Result<Value, Refusal> {
    let mut object: Map<String, Value> = match body.trim_ascii() {
        [] => Map::new(),
        json => {
            serde_json::from_slice(json).map_err(|_| Refusal::bad_request("the body is not a JSON object"))?
        }
    };
    for (name, value) in fields {
        let is_same =
            |given: &Value| *given == value || given.as_number().is_some_and(|n| n.to_string() == value);
        if object.get(name).is_some_and(|given| !is_same(given)) {
            return Err(Refusal::bad_request(format!("`{name}` in the body differs from the path")));
        }
        object.insert(name.to_owned(), value.into());
    }
    Ok(object.into())
}

/// The sender hears of a refusal at once, so no `command.rejected` is sent.
async fn apply(daemon: &Arc<Daemon>, json: &[u8]) -> Reply {
    let command = Command::parse(json);
    let (op, status) = match command.action.as_ref().map_err(Failure::clone)? {
        Action::Put(_) => ("put", StatusCode::OK),
        Action::On(_, Verb::Remove) => ("remove", StatusCode::OK),
        Action::On(_, Verb::Pause) => ("pause", StatusCode::OK),
        Action::On(_, Verb::Resume) => ("resume", StatusCode::OK),
        Action::On(_, Verb::Scan) => ("scan", StatusCode::ACCEPTED),
        Action::On(_, Verb::Approve(_)) => ("approve", StatusCode::ACCEPTED),
        Action::On(_, Verb::Resync) => ("resync", StatusCode::ACCEPTED),
        Action::Window { .. } => ("window", StatusCode::ACCEPTED),
    };
    let daemon = Arc::clone(daemon);
    // A task of its own, so that a client that hangs up cannot stop it between the commit and what follows.
    let applying = tokio::spawn(async move {
        let mut edit = daemon.store().edit().await?;
        commands::apply(&mut edit, &command, Sender::App, daemon.config.sink()).await??;
        edit.commit().await?;
        tracing::info!(op, feed = command.feed.as_deref().map(printable).as_deref(), "command from the API");
        daemon.commanded(command.feed.filter(|_| op == "remove"));
        Ok::<_, Failure>(())
    });
    applying.await.map_err(|error| crate::pipeline::panicked(&error.to_string()))??;
    Ok((status, self::json(&json!({ "ok": true }))).into_response())
}

async fn find(daemon: &Daemon, id: Id) -> Result<Feed, Refusal> {
    let Path(id) = id?;
    daemon.store().feed(&id).await?.ok_or_else(|| unknown(&id))
}

async fn open(daemon: &Daemon, id: Id) -> Result<Snapshot, Refusal> {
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
