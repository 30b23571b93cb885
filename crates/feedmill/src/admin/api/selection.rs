//! The routes that select many feeds, and act on them in one transaction.

use axum::Extension;
use axum::extract::{Query, State};
use feedmill_engine::commands::apply_to_selection;
use feedmill_engine::task::join_error;
use feedmill_model::{Action, Command, Principal, Verb};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::extract::{BodyResult, DaemonState, QueryResult, Sender};
use super::fleet::FeedsQuery;
use super::paging::cut;
use crate::admin::reply::{ApiError, Reply, json};

const MAX_SELECTED: usize = 10_000;

/// The ids of the feeds that `/feeds` would list.
pub async fn ids(State(daemon): DaemonState, query: QueryResult<FeedsQuery>) -> Reply {
    let Query(query) = query?;
    let filter = query.filter(daemon.now())?;
    let mut ids =
        daemon.queries.reports().ids(filter, &query.search, &query.after, MAX_SELECTED as u64 + 1).await?;
    let next = cut(&mut ids, MAX_SELECTED).cloned();
    Ok(json(&json!({ "feeds": ids, "next": next })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Body {
    op: String,
    feeds: Vec<Value>,
}

pub async fn act(
    State(daemon): DaemonState,
    Extension(sender): Sender,
    query: QueryResult<FeedsQuery>,
    body: BodyResult,
) -> Reply {
    let Query(query) = query?;
    let Body { op, feeds } =
        serde_json::from_slice(&body?).map_err(|error| ApiError::bad_request(error.to_string()))?;
    if feeds.len() > MAX_SELECTED {
        return Err(ApiError::bad_request(format!("`feeds` has more than {MAX_SELECTED} items")));
    }
    let verbs = feeds.into_iter().map(|feed| verb(&op, feed, &sender)).collect::<Result<Vec<_>, _>>()?;

    // A task of its own, so that it finishes even if the client hangs up.
    let applying = tokio::spawn(async move {
        let (now, sink) = (daemon.now(), daemon.config.sink());
        let selection = (&verbs[..], query.filter(now)?);
        let mut transaction = daemon.queries.transaction().await?;
        let selected = apply_to_selection(&mut transaction, selection, &sender, sink, now).await?;
        transaction.commit().await?;
        tracing::info!(op, feeds = selected.applied, actor = sender.actor, "command from the API");
        daemon.commands_committed(Vec::new());
        Ok(json(&selected))
    });
    applying.await.map_err(join_error)?
}

/// `feed` is an id, or the fields of a command.
fn verb(op: &str, feed: Value, sender: &Principal) -> Result<(String, Verb), ApiError> {
    let mut fields =
        if let Value::Object(fields) = feed { fields } else { Map::from_iter([("feed".into(), feed)]) };
    fields.insert("op".into(), op.into());
    match Command::from_fields(fields, sender.clone()).authorized()? {
        Action::On(
            id,
            verb @ (Verb::Scan | Verb::Pause | Verb::Resume | Verb::Approve(_) | Verb::Reject(_)),
        ) => Ok((id.clone(), verb.clone())),
        _ => Err(ApiError::bad_request("`op` must be scan, pause, resume, approve or reject")),
    }
}
