//! The route that takes a feed's content.

use axum::Extension;
use axum::body::{Body, HttpBody};
use axum::extract::{Path, State};
use axum::http::header::{CONTENT_ENCODING, CONTENT_RANGE, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use feedmill_engine::commands::{self, UploadHeaders};
use feedmill_engine::task::join_error;
use feedmill_model::{Code, Error, Span, clip, printable};
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::time::timeout;

use super::extract::{DaemonState, IdResult, Sender};
use crate::admin::reply::{ApiError, Reply, json};

/// The most of a header that is stored.
const MAX_HEADER_CHARS: usize = 200;

pub async fn content(
    State(daemon): DaemonState,
    Extension(sender): Sender,
    id: IdResult,
    headers: HeaderMap,
    body: Body,
) -> Reply {
    let Path(id) = id?;
    if headers.contains_key(CONTENT_RANGE) {
        return Err(ApiError::bad_request(
            "an upload must be the whole file, and cannot have `Content-Range`",
        ));
    }
    let text = |name| Some(clip(headers.get(name)?.to_str().ok()?, MAX_HEADER_CHARS));
    let headers = UploadHeaders {
        length: body.size_hint().exact(),
        content_type: text(CONTENT_TYPE),
        content_encoding: text(CONTENT_ENCODING),
    };
    let idle_timeout = daemon.config.fetch.idle_timeout;
    let chunks = stream::try_unfold(body.into_data_stream(), move |mut chunks| async move {
        let chunk = timeout(idle_timeout.0, chunks.next()).await.map_err(|_| stalled(idle_timeout))?;
        Ok(chunk.transpose().map_err(|_| broke_off())?.map(|chunk| (chunk, chunks)))
    });
    // A task of its own, so that a client that hangs up cannot stop it from cleaning up.
    let storing = tokio::spawn(async move {
        let bytes =
            commands::upload(&daemon.queries, (&id, &sender), headers, chunks, daemon.config.clock).await?;
        tracing::info!(feed = &*printable(&id), bytes, actor = sender.actor, "upload");
        daemon.commands_committed([]);
        Ok::<_, Error>(bytes)
    });
    match storing.await.map_err(join_error)? {
        Ok(bytes) => Ok((StatusCode::ACCEPTED, json(&json!({ "ok": true, "bytes": bytes }))).into_response()),
        Err(error) if error.code == Code::TooLarge => {
            Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, error))
        }
        Err(error) if error.code == Code::Timeout => Err(ApiError::new(StatusCode::REQUEST_TIMEOUT, error)),
        Err(error) => Err(error.into()),
    }
}

fn stalled(limit: Span) -> Error {
    Error::new(Code::Timeout, format!("nothing of the upload arrived for {limit}")).hint("send it again")
}

fn broke_off() -> Error {
    Error::new(Code::Truncated, "the upload broke off before its end").hint("send it again")
}
