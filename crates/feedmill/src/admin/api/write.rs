//! The routes that are commands.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::http::header::IF_NONE_MATCH;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use feedmill_engine::commands;
use feedmill_engine::task::join_error;
use feedmill_model::{Action, Code, Command, Error, Patch, Verb, printable};
use serde_json::{Map, Value, json};

use super::extract::{BodyResult, DaemonState, IdResult, Sender};
use super::read::find;
use crate::admin::reply::{ApiError, Reply, json};
use crate::daemon::{Daemon, Turn};

pub async fn command(State(daemon): DaemonState, Extension(sender): Sender, body: BodyResult) -> Reply {
    apply(&daemon, Command::parse(&body?, sender), Existing::Replace).await
}

pub async fn put(
    State(daemon): DaemonState,
    sender: Sender,
    id: IdResult,
    headers: HeaderMap,
    body: BodyResult,
) -> Reply {
    let feed = with_fields(&body?, [("id", id?.0)])?;
    let must_be_new = headers.get(IF_NONE_MATCH).is_some_and(|value| value == "*");
    let existing = if must_be_new { Existing::Refuse } else { Existing::Replace };
    apply(&daemon, build("put", [("feed", feed.into())], sender), existing).await
}

pub async fn patch(State(daemon): DaemonState, sender: Sender, id: IdResult, body: BodyResult) -> Reply {
    let fields = [("feed", id?.0.into()), ("set", object(&body?)?.into())];
    apply(&daemon, build("patch", fields, sender), Existing::Replace).await
}

pub async fn inspect(State(daemon): DaemonState, sender: Sender, body: BodyResult) -> Reply {
    apply(&daemon, build("inspect", [("feed", object(&body?)?.into())], sender), Existing::Replace).await
}

pub async fn inspect_patch(State(daemon): DaemonState, id: IdResult, body: BodyResult) -> Reply {
    let patch = Patch(object(&body?)?);
    let feed = find(&daemon, id).await?;
    let spec = commands::patched_spec(&patch, &feed, &daemon.queries.feeds().defaults().await?)?;
    Ok(json(&daemon.inspect(spec, Turn::Awaited).await))
}

pub async fn act(
    op: &str,
    State(daemon): DaemonState,
    Extension(sender): Sender,
    id: IdResult,
    body: BodyResult,
) -> Reply {
    let fields = with_fields(&body?, [("op", op.to_owned()), ("feed", id?.0)])?;
    apply(&daemon, Command::from_fields(fields, sender), Existing::Replace).await
}

fn build<const N: usize>(op: &str, fields: [(&str, Value); N], Extension(sender): Sender) -> Command {
    let fields = fields.into_iter().chain([("op", op.into())]);
    Command::from_fields(fields.map(|(name, value)| (name.to_owned(), value)).collect(), sender)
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
fn with_fields<const N: usize>(
    body: &[u8],
    fields: [(&str, String); N],
) -> Result<Map<String, Value>, ApiError> {
    let mut object = object(body)?;
    for (name, value) in fields {
        let is_same =
            |given: &Value| *given == value || given.as_number().is_some_and(|n| n.to_string() == value);
        if object.get(name).is_some_and(|given| !is_same(given)) {
            return Err(ApiError::bad_request(format!("`{name}` in the body differs from the path")));
        }
        object.insert(name.to_owned(), value.into());
    }
    Ok(object)
}

/// What a `put` does if a feed has its id.
#[derive(Clone, Copy, PartialEq)]
enum Existing {
    Replace,
    Refuse,
}

/// The sender hears of a refusal at once, so no `command.rejected` is sent.
async fn apply(daemon: &Arc<Daemon>, command: Command, existing: Existing) -> Reply {
    let action = command.authorized()?;
    commands::compile_patterns(std::slice::from_ref(&command)).await?;
    let status = match action {
        Action::Inspect(settings) => {
            let stored = daemon.queries.feeds().find(command.feed.as_deref().unwrap_or_default()).await?;
            let spec = commands::inspection_spec(
                settings,
                stored.as_ref(),
                &daemon.queries.feeds().defaults().await?,
            )?;
            return Ok(json(&daemon.inspect(spec, Turn::Awaited).await));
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
        if existing == Existing::Refuse
            && let Some(feed) = transaction.feed(command.feed.as_deref().unwrap_or_default()).await?
        {
            let error = Error::new(Code::NotAllowed, format!("a feed already has the id `{}`", feed.id()));
            return Err(ApiError::new(
                StatusCode::PRECONDITION_FAILED,
                error.hint("choose another id, or edit that feed"),
            ));
        }
        let removed = commands::removed_by(&mut transaction, &command).await?;
        commands::apply(&mut transaction, &command, daemon.config.sink(), daemon.now()).await??;
        transaction.commit().await?;
        let feed = command.feed.as_deref().map(printable);
        tracing::info!(op, feed = feed.as_deref(), actor = command.principal.actor, "command from the API");
        daemon.commands_committed(removed);
        Ok(())
    });
    applying.await.map_err(join_error)??;
    Ok((status, json(&json!({ "ok": true }))).into_response())
}
