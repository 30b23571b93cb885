//! The routes that are commands.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::IF_NONE_MATCH;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use feedmill_engine::commands::{self, Actor};
use feedmill_engine::task::join_error;
use feedmill_model::{Action, Code, Command, Error, Patch, Verb, printable};
use serde_json::{Map, Value, json};

use super::extract::{BodyResult, DaemonState, IdResult};
use super::read::find;
use crate::admin::reply::{ApiError, Reply, json};
use crate::daemon::{Daemon, Turn};

pub async fn command(State(daemon): DaemonState, body: BodyResult) -> Reply {
    apply(&daemon, &body?).await
}

pub async fn put(State(daemon): DaemonState, id: IdResult, headers: HeaderMap, body: BodyResult) -> Reply {
    let command = json!({ "op": "put", "feed": with_fields(&body?, [("id", id?.0)])? });
    let must_be_new = headers.get(IF_NONE_MATCH).is_some_and(|value| value == "*");
    apply_if(&daemon, command.to_string().as_bytes(), must_be_new).await
}

pub async fn patch(State(daemon): DaemonState, id: IdResult, body: BodyResult) -> Reply {
    let command = json!({ "op": "patch", "feed": id?.0, "set": with_fields(&body?, [])? });
    apply(&daemon, command.to_string().as_bytes()).await
}

pub async fn inspect(State(daemon): DaemonState, body: BodyResult) -> Reply {
    apply(&daemon, json!({ "op": "inspect", "feed": with_fields(&body?, [])? }).to_string().as_bytes()).await
}

pub async fn inspect_patch(State(daemon): DaemonState, id: IdResult, body: BodyResult) -> Reply {
    let (patch, feed) = (Patch(object(&body?)?), find(&daemon, id).await?);
    let spec = commands::patched_spec(&patch, &feed, &daemon.queries.defaults().await?)?;
    Ok(json(&daemon.inspect(spec, Turn::Awaited).await))
}

pub async fn act(op: &str, State(daemon): DaemonState, id: IdResult, body: BodyResult) -> Reply {
    let command = with_fields(&body?, [("op", op.to_owned()), ("feed", id?.0)])?;
    apply(&daemon, command.to_string().as_bytes()).await
}

fn object(body: &[u8]) -> Result<Map<String, Value>, ApiError> {
    match body.trim_ascii() {
        [] => Ok(Map::new()),
        json => {
            serde_json::from_slice(json).map_err(|_| ApiError::bad_request("the body is not a JSON object"))
        }
    }
}

/// The body's object, with the fields that the path gives.
fn with_fields<const N: usize>(body: &[u8], fields: [(&str, String); N]) -> Result<Value, ApiError> {
    let mut object = object(body)?;
    for (name, value) in fields {
        let is_same =
            |given: &Value| *given == value || given.as_number().is_some_and(|n| n.to_string() == value);
        if object.get(name).is_some_and(|given| !is_same(given)) {
            return Err(ApiError::bad_request(format!("`{name}` in the body differs from the path")));
        }
        object.insert(name.to_owned(), value.into());
    }
    Ok(object.into())
}

async fn apply(daemon: &Arc<Daemon>, json: &[u8]) -> Reply {
    apply_if(daemon, json, false).await
}

/// The sender hears of a refusal at once, so no `command.rejected` is sent.
async fn apply_if(daemon: &Arc<Daemon>, json: &[u8], must_be_new: bool) -> Reply {
    let command = Command::parse(json);
    let action = command.action.as_ref().map_err(Error::clone)?;
    let status = match action {
        Action::Inspect(settings) => {
            let stored = daemon.queries.feed(command.feed.as_deref().unwrap_or_default()).await?;
            let spec =
                commands::inspection_spec(settings, stored.as_ref(), &daemon.queries.defaults().await?)?;
            return Ok(self::json(&daemon.inspect(spec, Turn::Awaited).await));
        }
        Action::Put(_) | Action::Patch(..) | Action::On(_, Verb::Remove | Verb::Pause | Verb::Resume) => {
            StatusCode::OK
        }
        Action::On(..) | Action::ScanUrl(_) | Action::Window { .. } => StatusCode::ACCEPTED,
    };
    let op = action.op();
    let daemon = Arc::clone(daemon);
    // A task of its own, so that a client that hangs up cannot stop it between the commit and what follows.
    let applying = tokio::spawn(async move {
        let mut transaction = daemon.queries.transaction().await?;
        if must_be_new
            && let Some(feed) = transaction.feed(command.feed.as_deref().unwrap_or_default()).await?
        {
            let error = Error::new(Code::NotAllowed, format!("a feed already has the id `{}`", feed.id()));
            return Err(ApiError::new(
                StatusCode::PRECONDITION_FAILED,
                error.hint("choose another id, or edit that feed"),
            ));
        }
        commands::apply(&mut transaction, &command, Actor::App, daemon.config.sink(), daemon.now()).await??;
        transaction.commit().await?;
        tracing::info!(op, feed = command.feed.as_deref().map(printable).as_deref(), "command from the API");
        daemon.commands_committed(command.feed.filter(|_| op == "remove"));
        Ok(())
    });
    applying.await.map_err(join_error)??;
    Ok((status, self::json(&json!({ "ok": true }))).into_response())
}
