//! The routes that write. Each is a command.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::extract::rejection::BytesRejection;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use feedmill_model::{Action, Command, Error, Verb, printable};
use serde_json::{Map, Value, json};

use super::{Id, Shared};
use crate::admin::reply::{Refusal, Reply, json};
use crate::commands::{self, Sender};
use crate::daemon::Daemon;
use crate::threads::unfinished;

pub type Sent = Result<Bytes, BytesRejection>;

pub async fn command(State(daemon): Shared, body: Sent) -> Reply {
    apply(&daemon, &body?).await
}

pub async fn put(State(daemon): Shared, id: Id, body: Sent) -> Reply {
    let settings = with_fields(&body?, [("id", id?.0)])?;
    apply(&daemon, json!({ "op": "put", "feed": settings }).to_string().as_bytes()).await
}

pub async fn act(op: &str, State(daemon): Shared, id: Id, body: Sent) -> Reply {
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
    let (op, status) = match command.action.as_ref().map_err(Error::clone)? {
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
        let mut transaction = daemon.store().transaction().await?;
        commands::apply(&mut transaction, &command, Sender::App, daemon.config.sink()).await??;
        transaction.commit().await?;
        tracing::info!(op, feed = command.feed.as_deref().map(printable).as_deref(), "command from the API");
        daemon.commanded(command.feed.filter(|_| op == "remove"));
        Ok::<_, Error>(())
    });
    applying.await.map_err(unfinished)??;
    Ok((status, self::json(&json!({ "ok": true }))).into_response())
}
